//! Which commands may write in a results folder.

use std::fs;

use crate::desk::Desk;
use crate::running::ENDLESS;

const SMALL: &str = "--set expect=[] --set model.layers=[] --set devices.count=4";

#[test]
fn a_folder_in_use_refuses_every_other_command() {
    let desk = Desk::new();
    for (command, folder, first_file) in [
        ("run", "runs/quickstart-1", "scenario.toml"),
        ("sweep", "runs/quickstart-sweep-1", "sweep.json"),
        ("chaos", "runs/chaos-quickstart-1", "chaos.json"),
    ] {
        let line = format!("{command} {ENDLESS}");
        let _running = desk.start(&line, &format!("{folder}/{first_file}"));
        let first = desk.text(&format!("{folder}/{first_file}"));
        let again = if command == "run" { format!("resume {folder}") } else { line };
        assert!(desk.run(2, &again, &[]).contains("is in use"), "{command}");
        for other in ["run", "sweep", "chaos"] {
            assert!(desk.run(2, other, &["--out", folder]).contains("another --out"));
        }
        assert_eq!(desk.text(&format!("{folder}/{first_file}")), first);
    }
}

#[test]
fn of_runs_started_at_once_into_one_folder_one_writes_it_all() {
    let desk = Desk::new();
    let run = |seed| format!("run {SMALL} --set stop.rounds=1 --seed {seed}");
    let rivals = [1, 2, 3, 4].map(|seed| desk.start(&format!("{} --out shared", run(seed)), ""));
    let mut statuses = rivals.map(|mut rival| rival.0.wait().unwrap().code().unwrap());
    let winner = 1 + statuses.iter().position(|&status| status == 0).unwrap();
    statuses.sort_unstable();
    assert_eq!(statuses, [0, 2, 2, 2]);
    desk.run(0, &run(winner), &["--out", "alone"]);
    assert_eq!(desk.files("shared"), desk.files("alone"));
}

#[test]
fn unfinished_work_goes_on_only_under_the_build_that_began_it() {
    let desk = Desk::new();
    for command in ["sweep", "chaos"] {
        let line = format!("{command} {ENDLESS} --out {command}");
        let path = format!("{command}/{command}.json");
        drop(desk.start(&line, &path));
        let mut manifest = desk.json(&path);
        manifest["build"] = "0".repeat(64).into();
        desk.write(&path, manifest);
        assert!(desk.run(2, &line, &[]).contains("another build"));
    }
}

#[test]
fn a_sweep_stops_when_its_data_changes_under_it() {
    let desk = Desk::new();
    let rows: String = (0..100).map(|row| format!("{},{}\n", row % 7, row % 2)).collect();
    desk.write("d.csv", format!("x,label\n{rows}"));
    let sweep = format!("sweep {SMALL} --set data.source=d.csv --seeds 100000 --threads 1 --out s");
    let mut running = desk.start(&sweep, "s/records/0.json");
    desk.write("new.csv", format!("x,label\n{rows}{rows}"));
    fs::rename(desk.path().join("new.csv"), desk.path().join("d.csv")).unwrap();
    let printed = std::io::read_to_string(running.0.stderr.take().unwrap()).unwrap();
    assert!(printed.contains("d.csv has changed"), "{printed}");
    assert_eq!(running.0.wait().unwrap().code(), Some(2));
}

#[test]
fn a_finished_sweep_times_a_new_target_exactly_or_not_at_all() {
    let desk = Desk::new();
    let sweep = |rounds, target, out| {
        format!("sweep {SMALL} --set stop.rounds={rounds} --target {target} --out {out}")
    };
    desk.run(0, &sweep(5, 0.0, "old"), &[]);
    let record = desk.text("old/records/0.json");
    desk.run(0, &sweep(5, 0.5, "old"), &[]);
    desk.run(0, &sweep(5, 0.5, "new"), &[]);
    assert_eq!(desk.text("old/runs.csv"), desk.text("new/runs.csv"));
    assert_eq!(desk.text("old/records/0.json"), record);

    let long = ["--set=federation.mode=async", "--set=federation.evaluate_every=1"];
    desk.run(0, &sweep(900, 0.0, "thinned"), &long);
    assert!(desk.run(2, &sweep(900, 0.5, "thinned"), &long).contains("keeps too little"));
}
