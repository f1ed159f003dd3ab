//! Arenas, described as data, in which a robot with a lidar drives to a goal.
//!
//! Lengths are in metres and the origin is an arena's centre.

mod lidar;
mod robot;
mod stages;
#[cfg(test)]
mod tests;

pub use lidar::BEAMS;
use rand::{Rng, RngExt};
pub use robot::{ACTIONS, EPISODE_STEPS, Ending, OBSERVATIONS, Robot, STEP_S};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// x and y in metres.
pub type Point = [f32; 2];

/// A range below this is a crash.
const CRASH_M: f32 = 0.13;
/// A goal is at least this far from the start.
const JOURNEY_M: f32 = 1.0;
/// A goal is at least this far from whatever stands still.
const GOAL_CLEARANCE_M: f32 = 0.25;
/// The most walls, poles, or points of a route.
const MOST_PARTS: usize = 1000;
/// The longest side of an arena, and the largest of any other number in it.
const LARGEST: f32 = 100.0;

/// A walled rectangle with obstacles in it. The origin is its centre.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Arena {
    /// The free area's extent along x and y.
    pub size_m: Point,
    /// Where the robot starts.
    pub start_m: Point,
    /// Rectangular obstacles.
    pub walls: Vec<Wall>,
    /// Round obstacles, which may move.
    pub poles: Vec<Pole>,
}

/// A rectangle whose sides lie along the axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wall {
    /// Its centre.
    pub centre_m: Point,
    /// Its extent along x and y.
    pub size_m: Point,
}

/// A round obstacle that stands, circles the origin or patrols a route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pole {
    /// Its centre at time 0.
    pub centre_m: Point,
    /// Its radius.
    pub radius_m: f32,
    /// How fast it circles the origin, anticlockwise.
    pub orbit_rad_s: f32,
    /// Points that it visits in order, before it returns the same way.
    pub route_m: Vec<Point>,
    /// Its speed along the route.
    pub speed_m_s: f32,
}

/// Why a robot cannot be set to work in an arena.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ArenaError {
    /// A number is out of range.
    #[error("`{key}` is {value}, but must be between {least} and {LARGEST}")]
    Range {
        /// The key, from the arena down.
        key: String,
        /// What was given.
        value: f32,
        /// The least that is allowed.
        least: f32,
    },
    /// A list is too long.
    #[error(
        "an arena takes at most {MOST_PARTS} walls, {MOST_PARTS} poles and {MOST_PARTS} points in a route"
    )]
    TooMany,
    /// The robot would crash where it starts.
    #[error(
        "`start_m` is outside the arena or within {CRASH_M} m of an obstacle (the origin is the centre)"
    )]
    Start,
    /// Goals cannot be drawn.
    #[error(
        "there is no room for goals, which lie {JOURNEY_M} m from the start and {GOAL_CLEARANCE_M} m from obstacles"
    )]
    NoGoals,
}

impl Default for Arena {
    fn default() -> Self {
        Self { size_m: [3.7, 3.7], start_m: [0.0, 0.0], walls: Vec::new(), poles: Vec::new() }
    }
}

impl Default for Pole {
    fn default() -> Self {
        Self {
            centre_m: [0.0, 0.0],
            radius_m: 0.15,
            orbit_rad_s: 0.0,
            route_m: Vec::new(),
            speed_m_s: 0.1,
        }
    }
}

fn distance(a: Point, b: Point) -> f32 {
    ((a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)).sqrt()
}

impl Pole {
    /// Whether it ever leaves its place.
    pub fn moves(&self) -> bool {
        self.orbit_rad_s != 0.0 || !self.route_m.is_empty()
    }

    /// Its centre at a time.
    pub fn centre_at(&self, time_s: f32) -> Point {
        let [x, y] = self.along_route(time_s);
        if self.orbit_rad_s == 0.0 {
            return [x, y];
        }
        let (sin, cos) = (self.orbit_rad_s * time_s).sin_cos();
        [x * cos - y * sin, x * sin + y * cos]
    }

