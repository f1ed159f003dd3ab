//! The `sweep` command: a grid of settings, each run under the same seeds, then compared.

mod analysis;
mod batch;
mod curves;
mod evaluations;
mod figures;
mod finished;
mod grid;
mod markdown;
mod record;
mod setup;
mod sheets;
mod tables;
mod target;
mod workers;

use std::path::Path;

use self::analysis::Analysis;
use self::record::Record;
use self::setup::Setup;
use crate::cli::Common;
use crate::files::{Claim, write_atomically};
use crate::slurm::Runs;
use crate::terminal::{print, print_aside};
use crate::{Edgetwin, Error, interrupt, slurm};

/// The file whose presence says that a sweep has ended, since it is written last.
const RUNS: &str = "runs.csv";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    common: Common,
    /// A setting and the values to try, such as federation.mode=sync,async; repeat it for a grid
    #[arg(long, value_name = "KEY=A,B,...")]
    vary: Vec<String>,
    /// How many seeds to run each setting under, counting up from the scenario's
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The metrics to show [default: the scenario's headline metrics]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    metric: Vec<String>,
    /// Measure the time and energy until this holds, such as "federation.accuracy >= 0.9"; a number alone is that accuracy
    #[arg(long, value_name = "CONDITION")]
    target: Option<String>,
    /// The value that the other values of its key are tested against [default: the first value of the first key]
    #[arg(long, value_name = "KEY=VALUE")]
    baseline: Option<String>,
    #[command(flatten)]
    pub slurm: slurm::Options,
}

pub(crate) fn command(edgetwin: &Edgetwin, args: Args) -> Result<(), Error> {
    let out = args.common.out.as_deref();
    let finished = out.filter(|out| has_ended(out));
    let mut setup = Setup::new(edgetwin, &args, finished.is_some())?;
    if let Some(folder) = args.slurm.task_folder() {
        return complete(edgetwin, &args, &setup, setup.manifest.share(&folder)?.folder());
    }
    let quiet = args.common.effort.quiet;
    if let Some(folder) = finished.filter(|folder| setup.manifest.confirm(folder).is_err()) {
        let _claim = Claim::again(folder, &setup.manifest.file_name())?;
        let records = finished::reopen(edgetwin, &args.common.choice, &mut setup, folder)?;
        return conclude(&setup, records, folder, quiet);
    }

    let claim =
        setup.manifest.claim(out, &format!("{}-sweep", setup.scripts[0].name()), has_ended)?;
    let folder = claim.folder();
    let work = || {
        complete(edgetwin, &args, &setup, folder)?;
        slurm::tidy(folder);
        conclude(&setup, read_records(&setup, folder)?, folder, quiet)
    };
    interrupt::watch(work, || Err(Error::unfinished("interrupted", folder)))
}

fn has_ended(folder: &Path) -> bool {
    folder.join(RUNS).exists()
}

/// Does the runs that `folder` has no record of, or in a Slurm task, its share of them.
fn complete(edgetwin: &Edgetwin, args: &Args, setup: &Setup, folder: &Path) -> Result<(), Error> {
    let mut options = args.common.effort.options();
    options.threads = options.threads.or(args.slurm.task_threads());
    let done = || (0..setup.runs()).filter(|&run| Record::is_done(folder, run)).count();
    if args.slurm.task_folder().is_none() {
        let done = done();
        if options.progress && done > 0 {
            eprintln!("{done} of {} runs are already in {}", setup.runs(), folder.display());
        }
        if done == setup.runs() {
            return Ok(());
        }
    }
    let runs = Runs { count: setup.runs(), folder, origin: &setup.manifest.origin, done: &done };
    let work = |share| workers::run_missing(edgetwin, setup, share, folder, &options);
    if slurm::spread(&args.slurm, &runs, work)?.is_some() {
        // A record that never comes is named when the records are read.
        (0..setup.runs()).all(|run| args.slurm.await_file(|| Record::read(folder, run).is_ok()));
    }
    Ok(())
}

fn read_records(setup: &Setup, folder: &Path) -> Result<Vec<Record>, Error> {
    (0..setup.runs()).map(|run| Record::read(folder, run)).collect()
}

fn conclude(setup: &Setup, records: Vec<Record>, folder: &Path, quiet: bool) -> Result<(), Error> {
    let analysis = Analysis::new(setup, records);
    let report = folder.join("report.html");
    write_atomically(&report, figures::page(&analysis).html().as_bytes())?;
    write_atomically(&folder.join("comparison.csv"), sheets::comparison(&analysis).as_bytes())?;
    if let Some(curves) = evaluations::sheet(&analysis) {
        write_atomically(&folder.join("curves.csv"), curves.as_bytes())?;
    }
    write_atomically(&folder.join(RUNS), sheets::runs(&analysis).as_bytes())?;
    if !quiet {
        print(markdown::summary(&analysis));
        print_aside(format!("report: {}", report.display()));
    }
    analysis.warnings().iter().for_each(|warning| crate::terminal::warn(warning));
    analysis.failures().map_or(Ok(()), |failures| Err(Error::Failed(failures)))
}
