//! Turns a list of layers into the steps that compute it, refusing what does not fit.

use std::ops::Range;

use super::activation::Activation;
use super::conv::Conv;
use super::dense::Dense;
use super::dropout::Dropout;
use super::pool::Pool;
use super::{Error, Layer, Shape, Window};

const MAX_LAYERS: usize = 1_000;
const MAX_PARAMETERS: usize = 250_000_000;
/// Values that one sample may have at any layer.
const MAX_VALUES: usize = 16_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Dense(Dense),
    Conv(Conv),
    Pool(Pool),
    Activation(Activation),
    Dropout(Dropout),
}

impl Operation {
    /// The inputs of each unit and the number of units; both 0 without parameters.
    pub fn fan(&self) -> (usize, usize) {
        match self {
            Self::Dense(dense) => (dense.inputs, dense.outputs),
            Self::Conv(conv) => (conv.taps(), conv.output.channels),
            Self::Pool(_) | Self::Activation(_) | Self::Dropout(_) => (0, 0),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub operation: Operation,
    /// The layer's place in the list.
    pub layer: usize,
    pub output: Shape,
    /// Its weights, then its biases.
    pub parameters: Range<usize>,
}

/// The steps for `layers`, followed by a dense layer of `outputs` units.
pub(super) fn plan(input: Shape, layers: &[Layer], outputs: usize) -> Result<Vec<Step>, Error> {
    if layers.len() > MAX_LAYERS {
        return Err(Error::Size(format!(
            "{} layers are over the limit of {MAX_LAYERS}",
            layers.len()
        )));
    }
    check_size(input).map_err(|cause| Error::Size(format!("the model's input {cause}")))?;
    let mut steps: Vec<Step> = Vec::new();
    let mut shape = input;
    let mut count = 0;
    for (index, &layer) in layers.iter().chain([&Layer::Dense(outputs)]).enumerate() {
        let refuse = |cause| Error::Layer { index, layer, cause };
        let spatial = matches!(layer, Layer::Conv { .. } | Layer::MaxPool(_));
        if spatial && layers[..index].iter().any(|layer| matches!(layer, Layer::Dense(_))) {
            return Err(refuse("must come before every dense layer".into()));
        }
        let (operation, output) = resolve(layer, shape).map_err(refuse)?;
        check_size(output).map_err(refuse)?;
        let (fan_in, units) = operation.fan();
        let end = (fan_in + 1).saturating_mul(units).saturating_add(count);
        if end > MAX_PARAMETERS {
            return Err(refuse(format!(
                "brings the model to {end} parameters, over the limit of {MAX_PARAMETERS}"
            )));
        }
        push(&mut steps, Step { operation, layer: index, output, parameters: count..end });
        shape = output;
        count = end;
    }
    Ok(steps)
}

fn check_size(shape: Shape) -> Result<(), String> {
    match shape.height.saturating_mul(shape.width).saturating_mul(shape.channels) {
        0 => Err("has no values".into()),
        1..=MAX_VALUES => Ok(()),
        size => Err(format!("has {size} values per sample, over the limit of {MAX_VALUES}")),
    }
}

fn resolve(layer: Layer, input: Shape) -> Result<(Operation, Shape), String> {
    Ok(match layer {
        Layer::Dense(outputs) => {
            (Operation::Dense(Dense { inputs: input.size(), outputs }), Shape::flat(outputs))
        }
        Layer::Conv { channels, kernel, same } => {
            let (rows, columns) = fit(kernel, input, same)?;
            let (margin, height, width) = if same {
                (((rows - 1) / 2, (columns - 1) / 2), input.height, input.width)
            } else {
                ((0, 0), input.height - rows + 1, input.width - columns + 1)
            };
            let output = Shape { height, width, channels };
            (Operation::Conv(Conv { input, output, rows, columns, margin, pool: None }), output)
        }
        Layer::MaxPool(window) => {
            let (rows, columns) = fit(window, input, false)?;
            let pool = Pool { input, rows, columns };
            (Operation::Pool(pool), pool.output())
        }
        Layer::Relu => (Operation::Activation(Activation::Relu), input),
        Layer::Sigmoid => (Operation::Activation(Activation::Sigmoid), input),
        Layer::Tanh => (Operation::Activation(Activation::Tanh), input),
        Layer::Dropout(chance) if (0.0..1.0).contains(&chance) => {
            (Operation::Dropout(Dropout { chance }), input)
        }
        Layer::Dropout(_) => return Err("needs a chance of 0 or more and under 1".into()),
    })
}

/// A window's rows and columns, if it fits the input. A padded one may overhang on each side.
fn fit(window: Window, input: Shape, padded: bool) -> Result<(usize, usize), String> {
    let (rows, columns) = window.over(input.height);
    let fits = |extent, side| (1..=if padded { 2 * side + 5 } else { side }).contains(&extent);
    if fits(rows, input.height) && fits(columns, input.width) {
        return Ok((rows, columns));
    }
    let Shape { height, width, .. } = input;
    Err(format!("has a {rows}x{columns} window, which does not fit its {height}x{width} input"))
}

/// Appends a step. A pool moves ahead of activations, which then have less to do, and into a
/// convolution that it meets there.
fn push(steps: &mut Vec<Step>, step: Step) {
    let Operation::Pool(pool) = step.operation else { return steps.push(step) };
    let is_activation = |step: &&Step| matches!(step.operation, Operation::Activation(_));
    let place = steps.len() - steps.iter().rev().take_while(is_activation).count();
    steps[place..].iter_mut().for_each(|activation| activation.output = step.output);
    match steps[..place].last_mut() {
        Some(Step { operation: Operation::Conv(conv), output, .. }) if conv.pool.is_none() => {
            conv.pool = Some(pool);
            *output = step.output;
        }
        _ => steps.insert(place, step),
    }
}
