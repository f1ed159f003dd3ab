//! The search for failures under seeded random faults.
//!
//! ```
//! use edgetwin::{Edgetwin, chaos};
//!
//! let edgetwin = Edgetwin::new();
//! let script = edgetwin.load("ledger", &["ledger.nodes=5"])?;
//! let findings = edgetwin.chaos(&script.scenario, &chaos::Options { runs: 20, ..Default::default() })?;
//! assert_eq!((findings.tally.runs, findings.tally.failures), (20, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoint;
mod command;
mod schedule;
mod shrink;
mod space;
mod summary;
mod tally;

use std::ops::Range;

use edgetwin_agents::scenario::{FaultKind, Hosts, Problem, Scenario};
use edgetwin_runtime::{Metric, Time, random};
use indicatif::ProgressBar;

pub(crate) use self::command::{Args, command};
use self::space::SearchSpace;
pub use self::tally::{Cause, Extent, Injected, Tally};
use crate::parallel::{in_order, thread_count};
use crate::{Edgetwin, Outcome, RunOptions, RunStatus, interrupt};

/// Each run has its own seed below this, short enough to type.
const SEEDS: u64 = 1_000_000_000;

/// How to search. The thread count changes no finding.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many schedules to try.
    pub runs: u64,
    /// How many threads to use; every core if `None`.
    pub threads: Option<usize>,
    /// The kinds of fault to use; all that the scenario tolerates if empty.
    pub kinds: Vec<FaultKind>,
    /// Whether to do more lasting harm than the families claim to survive.
    pub beyond: bool,
    /// Whether the scenario's `expect` must hold under the added faults too.
    pub expect: bool,
    /// Whether to stop at the first failure.
    pub fail_fast: bool,
    /// How many failures of each cause to shrink.
    pub keep: usize,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            runs: 1_000,
            threads: None,
            kinds: Vec::new(),
            beyond: false,
            expect: false,
            fail_fast: false,
            keep: 5,
        }
    }
}

impl Options {
    /// Whether a search that has found `tally` is to go no further.
    fn stops_at(&self, tally: &Tally) -> bool {
        self.fail_fast && tally.failures > 0
    }
}

/// What a search found.
pub struct Findings {
    /// All its runs in sum.
    pub tally: Tally,
    /// The first failures of each cause, made small.
    pub shrunk: Vec<Shrunk>,
}

/// A failure in its smallest known form.
#[derive(Clone)]
pub struct Shrunk {
    /// The number of the run that found it, counted from 0.
    pub run: u64,
    /// How many faults that run had.
    pub faults_before: usize,
    /// A scenario that fails for the same cause.
    pub scenario: Scenario,
    /// The short name of the cause.
    pub cause: String,
    /// What went wrong in that scenario.
    pub reason: String,
}

impl Edgetwin {
    /// Runs `scenario` under random fault schedules, on top of its own faults, and shrinks what fails.
    pub fn chaos(&self, scenario: &Scenario, options: &Options) -> Result<Findings, Problem> {
        let campaign = Campaign::prepare(self, scenario, options)?;
        let mut tally = Tally::default();
        campaign.search(0..options.runs, |one| {
            tally.merge(one, options.keep);
            !options.stops_at(&tally)
        })?;
        Ok(Findings { shrunk: campaign.shrink(&tally, &ProgressBar::hidden()), tally })
    }
}

/// A search in which run N depends only on the scenario, the options and N, so that any machine can do any runs.
struct Campaign<'a> {
    edgetwin: &'a Edgetwin,
    options: &'a Options,
    base: Scenario,
    space: SearchSpace,
    kinds: Vec<FaultKind>,
    /// The metrics of the families that take part.
    declared: Vec<Metric>,
    /// Why the scenario fails with no fault added, if it does.
    fails_already: Option<String>,
}

