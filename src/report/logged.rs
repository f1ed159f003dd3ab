//! Charts of the metrics that a run logged as it went.

use edgetwin_agents::figure::{Axis, Chart, Logged, Series, Stroke};
use edgetwin_runtime::Fold;

use super::gaps::broken;
use super::unflattened;
use crate::Outcome;

/// The chart that `logged` asks for, unless the run has no rows for it.
pub(super) fn chart(logged: &Logged, outcome: &Outcome) -> Option<Chart> {
    let mut chart = Chart::new(Axis::time(), logged.y.clone());
    for (metric, legend) in &logged.metrics {
        let points = outcome.metrics.series(metric).map(|row| (row.at.secs(), row.value));
        let mut series = Series::new(legend, logged.stroke, points);
        let Some(&(_, last)) = series.points.last() else { continue };
        match logged.stroke {
            Stroke::Line | Stroke::Dashed => series = broken(series),
            Stroke::Step => {
                let declared = outcome.declared.iter().find(|declared| declared.name == metric);
                if declared.is_some_and(|metric| matches!(metric.fold, Fold::Sum | Fold::Max)) {
                    series.points.insert(0, (0.0, 0.0));
                }
                series.points.push((outcome.summary.virtual_time_s, last));
            }
            Stroke::Scatter => {}
        }
        chart = chart.series(series);
    }
    (!chart.series.is_empty()).then(|| unflattened(chart))
}
