//! Turns a file's values into a model's inputs, by figures from the training rows alone.

use serde::Serialize;

use super::dataset::each_row;
use super::summary::Summary;
use super::{Scaling, quoted};

/// A column whose range spans fewer floats than this has lost its differences.
const FEWEST_STEPS: f64 = 64.0;

/// The rows are encoded in this many parts.
const PARTS: usize = 8;

/// A column as it was read.
pub(super) struct Feature {
    pub name: String,
    /// Every value of a column of categories, in training and test rows alike.
    pub categories: Option<Vec<String>>,
}

/// All that is needed to give a saved model new rows, and to read its answers. It is saved
/// with the model as JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Encoding {
    /// The version of this layout.
    format: u32,
    /// What each column becomes, in the order of the model's inputs. None for images of bytes.
    inputs: Vec<Input>,
    /// For regression, how the label was scaled.
    pub(super) target: Option<Scale>,
}

/// What one column becomes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Input {
    /// One input.
    Number {
        /// The column's name, or its number if it has none.
        name: String,
        /// Whether `sign(x) ln(1 + |x|)` is taken before scaling.
        log: bool,
        /// The scaling.
        #[serde(flatten)]
        scale: Scale,
        /// The input that stands for a missing value: the training rows' mean.
        missing: f32,
    },
    /// One input per value: 1 for the row's own and 0 for the others.
    Category {
        /// The column's name, or its number if it has none.
        name: String,
        /// The values in the training rows, with `?` for missing. Any other gives all zeros.
        values: Vec<String>,
    },
}

impl Input {
    fn width(&self) -> usize {
        match self {
            Self::Number { .. } => 1,
            Self::Category { values, .. } => values.len(),
        }
    }
}

/// The map from `x` to `(x - offset) / divisor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Scale {
    /// Subtracted first.
    pub offset: f64,
    /// Then divided by; never zero.
    pub divisor: f64,
}

impl Scale {
    fn new(offset: f64, divisor: f64) -> Self {
        Self { offset, divisor: if divisor > 0.0 { divisor } else { 1.0 } }
    }

    pub(super) fn apply(&self, value: f64) -> f32 {
        ((value - self.offset) / self.divisor) as f32
    }

    /// The scale that gives these values a mean of 0 and a deviation of 1.
    pub(super) fn standard(summary: &Summary) -> Self {
        Self::new(summary.mean, if summary.varies() { summary.deviation() } else { 0.0 })
    }

    /// What to tell the user if `what` has differences that are lost in reading or by this scale.
    pub(super) fn lost_digits(&self, summary: &Summary, what: &str) -> Option<String> {
        let is_coarse = |size: f64, epsilon: f64| summary.range() < FEWEST_STEPS * epsilon * size;
        // Past this size, even whole numbers are rounded as they are read.
        if summary.magnitude() * f64::EPSILON >= 2.0 && is_coarse(summary.magnitude(), f64::EPSILON)
        {
            return Some(format!(
                "{what} has more than 15 digits, and its differences are lost in rounding; \
                 subtract a constant from it"
            ));
        }
        let size = (summary.mean - self.offset).abs();
        (summary.varies() && is_coarse(size, f32::EPSILON.into())).then(|| {
            format!(
                "{what} varies too little for its size to be held in 32-bit floats; \
                 set scaling to \"standard\""
            )
        })
    }
}

impl Encoding {
    const FORMAT: u32 = 1;

    pub(super) fn of_bytes(target: Scale) -> Self {
        Self { format: Self::FORMAT, inputs: Vec::new(), target: Some(target) }
    }

