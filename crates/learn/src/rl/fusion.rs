//! Fusion of policies by distillation, each weighted by how sure it is (Liu et al., lifelong federated RL).

use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::Policy;
use crate::nn::loss::squared_error;
use crate::nn::vector::{axpy, entropy, scale, softmax};
use crate::nn::{Optimiser, OptimiserKind, Scratch};

const BATCH: usize = 64;

/// How policies are fused.
#[derive(Clone, Copy, Debug)]
pub struct Fusion {
    /// How many of a policy's outputs score actions. Any others are fused with the same weights.
    pub actions: usize,
    /// What scores are divided by before the softmax.
    pub temperature: f32,
    /// Passes over the observations.
    pub epochs: usize,
    /// Adam's first step size, which falls to 0.
    pub learning_rate: f32,
}

impl Fusion {
    /// Fits `student` to the teachers' labels for `observations`. The teachers may differ in shape.
    pub fn fuse(
        &self,
        teachers: &[&Policy],
        observations: &[f32],
        student: &mut Policy,
        rng: &mut Pcg64Mcg,
    ) {
        let Policy { scorer, weights } = student;
        let (width, outputs) = (scorer.inputs(), scorer.outputs());
        let labels = self.labels(teachers, observations);
        let mut order: Vec<_> = observations.chunks(width).zip(labels.chunks(outputs)).collect();
        let mut optimiser = Optimiser::new(OptimiserKind::Adam, self.learning_rate, weights.len());
        let (mut scores, mut gradient) = (Vec::new(), vec![0.0; weights.len()]);
        let updates = self.epochs * order.len().div_ceil(BATCH);
        let mut left = updates;
        for _ in 0..self.epochs {
            order.shuffle(rng);
            for batch in order.chunks(BATCH) {
                let (inputs, wanted): (Vec<_>, Vec<_>) = batch.iter().copied().unzip();
                let mut slopes = vec![0.0; batch.len() * outputs];
                Scratch::with(|scratch| {
                    scorer.forward(weights, &inputs.concat(), scratch, &mut scores);
                    squared_error(&scores, &wanted.concat(), &mut slopes);
                    scorer.backward(weights, &mut slopes, scratch, &mut gradient);
                });
                optimiser.set_rate(self.learning_rate * left as f32 / updates as f32);
                optimiser.step(weights, &gradient);
                left -= 1;
            }
        }
    }

    /// For each observation, the teachers' scores averaged with their certainties as weights.
    pub(super) fn labels(&self, teachers: &[&Policy], observations: &[f32]) -> Vec<f32> {
        let (width, outputs) = (teachers[0].scorer.inputs(), teachers[0].scorer.outputs());
        let mut labels = vec![0.0; observations.len() / width * outputs];
        for (observations, labels) in
            observations.chunks(BATCH * width).zip(labels.chunks_mut(BATCH * outputs))
        {
            let scores: Vec<_> =
                teachers.iter().map(|teacher| teacher.score(observations)).collect();
            for (i, label) in labels.chunks_mut(outputs).enumerate() {
                let mut total = 0.0;
                for row in scores.iter().map(|scores| &scores[i * outputs..][..outputs]) {
                    let certainty = self.certainty(&row[..self.actions]);
                    axpy(certainty, row, label);
                    total += certainty;
                }
                scale(label, 1.0 / total);
            }
        }
        labels
    }

    /// One less the normalised entropy. It is never quite 0, so teachers with no preference count equally.
    pub(super) fn certainty(&self, scores: &[f32]) -> f32 {
        let mut probabilities: Vec<f32> =
            scores.iter().map(|score| score / self.temperature).collect();
        softmax(&mut probabilities);
        (1.0 - entropy(&probabilities) / (scores.len() as f32).ln()).max(1e-6)
    }
}
