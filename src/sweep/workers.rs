//! A sweep's runs, side by side on this machine's cores.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::record::Record;
use super::setup::Setup;
use crate::parallel::{in_order, thread_count};
use crate::terminal::runs_bar;
use crate::{Edgetwin, Error, RunOptions, RunStatus, interrupt};

/// Carries out those of `runs` that `folder` has no record of.
pub(super) fn run_missing(
    edgetwin: &Edgetwin,
    setup: &Setup,
    runs: Range<usize>,
    folder: &Path,
    options: &RunOptions,
) -> Result<(), Error> {
    let missing: Vec<_> = runs.filter(|&run| !Record::is_done(folder, run)).collect();
    let count = missing.len() as u64;
    let bar = runs_bar(options.progress, count);
    bar.tick();

    // Runs side by side scale better than threads within one, which only take up spare cores.
    let threads = thread_count(options.threads);
    let workers = threads.min(missing.len()).max(1);
    let each = RunOptions { threads: Some(threads / workers), ..RunOptions::default() };
    let work = |index: u64| {
        let run = missing[index as usize];
        let record = (!interrupt::requested()).then(|| carry_out(edgetwin, setup, run, &each));
        let record = record.filter(|record| record.status != RunStatus::Interrupted);
        let record = record.ok_or_else(|| Error::unfinished("interrupted", folder))?;
        setup.manifest.origin.check()?;
        record.write(folder, run)?;
        bar.inc(1);
        Ok(())
    };
    let mut ended = Ok(());
    in_order(0..count, workers, work, |result| {
        ended = result;
        ended.is_ok()
    });
    bar.finish_and_clear();
    ended
}

fn carry_out(edgetwin: &Edgetwin, setup: &Setup, run: usize, options: &RunOptions) -> Record {
    let scenario = setup.scenario(run);
    let seed = scenario.header.seed;
    // The runtime catches an agent's panic, but not one in a family's set-up or last word.
    match catch_unwind(AssertUnwindSafe(|| edgetwin.run(&scenario, options)?.within_memory())) {
        Ok(Ok(outcome)) => Record::of(outcome, setup.target.as_ref()),
        Ok(Err(problem)) => Record::refused(seed, problem.to_string()),
        Err(_) => Record::refused(seed, "the run panicked outside its agents".to_owned()),
    }
}
