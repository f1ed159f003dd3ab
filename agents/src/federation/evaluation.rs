//! Scoring the global model on the test rows, which takes no virtual time.

use std::ops::Range;

use edgetwin_learn::nn::{self, Evaluation};
use edgetwin_runtime::{Deferred, Fixed, Job, Metric, Shared};
use serde::{Deserialize, Serialize};

use super::metrics::{ACCURACY, LOSS};
use super::setup::Setup;

/// About half a millisecond of work.
const OPERATIONS_PER_JOB: u64 = 20_000_000;

#[derive(Serialize, Deserialize)]
pub struct Scoring {
    setup: Fixed<Setup>,
    parameters: Shared<Vec<f32>>,
    rows: Range<usize>,
}

impl Job for Scoring {
    type Output = Evaluation;

    fn run(&self) -> Evaluation {
        let task = &self.setup.task;
        nn::evaluate(
            &*task.model,
            &self.parameters,
            &task.data.test,
            &Vec::from_iter(self.rows.clone().map(|row| row as u32)),
        )
    }
}

/// The metrics of a model, worked out in pieces that `compute` hands to the pool.
pub fn score(
    setup: &Fixed<Setup>,
    parameters: &Shared<Vec<f32>>,
    compute: impl FnMut(Scoring) -> Deferred<Scoring>,
) -> Vec<(Metric, f64)> {
    let test = &setup.task.data.test;
    let step = (OPERATIONS_PER_JOB / setup.task.model.operations().max(1)).max(120) as usize;
    let pieces = (0..test.len()).step_by(step).map(|first| first..test.len().min(first + step));
    let jobs =
        pieces.map(|rows| Scoring { setup: setup.clone(), parameters: parameters.clone(), rows });
    let mut total = Evaluation::default();
    jobs.map(compute).collect::<Vec<_>>().iter().for_each(|piece| total += piece.get());
    let accuracy = test.labels().map(|_| (ACCURACY, total.accuracy()));
    accuracy.into_iter().chain([(LOSS, total.loss())]).collect()
}
