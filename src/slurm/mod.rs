//! Numbered runs spread over a Slurm job array.
//!
//! Each task is this same command line, started again on a node. It finds its share of the runs
//! from its array index, and leaves its result in the shared folder for the submitter to merge.

mod array;
mod client;
mod job;
mod submitter;

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::job::Job;
use crate::Error;
use crate::files::{read_json, write_json};
use crate::origin::Origin;

/// The folder of the tasks' logs, within the results folder.
const LOGS: &str = "slurm";
/// The folder of the tasks' results, within the results folder.
const SHARES: &str = "slurm/shares";
/// Tells a task the results folder.
const FOLDER_VARIABLE: &str = "EDGETWIN_SLURM_TASK";
/// Tells a task how many tasks share the runs.
const TASKS_VARIABLE: &str = "EDGETWIN_SLURM_TASKS";
/// How often the submitter looks for results.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long a node's file may take to appear. By default NFS caches a folder for up to a minute.
const FILE_DELAY: Duration = Duration::from_secs(90);

/// The Slurm options of `sweep` and `chaos`.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Slurm")]
pub(crate) struct Options {
    /// Run as a Slurm job array and merge the results; the nodes must share the results folder
    #[arg(long)]
    slurm: bool,
    /// Options for sbatch, such as --sbatch "--partition=short --time=10"
    #[arg(long, value_name = "OPTIONS", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The most tasks in the array
    #[arg(long, value_name = "N", requires = "slurm", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    tasks: u16,
    /// The arguments that these options came among, which each task repeats.
    #[arg(skip)]
    pub arguments: Vec<OsString>,
}

impl Options {
    /// The results folder, if this process is a task of an array. Its submitter has made it.
    pub fn task_folder(&self) -> Option<PathBuf> {
        env::var_os(FOLDER_VARIABLE).filter(|_| self.slurm).map(PathBuf::from)
    }

    /// The CPUs that Slurm gave this process, if it is a task of an array.
    pub fn task_threads(&self) -> Option<usize> {
        self.task_folder()?;
        number_in("SLURM_CPUS_ON_NODE")
    }

    /// With `--slurm`, waits until a file that a task has written `is_here`. Says whether it is.
    pub fn await_file(&self, is_here: impl Fn() -> bool) -> bool {
        !self.slurm || await_file(is_here)
    }
}

/// Runs numbered from 0, whose results go to one folder.
pub(crate) struct Runs<'a> {
    pub count: usize,
    pub folder: &'a Path,
    pub origin: &'a Origin,
    /// Counts those whose results are in the folder, whether or not their task has finished.
    pub done: &'a (dyn Fn() -> usize + Sync),
}

impl Runs<'_> {
    fn share(&self, task: usize, tasks: usize) -> Range<usize> {
        self.count * task / tasks..self.count * (task + 1) / tasks
    }

    fn result(&self, task: usize, tasks: usize) -> PathBuf {
        self.folder.join(SHARES).join(format!("{task}-of-{tasks}.json"))
    }

    fn tasks_left(&self, tasks: usize) -> Vec<usize> {
        (0..tasks).filter(|&task| !self.result(task, tasks).exists()).collect()
    }
}

/// Has `work` do the runs: here and all at once, or with `--slurm` a share in each task.
/// Returns the results of the shares in order, or `None` in a task, which stores its own.
pub(crate) fn spread<T: Serialize + DeserializeOwned>(
    options: &Options,
    runs: &Runs,
    work: impl FnOnce(Range<usize>) -> Result<T, Error>,
) -> Result<Option<Vec<T>>, Error> {
    if !options.slurm {
        // The folder may have been brought to a machine that has no Slurm to ask.
        if let Ok(Some(Job { id, .. })) = Job::live_in(runs.folder) {
            return Err(Error::input(format!(
                "{} is in use by Slurm job {id}; add --slurm to wait for it, or `scancel {id}`",
                runs.folder.display()
            )));
        }
        return Ok(Some(vec![work(0..runs.count)?]));
    }
    if options.task_folder().is_some() {
        let place = number_in("SLURM_ARRAY_TASK_ID").zip(number_in(TASKS_VARIABLE));
        let (task, tasks) = place.filter(|(task, tasks)| task < tasks).ok_or_else(|| {
            Error::input(format!("{FOLDER_VARIABLE} is set, but this is no task of an array"))
        })?;
        let share = work(runs.share(task, tasks))?;
        return write_json(&runs.result(task, tasks), &share).map(|()| None);
    }
    let tasks = submitter::supervise(options, runs)?;
    let results = (0..tasks).map(|task| read_json(&runs.result(task, tasks)));
    results.collect::<Result<_, _>>().map(Some)
}

/// Removes all that an array has left in `folder` but its logs, once its results are merged.
pub(crate) fn tidy(folder: &Path) {
    Job::forget(folder);
    // There is no such folder unless there was an array.
    let _ = fs::remove_dir_all(folder.join(SHARES));
}

fn await_file(is_here: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_here() {
        if start.elapsed() > FILE_DELAY {
            return false;
        }
        thread::sleep(LOOK_EVERY);
    }
    true
}

fn number_in(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.parse().ok()
}
