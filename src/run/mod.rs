//! One run of a scenario, from building its cast to its outcome.

mod ending;
mod folder;
mod outcome;
mod progress;
mod snapshot;

use std::cell::Cell;
use std::time::Instant;

use edgetwin_agents::scenario::{Problem, Production, Results, Scenario};
use edgetwin_runtime::{Options, Simulation, Status};
pub use outcome::{FaultSummary, Outcome, RunStatus, Summary, Timing};

use self::progress::Progress;
use self::snapshot::Snapshots;
use crate::parallel::thread_count;
use crate::store::Loader;
use crate::{Edgetwin, interrupt};

/// How to carry out a run. Nothing here changes its digest.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// How many threads to use; every core if `None`.
    pub threads: Option<usize>,
    /// Whether to make the figures, files and timeline, and to find what led to a broken invariant.
    pub details: bool,
    /// Whether to show a progress bar when stderr is a terminal.
    pub progress: bool,
}

/// A run that has been built and has yet to end.
struct Run<'a> {
    edgetwin: &'a Edgetwin,
    scenario: &'a Scenario,
    options: &'a RunOptions,
    simulation: Simulation,
    /// What is left of the production once the simulation has its cast.
    production: Production,
    declared: Vec<edgetwin_runtime::Metric>,
    progress: Progress,
    timing: Timing,
}

impl Edgetwin {
    /// Builds `scenario` without running it, which finds every problem that its settings and data have.
    pub fn produce(&self, scenario: &Scenario) -> Result<Production, Problem> {
        self.registry.produce(scenario, &self.loader(), false)
    }

    /// Runs `scenario` in memory.
    pub fn run(&self, scenario: &Scenario, options: &RunOptions) -> Result<Outcome, Problem> {
        Ok(Run::new(self, scenario, options)?.perform(None))
    }

    fn loader(&self) -> Loader<'_> {
        Loader { cache: &self.cache, spent: Cell::default() }
    }
}

impl<'a> Run<'a> {
    fn new(
        edgetwin: &'a Edgetwin,
        scenario: &'a Scenario,
        options: &'a RunOptions,
    ) -> Result<Self, Problem> {
        let (start, loader) = (Instant::now(), edgetwin.loader());
        let mut production = edgetwin.registry.produce(scenario, &loader, options.details)?;
        let progress = Progress::new(&production, options.progress);
        let cast = std::mem::take(&mut production.cast);
        let declared = cast.metrics().to_vec();
        let (threads, placement) =
            (thread_count(options.threads), scenario.header.runtime.hosts.into());
        let trace = production.trace.take().filter(|_| options.details);
        let simulation =
            Simulation::new(cast, Options { threads, placement, timeline: options.details, trace });
        let load_s = loader.spent.get().as_secs_f64();
        let timing =
            Timing { load_s, setup_s: start.elapsed().as_secs_f64() - load_s, ..Timing::default() };
        Ok(Run { edgetwin, scenario, options, simulation, production, declared, progress, timing })
    }

    /// Runs until the end or an interrupt, taking snapshots on the way.
    fn perform(mut self, mut snapshots: Option<&mut Snapshots>) -> Outcome {
        let start = Instant::now();
        let status = loop {
            let pause = snapshots.as_ref().map(|snapshots| snapshots.due());
            let mut progress = self.progress.clone();
            let status = self.simulation.run_while(move |pulse| {
                progress.show(pulse);
                !interrupt::requested() && pause.is_none_or(|pause| Instant::now() < pause)
            });
            let interrupted = interrupt::requested();
            if let (None, Some(snapshots)) = (&status, &mut snapshots) {
                snapshots.take(&self.simulation);
            }
            if status.is_some() || interrupted {
                break status;
            }
        };
        self.progress.clear();
        self.timing.simulate_s = start.elapsed().as_secs_f64();
        self.timing.busy_s = self.timing.simulate_s + self.simulation.pooled_s();
        self.conclude(status)
    }

    /// `status` is `None` after an interrupt, when the families are not asked for their results.
    fn conclude(mut self, status: Option<Status>) -> Outcome {
        let start = Instant::now();
        let finishers = if status.is_some() {
            std::mem::take(&mut self.production.finishers)
        } else {
            Vec::new()
        };
        let mut results = Results::gather(&self.simulation, finishers, self.options.details);
        results.warnings.splice(..0, self.production.warnings.iter().cloned());
        let failure = results.failure.take();
        let mut outcome = Outcome::new(
            self.scenario,
            &mut self.simulation,
            results,
            std::mem::take(&mut self.declared),
        );
        if let Some(ending) = self.ending(status, failure, &outcome) {
            outcome.summary.status = ending.status;
            outcome.summary.reason = Some(ending.reason);
            outcome.cause = Some(ending.cause);
        }
        outcome.summary.timing = Timing { finish_s: start.elapsed().as_secs_f64(), ..self.timing };
        outcome
    }
}
