//! A [`Network`] as a [`Model`].

use rand::Rng;

use super::matrix::Onto;
use super::model::descend_by_gradient;
use super::network::Destination;
use super::plan::{Operation, Step};
use super::{Batch, Expected, Layer, Model, Network, Scratch, Tensor, torch, vector};

/// Values that one pass may hold. A larger batch goes through in parts, so memory stays bounded.
const PASS_VALUES: usize = 1 << 21;
/// The same, where a convolution rearranges its weights for each pass.
const LONG_PASS_VALUES: usize = 1 << 24;
/// The same under batch norm, which sees only the samples of one pass.
const WHOLE_BATCH_VALUES: usize = 1 << 28;

impl Network {
    fn samples_per_pass(&self, is_training: bool) -> usize {
        let limit = |step: &Step| match step.operation {
            _ if is_training && !step.buffers.is_empty() => WHOLE_BATCH_VALUES,
            Operation::Conv(conv) if conv.wants_batches() => LONG_PASS_VALUES,
            _ => PASS_VALUES,
        };
        let limit = self.steps.iter().map(limit).fold(0, usize::max);
        let traced = self.steps.iter().filter(|step| step.operation.computes());
        let values = traced.map(|step| step.output.size()).sum::<usize>();
        (limit / (self.inputs() + values)).max(1)
    }

    /// Adds `share` of the last pass's changes to the buffers at the end of `values`.
    fn track(&self, share: f32, scratch: &Scratch, values: &mut [f32]) {
        for (step, trace) in self.steps.iter().zip(scratch.traces.iter().skip(1)) {
            if !step.buffers.is_empty() && scratch.batch > 0 {
                vector::axpy(share, &trace.changes, &mut values[step.buffers.clone()]);
            }
        }
    }

    /// Runs a batch forwards, and leaves `factor` times its loss's gradient ready to propagate.
    fn score(&self, parameters: &[f32], batch: Batch, factor: f32, scratch: &mut Scratch) -> f32 {
        self.run(parameters, batch.inputs, batch.inputs.len() / self.inputs(), true, scratch);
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

    fn buffer_count(&self) -> usize {
        self.parameter_count() - self.steps[0].buffers.start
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
        let samples = inputs.len() / self.inputs();
        let most = self.samples_per_pass(false);
        if samples <= most {
            return self.forward(parameters, inputs, samples, scratch);
        }
        let mut outputs = Vec::with_capacity(samples * self.outputs());
        for part in inputs.chunks(samples.div_ceil(samples.div_ceil(most)) * self.inputs()) {
            outputs.extend(self.forward(parameters, part, part.len() / self.inputs(), scratch));
        }
        scratch.hold(&outputs)
    }

    fn gradient(
        &self,
        parameters: &[f32],
        batch: Batch,
        scratch: &mut Scratch,
        gradient: &mut [f32],
    ) -> f32 {
        let samples = batch.inputs.len() / self.inputs();
        let most = self.samples_per_pass(true);
        let first_sum = if samples == 0 { 0 } else { self.steps[0].buffers.start };
        gradient[first_sum..].fill(0.0);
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
            self.track(share, scratch, gradient);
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
        if batch.inputs.len() > self.samples_per_pass(true) * self.inputs() {
            return descend_by_gradient(self, parameters, batch, rate, scratch);
        }
        let loss = self.score(parameters, batch, -rate, scratch);
        self.propagate(Destination::InPlace(parameters), scratch);
        self.track(1.0, scratch, parameters);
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
