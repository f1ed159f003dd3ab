//! A run that keeps its results, and its snapshots on the way, in a folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use edgetwin_agents::scenario::Scenario;
use edgetwin_runtime::{AgentId, Time};

use super::snapshot::Snapshots;
use super::{Outcome, Run, RunOptions, RunStatus, Summary};
use crate::files::{new_folder, read_json, stream_atomically, write_atomically};
use crate::sheet::inert_cell;
use crate::{Edgetwin, Error, Script, report, trace};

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
        let existed = out.is_some_and(Path::exists);
        let folder = new_folder(out, script.name())?;
        // The scenario is stored before any data is read, so that a run killed at any point can be resumed.
        write_atomically(&folder.join(SCENARIO), script.scenario.to_toml().as_bytes())?;
        let _lock = lock(&folder)?;
        let options = RunOptions { details: true, ..options.clone() };
        let run = Run::new(self, &script.scenario, &options).map_err(|problem| {
            let _ = fs::remove_file(folder.join(SCENARIO));
            if !existed {
                let _ = fs::remove_dir(&folder);
            }
            script.explain(problem)
        })?;
        run.production.warnings.iter().for_each(|warning| warn(warning));
        let outcome = finish_in(&folder, run, Snapshots::new(&folder, &script.scenario))?;
        Ok((folder, outcome))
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
                "{} holds no run; to go on with a sweep, repeat its command",
                folder.display()
            )));
        }
        let _lock = lock(folder)?;
        if folder.join(SUMMARY).exists() && Summary::read(folder)?.status != RunStatus::Interrupted
        {
            return Ok(None);
        }
        let script = self.load(folder.join(SCENARIO), &[] as &[&str])?;
        let options = RunOptions { details: true, ..options.clone() };
        let mut run = Run::new(self, &script.scenario, &options)
            .map_err(|problem| script.explain(problem))?;
        let mut snapshots = Snapshots::new(folder, &script.scenario);
        match snapshots.restore(&mut run.simulation)? {
            Some(why) => eprintln!("{why}, so the run is replayed from its stored scenario"),
            None if options.progress => {
                eprintln!("going on from {} of virtual time", run.simulation.now())
            }
            None => {}
        }
        finish_in(folder, run, snapshots).map(Some)
    }
}

impl Summary {
    /// Reads the `summary.json` of a run's folder.
    pub fn read(folder: &Path) -> Result<Summary, Error> {
        let path = folder.join(SUMMARY);
        let summary: Summary = read_json(&path)?;
        match summary.format {
            1 => Ok(summary),
            format => Err(Error::input(format!(
                "{} has format {format}, which needs a later edgetwin",
                path.display()
            ))),
        }
    }
}

/// Keeps a second process out of a folder that is in use.
fn lock(folder: &Path) -> Result<File, Error> {
    let path = folder.join(SCENARIO);
    let file = File::open(&path).map_err(Error::reading(&path))?;
    // Some cluster file systems have no locks, which is no reason to refuse the run.
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::input(format!("{} is in use by another run", folder.display())))
        }
        _ => Ok(file),
    }
}

/// The summary is written last, so a folder whose summary says that the run has ended is whole.
fn finish_in(folder: &Path, run: Run, mut snapshots: Snapshots) -> Result<Outcome, Error> {
    let scenario = run.scenario;
    let mut outcome = run.perform(Some(&mut snapshots));
    let (start, ended) = (Instant::now(), outcome.summary.status != RunStatus::Interrupted);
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
    let summary =
        serde_json::to_string_pretty(&outcome.summary).expect("a summary is plain data") + "\n";
    write_atomically(&folder.join(SUMMARY), summary.as_bytes()).map_err(advise)?;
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
        writer.serialize((at.secs(), inert_cell(&roster.name(agent)), inert_cell(name), value))?;
    }
    writer.flush()
}
