//! What version 0.1.0 stored, which every later build must open. See `tests/released/README.md`.

use std::fs;
use std::path::Path;

use edgetwin::{RunStatus, Summary};

use crate::desk::{Desk, Row};

const SMALL: &str =
    "--set expect=[] --set model.layers=[] --set devices.count=4 --set edges.count=2";
const GRID: &str = "--set stop.rounds=4 --vary federation.mode=sync,async --seeds 2 --out sweep";

/// A desk with a copy of one of the released folders.
fn desk_with(folder: &str) -> Desk {
    let desk = Desk::new();
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(folder);
    for name in crate::files(&released).keys() {
        let copy = desk.path().join(folder).join(name);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(released.join(name), copy).unwrap();
    }
    desk
}

/// Checks that each cell of `old` is in `new`, which may have more columns.
#[track_caller]
fn assert_keeps(new: &[Row], old: &[Row]) {
    assert_eq!(new.len(), old.len());
    for (new, old) in new.iter().zip(old) {
        old.iter().for_each(|(column, cell)| assert_eq!(&new[column], cell, "{column}"));
    }
}

#[test]
fn a_run_opens_verifies_and_repeats() {
    let desk = desk_with("run");
    assert_eq!(Summary::read(&desk.path().join("run")).unwrap().metrics["federation.rounds"], 2.0);
    assert!(desk.run(0, "resume run", &[]).contains("already ended"));
    let verified = desk.run(0, "verify run", &[]);
    assert!(verified.contains("the ledger is sound: 6 blocks"), "{verified}");
    assert!(verified.contains("model.safetensors is version 2, as committed"), "{verified}");
    desk.run(0, "run run/scenario.toml --out again", &[]);
    assert_eq!(desk.json("again/summary.json")["metrics"]["federation.rounds"], 2.0);
}

#[test]
fn a_model_is_as_good_as_when_it_was_saved() {
    let desk = desk_with("run");
    desk.run(0, "run run/scenario.toml --set model.start=run/model.safetensors --out next", &[]);
    let rows = desk.rows("next/metrics.csv");
    let first = rows.iter().find(|row| row["metric"] == "federation.accuracy").unwrap();
    // It was saved at 93%, and an untrained model has about 10%.
    assert_eq!(first["time_s"].parse(), Ok(0.0));
    assert!(first["value"].parse::<f64>().unwrap() > 0.8);
}

#[test]
fn each_kind_of_policy_loads_and_plans() {
    let desk = desk_with("policies");
    for kind in ["drl", "a3c"] {
        let load = format!(
            "--set allocation.policy={kind} --set allocation.load=policies/{kind}.safetensors"
        );
        desk.run(
            0,
            &format!("run twin-allocation {SMALL} --set stop.rounds=2 {load} --out {kind}"),
            &[],
        );
        let metrics = &desk.json(&format!("{kind}/summary.json"))["metrics"];
        assert_eq!(metrics["federation.rounds"], 2.0);
        assert!(metrics["allocation.cost"].as_f64() > Some(0.0));
    }
}

#[test]
fn an_interrupted_run_resumes() {
    let desk = desk_with("interrupted");
    assert!(desk.run(0, "resume interrupted", &[]).contains("another build"));
    assert_eq!(desk.json("interrupted/summary.json")["metrics"]["ledger.transactions"], 300.0);
    assert!(desk.run(0, "verify interrupted", &[]).contains("300 transactions"));
}

#[test]
fn a_finished_sweep_gives_new_tables_from_its_own_records() {
    let desk = desk_with("sweep");
    let sweep = format!("sweep quickstart {SMALL} {GRID}");
    let stored = desk.rows("sweep/runs.csv");
    let before = desk.files("sweep");

    let other = "--target 0.8 --metric network.messages --baseline federation.mode=async";
    let printed = desk.run(0, &format!("{sweep} {other}"), &[]);
    assert!(printed.contains("from `federation.mode=async`"), "{printed}");
    assert!(printed.contains("network.messages") && !printed.contains("loss"), "{printed}");
    assert_keeps(&desk.rows("sweep/runs.csv"), &stored);
    let curves = desk.rows("sweep/curves.csv");
    assert_eq!(
        ["federation.mode", "seed", "time_s", "accuracy", "energy_j"].map(|key| &curves[1][key]),
        ["sync", "1", "0.102548559", "0.9164345403899722", "0.008528024978315184"]
    );
    assert_eq!(curves.len(), 4 * 5);

    desk.write("released.csv", include_str!("../released/runs-to-0.9.csv"));
    desk.run(0, &sweep, &["--target", "0.9"]);
    assert_keeps(&desk.rows("sweep/runs.csv"), &desk.rows("released.csv"));

    let after = desk.files("sweep");
    let mut measured = before.iter().filter(|(name, _)| name.ends_with(".json"));
    assert!(measured.all(|(name, hash)| after[name] == *hash));
}

#[test]
fn a_finished_sweep_is_not_passed_off_as_another() {
    let desk = desk_with("sweep");
    let before = desk.files("sweep");
    let sweep = format!("sweep quickstart {SMALL} {GRID}");
    for (change, why) in [
        ("--set=training.epochs=2", "its training.epochs is 3"),
        ("--seed=2", "its seed is 1"),
        ("--set=ledger={}", "its ledger is not set"),
        ("--vary=name=a,b", "varies other keys"),
    ] {
        let printed = desk.run(2, &sweep, &[change]);
        assert!(printed.contains(why), "{printed}");
    }
    desk.write("quickstart.toml", "[training]\nepochs = 2");
    let printed = desk.run(2, &format!("sweep quickstart.toml {SMALL} {GRID}"), &[]);
    assert!(printed.contains("its training.epochs is 3"), "{printed}");
    assert_eq!(desk.files("sweep"), before);

    // A key that the file leaves out may have had another default.
    desk.write("quickstart.toml", "[training]");
    let printed = desk.run(0, &format!("sweep quickstart.toml {SMALL} {GRID}"), &[]);
    assert!(printed.contains("its training.learning_rate is 0.2"), "{printed}");
}

#[test]
fn a_sweep_with_a_run_missing_is_not_finished_by_another_build() {
    let desk = desk_with("sweep");
    let sweep = format!("sweep quickstart {SMALL} {GRID} --target 0.8");
    desk.remove("sweep/records/3.json");
    assert!(desk.run(2, &sweep, &[]).contains("3.json"));
    desk.remove("sweep/runs.csv");
    assert!(desk.run(2, &sweep, &[]).contains("another build"));
    assert!(!desk.path().join("sweep/records/3.json").exists());
}

/// Two of its four replicas crash for good while transactions remain, which leaves no quorum.
#[test]
fn a_saved_failure_fails_the_same_way() {
    let desk = desk_with("chaos");
    let summary = desk.json("chaos/summary.json");
    let failure = format!("chaos/{}", summary["saved"][0]["file"].as_str().unwrap());
    let printed = desk.run(1, "run --out again", &[&failure]);
    assert!(printed.contains("ledger has made no progress"), "{printed}");
    assert_eq!(Summary::read(&desk.path().join("again")).unwrap().status, RunStatus::Stalled);
    assert!(desk.run(2, "chaos ledger --out chaos", &[]).contains("never overwritten"));
}
