//! Rules that trust the updates which lie closest to others.

use pulp::{Arch, Simd, WithSimd};

use super::coordinate::{per_coordinate, trimmed_mean};
use super::{Mean, Rule, Update};

/// These rules compare every pair of updates.
const MAX_INPUTS: usize = 2000;

/// The coordinates that are compared at a time, so that all updates' stay in the cache.
const CHUNK: usize = 1024;

/// The values that are asked for from memory before each tile of comparisons.
const AHEAD: usize = 352;

/// The update with the least sum of squared distances to its `n - f - 2` nearest
/// (Blanchard et al. 2017).
#[derive(Clone, Copy, Debug)]
pub struct Krum;

/// The mean of the `n - f` updates that [`Krum`] scores best.
#[derive(Clone, Copy, Debug)]
pub struct MultiKrum;

/// Picks `n - 2f` updates by repeated [`Krum`], then takes the mean of each coordinate's `n - 4f`
/// values nearest their median.
#[derive(Clone, Copy, Debug)]
pub struct Bulyan;

impl Rule for Krum {
    fn combine(&self, updates: &[Update], attackers: usize) -> Vec<f32> {
        updates[Neighbours::of(updates).ranking(attackers)[0]].delta.to_vec()
    }

    fn minimum_inputs(&self, attackers: usize) -> usize {
        2 * attackers + 3
    }

    fn maximum_inputs(&self) -> usize {
        MAX_INPUTS
    }

    fn operations(&self, inputs: usize) -> f64 {
        (inputs * inputs) as f64
    }
}

impl Rule for MultiKrum {
    fn combine(&self, updates: &[Update], attackers: usize) -> Vec<f32> {
        let ranking = Neighbours::of(updates).ranking(attackers);
        let best = ranking[..updates.len() - attackers].iter();
        let best: Vec<_> = best.map(|&index| Update { weight: 1.0, ..updates[index] }).collect();
        Mean.combine(&best, 0)
    }

    fn minimum_inputs(&self, attackers: usize) -> usize {
        Krum.minimum_inputs(attackers)
    }

    fn maximum_inputs(&self) -> usize {
        MAX_INPUTS
    }

    fn operations(&self, inputs: usize) -> f64 {
        (inputs * inputs) as f64
    }
}

impl Rule for Bulyan {
    fn combine(&self, updates: &[Update], attackers: usize) -> Vec<f32> {
        let mut neighbours = Neighbours::of(updates);
        let mut chosen = Vec::new();
        for _ in 0..updates.len() - 2 * attackers {
            let winner = neighbours.ranking(attackers)[0];
            neighbours.remove(winner);
            chosen.push(updates[winner]);
        }
        let kept = chosen.len() - 2 * attackers;
        per_coordinate(
            &chosen,
            #[inline(always)]
            |sorted| {
                // The nearest values are a window of the sorted ones. It slides up while that
                // brings it closer, each new value taking the place of the one that leaves.
                let median = trimmed_mean(sorted, (sorted.len() - 1) / 2).0;
                for start in 0..2 * attackers {
                    let (leaving, entering) = (sorted[start].0, sorted[start + kept].0);
                    for (lane, place) in sorted[start % kept].0.iter_mut().enumerate() {
                        let closer = entering[lane] - median[lane] < median[lane] - leaving[lane];
                        *place = if closer { entering[lane] } else { *place };
                    }
                }
                trimmed_mean(&sorted[..kept], 0)
            },
        )
    }

    fn minimum_inputs(&self, attackers: usize) -> usize {
        4 * attackers + 3
    }

    fn maximum_inputs(&self) -> usize {
        MAX_INPUTS
    }

    fn operations(&self, inputs: usize) -> f64 {
        (inputs * inputs) as f64
    }
}

/// Each update still in play, with the others' squared distances and indices, nearest first.
struct Neighbours(Vec<(usize, Vec<(f64, usize)>)>);

