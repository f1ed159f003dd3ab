//! The `chaos` command.

use std::ops::Range;
use std::time::Instant;

use edgetwin_agents::scenario::FaultKind;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::{Campaign, Findings, Options, Tally, summary};
use crate::cli::Common;
use crate::files::new_folder;
use crate::terminal::{print, runs_bar};
use crate::{Edgetwin, Error, interrupt, slurm};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    common: Common,
    /// How many fault schedules to try
    #[arg(long, default_value_t = Options::default().runs, value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    runs: u64,
    /// Use only these kinds of fault, such as crash,partition
    #[arg(long, value_delimiter = ',', value_name = "KIND,...", value_parser = kind)]
    kinds: Vec<FaultKind>,
    /// Do more lasting harm than the scenario's families claim to survive
    #[arg(long)]
    beyond: bool,
    /// Hold every run to the scenario's `expect`
    #[arg(long)]
    expect: bool,
    /// Stop at the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Shrink and save this many failures of each cause
    #[arg(long, value_name = "N", default_value_t = Options::default().keep)]
    keep: usize,
    #[command(flatten)]
    slurm: slurm::Options,
}

fn kind(text: &str) -> Result<FaultKind, serde::de::value::Error> {
    FaultKind::deserialize(text.trim().to_lowercase().into_deserializer())
}

pub(crate) fn command(edgetwin: &Edgetwin, args: Args) -> Result<(), Error> {
    let Args { common, runs, kinds, beyond, expect, fail_fast, keep, slurm } = args;
    let script = common.choice.load(edgetwin)?;
    let is_task = slurm.task_folder().is_some();
    let threads = common.effort.options().threads.or(slurm.task_threads());
    let quiet = common.effort.quiet || is_task;
    let options = Options { runs, threads, kinds, beyond, expect, fail_fast, keep };
    let start = Instant::now();
    let campaign = Campaign::plan(edgetwin, &script.scenario, &options)
        .map_err(|problem| script.explain(problem))?;
    let folder = match slurm.task_folder() {
        Some(folder) => folder,
        None => new_folder(common.out.as_deref(), &format!("chaos-{}", script.name()))?,
    };
    if let Some(cause) = campaign.fails_already.as_ref().filter(|_| !interrupt::requested()) {
        eprintln!("warning: the scenario fails with no fault added ({cause})");
    }
    if !expect && !quiet && !script.scenario.header.expect.is_empty() {
        eprintln!("note: `expect` is not checked under added faults; --expect checks it");
    }

    let progress = runs_bar(!quiet, runs);
    let planned = Instant::now();
    let search = |share: Range<usize>| {
        let tally = campaign.search(share.start as u64..share.end as u64, &progress);
        if is_task && interrupt::requested() {
            return Err(Error::Interrupted(
                "the task was stopped, so its share will be redone".into(),
            ));
        }
        tally.map_err(|problem| script.explain(problem))
    };
    let Some(shares) =
        slurm::spread(&slurm, &folder, &script.scenario.to_toml(), runs as usize, search)?
    else {
        return Ok(());
    };
    let tally = join(shares, &options);
    let searched = Instant::now();
    let findings = Findings { shrunk: campaign.shrink(&tally, &progress), tally };
    progress.finish_and_clear();

    let seconds =
        [planned - start, searched - planned, searched.elapsed()].map(|span| span.as_secs_f64());
    summary::save(&script, &findings, seconds, &folder)?;
    if !quiet {
        summary::tell(&findings.tally, &campaign.declared, seconds[1]);
        print(format!("summary: {}", folder.join("summary.json").display()));
    }
    summary::verdict(&findings, &folder)
}

/// The tally is the same however the runs were shared out.
fn join(shares: Vec<Tally>, options: &Options) -> Tally {
    let mut tally = Tally::default();
    for share in shares {
        if !options.fail_fast || tally.failures == 0 {
            tally.merge(share, options.keep);
        }
    }
    // The last digits of a sum depend on its order.
    for extent in tally.metrics.values_mut() {
        extent.total = format!("{:.9e}", extent.total).parse().unwrap_or(extent.total);
    }
    tally
}
