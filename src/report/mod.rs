//! A run's `report.html`, which holds nothing that depends on the machine.

mod draw;
pub(crate) mod number;
mod page;
mod timeline;

pub(crate) use draw::thin::thinned;
use edgetwin_agents::figure::{Axis, Chart, Content, Figure, Logged, Series, Table};
use edgetwin_agents::scenario::Scenario;
use edgetwin_runtime::Metric;
use number::{number, quantity};
use page::Tile;
pub(crate) use page::{Page, numeric_columns};

use crate::{Outcome, RunStatus};

const MOST_TILES: usize = 12;

pub(crate) fn render(scenario: &Scenario, outcome: &Outcome) -> String {
    let summary = &outcome.summary;
    let figures = outcome.figures.iter().filter_map(|figure| match &figure.content {
        Content::Logged(logged) => {
            Some(Figure { content: chart(logged, outcome)?.into(), ..figure.clone() })
        }
        _ => Some(figure.clone()),
    });
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by_key(|figure| support(&figure.section));
    let figures =
        figures.into_iter().chain(timeline::figures(outcome)).chain([metrics_table(outcome)]);
    let page = Page {
        kind: "run",
        title: scenario.header.name.clone().unwrap_or_default(),
        status: summary.status.to_string(),
        succeeded: summary.status == RunStatus::Completed,
        alerts: summary.reason.iter().chain(&summary.warnings).cloned().collect(),
        facts: vec![
            ("Virtual time", quantity(summary.virtual_time_s, "s")),
            ("Agents", number(summary.agents as f64)),
            ("Events", number(summary.events as f64)),
            ("Seed", summary.seed.to_string()),
            ("Digest", summary.digest.clone()),
        ],
        tiles: tiles(outcome),
        figures: figures.collect(),
        scenario: scenario.to_toml(),
    };
    page.html()
}

/// The place of a family among those that others stand on, which come after a run's own subject.
fn support(family: &str) -> Option<usize> {
    let supporting = ["federation", "ledger", "radio", "fleet", "devices"];
    supporting.iter().position(|name| name.eq_ignore_ascii_case(family))
}

/// The unit of a metric, as an [`Axis`] takes it.
pub(crate) fn unit_of(metric: &Metric) -> &'static str {
    const ENDINGS: [(&str, &str); 8] = [
        ("_s", "s"),
        ("_j", "J"),
        ("_w", "W"),
        ("_m", "m"),
        ("_hz", "Hz"),
        ("_db", "dB"),
        ("_bps", "bit/s"),
        ("bytes", "B"),
    ];
    let named = ENDINGS.iter().find(|(ending, _)| metric.name.ends_with(ending));
    let unit = named.filter(|_| !metric.name.ends_with("_per_s")).map_or("", |(_, unit)| unit);
    if metric.share { "%" } else { unit }
}

/// The run's metrics that have a value, each with that value in its unit.
fn measured(outcome: &Outcome) -> impl Iterator<Item = (Metric, String)> {
    outcome.metrics.values().map(|(name, value)| {
        let declared = outcome.declared.iter().find(|metric| metric.name == name);
        let metric = declared.copied().unwrap_or(Metric::last("", ""));
        (metric, quantity(value, unit_of(&metric)))
    })
}

/// The run's headline metrics, most telling first, each with its value in its unit.
pub(crate) fn headlines(outcome: &Outcome) -> Vec<(Metric, String)> {
    let mut headlines: Vec<_> = measured(outcome).filter(|(metric, _)| metric.headline).collect();
    let order = headline_order(headlines.iter().map(|(metric, _)| metric));
    headlines.sort_by_key(|(metric, _)| order.iter().position(|name| *name == metric.name));
    headlines
}

fn tiles(outcome: &Outcome) -> Vec<Tile> {
    let tiles = headlines(outcome).into_iter().take(MOST_TILES);
    tiles.map(|(Metric { name, about, .. }, value)| Tile { name, value, about }).collect()
}

/// The names of `metrics`, most telling first: each family's first, then each one's second, and so
/// on. Later families build on earlier ones, so they lead.
pub(crate) fn headline_order<'a>(metrics: impl Iterator<Item = &'a Metric>) -> Vec<&'static str> {
    let names: Vec<_> = metrics.map(|metric| metric.name).collect();
    let family = |name: &'static str| name.split('.').next();
    let mut ranked: Vec<_> = names.iter().copied().enumerate().collect();
    ranked.sort_by_key(|&(index, name)| {
        let rank = names[..index].iter().filter(|other| family(other) == family(name)).count();
        (rank, family(name).and_then(support), std::cmp::Reverse(index))
    });
    ranked.into_iter().map(|(_, name)| name).collect()
}

fn metrics_table(outcome: &Outcome) -> Figure {
    let rows = outcome.metrics.values().zip(measured(outcome));
    let table = rows.fold(Table::new(["Metric", "Value", "Meaning"]), |table, (named, shown)| {
        table.row([named.0, &shown.1, shown.0.about])
    });
    Figure::new("Metrics", "Final values", table)
}

/// The chart that `logged` asks for, unless the run has no rows for it.
fn chart(logged: &Logged, outcome: &Outcome) -> Option<Chart> {
    let mut chart = Chart::new(Axis::time(), logged.y.clone());
    for (metric, legend) in &logged.metrics {
        let points = outcome.metrics.series(metric).map(|row| (row.at.secs(), row.value));
        let series = Series::new(legend, logged.stroke, points);
        if !series.points.is_empty() {
            chart = chart.series(series);
        }
    }
    (!chart.series.is_empty()).then_some(chart)
}
