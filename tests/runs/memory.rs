//! A run stays within the memory at hand, or says why it cannot.

use std::process::Command;

use crate::{assert_says, completed, refusal, try_built_in, try_run};

#[test]
fn a_run_that_needs_more_memory_than_there_is_names_the_need_and_the_setting() {
    let few_rows = "data.samples_per_device = 6\nruntime.memory = '500 MB'";
    for (text, parts) in [
        // The model has 1,076,010 parameters, which take 4.3 MB.
        (
            "model.layers = ['dense 1000', 'dense 1000']\ndevices.count = 2000\nfederation.rule = 'median'",
            ["8.6 GB of it holds 2000 whole updates", "rule"],
        ),
        (
            "model.layers = ['dense 1000', 'dense 1000']\ndevices.count = 200\nfederation.mode = 'async'",
            ["861 MB of it holds the 200 versions", "federation.participants"],
        ),
        ("model.layers = ['dense 5000', 'dense 5000']", ["working copies of the model", "layers"]),
        ("devices.count = 20_000_000", ["20000000 devices", "count"]),
        ("phold.agents = 20_000_000\nmodel.layers = []", ["20000000 agents", "agents"]),
    ] {
        let refusal = refusal(try_run(&format!("{few_rows}\n{text}")));
        assert_says(&refusal, &["more than the 500 MB that `runtime.memory` allows"]);
        assert_says(&refusal, &parts);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_memory_at_hand_is_what_ulimit_leaves() {
    let script = "ulimit -v 4000000 && exec \"$0\" check phold --set phold.agents=20000000";
    let mut shell = Command::new("/bin/sh");
    let output = shell.args(["-c", script, env!("CARGO_BIN_EXE_edgetwin")]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&output.stderr), &["about 4.0 GB", "allows"]);
}

#[test]
fn memory_that_nobody_foresaw_ends_the_run_with_a_reason() {
    let outcome = try_built_in("ledger", &["ledger={}", "stop.time=1e9 s", "runtime.memory=1 MB"]);
    assert_says(&outcome.unwrap().summary.reason.unwrap(), &["out of memory", "1 MB"]);
}

#[test]
fn a_flood_fills_a_queue_no_further_than_its_bound() {
    let flood = ["detection.detector=none", "stop.time=30 s", "network.queue=50"];
    let outcome = completed(try_built_in("intrusion", &flood));
    // Fifty attack flows of 25 kB take a second on a cell's 10 Mbit/s.
    assert!(outcome.metric("detection.latency_attack_s") < 1.1);
    let dropped = outcome.metric("network.dropped");
    assert_says(
        &outcome.summary.warnings.join("\n"),
        &[&format!("{dropped} messages found a full queue")],
    );
}
