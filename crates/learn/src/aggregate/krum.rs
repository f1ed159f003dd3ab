//! Rules that trust the updates which lie closest to others.

use super::coordinate::{per_coordinate, trimmed_mean};
use super::distances::squared_distances;
use super::{Mean, Rule, Update};

/// These rules compare every pair of updates.
const MAX_INPUTS: usize = 2000;

/// The update with the least sum of squared distances to its `n - f - 2` nearest
/// (Blanchard et al. 2017).
#[derive(Clone, Copy, Debug)]
pub struct Krum;

/// The mean of the `n - f` updates that [`Krum`] scores best.
#[derive(Clone, Copy, Debug)]
pub struct MultiKrum;

/// Picks `n - 2f` updates by repeated [`Krum`], then takes the mean of each coordinate's `n - 4f`
/// values nearest their median (El Mhamdi et al. 2018).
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
                    let leaving = sorted[start].0;
                    let entering = sorted[start + kept].0;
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
        let count = updates.len();
        let distances = squared_distances(updates);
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

#[cfg(test)]
mod tests {
    use super::super::rule::tests::combine;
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
}
