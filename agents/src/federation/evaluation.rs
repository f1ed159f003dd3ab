//! Scoring the global model, which takes no virtual time.

use std::ops::Range;

use edgetwin_learn::data::Split;
use edgetwin_learn::nn::Evaluation;
use edgetwin_runtime::{Deferred, Fixed, Job, Metric, Shared};
use serde::{Deserialize, Serialize};

use super::metrics::{ACCURACY, LOSS, ROUNDS, UPDATES, VALIDATION_ACCURACY, VALIDATION_LOSS};
use super::setup::Setup;

/// About half a millisecond of work.
const OPERATIONS_PER_JOB: u64 = 20_000_000;

/// What a model's evaluations give.
#[derive(Clone, Debug)]
pub struct Scores {
    /// Whether they have an accuracy.
    pub accuracy: bool,
    /// Whether the loss is the usual one for the data's targets, so that a guess's is known.
    pub usual_loss: bool,
    /// The model's own metrics, in the order of an evaluation's means.
    pub own: Vec<Metric>,
}

impl Scores {
    /// Those of a model that predicts the data's targets.
    pub fn usual(data: &Split) -> Self {
        Scores { accuracy: data.test.labels().is_some(), usual_loss: true, own: Vec::new() }
    }
}

/// The rows on which a model is scored.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Rows {
    Test,
    Validation,
    /// Each device's test rows, apart.
    OfDevices,
}

/// Scores a range of rows as one, or each of a range of devices.
#[derive(Serialize, Deserialize)]
pub struct Scoring {
    setup: Fixed<Setup>,
    parameters: Shared<Vec<f32>>,
    rows: Rows,
    range: Range<usize>,
}

impl Job for Scoring {
    type Output = Vec<Evaluation>;

    fn run(&self) -> Vec<Evaluation> {
        let task = &self.setup.task;
        let range = self.range.clone();
        let score = |data, sets: &[&[u32]]| task.score(&self.parameters, data, sets);
        match self.rows {
            Rows::Test => score(&task.data.test, &[&Vec::from_iter(range.map(|row| row as u32))]),
            Rows::Validation => score(&task.data.train, &[&task.shares.validation()[range]]),
            Rows::OfDevices => {
                let (data, _) = task.test_rows(range.start);
                let sets = Vec::from_iter(range.map(|device| task.test_rows(device).1));
                score(data, &Vec::from_iter(sets.iter().map(|rows| &rows[..])))
            }
        }
    }
}

/// A model that is being scored, in pieces that `compute` hands to the pool.
pub struct Scorer<'a, C> {
    pub setup: &'a Fixed<Setup>,
    pub parameters: &'a Shared<Vec<f32>>,
    pub compute: C,
}

impl<C: FnMut(Scoring) -> Deferred<Scoring>> Scorer<'_, C> {
    /// The scores on the test rows, and the records of this evaluation in the order to log them.
    pub fn evaluate(mut self) -> (Evaluation, Vec<(Metric, f64)>) {
        let task = &self.setup.task;
        let test = self.begin(Rows::Test, task.data.test.len(), 1);
        let validation = self.begin(Rows::Validation, task.shares.validation().len(), 1);
        // Adding nothing logs the running totals beside the scores.
        let mut records = vec![(ROUNDS.logged(true), 0.0), (UPDATES.logged(true), 0.0)];
        let mut add = |pieces: &[Deferred<Scoring>], accuracy: Metric, loss: Metric| {
            let mut total = Evaluation::default();
            pieces.iter().flat_map(Deferred::get).for_each(|piece| total += piece);
            if total.rows() > 0 {
                records.extend(task.has_accuracy().then(|| (accuracy, total.accuracy())));
                records.push((loss, total.loss()));
            }
            total
        };
        add(&validation, VALIDATION_ACCURACY, VALIDATION_LOSS);
        let scores = add(&test, ACCURACY, LOSS);
        records.extend(task.scores.own.iter().copied().zip(scores.own_means()));
        (scores, records)
    }

    /// What `read` makes of each device's scores on its own test rows.
    pub fn on_each_device<T>(mut self, read: impl Fn(&Evaluation) -> T) -> Vec<T> {
        let devices = self.setup.devices.count();
        let rows_each = self.setup.task.test_rows(0).1.len().max(1);
        let pieces = self.begin(Rows::OfDevices, devices, rows_each);
        pieces.into_iter().flat_map(|piece| Vec::from_iter(piece.get().iter().map(&read))).collect()
    }

    /// Has `count` items of about `rows_each` rows scored.
    fn begin(&mut self, rows: Rows, count: usize, rows_each: usize) -> Vec<Deferred<Scoring>> {
        let Scorer { setup, parameters, compute } = self;
        let model = &setup.task.model;
        let rows_per_job = (OPERATIONS_PER_JOB / model.operations().max(1)) as usize;
        let step = rows_per_job.max(model.rows_per_call()).div_ceil(rows_each);
        let ranges = (0..count).step_by(step).map(|first| first..count.min(first + step));
        let job = |range| Scoring {
            setup: (*setup).clone(),
            parameters: (*parameters).clone(),
            rows,
            range,
        };
        ranges.map(job).map(compute).collect()
    }
}
