//! The results for each update.

use super::{SECTION, left_out};
use crate::federation::recorder::{Recorder, Row};
use crate::federation::strategy::Fate;
use crate::figure::{Axis, Chart, Figure, Series};
use crate::scenario::{Cell, Results};

const COLUMNS: [&str; 9] =
    ["device", "round", "asked_s", "arrived_s", "samples", "steps", "loss", "staleness", "outcome"];

/// Writes `updates.csv`.
pub fn table(recorder: &Recorder, results: &mut Results) {
    match &recorder.rows {
        Some(rows) => results.table("updates.csv", &COLUMNS, rows.iter().map(cells)),
        None => left_out("updates.csv", results),
    }
}

fn cells(row: &Row) -> [Cell; COLUMNS.len()] {
    let came = row.outcome.as_ref().filter(|outcome| outcome.fate != Fate::Missed);
    let word = match row.outcome.as_ref().map(|outcome| outcome.fate) {
        Some(Fate::Applied) => "applied",
        Some(Fate::Missed) => "missed",
        Some(Fate::Surplus) => "surplus",
        Some(Fate::Stale) => "stale",
        Some(Fate::Rejected) => "rejected",
        Some(Fate::Unused) => "unused",
        Some(Fate::Superseded) => "superseded",
        None => "unsettled",
    };
    [
        row.device.into(),
        (row.version + 1).into(),
        row.asked.secs().into(),
        came.map(|outcome| (outcome.cost.began + outcome.cost.time()).secs()).into(),
        came.map(|outcome| outcome.samples).into(),
        came.map(|outcome| outcome.steps).into(),
        came.and_then(|outcome| outcome.loss).into(),
        came.map(|outcome| outcome.staleness).into(),
        word.into(),
    ]
}

/// Draws how stale the applied updates were, if any was.
pub fn draw_staleness(recorder: &Recorder, results: &mut Results) {
    if recorder.staleness.keys().all(|&staleness| staleness == 0) {
        return;
    }
    let all: u64 = recorder.staleness.values().sum();
    let mut so_far = 0;
    let points = recorder.staleness.iter().map(|(&staleness, count)| {
        so_far += count;
        (f64::from(staleness), so_far as f64 / all as f64)
    });
    let chart =
        Chart::new(Axis::new("Versions behind", ""), Axis::share("Updates").range(0.0, 1.0))
            .series(Series::step("updates applied", points));
    let caption = "The share of the applied updates that were at most this many versions behind.";
    results.figure(Figure::new(SECTION, "Staleness", chart).caption(caption));
}
