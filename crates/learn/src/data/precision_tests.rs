//! Reads numbers that differ only past the seventh digit, as clock times and identifiers do.

use super::tests::{Folder, features, npz};
use super::*;

const EPOCH: i64 = 1_700_000_000;

/// Two training rows and a test row, whose times standardise to -1, 1 and 3.
const TIMES: [i64; 3] = [EPOCH + 10, EPOCH + 20, EPOCH + 30];
/// Their labels, which standardise to 1, -1 and 2.
const LABELS: [f64; 3] = [EPOCH as f64 + 0.75, EPOCH as f64 + 0.25, EPOCH as f64 + 1.0];

#[track_caller]
fn assert_standardised(source: &Source) {
    let split = load(source, 1).unwrap();
    assert_eq!(features(&split.train), [-1.0, 1.0]);
    assert_eq!(features(&split.test), [3.0]);
    assert_eq!(split.train.targets(), &Targets::Real(vec![1.0, -1.0]));
    assert_eq!(split.test.targets(), &Targets::Real(vec![2.0]));
    assert_eq!(split.warnings, [""; 0]);
    let saved = serde_json::json!(split.encoding);
    assert_eq!(saved["inputs"][0]["offset"], 1_700_000_015.0);
    assert_eq!(saved["inputs"][0]["divisor"], 5.0);
    assert_eq!(saved["target"], serde_json::json!({ "offset": 1_700_000_000.5, "divisor": 0.25 }));
}

#[test]
fn a_tables_clock_times_keep_their_seconds() {
    let arff = "@relation r\n@attribute time numeric\n@attribute label numeric\n@data\n";
    let rows = [0, 1, 2].map(|row| format!("{},{}\n", TIMES[row], LABELS[row]));
    for header in ["time,label\n", arff] {
        let folder = Folder::new();
        let test = Some(folder.write("test", format!("{header}{}", rows[2])));
        let train = folder.source("train", format!("{header}{}", rows[..2].concat()));
        assert_standardised(&Source { test, ..train });
    }
}

#[test]
fn an_arrays_clock_times_keep_their_seconds() {
    let labels = LABELS.map(f64::to_le_bytes).concat();
    let integers = TIMES.map(i64::to_le_bytes).concat();
    let floats = TIMES.map(|time| (time as f64).to_le_bytes()).concat();
    for (dtype, times) in [("<i8", integers), ("<f8", floats)] {
        let bytes = npz(&[
            ("x_train", dtype, "False", "(2, 1)", &times[..16]),
            ("y_train", "<f8", "False", "(2,)", &labels[..16]),
            ("x_test", dtype, "False", "(1, 1)", &times[16..]),
            ("y_test", "<f8", "False", "(1,)", &labels[16..]),
        ]);
        assert_standardised(&Folder::new().source("set.npz", bytes));
    }
}

#[test]
fn class_identifiers_keep_every_digit() {
    for first in [EPOCH, 1 << 60] {
        let ids: Vec<i64> = (0..10).map(|row| first + row % 2).collect();
        let labels: Vec<u8> = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
        let sizes = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3];
        let arrays =
            npz(&[("x", "|u1", "False", "(10,)", &sizes), ("y", "<i8", "False", "(10,)", &labels)]);
        let rows: String = sizes.iter().zip(ids).map(|(x, id)| format!("{x},{id}\n")).collect();
        let folder = Folder::new();
        for source in [folder.source("set.npz", arrays), folder.source("rows.csv", rows)] {
            let split = load(&source, 1).unwrap();
            assert_eq!(split.train.class_names(), [first.to_string(), (first + 1).to_string()]);
        }
    }
}

fn load_rows(row: impl Fn(i64) -> String, scaling: Scaling) -> Result<Split> {
    let rows: String = (0..50).map(|index| row(index) + "\n").collect();
    let folder = Folder::new();
    load(&Source { scaling, ..folder.source("rows.csv", format!("time,label\n{rows}")) }, 1)
}

#[test]
fn a_time_near_the_label_is_no_copy_of_it_but_a_rounded_label_is() {
    let near = |row| format!("{},{}.5", EPOCH + row, EPOCH + row * 7 % 50);
    assert!(load_rows(near, Scaling::Auto).is_ok());
    let label = |row| 100.0 + (row as f64).sin();
    let rounded = |row| format!("{},{}", label(row) as f32, label(row));
    let error = load_rows(rounded, Scaling::Auto).unwrap_err();
    assert!(error.message.contains("the two are equal in every row"), "{error}");
}

#[test]
fn differences_that_are_still_lost_are_warned_of() {
    let warnings = |first: i64, scaling| {
        let row = |row| format!("{},{}", first + row, row % 2);
        load_rows(row, scaling).unwrap().warnings.concat()
    };
    assert!(warnings(EPOCH, Scaling::None).contains("set scaling to \"standard\""));
    assert!(warnings(1 << 60, Scaling::Auto).contains("column \"time\" has more than 15 digits"));
    for scaling in [Scaling::Standard, Scaling::MinMax, Scaling::Log] {
        assert_eq!(warnings(EPOCH, scaling), "");
    }
    assert_eq!(warnings(0, Scaling::None), "");
}

#[test]
fn rounding_in_the_last_digit_is_not_scaled_up_into_a_signal() {
    let row = |row| format!("{},{}", if row % 3 == 0 { 0.1 + 0.2 } else { 0.3 }, row % 2);
    let split = load_rows(row, Scaling::Auto).unwrap();
    assert!(features(&split.train).iter().all(|value| value.abs() < 1e-9));
}
