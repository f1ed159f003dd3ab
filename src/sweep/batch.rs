//! Single measurements, such as latencies, pooled over short windows of time.

use edgetwin_agents::figure::Point;
use serde::{Deserialize, Serialize};

use crate::report::stretches;

/// Measurements that were made at about one time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Batch {
    /// The mean of their times.
    pub time_s: f64,
    pub mean: f64,
    pub least: f64,
    pub greatest: f64,
    pub count: usize,
}

impl Batch {
    pub fn of((time_s, value): Point) -> Self {
        Batch { time_s, mean: value, least: value, greatest: value, count: 1 }
    }

    fn with(self, other: Self) -> Self {
        let count = self.count + other.count;
        let weight = other.count as f64 / count as f64;
        let between = |ours: f64, theirs: f64| ours * (1.0 - weight) + theirs * weight;
        Batch {
            time_s: between(self.time_s, other.time_s),
            mean: between(self.mean, other.mean),
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            count,
        }
    }
}

/// One batch for each of `windows` equal windows in which any of `batches`, in order of time, lie.
pub(super) fn pooled(batches: &[Batch], windows: usize) -> Vec<Batch> {
    let windows = stretches(batches, windows, |batch| batch.time_s);
    windows.filter_map(|window| window.iter().copied().reduce(Batch::with)).collect()
}
