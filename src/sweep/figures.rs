//! A sweep's `report.html`.

use edgetwin_agents::figure::{Axis, Bars, Chart, Figure, Series};
use edgetwin_runtime::{Fold, Metric};

use super::analysis::Analysis;
use super::curves::{self, estimate};
use super::grid::Dimension;
use super::record::Record;
use super::tables;
use crate::report::number::number;
use crate::report::{Page, far_apart, unflattened, unit_of};

/// How many settings a caption names.
const SETTINGS_NAMED: usize = 8;

pub(super) fn page(analysis: &Analysis) -> Page {
    let setup = analysis.setup;
    let failures = analysis.failures();
    let table = |title, table, caption: String| {
        Figure::new("Results", title, table).caption(caption.replace('`', ""))
    };
    let means = table("Final values", tables::means(analysis), tables::means_caption(analysis));
    let others = "metrics; runs.csv has them all, and --metric chooses others";
    let mut figures = vec![means.showing(analysis.shown.len(), analysis.measured().len(), others)];
    figures.extend(analysis.shown.iter().flat_map(|metric| over_time(analysis, metric)));
    figures.extend(analysis.shown.iter().filter_map(|metric| by_setting(analysis, metric)));
    figures.extend(tables::tests(analysis, &analysis.shown).map(|tests| Figure {
        section: "Tests".to_owned(),
        ..table("Against the baseline", tests, tables::tests_caption(analysis))
    }));
    let counts =
        [("Settings", setup.scripts.len()), ("Seeds", setup.seeds), ("Runs", setup.runs())];
    Page {
        kind: "sweep",
        title: setup.scripts[0].name().to_owned(),
        status: if failures.is_none() { "completed" } else { "some runs failed" }.to_owned(),
        succeeded: failures.is_none(),
        alerts: failures.into_iter().chain(analysis.warnings()).collect(),
        facts: counts.map(|(name, count)| (name, number(count as f64))).into(),
        tiles: Vec::new(),
        duration_s: latest_end_s(analysis.records().iter()),
        figures,
        scenario: format!(
            "# The first setting, under the first seed.\n{}",
            setup.scenario(0).to_toml()
        ),
    }
}

fn axis(metric: &Metric) -> Axis {
    Axis::new(metric.name, unit_of(metric))
}

fn latest_end_s<'a>(runs: impl Iterator<Item = &'a Record>) -> f64 {
    runs.map(Record::end_s).fold(0.0, f64::max)
}

/// A setting's name in a legend, leaving out one dimension if asked.
fn legend(analysis: &Analysis, setting: usize, without: Option<usize>) -> String {
    let label = analysis.setup.grid.label(setting, without);
    if label.is_empty() { "mean".to_owned() } else { label }
}

/// Adds to a caption the settings in which only some runs count, each with how many.
fn with_shortfalls(figure: Figure, analysis: &Analysis, counts: &[(usize, usize)]) -> Figure {
    if counts.is_empty() {
        return figure;
    }
    let seeds = analysis.setup.seeds;
    let named = counts.iter().take(SETTINGS_NAMED).map(|&(setting, count)| {
        match analysis.setup.grid.label(setting, None).as_str() {
            "" => format!("{count} of {seeds}"),
            label => format!("{count} of {seeds} for {label}"),
        }
    });
    let more = counts.len().saturating_sub(SETTINGS_NAMED);
    let more = (more > 0).then(|| format!("and fewer than all in {more} more settings"));
    let list = named.chain(more).collect::<Vec<_>>().join("; ");
    figure.note(format!("Runs with no value are left out, which leaves {list}."))
}

/// Final values: as curves along a key whose values are numbers, or else as bars.
fn by_setting(analysis: &Analysis, metric: &Metric) -> Option<Figure> {
    let grid = &analysis.setup.grid;
    let value = |setting| estimate(analysis.sample(setting, metric.name));
    analysis.settings().find_map(|setting| analysis.sample(setting, metric.name))?;
    let mut dimensions = grid.dimensions.iter().enumerate();
    let (figure, intervals) = match dimensions.find_map(|(at, it)| Some((at, number_line(it)?))) {
        Some((along, (x, places))) => {
            let mut chart = Chart::new(x, axis(metric));
            for first in analysis.settings().filter(|&setting| grid.choice(setting, along) == 0) {
                let values = places.iter().map(|&(choice, x)| {
                    let (mean, interval) = value(grid.with_choice(first, along, choice));
                    ((x, mean), interval)
                });
                let (points, band): (Vec<_>, Vec<_>) = values.unzip();
                let name = legend(analysis, first, Some(along));
                chart = chart.series(Series::line(name, points).band(band));
            }
            chart.y.log = needs_log(analysis, metric);
            (Figure::new("By setting", metric.name, chart), "bands")
        }
        None => {
            let labels = analysis.settings().map(|setting| legend(analysis, setting, None));
            let (means, intervals): (Vec<_>, Vec<_>) = analysis.settings().map(value).unzip();
            let bars = Bars::new(Axis { log: needs_log(analysis, metric), ..axis(metric) }, labels);
            let bars = bars.series("mean", means).intervals(intervals).coloured();
            (Figure::new("By setting", metric.name, bars), "whiskers")
        }
    };
    let mut figure = figure.caption(metric.about.replace('`', ""));
    if analysis.setup.seeds > 1 {
        figure = figure.note(format!("Means over the seeds; {intervals} are their 95% intervals."));
    }
    Some(with_shortfalls(figure, analysis, &tables::shortfalls(analysis, metric)))
}

