//! The command that the user typed, which sees to it that every task leaves a result.

use super::array::Array;
use super::job::{Job, State};
use super::{Options, Runs, await_file};
use crate::terminal::{progress_bar, warn};
use crate::{Error, interrupt};

/// Submissions in a row that may finish no run before the command gives up.
const PATIENCE: usize = 3;

/// Has an array do the runs, and returns how many tasks shared them. Ctrl-C cancels the array.
pub(super) fn supervise(options: &Options, runs: &Runs) -> Result<usize, Error> {
    match interrupt::watch(|| submit_until_done(options, runs), || Err(cancel(runs))) {
        // Ctrl-C also ends whichever of Slurm's commands is running.
        Err(_) if interrupt::requested() => {
            let _hold = interrupt::hold();
            Err(cancel(runs))
        }
        ended => ended,
    }
}

/// Cancels the folder's job, and returns the error with which the command ends.
fn cancel(runs: &Runs) -> Error {
    let cancelled = Job::live_in(runs.folder).and_then(|job| match job {
        Some(job) => job.cancel().map(|()| format!("Slurm job {} is cancelled", job.id)),
        None => Ok("interrupted".to_owned()),
    });
    let cancelled = cancelled.inspect(|_| Job::forget(runs.folder));
    cancelled.map_or_else(|error| error, |why| Error::unfinished(why, runs.folder))
}

fn submit_until_done(options: &Options, runs: &Runs) -> Result<usize, Error> {
    let array = Array::new(runs.folder, options)?;
    let mut earlier = Job::live_in(runs.folder)?;
    let tasks = earlier.as_ref().map_or(runs.count.min(options.tasks.into()), |job| job.tasks);
    let mut left = runs.tasks_left(tasks);
    let mut done = (runs.done)();
    let mut fruitless = 0;
    while !left.is_empty() {
        let mut job = if let Some(job) = earlier.take() {
            eprintln!("waiting for Slurm job {}, which was submitted earlier", job.id);
            job
        } else if interrupt::requested() {
            return Err(Error::unfinished("interrupted", runs.folder));
        } else {
            let job = array.submit(&left, tasks)?;
            eprintln!("submitted {} tasks as Slurm job {}", left.len(), job.id);
            job
        };
        follow(&mut job, runs)?;

        let left_before = std::mem::replace(&mut left, runs.tasks_left(tasks));
        let Some(&task) = left.first() else { break };
        let done_before = std::mem::replace(&mut done, (runs.done)());
        let advanced = done > done_before || left.len() < left_before.len();
        fruitless = if advanced { 0 } else { fruitless + 1 };
        let trouble = format!("{} of {tasks} Slurm tasks ended without a result", left.len());
        if fruitless == PATIENCE {
            let tail = job.tail(runs.folder, task);
            return Err(Error::Failed(format!("{trouble}, {PATIENCE} times; {tail}")));
        }
        warn(&format!("{trouble}, and will be redone"));
    }
    Ok(tasks)
}

/// Waits for `job` and its results. It is an error if what is left must not be submitted again.
fn follow(job: &mut Job, runs: &Runs) -> Result<(), Error> {
    let tasks = job.tasks;
    let bar = progress_bar(true, tasks as u64, "{wide_bar} {pos}/{len}");
    let states = job.wait(|| {
        let left = runs.tasks_left(tasks).len();
        bar.set_position((tasks - left) as u64);
        left == 0 || interrupt::requested()
    });
    bar.finish_and_clear();
    let states = states?;
    if interrupt::requested() {
        return Err(Error::unfinished("interrupted", runs.folder));
    }
    Job::forget(runs.folder);
    runs.origin.check()?;

    let left = || runs.tasks_left(tasks).into_iter();
    if left().len() > 0 && states.values().any(|state| *state == State::Cancelled) {
        return Err(Error::unfinished(format!("Slurm job {} was cancelled", job.id), runs.folder));
    }
    await_file(|| left().all(|task| states.get(&Some(task)) == Some(&State::Failed)));
    Ok(())
}
