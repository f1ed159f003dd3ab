//! Users' files: each is read as its format says, or refused with the place and the cause.

use std::path::Path;
use std::process::Command;

use edgetwin::Edgetwin;
use edgetwin::learn::data::{self, Column, Source, Split, Targets, Task};
use tempfile::TempDir;

/// A file under `tests/inputs`.
fn input(name: &str) -> String {
    format!("{}/tests/inputs/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn source(name: &str) -> Source {
    Source { source: input(name), ..Source::default() }
}

fn read(name: &str) -> Split {
    data::load(&source(name), 1).unwrap()
}

fn column(name: &str) -> Vec<Column> {
    vec![Column::Name(name.to_owned())]
}

/// What `edgetwin check` finds in the quickstart with these settings.
fn check(settings: &[&str]) -> Result<Checked, String> {
    let edgetwin = Edgetwin::new();
    let script = edgetwin.load("quickstart", &[&["expect=[]"], settings].concat()).unwrap();
    let production = edgetwin.build(&script.scenario).map_err(|problem| problem.to_string())?;
    Ok(Checked { notes: production.notes.join("\n"), warnings: production.warnings.join("\n") })
}

#[derive(Debug)]
struct Checked {
    notes: String,
    warnings: String,
}

/// As [`check`], with a file of this `text` as `key`.
fn check_text(key: &str, text: &str, settings: &[&str]) -> Result<Checked, String> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("rows.csv");
    std::fs::write(&path, text).unwrap();
    check(&[&[&*format!("{key}={}", path.display())], settings].concat())
}

fn set(key: &str, name: &str) -> String {
    format!("{key}={}", input(name))
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(message.contains(part), "{part}: {message}"));
}

#[test]
fn an_open_quote_is_an_error_at_its_line_in_every_reader() {
    let ignoring = Source { ignore: column("note"), ..source("open-quote.csv") };
    let error = data::load(&ignoring, 1).unwrap_err().message;
    assert_says(&error, &["open-quote.csv, line 32", "never closed"]);
    for key in ["radio.trace", "radio.device_positions", "radio.edge_positions"] {
        let text = "x,y,speed,note\n0,0,1,ok\n5,5,1,\"\n9,9,1,ok\n";
        assert_says(&check_text(key, text, &[]).unwrap_err(), &[key, "line 3", "never closed"]);
    }
}

#[test]
fn a_quote_after_a_space_is_a_quote() {
    assert_eq!(read("space-quote.csv").train.class_names(), ["bad", "ok"]);
}

#[test]
fn an_archive_that_is_damaged_or_has_unexplained_arrays_is_refused() {
    let error = |name| data::load(&source(name), 1).unwrap_err().message;
    assert_says(&error("crc.npz"), &["crc.npz", "array \"x\"", "checksum"]);
    assert_says(&error("pos4.npz"), &["pos4.npz", "arr_2, arr_3", "x_test"]);
}

#[test]
fn arff_has_the_types_and_values_that_it_declares() {
    assert!(matches!(read("numclass.arff").train.targets(), Targets::Real(_)));
    let classes = Source { task: Task::Classification, ..source("numclass.arff") };
    assert_eq!(data::load(&classes, 1).unwrap().train.outputs(), 17);
    assert_eq!(read("case.arff").train.class_names(), ["AA", "Aa", "aa"]);
    let spaced = read("space.arff");
    assert_eq!(spaced.train.class_names(), ["hi", "lo"]);
    assert_eq!(spaced.train.len() + spaced.test.len(), 40);
    assert_eq!(read("comment.arff"), spaced);
    assert_eq!(read("spacenom.arff"), spaced);
}

#[test]
fn row_weights_are_refused_by_name() {
    for name in ["weight.arff", "sparseweight.arff"] {
        let error = data::load(&source(name), 1).unwrap_err().message;
        assert_says(&error, &[name, "line 6", "has the weight \"5\""]);
    }
}

