//! Convolution as a plain product, with the patches of a few samples copied out as its rows.
//!
//! This takes any stride, and uses each weight for many samples when images are small.

use std::ops::Range;

use super::{Conv, Pass, Workspace, transpose};
use crate::nn::geometry::Geometry;
use crate::nn::matrix::{Onto, View, dots, product};
use crate::nn::scratch::{Buffer, LINE};
use crate::nn::vector::wide;

/// The rows of patches that make it worth reading the weights.
const ROWS: usize = 256;
/// Large kernels have fewer rows, so that a group holds about this many values.
const GROUP_VALUES: usize = 1 << 21;
/// From this many output channels, inner products need no transposed weights to be quick.
const DEEP: usize = 128;

/// A convolution without the kernel's cells that only ever lie over padding.
struct Trimmed<'a> {
    conv: &'a Conv,
    geometry: Geometry,
    rows: Range<usize>,
    columns: Range<usize>,
    taps: usize,
    /// Samples at a time.
    group: usize,
}

impl<'a> Trimmed<'a> {
    fn new(conv: &'a Conv) -> Self {
        let (rows, down) = conv.geometry.down.trimmed();
        let (columns, across) = conv.geometry.across.trimmed();
        let geometry = Geometry { down, across };
        let taps = geometry.area() * conv.input.channels;
        let pixels = down.outputs * across.outputs;
        let group = ROWS.div_ceil(pixels).min(GROUP_VALUES.div_ceil(pixels * taps));
        Self { conv, geometry, rows, columns, taps, group }
    }

    /// Where each kernel row's remaining weights lie among the layer's.
    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let cell = self.conv.input.channels * self.conv.output.channels;
        let at = move |row, column| (row * self.conv.geometry.across.extent + column) * cell;
        self.rows.clone().map(move |row| at(row, self.columns.start)..at(row, self.columns.end))
    }

    fn weights<'b>(&self, all: &[f32], room: &'b mut Buffer) -> &'b [f32] {
        let weights = room.sized(self.taps * self.conv.output.channels);
        let rows =
            weights.chunks_exact_mut(self.taps / self.rows.len() * self.conv.output.channels);
        rows.zip(self.spans()).for_each(|(row, span)| row.copy_from_slice(&all[span]));
        weights
    }

    /// Floats in one sample's patches.
    fn patches_size(&self) -> usize {
        self.conv.output.height * self.conv.output.width * self.taps
    }

    /// Calls `visit` with each run of some samples' values, and its place among their patches.
    #[inline(always)]
    fn each_run(&self, samples: usize, mut visit: impl FnMut(Range<usize>, usize)) {
        let channels = self.conv.input.channels;
        for sample in 0..samples {
            let image = sample * self.conv.input.size();
            let patches = sample * self.patches_size();
            self.geometry.each_run(
                #[inline(always)]
                |output, cell, pixels| {
                    let run = image + pixels.start * channels..image + pixels.end * channels;
                    visit(run, patches + output * self.taps + cell * channels);
                },
            );
        }
    }

    /// Copies the patches of `inputs` among the zeros that `patches` already has for padding.
    fn unfold<'b>(&self, inputs: &[f32], patches: &'b mut [f32]) -> View<'b> {
        let samples = inputs.len() / self.conv.input.size();
        wide!(self.each_run(
            samples,
            #[inline(always)]
            |run, place| combine(&inputs[run], &mut patches[place..], |_, value| value)
        ));
        View::row_major(patches, samples * self.patches_size() / self.taps, self.taps)
    }

    /// Adds the patches' gradients to `upstream`.
    fn fold(&self, patches: &[f32], upstream: &mut [f32]) {
        wide!(self.each_run(
            upstream.len() / self.conv.input.size(),
            #[inline(always)]
            |run, place| {
                combine(&patches[place..][..run.len()], &mut upstream[run], |sum, term| sum + term);
            }
        ));
    }
}

/// Applies `rule` to the start of `to`. The runs are too short for a general loop's overhead.
#[inline(always)]
fn combine(from: &[f32], to: &mut [f32], rule: impl Fn(f32, f32) -> f32) {
    let (from_lines, from_rest) = from.as_chunks::<LINE>();
    let (to_lines, to_rest) = to[..from.len()].as_chunks_mut::<LINE>();
    for (to, from) in to_lines.iter_mut().zip(from_lines) {
        let mut line = *from;
        line.iter_mut().zip(&*to).for_each(|(from, &to)| *from = rule(to, *from));
        *to = line;
    }
    to_rest.iter_mut().zip(from_rest).for_each(|(to, &from)| *to = rule(*to, from));
}

pub(super) fn forward(
    conv: &Conv,
    weights: &[f32],
    onto: Onto,
    inputs: &[f32],
    outputs: &mut [f32],
    work: &mut Workspace,
) {
    let trimmed = Trimmed::new(conv);
    let weights = trimmed.weights(weights, &mut work.weights);
    let patches = work.matrices[0].zeroed(trimmed.group * trimmed.patches_size());
    let outputs = outputs.chunks_mut(trimmed.group * conv.output.size());
    for (inputs, outputs) in inputs.chunks(trimmed.group * conv.input.size()).zip(outputs) {
        product(outputs, onto, trimmed.unfold(inputs, patches), weights, conv.output.channels);
    }
}

pub(super) fn backward(conv: &Conv, weights: &[f32], mut pass: Pass, work: &mut Workspace) {
    let trimmed = Trimmed::new(conv);
    let Trimmed { taps, group, .. } = trimmed;
    let channels = conv.output.channels;
    let [patches, spread, sums] = &mut work.matrices;
    let weights = if channels >= DEEP {
        trimmed.weights(weights, &mut work.weights)
    } else {
        transpose(trimmed.weights(weights, sums), channels, work.weights.sized(taps * channels));
        &work.weights
    };
    let patches = patches.zeroed(group * trimmed.patches_size());
    let sums = sums.sized(taps * channels);
    let group_size = group * conv.input.size();
    let gradients = pass.gradient.chunks(group * conv.output.size());
    for (index, (inputs, gradient)) in pass.inputs.chunks(group_size).zip(gradients).enumerate() {
        let onto = if index == 0 { Onto::Zero } else { Onto::Output };
        product(sums, onto, trimmed.unfold(inputs, patches).transposed(), gradient, channels);
        let Some(upstream) = &mut pass.upstream else { continue };
        let rows = gradient.len() / channels;
        let spread = spread.sized(rows * taps);
        if channels >= DEEP {
            dots(spread, Onto::Zero, gradient, weights, channels);
        } else {
            product(spread, Onto::Zero, View::row_major(gradient, rows, channels), weights, taps);
        }
        let upstream = &mut upstream[index * group_size..][..inputs.len()];
        if let Onto::Zero = pass.onto {
            upstream.fill(0.0);
        }
        trimmed.fold(spread, upstream);
    }
    for (row, span) in sums.chunks_exact(sums.len() / trimmed.rows.len()).zip(trimmed.spans()) {
        work.gradient[span].copy_from_slice(row);
    }
}
