//! Turns a list of layers into the steps that compute it, refusing what does not fit.

use std::mem;
use std::ops::Range;

use super::activation::Activation;
use super::conv::Conv;
use super::dense::Dense;
use super::dropout::Dropout;
use super::geometry::{Geometry, Travel};
use super::normalise::Normalise;
use super::pool::Pool;
use super::sliding::Sliding;
use super::{Error, Layer, Norm, Padding, Shape, Sweep, Window};

const MAX_LAYERS: usize = 1_000;
const MAX_PARAMETERS: usize = 250_000_000;
/// Values that one sample may have at any layer.
const MAX_VALUES: usize = 16_000_000;
const MAX_PATCH_VALUES: usize = 250_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Dense(Dense),
    Conv(Conv),
    Pool(Pool),
    Sliding(Sliding),
    Normalise(Normalise),
    Activation(Activation),
    Dropout(Dropout),
    /// The input's channels become these of the output's.
    ZeroPad {
        first: usize,
        channels: usize,
    },
    /// Sets the values at hand aside, as the other path of a residual block.
    Branch,
    /// Changes to the other path.
    Shortcut,
    /// Adds the other path.
    Add,
}

impl Operation {
    /// The inputs of each unit and the number of units; both 0 without weights.
    pub fn fan(&self) -> (usize, usize) {
        match self {
            Self::Dense(dense) => (dense.inputs, dense.outputs),
            Self::Conv(conv) => (conv.taps(), conv.output.channels),
            _ => (0, 0),
        }
    }

    /// Whether it has outputs of its own.
    pub fn computes(&self) -> bool {
        !matches!(self, Self::Branch | Self::Shortcut)
    }

    /// How many parameters it trains.
    fn parameters(&self) -> usize {
        let (fan_in, units) = self.fan();
        match self {
            Self::Normalise(normalise) => 2 * normalise.channels,
            Self::Conv(Conv { has_bias: false, .. }) => fan_in.saturating_mul(units),
            _ => (fan_in + 1).saturating_mul(units),
        }
    }

