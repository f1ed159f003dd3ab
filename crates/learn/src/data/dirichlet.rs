//! Draws from a symmetric Dirichlet distribution.

use rand::RngExt;
use rand_distr::{Distribution, Gamma};
use rand_pcg::Pcg64Mcg;

/// The logarithm of a Gamma(alpha) draw, which would itself underflow when alpha is small.
pub(super) fn log_gamma(alpha: f64, rng: &mut Pcg64Mcg) -> f64 {
    let gamma = Gamma::new(alpha + 1.0, 1.0).expect("alpha was checked");
    gamma.sample(rng).ln() + (1.0 - rng.random::<f64>()).ln() / alpha
}

pub(super) fn log_gammas(alpha: f64, count: usize, rng: &mut Pcg64Mcg) -> Vec<f64> {
    (0..count).map(|_| log_gamma(alpha, rng)).collect()
}

/// The shares of a whole that these logarithms stand for.
pub(super) fn proportions(logs: &[f64]) -> Vec<f64> {
    let largest = logs.iter().copied().fold(f64::MIN, f64::max);
    let weights = logs.iter().map(|log| (log - largest).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

/// A random index, with these probabilities.
pub(super) fn pick(proportions: &[f64], rng: &mut Pcg64Mcg) -> usize {
    let mut left = rng.random::<f64>();
    let found = proportions.iter().position(|share| {
        left -= share;
        left < 0.0
    });
    found.unwrap_or(proportions.len() - 1)
}