impl Neighbours {
    fn of(updates: &[Update]) -> Self {
        let (count, distances) = (updates.len(), Arch::new().dispatch(Distances(updates)));
        let row = |own: usize| {
            let distance =
                |other: usize| (distances[own.min(other) * count + own.max(other)], other);
            let mut others: Vec<_> =
                (0..count).filter(|&other| other != own).map(distance).collect();
            others.sort_by(|a, b| a.0.total_cmp(&b.0));
            (own, others)
        };
        Self((0..count).map(row).collect())
    }

    /// The updates in order of Krum's score; the earlier wins a tie.
    fn ranking(&self, attackers: usize) -> Vec<usize> {
        // Bulyan's last picks leave so few that the formula would count no neighbour at all.
        let nearest = self.0.len().saturating_sub(attackers + 2).max(1);
        let score = |others: &[(f64, usize)]| others.iter().take(nearest).map(|o| o.0).sum::<f64>();
        let mut scores: Vec<_> = self.0.iter().map(|(own, others)| (score(others), *own)).collect();
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        scores.into_iter().map(|(_, own)| own).collect()
    }

    fn remove(&mut self, index: usize) {
        self.0.retain(|(own, _)| *own != index);
        self.0.iter_mut().for_each(|(_, others)| others.retain(|other| other.1 != index));
    }
}

/// Computes the upper triangle of the matrix of squared distances.
///
/// It squares differences: expanding them into dot products would lose small distances between
/// long updates to rounding.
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
        let (count, length) = (self.0.len(), self.0[0].delta.len());
        let mut distances = vec![0.0; count * count];
        // Interleaving a tile's updates makes the inner loop read two plain streams.
        let (zero, steps) = (simd.splat_f32s(0.0), CHUNK.min(length).div_ceil(S::F32_LANES));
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

/// Asks the CPU to bring `values` into its cache. It does not foresee a hundred streams unaided.
#[inline(always)]
fn prefetch(values: &[f32]) {
    values.chunks(16).for_each(|line| branches::prefetch_read_data::<f32, 1>(line.as_ptr()));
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
    use super::super::rule::tests::{combine, random_deltas};
    use super::*;

    #[test]
    fn krum_and_multi_krum_match_a_case_worked_by_hand() {
        // Scores over the two nearest: 1 + 9, 1 + 4, 4 + 9, 25 + 49, and over 17,000.
        let deltas = [[0.0], [1.0], [3.0], [8.0], [100.0]];
        assert_eq!(combine(&Krum, &deltas, 1), [1.0]);
        assert_eq!(combine(&MultiKrum, &deltas, 1), [3.0]);
        assert_eq!((Krum.minimum_inputs(1), Bulyan.minimum_inputs(1)), (5, 7));
    }

    #[test]
    fn bulyan_matches_a_case_worked_by_hand() {
        // Krum picks 7, 3, 1, 12 and 0 in turn. Their median is 3, and 0, 1 and 3 are nearest it.
        let deltas = [[0.0], [1.0], [3.0], [7.0], [12.0], [14.0], [100.0]];
        assert_eq!(combine(&Bulyan, &deltas, 1), [4.0 / 3.0]);
        // Mirrored, the window has to slide all the way up.
        assert_eq!(combine(&Bulyan, &deltas.map(|[x]| [-x]), 1), [-4.0 / 3.0]);
    }

    #[test]
    fn tiled_distances_agree_with_the_definition() {
        for (count, length) in [(2, 1), (5, 17), (9, 2 * CHUNK), (11, 2 * CHUNK + 37)] {
            let deltas = random_deltas(count, length);
            let updates: Vec<_> =
                deltas.iter().map(|delta| Update { delta, weight: 1.0 }).collect();
            for (own, others) in Neighbours::of(&updates).0 {
                for (distance, other) in others {
                    let pairs = deltas[own].iter().zip(&deltas[other]);
                    let exact: f64 = pairs.map(|(a, b)| f64::from(a - b).powi(2)).sum();
                    assert!((distance / exact - 1.0).abs() < 1e-5, "{count} x {length}");
                }
            }
        }
    }
}
