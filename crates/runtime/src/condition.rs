//! Tests on a metric's value.

use std::fmt;
use std::str::FromStr;

use crate::Metric;

/// How a [`Condition`] compares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    /// `>=`
    AtLeast,
    /// `<=`
    AtMost,
    /// `==`
    Equal,
    /// `!=`
    Unequal,
    /// `>`
    Above,
    /// `<`
    Below,
}

/// Two-character signs come first, so that `>=` is not read as `>`.
const SIGNS: [(&str, Comparison); 7] = [
    (">=", Comparison::AtLeast),
    ("<=", Comparison::AtMost),
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    (">", Comparison::Above),
    ("<", Comparison::Below),
    ("=", Comparison::Equal),
];

/// A test on one metric, written as `federation.accuracy >= 0.9`.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// The metric's name.
    pub metric: String,
    /// The comparison.
    pub comparison: Comparison,
    /// The number on the right.
    pub bound: f64,
}

impl Condition {
    /// `metric >= bound`.
    pub fn at_least(metric: &Metric, bound: f64) -> Self {
        Condition { metric: metric.name.to_owned(), comparison: Comparison::AtLeast, bound }
    }

    /// Whether it holds when the metric has this value.
    pub fn holds(&self, value: f64) -> bool {
        match self.comparison {
            Comparison::AtLeast => value >= self.bound,
            Comparison::AtMost => value <= self.bound,
            Comparison::Equal => value == self.bound,
            Comparison::Unequal => value != self.bound,
            Comparison::Above => value > self.bound,
            Comparison::Below => value < self.bound,
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = SIGNS.iter().find_map(|&(sign, comparison)| {
            let (metric, bound) = text.split_once(sign)?;
            let bound = bound.trim().parse().ok().filter(|bound: &f64| bound.is_finite())?;
            Some(Condition { metric: metric.trim().to_lowercase(), comparison, bound })
        });
        parsed.ok_or_else(|| {
            format!("`{text}` is not a condition; write a metric, a sign and a number, like \"federation.accuracy >= 0.9\"")
        })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = SIGNS
            .iter()
            .find(|(_, comparison)| *comparison == self.comparison)
            .map_or("", |(sign, _)| sign);
        write!(f, "{} {sign} {}", self.metric, self.bound)
    }
}
