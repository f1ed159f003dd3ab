//! The course of a metric over virtual time, as the mean of a setting's runs.

use std::ops::Range;

use edgetwin_agents::figure::{Point, Series};
use edgetwin_learn::metrics::Sample;
use edgetwin_runtime::{Fold, Metric};

use super::batch::{Batch, pooled};
use super::record::Record;
use crate::report::gaps::{broken, silences};
use crate::report::{sampled, stretches, thinned};

/// The most times at which the mean of several curves is taken, and how many of those are kept.
const MOST_TIMES: usize = 2_400;
const MOST_POINTS: usize = 360;
const MOST_WINDOWS: usize = 120;

/// A mean, and its interval if it has one.
pub(super) fn estimate(sample: Option<Sample>) -> (f64, (f64, f64)) {
    let mean = sample.map_or(f64::NAN, |sample| sample.mean);
    (mean, sample.and_then(|sample| sample.interval()).map_or((mean, mean), |it| (it.low, it.high)))
}

/// Whether `run` logged more of `metric` than its final value.
pub(super) fn has_course(run: &Record, metric: &Metric) -> bool {
    // Even one row of a count tells when it rose.
    let is_count = matches!(metric.fold, Fold::Sum | Fold::Max);
    run.counts.contains_key(metric.name)
        || run.curves.get(metric.name).is_some_and(|curve| is_count || curve.len() > 1)
        || run.batches.get(metric.name).is_some_and(|batches| batches.len() > 1)
}

/// The mean course of `metric`, as yet unnamed, and how many of `runs` it stands on.
pub(super) fn mean(runs: &[&Record], metric: &Metric) -> (Series, usize) {
    let name = metric.name;
    let curve = match metric.fold {
        Fold::Mean => {
            let batches: Vec<_> = runs.iter().filter_map(|run| batches(run, name)).collect();
            return (mean_of_batches(&batches), batches.len());
        }
        Fold::Last => Curve::level,
        Fold::Sum | Fold::Max => Curve::count,
    };
    let curves: Vec<_> = runs.iter().filter_map(|run| curve(run, name)).collect();
    (mean_of_curves(&curves), curves.len())
}

fn batches(run: &Record, name: &str) -> Option<Vec<Batch>> {
    let from_curve = || Some(run.curves.get(name)?.iter().copied().map(Batch::of).collect());
    run.batches.get(name).cloned().or_else(from_curve)
}

fn mean_of_batches(runs: &[Vec<Batch>]) -> Series {
    let mut all = runs.concat();
    all.sort_by(|a, b| a.time_s.total_cmp(&b.time_s));
    // With more windows than a run has measurements, each mean would be of other runs than the last.
    let counts = runs.iter().map(|run| run.iter().map(|batch| batch.count).sum());
    let pooled = pooled(&all, counts.max().unwrap_or(0).min(MOST_WINDOWS));
    let means = Series::line("", pooled.iter().map(|batch| (batch.time_s, batch.mean)));
    broken(means.band(pooled.iter().map(|batch| (batch.least, batch.greatest))))
}

/// One run's rows of a metric. There is at least one.
struct Curve {
    points: Vec<Point>,
    silences: Vec<Range<f64>>,
}

impl Curve {
    /// A level, such as an accuracy, which is known only while it is being measured.
    fn level(run: &Record, name: &str) -> Option<Self> {
        let points = run.curves.get(name).filter(|points| !points.is_empty())?.clone();
        let silences = run.silences.get(name).cloned().unwrap_or_else(|| silences(&points));
        Some(Curve { points, silences })
    }

    /// A count, which is known from its start at zero to the end of the run.
    fn count(run: &Record, name: &str) -> Option<Self> {
        let points = match (run.counts.get(name), run.curves.get(name)) {
            (Some(line), _) => line.clone(),
            (None, Some(rows)) => run.count_line(rows),
            (None, None) => (*run.metrics.get(name)? == 0.0).then(|| run.count_line(&[]))?,
        };
        Some(Curve { points, silences: Vec::new() })
    }

