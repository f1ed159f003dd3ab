//! What a supervised learner needs of a model.

use std::mem;

use rand::Rng;

use super::{Scratch, Tensor, loss, vector};

/// What a batch should have produced. The kind decides the loss.
#[derive(Clone, Copy, Debug)]
pub enum Expected<'a> {
    /// A class per sample, scored by softmax cross-entropy.
    Classes(&'a [u32]),
    /// A number per output, scored by squared error.
    Values(&'a [f32]),
}

impl Expected<'_> {
    /// The mean loss of `outputs`. Its gradient goes to `gradient`.
    pub fn loss(self, outputs: &[f32], gradient: &mut [f32]) -> f32 {
        match self {
            Self::Classes(labels) => loss::cross_entropy(outputs, labels, gradient),
            Self::Values(targets) => loss::squared_error(outputs, targets, gradient),
        }
    }
}

/// Samples with their targets.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// One sample after another.
    pub inputs: &'a [f32],
    /// Their targets.
    pub targets: Expected<'a>,
}

/// An architecture whose parameters are one flat vector, kept by the caller.
///
/// Each method must be a pure function of its arguments, or runs will not repeat.
pub trait Model: Send + Sync {
    /// Values in one sample.
    fn inputs(&self) -> usize;

    /// Values in one prediction.
    fn outputs(&self) -> usize;

    /// The length of the parameter vector.
    fn parameter_count(&self) -> usize;

    /// How many of the vector's last entries are buffers, such as batch norm's running statistics.
    /// They are sent and averaged with the rest, but no optimiser moves them.
    fn buffer_count(&self) -> usize {
        0
    }

    /// Multiply-adds in one sample's forward pass. Training takes about three times as many.
    fn operations(&self) -> u64;

    /// Fresh parameters.
    fn init(&self, rng: &mut dyn Rng) -> Vec<f32>;

    /// The raw outputs, a row per sample.
    fn predict<'s>(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        scratch: &'s mut Scratch,
    ) -> &'s [f32];

    /// Overwrites `gradient` with that of the batch's mean loss, and returns the loss. In place
    /// of a gradient, each [buffer](Self::buffer_count) gets the change that the batch makes to it.
    fn gradient(
        &self,
        parameters: &[f32],
        batch: Batch,
        scratch: &mut Scratch,
        gradient: &mut [f32],
    ) -> f32;

    /// Takes one step of plain SGD, and returns the loss before it.
    fn descend(
        &self,
        parameters: &mut [f32],
        batch: Batch,
        rate: f32,
        scratch: &mut Scratch,
    ) -> f32 {
        descend_by_gradient(self, parameters, batch, rate, scratch)
    }

    /// Whether training must supply dropout masks. A model that is built on a
    /// [`Network`](super::Network) passes on that network's answer.
    fn has_dropout(&self) -> bool {
        false
    }

    /// The parameters as named tensors, for saving.
    fn tensors(&self, parameters: &[f32]) -> Vec<Tensor> {
        let shape = vec![parameters.len()];
        vec![Tensor { name: "parameters".into(), shape, values: parameters.to_vec() }]
    }

    /// The inverse of [`tensors`](Self::tensors), given the same names and shapes in the same
    /// order. [`Weights::parameters`](super::Weights::parameters) checks a file for that.
    fn parameters_from(&self, tensors: &[Tensor]) -> Vec<f32> {
        tensors.iter().flat_map(|tensor| &tensor.values).copied().collect()
    }
}

/// A step of plain SGD that stores the whole gradient first.
pub(super) fn descend_by_gradient(
    model: &(impl Model + ?Sized),
    parameters: &mut [f32],
    batch: Batch,
    rate: f32,
    scratch: &mut Scratch,
) -> f32 {
    let mut gradient = mem::take(&mut scratch.long[0]);
    let loss = model.gradient(parameters, batch, scratch, gradient.sized(parameters.len()));
    let trained = move_buffers(model, &mut gradient, parameters);
    vector::axpy(-rate, &gradient[..trained], &mut parameters[..trained]);
    scratch.long[0] = gradient;
    loss
}

/// Adds the buffers' changes to `values`, and leaves zeros for them in `gradient`. Returns how
/// many entries come before them.
pub(super) fn move_buffers(
    model: &(impl Model + ?Sized),
    gradient: &mut [f32],
    values: &mut [f32],
) -> usize {
    let trained = values.len() - model.buffer_count();
    for (value, change) in values[trained..].iter_mut().zip(&mut gradient[trained..]) {
        *value += mem::take(change);
    }
    trained
}
