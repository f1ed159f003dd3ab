//! A [`Network`] as a [`Model`].

use rand::Rng;

use super::matrix::Onto;
use super::model::descend_by_gradient;
use super::network::Destination;
use super::plan::{Operation, Step};
use super::{Batch, Expected, Layer, Model, Network, Scratch, Tensor, torch, vector};

/// Values that one pass may hold. A larger batch goes through in parts, so memory stays bounded.
const PASS_VALUES: usize = 1 << 21;

impl Network {
    fn samples_per_pass(&self) -> usize {
        let values = self.steps.iter().map(|step| step.output.size()).sum::<usize>();
        (PASS_VALUES / (self.inputs() + values)).max(1)
    }

    /// Runs a batch forwards, and leaves `factor` times its loss's gradient ready to propagate.
    fn score(&self, parameters: &[f32], batch: Batch, factor: f32, scratch: &mut Scratch) -> f32 {
        self.forward(parameters, batch.inputs, batch.inputs.len() / self.inputs(), scratch);
        let outputs = &scratch.traces[self.steps.len()].values;
        let loss = batch.targets.loss(outputs, scratch.gradient.sized(outputs.len()));
        vector::scale(&mut scratch.gradient, factor);
        loss
    }
}

impl Model for Network {
    fn inputs(&self) -> usize {
        self.inputs()
    }

    fn outputs(&self) -> usize {
        self.outputs()
    }

    fn parameter_count(&self) -> usize {
        self.parameter_count()
    }

    fn operations(&self) -> u64 {
        let of = |step: &Step| match &step.operation {
            Operation::Conv(conv) => conv.taps() as u64 * conv.output.size() as u64,
            other => (other.fan().0 * other.fan().1) as u64,
        };
        self.steps.iter().map(of).sum()
    }

    fn init(&self, rng: &mut dyn Rng) -> Vec<f32> {
        self.init(rng)
    }

    fn predict<'s>(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        scratch: &'s mut Scratch,
    ) -> &'s [f32] {
        self.forward(parameters, inputs, inputs.len() / self.inputs(), scratch)
    }

    fn gradient(
        &self,
        parameters: &[f32],
        batch: Batch,
        scratch: &mut Scratch,
        gradient: &mut [f32],
    ) -> f32 {
        let samples = batch.inputs.len() / self.inputs();
        let most = self.samples_per_pass();
        if samples == 0 {
            gradient.fill(0.0);
        }
        let mut loss = 0.0;
        for start in (0..samples).step_by(most) {
            let end = samples.min(start + most);
            let part = |width: usize| start * width..end * width;
            let targets = match batch.targets {
                Expected::Classes(labels) => Expected::Classes(&labels[part(1)]),
                Expected::Values(values) => Expected::Values(&values[part(self.outputs())]),
            };
            let share = (end - start) as f32 / samples as f32;
            let batch = Batch { inputs: &batch.inputs[part(self.inputs())], targets };
            loss += share * self.score(parameters, batch, share, scratch);
            let onto = if start == 0 { Onto::Zero } else { Onto::Output };
            self.propagate(Destination::Beside { parameters, gradient, onto }, scratch);
        }
        loss
    }

    fn descend(
        &self,
        parameters: &mut [f32],
        batch: Batch,
        rate: f32,
        scratch: &mut Scratch,
    ) -> f32 {
        if batch.inputs.len() > self.samples_per_pass() * self.inputs() {
            return descend_by_gradient(self, parameters, batch, rate, scratch);
        }
        let loss = self.score(parameters, batch, -rate, scratch);
        self.propagate(Destination::InPlace(parameters), scratch);
        loss
    }

    fn has_dropout(&self) -> bool {
        self.layers().iter().any(Layer::is_dropout)
    }

    fn tensors(&self, parameters: &[f32]) -> Vec<Tensor> {
        torch::tensors(self, parameters)
    }

    fn parameters_from(&self, tensors: &[Tensor]) -> Vec<f32> {
        torch::parameters(self, tensors)
    }
}