/// Whether the largest final value would hide the others on a linear axis.
fn needs_log(analysis: &Analysis, metric: &Metric) -> bool {
    let samples = analysis.settings().filter_map(|setting| analysis.sample(setting, metric.name));
    !metric.share && far_apart(samples.map(|sample| sample.mean).filter(|&mean| mean != 0.0))
}

/// An axis for three or more numbers with one unit, and each choice's place on it, from the left.
fn number_line(dimension: &Dimension) -> Option<(Axis, Vec<(usize, f64)>)> {
    let unit = dimension.values[0].split_once(' ').map_or("", |(_, unit)| unit);
    let places = dimension.values.iter().enumerate().map(|(choice, value)| {
        Some((choice, value.strip_suffix(unit)?.trim().parse::<f64>().ok()?))
    });
    let mut places = places.collect::<Option<Vec<_>>>().filter(|places| places.len() >= 3)?;
    places.sort_by(|a, b| a.1.total_cmp(&b.1));
    let log = far_apart(places.iter().map(|place| place.1));
    Some((Axis { log, ..Axis::new(&dimension.key, unit) }, places))
}

fn over_time(analysis: &Analysis, metric: &Metric) -> Vec<Figure> {
    if !analysis.records().iter().any(|run| curves::has_course(run, metric)) {
        return Vec::new();
    }
    let mut chart = Chart::new(Axis::time(), axis(metric));
    let mut shortfalls = Vec::new();
    for setting in analysis.settings() {
        let runs: Vec<_> = analysis.runs(setting).collect();
        let (series, count) = curves::mean(&runs, metric);
        chart = chart.series(Series { name: legend(analysis, setting, None), ..series });
        shortfalls.extend((count < runs.len()).then_some((setting, count)));
    }
    // A setting that runs far longer than another would press that one against the axis.
    let ends = analysis.settings().map(|setting| latest_end_s(analysis.runs(setting)));
    if far_apart(ends.clone().filter(|&end_s| end_s > 0.0)) {
        let times = chart.series.iter().flat_map(|series| &series.points).map(|point| point.0);
        let first_s = times.filter(|&time_s| time_s > 0.0).fold(f64::MAX, f64::min);
        chart.x = Axis::time().log().range(first_s, ends.fold(0.0, f64::max));
    }
    let caption = match (metric.fold, analysis.setup.seeds) {
        (Fold::Mean, _) => {
            "Means over short windows of all runs, shaded from the least to the greatest measurement."
        }
        (_, 1) => "Long curves keep only some points, with their extremes.",
        _ => {
            "Means over the seeds with 95% bands; a run that has ended or fallen silent keeps its last value. \
            Long curves keep only some points, with their extremes."
        }
    };
    let closer = dwarfed(&chart)
        .filter(|_| metric.fold == Fold::Last)
        .map(|chart| (format!("{}, without the largest", metric.name), chart));
    let charts = [(metric.name.to_owned(), chart)].into_iter().chain(closer);
    let figures = charts.map(|(title, chart)| {
        let shown = chart.series.len();
        let figure = Figure::new("Over time", title, unflattened(chart)).caption(caption);
        let figure = figure.showing(shown, analysis.settings().len(), "settings");
        with_shortfalls(figure, analysis, &shortfalls)
    });
    figures.collect()
}

/// `chart` without the series that are a hundred times the size of all the rest, if it has such.
fn dwarfed(chart: &Chart) -> Option<Chart> {
    let peak =
        |series: &Series| series.points.iter().map(|point| point.1.abs()).fold(0.0, f64::max);
    let mut peaks: Vec<_> = chart.series.iter().map(peak).filter(|&peak| peak > 0.0).collect();
    peaks.sort_by(f64::total_cmp);
    let greatest = peaks.windows(2).find(|pair| pair[1] > 100.0 * pair[0])?[0];
    let mut rest = chart.clone();
    rest.series.retain(|series| peak(series) <= greatest);
    Some(rest)
}
