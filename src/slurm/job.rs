//! A submitted array, followed until it leaves the queue.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use serde::{Deserialize, Serialize};

use super::{LOGS, LOOK_EVERY, client};
use crate::Error;
use crate::files::{read_json, write_json};

/// The controller is shared, so the pause between questions grows to this. It is well under the
/// five minutes for which Slurm remembers an ended task by default.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How many times in a row `squeue` may fail, as it does while the controller restarts.
const QUEUE_FAILURES: usize = 10;
/// Begins each row of the queue, since a job's command may have several lines.
const ROW: char = '\x1e';

/// An array that works in a results folder. It is on record there until it is seen to end.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    /// The name of its script, which no other job has. Slurm may use a job's number again.
    pub script: String,
    /// Its number, or 0 until Slurm has told it.
    pub id: u64,
    /// Its cluster, if `sbatch` chose one.
    pub cluster: Option<String>,
    /// How many tasks share the runs, with those that have finished before.
    pub tasks: usize,
}

/// What has become of a task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// It is waiting or running.
    Live,
    Completed,
    /// Somebody used `scancel`.
    Cancelled,
    /// It crashed, or ran out of time or memory, or lost its node.
    Failed,
}

impl State {
    fn named(name: &str) -> Self {
        match name {
            "COMPLETED" => State::Completed,
            "CANCELLED" => State::Cancelled,
            "BOOT_FAIL" | "DEADLINE" | "FAILED" | "NODE_FAIL" | "OUT_OF_MEMORY" | "PREEMPTED"
            | "REVOKED" | "TIMEOUT" => State::Failed,
            _ => State::Live,
        }
    }
}

/// The state of each task by its index, or by `None` for tasks that Slurm lists as one.
pub(super) type States = BTreeMap<Option<usize>, State>;

impl Job {
    pub fn new(folder: &Path, tasks: usize) -> Self {
        let unique = blake3::hash(format!("{folder:?} {:?}", SystemTime::now()).as_bytes());
        Job { script: format!("task-{}.sh", &unique.to_hex()[..16]), id: 0, cluster: None, tasks }
    }

    fn record_in(folder: &Path) -> PathBuf {
        folder.join(LOGS).join("job.json")
    }

    pub fn record(&self, folder: &Path) -> Result<(), Error> {
        write_json(&Self::record_in(folder), self)
    }

    /// Takes the folder's job off the record. One that stays is later found to have ended.
    pub fn forget(folder: &Path) {
        let _ = fs::remove_file(Self::record_in(folder));
    }

    /// The job on record in `folder`, if any of its tasks is waiting or running.
    pub fn live_in(folder: &Path) -> Result<Option<Self>, Error> {
        let record = Self::record_in(folder);
        if !record.exists() {
            return Ok(None);
        }
        let mut job: Job = read_json(&record)?;
        let states = job.states().map_err(Error::Failed)?;
        Ok(states.values().any(|state| *state == State::Live).then_some(job))
    }

    pub fn cancel(&self) -> Result<(), Error> {
        client::output(self.command("scancel").arg(self.id.to_string())).map_err(Error::Failed)?;
        Ok(())
    }

    /// Waits until the results are `done` or no task is live, and returns the states last seen.
    pub fn wait(&mut self, done: impl Fn() -> bool) -> Result<States, Error> {
        let mut seen = States::new();
        let mut pause = Duration::from_millis(500);
        let mut failures = 0;
        loop {
            let asked = Instant::now();
            while asked.elapsed() < pause {
                thread::sleep(LOOK_EVERY);
                if done() {
                    return Ok(seen);
                }
            }
            match self.states() {
                Ok(states) => {
                    failures = 0;
                    seen.extend(&states);
                    if states.values().all(|state| *state != State::Live) {
                        return Ok(seen);
                    }
                }
                Err(_) if failures < QUEUE_FAILURES => failures += 1,
                Err(error) => {
                    let help = "repeat the command to wait for it again";
                    return Err(Error::Failed(format!("lost job {}: {error}; {help}", self.id)));
                }
            }
            pause = pause.mul_f64(1.3).min(LONGEST_PAUSE);
        }
    }

    /// Asks Slurm for the tasks that it still remembers, which also tells the job's number.
    fn states(&mut self) -> Result<States, String> {
        let mut squeue = self.command("squeue");
        squeue.args(["--me", "--all", "--array", "--states=all", "--noheader"]);
        let queue = client::output(squeue.arg(format!("--format={ROW}%F %K %T %o")))?;
        let mut states = States::new();
        for row in queue.split(ROW).filter(|row| row.contains(&self.script)) {
            if let [id, task, state, _] = row.splitn(4, ' ').collect::<Vec<_>>()[..] {
                self.id = id.parse().unwrap_or(self.id);
                states.insert(task.parse().ok(), State::named(state));
            }
        }
        Ok(states)
    }

    fn command(&self, name: &str) -> Command {
        let mut command = client::command(name);
        command.args(self.cluster.iter().map(|cluster| format!("--clusters={cluster}")));
        command
    }

    /// The end of a task's log.
    pub fn tail(&self, folder: &Path, task: usize) -> String {
        let path = folder.join(LOGS).join(format!("{}_{task}.log", self.id));
        let Ok(log) = fs::read_to_string(&path) else {
            return format!("task {task} left no log; can the nodes reach {}?", folder.display());
        };
        let lines: Vec<_> = log.lines().collect();
        format!("{} ends:\n{}", path.display(), lines[lines.len().saturating_sub(8)..].join("\n"))
    }
}
