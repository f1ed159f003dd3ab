//! The contract of an aggregation rule.

use crate::nn::vector;

/// How many times longer than the model a delta may be.
const LONGEST: f32 = 1e6;

/// One input of a [`Rule`].
#[derive(Clone, Copy, Debug)]
pub struct Update<'a> {
    /// The change to the model that is proposed.
    pub delta: &'a [f32],
    /// Its sample count or staleness discount. An attacker could claim any number of samples, so
    /// the robust rules ignore it.
    pub weight: f32,
}

/// A way to combine many updates into one delta.
pub trait Rule: Send + Sync + 'static {
    /// Combines updates of equal length that passed [`is_plausible`], of which `attackers` may be
    /// hostile. There are at least [`Rule::minimum_inputs`]. The same inputs must give the same
    /// result.
    fn combine(&self, updates: &[Update], attackers: usize) -> Vec<f32>;

    /// The fewest updates with which the rule withstands `attackers`.
    fn minimum_inputs(&self, attackers: usize) -> usize {
        2 * attackers + 1
    }

    /// The most updates that the rule can combine in reasonable time and memory.
    fn maximum_inputs(&self) -> usize {
        usize::MAX
    }

    /// The operations that combining takes for each parameter, which set its virtual time and
    /// energy. The default is a sort's.
    fn operations(&self, inputs: usize) -> f64 {
        inputs as f64 * (inputs as f64).log2().max(1.0)
    }
}

/// Whether a delta is finite, and at most a million times as long as the model.
///
/// A model shorter than 1 counts as 1, so that a model of zeros can still be trained.
pub fn is_plausible(delta: &[f32], model_norm: f32) -> bool {
    let length = vector::norm(delta);
    length.is_finite() && length <= LONGEST * model_norm.max(1.0)
}

/// FedAvg's mean, weighted by sample counts (McMahan et al. 2017). It withstands no attacker.
#[derive(Clone, Copy, Debug)]
pub struct Mean;

impl Rule for Mean {
    fn combine(&self, updates: &[Update], _attackers: usize) -> Vec<f32> {
        let total: f64 = updates.iter().map(|update| f64::from(update.weight)).sum();
        let mut mean = vec![0.0; updates[0].delta.len()];
        for update in updates {
            vector::axpy((f64::from(update.weight) / total) as f32, update.delta, &mut mean);
        }
        mean
    }

    fn minimum_inputs(&self, _attackers: usize) -> usize {
        1
    }

    fn operations(&self, inputs: usize) -> f64 {
        inputs as f64
    }
}

#[cfg(test)]
pub(super) mod tests {
    use rand::RngExt;

    use super::*;

    pub fn combine(rule: &dyn Rule, deltas: &[impl AsRef<[f32]>], attackers: usize) -> Vec<f32> {
        let updates = deltas.iter().map(|delta| Update { delta: delta.as_ref(), weight: 1.0 });
        rule.combine(&updates.collect::<Vec<_>>(), attackers)
    }

    pub fn random_deltas(count: usize, length: usize) -> Vec<Vec<f32>> {
        let mut rng = rand_pcg::Pcg64Mcg::new(count as u128);
        (0..count).map(|_| (0..length).map(|_| rng.random_range(-1.0..1.0)).collect()).collect()
    }

    #[test]
    fn the_mean_weighs_by_samples() {
        let updates = [
            Update { delta: &[4.0, 0.0], weight: 1.0 },
            Update { delta: &[0.0, 8.0], weight: 3.0 },
        ];
        assert_eq!(Mean.combine(&updates, 0), [1.0, 6.0]);
    }

    #[test]
    fn screening_rejects_what_is_not_finite_or_absurdly_long() {
        for value in [f32::NAN, f32::INFINITY, 1e38, -2.1e6] {
            assert!(!is_plausible(&[0.0, value], 2.0), "{value}");
        }
        assert!(is_plausible(&[0.0, 1.9e6], 2.0));
        assert!(is_plausible(&[1.0], 0.0));
    }
}
