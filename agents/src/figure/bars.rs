//! Bar charts.

use super::{Axis, texts};

/// One value for each category of [`Bars`].
#[derive(Clone, Debug, PartialEq)]
pub struct BarSeries {
    /// Its name in the legend.
    pub name: String,
    /// Its values, in the order of the categories.
    pub values: Vec<f64>,
    /// `(low, high)` around each value, or empty.
    pub intervals: Vec<(f64, f64)>,
}

/// Horizontal bars, a row for each category.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bars {
    /// The axis along the bars.
    pub axis: Axis,
    /// The rows' names, from the top.
    pub categories: Vec<String>,
    /// The series, each with a bar in every row.
    pub series: Vec<BarSeries>,
    /// Whether a row's bars lie end to end.
    pub stacked: bool,
    /// Whether a lone series has a colour for each category.
    pub coloured: bool,
}

impl Bars {
    /// Rows with no bars yet.
    pub fn new(axis: Axis, categories: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { axis, categories: texts(categories), ..Self::default() }
    }

    /// Adds a bar to each row.
    pub fn series(mut self, name: impl ToString, values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter().collect();
        self.series.push(BarSeries { name: name.to_string(), values, intervals: Vec::new() });
        self
    }

    /// Gives the series added last a `(low, high)` whisker on each bar. The caption should say what
    /// the whiskers are.
    pub fn intervals(mut self, intervals: impl IntoIterator<Item = (f64, f64)>) -> Self {
        if let Some(last) = self.series.last_mut() {
            last.intervals = intervals.into_iter().collect();
        }
        self
    }

    /// Lays the series end to end, not side by side.
    pub fn stacked(self) -> Self {
        Self { stacked: true, ..self }
    }

    /// Gives each bar of a lone series the colour of its category's name.
    pub fn coloured(self) -> Self {
        Self { coloured: true, ..self }
    }
}
