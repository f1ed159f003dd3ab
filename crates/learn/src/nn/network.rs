//! A list of layers, run forwards and backwards.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::conv::{Conv, Pass};
use super::dropout::Dropout;
use super::matrix::Onto;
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
}

impl Network {
    /// `layers` over samples of shape `input`, then a dense layer of `outputs` units.
    ///
    /// # Errors
    /// If a layer does not fit its input, or the model is over a limit on size.
    pub fn new(input: Shape, layers: &[Layer], outputs: usize) -> Result<Self, Error> {
        Ok(Self { input, steps: plan(input, layers, outputs)?.into(), layers: layers.into() })
    }

    /// As [`new`](Self::new), for a learner that calls [`forward`](Self::forward) itself. Dropout
    /// is active only under [`Training`](super::Training), so here it would do nothing.
    ///
    /// # Errors
    /// As `new`, or if there is a dropout layer.
    pub fn without_dropout(input: Shape, layers: &[Layer], outputs: usize) -> Result<Self, Error> {
        let Some(index) = layers.iter().position(Layer::is_dropout) else {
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
        self.steps[self.steps.len() - 1].parameters.end
    }

    /// Where each dense or convolutional layer's parameters lie: its weights, then its biases.
    pub fn layer_ranges(&self) -> Vec<Range<usize>> {
        let ranges = self.steps.iter().map(|step| step.parameters.clone());
        ranges.filter(|range| !range.is_empty()).collect()
    }

    /// Fresh parameters, as PyTorch draws them: uniform within ±1/√(inputs of a unit).
    pub fn init(&self, rng: &mut (impl Rng + ?Sized)) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameter_count());
        for step in self.steps.iter() {
            let bound = (step.operation.fan().0 as f32).sqrt().recip();
            parameters
                .extend(step.parameters.clone().map(|_| bound * (2.0 * rng.random::<f32>() - 1.0)));
        }
        parameters
    }

    /// The raw outputs for `batch` samples, a row each.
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
            let (before, after) = scratch.traces.split_at_mut(index + 1);
            let inputs = &*before[index].values;
            let out = &mut after[0];
            let parameters = &parameters[step.parameters.clone()];
            let size = step.output.size();
            out.values.sized(batch * size);
            if let Operation::Pool(_) | Operation::Conv(Conv { pool: Some(_), .. }) = step.operation
            {
                out.winners.resize(batch * size, 0);
            }
            match &step.operation {
                Operation::Dense(dense) => dense.forward(parameters, inputs, &mut out.values),
                Operation::Conv(conv) => conv.forward(parameters, inputs, out, &mut scratch.conv),
                Operation::Activation(activation) => activation.forward(inputs, &mut out.values),
                Operation::Dropout(dropout) => dropout.forward(inputs, out, scratch.masks.as_mut()),
                Operation::Pool(pool) => {
                    let results = out.values.chunks_mut(size).zip(out.winners.chunks_mut(size));
                    for (sample, (values, winners)) in inputs.chunks(pool.input.size()).zip(results)
                    {
                        pool.forward(sample, values, winners);
                    }
                }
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
        self.propagate(Destination::Beside { parameters, gradient, onto: Onto::Zero }, scratch);
    }

    /// Carries the scratch's gradient back through the last forward pass.
    pub(super) fn propagate(&self, mut destination: Destination, scratch: &mut Scratch) {
        let Scratch { batch, traces, gradient, upstream, conv: work, .. } = scratch;
        assert_eq!(gradient.len(), *batch * self.outputs(), "not the last forward pass's batch");
        if *batch == 0 {
            if let Destination::Beside { gradient, onto: Onto::Zero, .. } = destination {
                gradient.fill(0.0);
            }
            return;
        }
        for (index, step) in self.steps.iter().enumerate().rev() {
            let inputs = &*traces[index].values;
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
                Operation::Pool(pool) => {
                    let size = step.output.size();
                    let samples = upstream.sized(inputs.len()).chunks_mut(pool.input.size());
                    let results = gradient.chunks(size).zip(out.winners.chunks(size));
                    for (sample, (gradient, winners)) in samples.zip(results) {
                        pool.backward(gradient, winners, sample);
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
                    let upstream = (!is_first).then(|| upstream.sized(inputs.len()));
                    let pass = Pass { inputs, winners: &out.winners, gradient, upstream };
                    conv.backward(destination.parameters(step), pass, work);
                    match destination.gradient(step) {
                        (out, Onto::Zero) => out.copy_from_slice(&work.gradient),
                        (out, _) => vector::axpy(1.0, &work.gradient, out),
                    }
                }
            }
            if is_first && !step.parameters.is_empty() {
                return;
            }
            mem::swap(gradient, upstream);
        }
    }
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
