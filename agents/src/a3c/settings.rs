//! The `[a3c]` section.

use edgetwin_learn::nn::Layer;
use edgetwin_learn::rl::a3c::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Machines;

/// A3C: the nodes `worker.N` act in an environment, and the node `parameters` learns from their gradients.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Settings {
    /// "cartpole", an environment that the program has registered, or one of Gymnasium's as "file.py:name".
    #[schemars(extend("format" = "python"))]
    pub environment: String,
    /// How many workers there are.
    #[schemars(range(min = 1, max = 100_000))]
    pub workers: usize,
    /// The hidden layers, which the actor and the critic share.
    pub layers: Vec<Layer>,
    /// The steps of all workers together, after which training ends.
    #[schemars(range(min = 1, max = 1_000_000_000_000_u64))]
    pub steps: u64,
    /// A score at which training ends sooner.
    pub target: Option<f64>,
    /// Steps between evaluations, which are also what a crash of `parameters` goes back to.
    #[schemars(range(min = 1, max = 1_000_000_000_000_u64))]
    pub evaluate_every: u64,
    /// Episodes in an evaluation that can end training. Others play a tenth as many.
    #[schemars(range(min = 1, max = 100_000))]
    pub episodes: usize,
    /// The update rule.
    pub rule: Rule,
    /// The workers' hardware.
    pub machines: Machines,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            environment: "cartpole".into(),
            workers: 16,
            layers: vec![Layer::Dense(64), Layer::Tanh, Layer::Dense(64), Layer::Tanh],
            steps: 200_000,
            target: None,
            evaluate_every: 10_000,
            episodes: 100,
            rule: Rule::default(),
            machines: Machines::default(),
        }
    }
}