impl<'a> Campaign<'a> {
    /// Runs the scenario once as it is, to learn how long it lasts.
    fn prepare(
        edgetwin: &'a Edgetwin,
        scenario: &Scenario,
        options: &'a Options,
    ) -> Result<Self, Problem> {
        let mut base = scenario.clone();
        if !options.expect {
            base.header.expect.clear();
        }
        let built = edgetwin.build(&base)?;
        let plain = edgetwin
            .run(&base, &RunOptions { threads: options.threads, ..RunOptions::default() })?;
        let idle = if plain.summary.status == RunStatus::Stalled {
            built.cast.stop.patience
        } else {
            Time::ZERO
        };
        let space = SearchSpace::new(
            &built,
            Time::from_secs(plain.summary.virtual_time_s) - idle,
            options.beyond,
        );
        let kinds = schedule::kinds(&space, &options.kinds);
        if let Some(kind) = options.kinds.iter().find(|kind| !kinds.contains(kind)) {
            let problem = Problem::new(
                "",
                format!("no agent of this scenario is claimed to survive one more `{kind}` fault"),
            );
            return Err(problem.help("leave it out of --kinds"));
        }
        let declared = built.cast.metrics().to_vec();
        Ok(Campaign { edgetwin, options, base, space, kinds, declared, fails_already: plain.cause })
    }

    /// The scenario of a run: the base with its own seed and added faults.
    fn scenario(&self, run: u64) -> Scenario {
        let mut scenario = self.base.clone();
        let header = &mut scenario.header;
        header.faults.extend(schedule::draw(
            &self.space,
            &self.kinds,
            random::stream(header.seed, "chaos", run),
        ));
        header.seed = random::mix(header.seed, run) % SEEDS;
        scenario
    }

    /// Each run has one thread and one host, since the cores are better spent on other runs.
    fn perform(&self, scenario: &Scenario) -> Result<Outcome, Problem> {
        let mut scenario = scenario.clone();
        scenario.header.runtime.hosts = Hosts::Count(1);
        self.edgetwin
            .run(&scenario, &RunOptions { threads: Some(1), ..RunOptions::default() })?
            .within_memory()
    }

    /// Gives `take` the tally of each of these runs in turn, until it returns false or an interrupt comes.
    fn search(
        &self,
        runs: Range<u64>,
        mut take: impl FnMut(Tally) -> bool + Send,
    ) -> Result<(), Problem> {
        let attempt = |run| {
            let Outcome { summary, cause, .. } = self.perform(&self.scenario(run))?;
            Ok((summary.status != RunStatus::Interrupted).then(|| Tally::of(run, summary, cause)))
        };
        let mut ended = Ok(());
        in_order(runs, thread_count(self.options.threads), attempt, |result| match result {
            Ok(one) => one.is_some_and(&mut take),
            Err(problem) => {
                ended = Err(problem);
                false
            }
        });
        ended
    }

    /// The failures that `tally` has kept, as they were found.
    fn unshrunk(&self, tally: &Tally) -> Vec<Shrunk> {
        let as_found = |run: u64, cause: &String| {
            let scenario = self.scenario(run);
            let faults_before = scenario.header.faults.len();
            let reason = format!("{cause} (not shrunk)");
            Shrunk { run, faults_before, scenario, cause: cause.clone(), reason }
        };
        let causes = tally.causes.iter();
        let mut failures: Vec<_> = causes
            .flat_map(|(name, cause)| cause.first_runs.iter().map(move |run| as_found(*run, name)))
            .collect();
        failures.sort_by_key(|failure| failure.run);
        failures
    }

    /// After an interrupt, the failures come back as they were found.
    fn shrink(&self, tally: &Tally, progress: &ProgressBar) -> Vec<Shrunk> {
        let found = self.unshrunk(tally);
        let shrink_one = |place| {
            let mut failure = found[place as usize].clone();
            if !interrupt::requested()
                && let Ok(outcome) = self.perform(&failure.scenario)
                && outcome.cause.as_ref() == Some(&failure.cause)
            {
                let (scenario, outcome) = shrink::shrink(self, failure.scenario, outcome);
                failure.scenario = scenario;
                failure.reason = outcome.summary.reason.unwrap_or(failure.reason);
            }
            failure
        };
        let mut shrunk = Vec::new();
        in_order(0..found.len() as u64, thread_count(self.options.threads), shrink_one, |one| {
            shrunk.push(one);
            progress.set_message(format!("shrunk {} of {} failures", shrunk.len(), found.len()));
            true
        });
        shrunk
    }
}
