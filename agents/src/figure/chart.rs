//! Series of points on two axes.

use std::ops::Range;

use super::{Axis, Point};

/// How the points of a series are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stroke {
    /// Straight from each point to the next.
    #[default]
    Line,
    /// A dashed line, for a target, a bound or a closed form.
    Dashed,
    /// Each value holds until the next.
    Step,
    /// Dots that are not joined.
    Scatter,
}

/// Named points on a [`Chart`].
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// How its points are joined.
    pub stroke: Stroke,
    /// Its points, in the order in which they are joined. A line breaks at one that is not finite.
    pub points: Vec<Point>,
    /// `(low, high)` around each point, or empty.
    pub band: Vec<(f64, f64)>,
}

impl Series {
    /// A series with no band.
    pub fn new(
        name: impl ToString,
        stroke: Stroke,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        let points = points.into_iter().collect();
        Self { name: name.to_string(), stroke, points, band: Vec::new() }
    }

    /// A solid line.
    pub fn line(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Line, points)
    }

    /// A dashed line.
    pub fn dashed(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Dashed, points)
    }

    /// A line that holds each value until the next.
    pub fn step(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Step, points)
    }

    /// A level line across each window of x, with a gap wherever no window lies.
    pub fn windows(
        name: impl ToString,
        windows: impl IntoIterator<Item = (Range<f64>, f64)>,
    ) -> Self {
        let mut points: Vec<Point> = Vec::new();
        for (Range { start, end }, value) in windows {
            match points.last() {
                Some(&(reached, _)) if reached < start => points.push((reached, f64::NAN)),
                _ => _ = points.pop(),
            }
            points.extend([(start, value), (end, value)]);
        }
        Self::step(name, points)
    }

    /// Dots that are not joined.
    pub fn scatter(name: impl ToString, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Stroke::Scatter, points)
    }

    /// Shades from `low` to `high` at each point.
    pub fn band(self, band: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { band: band.into_iter().collect(), ..self }
    }
}

/// Series on two numeric axes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chart {
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// The series, in the order of the legend.
    pub series: Vec<Series>,
    /// Whether `y = x` is drawn.
    pub diagonal: bool,
}

impl Chart {
    /// A chart with no series yet.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, ..Self::default() }
    }

    /// Adds a series.
    pub fn series(mut self, series: Series) -> Self {
        self.series.push(series);
        self
    }

    /// Draws `y = x` for reference.
    pub fn diagonal(self) -> Self {
        Self { diagonal: true, ..self }
    }
}

/// Logged metrics against virtual time, which the report fills from the run's rows.
///
/// A line breaks where the rows fall silent, and steps hold to the end of the run. The figure is
/// left out when the run logged none of the metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logged {
    /// The vertical axis.
    pub y: Axis,
    /// Each metric's full name, with its name in the legend.
    pub metrics: Vec<(String, String)>,
    /// How each metric's rows are joined.
    pub stroke: Stroke,
}

impl Logged {
    /// A chart with no metrics yet.
    pub fn new(y: Axis) -> Self {
        Self { y, ..Self::default() }
    }

    /// Adds the metric with this full name.
    pub fn metric(mut self, metric: impl ToString, legend: impl ToString) -> Self {
        self.metrics.push((metric.to_string(), legend.to_string()));
        self
    }

    /// Joins the rows in another way than by a line.
    pub fn stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_reach_their_last_end_and_leave_a_gap_where_there_is_none() {
        let series = Series::windows("", [(0.0..2.0, 5.0), (2.0..4.0, 6.0), (9.0..9.5, 7.0)]);
        assert_eq!(
            format!("{:?}", series.points),
            "[(0.0, 5.0), (2.0, 6.0), (4.0, 6.0), (4.0, NaN), (9.0, 7.0), (9.5, 7.0)]"
        );
    }
}
