//! A run that keeps its results, and its snapshots on the way, in a folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use edgetwin_agents::scenario::{Scenario, Sheet};
use edgetwin_runtime::{AgentId, Time};

use super::snapshot::Snapshots;
use super::{Outcome, Run, RunOptions, RunStatus, Summary};
use crate::files::{Claim, read_json, stream_atomically, write_atomically};
use crate::{Edgetwin, Error, Script, interrupt, report, trace};

const SCENARIO: &str = "scenario.toml";
const SUMMARY: &str = "summary.json";

impl Edgetwin {
    /// Runs `script` and writes its results to `out`, which must be new or empty; with none, to a
    /// new folder under `runs/`. Returns the folder too.
    pub fn run_into(
        &self,
        script: &Script,
        out: Option<&Path>,
        options: &RunOptions,
    ) -> Result<(PathBuf, Outcome), Error> {
        self.run_aloud(script, out, options, &mut |_| {})
    }

    /// [`Edgetwin::run_into`], which tells `warn` of each warning that is known before the run begins.
    pub(crate) fn run_aloud(
        &self,
        script: &Script,
        out: Option<&Path>,
        options: &RunOptions,
        warn: &mut dyn FnMut(&str),
    ) -> Result<(PathBuf, Outcome), Error> {
        let scenario = &script.scenario;
        // The scenario is stored before any data is read, so that a run killed at any point can be resumed.
        let claim = Claim::new(out, script.name(), SCENARIO, &scenario.to_toml())?;
        let folder = claim.folder();
        let snapshots = Snapshots::new(folder, scenario);
        let options = RunOptions { details: true, ..options.clone() };
        let run = interruptibly(folder, scenario, || Run::new(self, scenario, &options));
        let run =
            run.inspect_err(|_| claim.withdraw()).map_err(|problem| script.explain(problem))?;
        run.built.warnings.iter().for_each(|warning| warn(warning));
        let outcome = interruptibly(folder, scenario, || finish_in(folder, run, snapshots))?;
        Ok((folder.to_owned(), outcome))
    }

    /// Goes on with the run in `folder`, to the same results as if it had been left alone.
    /// Returns `None` if it has already ended.
    pub(crate) fn resume(
        &self,
        folder: &Path,
        options: &RunOptions,
    ) -> Result<Option<Outcome>, Error> {
        if folder.is_dir() && !folder.join(SCENARIO).exists() {
            return Err(Error::input(format!(
                "{} holds no run; to go on with a sweep or a fault search, repeat its command",
                folder.display()
            )));
        }
        let _claim = Claim::again(folder, SCENARIO)?;
        if folder.join(SUMMARY).exists() && Summary::read(folder)?.status != RunStatus::Interrupted
        {
            return Ok(None);
        }
        let script = self.load(folder.join(SCENARIO), &[] as &[&str])?;
        let options = RunOptions { details: true, ..options.clone() };
        let scenario = &script.scenario;
        let mut snapshots = Snapshots::new(folder, scenario);
        interruptibly(folder, scenario, || {
            let run = Run::new(self, scenario, &options);
            let mut run = run.map_err(|problem| script.explain(problem))?;
            match snapshots.restore(&mut run.simulation)? {
                Some(why) => eprintln!("{why}, so the run is replayed from its stored scenario"),
                None if options.progress => {
                    eprintln!("going on from {} of virtual time", run.simulation.now())
                }
                None => {}
            }
            finish_in(folder, run, snapshots).map(Some)
        })
    }
}

impl Summary {
    /// Reads the `summary.json` of a run's folder.
    pub fn read(folder: &Path) -> Result<Summary, Error> {
        let path = folder.join(SUMMARY);
        let summary: Summary = read_json(&path)?;
        match summary.format {
            1 => Ok(summary),
            format => Err(Error::later_format(&path, format)),
        }
    }

    fn write(&self, folder: &Path) -> Result<(), Error> {
        let text = serde_json::to_string_pretty(self).expect("a summary is plain data") + "\n";
        write_atomically(&folder.join(SUMMARY), text.as_bytes())
    }
}

/// Does a part of the run in `folder`. If an interrupt has to end the process in the middle of it,
/// the folder keeps its last snapshot and is marked as interrupted.
fn interruptibly<T>(folder: &Path, scenario: &Scenario, work: impl FnOnce() -> T) -> T {
    const REASON: &str = "interrupted in the middle of a long step";
    interrupt::watch(work, || {
        if !folder.join(SUMMARY).exists() {
            let summary = Summary {
                format: 1,
                status: RunStatus::Interrupted,
                reason: Some(format!("{REASON}, so nothing could be measured")),
                seed: scenario.header.seed,
                digest: String::new(),
                virtual_time_s: 0.0,
                events: 0,
                agents: 0,
                metrics: Default::default(),
                faults: Vec::new(),
                warnings: Vec::new(),
                timing: Default::default(),
            };
            summary.write(folder)?;
        }
        Err(Error::resumable(REASON, folder))
    })
}

/// The summary is written last, so a folder whose summary says that the run has ended is whole.
fn finish_in(folder: &Path, run: Run, mut snapshots: Snapshots) -> Result<Outcome, Error> {
    let scenario = run.scenario;
    let mut outcome = run.perform(Some(&mut snapshots));
    let start = Instant::now();
    let ended = outcome.summary.status != RunStatus::Interrupted;
    let advise = |error| {
        Error::Failed(format!(
            "{error}\nOnce there is room, `edgetwin resume {}` finishes the run",
            folder.display()
        ))
    };
    if ended {
        write_results(folder, scenario, &outcome).map_err(advise)?;
    }
    outcome.summary.timing.finish_s += start.elapsed().as_secs_f64();
    let _hold = interrupt::hold();
    outcome.summary.write(folder).map_err(advise)?;
    if ended {
        snapshots.discard();
    }
    Ok(outcome)
}

fn write_results(folder: &Path, scenario: &Scenario, outcome: &Outcome) -> Result<(), Error> {
    for (name, contents) in &outcome.files {
        stream_atomically(&folder.join(name), |out| contents.write_to(out))?;
    }
    stream_atomically(&folder.join("metrics.csv"), |out| write_metrics(outcome, out))?;
    if scenario.header.trace.is_some() {
        write_atomically(&folder.join("trace.json"), &trace::perfetto(scenario, outcome))?;
    }
    write_atomically(&folder.join("report.html"), report::render(scenario, outcome).as_bytes())
}

/// Every logged record, and then the final value of each metric that has none.
fn write_metrics(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let Outcome { metrics, roster, summary, .. } = outcome;
    let mut rows = metrics.rows().to_vec();
    rows.sort_by_key(|row| row.at);
    let logged = rows.iter().map(|row| (row.at, row.agent, metrics.name(row), row.value));
    let unlogged = metrics.values().filter(|(name, _)| metrics.series(name).next().is_none());
    let end = Time::from_secs(summary.virtual_time_s);
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(["time_s", "agent", "metric", "value"])?;
    for (at, agent, name, value) in
        logged.chain(unlogged.map(|(name, value)| (end, AgentId::SUPERVISOR, name, value)))
    {
        writer.serialize((
            at.secs(),
            Sheet::inert(&roster.name(agent)),
            Sheet::inert(name),
            value,
        ))?;
    }
    writer.flush()
}
