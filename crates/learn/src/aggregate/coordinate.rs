//! Rules that sort each coordinate's values (Yin et al. 2018).
//!
//! A sorting network makes the same comparisons whatever the values, so it sorts many coordinates
//! at once with vector instructions and no branches.

use std::array;

use super::{Rule, Update};
use crate::nn::vector::wide;

/// The coordinates that are sorted together.
const LANES: usize = 64;

/// One update's values at [`LANES`] neighbouring coordinates, aligned to a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes(pub [f32; LANES]);

/// Each coordinate's median.
#[derive(Clone, Copy, Debug)]
pub struct Median;

/// Each coordinate's mean, without its `attackers` lowest and `attackers` highest values.
#[derive(Clone, Copy, Debug)]
pub struct TrimmedMean;

impl Rule for Median {
    fn combine(&self, updates: &[Update], _attackers: usize) -> Vec<f32> {
        TrimmedMean.combine(updates, (updates.len() - 1) / 2)
    }
}

impl Rule for TrimmedMean {
    fn combine(&self, updates: &[Update], attackers: usize) -> Vec<f32> {
        per_coordinate(
            updates,
            #[inline(always)]
            |sorted| trimmed_mean(sorted, attackers),
        )
    }
}

#[inline(always)]
pub(super) fn trimmed_mean(sorted: &[Lanes], trim: usize) -> Lanes {
    let kept = &sorted[trim..sorted.len() - trim];
    let mut sum = [0.0; LANES];
    for values in kept {
        sum = array::from_fn(|lane| sum[lane] + values.0[lane]);
    }
    Lanes(array::from_fn(|lane| sum[lane] / kept.len() as f32))
}

/// Applies `reduce` to each coordinate's values in rising order.
pub(super) fn per_coordinate(
    updates: &[Update],
    reduce: impl Fn(&mut [Lanes]) -> Lanes,
) -> Vec<f32> {
    let network = comparisons(updates.len());
    let mut block = vec![Lanes([0.0; LANES]); updates.len()];
    let mut result = vec![0.0; updates[0].delta.len()];
    wide!(for (index, result) in result.chunks_mut(LANES).enumerate() {
        for (lanes, update) in block.iter_mut().zip(updates) {
            let rest = &update.delta[index * LANES..];
            match rest.first_chunk() {
                Some(values) => lanes.0 = *values,
                None => lanes.0[..rest.len()].copy_from_slice(rest),
            }
        }
        for &[low, high] in &network {
            let (below, above) = block.split_at_mut(high as usize);
            for (low, high) in below[low as usize].0.iter_mut().zip(&mut above[0].0) {
                let a = *low;
                let b = *high;
                (*low, *high) = (if a < b { a } else { b }, if a > b { a } else { b });
            }
        }
        result.copy_from_slice(&reduce(&mut block).0[..result.len()]);
    });
    result
}

/// The pairs that Batcher's odd-even merge sort puts in order, for any number of values.
fn comparisons(count: usize) -> Vec<[u32; 2]> {
    let mut pairs = Vec::new();
    for run in (0..).map(|power| 1_usize << power).take_while(|&run| run < count) {
        for gap in (0..=run.ilog2()).rev().map(|power| 1 << power) {
            let starts = (gap % run..count - gap).step_by(2 * gap);
            let lows = starts.flat_map(|start| start..(start + gap).min(count - gap));
            let in_one_merge = |low: &usize| low / (2 * run) == (low + gap) / (2 * run);
            pairs.extend(lows.filter(in_one_merge).map(|low| [low as u32, (low + gap) as u32]));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::super::rule::tests::{combine, random_deltas};
    use super::*;

    #[test]
    fn median_and_trimmed_mean_match_a_case_worked_by_hand() {
        let deltas = [[1.0, 50.0], [2.0, 10.0], [6.0, 0.0], [100.0, 20.0], [-9.0, 30.0]];
        assert_eq!(combine(&Median, &deltas, 1), [2.0, 20.0]);
        assert_eq!(combine(&Median, &deltas[..4], 1), [4.0, 15.0]);
        assert_eq!(combine(&TrimmedMean, &deltas, 1), [3.0, 20.0]);
    }

    #[test]
    fn the_network_agrees_with_an_ordinary_sort_for_every_count() {
        for count in 1..=130 {
            let deltas = random_deltas(count, 70);
            let trim = count / 3;
            for (coordinate, mean) in combine(&TrimmedMean, &deltas, trim).into_iter().enumerate() {
                let mut values: Vec<f32> = deltas.iter().map(|delta| delta[coordinate]).collect();
                values.sort_by(f32::total_cmp);
                let kept = &values[trim..count - trim];
                assert_eq!(mean, kept.iter().sum::<f32>() / kept.len() as f32, "{count} inputs");
            }
        }
    }
}
