//! What a robot learns in: an arena, or an environment of the user's own.

use edgetwin_learn::rl::{End, Environment, Step};
use edgetwin_runtime::Stream;
use edgetwin_world::arena::{ACTIONS, Arena, EPISODE_STEPS, Ending, OBSERVATIONS, Robot};
use serde::{Deserialize, Serialize};

use crate::a3c::{Replayed, Trail};

/// The task of reaching a goal.
pub(super) enum Navigation {
    /// In this arena, without a crash.
    Arena(Arena),
    Own(Replayed),
}

/// An episode's state, of the same kind as its task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Situation {
    Arena(Robot),
    Own(Trail),
}

const MISMATCH: &str = "an episode stays in the environment where it began";

impl Environment for Navigation {
    type State = Situation;

    fn observations(&self) -> usize {
        match self {
            Navigation::Arena(_) => OBSERVATIONS,
            Navigation::Own(own) => own.observations,
        }
    }

    fn actions(&self) -> usize {
        match self {
            Navigation::Arena(_) => ACTIONS,
            Navigation::Own(own) => own.actions,
        }
    }

    fn time_limit(&self) -> u32 {
        match self {
            Navigation::Arena(_) => EPISODE_STEPS,
            Navigation::Own(own) => own.time_limit,
        }
    }

    fn reset(&self, rng: &mut Stream) -> Situation {
        match self {
            Navigation::Arena(arena) => Situation::Arena(Robot::start(arena, rng)),
            Navigation::Own(own) => Situation::Own(own.reset(rng)),
        }
    }

    fn observe(&self, situation: &Situation, observation: &mut [f32]) {
        match (self, situation) {
            (_, Situation::Arena(robot)) => robot.observe(observation),
            (Navigation::Own(own), Situation::Own(trail)) => own.observe(trail, observation),
            _ => unreachable!("{MISMATCH}"),
        }
    }

    fn step(&self, situation: &mut Situation, action: usize, rng: &mut Stream) -> Step {
        match (self, situation) {
            (Navigation::Arena(arena), Situation::Arena(robot)) => {
                let (reward, ending) = robot.drive(arena, action, rng);
                let end =
                    |ending| if ending == Ending::Arrived { End::Success } else { End::Failure };
                Step { reward, end: ending.map(end) }
            }
            (Navigation::Own(own), Situation::Own(trail)) => own.step(trail, action, rng),
            _ => unreachable!("{MISMATCH}"),
        }
    }
}
