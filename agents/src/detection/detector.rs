//! Scoring a flow with a classifier and an anomaly stage side by side. Either can flag it.

use edgetwin_learn::data::Dataset;
use edgetwin_learn::metrics::Sample;
use edgetwin_learn::nn::{self, Model, Network, Scratch};
use serde::{Deserialize, Serialize};

use super::networks::Networks;

/// Added to each feature's usual squared error, as a share of the mean one, so that a feature that
/// never varies in training cannot outweigh all the others.
const ERROR_FLOOR: f32 = 0.1;
/// Rows scored at a time.
const BATCH: usize = 64;

/// Where a stage's raw score turns into a flag.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Threshold {
    pub level: f32,
    /// The spread of normal rows' scores, which puts the two stages on one scale.
    spread: f32,
}

impl Threshold {
    /// The lowest level that at most the share `rate` of these scores of normal rows exceed.
    fn at_rate(mut scores: Vec<f32>, rate: f64) -> Self {
        let sample = Sample::of(&scores.iter().map(|&score| score.into()).collect::<Vec<_>>());
        let spread = sample.and_then(|sample| sample.sd).filter(|&sd| sd > 1e-9).unwrap_or(1.0);
        let allowed = (scores.len() as f64 * rate) as usize;
        let (_, level, _) = scores.select_nth_unstable_by(allowed, |a, b| b.total_cmp(a));
        Threshold { level: *level, spread: spread as f32 }
    }

    fn excess(self, score: f32) -> f32 {
        (score - self.level) / self.spread
    }
}

/// Keeps the scores of a ruined model in order. A score that is no number accuses nobody.
fn bounded(score: f32) -> f32 {
    const LIMIT: f32 = 1e12;
    if score.is_nan() { -LIMIT } else { score.clamp(-LIMIT, LIMIT) }
}

/// The results of `score` on `rows`, a batch at a time.
pub fn over_rows<T>(
    data: &Dataset,
    rows: &[u32],
    mut score: impl FnMut(&[f32]) -> Vec<T>,
) -> Vec<T> {
    let mut inputs = Vec::new();
    let batches = rows.chunks(BATCH).flat_map(|rows| {
        data.gather(rows, &mut inputs);
        score(&inputs)
    });
    batches.collect()
}

/// Normal rows, and the share of them that a stage may flag.
#[derive(Clone, Copy)]
pub struct Baseline<'a> {
    pub data: &'a Dataset,
    pub rows: &'a [u32],
    pub rate: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Classifier {
    pub parameters: Vec<f32>,
    pub threshold: Threshold,
}

impl Classifier {
    /// Flags what the network takes for an attack, unless that would be too many of the
    /// `normal` rows. So even an untrained or poisoned network cannot flag everything.
    pub fn calibrate(network: &Network, parameters: Vec<f32>, normal: Baseline) -> Self {
        let scores =
            over_rows(normal.data, normal.rows, |inputs| margins(network, &parameters, inputs));
        let threshold = Threshold::at_rate(scores, normal.rate);
        Classifier {
            parameters,
            threshold: Threshold { level: threshold.level.max(0.0), ..threshold },
        }
    }
}

fn margins(network: &Network, parameters: &[f32], inputs: &[f32]) -> Vec<f32> {
    Scratch::with(|scratch| {
        let outputs = network.predict(parameters, inputs, scratch).chunks_exact(2);
        outputs.map(|output| bounded(output[1] - output[0])).collect()
    })
}

/// An autoencoder of normal traffic, which flags what it cannot reproduce.
#[derive(Clone, Serialize, Deserialize)]
pub struct Anomaly {
    pub parameters: Vec<f32>,
    /// How much each feature's squared error counts: more for those that are seldom wrong.
    pub weights: Vec<f32>,
    pub threshold: Threshold,
}

