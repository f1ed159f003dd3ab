//! Turns rows of a data set into a batch.

use super::{Batch, Expected};
use crate::data::{Dataset, Targets};

/// What a model learns to produce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    /// The data's classes or values.
    #[default]
    Targets,
    /// A poisoner's: class `c` of `n` becomes `n - 1 - c`, and a value changes sign.
    FlippedLabels,
    /// An autoencoder's: the inputs themselves.
    Reconstruction,
}

impl Objective {
    /// The class to learn for a row of class `label`.
    pub(crate) fn class(self, label: u32, classes: usize) -> u32 {
        if self == Self::FlippedLabels { classes as u32 - 1 - label } else { label }
    }

    /// The number to learn for a row whose target is `value`.
    pub(crate) fn value(self, value: f32) -> f32 {
        if self == Self::FlippedLabels { -value } else { value }
    }
}

/// Room for the batch at hand.
#[derive(Default)]
pub(super) struct Examples {
    inputs: Vec<f32>,
    labels: Vec<u32>,
    values: Vec<f32>,
}

impl Examples {
    pub fn gather(&mut self, data: &Dataset, rows: &[u32], objective: Objective) -> Batch<'_> {
        data.gather(rows, &mut self.inputs);
        let rows = rows.iter().map(|&row| row as usize);
        let targets = match data.targets() {
            _ if objective == Objective::Reconstruction => Expected::Values(&self.inputs),
            Targets::Classes { labels, names } => {
                self.labels.clear();
                self.labels.extend(rows.map(|row| objective.class(labels[row], names.len())));
                Expected::Classes(&self.labels)
            }
            Targets::Real(values) => {
                self.values.clear();
                self.values.extend(rows.map(|row| objective.value(values[row])));
                Expected::Values(&self.values)
            }
        };
        Batch { inputs: &self.inputs, targets }
    }
}
