//! Running a model over rows of a data set without training it.

use std::ops::{AddAssign, Range};

use serde::{Deserialize, Serialize};

use super::vector::argmax;
use super::{Expected, Model, Objective, Scratch};
use crate::data::Dataset;

/// Rows at a time: enough to reuse each weight, few enough to stay in the cache.
const BATCH: usize = 60;

/// Totals over some rows. Those of separate rows add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The sum of each row's loss.
    loss_sum: f64,
    /// Rows whose class had the largest output; 0 for regression.
    hits: usize,
    /// Rows.
    count: usize,
}

impl Evaluation {
    /// The share of rows whose class had the largest output; 0 for regression.
    pub fn accuracy(&self) -> f64 {
        self.hits as f64 / self.count.max(1) as f64
    }

    /// The mean loss.
    pub fn loss(&self) -> f64 {
        self.loss_sum / self.count.max(1) as f64
    }
}

impl AddAssign for Evaluation {
    fn add_assign(&mut self, other: Self) {
        self.loss_sum += other.loss_sum;
        self.hits += other.hits;
        self.count += other.count;
    }
}

/// Scores a model on a range of rows.
pub fn evaluate(
    model: &dyn Model,
    parameters: &[f32],
    data: &Dataset,
    rows: Range<usize>,
) -> Evaluation {
    let rows: Vec<u32> = rows.map(|row| row as u32).collect();
    let mut total = Evaluation { count: rows.len(), ..Evaluation::default() };
    let mut unused_gradient = vec![0.0; BATCH * model.outputs()];
    each_batch(model, parameters, data, &rows, |outputs, targets| {
        let loss = targets.loss(outputs, &mut unused_gradient[..outputs.len()]);
        let outputs = outputs.chunks_exact(model.outputs());
        total.loss_sum += f64::from(loss) * outputs.len() as f64;
        if let Expected::Classes(labels) = targets {
            total.hits +=
                outputs.zip(labels).filter(|&(row, &label)| argmax(row) == label as usize).count();
        }
    });
    total
}

/// A model's raw outputs for `rows`, one after another.
pub fn predict(model: &dyn Model, parameters: &[f32], data: &Dataset, rows: &[u32]) -> Vec<f32> {
    let mut all = Vec::with_capacity(rows.len() * model.outputs());
    each_batch(model, parameters, data, rows, |outputs, _| all.extend_from_slice(outputs));
    all
}

fn each_batch(
    model: &dyn Model,
    parameters: &[f32],
    data: &Dataset,
    rows: &[u32],
    mut visit: impl FnMut(&[f32], Expected),
) {
    Scratch::with(|scratch| {
        let mut examples = std::mem::take(&mut scratch.examples);
        for rows in rows.chunks(BATCH) {
            let batch = examples.gather(data, rows, Objective::Targets);
            visit(model.predict(parameters, batch.inputs, scratch), batch.targets);
        }
        scratch.examples = examples;
    });
}