    fn buffers(&self) -> usize {
        match self {
            Self::Normalise(Normalise { norm: Norm::Batch { .. }, channels, .. }) => 2 * channels,
            _ => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub operation: Operation,
    /// The layer's place in the list.
    pub layer: usize,
    /// The path to this step within a layer that has several.
    pub part: &'static str,
    /// Whether its input is plain features: the network has no image layer, or has had a dense one.
    pub is_flat: bool,
    pub input: Shape,
    pub output: Shape,
    /// The traces that hold its input, and the other path of its residual block.
    pub sources: [usize; 2],
    /// Its weights, then its biases.
    pub parameters: Range<usize>,
    /// Its running statistics, which come after every step's parameters.
    pub buffers: Range<usize>,
}

/// A residual block that has not been closed yet.
struct Block {
    /// Where it opens in the list.
    layer: usize,
    other_path: Shape,
    has_shortcut: bool,
}

/// The steps so far.
struct Planner {
    steps: Vec<Step>,
    shape: Shape,
    is_flat: bool,
    block: Option<Block>,
    parameters: usize,
    buffers: usize,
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
    let is_flat = !layers.iter().any(Layer::is_spatial);
    let mut planner = Planner {
        steps: Vec::new(),
        shape: input,
        is_flat,
        block: None,
        parameters: 0,
        buffers: 0,
    };
    for (index, &layer) in layers.iter().chain([&Layer::Dense(outputs)]).enumerate() {
        for (path, part) in layer.parts(planner.shape.channels) {
            planner.add(index, path, part).map_err(|cause| Error::Layer { index, layer, cause })?;
        }
    }
    if let Some(Block { layer: index, .. }) = planner.block {
        let cause = "needs an \"add\" to close its block".into();
        return Err(Error::Layer { index, layer: layers[index], cause });
    }
    Ok(planner.finish())
}

impl Planner {
    fn add(&mut self, index: usize, part: &'static str, layer: Layer) -> Result<(), String> {
        if layer.is_spatial() && self.is_flat {
            return Err("must come before every dense layer".into());
        }
        let (operation, output) = self.resolve(index, layer)?;
        check_size(output)?;
        let parameters = self.parameters..self.parameters.saturating_add(operation.parameters());
        let buffers = self.buffers..self.buffers + operation.buffers();
        let total = parameters.end.saturating_add(buffers.end);
        if total > MAX_PARAMETERS {
            return Err(format!(
                "brings the model to {total} parameters, over the limit of {MAX_PARAMETERS}"
            ));
        }
        self.parameters = parameters.end;
        self.buffers = buffers.end;
        let input = mem::replace(&mut self.shape, output);
        let is_flat = self.is_flat;
        self.is_flat |= matches!(layer, Layer::Dense(_));
        self.push(Step {
            operation,
            layer: index,
            part,
            is_flat,
            input,
            output,
            sources: [0; 2],
            parameters,
            buffers,
        });
        Ok(())
    }

    fn resolve(&mut self, index: usize, layer: Layer) -> Result<(Operation, Shape), String> {
        let input = self.shape;
        Ok(match layer {
            Layer::Dense(outputs) => {
                (Operation::Dense(Dense { inputs: input.size(), outputs }), Shape::flat(outputs))
            }
            Layer::Conv { channels, sweep, bias } => {
                let geometry = Geometry::new(sweep, Window::Side(1), input)?;
                let output = geometry.output(channels);
                let conv = Conv { input, output, geometry, has_bias: bias, pool: None };
                check_size(output)?;
                check_conv(&conv, sweep)?;
                (Operation::Conv(conv), output)
            }
            Layer::MaxPool(sweep) => pool(sweep, input, true)?,
            Layer::AvgPool(sweep) => pool(sweep, input, false)?,
            Layer::GlobalAvgPool => {
                let window = Window::Rectangle(input.height, input.width);
                pool(Sweep { window, stride: None, padding: Padding::None }, input, false)?
            }
            Layer::Norm(norm) => (Operation::Normalise(self.normalise(norm)?), input),
            Layer::Relu => (Operation::Activation(Activation::Relu), input),
            Layer::Sigmoid => (Operation::Activation(Activation::Sigmoid), input),
            Layer::Tanh => (Operation::Activation(Activation::Tanh), input),
            Layer::Dropout(chance) if (0.0..1.0).contains(&chance) => {
                (Operation::Dropout(Dropout { chance }), input)
            }
            Layer::Dropout(_) => return Err("needs a chance of 0 or more and under 1".into()),
            Layer::ZeroPad(first, after) => {
                let channels = input.channels.saturating_add(first).saturating_add(after);
                let operation = Operation::ZeroPad { first, channels: input.channels };
                (operation, Shape { channels, ..input })
            }
            Layer::Branch => {
                let block = Block { layer: index, other_path: input, has_shortcut: false };
                if self.block.replace(block).is_some() {
                    return Err("is inside another residual block, and blocks do not nest".into());
                }
                (Operation::Branch, input)
            }
            Layer::Shortcut => {
                let block = self.block.as_mut().filter(|block| !block.has_shortcut);
                let block = block.ok_or("needs a \"branch\" of its own before it")?;
                block.has_shortcut = true;
                (Operation::Shortcut, mem::replace(&mut block.other_path, input))
            }
            Layer::Add => (Operation::Add, self.close_block()?),
            Layer::Residual { .. } => unreachable!("a block is planned part by part"),
        })
    }

    fn normalise(&self, norm: Norm) -> Result<Normalise, String> {
        let size = self.shape.size();
        let channels = if self.is_flat { size } else { self.shape.channels };
        match norm {
            Norm::Group { groups, .. } if !channels.is_multiple_of(groups) => {
                Err(format!("cannot share {channels} channels equally among {groups} groups"))
            }
            _ => Ok(Normalise { norm, channels, size, adds: false, rectifies: false }),
        }
    }

    fn close_block(&mut self) -> Result<Shape, String> {
        let other = self.block.take().ok_or("needs a \"branch\" before it")?.other_path;
        // Without image layers, a sample is a row whatever its shape.
        let is_row = self.steps[0].is_flat;
        if other == self.shape || is_row && other.size() == self.shape.size() {
            return Ok(self.shape);
        }
        let show = |Shape { height, width, channels }| format!("{height}x{width}x{channels}");
        Err(format!("adds two paths of unequal shapes, {} and {}", show(other), show(self.shape)))
    }

    /// Appends a step, or folds it into the last.
    fn push(&mut self, step: Step) {
        let last = self.steps.last_mut().map(|last| &mut last.operation);
        match (last, step.operation) {
            (_, Operation::Pool(pool)) => self.push_pool(pool, step),
            (Some(Operation::Normalise(last)), Operation::Activation(Activation::Relu)) => {
                last.rectifies = true;
            }
            (Some(Operation::Normalise(last)), Operation::Add) if !last.rectifies => {
                last.adds = true;
            }
            _ => self.steps.push(step),
        }
    }

    /// A pool moves ahead of activations, which then have less to do, and into a convolution that
    /// it meets there.
    fn push_pool(&mut self, pool: Pool, step: Step) {
        let steps = &mut self.steps;
        let is_activation = |step: &&Step| matches!(step.operation, Operation::Activation(_));
        let place = steps.len() - steps.iter().rev().take_while(is_activation).count();
        steps[place..].iter_mut().for_each(|activation| activation.output = step.output);
        match steps[..place].last_mut() {
            Some(Step { operation: Operation::Conv(conv), output, .. }) if conv.can_pool() => {
                conv.pool = Some(pool);
                *output = step.output;
            }
            _ => steps.insert(place, step),
        }
    }

    /// Tells each step where its inputs and its buffers lie.
    fn finish(mut self) -> Vec<Step> {
        let mut sources = [0; 2];
        for (index, step) in self.steps.iter_mut().enumerate() {
            step.sources = sources;
            step.buffers = self.parameters + step.buffers.start..self.parameters + step.buffers.end;
            match step.operation {
                Operation::Branch => sources[1] = sources[0],
                Operation::Shortcut => sources.reverse(),
                _ => sources[0] = index + 1,
            }
        }
        self.steps
    }
}

fn check_size(shape: Shape) -> Result<(), String> {
    match shape.height.saturating_mul(shape.width).saturating_mul(shape.channels) {
        0 => Err("has no values".into()),
        1..=MAX_VALUES => Ok(()),
        size => Err(format!("has {size} values per sample, over the limit of {MAX_VALUES}")),
    }
}

fn check_conv(conv: &Conv, sweep: Sweep) -> Result<(), String> {
    if conv.is_strided() {
        check_centred(sweep, conv.geometry)?;
    }
    match conv.patch_values() {
        ..=MAX_PATCH_VALUES => Ok(()),
        size => Err(format!(
            "has {size} values under its windows per sample, over the limit of {MAX_PATCH_VALUES}"
        )),
    }
}

/// Only in a convolution of stride 1 can PyTorch pad one side more than the other.
fn check_centred(sweep: Sweep, Geometry { down, across }: Geometry) -> Result<(), String> {
    if sweep.padding == Padding::Same && (down.extent * across.extent).is_multiple_of(2) {
        return Err("needs a window with odd sides for \"same\"; give a \"pad\" instead".into());
    }
    Ok(())
}

fn pool(sweep: Sweep, input: Shape, is_max: bool) -> Result<(Operation, Shape), String> {
    let geometry = Geometry::new(sweep, sweep.window, input)?;
    let Geometry { down, across } = geometry;
    check_centred(sweep, geometry)?;
    if 2 * down.margin > down.extent || 2 * across.margin > across.extent {
        return Err("can be padded by at most half its window".into());
    }
    let tiles = |side: Travel| {
        let abuts = side.stride == side.extent || side.outputs == 1;
        abuts && side.margin == 0 && side.outputs == side.inputs / side.extent
    };
    let operation = if is_max && tiles(down) && tiles(across) {
        Operation::Pool(Pool { input, rows: down.extent, columns: across.extent })
    } else {
        Operation::Sliding(Sliding { geometry, channels: input.channels, is_max })
    };
    Ok((operation, geometry.output(input.channels)))
}
