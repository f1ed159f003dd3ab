//! Batch and group normalisation, with the sum and the ReLU that follow folded in.
//!
//! Both standardise sets of values. Batch norm's sets are one channel of every sample, and group
//! norm's are a few channels of one sample. A span is the samples that share their sets.

use super::Norm;
use super::pool::lanes;
use super::scratch::Trace;
use super::vector::wide;

/// Its parameters are each channel's scale, then each one's shift. Its buffers are each channel's
/// running mean, then each one's running variance.
#[derive(Clone, Copy, Debug)]
pub(super) struct Normalise {
    pub norm: Norm,
    pub channels: usize,
    /// Values in a sample.
    pub size: usize,
    /// Whether the other path of a residual block is added to the result.
    pub adds: bool,
    /// Whether a ReLU comes last.
    pub rectifies: bool,
}

#[derive(Default)]
pub(super) struct Workspace {
    /// Two sums for each channel of the span at hand.
    sums: Vec<f64>,
    /// Three coefficients for each channel.
    factors: Vec<f32>,
    /// The gradient of the layer's parameters, as [`Normalise::backward`] leaves it.
    pub gradient: Vec<f32>,
}

/// Runs `$body` for the channels from `$first` on, `$lanes` at a time. The counts are constants so
/// that each loop over them becomes vector instructions.
macro_rules! each_strip {
    ($channels:expr, |$first:ident, $lanes:ident| $body:block) => {
        wide!({
            let mut $first = 0;
            each_strip!(@by [32 16 4 1], $channels, $first, $lanes, $body);
        })
    };
    (@by [$($count:literal)*], $channels:expr, $first:ident, $lanes:ident, $body:block) => {
        $(while $channels - $first >= $count {
            const $lanes: usize = $count;
            $body
            $first += $count;
        })*
    };
}

impl Normalise {
    /// The values of a span, and the channels of a set, in a batch of `len` values.
    fn extent(&self, len: usize) -> (usize, usize) {
        match self.norm {
            Norm::Batch { .. } => (len, 1),
            Norm::Group { groups, .. } => (self.size, self.channels / groups),
        }
    }

    /// Leaves in `out` each span's means and reciprocal deviations, by channel. In training, batch
    /// norm also leaves the changes to its `running` statistics. Otherwise it goes by them.
    pub fn forward(
        &self,
        [parameters, running]: [&[f32]; 2],
        [inputs, other_path]: [&[f32]; 2],
        is_training: bool,
        out: &mut Trace,
        work: &mut Workspace,
    ) {
        let channels = self.channels;
        let (span, set) = self.extent(inputs.len());
        let count = (span / channels * set) as f64;
        let (scales, shifts) = parameters.split_at(channels);
        out.moments.resize(inputs.len() / span * 2 * channels, 0.0);
        out.changes.clear();
        for (index, moments) in out.moments.chunks_exact_mut(2 * channels).enumerate() {
            let place = index * span..(index + 1) * span;
            let inputs = &inputs[place.clone()];
            if is_training || running.is_empty() {
                self.measure(inputs, set, moments, &mut work.sums);
            } else {
                moments.copy_from_slice(running);
            }
            if let (Norm::Batch { momentum, .. }, true) = (self.norm, is_training) {
                // The running variance is unbiased. One value says nothing of it.
                let change = |(at, (now, running)): (usize, (&f32, &f32))| match at < channels {
                    true => momentum * (now - running),
                    false if count == 1.0 => 0.0,
                    false => momentum * (now * (count / (count - 1.0)) as f32 - running),
                };
                out.changes.extend(moments.iter().zip(running).enumerate().map(change));
            }
            let (means, spreads) = moments.split_at_mut(channels);
            for spread in &mut *spreads {
                // Noise, compression or a stale update can take a running variance below zero.
                let variance = if *spread < 0.0 { 0.0 } else { *spread };
                *spread = (variance + self.norm.epsilon()).sqrt().recip();
            }
            work.factors.clear();
            work.factors.extend(spreads.iter().zip(scales).map(|(spread, scale)| spread * scale));
            let other_path = if self.adds { &other_path[place.clone()] } else { &[] };
            self.apply([means, &work.factors, shifts], inputs, other_path, &mut out.values[place]);
        }
    }

    /// Writes each channel's mean and then each one's variance, which are those of its set.
    fn measure(&self, inputs: &[f32], set: usize, moments: &mut [f32], sums: &mut Vec<f64>) {
        let channels = self.channels;
        let pixels = (inputs.len() / channels) as f64;
        let (firsts, seconds) = cleared(sums, channels);
        // Distances from a typical value keep their digits when the mean dwarfs the deviation.
        let origins = &inputs[(self.size / channels / 2) * channels..][..channels];
        for sample in inputs.chunks_exact(self.size) {
            each_strip!(channels, |first, LANES| {
                let origin: [f32; LANES] = lanes(origins, first);
                let mut totals = [[0.0; LANES]; 2];
                for pixel in sample.chunks_exact(channels) {
                    let values: [f32; LANES] = lanes(pixel, first);
                    for lane in 0..LANES {
                        let distance = values[lane] - origin[lane];
                        totals[0][lane] += distance;
                        totals[1][lane] += distance * distance;
                    }
                }
                widen(&totals[0], &mut firsts[first..]);
                widen(&totals[1], &mut seconds[first..]);
            });
        }
        for ((first, second), &origin) in firsts.iter_mut().zip(&mut *seconds).zip(origins) {
            let offset = *first / pixels;
            *first = f64::from(origin) + offset;
            *second = *second / pixels - offset * offset;
        }
        let (means, variances) = moments.split_at_mut(channels);
        for start in (0..channels).step_by(set) {
            let set = start..start + set;
            let mean = firsts[set.clone()].iter().sum::<f64>() / set.len() as f64;
            let squares = set.clone().map(|at| seconds[at] + (firsts[at] - mean).powi(2));
            let variance = squares.sum::<f64>() / set.len() as f64;
            means[set.clone()].fill(mean as f32);
            variances[set].fill(variance as f32);
        }
    }

