//! What each command does on a signal.

use std::io::{BufRead, BufReader, read_to_string};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use libc::{SIGHUP, SIGINT, SIGTERM, c_int};

use crate::desk::Desk;
use crate::edgetwin;
use crate::running::{ENDLESS, Running};

/// Sends `signal` to a child that has not been seen to end.
pub fn send(child: &Child, signal: c_int) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(child.id().try_into().unwrap(), signal) }, 0);
}

/// Lets a command get into its long job, and interrupts it. Returns its last words.
#[track_caller]
fn interrupt(mut running: Running, signal: c_int) -> String {
    sleep(Duration::from_millis(300));
    send(&running.0, signal);
    let printed = read_to_string(running.0.stderr.take().unwrap()).unwrap();
    assert_eq!(running.0.wait().unwrap().code(), Some(130), "{printed}");
    printed
}

#[test]
fn a_run_stops_in_the_middle_of_a_long_job_and_resumes() {
    let desk = Desk::new();
    let run = format!("run {ENDLESS}");
    let printed = interrupt(desk.start(&format!("{run} --out cut"), "cut/scenario.toml"), SIGINT);
    assert!(printed.contains("edgetwin resume cut"), "{printed}");
    assert_eq!(desk.json("cut/summary.json")["status"], "interrupted");

    let shortened = desk.text("cut/scenario.toml").replace("epochs = 100000", "epochs = 1");
    desk.write("cut/scenario.toml", shortened);
    desk.run(0, "resume cut", &[]);
    desk.run(0, &format!("{run} --set training.epochs=1 --out whole"), &[]);
    assert_eq!(desk.files("cut"), desk.files("whole"));
}

#[test]
fn resume_stops_in_the_middle_of_a_long_job() {
    let desk = Desk::new();
    drop(desk.start(&format!("run {ENDLESS} --out cut"), "cut/scenario.toml"));
    let mut resume = desk.start("resume cut --threads 1", "cut");
    // It catches signals by the time that it says where it goes on from.
    BufReader::new(resume.0.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    interrupt(resume, SIGTERM);
    assert_eq!(desk.json("cut/summary.json")["status"], "interrupted");
}

#[test]
fn a_sweep_stops_in_the_middle_of_a_long_job_and_keeps_its_ended_runs() {
    let desk = Desk::new();
    let sweep = format!("sweep {ENDLESS} --vary training.epochs=1,100000 --out s");
    let printed = interrupt(desk.start(&sweep, "s/records/0.json"), SIGINT);
    assert!(printed.contains("repeat the command to finish s"), "{printed}");
    assert!(desk.files("s").keys().eq(["records/0.json", "sweep.json"]));
}

#[test]
fn a_fault_search_stops_in_the_middle_of_a_long_job() {
    let desk = Desk::new();
    let printed =
        interrupt(desk.start(&format!("chaos {ENDLESS} --out c"), "c/chaos.json"), SIGINT);
    assert!(printed.contains("repeat the command to finish c"), "{printed}");
}

/// Each attempt gets twice as long as the one before, so some stop in the search and some in shrinking.
#[test]
fn a_fault_search_that_is_interrupted_again_and_again_ends_with_the_same_files() {
    let desk = Desk::new();
    let chaos =
        "chaos ledger --set expect=['ledger.blocks>0'] --beyond --kinds crash --runs 150 --keep 1";
    desk.run(1, &format!("{chaos} --out whole"), &[]);
    let folder = "runs/chaos-ledger-1";
    let mut runs = 0;
    for attempt in 0.. {
        let mut running = desk.start(chaos, "");
        let mut lines =
            BufReader::new(running.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        // The search begins with this note.
        lines.find(|line| line.starts_with("note: `expect`")).unwrap();
        sleep(Duration::from_millis(5 << attempt));
        send(&running.0, SIGINT);
        let printed: String = lines.collect();
        assert_eq!(printed.contains(&format!("{runs} of 150 runs are already")), runs > 0);
        let summary = desk.json(&format!("{folder}/summary.json"));
        if summary["status"] != "interrupted" {
            break;
        }
        assert_eq!(running.0.wait().unwrap().code(), Some(130), "{printed}");
        assert!(summary["runs"].as_u64() >= Some(runs));
        runs = summary["runs"].as_u64().unwrap();
    }
    assert_eq!(desk.files(folder), desk.files("whole"));
    assert!(desk.run(2, chaos, &["--out", folder]).contains("never overwritten"));
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let desk = Desk::new();
    let mut command = edgetwin(desk.path());
    command.args(["run", "--set", "expect=[]", "--set", "stop.updates=2400", "--out", "r"]);
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::signal(SIGHUP, libc::SIG_IGN);
            Ok(())
        })
    };
    let mut running = Running::start(&mut command, &desk.path().join("r/scenario.toml"));
    while running.0.try_wait().unwrap().is_none() {
        send(&running.0, SIGHUP);
        sleep(Duration::from_millis(1));
    }
    assert_eq!(running.0.wait().unwrap().code(), Some(0));
    assert_eq!(desk.json("r/summary.json")["status"], "completed");
}
