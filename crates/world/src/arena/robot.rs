//! One episode of a robot in an arena: its motion, what it senses and what it earns.

use std::f32::consts::{FRAC_PI_2, PI, TAU};

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::lidar::{BEAMS, Scan, extreme, least, most};
use super::{Arena, CRASH_M, Point, distance};

/// The time that one action lasts.
pub const STEP_S: f32 = 0.2;
/// The steps after which an episode is cut off.
pub const EPISODE_STEPS: u32 = 500;
/// The turning rates that a robot chooses among.
pub const ACTIONS: usize = TURNS_RAD_S.len();
/// The values in an observation.
pub const OBSERVATIONS: usize = BEAMS + 4;

const TURNS_RAD_S: [f32; 5] = [1.5, 0.75, 0.0, -0.75, -1.5];
const SPEED_M_S: f32 = 0.15;
const ARRIVAL_M: f32 = 0.2;
const SHORTEST_RANGE_M: f32 = 0.1;
const LONGEST_RANGE_M: f32 = 5.0;
const RANGE_NOISE_M: f32 = 0.01;

/// The progress, in metres, that turning one radian towards the goal counts for.
const AIM_M_PER_RAD: f32 = 0.1;
/// Closer than this to an obstacle, each step costs something.
const COMFORT_M: f32 = 0.3;
/// That cost on the verge of a crash.
const DISCOMFORT: f32 = 0.05;

/// How an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The robot reached its goal.
    Arrived,
    /// It came too close to an obstacle.
    Crashed,
}

/// A robot on its way to a goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Robot {
    /// Where it is.
    pub position_m: Point,
    /// Where it is going.
    pub goal_m: Point,
    pub(super) heading_rad: f32,
    /// The arena's clock, which places the moving poles.
    pub time_s: f32,
    /// The goal's direction from the heading.
    bearing_rad: f32,
    ranges_m: [f32; BEAMS],
}

impl Robot {
    /// A robot at the start of an arena that passes [`Arena::check`], with a random heading, goal and clock.
    pub fn start(arena: &Arena, rng: &mut Pcg64Mcg) -> Self {
        let goal = arena.draw_point(rng, |point| arena.suits_goal(point));
        Self::place(arena, arena.start_m, goal, rng)
    }

    /// A robot that might be met in the middle of an episode, in a random arena.
    pub fn anywhere(rng: &mut Pcg64Mcg) -> Self {
        let arena = Arena::random(rng);
        let position = arena.draw_point(rng, |point| arena.clearance(point) > CRASH_M);
        let goal = arena.draw_point(rng, |point| distance(point, position) > ARRIVAL_M);
        Self::place(&arena, position, goal, rng)
    }

    fn place(arena: &Arena, position_m: Point, goal_m: Point, rng: &mut Pcg64Mcg) -> Self {
        let heading_rad = rng.random_range(-PI..PI);
        let time_s = rng.random_range(0.0..1000.0);
        let mut robot = Self {
            position_m,
            goal_m,
            heading_rad,
            time_s,
            bearing_rad: 0.0,
            ranges_m: [0.0; BEAMS],
        };
        robot.sense(arena, rng);
        robot
    }

    /// Drives for one step while turning at the rate that `action` picks, and returns the reward.
    ///
    /// That is 1 for arriving and -1 for crashing. Any other step earns its progress in metres,
    /// less a little for being near an obstacle.
    pub fn drive(
        &mut self,
        arena: &Arena,
        action: usize,
        rng: &mut Pcg64Mcg,
    ) -> (f32, Option<Ending>) {
        let before = self.way_left_m();
        let turn = TURNS_RAD_S[action] * STEP_S;
        let (sin, cos) = (self.heading_rad + turn / 2.0).sin_cos();
        self.position_m[0] += SPEED_M_S * STEP_S * cos;
        self.position_m[1] += SPEED_M_S * STEP_S * sin;
        self.heading_rad = wrap(self.heading_rad + turn);
        self.time_s += STEP_S;
        let nearest = self.sense(arena, rng);
        if nearest < CRASH_M {
            (-1.0, Some(Ending::Crashed))
        } else if distance(self.position_m, self.goal_m) < ARRIVAL_M {
            (1.0, Some(Ending::Arrived))
        } else {
            let crowding = (COMFORT_M - nearest).max(0.0) / (COMFORT_M - CRASH_M);
            (before - self.way_left_m() - DISCOMFORT * crowding, None)
        }
    }

    fn way_left_m(&self) -> f32 {
        distance(self.position_m, self.goal_m) + AIM_M_PER_RAD * self.bearing_rad.abs()
    }

    /// Takes the goal's bearing and a noisy scan, and returns the shortest true range.
    fn sense(&mut self, arena: &Arena, rng: &mut Pcg64Mcg) -> f32 {
        let [x, y] = [0, 1].map(|axis| self.goal_m[axis] - self.position_m[axis]);
        self.bearing_rad = wrap(y.atan2(x) - self.heading_rad);
        let from = self.position_m;
        let heading = self.heading_rad;
        let time_s = self.time_s;
        let truth = edgetwin_simd::arch().dispatch(Scan { arena, from, heading, time_s });
        self.ranges_m.fill_with(|| rng.sample(StandardNormal));
        for (range, truth) in self.ranges_m.iter_mut().zip(truth) {
            *range = (truth + RANGE_NOISE_M * *range).clamp(SHORTEST_RANGE_M, LONGEST_RANGE_M);
        }
        extreme(truth, least)
    }

    /// Writes each beam's range, the goal's bearing and distance, and the nearest range and its direction.
    ///
    /// All are scaled to about 1. A range is given by its inverse, so that what is near counts most.
    pub fn observe(&self, observation: &mut [f32]) {
        let nearness = self.ranges_m.map(|range| 0.2 / range);
        let greatest = extreme(nearness, most);
        let beam = nearness.iter().position(|value| *value == greatest).unwrap_or(0);
        let side = wrap(TAU * beam as f32 / BEAMS as f32) / PI;
        let goal_m = distance(self.position_m, self.goal_m);
        observation[..BEAMS].copy_from_slice(&nearness);
        observation[BEAMS..].copy_from_slice(&[
            self.bearing_rad / FRAC_PI_2,
            0.3 * goal_m,
            greatest,
            side * greatest,
        ]);
    }
}

/// The same direction as an angle from -pi to pi.
fn wrap(angle_rad: f32) -> f32 {
    angle_rad - TAU * (angle_rad / TAU).round()
}