#[test]
fn the_label_under_another_name_is_refused_with_two_keys_that_work() {
    let file = set("data.source", "second-label.csv");
    let error = check(&[&file]).unwrap_err();
    assert_says(&error, &["column \"kind\" gives", "`ignore = [\"kind\"]`", "`keep = [\"kind\"]`"]);
    let dropped = check(&[&file, "data.ignore=['kind']"]).unwrap();
    assert_says(&dropped.notes, &["of 1 inputs"]);
    let kept = check(&[&file, "data.keep=['kind']"]).unwrap();
    assert_says(&kept.notes, &["of 4 inputs"]);
    assert_eq!(dropped.warnings + &kept.warnings, "");
}

#[test]
fn a_detector_may_not_see_a_column_that_says_which_flows_are_attacks() {
    let row = |row: usize| {
        let kind = ["normal", "flood", "scan"][row % 3];
        format!("{},{},{kind}\n", row % 7, u8::from(kind != "normal"))
    };
    let text = format!("size,attack,label\n{}", (0..120).map(row).collect::<String>());
    let error = check_text("detection.data.source", &text, &[]).unwrap_err();
    assert_says(&error, &["detection.data.ignore", "column \"attack\" gives the label away"]);
    let kept = check_text("detection.data.source", &text, &["detection.data.keep=['attack']"]);
    assert_eq!(kept.unwrap().warnings, "");
    // Among three classes it is only part of the answer.
    let warnings = check_text("data.source", &text, &[]).unwrap().warnings;
    assert_says(&warnings, &["column \"attack\" gives part of the label away"]);
}

#[test]
fn a_label_with_no_name_is_refused_if_ambiguous_and_otherwise_named() {
    let file = set("data.source", "headerless.csv");
    assert_says(&check(&[&file]).unwrap_err(), &["data.label", "`label = 2` or `label = 3`"]);
    assert_says(&check(&[&file, "data.label=2"]).unwrap().notes, &["3 classes"]);
    let guessed = check(&[&file, "data.ignore=[3]"]).unwrap();
    assert_says(&guessed.warnings, &["predicting the last column, 2"]);
}

#[test]
fn infinities_are_missing_values_that_a_warning_counts() {
    let text = std::fs::read_to_string(input("infinity.csv")).unwrap();
    let split = read("infinity.csv");
    let count = format!("missing values ({} in all)", text.matches("Infinity").count());
    assert_says(&split.warnings.concat(), &["line 7, column \"rate\"", &count]);

    let folder = TempDir::new().unwrap();
    let path = folder.path().join("gaps.csv");
    std::fs::write(&path, text.replace("Infinity", "")).unwrap();
    let gaps = Source { source: path.display().to_string(), ..Source::default() };
    assert_eq!(split.train, data::load(&gaps, 1).unwrap().train);
}

#[test]
fn several_labels_can_be_harmless() {
    let file = set("detection.data.source", "two-harmless.csv");
    let notes = |normal: &str| check(&[&file, normal]).map(|checked| checked.notes);
    assert_says(&notes("detection.normal=bulb").unwrap(), &["if labelled `bulb`\n"]);
    let both = notes("detection.normal=['Speaker', 'bulb']").unwrap();
    assert_says(&both, &["if labelled `bulb` or `speaker`"]);
    let misspelt = notes("detection.normal=['bulb', 'speeker']").unwrap_err();
    assert_says(&misspelt, &["no row has the label `speeker`"]);
    assert_says(&notes("detection.normal=[]").unwrap_err(), &["set this key"]);

    let rows: String = (0..60)
        .map(|row| format!("{},{}\n", row % 7, ["normal", "BENIGN", "dos"][row % 3]))
        .collect();
    let usual = check_text("detection.data.source", &rows, &[]).unwrap();
    assert_says(&usual.notes, &["if labelled `BENIGN` or `normal`"]);
}

#[test]
fn check_and_run_each_warn_once_of_an_unlabelled_row() {
    let folder = TempDir::new().unwrap();
    let file = set("data.source", "unlabelled-row.csv");
    let settings = [&*file, "devices.count=4", "stop.rounds=1", "expect=[]"];
    for command in ["check", "run"] {
        let output = Command::new(env!("CARGO_BIN_EXE_edgetwin"))
            .current_dir(folder.path())
            .args([command, "quickstart"])
            .args(settings.iter().flat_map(|setting| ["--set", setting]))
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            printed.matches("line 12, column \"y\": rows without a").count(),
            1,
            "{printed}"
        );
    }
    assert_says(&check(&settings).unwrap().warnings, &["left out (1 in all)"]);
}

