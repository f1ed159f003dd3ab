// An RL environment of your own, learned by the A3C agents.
//
// `cargo run --release --example environment -- run beacon`

use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::a3c::Task;
use edgetwin::learn::rl::{End, Environment, Step};
use edgetwin::runtime::Stream;
use rand::RngExt;
use serde::{Deserialize, Serialize};

const SCENARIO: &str = r#"# A3C learns to walk to a beacon.
expect = ["a3c.score >= 0.9"]

[a3c]
environment = "beacon"
workers = 8
target = 0.9
"#;

/// Walk over a square grid to the beacon at its centre.
#[derive(Clone)]
struct Beacon {
    /// Cells from the centre to a side.
    reach: i32,
}

/// All that changes in an episode. It is serialisable, so an interrupted run can be resumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Walker {
    x: i32,
    y: i32,
}

impl Environment for Beacon {
    type State = Walker;

    fn observations(&self) -> usize {
        2
    }

    fn actions(&self) -> usize {
        4
    }

    fn time_limit(&self) -> u32 {
        100
    }

    fn reset(&self, rng: &mut Stream) -> Walker {
        let mut anywhere = || rng.random_range(-self.reach..=self.reach);
        Walker { x: anywhere(), y: anywhere() }
    }

    fn observe(&self, walker: &Walker, observation: &mut [f32]) {
        observation
            .copy_from_slice(&[walker.x, walker.y].map(|cell| cell as f32 / self.reach as f32));
    }

    fn step(&self, walker: &mut Walker, action: usize, _: &mut Stream) -> Step {
        let (east, north) = [(1, 0), (0, 1), (-1, 0), (0, -1)][action];
        walker.x = (walker.x + east).clamp(-self.reach, self.reach);
        walker.y = (walker.y + north).clamp(-self.reach, self.reach);
        match walker {
            Walker { x: 0, y: 0 } => Step { reward: 1.0, end: Some(End::Success) },
            _ => Step { reward: -0.01, end: None },
        }
    }
}

fn main() -> ExitCode {
    Edgetwin::new()
        .with(Task::new("beacon", Beacon { reach: 5 }))
        .scenario("beacon", SCENARIO)
        .main()
}
