//! What a sweep keeps of one run, in a file of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use edgetwin_agents::figure::{Point, Series};
use edgetwin_runtime::{Condition, Metric};
use serde::{Deserialize, Serialize};

use crate::files::{read_json, write_json};
use crate::report::thinned;
use crate::{Error, Outcome, RunStatus};

pub(super) const VIRTUAL_TIME: Metric = Metric::last("virtual_time_s", "When the run ended.");
pub(super) const EVENTS: Metric = Metric::last("events", "Messages and timers handled.");
pub(super) const TIME_TO_TARGET: Metric =
    Metric::last("time_to_target_s", "Virtual time until the target first held.");
pub(super) const ENERGY_TO_TARGET: Metric =
    Metric::last("energy_to_target_j", "Energy that devices had used when the target first held.");

const FORMAT: u32 = 1;
const CURVE_POINTS: usize = 150;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub seed: u64,
    pub status: RunStatus,
    pub reason: Option<String>,
    /// `None` if the run could not be built.
    pub digest: Option<String>,
    pub metrics: BTreeMap<String, f64>,
    /// Each logged metric against virtual time.
    pub curves: BTreeMap<String, Vec<Point>>,
    /// How many rows each of them had before thinning. The first release did not store this.
    pub logged_rows: Option<BTreeMap<String, usize>>,
}

impl Record {
    pub fn of(outcome: Outcome, target: Option<&Condition>) -> Self {
        let Outcome { summary, metrics: logged, .. } = outcome;
        let mut metrics = summary.metrics;
        let mut add = |metric: Metric, value: f64| metrics.insert(metric.name.to_owned(), value);
        add(VIRTUAL_TIME, summary.virtual_time_s);
        add(EVENTS, summary.events as f64);
        let curves = logged.values().filter_map(|(name, _)| {
            let rows = logged.series(name).filter(|row| row.value.is_finite());
            let curve = Series::line(name, rows.map(|row| (row.at.secs(), row.value)));
            (curve.points.len() > 1)
                .then(|| (name.to_owned(), thinned(curve, CURVE_POINTS).0.points))
        });
        let mut record = Record {
            format: FORMAT,
            seed: summary.seed,
            status: summary.status,
            reason: summary.reason,
            digest: Some(summary.digest),
            metrics,
            curves: curves.collect(),
            logged_rows: None,
        };
        record.time(target, &logged);
        record
    }

    /// The record of a run that could not be built.
    pub fn refused(seed: u64, reason: String) -> Self {
        Record {
            format: FORMAT,
            seed,
            status: RunStatus::Failed,
            reason: Some(reason),
            digest: None,
            metrics: BTreeMap::new(),
            curves: BTreeMap::new(),
            logged_rows: None,
        }
    }

    fn path(folder: &Path, run: usize) -> PathBuf {
        folder.join("records").join(format!("{run}.json"))
    }

    /// Whether `run` has a sound record. One that could not be built is tried again, since a
    /// file that could not be read may be readable now.
    pub fn is_done(folder: &Path, run: usize) -> bool {
        Self::read(folder, run)
            .is_ok_and(|record| record.format == FORMAT && record.digest.is_some())
    }

    pub fn read(folder: &Path, run: usize) -> Result<Self, Error> {
        read_json(&Self::path(folder, run))
    }

    pub fn write(&self, folder: &Path, run: usize) -> Result<(), Error> {
        write_json(&Self::path(folder, run), self)
    }
}
