//! Makes deltas smaller on the wire.

use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::packed::{Packed, magnitude};
use crate::nn::vector::axpy;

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
    /// Whether either way is used.
    pub fn is_on(&self) -> bool {
        self.top_k.is_some() || self.eight_bit
    }

    /// What is sent for `delta`. If that is not finite, neither is what it unpacks to.
    ///
    /// With `top_k`, `unsent` carries what was left out from one call to the next. It starts empty.
    pub fn pack(&self, delta: &[f32], unsent: &mut Vec<f32>, rng: &mut Pcg64Mcg) -> Packed {
        let rounding = self.eight_bit.then_some(rng);
        if self.top_k.is_none() {
            return Packed::new(delta, None, rounding);
        }
        unsent.resize(delta.len(), 0.0);
        axpy(1.0, delta, unsent);
        let count = self.kept(delta.len());
        let kept = (count < delta.len()).then(|| largest(unsent, count));
        let packed = Packed::new(unsent, kept, rounding);
        for (owed, sent) in unsent.iter_mut().zip(packed.unpack()) {
            // One delta that diverged must not spoil all that follow it.
            *owed = if (*owed - sent).is_finite() { *owed - sent } else { 0.0 };
        }
        packed
    }

    /// The size on the wire of any [`Packed`] delta of `parameters` values.
    pub fn wire_bytes(&self, parameters: usize) -> u64 {
        Packed::size(parameters, self.kept(parameters), self.eight_bit) as u64
    }

    fn kept(&self, parameters: usize) -> usize {
        let count = |share: f64| (share * parameters as f64).round() as usize;
        self.top_k.map_or(parameters, |share| count(share).max(1).min(parameters))
    }
}

/// The ascending indices of the `count` values of greatest magnitude; the earlier wins a tie.
fn largest(values: &[f32], count: usize) -> Vec<u32> {
    let mut magnitudes: Vec<u32> = values.iter().map(|&value| magnitude(value)).collect();
    let (_, &mut least, above) = magnitudes.select_nth_unstable(values.len() - count);
    let mut ties = 1 + above.iter().filter(|&&other| other == least).count();
    let mut indices = Vec::with_capacity(count);
    for (index, &value) in (0..).zip(values) {
        let tied = magnitude(value) == least && ties > 0;
        ties -= usize::from(tied);
        if tied || magnitude(value) > least {
            indices.push(index);
        }
    }
    indices
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Between them these use indices, a bitmap and neither, with floats and with bytes.
    fn every_way() -> impl Iterator<Item = Compression> {
        [None, Some(1e-6), Some(0.01), Some(0.03125), Some(0.5), Some(1.0)]
            .into_iter()
            .flat_map(|top_k| [false, true].map(|eight_bit| Compression { top_k, eight_bit }))
    }

    fn pack(compression: Compression, delta: &[f32]) -> Packed {
        compression.pack(delta, &mut Vec::new(), &mut Pcg64Mcg::new(1))
    }

    #[test]
    fn top_k_sends_the_largest_and_owes_the_rest() {
        let compression = Compression { top_k: Some(0.5), eight_bit: false };
        let mut unsent = Vec::new();
        let rng = &mut Pcg64Mcg::new(1);
        let first = compression.pack(&[1.0, -4.0, 2.0, 2.0], &mut unsent, rng);
        assert_eq!(first.unpack(), [0.0, -4.0, 2.0, 0.0]);
        assert_eq!(unsent, [1.0, 0.0, 0.0, 2.0]);
        let second = compression.pack(&[1.0, 1.5, 0.0, 1.0], &mut unsent, rng);
        assert_eq!(second.unpack(), [2.0, 0.0, 0.0, 3.0]);
        assert_eq!(unsent, [0.0, 1.5, 0.0, 0.0]);
    }

    #[test]
    fn every_way_delivers_the_end_of_a_ramp_to_within_a_level() {
        let ramp: Vec<f32> = (1..=3200).map(|value| value as f32).collect();
        for compression in every_way() {
            let first_kept = ramp.len() - compression.kept(ramp.len());
            let tolerance = if compression.eight_bit { 3200.0 / 127.0 } else { 0.0 };
            let received = pack(compression, &ramp).unpack();
            assert_eq!(received[..first_kept], vec![0.0; first_kept]);
            for index in first_kept..ramp.len() {
                assert!((received[index] - ramp[index]).abs() <= tolerance, "{compression:?}");
            }
        }
    }

    #[test]
    fn rounding_lands_on_a_neighbouring_level_and_is_right_on_average() {
        let compression = Compression { top_k: None, eight_bit: true };
        let rng = &mut Pcg64Mcg::new(1);
        let mut sum = 0.0;
        for _ in 0..40_000 {
            let delta = compression.pack(&[-127.0, 0.0, 2.25], &mut Vec::new(), rng).unpack();
            assert!(delta == [-127.0, 0.0, 2.0] || delta == [-127.0, 0.0, 3.0]);
            sum += delta[2];
        }
        assert!((sum / 40_000.0 - 2.25).abs() < 0.015);
    }

    #[test]
    fn a_delta_that_diverged_arrives_as_one_and_spoils_no_other() {
        for compression in every_way() {
            for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                let mut unsent = Vec::new();
                let mut arrives_finite = |delta: &[f32]| {
                    let packed = compression.pack(delta, &mut unsent, &mut Pcg64Mcg::new(1));
                    packed.unpack().iter().all(|value| value.is_finite())
                };
                assert!(!arrives_finite(&[1.0, bad, 0.0, bad]), "{compression:?}, {bad}");
                assert!(arrives_finite(&[1.0; 4]), "{compression:?}, {bad}");
            }
        }
    }

    #[test]
    fn the_wire_size_is_the_encoded_size_whatever_the_values() {
        for compression in every_way() {
            for parameters in [0, 1, 7, 64, 1024, 1025, 5000] {
                let varied = (0..parameters).map(|index| (index as f32).sin()).collect();
                for delta in [varied, vec![0.0; parameters], vec![f32::NAN; parameters]] {
                    let packed = pack(compression, &delta);
                    let bytes = bincode::serde::encode_to_vec(packed, bincode::config::legacy());
                    assert_eq!(bytes.unwrap().len() as u64, compression.wire_bytes(parameters));
                }
            }
        }
    }

    #[test]
    fn wire_sizes_match_a_count_by_hand() {
        // A header of 16 bytes, and 8 more for the length of each list.
        let bytes = |top_k, eight_bit| Compression { top_k, eight_bit }.wire_bytes(10_000);
        assert_eq!(bytes(None, false), 24 + 40_000);
        assert_eq!(bytes(None, true), 32 + 10_000 + 40);
        assert_eq!(bytes(Some(0.01), false), 32 + 400 + 400);
        assert_eq!(bytes(Some(0.1), true), 40 + 1250 + 1000 + 4);
    }
}
