//! How a run's metrics are presented, in a report or on the terminal.

use edgetwin_runtime::Metric;

use super::number::quantity;
use crate::Outcome;

/// The place of a family among those that others stand on, which come after a run's own subject.
/// Any other family has none, and so sorts first.
pub(super) fn supporting_rank(family: &str) -> Option<usize> {
    let supporting = ["federation", "ledger", "radio", "fleet", "devices"];
    supporting.iter().position(|name| name.eq_ignore_ascii_case(family))
}

/// The unit of a metric, as an [`Axis`](edgetwin_agents::figure::Axis) takes it.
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

/// The name and declaration of each metric that has a value, with that value in its unit.
pub(super) fn measured(outcome: &Outcome) -> impl Iterator<Item = (&str, Metric, String)> {
    const UNDECLARED: Metric = Metric::last("", "");
    outcome.metrics.values().map(|(name, value)| {
        let metric =
            outcome.declared.iter().find(|metric| metric.name == name).unwrap_or(&UNDECLARED);
        (name, *metric, quantity(value, unit_of(metric)))
    })
}

/// The run's headline metrics, most telling first, each with its value in its unit.
pub(crate) fn headlines(outcome: &Outcome) -> Vec<(Metric, String)> {
    let mut headlines: Vec<_> = measured(outcome)
        .filter_map(|(_, metric, value)| metric.headline.then_some((metric, value)))
        .collect();
    let order = headline_order(headlines.iter().map(|(metric, _)| metric));
    headlines.sort_by_key(|(metric, _)| order.iter().position(|name| *name == metric.name));
    headlines
}

/// The names of `metrics`, most telling first: each family's first, then each one's second, and so
/// on. Later families build on earlier ones, so they lead.
pub(crate) fn headline_order<'a>(metrics: impl Iterator<Item = &'a Metric>) -> Vec<&'static str> {
    let names: Vec<_> = metrics.map(|metric| metric.name).collect();
    let family = |name: &'static str| name.split('.').next();
    let mut ranked: Vec<_> = names.iter().copied().enumerate().collect();
    ranked.sort_by_key(|&(index, name)| {
        let rank = names[..index].iter().filter(|other| family(other) == family(name)).count();
        (rank, family(name).and_then(supporting_rank), std::cmp::Reverse(index))
    });
    ranked.into_iter().map(|(_, name)| name).collect()
}
