//! Pools of one sample whose windows may overlap, skip pixels or overhang.

use super::geometry::Geometry;
use super::vector::wide;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sliding {
    pub geometry: Geometry,
    pub channels: usize,
    /// Whether it takes each window's largest value, rather than its mean.
    pub is_max: bool,
}

impl Sliding {
    /// A max-pool also writes the input's pixel that each value came from.
    pub fn forward(&self, inputs: &[f32], outputs: &mut [f32], winners: &mut [u32]) {
        let Self { geometry, channels, is_max } = *self;
        let share = (geometry.area() as f32).recip();
        outputs.fill(if is_max { f32::NEG_INFINITY } else { 0.0 });
        winners.fill(0);
        wide!(geometry.each_run(
            #[inline(always)]
            |output, _, pixels| {
                let outputs = &mut outputs[output * channels..][..channels];
                let winners = &mut winners[output * channels..][..channels];
                for pixel in pixels {
                    let inputs = &inputs[pixel * channels..][..channels];
                    if is_max {
                        keep_largest(inputs, pixel as u32, outputs, winners);
                    } else {
                        add_share(inputs, share, outputs);
                    }
                }
            }
        ));
    }

    pub fn backward(&self, gradient: &[f32], winners: &[u32], upstream: &mut [f32]) {
        let Self { geometry, channels, is_max } = *self;
        upstream.fill(0.0);
        if is_max {
            for (gradient, winners) in gradient.chunks(channels).zip(winners.chunks(channels)) {
                for (channel, (slope, &winner)) in gradient.iter().zip(winners).enumerate() {
                    upstream[winner as usize * channels + channel] += slope;
                }
            }
            return;
        }
        let share = (geometry.area() as f32).recip();
        wide!(geometry.each_run(
            #[inline(always)]
            |output, _, pixels| {
                for pixel in pixels {
                    let upstream = &mut upstream[pixel * channels..][..channels];
                    add_share(&gradient[output * channels..][..channels], share, upstream);
                }
            }
        ));
    }
}

#[inline(always)]
fn add_share(values: &[f32], share: f32, sums: &mut [f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += share * value;
    }
}

#[inline(always)]
fn keep_largest(values: &[f32], pixel: u32, best: &mut [f32], winners: &mut [u32]) {
    for ((&value, best), winner) in values.iter().zip(best).zip(winners) {
        // NaN wins, so that divergence shows in the loss.
        let is_better = (value > *best) | value.is_nan();
        *winner = if is_better { pixel } else { *winner };
        *best = if is_better { value } else { *best };
    }
}