    fn along_route(&self, time_s: f32) -> Point {
        let legs = || std::iter::once(&self.centre_m).chain(&self.route_m).zip(&self.route_m);
        let length: f32 = legs().map(|(from, to)| distance(*from, *to)).sum();
        if length == 0.0 {
            return self.centre_m;
        }
        let mut left = length - ((self.speed_m_s * time_s) % (2.0 * length) - length).abs();
        for (from, to) in legs() {
            let leg = distance(*from, *to);
            if left < leg {
                return [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * left / leg);
            }
            left -= leg;
        }
        self.route_m[self.route_m.len() - 1]
    }
}

impl Arena {
    /// Refuses an arena in which episodes cannot be run.
    pub fn check(&self) -> Result<(), ArenaError> {
        let routes = self.poles.iter().map(|pole| pole.route_m.len());
        if routes.chain([self.walls.len(), self.poles.len()]).any(|count| count > MOST_PARTS) {
            return Err(ArenaError::TooMany);
        }
        let within = |key: String, values: &[f32], least: f32| {
            let wrong = values.iter().find(|value| !(least..=LARGEST).contains(*value));
            wrong.map_or(Ok(()), |&value| Err(ArenaError::Range { key, value, least }))
        };
        within("size_m".into(), &self.size_m, 0.5)?;
        within("start_m".into(), &self.start_m, -LARGEST)?;
        for (i, wall) in self.walls.iter().enumerate() {
            within(format!("walls[{i}].centre_m"), &wall.centre_m, -LARGEST)?;
            within(format!("walls[{i}].size_m"), &wall.size_m, 0.001)?;
        }
        for (i, pole) in self.poles.iter().enumerate() {
            within(format!("poles[{i}].centre_m"), &pole.centre_m, -LARGEST)?;
            within(format!("poles[{i}].radius_m"), &[pole.radius_m], 0.001)?;
            within(format!("poles[{i}].orbit_rad_s"), &[pole.orbit_rad_s], -LARGEST)?;
            within(format!("poles[{i}].route_m"), pole.route_m.as_flattened(), -LARGEST)?;
            within(format!("poles[{i}].speed_m_s"), &[pole.speed_m_s], 0.0)?;
        }
        if self.clearance(self.start_m) < CRASH_M {
            return Err(ArenaError::Start);
        }
        // Goals are drawn by rejection, which ends quickly if a hundredth of the floor will do.
        let grid = (0..40 * 40)
            .map(|i| self.floor([i / 40, i % 40].map(|cell| (cell as f32 + 0.5) / 40.0)));
        if grid.filter(|&point| self.suits_goal(point)).count() < 16 {
            Err(ArenaError::NoGoals)
        } else {
            Ok(())
        }
    }

    /// The distance from a point to the nearest thing that stands still; 0 or less inside it.
    fn clearance(&self, point: Point) -> f32 {
        let sides = [0, 1].map(|axis| self.size_m[axis] / 2.0 - point[axis].abs());
        let walls = self.walls.iter().map(|wall| {
            let outside = |axis: usize| {
                ((point[axis] - wall.centre_m[axis]).abs() - wall.size_m[axis] / 2.0).max(0.0)
            };
            distance([outside(0), outside(1)], [0.0, 0.0])
        });
        let standing = self.poles.iter().filter(|pole| !pole.moves());
        let poles = standing.map(|pole| distance(point, pole.centre_m) - pole.radius_m);
        walls.chain(poles).fold(sides[0].min(sides[1]), f32::min)
    }

    /// The point at shares, from 0 to 1, of the floor's two extents.
    fn floor(&self, shares: [f32; 2]) -> Point {
        [0, 1].map(|axis| (shares[axis] - 0.5) * self.size_m[axis])
    }

    fn suits_goal(&self, point: Point) -> bool {
        distance(point, self.start_m) >= JOURNEY_M && self.clearance(point) >= GOAL_CLEARANCE_M
    }

    fn draw_point(&self, rng: &mut impl Rng, suits: impl Fn(Point) -> bool) -> Point {
        loop {
            let point = self.floor([rng.random(), rng.random()]);
            if suits(point) {
                return point;
            }
        }
    }
}
