//! This process's command line, submitted as a job array.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use edgetwin_learn::data::cache_folder;

use super::job::Job;
use super::{FOLDER_VARIABLE, LOGS, Options, TASKS_VARIABLE, client};
use crate::files::write_atomically;
use crate::{Error, host};

/// Options that would change which tasks run, or how their end is noticed.
const RESERVED: [&str; 6] = ["--array", "-a", "--wrap", "--wait", "-W", "--test-only"];

/// An array that is ready to be submitted.
pub(super) struct Array {
    /// The user's options for `sbatch`.
    options: Vec<String>,
    results: PathBuf,
    here: PathBuf,
    /// The command line of a task.
    command: Vec<OsString>,
}

impl Array {
    pub fn new(folder: &Path, slurm: &Options) -> Result<Self, Error> {
        let options = slurm.sbatch.iter().map(|text| {
            shlex::split(text)
                .ok_or_else(|| Error::input(format!("--sbatch {text}: a quote is not closed")))
        });
        let options = options.collect::<Result<Vec<_>, _>>()?.concat();
        for option in &options {
            let name = option.split('=').next().unwrap_or_default();
            if RESERVED.contains(&name) || name.starts_with("-a") {
                let help = "edgetwin lays out the array and waits for it; see --tasks";
                return Err(Error::input(format!("--sbatch {option}: {help}")));
            }
        }
        let lost = |error| Error::Failed(format!("cannot tell Slurm what to run: {error}"));
        Ok(Array {
            options,
            results: std::path::absolute(folder).map_err(lost)?,
            here: env::current_dir().map_err(lost)?,
            command: [host::command().map_err(lost)?, slurm.arguments.clone()].concat(),
        })
    }

    /// Submits the tasks numbered `wanted`, of the `tasks` that share the runs.
    pub fn submit(&self, wanted: &[usize], tasks: usize) -> Result<Job, Error> {
        let logs = self.results.join(LOGS);
        // The job is on record before Slurm hears of it, so that no moment's crash can lose it.
        let mut job = Job::new(&self.results, tasks);
        job.record(&self.results)?;
        let script = logs.join(&job.script);
        write_atomically(&script, include_bytes!("task.sh"))?;

        let stretches = wanted.chunk_by(|a, b| a + 1 == *b);
        let indices: Vec<_> =
            stretches.map(|run| format!("{}-{}", run[0], run[run.len() - 1])).collect();
        let mut sbatch = client::command("sbatch");
        // The script opens its own log. Slurm adds why it ended a task, but would misread some paths.
        let misread = logs.to_string_lossy().contains(['%', '\\']);
        let log = if misread { "/dev/null".into() } else { logs.join("%A_%a.log") };
        sbatch.args(["--job-name=edgetwin", "--open-mode=append", "--output"]).arg(log);
        sbatch.args(&self.options).arg("--parsable").arg(format!("--array={}", indices.join(",")));
        sbatch.args([&script, &logs, &self.here]).args(self.variables(tasks));
        sbatch.arg("--").args(&self.command);
        let answer = client::output(&mut sbatch);
        // Slurm has its own copy.
        let _ = fs::remove_file(&script);

        let answer = answer.map_err(|error| explain(error, tasks))?;
        let mut fields = answer.lines().last().unwrap_or_default().trim().split(';');
        let id = fields.next().and_then(|id| id.parse().ok());
        job.id = id.ok_or_else(|| Error::input(format!("sbatch named no job: {answer}")))?;
        job.cluster = fields.next().map(String::from);
        job.record(&self.results).map(|()| job)
    }

    /// The program's own variables as `NAME=VALUE`, since Slurm may be set to export none.
    fn variables(&self, tasks: usize) -> impl Iterator<Item = OsString> {
        let ours = [
            (FOLDER_VARIABLE.into(), self.results.clone().into()),
            (TASKS_VARIABLE.into(), tasks.to_string().into()),
        ];
        let cache = cache_folder().ok().map(|cache| ("EDGETWIN_CACHE".into(), cache.into()));
        let users =
            env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("EDGETWIN_"));
        users.chain(cache).chain(ours).map(|(name, value)| [name, value].join("=".as_ref()))
    }
}

/// Slurm does not say what is wrong with an array that is too large.
fn explain(error: String, tasks: usize) -> Error {
    if !error.contains("Invalid job array specification") {
        return Error::Input(error);
    }
    Error::input(format!(
        "{error}\n  help: {tasks} tasks are more than the cluster's MaxArraySize or \
         max_array_tasks, which `scontrol show config` prints; lower --tasks"
    ))
}
