//! Whether a run is still getting nearer to the one condition that can end it.

use serde::{Deserialize, Serialize};

use crate::{Condition, Time};

/// A metric that can fall again must close this share of the gap that is left to count as nearer.
const LEAST_GAIN: f64 = 0.01;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Approach {
    /// The gap to the bound when it last came nearer, and when that was.
    gap: Option<f64>,
    pub neared: Time,
}

impl Approach {
    /// Notes a new value of the metric. Any step counts if the metric `only_rises`.
    pub fn note(&mut self, at: Time, goal: &Condition, value: f64, only_rises: bool) {
        let gap = (value - goal.bound).abs();
        let enough = if only_rises { 1.0 } else { 1.0 - LEAST_GAIN };
        if gap < self.gap.unwrap_or(f64::INFINITY) * enough {
            self.gap = Some(gap);
            self.neared = at;
        }
    }

    /// When to give up, if nothing else could explain a wait after `calm`. Learning slows down as
    /// it goes, so the wait grows with the time that the run has taken. A stall is found first.
    pub fn deadline(&self, calm: Time, patience: Time) -> Time {
        let since = self.neared.max(calm);
        since + (patience * 2.0).max(since * 3.0)
    }
}
