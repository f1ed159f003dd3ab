//! Runs that are cut short, and what `resume` makes of them.

use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};

use crate::running::await_file;
use crate::{edgetwin, exits, files};

pub const OFTEN: [&str; 2] = ["--set", "runtime.snapshot_every=1 ms"];
#[cfg(unix)]
const LONG: [&str; 8] = [
    "run",
    "--set",
    "stop.updates=9000",
    "--set",
    "federation.mode=async",
    "--set",
    "runtime.snapshot_every=20 ms",
    "--out",
];

/// Starts a run into `out`, and returns once it has written `file` or has ended.
pub fn start(home: &Path, args: &[&str], out: &str, file: &str) -> Child {
    let mut child = edgetwin(home)
        .args(args)
        .arg(out)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    await_file(&mut child, &home.join(out).join(file));
    child
}

#[cfg(unix)]
fn interrupt(home: &Path, out: &str) {
    let mut child = start(home, &LONG, out, "snapshot.bin");
    crate::signals::send(&child, libc::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_resumes_and_a_damaged_or_outdated_snapshot_is_not_used() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    exits(0, home, &[&LONG[..], &["whole"]].concat());
    interrupt(home, "cut");
    assert_eq!(
        edgetwin::Summary::read(&home.join("cut")).unwrap().status,
        edgetwin::RunStatus::Interrupted
    );

    let path = home.join("cut/snapshot.bin");
    let snapshot = fs::read(&path).unwrap();
    fs::write(&path, &snapshot[..snapshot.len() - 1]).unwrap();
    let refusal = exits(2, home, &["resume", "cut"]);
    assert!(refusal.contains("snapshot.bin") && refusal.contains("damaged"));
    fs::write(&path, snapshot).unwrap();
    assert!(exits(0, home, &["resume", "cut"]).contains("going on from"));
    assert_eq!(files(&home.join("cut")), files(&home.join("whole")));
    assert!(exits(0, home, &["resume", "cut"]).contains("already ended"));

    interrupt(home, "old");
    fs::write(
        home.join("old/snapshot.bin"),
        edgetwin::runtime::codec::seal("snapshot", 1, |out| out.extend([0; 99])),
    )
    .unwrap();
    assert!(exits(0, home, &["resume", "old"]).contains("another build"));
    assert_eq!(files(&home.join("old")), files(&home.join("whole")));
}

/// A draft that leads to `/dev/full` makes that one write fail as it would on a full disk.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_loses_nothing_already_written() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    exits(0, home, &[&LONG[..], &["whole"]].concat());
    interrupt(home, "cut");
    let mut before = files(&home.join("cut"));
    std::os::unix::fs::symlink("/dev/full", home.join("cut/model.safetensors.partial")).unwrap();
    assert!(exits(1, home, &["resume", "cut"]).contains("No space left"));
    let mut after = files(&home.join("cut"));
    // The second attempt has taken later snapshots.
    assert!(after.remove("snapshot.bin").is_some() && before.remove("snapshot.bin").is_some());
    assert_eq!(after, before);
    exits(0, home, &["resume", "cut"]);
    assert_eq!(files(&home.join("cut")), files(&home.join("whole")));
}
