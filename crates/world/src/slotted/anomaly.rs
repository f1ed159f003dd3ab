//! Scores for how unlike the learned traffic a window of a cluster's arrivals is.

use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::{Cell, Cluster, Posterior, Tables, Traffic};

/// A window's anomaly scores; higher is stranger.
///
/// They are rounded to `f32` so that scores that are equal on paper tie, whatever order their
/// terms were added in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The variance of the window's log-likelihood over the posterior.
    pub bayesian: f32,
    /// Minus its log-likelihood under the MAP estimate.
    pub map: f32,
}

/// Scores windows of one cluster against a posterior.
#[derive(Debug, Serialize, Deserialize)]
pub struct Scorer {
    first_row: usize,
    rows: Vec<RowTerms>,
}

#[derive(Debug, Serialize, Deserialize)]
struct RowTerms {
    trigamma_of_total: f64,
    trigamma: Vec<f64>,
    surprise: Vec<f64>,
}

impl Scorer {
    /// Prepares the terms that every window shares.
    pub fn new(posterior: &Posterior, cluster: &Cluster) -> Self {
        let rows = cluster.rows().map(|row| {
            let row = posterior.row(row);
            let total: f64 = row.iter().sum();
            RowTerms {
                trigamma_of_total: trigamma(total),
                trigamma: row.iter().map(|&a| trigamma(a)).collect(),
                surprise: row.iter().map(|&a| (total / a).ln()).collect(),
            }
        });
        Self { first_row: cluster.rows().start, rows: rows.collect() }
    }

    /// Scores a window, sorting it on the way.
    pub fn score(&self, window: &mut [Cell]) -> Score {
        window.sort_unstable();
        let mut variance = 0.0;
        let mut surprise = 0.0;
        for of_row in window.chunk_by(|a, b| a.row == b.row) {
            let terms = &self.rows[of_row[0].row - self.first_row];
            variance -= (of_row.len() as f64).powi(2) * terms.trigamma_of_total;
            for alike in of_row.chunk_by(|a, b| a == b) {
                let count = alike.len() as f64;
                let outcome = alike[0].outcome;
                variance += count * count * terms.trigamma[outcome];
                surprise += count * terms.surprise[outcome];
            }
        }
        Score { bayesian: variance as f32, map: surprise as f32 }
    }

    /// The Bayesian score that at most a share `false_alarm_rate` of normal windows exceed, where
    /// normal is what the posterior predicts.
    pub fn threshold(
        posterior: &Posterior,
        cluster: &Cluster,
        window: usize,
        false_alarm_rate: f64,
        rng: &mut Pcg64Mcg,
    ) -> f32 {
        // Enough windows for 100 of them to lie in the tail, which sets its mass to about a tenth.
        const IN_TAIL: usize = 100;
        const DRAWS: usize = 100;
        let per_draw = (IN_TAIL as f64 / false_alarm_rate / DRAWS as f64).ceil() as usize;
        let scorer = Self::new(posterior, cluster);
        let mut scores = Vec::with_capacity(DRAWS * per_draw);
        for _ in 0..DRAWS {
            let tables = posterior.sample(rng);
            let mut windows = Windows::new(cluster, &tables, None);
            scores.extend((0..per_draw).map(|_| scorer.score(windows.draw(window, rng)).bayesian));
        }
        let exceeding = IN_TAIL.min(scores.len() - 1);
        *scores.select_nth_unstable_by(exceeding, |a, b| b.total_cmp(a)).1
    }
}

/// Successive windows of a cluster's arrivals.
#[derive(Debug)]
pub struct Windows<'a> {
    cluster: &'a Cluster,
    tables: &'a Tables,
    /// A mask of the members whose packets arrive.
    heard: usize,
    traffic: Traffic,
    cells: Vec<Cell>,
}

impl<'a> Windows<'a> {
    /// Windows drawn from `tables`, in which the cluster's member `disconnected` gets no packets.
    pub fn new(cluster: &'a Cluster, tables: &'a Tables, disconnected: Option<usize>) -> Self {
        let heard = !disconnected.map_or(0, |member| 1 << member);
        Self { cluster, tables, heard, traffic: Traffic::default(), cells: Vec::new() }
    }

    /// The arrivals of the next `slots` slots.
    pub fn draw(&mut self, slots: usize, rng: &mut Pcg64Mcg) -> &mut [Cell] {
        self.cells.clear();
        for _ in 0..slots {
            let previous = self.traffic.pattern() & self.heard;
            self.traffic.advance(self.cluster, self.tables, rng);
            self.cells.push(self.cluster.cell(previous, self.traffic.pattern() & self.heard));
        }
        &mut self.cells
    }
}

/// The derivative of the digamma function: its recurrence up to 10, then its asymptotic series.
fn trigamma(mut x: f64) -> f64 {
    let mut sum = 0.0;
    while x < 10.0 {
        sum += 1.0 / (x * x);
        x += 1.0;
    }
    let r = 1.0 / (x * x);
    sum + r / 2.0 + (1.0 + r * (1.0 / 6.0 - r * (1.0 / 30.0 - r * (1.0 / 42.0 - r / 30.0)))) / x
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::super::{paper_system, stream};
    use super::*;

    fn cells(outcomes: &[usize]) -> Vec<Cell> {
        outcomes.iter().map(|&outcome| Cell { row: 0, outcome }).collect()
    }

    #[test]
    fn trigamma_has_its_known_values() {
        assert!((trigamma(1.0) - PI * PI / 6.0).abs() < 1e-10);
        assert!((trigamma(0.5) - PI * PI / 2.0).abs() < 1e-10);
    }

    #[test]
    fn the_bayesian_score_is_the_variance_of_sampled_log_likelihoods() {
        let (layout, _) = paper_system();
        let mut posterior = Posterior::prior(&layout, 0.5);
        cells(&[0, 1, 1, 1, 2, 2]).into_iter().for_each(|cell| posterior.observe(cell));
        let mut window = cells(&[0, 1, 0, 0, 2]);
        let mut rng = stream(1);
        let likelihoods: Vec<f64> = (0..30_000)
            .map(|_| posterior.sample(&mut rng))
            .map(|tables| window.iter().map(|cell| tables.row(0)[cell.outcome].ln()).sum())
            .collect();
        let variance = statrs::statistics::Statistics::variance(&likelihoods);
        let score = Scorer::new(&posterior, &layout.clusters()[0]).score(&mut window);
        assert!((f64::from(score.bayesian) / variance - 1.0).abs() < 0.05);
        let likelihood = (1.5f32 / 8.0).powi(3) * (3.5 / 8.0) * (2.5 / 8.0);
        assert!((score.map + likelihood.ln()).abs() < 1e-5);
    }

    #[test]
    fn a_disconnected_sensor_turns_its_patterns_into_silence() {
        let (layout, tables) = paper_system();
        let mut windows = Windows::new(&layout.clusters()[0], &tables, Some(1));
        let window = windows.draw(50_000, &mut stream(1));
        let share =
            |outcome| window.iter().filter(|cell| cell.outcome == outcome).count() as f64 / 5e4;
        assert!((share(0) - 0.6).abs() < 0.01 && (share(1) - 0.4).abs() < 0.01);
    }
}
