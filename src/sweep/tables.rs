//! A sweep's results as tables for people to read.

use edgetwin_agents::figure::Table;
use edgetwin_learn::metrics::{Sample, TTest};
use edgetwin_runtime::Metric;

use super::analysis::Analysis;
use crate::report::number::{Unit, decimals, fixed, scientific};
use crate::report::unit_of;

const NOTHING: &str = "–";

/// A row for each setting, and a column for each metric shown.
pub(super) fn means(analysis: &Analysis) -> Table {
    let grid = &analysis.setup.grid;
    let seeds = analysis.setup.seeds;
    let incomplete = analysis.settings().any(|setting| analysis.completed(setting) < seeds);
    let names = analysis.shown.iter().map(|metric| metric.name);
    let mut table = Table::new(grid.keys().chain(names).chain(incomplete.then_some("completed")));
    let formats: Vec<_> =
        analysis.shown.iter().map(|metric| Format::of(analysis, metric)).collect();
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
    let first = analysis.setup.scenario(0).header.seed;
    let seeds = analysis.setup.seeds as u64;
    let mut caption = match seeds {
        1 => format!("Seed {first} alone; `--seeds N` gives intervals and tests."),
        _ => format!("Means with 95% intervals over seeds {first} to {}.", first + seeds - 1),
    };
    if analysis.shown.iter().any(|metric| !shortfalls(analysis, metric).is_empty()) {
        caption += " A count in brackets is of the runs that have a value, and – is for none.";
    }
    caption
        .extend(analysis.setup.target.iter().map(|target| format!(" The target is `{target}`.")));
    caption
}

/// The settings in which some runs have no value for `metric`, with how many have one.
pub(super) fn shortfalls(analysis: &Analysis, metric: &Metric) -> Vec<(usize, usize)> {
    let count = |setting| analysis.sample(setting, metric.name).map_or(0, |sample| sample.count);
    let counts = analysis.settings().map(|setting| (setting, count(setting)));
    counts.filter(|&(_, count)| count < analysis.setup.seeds).collect()
}

/// A row for each of `metrics` in each setting that has a baseline, unless there is nothing to test.
pub(super) fn tests(analysis: &Analysis, metrics: &[Metric]) -> Option<Table> {
    let grid = &analysis.setup.grid;
    let mut table = Table::new(grid.keys().chain(["metric", "difference", "paired p", "Welch p"]));
    for metric in metrics {
        let format = Format::of(analysis, metric);
        for setting in analysis.settings() {
            let Some(contrast) = analysis.contrast(setting, metric.name) else { continue };
            let sign = if contrast.difference.is_some_and(|it| it.mean > 0.0) { "+" } else { "" };
            let difference = format!("{sign}{}", format.show(contrast.difference));
            let cells =
                [metric.name, &difference, &chance(contrast.paired), &chance(contrast.welch)];
            table = table.row(grid.values(setting).chain(cells));
        }
    }
    (analysis.setup.seeds > 1 && !table.rows.is_empty()).then_some(table)
}