#[test]
fn names_of_devices_fold_and_surplus_ones_are_reported() {
    let file = set("radio.device_positions", "moves-nfd.csv");
    assert_eq!(check(&[&file, "devices.count=3"]).unwrap().warnings, "");
    assert_says(&check(&[&file, "devices.count=4"]).unwrap_err(), &["no place for device.3"]);
    let warnings = check(&[&file, "devices.count=2"]).unwrap().warnings;
    assert_says(&warnings, &["line 5", "\"cart\" and any after it are not used"]);

    let profiles = "device,speed\nslow,0.5\nfast,2\nspare,1\n";
    let warnings = check_text("radio.trace", profiles, &["devices.count=2"]).unwrap().warnings;
    assert_says(&warnings, &["\"spare\" and any after it"]);
    let sites = check_text("radio.edge_positions", "x,y\n0,0\n90,0\n", &["edges.count=1"]);
    assert_says(&sites.unwrap().warnings, &["line 3", "edges.count is 1 and the file has 2"]);
}

#[test]
fn a_column_that_was_meant_is_named() {
    let upload = check(&[&set("radio.trace", "trace-upload.csv")]).unwrap_err();
    assert_says(&upload, &["unknown column `upload`", "uplink_mbps"]);
    let other = check_text("radio.trace", "speed,up,note\n1,5,slow\n", &[]).unwrap();
    assert_says(&other.warnings, &["not read: \"up\";"]);
    let height = check_text("radio.edge_positions", "x,y,z\n0,0,30\n", &["edges.count=1"]);
    assert_says(&height.unwrap().warnings, &["not read: \"z\";"]);

    for (text, cause) in [
        ("speed,speed\n1,2\n", "columns 1 and 2 are both called \"speed\""),
        ("device,hour,speed\n0,0,1\n0,1,2\n", "line 3, column \"device\": this device has a row"),
        (
            "device,speed\nvan,1\ndevice.0,2\n",
            "line 3, column \"device\": this is a device's number",
        ),
    ] {
        assert_says(&check_text("radio.trace", text, &[]).unwrap_err(), &[cause]);
    }
}

#[test]
fn degrees_under_x_and_y_are_not_taken_for_metres() {
    let error = check(&[&set("radio.edge_positions", "xy-degrees.csv")]).unwrap_err();
    assert_says(&error, &["column \"X\"", "\"Y\" look like degrees", "`x_m`"]);
    let sites = |text| check_text("radio.edge_positions", text, &["edges.count=2"]).unwrap();
    assert_says(&sites("x,y\n144.9671,-37.8183\n151.2093,-33.8688\n").warnings, &["degrees"]);
    for metres in [
        "x_m,y_m\n144.9671,-37.8183\n144.9460,-37.8149\n",
        "x,y\n7.18,0.68\n0.71,6.16\n",
        "x,y\n3.14159,40.27182\n45.57721,2.41421\n",
    ] {
        assert_eq!(sites(metres).warnings, "", "{metres}");
    }
}

#[test]
fn a_measured_track_folds_its_names_and_warns_before_the_run() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("walk.csv");
    let tracks = |path: &Path| format!("d2d.trace={{ train = [{path:?}], test = [{path:?}] }}");
    let on_track = |text: &str| {
        std::fs::write(&path, text).unwrap();
        check(&[&tracks(&path), "edges.count=2"])
    };
    let text = "time,node,dbm\n0,café,-60\n1,CAFE\u{301},-61\n2,hall,-inf\n3,hall,-70\n";
    assert_says(&on_track(text).unwrap().warnings, &["skipped 2 rows"]);
    let millis = "time,node,dbm\n1581249601408,a,-60\n1581249601418,b,-60\n";
    assert_says(&on_track(millis).unwrap_err(), &["line 2", "too large to be in seconds"]);
}
