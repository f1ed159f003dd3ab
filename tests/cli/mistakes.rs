//! Scenarios as people really write them.

use std::fs;

use crate::exits;

#[test]
fn a_mistake_is_shown_on_its_line_with_the_fix_and_nothing_runs() {
    let cases = [
        ("[training]\nlearning_rat = 0.1", 2, "did you mean `learning_rate`?"),
        ("[trainig]\nbatch = 1", 1, "did you mean `training`?"),
        ("[devices]\nepochs = 2", 2, "it belongs in [training]"),
        ("[data]\nseed = 2", 2, "top of the file"),
        ("[data]\n[devices]\ncpu = 2", 3, "like \"2 GHz\""),
        ("[data]\n[devices]\ncpu = 2 GHz", 3, "cpu = \"2 GHz\""),
        ("[data]\n[devices]\nlatency = \"5 GHz\"", 3, "not a unit of duration"),
        ("[training]\nlearning_rate = 0,1", 2, "learning_rate = 0.1"),
        ("[training]\nbatch = 0", 2, "at least 1"),
        ("[training]\nbatch = \"10\"", 2, "leave out the quotes"),
        ("[federation]\nmode = \"asynch\"", 2, "did you mean `async`?"),
        ("[devices]\ncount = 4\n[federation]\nparticipants = 5", 4, "raise devices.count"),
        ("[data]\n[devices]\ncount = 1_000_000_000_000", 3, "at most 20000000"),
        ("[model]\nlayers = [\n\"relu\",\n\"dense 1000000000\"]", 4, "1000000000"),
        ("[data]\nsource = \"absent.csv\"", 2, "absent.csv"),
        (
            "expect = [\"federation.acuracy > 0.9\"]\n[data]",
            1,
            "did you mean `federation.accuracy`?",
        ),
        ("[data]\n[[fault]]\nkind = \"crash\"\ntarget = \"edge.4\"", 4, "edge.0..3"),
        ("[data]\n[[fault]]\nkind = \"crash\"\ntarget = \"ledger.primary\"", 4, "matches no agent"),
        ("[data]\n[[fault]]\nkind = \"crash\"\ntarget = \"cloud\"\nrate = 0.5", 5, "has no `rate`"),
        ("[data]\n[[fault]]\nkind = \"intrusion\"\ntarget = \"device.0\"", 4, "[detection]"),
        ("[data]\n[fault]\nkind = \"crash\"", 2, "[[fault]]"),
        ("seed = 1e30\n[data]", 1, "too many digits"),
        ("format = 2\n[data]", 1, "at most 1"),
        ("[federation]\nselector = \"mine.py:Mine\"", 2, "pip install"),
        ("[flower]\napp = \"absent\"", 2, "pyproject.toml"),
        ("[agents]\ndevices = \"mine.py:Mine\"", 2, "pip install"),
        ("[agents]\ndevices = \"mine.py\"", 2, "\"file.py:name\""),
    ];
    let home = tempfile::tempdir().unwrap();
    for (text, line, fix) in cases {
        fs::write(home.path().join("s.toml"), text).unwrap();
        let printed = exits(2, home.path(), &["run", "s.toml", "--out", "out"]);
        assert!(printed.contains(&format!("s.toml:{line}:")) && printed.contains(fix), "{printed}");
        assert!(!home.path().join("out").exists());
    }
}

#[test]
fn a_mistake_in_a_set_names_it() {
    let home = tempfile::tempdir().unwrap();
    assert!(
        exits(2, home.path(), &["check", "--set", "devices.cont=3"])
            .contains("--set devices.cont=3: unknown key")
    );
    assert!(exits(2, home.path(), &["check", "--set", "devices.count"]).contains("KEY=VALUE"));
    assert!(exits(2, home.path(), &["check", "--set", "fault.0.at=5s"]).contains("no item `0`"));
}

#[test]
fn a_scenario_without_agents_is_refused() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("s.toml"), "stop.time = '1 s'").unwrap();
    for command in ["run", "sweep", "chaos"] {
        assert!(exits(2, home.path(), &[command, "s.toml"]).contains("nothing to run"));
    }
}

#[test]
fn resume_says_how_a_sweep_goes_on() {
    let home = tempfile::tempdir().unwrap();
    exits(0, home.path(), &["sweep", "phold", "--set", "phold.agents=8", "--out", "s"]);
    assert!(exits(2, home.path(), &["resume", "s"]).contains("repeat its command"));
}

#[test]
fn letter_case_line_endings_and_encodings_do_not_matter() {
    let clean = "[training]\nlearning_rate = 0.1\n[devices]\ncount = 10\ncpu = \"1..2 GHz\"\n[federation]\nmode = \"async\"\n";
    let typed = "[Training]\r\nLearning-Rate = 0.1\r\n[DEVICES]\r\ncount = 1e1\r\ncpu = '1 .. 2ghz'\r\n[federation]\r\nmode = 'Async'";
    let utf16 = format!("\u{feff}{typed}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let home = tempfile::tempdir().unwrap();
    let checked = [clean.into(), typed.into(), format!("\u{feff}{typed}").into(), utf16].map(
        |bytes: Vec<u8>| {
            fs::write(home.path().join("s.toml"), bytes).unwrap();
            exits(0, home.path(), &["check", "s.toml"])
        },
    );
    assert!(checked.iter().all(|printed| *printed == checked[0]));
}

#[test]
fn absurd_files_are_refused() {
    let home = tempfile::tempdir().unwrap();
    for (text, cause) in [
        ("#".repeat(5 << 20), "too large"),
        (format!("a = {}", "[".repeat(100_000)), "recurs"),
        (String::new(), "nothing to run"),
    ] {
        fs::write(home.path().join("s.toml"), text).unwrap();
        assert!(exits(2, home.path(), &["check", "s.toml"]).contains(cause), "{cause}");
    }
}

#[test]
fn a_sweeps_target_must_be_logged_as_the_run_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["devices.energy_j >= 1", "network.bytes >= 1", "radio.covered >= 0.5"] {
        let sweep = ["sweep", "quickstart", "--set", "radio={}", "--target", target];
        assert!(crate::exits(2, folder.path(), &sweep).contains("is not logged"), "{target}");
    }
}

#[test]
fn a_flower_app_is_told_what_to_install() {
    let app = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/flower/mean");
    let printed = exits(2, tempfile::tempdir().unwrap().path(), &["check", app]);
    assert!(printed.contains("pip install \".[flower]\""), "{printed}");
}
