//! A list of layers, run forwards and backwards.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::conv::{Conv, Pass};
use super::dropout::Dropout;
use super::matrix::Onto;
use super::normalise::Normalise;
use super::plan::{Operation, Step, plan};
use super::scratch::Trace;
use super::{Error, Layer, Scratch, Shape, vector};

/// An architecture. It holds no weights, and is cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Description", into = "Description")]
pub struct Network {
    input: Shape,
    layers: Arc<[Layer]>,
    pub(super) steps: Arc<[Step]>,
    /// A PyTorch module's names for the tensors.
    pub(super) names: Option<Arc<[String]>>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    input: [usize; 3],
    layers: Vec<Layer>,
    outputs: usize,
}

/// The parameters that a backward pass reads, with where their gradient goes.
pub(super) enum Destination<'a> {
    Beside {
        parameters: &'a [f32],
        gradient: &'a mut [f32],
        onto: Onto<'a>,
    },
    /// Added to the parameters themselves, each layer once it has been read.
    InPlace(&'a mut [f32]),
}

impl<'a> Destination<'a> {
    fn parameters(&self, step: &Step) -> &[f32] {
        match self {
            Self::Beside { parameters, .. } => &parameters[step.parameters.clone()],
            Self::InPlace(parameters) => &parameters[step.parameters.clone()],
        }
    }

    fn gradient(&mut self, step: &Step) -> (&mut [f32], Onto<'a>) {
        match self {
            Self::Beside { gradient, onto, .. } => (&mut gradient[step.parameters.clone()], *onto),
            Self::InPlace(parameters) => (&mut parameters[step.parameters.clone()], Onto::Output),
        }
    }

    fn deliver(&mut self, step: &Step, gradient: &[f32]) {
        match self.gradient(step) {
            (out, Onto::Zero) => out.copy_from_slice(gradient),
            (out, _) => vector::axpy(1.0, gradient, out),
        }
    }
}

impl Network {
    /// `layers` over samples of shape `input`, then a dense layer of `outputs` units.
    ///
    /// # Errors
    /// If a layer does not fit its input, or the model is over a limit on size.
    pub fn new(input: Shape, layers: &[Layer], outputs: usize) -> Result<Self, Error> {
        let steps = plan(input, layers, outputs)?.into();
        Ok(Self { input, layers: layers.into(), steps, names: None })
    }

    /// As [`new`](Self::new), for a learner that calls [`forward`](Self::forward) itself. Dropout
    /// and batch norm are active only under [`Training`](super::Training), so here they would do nothing.
    ///
    /// # Errors
    /// As `new`, or if there is such a layer.
    pub fn without_dropout(input: Shape, layers: &[Layer], outputs: usize) -> Result<Self, Error> {
        let Some(index) = layers.iter().position(Layer::needs_training) else {
            return Self::new(input, layers, outputs);
        };
        let cause = "is for supervised training only; leave it out".into();
        Err(Error::Layer { index, layer: layers[index], cause })
    }

    /// The shape of one sample.
    pub fn input(&self) -> Shape {
        self.input
    }

    /// The layers, without the output layer.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Values in one sample.
    pub fn inputs(&self) -> usize {
        self.input.size()
    }

    /// Values in one prediction.
    pub fn outputs(&self) -> usize {
        self.steps[self.steps.len() - 1].output.size()
    }

    /// The length of the parameter vector.
    pub fn parameter_count(&self) -> usize {
        self.steps[self.steps.len() - 1].buffers.end
    }

    /// Where each layer's trained parameters lie: its weights, then its biases.
    pub fn layer_ranges(&self) -> Vec<Range<usize>> {
        let ranges = self.steps.iter().map(|step| step.parameters.clone());
        ranges.filter(|range| !range.is_empty()).collect()
    }

    /// Fresh parameters, as PyTorch draws them: weights are uniform within ±1/√(inputs of a unit),
    /// and a normalisation starts with a scale and a variance of 1.
    pub fn init(&self, rng: &mut (impl Rng + ?Sized)) -> Vec<f32> {
        let mut parameters = vec![0.0; self.parameter_count()];
        for step in self.steps.iter() {
            let own = &mut parameters[step.parameters.clone()];
            if let Operation::Normalise(Normalise { channels, .. }) = step.operation {
                own[..channels].fill(1.0);
                parameters[step.buffers.clone()][step.buffers.len() / 2..].fill(1.0);
            } else {
                let bound = (step.operation.fan().0 as f32).sqrt().recip();
                own.fill_with(|| bound * (2.0 * rng.random::<f32>() - 1.0));
            }
        }
        parameters
    }

