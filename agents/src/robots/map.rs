//! A map of how a policy drives in an arena.

use edgetwin_learn::nn::vector::argmax;
use edgetwin_learn::rl::Policy;
use edgetwin_runtime::Stream;
use edgetwin_world::arena::{ACTIONS, Arena, EPISODE_STEPS, Ending, OBSERVATIONS, Point, Robot};

use crate::figure::{self, Map, Shape};

/// The episodes on one map.
pub(super) const PATHS: usize = 16;

fn place(point: Point) -> figure::Point {
    (point[0].into(), point[1].into())
}

/// The arena, with the paths of [`PATHS`] episodes in which `policy` takes its best actions.
pub(super) fn paths(arena: &Arena, policy: &Policy, rng: &mut Stream) -> Map {
    let mut arrived = Vec::new();
    let mut failed = Vec::new();
    let mut goals = Vec::new();
    let mut observation = [0.0; OBSERVATIONS];
    for _ in 0..PATHS {
        let mut robot = Robot::start(arena, rng);
        let mut path = vec![place(robot.position_m)];
        let ending = (0..EPISODE_STEPS).find_map(|_| {
            robot.observe(&mut observation);
            let (_, ending) =
                robot.drive(arena, argmax(&policy.score(&observation)[..ACTIONS]), rng);
            path.push(place(robot.position_m));
            ending
        });
        goals.push(Shape::Point(place(robot.goal_m), String::new()));
        let paths = if ending == Some(Ending::Arrived) { &mut arrived } else { &mut failed };
        paths.push(Shape::Path(path));
    }
    floor_plan(arena)
        .layer("arrived", arrived)
        .layer("goals", goals)
        .layer("crashed or ran out of time", failed)
}

fn floor_plan(arena: &Arena) -> Map {
    let corner = |centre: Point, size: Point, [x, y]: Point| {
        place([centre[0] + x * size[0], centre[1] + y * size[1]])
    };
    let around = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5]];
    let mut shapes =
        vec![Shape::Path(around.map(|side| corner([0.0; 2], arena.size_m, side)).into())];
    for wall in &arena.walls {
        let [low, high] = [-0.5, 0.5].map(|side| corner(wall.centre_m, wall.size_m, [side; 2]));
        shapes.push(Shape::Rectangle(low, high));
    }
    for pole in &arena.poles {
        shapes.push(Shape::Circle(place(pole.centre_m), pole.radius_m.into()));
        if pole.moves() {
            shapes.push(Shape::Path(
                (0..240)
                    .map(|half_seconds| place(pole.centre_at(half_seconds as f32 / 2.0)))
                    .collect(),
            ));
        }
    }
    Map::new().backdrop("obstacles", shapes)
}
