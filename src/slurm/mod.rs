//! Numbered runs spread over a Slurm job array.
//!
//! Each task is this same command line, started again on a node. It finds its share of the runs
//! from its array index, and leaves its result in the shared folder for the submitter to merge.

mod array;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::array::Array;
use crate::Error;
use crate::files::{read_json, write_json};

/// Submissions in a row that may finish no task before the command gives up.
const PATIENCE: usize = 3;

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
}

impl Options {
    /// The results folder, if this process is a task of an array. Its submitter has made it.
    pub fn task_folder(&self) -> Option<PathBuf> {
        env::var_os("EDGETWIN_SLURM_TASK").filter(|_| self.slurm).map(PathBuf::from)
    }

    /// The CPUs that Slurm gave this process, if it is a task of an array.
    pub fn task_threads(&self) -> Option<usize> {
        self.task_folder()?;
        env::var("SLURM_CPUS_ON_NODE").ok()?.parse().ok()
    }
}

/// Has `work` do runs `0..count`: here and all at once, or with `--slurm` a share in each task.
/// Returns the results of the shares in order, or `None` in a task, which stores its own.
///
/// `identity` describes the work, so that a task refuses if a file has changed since submission.
pub(crate) fn spread<T: Serialize + DeserializeOwned>(
    options: &Options,
    folder: &Path,
    identity: &str,
    count: usize,
    work: impl FnOnce(Range<usize>) -> Result<T, Error>,
) -> Result<Option<Vec<T>>, Error> {
    if !options.slurm {
        return Ok(Some(vec![work(0..count)?]));
    }
    let tasks = count.min(options.tasks.into());
    let stamp = format!("{} {count} {tasks} {identity}", env!("CARGO_PKG_VERSION"));
    let shares = folder.join("slurm").join(&blake3::hash(stamp.as_bytes()).to_hex()[..16]);
    let result = |task: usize| shares.join(format!("{task}.json"));

    if options.task_folder().is_some() {
        let task = env::var("SLURM_ARRAY_TASK_ID").ok().and_then(|task| task.parse().ok());
        let task: usize =
            task.filter(|&task| task < tasks && shares.is_dir()).ok_or_else(|| {
                Error::input(
                    "the scenario or the program has changed since this task was submitted",
                )
            })?;
        let share = work(count * task / tasks..count * (task + 1) / tasks)?;
        return write_json(&result(task), &share).map(|()| None);
    }

    let array = Array::new(folder, &options.sbatch)?;
    fs::create_dir_all(&shares).map_err(Error::writing(&shares))?;
    let missing = || (0..tasks).filter(|&task| !result(task).exists()).collect::<Vec<_>>();
    let (mut left, mut fruitless) = (missing(), 0);
    while !left.is_empty() {
        let job = array.run(&left, || missing().len())?;
        let before = std::mem::replace(&mut left, missing());
        fruitless = if left.len() < before.len() { 0 } else { fruitless + 1 };
        if let Some(&task) = left.first() {
            let trouble = format!("{} of {tasks} Slurm tasks ended without a result", left.len());
            if fruitless == PATIENCE {
                return Err(Error::Failed(format!(
                    "{trouble}, {PATIENCE} times; {}",
                    job.tail(task)
                )));
            }
            eprintln!("warning: {trouble}, and will be redone");
        }
    }
    let results = (0..tasks).map(|task| read_json(&result(task))).collect::<Result<_, _>>();
    fs::remove_dir_all(&shares).map_err(Error::writing(&shares))?;
    results.map(Some)
}