    /// The times of its points, and the instant before each of its jumps.
    fn times(&self) -> impl Iterator<Item = f64> {
        let jumps =
            self.points.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[0] != pair[1]);
        self.points.iter().map(|point| point.0).chain(jumps.map(|pair| pair[0].0.next_down()))
    }

    fn is_measured_at(&self, time: f64) -> bool {
        let silent = |silence: &Range<f64>| silence.start < time && time < silence.end;
        time <= self.points[self.points.len() - 1].0 && !self.silences.iter().any(silent)
    }

    /// The height of the curve, which is level wherever it is not being measured.
    fn value_at(&self, time: f64) -> f64 {
        let next = self.points.partition_point(|point| point.0 <= time).max(1);
        let (before, value) = self.points[next - 1];
        match self.points.get(next) {
            Some((after, then)) if self.is_measured_at(time) => {
                value + (then - value) * (time - before) / (after - before)
            }
            _ => value,
        }
    }
}

/// The mean of `curves` with its interval, from when all have begun. It breaks where none is measured.
fn mean_of_curves(curves: &[Curve]) -> Series {
    let start = curves.iter().map(|curve| curve.points[0].0).fold(0.0, f64::max);
    let mut times: Vec<_> =
        curves.iter().flat_map(Curve::times).filter(|&time| time >= start).collect();
    times.sort_by(f64::total_cmp);
    times.dedup();
    let sample =
        |time| Sample::of(&curves.iter().map(|curve| curve.value_at(time)).collect::<Vec<_>>());
    let mut points: Vec<Point> = Vec::new();
    // The ends of each stretch are kept, since an even sample could miss the edges of an outage.
    let ends = stretches(&times, MOST_TIMES / 2, |&time| time).flat_map(|times| sampled(times, 2));
    let times: Vec<_> =
        if times.len() > MOST_TIMES { ends.collect() } else { times.iter().collect() };
    for &time in times {
        let between = points.last().map(|last| last.0.midpoint(time));
        let gap = between.filter(|&at| !curves.iter().any(|curve| curve.is_measured_at(at)));
        points.extend(gap.map(|at| (at, f64::NAN)));
        points.push((time, sample(time).map_or(f64::NAN, |sample| sample.mean)));
    }
    let means = thinned(Series::line("", points), MOST_POINTS, false);
    let band: Vec<_> = means.points.iter().map(|point| estimate(sample(point.0)).1).collect();
    means.band(band)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_points(curves: &[&[Point]]) -> Vec<Point> {
        let curve =
            |points: &&[Point]| Curve { points: points.to_vec(), silences: silences(points) };
        mean_of_curves(&curves.iter().map(curve).collect::<Vec<_>>()).points
    }

    #[test]
    fn a_run_that_has_ended_keeps_its_last_value() {
        let mean = mean_points(&[&[(0.0, 0.0), (1.0, 4.0)], &[(0.0, 2.0), (4.0, 10.0)]]);
        assert_eq!(mean, [(0.0, 1.0), (1.0, 4.0), (4.0, 7.0)]);
    }

    #[test]
    fn no_line_crosses_an_outage_of_every_run() {
        let early = [(0.0, 0.0), (1.0, 2.0), (2.0, 4.0), (60.0, 8.0)];
        let late = [(0.0, 0.0), (1.0, 2.0), (2.0, 4.0), (62.0, 6.0)];
        assert_eq!(
            format!("{:?}", mean_points(&[&early, &late])),
            "[(0.0, 0.0), (1.0, 2.0), (2.0, 4.0), (31.0, NaN), (60.0, 6.0), (61.0, NaN), (62.0, 7.0)]"
        );
    }

    #[test]
    fn a_count_does_not_rise_before_it_did_and_one_that_never_rose_is_zero() {
        let count = Metric::sum("count", "");
        let records = [("8", r#"{ "count": [[4, 8]] }"#), ("0", "{}")].map(|(last, curves)| {
            let text = format!(
                r#"{{ "format": 1, "seed": 1, "status": "completed", "reason": null, "digest": "",
                "metrics": {{ "count": {last}, "virtual_time_s": 9 }}, "curves": {curves} }}"#
            );
            serde_json::from_str::<Record>(&text).unwrap()
        });
        let (series, runs) = mean(&records.each_ref(), &count);
        assert_eq!(series.points, [(0.0, 0.0), (4_f64.next_down(), 0.0), (4.0, 4.0), (9.0, 4.0)]);
        assert_eq!(runs, 2);
    }

    #[test]
    fn a_window_has_the_mean_and_the_extremes_of_every_run() {
        let run = |values: &[f64]| values.iter().map(|&value| Batch::of((1.0, value))).collect();
        let series = mean_of_batches(&[run(&[1.0, 2.0, 3.0]), run(&[60.0])]);
        assert_eq!((series.points[0].1, series.band[0]), (16.5, (1.0, 60.0)));
    }
}
