//! Slurm's own commands.

use std::env;
use std::process::Command;

/// The beginnings of the names of variables that would hide a job from `squeue` or `scancel`.
const FILTERS: [&str; 2] = ["SQUEUE_", "SCANCEL_"];

/// One of Slurm's commands, which keeps the user's defaults for a job but none of their filters.
pub(super) fn command(name: &str) -> Command {
    let mut command = Command::new(name);
    for (variable, _) in env::vars_os() {
        if FILTERS.iter().any(|filter| variable.to_string_lossy().starts_with(filter)) {
            command.env_remove(variable);
        }
    }
    // With this, sbatch would not return until the job had ended.
    command.env_remove("SBATCH_WAIT");
    command
}

/// What `command` printed, or why it failed.
pub(super) fn output(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run Slurm's {name}: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim())),
    }
}
