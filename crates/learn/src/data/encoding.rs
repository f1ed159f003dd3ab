//! Turns a file's values into a model's inputs, by figures from the training rows alone.

use serde::Serialize;

use super::Scaling;
use super::dataset::each_row;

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

    fn apply(&self, value: f64) -> f32 {
        ((value - self.offset) / self.divisor) as f32
    }

    /// Scales all `values` so that the training rows' have a mean of 0 and a deviation of 1.
    pub(super) fn standardise(values: &mut [f32], train: &[u32]) -> Self {
        let mut summary = Summary::default();
        train.iter().for_each(|&row| summary.add(values[row as usize].into()));
        let scale = Self::new(summary.mean, summary.deviation());
        values.iter_mut().for_each(|value| *value = scale.apply((*value).into()));
        scale
    }
}

impl Encoding {
    const FORMAT: u32 = 1;

    pub(super) fn of_bytes(target: Scale) -> Self {
        Self { format: Self::FORMAT, inputs: Vec::new(), target: Some(target) }
    }

    pub(super) fn fit(
        values: &[f32],
        features: &[Feature],
        train: &[u32],
        scaling: Scaling,
        target: Option<Scale>,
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
        let largest = summaries.iter().map(|s| s.high.max(-s.low)).fold(0.0, f64::max);
        let inputs = features.iter().zip(summaries).zip(seen).map(|((feature, summary), seen)| {
            let name = feature.name.clone();
            if let Some(all) = &feature.categories {
                let values = all.iter().zip(seen).filter(|(_, seen)| *seen).map(|(v, _)| v.clone());
                return Input::Category { name, values: values.collect() };
            }
            let scale = match scaling {
                Scaling::MinMax => Scale::new(summary.low, summary.high - summary.low),
                Scaling::Max => Scale::new(0.0, largest),
                Scaling::None => Scale::new(0.0, 1.0),
                _ => Scale::new(summary.mean, summary.deviation()),
            };
            Input::Number { name, log, scale, missing: scale.apply(summary.mean) }
        });
        Self { format: Self::FORMAT, inputs: inputs.collect(), target }
    }

    /// The number of inputs.
    pub(super) fn width(&self) -> usize {
        let width = |input: &Input| match input {
            Input::Number { .. } => 1,
            Input::Category { values, .. } => values.len(),
        };
        self.inputs.iter().map(width).sum()
    }

    pub(super) fn apply(&self, values: &[f32], features: &[Feature], rows: &[u32]) -> Vec<f32> {
        let places: Vec<Vec<Option<usize>>> = (features.iter().zip(&self.inputs))
            .map(|(feature, input)| match (&feature.categories, input) {
                (Some(all), Input::Category { values, .. }) => {
                    all.iter().map(|name| values.iter().position(|kept| kept == name)).collect()
                }
                _ => Vec::new(),
            })
            .collect();
        let mut encoded = Vec::with_capacity(rows.len() * self.width());
        for row in each_row(values, features.len(), rows) {
            for ((&value, input), places) in row.iter().zip(&self.inputs).zip(&places) {
                match input {
                    Input::Number { missing, .. } if value.is_nan() => encoded.push(*missing),
                    Input::Number { log, scale, .. } => {
                        encoded.push(scale.apply(squash(value, *log)));
                    }
                    Input::Category { values, .. } => {
                        let start = encoded.len();
                        encoded.resize(start + values.len(), 0.0);
                        if let Some(place) = places[value as usize] {
                            encoded[start + place] = 1.0;
                        }
                    }
                }
            }
        }
        encoded
    }
}

fn squash(value: f32, log: bool) -> f64 {
    let value = f64::from(value);
    if log && value != 0.0 { value.abs().ln_1p().copysign(value) } else { value }
}

/// A column's running figures, by Welford's method.
#[derive(Clone, Default)]
struct Summary {
    count: f64,
    mean: f64,
    squares: f64,
    low: f64,
    high: f64,
}

impl Summary {
    fn add(&mut self, value: f64) {
        if self.count == 0.0 {
            (self.low, self.high) = (value, value);
        }
        (self.low, self.high) = (self.low.min(value), self.high.max(value));
        self.count += 1.0;
        let step = value - self.mean;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
    }

    fn deviation(&self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }
}
