//! A network in training, as each actor and the critic have one.

use rand_pcg::Pcg64Mcg;

use crate::nn::{Model, Network, Optimiser, OptimiserKind, Scratch};

pub(super) struct Learner {
    pub network: Network,
    parameters: Vec<f32>,
    gradient: Vec<f32>,
    optimiser: Optimiser,
    /// Holds the last forward pass, for the step that follows it.
    scratch: Scratch,
}

impl Learner {
    pub fn new(network: Network, learning_rate: f32, rng: &mut Pcg64Mcg) -> Self {
        let count = network.parameter_count();
        Self {
            parameters: network.init(rng),
            gradient: vec![0.0; count],
            optimiser: Optimiser::new(OptimiserKind::Adam, learning_rate, count),
            scratch: Scratch::default(),
            network,
        }
    }

    /// The multiply-adds that one row's outputs take.
    pub fn operations(&self) -> f64 {
        self.network.operations() as f64
    }

    /// The outputs for each row of `inputs`.
    pub fn forward(&mut self, inputs: &[f32]) -> &[f32] {
        self.network.predict(&self.parameters, inputs, &mut self.scratch)
    }

    /// Takes a step down a loss, given its gradient at the outputs of the last forward pass.
    pub fn step(&mut self, slopes: &[f32]) {
        self.network.backward(&self.parameters, slopes, &mut self.scratch, &mut self.gradient);
        self.optimiser.step(&mut self.parameters, &self.gradient);
    }
}
