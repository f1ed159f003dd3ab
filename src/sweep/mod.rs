//! The `sweep` command: a grid of settings, each run under the same seeds, then compared.

mod analysis;
mod batch;
mod curves;
mod figures;
mod grid;
mod markdown;
mod plan;
mod record;
mod sheets;
mod tables;
mod workers;

use std::path::Path;

use self::analysis::Analysis;
use self::plan::Plan;
use self::record::Record;
use crate::cli::Common;
use crate::files::write_atomically;
use crate::terminal::print;
use crate::{Edgetwin, Error, slurm};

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
    slurm: slurm::Options,
}

pub(crate) fn command(edgetwin: &Edgetwin, args: Args) -> Result<(), Error> {
    let plan = Plan::new(edgetwin, &args)?;
    let folder = match args.slurm.task_folder() {
        Some(folder) => folder,
        None => plan.folder(args.common.out.as_deref())?,
    };
    let mut options = args.common.effort.options();
    options.threads = options.threads.or(args.slurm.task_threads());

    let done = (0..plan.runs()).filter(|&run| Record::is_done(&folder, run)).count();
    if options.progress && done > 0 && args.slurm.task_folder().is_none() {
        eprintln!("{done} of {} runs are already in {}", plan.runs(), folder.display());
    }
    if done < plan.runs() {
        let work = |runs| workers::run_missing(edgetwin, &plan, runs, &folder, &options);
        let advise = |error| match error {
            Error::Interrupted(what) => Error::Interrupted(format!(
                "{what}; repeat the command to finish {}",
                folder.display()
            )),
            error => error,
        };
        slurm::spread(&args.slurm, &folder, &plan.identity, plan.runs(), work).map_err(advise)?;
    }
    if args.slurm.task_folder().is_some() {
        return Ok(());
    }
    conclude(&plan, &folder, args.common.effort.quiet)
}

fn conclude(plan: &Plan, folder: &Path, quiet: bool) -> Result<(), Error> {
    let records = (0..plan.runs()).map(|run| Record::read(folder, run));
    let analysis = Analysis::new(plan, records.collect::<Result<_, _>>()?);
    let report = folder.join("report.html");
    write_atomically(&report, figures::page(&analysis).html().as_bytes())?;
    write_atomically(&folder.join("comparison.csv"), &sheets::comparison(&analysis))?;
    write_atomically(&folder.join(RUNS), &sheets::runs(&analysis))?;
    if !quiet {
        print(markdown::summary(&analysis));
        eprintln!("report: {}", report.display());
    }
    analysis.warnings().iter().for_each(|warning| crate::terminal::warn(warning));
    analysis.failures().map_or(Ok(()), |failures| Err(Error::Failed(failures)))
}
