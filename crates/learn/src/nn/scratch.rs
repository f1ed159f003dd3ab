//! Working memory that is reused from one step to the next.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Model;

/// Floats in a cache line. A vector that straddles two lines takes twice as long to load.
pub(super) const LINE: usize = 16;

/// Floats that start on a cache line.
#[derive(Default)]
pub(super) struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length. The contents are left over from earlier use, so write before reading.
    pub fn sized(&mut self, len: usize) -> &mut [f32] {
        if self.storage.len() < len + LINE {
            self.storage = vec![0.0; len + LINE];
            self.start = (self.storage.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
        }
        self.len = len;
        self
    }

    pub fn zeroed(&mut self, len: usize) -> &mut [f32] {
        self.sized(len).fill(0.0);
        self
    }

    pub fn copy_of(&mut self, values: &[f32]) -> &mut [f32] {
        self.sized(values.len()).copy_from_slice(values);
        self
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}

/// What one step of a forward pass leaves for the backward pass.
#[derive(Default)]
pub(super) struct Trace {
    pub values: Buffer,
    /// For a max-pool, where in its window each value came from.
    pub winners: Vec<u32>,
    /// For dropout in training, what each value was multiplied by.
    pub mask: Vec<f32>,
    /// For a normalisation, the means and reciprocal deviations that it went by.
    pub moments: Vec<f32>,
    /// For batch norm in training, what the batch adds to the running statistics.
    pub changes: Vec<f32>,
}

impl Trace {
    /// Calls `pool` with each sample of `size` inputs, its values and their winners.
    pub fn each_sample(
        &mut self,
        inputs: &[f32],
        size: usize,
        pool: impl Fn(&[f32], &mut [f32], &mut [u32]),
    ) {
        let outputs = self.values.len() / (inputs.len() / size);
        let results = self.values.chunks_mut(outputs).zip(self.winners.chunks_mut(outputs));
        for (sample, (values, winners)) in inputs.chunks(size).zip(results) {
            pool(sample, values, winners);
        }
    }
}

/// Working memory for any model. It grows to fit, and then nothing is allocated again.
#[derive(Default)]
pub struct Scratch {
    pub(super) batch: usize,
    /// The inputs, then each step's outputs.
    pub(super) traces: Vec<Trace>,
    /// The gradient of the outputs of the step at hand.
    pub(super) gradient: Buffer,
    /// The gradient of that step's inputs.
    pub(super) upstream: Buffer,
    /// The gradient of the other path of the residual block at hand.
    pub(super) other_path: Buffer,
    pub(super) conv: super::conv::Workspace,
    pub(super) norm: super::normalise::Workspace,
    pub(super) examples: super::examples::Examples,
    /// The rows of the pass at hand, in the order that it visits them.
    pub(super) order: Vec<u32>,
    /// The stream of dropout masks, which exists only while a model trains.
    pub(super) masks: Option<Pcg64Mcg>,
    /// Vectors as long as the parameters. Training holds the second while it calls on a model,
    /// whose step may use the first.
    pub(super) long: [Buffer; 2],
}

thread_local! {
    static IDLE: RefCell<Vec<Scratch>> = const { RefCell::new(Vec::new()) };
}

impl Scratch {
    /// Lends one of this thread's scratches. Calls may nest: each gets its own.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut scratch = IDLE.with_borrow_mut(Vec::pop).unwrap_or_default();
        let result = work(&mut scratch);
        IDLE.with_borrow_mut(|idle| idle.push(scratch));
        result
    }

    /// Lends a scratch on which dropout is active. A model without any draws nothing from `rng`.
    pub(super) fn for_training<T>(
        model: &dyn Model,
        rng: &mut dyn Rng,
        work: impl FnOnce(&mut Self, &mut dyn Rng) -> T,
    ) -> T {
        Self::with(|scratch| {
            scratch.masks = model.has_dropout().then(|| Pcg64Mcg::seed_from_u64(rng.next_u64()));
            let result = work(scratch, rng);
            scratch.masks = None;
            result
        })
    }

    /// Keeps a copy of `values`, for a [`Model`] to return as its predictions.
    pub fn hold(&mut self, values: &[f32]) -> &[f32] {
        self.upstream.copy_of(values)
    }
}
