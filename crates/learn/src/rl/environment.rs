//! What a learner acts in.

use std::fmt::Debug;

use rand_pcg::Pcg64Mcg;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The rules of a task with a fixed set of actions.
///
/// The rules never change during a run. All that does change is in `State`, so that a run can be
/// saved at any step, and all chance comes from `rng`, so that it repeats.
pub trait Environment: Send + Sync + 'static {
    /// One episode's state.
    type State: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// The values in an observation.
    fn observations(&self) -> usize;
    /// The actions to choose among.
    fn actions(&self) -> usize;
    /// The steps after which an episode is cut off. Learners do not take that for a terminal state.
    fn time_limit(&self) -> u32;
    /// The state in which a new episode begins.
    fn reset(&self, rng: &mut Pcg64Mcg) -> Self::State;
    /// Writes what the learner sees of a state. Values of about -1 to 1 are learned fastest.
    fn observe(&self, state: &Self::State, observation: &mut [f32]);
    /// Takes an action.
    fn step(&self, state: &mut Self::State, action: usize, rng: &mut Pcg64Mcg) -> Step;
}

/// What came of an action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// What it earned.
    pub reward: f32,
    /// Set if the episode is over.
    pub end: Option<End>,
}

/// Why an episode is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// A terminal state in which the task is done.
    Success,
    /// Any other terminal state.
    Failure,
    /// It was cut off, though it could have gone on.
    TimeLimit,
}

impl Step {
    /// Whether the state reached has no future, and so no value.
    pub(super) fn is_terminal(&self) -> bool {
        matches!(self.end, Some(End::Success | End::Failure))
    }
}

/// An episode under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode<S> {
    /// The environment's state.
    pub state: S,
    /// Steps so far.
    pub(super) steps: u32,
    /// The sum of rewards so far.
    pub(super) score: f32,
}

impl<S> Episode<S> {
    /// Begins an episode.
    pub fn new(environment: &impl Environment<State = S>, rng: &mut Pcg64Mcg) -> Self {
        Self { state: environment.reset(rng), steps: 0, score: 0.0 }
    }

    /// Takes an action, and applies the time limit.
    pub fn step(
        &mut self,
        environment: &impl Environment<State = S>,
        action: usize,
        rng: &mut Pcg64Mcg,
    ) -> Step {
        let Step { reward, end } = environment.step(&mut self.state, action, rng);
        self.steps += 1;
        self.score += reward;
        Step {
            reward,
            end: end.or((self.steps >= environment.time_limit()).then_some(End::TimeLimit)),
        }
    }
}
