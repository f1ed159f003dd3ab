//! The distance between every pair of updates.

use pulp::{Simd, WithSimd};

use super::Update;
use crate::nn::vector::prefetch;

/// The coordinates that are compared at a time, so that all updates' stay in the cache.
const CHUNK: usize = 1024;

/// The values that are asked for from memory before each tile of comparisons.
const AHEAD: usize = 352;

/// A square matrix, row by row, whose upper triangle holds the squared distances.
///
/// It squares differences: expanding them into dot products would lose small distances between
/// long updates to rounding.
pub(super) fn squared_distances(updates: &[Update]) -> Vec<f64> {
    edgetwin_simd::arch().dispatch(Distances(updates))
}

struct Distances<'a>(&'a [Update<'a>]);

impl WithSimd for Distances<'_> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<f64> {
        if S::REGISTER_COUNT >= 32 { self.tiled::<S, 4>(simd) } else { self.tiled::<S, 3>(simd) }
    }
}

impl Distances<'_> {
    /// Compares `TILE` updates with `TILE` others at a time, whose sums fit in registers.
    #[inline(always)]
    fn tiled<S: Simd, const TILE: usize>(self, simd: S) -> Vec<f64> {
        let count = self.0.len();
        let length = self.0[0].delta.len();
        let mut distances = vec![0.0; count * count];
        // Interleaving a tile's updates makes the inner loop read two plain streams.
        let zero = simd.splat_f32s(0.0);
        let steps = CHUNK.min(length).div_ceil(S::F32_LANES);
        let mut packed = vec![Aligned([zero; TILE]); count.div_ceil(TILE) * steps];
        for start in (0..length).step_by(CHUNK) {
            for (index, update) in self.0.iter().enumerate() {
                let (whole, tail) =
                    S::as_simd_f32s(&update.delta[start..length.min(start + CHUNK)]);
                let slots = &mut packed[index / TILE * steps..][..steps];
                let (filled, rest) = slots.split_at_mut(whole.len());
                for (slot, &values) in filled.iter_mut().zip(whole) {
                    slot.0[index % TILE] = values;
                }
                for (step, slot) in rest.iter_mut().enumerate() {
                    slot.0[index % TILE] =
                        if step == 0 { simd.partial_load_f32s(tail) } else { zero };
                }
            }
            // The next chunk is fetched from memory a little at a time, while this one is compared.
            let next = length.min(start + CHUNK)..length.min(start + 2 * CHUNK);
            let mut coming =
                self.0.iter().flat_map(|update| update.delta[next.clone()].chunks(AHEAD));
            for (top, rows) in packed.chunks(steps).enumerate() {
                for (left, columns) in packed.chunks(steps).enumerate().skip(top) {
                    prefetch(coming.next().unwrap_or_default());
                    let sums = tile(simd, rows, columns);
                    for (row, sums) in (top * TILE..count).zip(sums) {
                        for (column, sum) in (left * TILE..count).zip(sums) {
                            distances[row * count + column] += f64::from(sum);
                        }
                    }
                }
            }
        }
        distances
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<T>(T);

#[inline(always)]
fn tile<S: Simd, const TILE: usize>(
    simd: S,
    rows: &[Aligned<[S::f32s; TILE]>],
    columns: &[Aligned<[S::f32s; TILE]>],
) -> [[f32; TILE]; TILE] {
    let mut sums = [[simd.splat_f32s(0.0); TILE]; TILE];
    for (rows, columns) in rows.iter().zip(columns) {
        for (sums, row) in sums.iter_mut().zip(rows.0) {
            for (sum, column) in sums.iter_mut().zip(columns.0) {
                let difference = simd.sub_f32s(row, column);
                *sum = simd.mul_add_e_f32s(difference, difference, *sum);
            }
        }
    }
    let mut totals = [[0.0; TILE]; TILE];
    for (total, &sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *total = simd.reduce_sum_f32s(sum);
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::super::rule::tests::random_deltas;
    use super::*;

    #[test]
    fn tiled_distances_agree_with_the_definition() {
        for (count, length) in [(2, 1), (5, 17), (9, 2 * CHUNK), (11, 2 * CHUNK + 37)] {
            let deltas = random_deltas(count, length);
            let updates: Vec<_> =
                deltas.iter().map(|delta| Update { delta, weight: 1.0 }).collect();
            let distances = squared_distances(&updates);
            for (own, other) in (0..count).flat_map(|other| (0..other).map(move |own| (own, other)))
            {
                let pairs = deltas[own].iter().zip(&deltas[other]);
                let exact: f64 = pairs.map(|(a, b)| f64::from(a - b).powi(2)).sum();
                let distance = distances[own * count + other];
                assert!((distance / exact - 1.0).abs() < 1e-5, "{count} x {length}");
            }
        }
    }
}
