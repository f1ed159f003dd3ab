//! An environment whose episodes keep their state to themselves, such as one of Gymnasium's.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use edgetwin_learn::rl::{Environment, Step};
use edgetwin_runtime::Stream;
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// An episode under way, which can be neither copied nor saved.
pub trait Play: Send {
    /// Takes an action, and writes the next observation.
    fn step(&mut self, action: usize, observation: &mut Vec<f32>) -> Step;
}

type Begin = dyn Fn(u32) -> (Box<dyn Play>, Vec<f32>) + Send + Sync;

/// An environment in which a seed and the actions decide an episode. So those are its saved state,
/// and an episode that has been restored or has forked is played again from its start.
#[derive(Clone)]
pub struct Replayed {
    /// The values in an observation.
    pub observations: usize,
    /// The actions to choose among.
    pub actions: usize,
    /// The steps after which an episode is cut off.
    pub time_limit: u32,
    /// Begins the episode with this seed, and gives its first observation.
    pub begin: Arc<Begin>,
}

/// An episode of a [`Replayed`] environment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trail {
    seed: u32,
    actions: Vec<u32>,
    observation: Vec<f32>,
    /// The episode as it stands after those actions. Of several clones, the first to act takes it.
    #[serde(skip)]
    live: Arc<Mutex<Option<Box<dyn Play>>>>,
}

impl fmt::Debug for Trail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "episode {} after {} steps", self.seed, self.actions.len())
    }
}

impl Replayed {
    fn replay(&self, trail: &Trail) -> Box<dyn Play> {
        let (mut play, mut observation) = (self.begin)(trail.seed);
        for &action in &trail.actions {
            play.step(action as usize, &mut observation);
        }
        play
    }
}

impl Environment for Replayed {
    type State = Trail;

    fn observations(&self) -> usize {
        self.observations
    }

    fn actions(&self) -> usize {
        self.actions
    }

    fn time_limit(&self) -> u32 {
        self.time_limit
    }

    fn reset(&self, rng: &mut Stream) -> Trail {
        let seed = rng.random();
        let (play, observation) = (self.begin)(seed);
        Trail { seed, actions: Vec::new(), observation, live: Arc::new(Mutex::new(Some(play))) }
    }

    fn observe(&self, trail: &Trail, observation: &mut [f32]) {
        observation.copy_from_slice(&trail.observation);
    }

    fn step(&self, trail: &mut Trail, action: usize, _: &mut Stream) -> Step {
        let live = trail.live.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut play = live.unwrap_or_else(|| self.replay(trail));
        let step = play.step(action, &mut trail.observation);
        trail.actions.push(action as u32);
        trail.live = Arc::new(Mutex::new(Some(play)));
        step
    }
}

#[cfg(test)]
mod tests {
    use edgetwin_runtime::{codec, random};

    use super::*;

    /// Its observation has the actions so far as its digits.
    struct Digits(f32);

    impl Play for Digits {
        fn step(&mut self, action: usize, observation: &mut Vec<f32>) -> Step {
            self.0 = 10.0 * self.0 + action as f32;
            *observation = vec![self.0];
            Step { reward: 0.0, end: None }
        }
    }

    #[test]
    fn a_fork_and_a_restored_episode_each_go_on_from_their_own_past() {
        let begin = Arc::new(|_| (Box::new(Digits(0.0)) as Box<dyn Play>, vec![0.0]));
        let environment = Replayed { observations: 1, actions: 10, time_limit: 9, begin };
        let rng = &mut random::stream(0, "test", 0);
        let mut first = environment.reset(rng);
        environment.step(&mut first, 1, rng);
        let mut fork = first.clone();
        environment.step(&mut first, 2, rng);
        environment.step(&mut fork, 3, rng);
        let mut restored: Trail = codec::decode(&mut &codec::encode(&first)[..]).unwrap();
        environment.step(&mut restored, 4, rng);
        environment.step(&mut first, 5, rng);
        assert_eq!([first, fork, restored].map(|trail| trail.observation[0]), [125.0, 13.0, 124.0]);
    }
}