    fn apply(&self, terms: [&[f32]; 3], inputs: &[f32], other_path: &[f32], outputs: &mut [f32]) {
        let Self { channels, size, adds, .. } = *self;
        let floor = self.floor();
        for start in (0..inputs.len()).step_by(size) {
            each_strip!(channels, |first, LANES| {
                let mean: [f32; LANES] = lanes(terms[0], first);
                let scale: [f32; LANES] = lanes(terms[1], first);
                let shift: [f32; LANES] = lanes(terms[2], first);
                for at in (start + first..start + size).step_by(channels) {
                    let mut values: [f32; LANES] = lanes(inputs, at);
                    let other = if adds { lanes(other_path, at) } else { [0.0; LANES] };
                    for lane in 0..LANES {
                        let value = (values[lane] - mean[lane]) * scale[lane] + shift[lane];
                        let value = value + other[lane];
                        values[lane] = if value < floor { floor } else { value };
                    }
                    outputs[at..][..LANES].copy_from_slice(&values);
                }
            });
        }
    }

    /// The least output.
    fn floor(&self) -> f32 {
        if self.rectifies { 0.0 } else { f32::NEG_INFINITY }
    }

    /// Leaves the parameters' gradient in `work`, and the inputs' in `upstream`. That of the
    /// outputs becomes that of the other path.
    pub fn backward(
        &self,
        parameters: &[f32],
        inputs: &[f32],
        out: &Trace,
        [gradient, upstream]: [&mut [f32]; 2],
        work: &mut Workspace,
    ) {
        let Self { channels, size, .. } = *self;
        let (span, set) = self.extent(inputs.len());
        let is_frozen = matches!(self.norm, Norm::Batch { .. }) && out.changes.is_empty();
        // How much each value moves its set's statistics.
        let sway = if is_frozen { 0.0 } else { ((span / channels * set) as f64).recip() };
        let floor = self.floor();
        let outputs = &*out.values;
        let (scale_slopes, shift_slopes) = cleared(&mut work.gradient, channels);
        work.factors.resize(3 * channels, 0.0);
        for (index, moments) in out.moments.chunks_exact(2 * channels).enumerate() {
            let (means, spreads) = moments.split_at(channels);
            let starts = (index * span..(index + 1) * span).step_by(size);
            let (sums, products) = cleared(&mut work.sums, channels);
            for start in starts.clone() {
                each_strip!(channels, |first, LANES| {
                    let mean: [f32; LANES] = lanes(means, first);
                    let mut totals = [[0.0; LANES]; 2];
                    for at in (start + first..start + size).step_by(channels) {
                        let values: [f32; LANES] = lanes(inputs, at);
                        let results: [f32; LANES] = lanes(outputs, at);
                        let mut slopes: [f32; LANES] = lanes(gradient, at);
                        for lane in 0..LANES {
                            slopes[lane] = if results[lane] > floor { slopes[lane] } else { 0.0 };
                            totals[0][lane] += slopes[lane];
                            totals[1][lane] += slopes[lane] * (values[lane] - mean[lane]);
                        }
                        gradient[at..][..LANES].copy_from_slice(&slopes);
                    }
                    widen(&totals[0], &mut sums[first..]);
                    widen(&totals[1], &mut products[first..]);
                });
            }
            let factors = &mut work.factors[..];
            for start in (0..channels).step_by(set) {
                let spread = f64::from(spreads[start]);
                let scaled = |sums: &[f64]| {
                    (start..start + set).map(|at| f64::from(parameters[at]) * sums[at]).sum::<f64>()
                };
                let through_mean = (scaled(sums) * sway * spread) as f32;
                let through_variance = (scaled(products) * sway * spread.powi(3)) as f32;
                for at in start..start + set {
                    scale_slopes[at] += (products[at] * spread) as f32;
                    shift_slopes[at] += sums[at] as f32;
                    factors[at] = parameters[at] * spreads[at];
                    factors[channels + at] = through_mean;
                    factors[2 * channels + at] = through_variance;
                }
            }
            // The last samples are the likeliest to be in the cache still.
            for start in starts.rev() {
                each_strip!(channels, |first, LANES| {
                    let mean: [f32; LANES] = lanes(means, first);
                    let scale: [f32; LANES] = lanes(factors, first);
                    let through_mean: [f32; LANES] = lanes(factors, channels + first);
                    let through_variance: [f32; LANES] = lanes(factors, 2 * channels + first);
                    for at in (start + first..start + size).step_by(channels) {
                        let values: [f32; LANES] = lanes(inputs, at);
                        let mut slopes: [f32; LANES] = lanes(gradient, at);
                        for lane in 0..LANES {
                            let pull = (values[lane] - mean[lane]) * through_variance[lane];
                            slopes[lane] = slopes[lane] * scale[lane] - through_mean[lane] - pull;
                        }
                        upstream[at..][..LANES].copy_from_slice(&slopes);
                    }
                });
            }
        }
    }
}

/// Two rows of zeros.
fn cleared<T: Copy + Default>(room: &mut Vec<T>, channels: usize) -> (&mut [T], &mut [T]) {
    room.clear();
    room.resize(2 * channels, T::default());
    room.split_at_mut(channels)
}

#[inline(always)]
fn widen(totals: &[f32], sums: &mut [f64]) {
    for (sum, &total) in sums[..totals.len()].iter_mut().zip(totals) {
        *sum += f64::from(total);
    }
}
