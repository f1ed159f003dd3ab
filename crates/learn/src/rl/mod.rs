//! Reinforcement learning: environments, the A3C and DQN update rules, transfer and fusion.

pub mod a3c;
mod dqn;
mod environment;
mod evaluation;
pub mod fusion;
mod learner;
mod replay;
mod scorer;
#[cfg(test)]
mod tests;

pub use dqn::{Dqn, DqnSettings};
pub use environment::{End, Environment, Episode, Step};
pub use evaluation::{Evaluation, evaluate};
pub use learner::{Annealing, Fitting, Learner};
pub use replay::Replay;
pub use scorer::{Advice, Policy, Scorer};