pub(super) fn tests_caption(analysis: &Analysis) -> String {
    let baseline = analysis.setup.grid.baseline_name();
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

/// How the cells of one metric are written.
struct Format {
    base: &'static str,
    /// One unit and one number of decimals, if the means are near enough in size to share them.
    shared: Option<(Unit, usize)>,
    seeds: usize,
}

impl Format {
    fn of(analysis: &Analysis, metric: &Metric) -> Self {
        let samples = analysis.settings().filter_map(|at| analysis.sample(at, metric.name));
        Self::new(&samples.collect::<Vec<_>>(), unit_of(metric), analysis.setup.seeds)
    }

    fn new(samples: &[Sample], base: &'static str, seeds: usize) -> Self {
        let sizes =
            samples.iter().map(|&sample| denoised(sample).mean.abs()).filter(|&size| size > 0.0);
        let largest = sizes.clone().fold(0.0, f64::max);
        let smallest = sizes.fold(largest, f64::min);
        let unit = Unit::suiting(base, largest);
        let whole = samples.iter().all(|sample| is_whole(sample, &unit));
        let decimals = if whole { 0 } else { usual_decimals(largest, &unit) };
        Format { base, shared: (largest <= smallest * 10.0).then_some((unit, decimals)), seeds }
    }

    fn show(&self, sample: Option<Sample>) -> String {
        let Some(sample) = sample.map(denoised) else { return NOTHING.to_owned() };
        // A spread this small is only the rounding of the arithmetic.
        let reach = sample.interval().map(|interval| interval.half_width());
        let reach = reach.filter(|&reach| reach > sample.mean.abs() * 1e-10);
        let (unit, usual) = self.shared.clone().unwrap_or_else(|| {
            let size = if sample.mean == 0.0 { reach.unwrap_or(0.0) } else { sample.mean };
            let unit = Unit::suiting(self.base, size);
            let decimals = if is_whole(&sample, &unit) { 0 } else { usual_decimals(size, &unit) };
            (unit, decimals)
        });
        let values = [sample.mean].into_iter().chain(reach).map(|value| value / unit.size);
        let plain = |value: &f64| *value == 0.0 || (1e-5..1e12).contains(&value.abs());
        // Nothing but zero is written as zero.
        let needed = values.clone().filter(plain).map(|value| decimals(value, 1));
        let decimals = needed.fold(usual.min(7), usize::max);
        let digits = |value| if plain(&value) { fixed(value, decimals) } else { scientific(value) };
        let text = unit.after(&values.map(digits).collect::<Vec<_>>().join(" ± "));
        match sample.count {
            count if count < self.seeds => format!("{text} ({count} of {})", self.seeds),
            _ => text,
        }
    }
}

/// Values that cancel leave a mean that is only the rounding of their sum.
fn denoised(sample: Sample) -> Sample {
    let is_noise = sample.mean.abs() < sample.sd.unwrap_or(0.0) * 1e-10;
    Sample { mean: if is_noise { 0.0 } else { sample.mean }, ..sample }
}

/// Whether every run gave the same whole number of `unit`.
fn is_whole(sample: &Sample, unit: &Unit) -> bool {
    (sample.mean / unit.size).fract() == 0.0 && sample.sd.unwrap_or(0.0) == 0.0
}

/// The decimals that give `size` three digits, and a percentage its tenths.
fn usual_decimals(size: f64, unit: &Unit) -> usize {
    decimals(size / unit.size, 3).max(usize::from(unit.name == "%"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn column(base: &'static str, runs: &[[f64; 2]]) -> Vec<String> {
        let samples: Vec<_> = runs.iter().filter_map(|values| Sample::of(values)).collect();
        let format = Format::new(&samples, base, 2);
        samples.iter().map(|&sample| format.show(Some(sample))).collect()
    }

    /// Student's t at one degree of freedom is 12.706, so two values reach 6.353 times their distance.
    #[test]
    fn each_cell_keeps_its_digits() {
        assert_eq!(
            column("", &[[7e17, 9e17], [0.286, 0.288]]),
            ["8e17 ± 1.27e18", "0.287 ± 0.013"]
        );
        assert_eq!(column("", &[[0.1 + 0.2, -0.3]]), ["0 ± 4"]);
        assert_eq!(column("s", &[[60.0, 60.0], [0.0042, 0.0042]]), ["60 s", "4.20 ms"]);
        assert_eq!(
            column("s", &[[2.0601, 2.0603], [0.4, 0.42]]),
            ["2.060 ± 0.001 s", "0.41 ± 0.13 s"]
        );
    }

    proptest! {
        #![proptest_config(crate::report::seeded())]

        #[test]
        fn a_cell_is_within_a_twentieth_of_its_value_whatever_stands_beside_it(
            powers in prop::collection::vec(-30.0..30.0_f64, 1..5),
            spread in 0.0..1.0_f64,
        ) {
            let values: Vec<f64> = powers.iter().map(|power| 10_f64.powf(power * spread)).collect();
            let runs: Vec<_> = values.iter().map(|&value| [value; 2]).collect();
            for (cell, value) in column("", &runs).iter().zip(values) {
                let read: f64 = cell.replace(',', "").parse().unwrap();
                prop_assert!((read / value - 1.0).abs() <= 0.05, "{cell} for {value}");
            }
        }
    }
}
