//! The results for each evaluation, update, device and class.

use crate::{MODES, Row, column, completed, file, table};

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-5 * expected.abs(), "{found} against {expected}");
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn every_evaluation_has_its_round() {
    let outcome = completed(&["stop={rounds=20}", "federation.evaluate_every=7"]);
    assert_eq!(column(&outcome, "rounds.csv", "round"), [0.0, 7.0, 14.0, 20.0]);
    assert_eq!(column(&outcome, "rounds.csv", "updates"), [0.0, 168.0, 336.0, 480.0]);
    let last = table(&outcome, "rounds.csv").pop().unwrap();
    assert_eq!(last.number("accuracy"), outcome.metric("federation.accuracy"));
    let only_last = completed(&["stop={rounds=3}", "federation.evaluate_every=0"]);
    assert_eq!(column(&only_last, "rounds.csv", "round"), [3.0]);
}

#[test]
fn every_mode_is_scored_after_the_same_work() {
    for mode in MODES {
        let outcome = completed(&[mode, "stop.updates=72"]);
        assert_eq!(column(&outcome, "rounds.csv", "updates"), [0.0, 24.0, 48.0, 72.0], "{mode}");
    }
}

#[test]
fn uplink_bytes_are_those_of_the_updates_and_little_more() {
    let bytes = column(&completed(&["stop={rounds=2}"]), "rounds.csv", "uplink_bytes");
    let overhead = bytes[2] / 48.0 - 4.0 * 4810.0;
    assert!(bytes[0] == 0.0 && (0.0..200.0).contains(&overhead), "{bytes:?}");
}

#[test]
fn the_training_loss_weighs_devices_by_their_rows() {
    let outcome = completed(&["stop={rounds=1}", "data.partition={quantity=0.3}"]);
    let [rows, losses] = ["samples", "loss"].map(|name| column(&outcome, "updates.csv", name));
    let total: f64 = rows.iter().zip(&losses).map(|(rows, loss)| rows * loss).sum();
    assert_close(outcome.metric("federation.training_loss"), total / rows.iter().sum::<f64>());
    assert!(mean(&losses) > 1.2 * outcome.metric("federation.training_loss"));
}

#[test]
fn the_tables_agree_with_each_other_and_with_the_metrics() {
    let lossy = r#"fault=[{kind="loss", target="device.*", rate=0.1}]"#;
    for mode in MODES {
        let outcome = completed(&[mode, "stop.updates=240", "federation.deadline=0.5 s", lossy]);
        let updates = table(&outcome, "updates.csv");
        let with = |word: &'static str| updates.iter().filter(move |row| row.0["outcome"] == word);
        assert_eq!(with("applied").count(), 240);
        assert_eq!(with("missed").count() as f64, outcome.metric("federation.missed"));
        assert!(with("applied").all(|row| row.number("arrived_s") > row.number("asked_s")));
        let staleness: Vec<f64> = with("applied").map(|row| row.number("staleness")).collect();
        assert_close(mean(&staleness), outcome.metric("federation.staleness"));
        for device in table(&outcome, "devices.csv") {
            let is_its = |row: &&Row| row.0["device"] == device.0["device"];
            assert_eq!(with("applied").filter(is_its).count() as f64, device.number("updates"));
        }
        let energy = column(&outcome, "devices.csv", "energy_j");
        assert_close(energy.iter().sum(), outcome.metric("devices.energy_j"));
    }
}

#[test]
fn devices_are_scored_on_rows_of_their_own() {
    let outcome = completed(&[
        "stop={rounds=3}",
        "devices.count=25",
        "data={partition={classes=2}, device_test_share=0.2, held_out_share=0.2}",
    ]);
    let devices = table(&outcome, "devices.csv");
    let (held_out, training): (Vec<_>, Vec<_>) =
        devices.iter().partition(|row| row.number("held_out") == 1.0);
    assert!(held_out.len() == 5 && held_out.iter().all(|row| row.number("updates") == 0.0));
    let accuracies = |rows: &[&Row]| Vec::from_iter(rows.iter().map(|row| row.number("accuracy")));
    assert_close(outcome.metric("federation.held_out_accuracy"), mean(&accuracies(&held_out)));
    let mut sorted = accuracies(&training);
    sorted.sort_by(f64::total_cmp);
    assert_close(outcome.metric("federation.device_accuracy"), mean(&sorted));
    assert_close(outcome.metric("federation.worst_device_accuracy"), mean(&sorted[..2]));
    let by_class = column(&outcome, "classes.csv", "accuracy");
    assert_eq!(by_class.len(), 10);
    let worst = by_class.into_iter().fold(1.0, f64::min);
    assert_close(outcome.metric("federation.worst_class_accuracy"), worst);
}

#[test]
fn a_run_can_stop_on_validation_rows_that_no_device_trains_on() {
    let stop = "stop={rounds=99, when='federation.validation_accuracy >= 0.8'}";
    let outcome = completed(&["data.validation_share=0.25", stop]);
    let scores = column(&outcome, "rounds.csv", "validation_accuracy");
    assert_eq!(scores.iter().position(|&score| score >= 0.8), Some(scores.len() - 1));
    let rows = |outcome| column(outcome, "devices.csv", "samples").iter().sum::<f64>();
    assert!((rows(&outcome) / rows(&completed(&["stop={rounds=1}"])) - 0.75).abs() < 0.01);
}

#[test]
fn a_table_of_over_100_000_rows_is_left_out_unless_it_is_asked_for() {
    let fleet = [
        "stop={rounds=1}",
        "devices.count=100001",
        "data.samples_per_device=1",
        "federation.participants=10",
    ];
    let usual = completed(&fleet);
    assert!(file(&usual, "devices.csv").is_none() && file(&usual, "updates.csv").is_some());
    assert!(file(&usual, "devices.csv.left-out.txt").is_some());
    let asked = completed(&[&fleet[..], &["federation.long_tables=true"]].concat());
    let lines = file(&asked, "devices.csv").unwrap().iter().filter(|&&byte| byte == b'\n').count();
    assert_eq!(lines, 100_002);
}