impl Anomaly {
    /// Sets the threshold to flag the allowed share of the `normal` rows.
    pub fn calibrate(network: &Network, parameters: Vec<f32>, normal: Baseline) -> Self {
        let width = network.inputs();
        let errors = over_rows(normal.data, normal.rows, |inputs| {
            squared_errors(network, &parameters, inputs)
        });
        let mut usual = vec![0.0; width];
        for row in errors.chunks_exact(width) {
            nn::vector::axpy(1.0 / normal.rows.len() as f32, row, &mut usual);
        }
        let floor = (ERROR_FLOOR * usual.iter().sum::<f32>() / width as f32).max(1e-12);
        let weights: Vec<f32> = usual.iter().map(|usual| 1.0 / (usual + floor)).collect();
        let threshold = Threshold::at_rate(surprises(&errors, &weights), normal.rate);
        Anomaly { parameters, weights, threshold }
    }
}

fn squared_errors(network: &Network, parameters: &[f32], inputs: &[f32]) -> Vec<f32> {
    Scratch::with(|scratch| {
        let outputs = network.predict(parameters, inputs, scratch);
        outputs.iter().zip(inputs).map(|(output, input)| (output - input).powi(2)).collect()
    })
}

fn surprises(errors: &[f32], weights: &[f32]) -> Vec<f32> {
    let rows = errors.chunks_exact(weights.len());
    rows.map(|row| bounded(nn::vector::dot(row, weights).ln())).collect()
}

/// How far each stage puts a flow above its threshold.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub classifier: f32,
    /// Minus infinity when there is no such stage.
    pub anomaly: f32,
}

impl Score {
    pub fn pipeline(self) -> f32 {
        self.classifier.max(self.anomaly)
    }

    pub fn is_flagged(self) -> bool {
        self.pipeline() > 0.0
    }
}

#[derive(Serialize, Deserialize)]
pub struct Detector {
    pub classifier: Classifier,
    pub anomaly: Option<Anomaly>,
}

impl Detector {
    /// Scores flows whose features follow one another in `inputs`.
    pub fn score(&self, networks: &Networks, inputs: &[f32]) -> Vec<Score> {
        let Classifier { parameters, threshold } = &self.classifier;
        let alone =
            |margin| Score { classifier: threshold.excess(margin), anomaly: f32::NEG_INFINITY };
        let mut scores: Vec<_> =
            margins(&networks.classifier, parameters, inputs).into_iter().map(alone).collect();
        if let (Some(stage), Some(network)) = (&self.anomaly, &networks.autoencoder) {
            let errors = squared_errors(network, &stage.parameters, inputs);
            for (score, surprise) in scores.iter_mut().zip(surprises(&errors, &stage.weights)) {
                score.anomaly = stage.threshold.excess(surprise);
            }
        }
        scores
    }
}

#[cfg(test)]
mod tests {
    use edgetwin_learn::data::{Shape, Targets};

    use super::*;

    /// How many of the flows 1 to 100 a classifier with this margin per unit flags, all being normal.
    fn flagged_by(slope: f32) -> usize {
        let values: Vec<f32> = (1..=100u8).map(f32::from).collect();
        let data = Dataset::from_floats(
            values.clone(),
            Shape::flat(1),
            Targets::numbered(vec![0; 100], 2),
        );
        let network = Network::new(data.shape(), &[], 2).unwrap();
        let rows: Vec<u32> = (0..100).collect();
        let normal = Baseline { data: &data, rows: &rows, rate: 0.05 };
        let classifier = Classifier::calibrate(&network, vec![0.0, slope, 0.0, 0.0], normal);
        let networks = Networks { classifier: network, autoencoder: None };
        let scores = Detector { classifier, anomaly: None }.score(&networks, &values);
        scores.into_iter().filter(|score| score.is_flagged()).count()
    }

    #[test]
    fn a_classifier_that_accuses_everyone_is_held_to_the_false_alarm_rate() {
        assert_eq!(flagged_by(1.0), 5);
    }

    #[test]
    fn a_classifier_that_accuses_nobody_is_left_alone() {
        assert_eq!(flagged_by(-1.0), 0);
    }

    #[test]
    fn a_ruined_classifier_flags_nothing() {
        assert_eq!([f32::NAN, f32::INFINITY, 1e38].map(flagged_by), [0; 3]);
    }
}
