//! The statistics of a finished sweep.
//!
//! Every run that measured a metric counts towards it, however the run ended: leaving out the runs
//! that missed an expectation would flatter the rest.

use std::collections::{BTreeMap, BTreeSet};

use edgetwin_learn::metrics::{Sample, TTest};
use edgetwin_runtime::Metric;

use super::evaluations;
use super::record::{ENERGY_TO_TARGET, Record, TIME_TO_TARGET, VIRTUAL_TIME};
use super::setup::Setup;
use crate::RunStatus;
use crate::report::headline_order;

const MOST_HEADLINES: usize = 4;
const FAILURES_SHOWN: usize = 5;
const WARNINGS_SHOWN: usize = 12;
/// How many of the settings that gave a warning are named beside it.
const SETTINGS_NAMED: usize = 3;
const UNRECORDED: &str =
    "an earlier version recorded them without their warnings; another --out runs them again";

pub(super) struct Analysis<'a> {
    pub setup: &'a Setup,
    records: Vec<Record>,
    /// The metrics that tables and figures show.
    pub shown: Vec<Metric>,
}

/// One metric of a setting against its baseline. A test is `None` where the data cannot define it.
pub(super) struct Contrast {
    /// The mean difference under the seeds for which both have a value.
    pub difference: Option<Sample>,
    pub paired: Option<TTest>,
    pub welch: Option<TTest>,
}

impl<'a> Analysis<'a> {
    pub fn new(setup: &'a Setup, records: Vec<Record>) -> Self {
        let mut shown = setup.chosen.clone();
        if shown.is_empty() {
            let names = names_in(&records);
            let metrics = Metric::expand(&setup.metrics, &names);
            let measured = |metric: &&Metric| names.contains(metric.name);
            let headlines = metrics.iter().filter(|metric| metric.headline).filter(measured);
            let order = headline_order(headlines).into_iter().take(MOST_HEADLINES);
            shown
                .extend(order.filter_map(|name| metrics.iter().find(|metric| metric.name == name)));
            if let Some(target) = &setup.target {
                let is_target = |metric: &&Metric| metric.name == target.metric;
                if !shown.iter().any(|metric| is_target(&metric)) {
                    shown.extend(metrics.iter().filter(measured).find(is_target));
                }
                shown.push(TIME_TO_TARGET);
                shown.extend(Some(&ENERGY_TO_TARGET).filter(measured));
            } else {
                shown.push(VIRTUAL_TIME);
            }
        }
        Analysis { setup, records, shown }
    }

    pub fn settings(&self) -> std::ops::Range<usize> {
        0..self.setup.scripts.len()
    }

    /// The runs of a setting, in order of seed.
    pub fn runs(&self, setting: usize) -> impl Iterator<Item = &Record> + Clone {
        (0..self.setup.seeds).map(move |repeat| &self.records[self.setup.run(setting, repeat)])
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The name of every metric that any run has.
    pub fn measured(&self) -> BTreeSet<&str> {
        names_in(&self.records)
    }

    fn values(&self, setting: usize, metric: &str) -> Vec<f64> {
        self.runs(setting).filter_map(|run| run.metrics.get(metric).copied()).collect()
    }

    pub fn sample(&self, setting: usize, metric: &str) -> Option<Sample> {
        Sample::of(&self.values(setting, metric))
    }

    /// `None` for a setting that is itself a baseline.
    pub fn contrast(&self, setting: usize, metric: &str) -> Option<Contrast> {
        let baseline = self.setup.grid.baseline(setting)?;
        let pairs = self.runs(setting).zip(self.runs(baseline));
        let pairs =
            pairs.filter_map(|(a, b)| Some((*a.metrics.get(metric)?, *b.metrics.get(metric)?)));
        let (ours, theirs): (Vec<_>, Vec<_>) = pairs.clone().unzip();
        Some(Contrast {
            difference: Sample::of(&pairs.map(|(a, b)| a - b).collect::<Vec<_>>()),
            paired: TTest::paired(&ours, &theirs),
            welch: TTest::welch(&self.values(setting, metric), &self.values(baseline, metric)),
        })
    }

    pub fn completed(&self, setting: usize) -> usize {
        self.runs(setting).filter(|run| run.status == RunStatus::Completed).count()
    }

    /// What the runs warned of, the commonest first, each with the runs that did.
    pub fn warnings(&self) -> Vec<String> {
        let mut givers = BTreeMap::<&str, Vec<usize>>::new();
        for setting in self.settings() {
            for run in self.runs(setting) {
                let texts: BTreeSet<_> = match &run.warnings {
                    Some(warnings) => warnings.iter().map(String::as_str).collect(),
                    None => [UNRECORDED].into(),
                };
                texts.into_iter().for_each(|text| givers.entry(text).or_default().push(setting));
            }
        }
        let mut givers = Vec::from_iter(givers);
        givers.sort_by_key(|(_, runs)| std::cmp::Reverse(runs.len()));
        let more = givers.len().saturating_sub(WARNINGS_SHOWN);
        let lines = givers.into_iter().take(WARNINGS_SHOWN).map(|(text, runs)| {
            format!("{} of {} runs{}: {text}", runs.len(), self.records.len(), self.whose(runs))
        });
        let more = (more > 0).then(|| format!("runs.csv has {more} more warnings"));
        let own = self.unmeasured_target().into_iter().chain(evaluations::shortfall(&self.records));
        own.chain(lines).chain(more).collect()
    }

    fn unmeasured_target(&self) -> Option<String> {
        let metric = self.setup.target.as_ref()?.metric.as_str();
        (!self.measured().contains(metric))
            .then(|| format!("no run measured `{metric}`, so none could reach the target"))
    }

    /// The settings of some runs in brackets, unless they are all the settings.
    fn whose(&self, mut settings: Vec<usize>) -> String {
        settings.dedup();
        if settings.len() == self.settings().len() {
            return String::new();
        }
        let name = |&setting| self.setup.grid.overrides(setting).collect::<Vec<_>>().join(" ");
        let mut names: Vec<_> = settings.iter().take(SETTINGS_NAMED).map(name).collect();
        if settings.len() > SETTINGS_NAMED {
            names.push(format!("and {} more", settings.len() - SETTINGS_NAMED));
        }
        format!(" ({})", names.join("; "))
    }

    /// How many runs did not complete, and the first few reasons.
    pub fn failures(&self) -> Option<String> {
        let runs =
            self.settings().flat_map(|setting| self.runs(setting).map(move |run| (setting, run)));
        let failed: Vec<_> = runs.filter(|(_, run)| run.status != RunStatus::Completed).collect();
        let reasons = failed.iter().take(FAILURES_SHOWN).map(|&(setting, run)| {
            let which: Vec<_> =
                self.setup.grid.overrides(setting).chain([format!("seed={}", run.seed)]).collect();
            let reason = run.reason.as_deref().and_then(|reason| reason.lines().next());
            format!("\n  {} {}: {}", which.join(" "), run.status, reason.unwrap_or_default())
        });
        let count = failed.len();
        let all = self.records.len();
        let reasons = reasons.collect::<String>();
        (count > 0).then(|| {
            format!("{count} of {all} runs did not complete; runs.csv has each reason{reasons}")
        })
    }
}

fn names_in(records: &[Record]) -> BTreeSet<&str> {
    records.iter().flat_map(|record| record.metrics.keys()).map(String::as_str).collect()
}
