//! The programs that version 0.1.0 showed its users, which must compile and run on every later build.
//!
//! Each has a `main` that reads the process's arguments. So this test has no harness, and starts
//! itself again as each program in turn.
#![allow(deprecated, reason = "what was released may be deprecated, but not removed")]

use std::env;
use std::process::{Command, ExitCode};

use edgetwin::{RunStatus, Summary};

/// Names the program that this process is to be.
const PROGRAM: &str = "EDGETWIN_RELEASED_PROGRAM";

/// A module with one of the programs, whose private `main` is called `start`.
macro_rules! program {
    ($name:ident $(, { $($more:item)* })?) => {
        #[allow(clippy::all)]
        mod $name {
            include!(concat!("examples/", stringify!($name), ".rs"));
            pub fn start() -> std::process::ExitCode {
                main()
            }
            $($($more)*)?
        }
    };
}

program!(aggregation_rule);
#[cfg(feature = "dfdx")]
program!(dfdx_model);
program!(environment);
program!(own_agent, {
    // What the manual's program leaves to its reader.
    pub const TEXT: &str = SCENARIO;
    pub const TICKETS: Family = Family {
        name: NAME,
        sections: &[Section::of::<Settings>(NAME)],
        needs: &[],
        metrics: &[SOLD],
        build,
    };
});
program!(extending_main, {
    use crate::own_agent::{TEXT as SCENARIO, TICKETS as FAMILY};
});

fn main() -> ExitCode {
    match env::var(PROGRAM).as_deref() {
        Ok("aggregation_rule") => aggregation_rule::start(),
        #[cfg(feature = "dfdx")]
        Ok("dfdx_model") => dfdx_model::start(),
        Ok("environment") => environment::start(),
        Ok("own_agent") => own_agent::start(),
        Ok("extending_main") => extending_main::start(),
        _ => {
            each_program_runs_with_what_it_adds();
            a_program_runs_a_scenario_from_code().unwrap();
            println!("the released programs run");
            ExitCode::SUCCESS
        }
    }
}

/// Runs one of a program's scenarios with these changes, and without its expectations.
fn run(program: &str, scenario: &str, changes: &[&str]) -> Summary {
    let out = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(PROGRAM, program).args(["run", scenario, "--set=expect=[]", "--out"]);
    command.arg(out.path()).args(changes.iter().map(|change| format!("--set={change}")));
    let printed = command.output().unwrap().stderr;
    Summary::read(out.path()).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&printed)))
}

fn each_program_runs_with_what_it_adds() {
    for (program, scenario, changes, metric) in [
        ("aggregation_rule", "geometric-median", &["stop.rounds=2"][..], "federation.rounds"),
        #[cfg(feature = "dfdx")]
        ("dfdx_model", "two-paths", &["stop.rounds=2"], "federation.rounds"),
        ("environment", "beacon", &["a3c.steps=2000"], "a3c.env_steps"),
        ("own_agent", "tickets", &[], "tickets.sold"),
        ("extending_main", "tickets", &[], "tickets.sold"),
    ] {
        let summary = run(program, scenario, changes);
        assert_eq!(summary.status, RunStatus::Completed, "{program}: {:?}", summary.reason);
        assert!(summary.metrics[metric] >= 2.0, "{program}");
    }
    let crash = "fault=[{ kind = 'crash', target = 'dispenser', at = '550 ms', for = '100 ms' }]";
    let forgetful = run("own_agent", "tickets", &[crash]);
    assert!(forgetful.reason.unwrap().contains("unique tickets"));
    let durable = run("own_agent", "tickets", &[crash, "tickets.durable=true"]);
    assert_eq!(durable.status, RunStatus::Completed);
}

#[allow(clippy::all)]
fn a_program_runs_a_scenario_from_code() -> Result<(), Box<dyn std::error::Error>> {
    let outcome = include!("examples/extending_run.rs");
    assert_eq!(outcome.summary.seed, 7);
    assert!(outcome.metric("federation.accuracy") > 0.5);
    Ok(())
}
