//! What passes between a parameter server and the part that it trains for.

use std::ops::Deref;

use edgetwin_learn::rl::a3c::Rule;
use edgetwin_learn::rl::{Environment, Policy};
use edgetwin_runtime::{Address, Message, Shared};
use serde::{Deserialize, Serialize};

/// How an environment travels: as a [preinstalled](edgetwin_runtime::Cast::preinstall) `Fixed` if
/// it is known before the run, or as a [`Shared`] if it is made during it.
pub trait Handle: Deref<Target: Environment + Sized> + Message + Sync {}

impl<H: Deref<Target: Environment + Sized> + Message + Sync> Handle for H {}

/// Asks a parameter server to train a policy. It is safe to repeat, and a server that crashes
/// forgets it, so a sender on another node repeats it until [`Trained`] comes back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order<H> {
    /// The number of the training run. A server goes on with the run that it has, drops it for a
    /// higher one, and ignores a lower. One number always stands for the same environment.
    pub course: u64,
    /// Where the workers act.
    pub environment: H,
    /// The update rule.
    pub rule: Rule,
    /// The policy to start from, if the run is new to the server. It has an output for each
    /// action and one more.
    pub policy: Shared<Policy>,
    /// The steps of the run that `policy` has had.
    pub steps: u64,
    /// The step count at which the server pauses and replies.
    pub until: u64,
    /// Who gets the reply.
    pub reply: Address<Trained>,
}

/// The answer to an [`Order`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trained {
    /// The number of the order's training run.
    pub course: u64,
    /// The policy as it now is.
    pub policy: Shared<Policy>,
    /// The run's steps so far: the order's `until`, or a few more.
    pub steps: u64,
    /// What went into it since the last reply.
    pub effort: Effort,
}

/// Counts of a parameter server's work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    /// Gradients applied.
    pub updates: u64,
    /// The sum, over those, of the updates made since their weights were sent.
    pub staleness: u64,
    /// Episodes that workers finished.
    pub episodes: u64,
    /// The sum of those episodes' scores.
    pub score: f64,
}
