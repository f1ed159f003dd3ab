//! The evaluation of a policy, as a job.

use edgetwin_learn::rl::{Evaluation, Policy, evaluate};
use edgetwin_runtime::{Job, Shared, Stream};
use serde::{Deserialize, Serialize};

use super::Handle;

/// Plays fresh episodes with a policy's best actions.
#[derive(Serialize, Deserialize)]
pub(crate) struct Evaluate<H> {
    pub environment: H,
    pub policy: Shared<Policy>,
    pub episodes: usize,
    pub rng: Stream,
}

impl<H: Handle> Job for Evaluate<H> {
    type Output = Evaluation;

    fn run(&self) -> Evaluation {
        evaluate(
            &*self.environment,
            &self.policy.scorer,
            &self.policy.weights,
            self.episodes,
            &mut self.rng.clone(),
        )
    }
}
