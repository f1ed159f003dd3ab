//! A policy in training by Adam, on a loss of the caller's choosing.

use std::mem;

use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::Policy;
use crate::nn::{Optimiser, OptimiserKind, Scratch};

/// A policy with its optimiser and working memory.
pub struct Learner {
    policy: Policy,
    learning_rate: f32,
    optimiser: Optimiser,
    /// Holds the last forward pass, for the step that follows it.
    scratch: Scratch,
    scores: Vec<f32>,
    slopes: Vec<f32>,
    gradient: Vec<f32>,
}

/// How [`Learner::fit`] goes through its examples.
#[derive(Clone, Copy, Debug)]
pub struct Fitting {
    /// Passes over the examples, each in a new random order.
    pub epochs: usize,
    /// Examples in a step; a pass's last step takes what is left.
    pub batch: usize,
    /// When the learning rate falls, on its straight way to 0.
    pub annealing: Annealing,
    /// One of [`loss`](crate::nn::loss)'s functions of outputs and targets.
    pub loss: fn(&[f32], &[f32], &mut [f32]) -> f32,
}

/// When a learning rate falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Annealing {
    /// After each pass.
    EachEpoch,
    /// After each step.
    EachStep,
}

impl Learner {
    /// A learner that has taken no step.
    pub fn new(policy: Policy, learning_rate: f32) -> Self {
        let count = policy.weights.len();
        Self {
            policy,
            learning_rate,
            optimiser: Optimiser::new(OptimiserKind::Adam, learning_rate, count),
            scratch: Scratch::default(),
            scores: Vec::new(),
            slopes: Vec::new(),
            gradient: vec![0.0; count],
        }
    }

    /// The policy as it stands.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The policy, once learning is over.
    pub fn into_policy(self) -> Policy {
        self.policy
    }

    /// Takes one step on a batch. Given the scores, `loss` writes their slopes.
    pub fn descend(&mut self, inputs: &[f32], loss: impl FnOnce(&[f32], &mut [f32])) {
        self.forward(inputs);
        let mut slopes = mem::take(&mut self.slopes);
        slopes.resize(self.scores.len(), 0.0);
        loss(&self.scores, &mut slopes);
        self.step(&mut slopes);
        self.slopes = slopes;
    }

    /// Trains on `examples`. For each in a batch, `write` appends its inputs and its targets.
    pub fn fit<T>(
        &mut self,
        examples: &mut [T],
        fitting: Fitting,
        rng: &mut Pcg64Mcg,
        mut write: impl FnMut(&T, &mut Vec<f32>, &mut Vec<f32>, &mut Pcg64Mcg),
    ) {
        let steps = fitting.epochs * examples.len().div_ceil(fitting.batch);
        let mut steps_left = steps;
        let mut inputs = Vec::new();
        let mut targets = Vec::new();
        for epoch in 0..fitting.epochs {
            examples.shuffle(rng);
            for batch in examples.chunks(fitting.batch) {
                inputs.clear();
                targets.clear();
                batch.iter().for_each(|example| write(example, &mut inputs, &mut targets, rng));
                self.optimiser.set_rate(match fitting.annealing {
                    Annealing::EachEpoch => {
                        self.learning_rate * (1.0 - epoch as f32 / fitting.epochs as f32)
                    }
                    Annealing::EachStep => self.learning_rate * steps_left as f32 / steps as f32,
                });
                self.descend(&inputs, |scores, slopes| {
                    (fitting.loss)(scores, &targets, slopes);
                });
                steps_left -= 1;
            }
        }
        self.optimiser.set_rate(self.learning_rate);
    }

    /// The scores of one row.
    pub(crate) fn outputs(&self) -> usize {
        self.policy.scorer.outputs()
    }

    /// The scores of each row of `inputs`.
    pub(crate) fn forward(&mut self, inputs: &[f32]) -> &[f32] {
        let Policy { scorer, weights } = &self.policy;
        scorer.forward(weights, inputs, &mut self.scratch, &mut self.scores);
        &self.scores
    }

    /// Takes a step down a loss, given its slopes at the scores of the last forward pass.
    pub(crate) fn step(&mut self, slopes: &mut [f32]) {
        let Policy { scorer, weights } = &mut self.policy;
        scorer.backward(weights, slopes, &mut self.scratch, &mut self.gradient);
        self.optimiser.step(weights, &self.gradient);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::{Network, Shape};

    #[test]
    fn under_a_steady_slope_the_weights_move_by_the_sum_of_the_rates() {
        // Adam's step is then the rate itself. Three examples in twos take two steps a pass.
        let steady = |_: &[f32], _: &[f32], slopes: &mut [f32]| {
            slopes.fill(1.0 / slopes.len() as f32);
            0.0
        };
        for (annealing, rates) in [
            (Annealing::EachEpoch, 1.0 + 1.0 + 0.5 + 0.5),
            (Annealing::EachStep, 1.0 + 0.75 + 0.5 + 0.25),
        ] {
            let line = Network::new(Shape::flat(1), &[], 1).unwrap();
            let mut learner =
                Learner::new(Policy { scorer: line.into(), weights: vec![0.0; 2] }, 0.1);
            let fitting = Fitting { epochs: 2, batch: 2, annealing, loss: steady };
            learner.fit(&mut [1.0; 3], fitting, &mut Pcg64Mcg::new(1), |&x, inputs, _, _| {
                inputs.push(x)
            });
            let weights = learner.into_policy().weights;
            assert!(
                weights.iter().all(|weight| (weight + 0.1 * rates).abs() < 1e-5),
                "{weights:?}"
            );
        }
    }
}
