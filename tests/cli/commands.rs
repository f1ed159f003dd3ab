//! `run`, `list`, `new` and `check`, and the run's folder.

use std::fs;

use crate::{exits, files};

#[test]
fn a_first_run_needs_nothing_and_never_overwrites() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    assert!(exits(0, home, &["run"]).contains("federation.accuracy"));
    assert_eq!(exits(0, home, &["run", "--quiet"]), "");
    let first = files(&home.join("runs/quickstart-1"));
    assert!(first.keys().eq([
        "classes.csv",
        "devices.csv",
        "metrics.csv",
        "model.safetensors",
        "report.html",
        "rounds.csv",
        "scenario.toml",
        "summary.json",
        "updates.csv",
    ]));
    assert_eq!(first, files(&home.join("runs/quickstart-2")));
    assert!(
        fs::read_to_string(home.join("runs/quickstart-1/metrics.csv"))
            .unwrap()
            .starts_with("time_s,agent,metric,value\n")
    );

    assert!(
        exits(2, home, &["run", "--seed", "2", "--out", "runs/quickstart-1"])
            .contains("never overwritten")
    );
    assert_eq!(first, files(&home.join("runs/quickstart-1")));
}

#[test]
fn the_stored_scenario_repeats_the_run_from_any_folder() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let rows = (0..200).map(|n| format!("{},{},{}\n", n % 7, n % 4, ["even", "odd"][n % 2]));
    fs::create_dir(home.join("study")).unwrap();
    fs::write(home.join("study/rows.csv"), "a,b,label\n".to_owned() + &rows.collect::<String>())
        .unwrap();
    fs::write(
        home.join("study/mine.toml"),
        "[data]\nsource = \"rows.csv\"\n[[fault]]\nkind = \"loss\"\ntarget = \"edge.0\"\n",
    )
    .unwrap();
    exits(
        0,
        home,
        &["run", "study/mine.toml", "--set", "devices.count=5", "--seed", "9", "--out", "first"],
    );
    exits(0, &home.join("first"), &["run", "scenario.toml", "--out", "../second"]);
    assert_eq!(files(&home.join("first")), files(&home.join("second")));
    exits(0, home, &["check", "study/mine.toml", "--set", "data.source=study/rows.csv"]);
}

#[test]
fn an_override_does_not_move_the_files_own_paths() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    fs::create_dir(home.join("digits")).unwrap();
    fs::create_dir(home.join("study")).unwrap();
    fs::write(home.join("study/mine.toml"), "data.source = \"digits\"").unwrap();
    exits(0, home, &["check", "study/mine.toml", "--seed", "2"]);
}

#[test]
fn a_run_can_start_from_a_saved_model() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    exits(0, home, &["run", "--out", "trained"]);
    exits(
        0,
        home,
        &["run", "--set", "model.start=trained/model.safetensors", "--set", "stop.updates=24"],
    );
    assert!(
        exits(1, home, &["run", "--set", "stop.updates=24"])
            .contains("expected federation.accuracy >= 0.93, but it is")
    );
    exits(
        2,
        home,
        &["run", "--set", "model.start=trained/model.safetensors", "--set", "model.layers=[]"],
    );
}

#[test]
fn what_new_prints_is_what_list_names_and_check_accepts() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    assert!(
        exits(0, home, &["list"])
            .lines()
            .any(|line| line.starts_with("quickstart ") && line.contains("digits"))
    );
    fs::write(home.join("mine.toml"), exits(0, home, &["new", "quickstart"])).unwrap();
    assert!(exits(0, home, &["check", "mine.toml"]).contains("24 devices"));
    assert!(exits(2, home, &["new", "quikstart"]).contains("did you mean `quickstart`?"));
}

#[test]
fn logs_carry_the_virtual_time_and_the_agent() {
    let home = tempfile::tempdir().unwrap();
    let logged =
        exits(0, home.path(), &["run", "-vv", "--set", "stop.updates=1", "--set", "expect=[]"]);
    assert!(
        logged.lines().any(|line| line.contains("at=10.1") && line.contains("name=edge.")),
        "{logged}"
    );
}
