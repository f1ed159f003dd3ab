//! Arenas against geometry worked by hand and against a slow ray marcher.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2, TAU};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::lidar::scan;
use super::stages::four_poles;
use super::*;

#[test]
fn beams_meet_poles_and_sides_where_geometry_says() {
    let ranges = scan(&four_poles(0.0), [0.0, 0.0], 0.0, 0.0);
    assert!((ranges[0] - 1.85).abs() < 1e-5);
    assert!((ranges[1] - 1.85 / 15f32.to_radians().cos()).abs() < 1e-5);
    assert!((ranges[3] - (0.6 * SQRT_2 - 0.15)).abs() < 1e-5);
    // An eighth of a turn later, a pole stands straight ahead.
    assert!((scan(&four_poles(FRAC_PI_4), [0.0, 0.0], 0.0, 1.0)[0] - ranges[3]).abs() < 1e-5);
}

#[test]
fn ray_casting_agrees_with_marching_in_random_arenas() {
    let rng = &mut Pcg64Mcg::seed_from_u64(1);
    for _ in 0..100 {
        let arena = Arena::random(rng);
        let from = arena.draw_point(rng, |point| arena.clearance(point) > 0.01);
        let heading = rng.random_range(0.0..TAU);
        for (beam, range) in scan(&arena, from, heading, 0.0).into_iter().enumerate() {
            let (sin, cos) = (heading + TAU * beam as f32 / BEAMS as f32).sin_cos();
            let gap = |along: f32| arena.clearance([from[0] + along * cos, from[1] + along * sin]);
            let mut marched = 0.0;
            while gap(marched) > 2e-6 {
                marched += gap(marched);
            }
            assert!((marched - range).abs() < 0.01, "{marched} against {range} in {arena:?}");
        }
    }
}

#[test]
fn a_pole_patrols_its_route_there_and_back() {
    let pole = Pole { route_m: vec![[1.0, 0.0], [1.0, 2.0]], speed_m_s: 0.5, ..Pole::default() };
    let places = [1.0, 4.0, 6.0, 8.0, 11.0, 13.0].map(|time_s| pole.centre_at(time_s));
    assert_eq!(places, [[0.5, 0.0], [1.0, 1.0], [1.0, 2.0], [1.0, 1.0], [0.5, 0.0], [0.5, 0.0]]);
}

#[test]
fn episodes_end_at_the_goal_or_at_a_wall() {
    let arena = Arena::default();
    let rng = &mut Pcg64Mcg::seed_from_u64(1);
    let mut ending = |heading_rad, action| {
        let mut robot = Robot::start(&arena, rng);
        robot.heading_rad = heading_rad;
        robot.goal_m = [1.0, 0.0];
        (1..EPISODE_STEPS).find_map(|steps| Some((steps, robot.drive(&arena, action, rng).1?)))
    };
    // At 0.03 m a step: 0.8 m to the goal's edge, and 1.72 m to a crash.
    assert_eq!(ending(0.0, 2), Some((27, Ending::Arrived)));
    assert_eq!(ending(FRAC_PI_2, 2), Some((58, Ending::Crashed)));
    assert_eq!(ending(0.0, 0), None);
}

#[test]
fn arenas_without_a_start_or_goals_are_refused() {
    assert!(Arena::stages().iter().all(|arena| arena.check().is_ok()));
    assert_eq!(Arena { start_m: [0.6, 0.6], ..four_poles(0.0) }.check(), Err(ArenaError::Start));
    assert_eq!(Arena { start_m: [3.0, 0.0], ..Arena::default() }.check(), Err(ArenaError::Start));
    assert_eq!(Arena { size_m: [1.5, 1.5], ..Arena::default() }.check(), Err(ArenaError::NoGoals));
    let message = four_poles(f32::NAN).check().unwrap_err().to_string();
    assert_eq!(message, "`poles[0].orbit_rad_s` is NaN, but must be between -100 and 100");
}

/// The farthest that any sequence of actions gets from the origin, up to 1.2 m.
///
/// A search over cells of 2 cm and 7.5 degrees, in the frame that turns with the poles.
fn reach_m(orbit_rad_s: f32) -> f32 {
    let arena = four_poles(0.0);
    let rng = &mut Pcg64Mcg::seed_from_u64(1);
    let (sin, cos) = (-orbit_rad_s * STEP_S).sin_cos();
    let mut frontier: Vec<Robot> = (0..200).map(|_| Robot::start(&arena, rng)).collect();
    let mut seen = std::collections::BTreeSet::new();
    let mut farthest = 0.0;
    while let Some(from) = frontier.pop().filter(|_| farthest < 1.2) {
        for action in 0..ACTIONS {
            let mut robot = from.clone();
            let [x, y] = robot.position_m;
            robot.position_m = [x * cos - y * sin, x * sin + y * cos];
            robot.heading_rad -= orbit_rad_s * STEP_S;
            let crashed = robot.drive(&arena, action, rng).1 == Some(Ending::Crashed);
            let cell = [
                robot.position_m[0] * 50.0,
                robot.position_m[1] * 50.0,
                robot.heading_rad * 48.0 / TAU,
            ];
            if !crashed && seen.insert(cell.map(|value| value.floor() as i32)) {
                farthest = distance(robot.position_m, [0.0, 0.0]).max(farthest);
                frontier.push(robot);
            }
        }
    }
    farthest
}

#[test]
fn poles_circling_at_half_a_radian_a_second_cannot_be_passed() {
    assert!(reach_m(0.5) < 1.0);
    assert!(reach_m(Arena::stages()[2].poles[0].orbit_rad_s) >= 1.2);
}