    pub(super) fn fit(
        values: &[f64],
        features: &[Feature],
        train: &[u32],
        scaling: Scaling,
        target: Option<Scale>,
        warnings: &mut Vec<String>,
    ) -> Self {
        let log = scaling == Scaling::Log;
        let mut summaries = vec![Summary::default(); features.len()];
        let mut seen: Vec<_> = features
            .iter()
            .map(|f| vec![false; f.categories.as_ref().map_or(0, Vec::len)])
            .collect();
        for row in each_row(values, features.len(), train) {
            for ((&value, summary), seen) in row.iter().zip(&mut summaries).zip(&mut seen) {
                if !seen.is_empty() {
                    seen[value as usize] = true;
                } else if !value.is_nan() {
                    summary.add(squash(value, log));
                }
            }
        }
        let largest = summaries.iter().map(Summary::magnitude).fold(0.0, f64::max);
        let mut first_loss = None;
        let inputs = features.iter().zip(summaries).zip(seen).map(|((feature, summary), seen)| {
            let name = feature.name.clone();
            if let Some(all) = &feature.categories {
                let values = all.iter().zip(seen).filter(|(_, seen)| *seen).map(|(v, _)| v.clone());
                return Input::Category { name, values: values.collect() };
            }
            let scale = match scaling {
                Scaling::MinMax if summary.varies() => Scale::new(summary.low, summary.range()),
                Scaling::Max => Scale::new(0.0, largest),
                Scaling::None => Scale::new(0.0, 1.0),
                _ => Scale::standard(&summary),
            };
            if first_loss.is_none() {
                first_loss = scale.lost_digits(&summary, &format!("column {}", quoted(&name)));
            }
            Input::Number { name, log, scale, missing: scale.apply(summary.mean) }
        });
        let inputs = inputs.collect();
        warnings.extend(first_loss);
        Self { format: Self::FORMAT, inputs, target }
    }

    /// The number of inputs.
    pub(super) fn width(&self) -> usize {
        self.inputs.iter().map(Input::width).sum()
    }

    /// The inputs of each set of rows, which must be in ascending order.
    ///
    /// The values are let go a part at a time, from the last, so that they and the inputs are never
    /// both in memory in full.
    pub(super) fn apply(
        &self,
        mut values: Vec<f64>,
        features: &[Feature],
        sets: [&[u32]; 2],
    ) -> [Vec<f32>; 2] {
        let places = self.places(features);
        let width = self.width();
        let mut encoded = sets.map(|rows| vec![0.0; rows.len() * width]);
        let count = values.len() / features.len();
        for first in (0..count).step_by(count.div_ceil(PARTS)).rev() {
            let part = first..values.len() / features.len();
            for (rows, encoded) in sets.iter().zip(&mut encoded) {
                let [from, to] = [part.start, part.end]
                    .map(|end| rows.partition_point(|&row| (row as usize) < end));
                let outs = encoded[from * width..].chunks_mut(width);
                for (row, out) in each_row(&values, features.len(), &rows[from..to]).zip(outs) {
                    self.encode(row, &places, out);
                }
            }
            values.truncate(first * features.len());
            values.shrink_to_fit();
        }
        encoded
    }

    /// For each column of categories, each value's place among those that training saw.
    fn places(&self, features: &[Feature]) -> Vec<Vec<Option<usize>>> {
        (features.iter().zip(&self.inputs))
            .map(|(feature, input)| match (&feature.categories, input) {
                (Some(all), Input::Category { values, .. }) => {
                    all.iter().map(|name| values.iter().position(|kept| kept == name)).collect()
                }
                _ => Vec::new(),
            })
            .collect()
    }

    /// Writes one row's inputs to `out`, which holds zeros.
    fn encode(&self, row: &[f64], places: &[Vec<Option<usize>>], out: &mut [f32]) {
        let mut at = 0;
        for ((&value, input), places) in row.iter().zip(&self.inputs).zip(places) {
            match input {
                Input::Number { missing, .. } if value.is_nan() => out[at] = *missing,
                Input::Number { log, scale, .. } => out[at] = scale.apply(squash(value, *log)),
                Input::Category { .. } => {
                    if let Some(place) = places[value as usize] {
                        out[at + place] = 1.0;
                    }
                }
            }
            at += input.width();
        }
    }
}

fn squash(value: f64, log: bool) -> f64 {
    if log && value != 0.0 { value.abs().ln_1p().copysign(value) } else { value }
}
