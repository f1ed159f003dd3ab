//! Makes deltas smaller on the wire.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::nn::vector::axpy;

/// The values that share one scale when they are rounded.
const BLOCK: usize = 1024;

/// The steps on each side of zero that fit in a byte.
const LEVELS: f32 = 127.0;

/// How devices shrink their updates. Both ways can be used together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Compression {
    /// Sends only this share of the values, the largest. The device adds the rest to its next
    /// update.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1e-6, max = 1.0))]
    pub top_k: Option<f64>,
    /// Sends each value as one byte, rounded up or down at random so that it is right on average.
    pub eight_bit: bool,
}

impl Compression {
    /// Replaces `delta` by what the receiver decodes.
    ///
    /// With `top_k`, `unsent` carries what was left out from one call to the next. It starts empty.
    pub fn apply(&self, delta: &mut [f32], unsent: &mut Vec<f32>, rng: &mut Pcg64Mcg) {
        if self.top_k.is_some() {
            unsent.resize(delta.len(), 0.0);
            axpy(1.0, delta, unsent);
            delta.copy_from_slice(unsent);
            keep_largest(delta, self.kept(delta.len()));
        }
        if self.eight_bit {
            delta.chunks_mut(BLOCK).for_each(|block| round(block, rng));
        }
        if self.top_k.is_some() {
            // One delta that diverged must not spoil all that follow it.
            let left =
                |owed: f32, sent: f32| if (owed - sent).is_finite() { owed - sent } else { 0.0 };
            unsent.iter_mut().zip(&*delta).for_each(|(owed, &sent)| *owed = left(*owed, sent));
        }
    }

    /// The size of a delta of `parameters` values on the wire.
    pub fn wire_bytes(&self, parameters: usize) -> u64 {
        let kept = self.kept(parameters);
        let values = if self.eight_bit { kept + 4 * parameters.div_ceil(BLOCK) } else { 4 * kept };
        // A list of indices, or a bit for each parameter if that is shorter.
        let places = if kept < parameters { (4 * kept).min(parameters.div_ceil(8)) } else { 0 };
        (values + places) as u64
    }

    fn kept(&self, parameters: usize) -> usize {
        let share =
            |share: f64| ((share * parameters as f64).round() as usize).clamp(1, parameters);
        self.top_k.map_or(parameters, share)
    }
}

/// Zeroes all but the `count` values of greatest magnitude; the earlier wins a tie.
fn keep_largest(values: &mut [f32], count: usize) {
    // The bits of a float without its sign are in the same order as its magnitude.
    let magnitude = |value: f32| value.abs().to_bits();
    let mut magnitudes: Vec<u32> = values.iter().map(|&value| magnitude(value)).collect();
    let (_, &mut least, above) = magnitudes.select_nth_unstable(values.len() - count);
    let mut ties = 1 + above.iter().filter(|&&other| other == least).count();
    for value in values {
        let tied = magnitude(*value) == least && ties > 0;
        ties -= usize::from(tied);
        *value = if tied || magnitude(*value) > least { *value } else { 0.0 };
    }
}

fn round(block: &mut [f32], rng: &mut Pcg64Mcg) {
    let step = block.iter().fold(0.0_f32, |largest, value| largest.max(value.abs())) / LEVELS;
    for value in block.iter_mut().filter(|value| **value != 0.0 && step > 0.0) {
        *value = round_by(*value / step, rng.random()).clamp(-LEVELS, LEVELS) * step;
    }
}

/// The floor of `level + draw`, without forming that sum, which can itself round up to a whole number.
fn round_by(level: f32, draw: f32) -> f32 {
    let below = level.floor();
    below + f32::from(draw >= 1.0 - (level - below))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_k_sends_the_largest_and_owes_the_rest() {
        let compression = Compression { top_k: Some(0.5), eight_bit: false };
        let (mut unsent, rng) = (Vec::new(), &mut Pcg64Mcg::new(1));
        let mut delta = [1.0, -4.0, 2.0, 2.0];
        compression.apply(&mut delta, &mut unsent, rng);
        assert_eq!((delta, &unsent[..]), ([0.0, -4.0, 2.0, 0.0], &[1.0, 0.0, 0.0, 2.0][..]));
        delta = [1.0, 1.5, 0.0, 1.0];
        compression.apply(&mut delta, &mut unsent, rng);
        assert_eq!((delta, &unsent[..]), ([2.0, 0.0, 0.0, 3.0], &[0.0, 1.5, 0.0, 0.0][..]));
    }

    #[test]
    fn rounding_lands_on_a_neighbouring_level_and_is_right_on_average() {
        let compression = Compression { top_k: None, eight_bit: true };
        let (mut sum, rng) = (0.0, &mut Pcg64Mcg::new(1));
        for _ in 0..40_000 {
            let mut delta = [-127.0, 0.0, 2.25];
            compression.apply(&mut delta, &mut Vec::new(), rng);
            assert!(delta == [-127.0, 0.0, 2.0] || delta == [-127.0, 0.0, 3.0]);
            sum += delta[2];
        }
        assert!((sum / 40_000.0 - 2.25).abs() < 0.015);
    }

    #[test]
    fn a_value_on_a_level_stays_there_under_the_highest_draw() {
        assert_eq!(
            [-127.0, 2.25, 126.0].map(|level| round_by(level, 1f32.next_down())),
            [-127.0, 3.0, 126.0]
        );
    }

    #[test]
    fn wire_sizes_match_a_count_by_hand() {
        let bytes = |top_k, eight_bit| Compression { top_k, eight_bit }.wire_bytes(10_000);
        assert_eq!([bytes(None, false), bytes(None, true)], [40_000, 10_040]);
        assert_eq!([bytes(Some(0.01), false), bytes(Some(0.1), true)], [800, 1000 + 40 + 1250]);
    }
}
