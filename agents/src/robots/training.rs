//! A stretch of a robot's learning by DQN, as a job.

use edgetwin_learn::rl::{Dqn, Episode};
use edgetwin_runtime::{Fixed, Job, Stream};
use serde::{Deserialize, Serialize};

use super::navigation::{Navigation, Situation};

/// A DQN with the episode that it is in.
pub(super) type DqnState = (Dqn, Episode<Situation>);

/// Some more steps of a DQN's learning.
#[derive(Serialize, Deserialize)]
pub(super) struct Train {
    pub arena: Fixed<Navigation>,
    pub from: DqnState,
    pub steps: u64,
    pub rng: Stream,
}

impl Job for Train {
    type Output = DqnState;

    fn run(&self) -> DqnState {
        let (mut dqn, mut episode) = self.from.clone();
        dqn.practise(&*self.arena, &mut episode, self.steps, &mut self.rng.clone());
        (dqn, episode)
    }
}
