//! What some runs of a campaign exercised and found. Tallies of different runs can be merged.

use std::collections::BTreeMap;

use edgetwin_agents::scenario::FaultKind;
use serde::{Deserialize, Serialize};

use crate::Summary;

/// The sum of some runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// How many there were.
    pub runs: u64,
    /// How many of them did not complete.
    pub failures: u64,
    /// Those, by cause.
    pub causes: BTreeMap<String, Cause>,
    /// The messages and timers that they handled.
    pub events: u64,
    /// Their faults, by kind.
    pub faults: BTreeMap<FaultKind, Injected>,
    /// Their final metrics.
    pub metrics: BTreeMap<String, Extent>,
}

/// The runs that failed for one cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// How many did.
    pub failures: u64,
    /// The numbers of the first of them, counted from 0.
    pub first_runs: Vec<u64>,
}

/// The faults of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Injected {
    /// How many were scheduled.
    pub scheduled: u64,
    /// How many of them acted on anything.
    pub hit: u64,
}

/// The values that a metric took, over the runs that measured it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// How many runs did.
    pub runs: u64,
    /// The least value.
    pub least: f64,
    /// The greatest value.
    pub most: f64,
    /// The sum of the values.
    pub total: f64,
}

impl Tally {
    /// The tally of one run.
    pub(super) fn of(run: u64, summary: Summary, cause: Option<String>) -> Self {
        let mut faults = BTreeMap::<_, Injected>::new();
        for fault in &summary.faults {
            let injected = faults.entry(fault.kind).or_default();
            injected.scheduled += 1;
            injected.hit += u64::from(fault.hits > 0);
        }
        let extent = |value| Extent { runs: 1, least: value, most: value, total: value };
        Tally {
            runs: 1,
            failures: cause.is_some().into(),
            causes: cause
                .map(|cause| (cause, Cause { failures: 1, first_runs: vec![run] }))
                .into_iter()
                .collect(),
            events: summary.events,
            faults,
            metrics: summary
                .metrics
                .into_iter()
                .map(|(name, value)| (name, extent(value)))
                .collect(),
        }
    }

    /// Adds other runs, remembering the first `keep` failures of each cause.
    pub(super) fn merge(&mut self, other: Tally, keep: usize) {
        self.runs += other.runs;
        self.failures += other.failures;
        self.events += other.events;
        for (name, theirs) in other.causes {
            let cause = self.causes.entry(name).or_default();
            cause.failures += theirs.failures;
            cause.first_runs.extend(theirs.first_runs);
            cause.first_runs.sort_unstable();
            cause.first_runs.truncate(keep);
        }
        for (kind, theirs) in other.faults {
            let injected = self.faults.entry(kind).or_default();
            injected.scheduled += theirs.scheduled;
            injected.hit += theirs.hit;
        }
        for (name, theirs) in other.metrics {
            let join = |ours: &mut Extent| {
                ours.runs += theirs.runs;
                ours.total += theirs.total;
                ours.least = ours.least.min(theirs.least);
                ours.most = ours.most.max(theirs.most);
            };
            self.metrics.entry(name).and_modify(join).or_insert(theirs);
        }
    }
}
