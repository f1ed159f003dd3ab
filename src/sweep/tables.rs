//! A sweep's results as tables for people to read.

use edgetwin_agents::figure::Table;
use edgetwin_learn::metrics::{Sample, TTest};
use edgetwin_runtime::Metric;

use super::analysis::Analysis;
use crate::report::number::{Unit, decimals, fixed};
use crate::report::unit_of;

const NOTHING: &str = "–";

/// A row for each setting, and a column for each metric shown.
pub(super) fn means(analysis: &Analysis) -> Table {
    let (grid, seeds) = (&analysis.plan.grid, analysis.plan.seeds);
    let incomplete = analysis.settings().any(|setting| analysis.completed(setting) < seeds);
    let names = analysis.shown.iter().map(|metric| metric.name);
    let mut table = Table::new(grid.keys().chain(names).chain(incomplete.then_some("completed")));
    let formats: Vec<_> =
        analysis.shown.iter().map(|metric| Format::new(analysis, metric)).collect();
    for setting in analysis.settings() {
        let means = analysis.shown.iter().zip(&formats);
        let means =
            means.map(|(metric, format)| format.show(analysis.sample(setting, metric.name)));
        let completed = incomplete.then(|| format!("{} of {seeds}", analysis.completed(setting)));
        table = table.row(grid.values(setting).map(String::from).chain(means).chain(completed));
    }
    table
}

pub(super) fn means_caption(analysis: &Analysis) -> String {
    let (first, seeds) = (analysis.plan.scenario(0).header.seed, analysis.plan.seeds as u64);
    let mut caption = match seeds {
        1 => format!("Seed {first} alone; `--seeds N` gives intervals and tests."),
        _ => format!("Means with 95% intervals over seeds {first} to {}.", first + seeds - 1),
    };
    caption.extend(analysis.plan.target.iter().map(|target| format!(" The target is `{target}`.")));
    caption
}

/// A row for each of `metrics` in each setting that has a baseline, unless there is nothing to test.
pub(super) fn tests(analysis: &Analysis, metrics: &[Metric]) -> Option<Table> {
    let grid = &analysis.plan.grid;
    let mut table = Table::new(grid.keys().chain(["metric", "difference", "paired p", "Welch p"]));
    for metric in metrics {
        let format = Format::new(analysis, metric);
        for setting in analysis.settings() {
            let Some(contrast) = analysis.contrast(setting, metric.name) else { continue };
            let sign = if contrast.difference.is_some_and(|it| it.mean > 0.0) { "+" } else { "" };
            let difference = format!("{sign}{}", format.show(contrast.difference));
            let cells =
                [metric.name, &difference, &chance(contrast.paired), &chance(contrast.welch)];
            table = table.row(grid.values(setting).chain(cells));
        }
    }
    (analysis.plan.seeds > 1 && !table.rows.is_empty()).then_some(table)
}

pub(super) fn tests_caption(analysis: &Analysis) -> String {
    let baseline = analysis.plan.grid.baseline_name();
    format!(
        "Differences from `{baseline}` under the same seeds; p is two-sided, for one test alone."
    )
}

fn chance(test: Option<TTest>) -> String {
    match test.map(|test| test.p) {
        None => NOTHING.to_owned(),
        Some(p) if p < 0.001 => format!("{p:.1e}"),
        Some(p) => fixed(p, decimals(p, 2)),
    }
}

/// One unit and one number of decimals for all the values of a metric.
struct Format {
    unit: Unit,
    decimals: usize,
    seeds: usize,
}

impl Format {
    fn new(analysis: &Analysis, metric: &Metric) -> Self {
        let samples: Vec<_> =
            analysis.settings().filter_map(|at| analysis.sample(at, metric.name)).collect();
        let sizes = samples.iter().map(|sample| sample.mean.abs()).filter(|&size| size > 0.0);
        let largest = sizes.clone().fold(0.0, f64::max);
        // The smallest value keeps two digits, unless it is next to nothing beside the largest.
        let smallest = sizes.fold(largest, f64::min).max(largest / 1e4);
        let unit = Unit::suiting(unit_of(metric), largest);
        let exact = |sample: &Sample| {
            (sample.mean / unit.size).fract() == 0.0 && sample.sd.unwrap_or(0.0) == 0.0
        };
        let decimals = match samples.iter().all(exact) {
            true => 0,
            false if metric.share => decimals(largest / unit.size, 3).max(1),
            false => decimals(largest / unit.size, 3).max(decimals(smallest / unit.size, 2)),
        };
        Format { unit, decimals, seeds: analysis.plan.seeds }
    }

    fn show(&self, sample: Option<Sample>) -> String {
        let Some(sample) = sample else { return NOTHING.to_owned() };
        let digits = |value: f64| fixed(value / self.unit.size, self.decimals);
        let mut text = digits(sample.mean);
        if let Some(interval) = sample.interval().filter(|_| sample.sd != Some(0.0)) {
            text += &format!(" ± {}", digits(interval.half_width()));
        }
        match sample.count {
            count if count < self.seeds => {
                format!("{} ({count} of {})", self.unit.after(&text), self.seeds)
            }
            _ => self.unit.after(&text),
        }
    }
}