    /// The raw outputs for `batch` samples, a row each. Batch norm goes by its running statistics.
    ///
    /// # Panics
    /// If `parameters` or `inputs` has the wrong length.
    pub fn forward<'s>(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        batch: usize,
        scratch: &'s mut Scratch,
    ) -> &'s [f32] {
        self.run(parameters, inputs, batch, false, scratch)
    }

    /// As [`forward`](Self::forward). In training, batch norm goes by the batch's own statistics.
    pub(super) fn run<'s>(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        batch: usize,
        is_training: bool,
        scratch: &'s mut Scratch,
    ) -> &'s [f32] {
        assert_eq!(parameters.len(), self.parameter_count(), "parameters of another network");
        assert_eq!(inputs.len(), batch * self.inputs(), "inputs are not {batch} whole samples");
        scratch.batch = batch;
        if batch == 0 {
            return &[];
        }
        if scratch.traces.len() <= self.steps.len() {
            scratch.traces.resize_with(self.steps.len() + 1, Trace::default);
        }
        scratch.traces[0].values.copy_of(inputs);
        for (index, step) in self.steps.iter().enumerate() {
            if !step.operation.computes() {
                continue;
            }
            let (before, after) = scratch.traces.split_at_mut(index + 1);
            let [inputs, other_path] = step.sources.map(|source| &*before[source].values);
            let out = &mut after[0];
            let buffers = &parameters[step.buffers.clone()];
            let parameters = &parameters[step.parameters.clone()];
            let size = step.output.size();
            out.values.sized(batch * size);
            if let Operation::Pool(_)
            | Operation::Sliding(_)
            | Operation::Conv(Conv { pool: Some(_), .. }) = step.operation
            {
                out.winners.resize(batch * size, 0);
            }
            match &step.operation {
                Operation::Dense(dense) => dense.forward(parameters, inputs, &mut out.values),
                Operation::Conv(conv) => conv.forward(parameters, inputs, out, &mut scratch.conv),
                Operation::Activation(activation) => activation.forward(inputs, &mut out.values),
                Operation::Dropout(dropout) => dropout.forward(inputs, out, scratch.masks.as_mut()),
                Operation::Normalise(normalise) => {
                    let paths = [inputs, other_path];
                    let work = &mut scratch.norm;
                    normalise.forward([parameters, buffers], paths, is_training, out, work);
                }
                Operation::Pool(pool) => {
                    out.each_sample(inputs, step.input.size(), |sample, values, winners| {
                        pool.forward(sample, values, winners);
                    })
                }
                Operation::Sliding(pool) => {
                    out.each_sample(inputs, step.input.size(), |sample, values, winners| {
                        pool.forward(sample, values, winners);
                    })
                }
                &Operation::ZeroPad { first, channels } => {
                    out.values.fill(0.0);
                    let pixels = out.values.chunks_exact_mut(step.output.channels);
                    for (from, to) in inputs.chunks_exact(channels).zip(pixels) {
                        to[first..][..channels].copy_from_slice(from);
                    }
                }
                Operation::Add => vector::axpy(1.0, other_path, out.values.copy_of(inputs)),
                Operation::Branch | Operation::Shortcut => {}
            }
        }
        &scratch.traces[self.steps.len()].values
    }

    /// Overwrites `gradient` with that of a loss, given the loss's gradient at the outputs of the
    /// last [`forward`](Self::forward) on this scratch.
    ///
    /// # Panics
    /// If a length does not match that pass.
    pub fn backward(
        &self,
        parameters: &[f32],
        output_gradient: &[f32],
        scratch: &mut Scratch,
        gradient: &mut [f32],
    ) {
        scratch.gradient.copy_of(output_gradient);
        gradient[self.steps[0].buffers.start..].fill(0.0);
        self.propagate(Destination::Beside { parameters, gradient, onto: Onto::Zero }, scratch);
    }

    /// Whether this step opens a block, and so can add its gradient straight onto the other path's.
    fn joins_paths(&self, index: usize) -> bool {
        matches!(
            self.steps[..=index],
            [
                ..,
                Step { operation: Operation::Branch, .. },
                Step { operation: Operation::Conv(Conv { pool: None, .. }), .. }
            ]
        )
    }

    /// Carries the scratch's gradient back through the last forward pass.
    pub(super) fn propagate(&self, mut destination: Destination, scratch: &mut Scratch) {
        let Scratch { batch, traces, gradient, upstream, other_path, conv: work, norm, .. } =
            scratch;
        assert_eq!(gradient.len(), *batch * self.outputs(), "not the last forward pass's batch");
        if *batch == 0 {
            if let Destination::Beside { gradient, onto: Onto::Zero, .. } = destination {
                gradient.fill(0.0);
            }
            return;
        }
        for (index, step) in self.steps.iter().enumerate().rev() {
            let inputs = &*traces[step.sources[0]].values;
            let out = &traces[index + 1];
            // Nothing before the first layer with parameters needs a gradient.
            let is_first = step.parameters.start == 0;
            match &step.operation {
                Operation::Activation(activation) => {
                    activation.backward(&out.values, gradient);
                    continue;
                }
                Operation::Dropout(_) => {
                    Dropout::backward(out, gradient);
                    continue;
                }
                Operation::Add => {
                    other_path.copy_of(gradient);
                    continue;
                }
                Operation::Shortcut => {
                    mem::swap(gradient, other_path);
                    continue;
                }
                Operation::Branch => {
                    if !self.joins_paths(index + 1) {
                        vector::axpy(1.0, other_path, gradient);
                    }
                    continue;
                }
                Operation::Pool(pool) => {
                    let samples = upstream.sized(inputs.len()).chunks_mut(step.input.size());
                    for (sample, (gradient, winners)) in samples.zip(results(step, gradient, out)) {
                        pool.backward(gradient, winners, sample);
                    }
                }
                Operation::Sliding(pool) => {
                    let samples = upstream.sized(inputs.len()).chunks_mut(step.input.size());
                    for (sample, (gradient, winners)) in samples.zip(results(step, gradient, out)) {
                        pool.backward(gradient, winners, sample);
                    }
                }
                &Operation::ZeroPad { first, channels } => {
                    let pixels = upstream.sized(inputs.len()).chunks_exact_mut(channels);
                    for (from, to) in gradient.chunks_exact(step.output.channels).zip(pixels) {
                        to.copy_from_slice(&from[first..][..channels]);
                    }
                }
                Operation::Normalise(normalise) => {
                    let gradients = [&mut **gradient, upstream.sized(inputs.len())];
                    normalise.backward(destination.parameters(step), inputs, out, gradients, norm);
                    destination.deliver(step, &norm.gradient);
                    if normalise.adds {
                        mem::swap(gradient, other_path);
                    }
                }
                Operation::Dense(dense) => {
                    if !is_first {
                        let upstream = upstream.sized(inputs.len());
                        dense.input_gradient(destination.parameters(step), gradient, upstream);
                    }
                    let (out, onto) = destination.gradient(step);
                    dense.parameter_gradient(inputs, gradient, out, onto);
                }
                Operation::Conv(conv) => {
                    let mut onto = Onto::Zero;
                    if self.joins_paths(index) {
                        mem::swap(upstream, other_path);
                        onto = Onto::Output;
                    }
                    let upstream = (!is_first).then(|| upstream.sized(inputs.len()));
                    let pass = Pass { inputs, winners: &out.winners, gradient, upstream, onto };
                    conv.backward(destination.parameters(step), pass, work);
                    destination.deliver(step, &work.gradient);
                }
            }
            if is_first && !step.parameters.is_empty() {
                return;
            }
            mem::swap(gradient, upstream);
        }
    }
}

/// Each sample's gradient at the outputs of a pool, with their winners.
fn results<'a>(
    step: &Step,
    gradient: &'a [f32],
    out: &'a Trace,
) -> impl Iterator<Item = (&'a [f32], &'a [u32])> {
    gradient.chunks(step.output.size()).zip(out.winners.chunks(step.output.size()))
}

impl TryFrom<Description> for Network {
    type Error = Error;

    fn try_from(description: Description) -> Result<Self, Error> {
        let [height, width, channels] = description.input;
        Self::new(Shape { height, width, channels }, &description.layers, description.outputs)
    }
}

impl From<Network> for Description {
    fn from(network: Network) -> Self {
        let Shape { height, width, channels } = network.input;
        let layers = network.layers.to_vec();
        let outputs = network.outputs();
        Self { input: [height, width, channels], layers, outputs }
    }
}
