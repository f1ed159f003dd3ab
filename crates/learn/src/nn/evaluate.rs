//! Running a model over rows of a data set without training it.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::vector::argmax;
use super::{Expected, Model, Objective, Scratch};
use crate::data::Dataset;

/// Rows at a time: enough to reuse each weight, few enough to stay in the cache.
const BATCH: usize = 60;

/// Totals over some rows. Those of separate rows add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The sum of each row's loss.
    loss_sum: f64,
    rows: usize,
    /// Empty for regression.
    classes: Vec<Tally>,
}

/// The rows of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    rows: usize,
    /// Those for which the class had the largest output.
    hits: usize,
}

impl Evaluation {
    /// The share of rows whose class had the largest output; 0 for regression.
    pub fn accuracy(&self) -> f64 {
        let hits: usize = self.classes.iter().map(|class| class.hits).sum();
        hits as f64 / self.rows.max(1) as f64
    }

    /// The accuracy on each class, or `None` for one without rows. Empty for regression.
    pub fn by_class(&self) -> Vec<Option<f64>> {
        let accuracy = |&Tally { rows, hits }| (rows > 0).then(|| hits as f64 / rows as f64);
        self.classes.iter().map(accuracy).collect()
    }

    /// The mean loss.
    pub fn loss(&self) -> f64 {
        self.loss_sum / self.rows.max(1) as f64
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }
}

impl AddAssign<&Self> for Evaluation {
    fn add_assign(&mut self, other: &Self) {
        self.loss_sum += other.loss_sum;
        self.rows += other.rows;
        self.classes.resize(self.classes.len().max(other.classes.len()), Tally::default());
        for (own, other) in self.classes.iter_mut().zip(&other.classes) {
            own.rows += other.rows;
            own.hits += other.hits;
        }
    }
}

/// Scores a model on `rows`.
pub fn evaluate(model: &dyn Model, parameters: &[f32], data: &Dataset, rows: &[u32]) -> Evaluation {
    let classes = vec![Tally::default(); data.class_names().len()];
    let mut total = Evaluation { loss_sum: 0.0, rows: rows.len(), classes };
    let mut unused_gradient = vec![0.0; BATCH * model.outputs()];
    each_batch(model, parameters, data, rows, |outputs, targets| {
        let loss = targets.loss(outputs, &mut unused_gradient[..outputs.len()]);
        let outputs = outputs.chunks_exact(model.outputs());
        total.loss_sum += f64::from(loss) * outputs.len() as f64;
        if let Expected::Classes(labels) = targets {
            for (row, &label) in outputs.zip(labels) {
                let class = &mut total.classes[label as usize];
                class.rows += 1;
                class.hits += usize::from(argmax(row) == label as usize);
            }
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
