//! The command line, as a user meets it.

mod built_ins;
mod commands;
mod desk;
mod folders;
mod mistakes;
mod own_family;
mod page;
mod released;
mod report;
mod resume;
mod running;
mod schema;
#[cfg(unix)]
mod signals;
mod sweep;
mod trace;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn edgetwin(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_edgetwin"));
    // With nothing on the path, no test can reach a real cluster.
    command.current_dir(folder).env("PATH", folder);
    command
}

/// Runs a command in `folder`, checks its exit status, and returns all that it printed.
#[track_caller]
fn exits(status: i32, folder: &Path, args: &[&str]) -> String {
    let output = edgetwin(folder).args(args).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{args:?}: {printed}");
    printed
}

/// A hash of each file in a results folder, leaving out the summary's timing.
fn files(folder: &Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy().into_owned();
        if path.is_dir() {
            found.extend(
                files(&path).into_iter().map(|(inner, hash)| (format!("{name}/{inner}"), hash)),
            );
        } else if name == "summary.json" {
            let mut summary: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            summary["timing"].take();
            found.insert(name, summary.to_string());
        } else {
            found.insert(name, blake3::hash(&fs::read(path).unwrap()).to_string());
        }
    }
    found
}
