//! Convolution, by whichever of three methods suits its shape.
//!
//! Weights are stored by kernel row, kernel column, input channel, then output channel.

mod direct;
mod unfolded;
mod winners;
mod winograd;

use std::mem;

use self::direct::Direct;
use super::Shape;
use super::geometry::Geometry;
use super::matrix::{Onto, View, product};
use super::pool::Pool;
use super::scratch::{Buffer, LINE, Trace};

#[derive(Clone, Copy, Debug)]
pub(super) struct Conv {
    pub input: Shape,
    /// Before pooling.
    pub output: Shape,
    pub geometry: Geometry,
    pub has_bias: bool,
    /// The max-pool that follows, if it is folded in.
    pub pool: Option<Pool>,
}

enum Method {
    Direct,
    Unfolded,
    Winograd,
}

#[derive(Default)]
pub(super) struct Workspace {
    /// The gradient of the layer's parameters, as [`Conv::backward`] leaves it.
    pub gradient: Buffer,
    /// The weights, in the order that the method at hand wants.
    weights: Buffer,
    unpooled: Buffer,
    direct: direct::Workspace,
    /// The inputs, the outputs and the weights' gradient as a method's matrix products take them.
    matrices: [Buffer; 3],
}

/// A batch on its way back through a layer.
pub(super) struct Pass<'a> {
    pub inputs: &'a [f32],
    pub winners: &'a [u32],
    /// Of the layer's results.
    pub gradient: &'a [f32],
    /// Of its inputs, unless no earlier layer needs that.
    pub upstream: Option<&'a mut [f32]>,
    /// What that is added to. It is zero if a pool is folded in.
    pub onto: Onto<'a>,
}

impl Conv {
    /// Inputs that one output depends on.
    pub fn taps(&self) -> usize {
        self.geometry.area() * self.input.channels
    }

    pub fn can_pool(&self) -> bool {
        self.pool.is_none() && !self.is_strided()
    }

    /// Whether it works on many samples at once, and so is slow on a few.
    pub fn wants_batches(&self) -> bool {
        !matches!(self.method(), Method::Direct)
    }

    /// The values that it copies out of one sample, if it does that.
    pub fn patch_values(&self) -> usize {
        let pixels = self.output.height * self.output.width;
        if let Method::Unfolded = self.method() { pixels.saturating_mul(self.taps()) } else { 0 }
    }

    pub fn is_strided(&self) -> bool {
        self.geometry.down.stride > 1 || self.geometry.across.stride > 1
    }

    fn method(&self) -> Method {
        let is_small = self.output.height * self.output.width <= 64 && self.input.channels >= LINE;
        if self.pool.is_some() {
            Method::Direct
        } else if !self.is_strided() && winograd::suits(self) {
            Method::Winograd
        } else if self.is_strided() || is_small {
            Method::Unfolded
        } else {
            Method::Direct
        }
    }

    pub fn forward(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        out: &mut Trace,
        work: &mut Workspace,
    ) {
        let (weights, bias) = parameters.split_at(self.taps() * self.output.channels);
        let onto = if self.has_bias { Onto::Bias(bias) } else { Onto::Zero };
        match (self.method(), self.pool) {
            // Only the backward pass gains from visiting the pool's winners alone.
            (_, Some(pool)) if winograd::suits(self) => {
                let mut room = mem::take(&mut work.unpooled);
                let unpooled = room.sized(inputs.len() / self.input.size() * self.output.size());
                winograd::forward(self, weights, bias, inputs, unpooled, work);
                out.each_sample(unpooled, self.output.size(), |sample, values, winners| {
                    pool.forward(sample, values, winners);
                });
                work.unpooled = room;
            }
            (Method::Direct, _) => {
                Direct::new(self).forward(weights, onto, inputs, out, &mut work.direct);
            }
            (Method::Unfolded, _) => {
                unfolded::forward(self, weights, onto, inputs, &mut out.values, work)
            }
            (Method::Winograd, _) => {
                winograd::forward(self, weights, bias, inputs, &mut out.values, work)
            }
        }
    }

    /// Leaves the parameters' gradient in `work`, and the inputs' in `upstream` if that is wanted.
    pub fn backward(&self, parameters: &[f32], pass: Pass, work: &mut Workspace) {
        let channels = self.output.channels;
        let weights = &parameters[..self.taps() * channels];
        let bias = &mut work.gradient.zeroed(parameters.len())[weights.len()..];
        if self.has_bias {
            let pixels = View::ones(pass.gradient.len() / channels);
            product(bias, Onto::Zero, pixels, pass.gradient, channels);
        }
        match self.method() {
            Method::Direct => {
                let sums = &mut work.gradient[..weights.len()];
                Direct::new(self).backward(weights, pass, sums, &mut work.direct);
            }
            Method::Unfolded => unfolded::backward(self, weights, pass, work),
            Method::Winograd => winograd::backward(self, weights, pass, work),
        }
    }
}

/// Writes the transpose of a matrix that is `width` wide.
fn transpose(from: &[f32], width: usize, to: &mut [f32]) {
    let height = from.len() / width;
    // A few rows at a time, so that the lines of both stay in the cache.
    for (band, rows) in from.chunks(LINE * width).enumerate() {
        for (column, to) in to.chunks_exact_mut(height).enumerate() {
            for (to, row) in to[band * LINE..].iter_mut().zip(rows.chunks_exact(width)) {
                *to = row[column];
            }
        }
    }
}
