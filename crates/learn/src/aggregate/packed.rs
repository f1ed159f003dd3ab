//! A delta as it is on the wire.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

/// The values that share one scale when they are rounded.
const BLOCK: usize = 1024;

/// The steps on each side of zero that fit in a byte.
const LEVELS: f32 = 127.0;

/// The bytes that say which variant of an enum follows.
const TAG_BYTES: usize = 4;

/// The bytes that give a length.
const LENGTH_BYTES: usize = 8;

/// A delta as [`Compression::pack`](super::Compression::pack) leaves it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    parameters: usize,
    places: Places,
    values: Values,
}

/// Which parameters the values are for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Places {
    All,
    Indices(Vec<u32>),
    /// A bit for each parameter, from the lowest bit of the first byte.
    Bitmap(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Values {
    Floats(Vec<f32>),
    /// Each value is its level times its block's scale.
    Bytes {
        levels: Vec<i8>,
        scales: Vec<f32>,
    },
}

impl Packed {
    /// The values of `delta` at the ascending indices `kept`, or all of them. They are rounded to
    /// bytes if there is a stream for `rounding`.
    pub(super) fn new(
        delta: &[f32],
        kept: Option<Vec<u32>>,
        rounding: Option<&mut Pcg64Mcg>,
    ) -> Self {
        let picked = kept.as_ref().map_or_else(
            || delta.to_vec(),
            |kept| kept.iter().map(|&index| delta[index as usize]).collect(),
        );
        let values = match rounding {
            Some(rng) => Values::rounded(&picked, rng),
            None => Values::Floats(picked),
        };
        let places = kept.map_or(Places::All, |kept| Places::shortest(kept, delta.len()));
        Self { parameters: delta.len(), places, values }
    }

    /// The delta that the receiver sees, with zeros for what was left out.
    pub fn unpack(&self) -> Vec<f32> {
        let values = self.values.decoded();
        match &self.places {
            Places::All => values,
            Places::Indices(indices) => {
                self.scatter(values, indices.iter().map(|&index| index as usize))
            }
            Places::Bitmap(bitmap) => {
                let is_set = |index: &usize| bitmap[index / 8] >> (index % 8) & 1 == 1;
                self.scatter(values, (0..self.parameters).filter(is_set))
            }
        }
    }

    /// The size of `kept` values out of `parameters`, with integers written at their full width.
    pub(super) fn size(parameters: usize, kept: usize, rounded: bool) -> usize {
        let list = |bytes: usize| LENGTH_BYTES + bytes;
        let places =
            if kept < parameters { list((4 * kept).min(parameters.div_ceil(8))) } else { 0 };
        let values =
            if rounded { list(kept) + list(4 * kept.div_ceil(BLOCK)) } else { list(4 * kept) };
        LENGTH_BYTES + TAG_BYTES + places + TAG_BYTES + values
    }

    fn scatter(&self, values: Vec<f32>, indices: impl Iterator<Item = usize>) -> Vec<f32> {
        let mut delta = vec![0.0; self.parameters];
        indices.zip(values).for_each(|(index, value)| delta[index] = value);
        delta
    }
}

impl Places {
    fn shortest(indices: Vec<u32>, parameters: usize) -> Self {
        let bitmap_bytes = parameters.div_ceil(8);
        if 4 * indices.len() <= bitmap_bytes {
            return Self::Indices(indices);
        }
        let mut bitmap = vec![0; bitmap_bytes];
        indices.iter().for_each(|&index| bitmap[index as usize / 8] |= 1 << (index % 8));
        Self::Bitmap(bitmap)
    }
}

impl Values {
    fn rounded(values: &[f32], rng: &mut Pcg64Mcg) -> Self {
        let mut levels = vec![0; values.len()];
        let mut scales = Vec::with_capacity(values.len().div_ceil(BLOCK));
        for (block, levels) in values.chunks(BLOCK).zip(levels.chunks_mut(BLOCK)) {
            // A value that is not finite makes the scale so, and the receiver can tell.
            let largest = block.iter().map(|&value| magnitude(value)).fold(0, u32::max);
            let scale = f32::from_bits(largest) / LEVELS;
            for (&value, level) in block.iter().zip(levels) {
                if value != 0.0 && scale > 0.0 {
                    *level = round_by(value / scale, rng.random()).clamp(-LEVELS, LEVELS) as i8;
                }
            }
            scales.push(scale);
        }
        Self::Bytes { levels, scales }
    }

    fn decoded(&self) -> Vec<f32> {
        match self {
            Self::Floats(values) => values.clone(),
            Self::Bytes { levels, scales } => {
                let mut values = Vec::with_capacity(levels.len());
                for (block, scale) in levels.chunks(BLOCK).zip(scales) {
                    values.extend(block.iter().map(|&level| f32::from(level) * scale));
                }
                values
            }
        }
    }
}

/// The bits of a float without its sign. They are in the order of its size, with NaN the largest.
pub(super) fn magnitude(value: f32) -> u32 {
    value.abs().to_bits()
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
    fn a_value_on_a_level_stays_there_under_the_highest_draw() {
        assert_eq!(
            [-127.0, 2.25, 126.0].map(|level| round_by(level, 1f32.next_down())),
            [-127.0, 3.0, 126.0]
        );
    }
}
