//! The smart factory's parts depend on each other: each test takes one away.

mod seeds;

use std::collections::BTreeSet;

use edgetwin::runtime::Traced;
use edgetwin::{Edgetwin, Outcome, RunOptions};
use seeds::median_over_seeds;

/// The first 20 s of the factory, with its machines standing still and without the sections in `without`.
fn factory(without: &[&str], overrides: &[&str]) -> Outcome {
    let edgetwin = Edgetwin::new();
    let common = ["expect=[]", "stop.time=20 s", "radio.speed=0 m/s", "trace.agents=cloud"];
    let whole = edgetwin.load("smart-factory", &[&common, overrides].concat()).unwrap();
    let mut table: toml::Table = whole.scenario.to_toml().parse().unwrap();
    table.retain(|section, _| {
        !without.contains(&section) && !["robots", "access"].contains(&section)
    });
    let options = RunOptions { threads: Some(1), details: true, ..RunOptions::default() };
    let outcome =
        edgetwin.run(&edgetwin.parse(&table.to_string()).unwrap().scenario, &options).unwrap();
    assert_eq!(outcome.summary.reason, None);
    outcome
}

/// The devices whose updates reached the cloud after this many seconds.
fn heard_after(seconds: f64, outcome: &Outcome) -> BTreeSet<usize> {
    let received =
        outcome.trace.iter().filter(|event| matches!(event.what, Traced::Received { .. }));
    let updates =
        received.filter(|event| event.at.secs() > seconds && event.text.starts_with("Upload"));
    updates
        .map(|event| {
            event.text.split_once("device: ").unwrap().1.split(',').next().unwrap().parse().unwrap()
        })
        .collect()
}

#[test]
fn without_d2d_links_the_far_devices_updates_stop_arriving() {
    let calm = ["fault=[]", "allocation.coverage=1"];
    let with = factory(&[], &calm);
    let without = factory(&["d2d"], &calm);
    let covered = (24.0 * without.metric("radio.covered")).round() as usize;
    assert!(covered < 22);
    assert_eq!(heard_after(0.0, &without).len(), covered);
    assert!(heard_after(0.0, &with).len() >= covered + 3);
}

#[test]
fn a_quarantined_intruder_drops_out_of_training() {
    let attack = [
        r#"fault=[{kind="intrusion", target="device.5", at="10 s", for="3 s"}]"#,
        "allocation.coverage=1",
        // Wherever the intruder stands, only a quarantine keeps it from being heard.
        "radio.range=200 m",
    ];
    let defended = factory(&[], &attack);
    assert!(heard_after(0.0, &defended).contains(&5) && !heard_after(13.0, &defended).contains(&5));
    let undefended = factory(&[], &[&attack[..], &["detection.detector=none"]].concat());
    assert!(heard_after(13.0, &undefended).contains(&5));
}

#[test]
fn without_a_quorum_no_model_takes_effect_and_nobody_is_quarantined() {
    let faults = r#"fault=[{kind="crash", target="ledger.1..2", at="8 s", for="6 s"}, {kind="intrusion", target="device.5", at="9 s"}]"#;
    let outcome = factory(&[], &[faults, "federation.evaluate_every=1"]);
    let models: Vec<f64> =
        outcome.metrics.series("federation.accuracy").map(|row| row.at.secs()).collect();
    assert!(
        !models.iter().any(|at| (8.1..14.0).contains(at)) && models.iter().any(|&at| at > 14.0)
    );
    assert!(outcome.metric("detection.time_to_quarantine_s") > 5.0);
}

#[test]
fn the_learned_allocation_shortens_the_machines_rounds() {
    let ratio = median_over_seeds(5, |seed| {
        let [learned, random] =
            ["allocation.policy=drl", "allocation.policy=random"].map(|policy| {
                factory(&["detection"], &[seed, "fault=[]", policy]).metric("allocation.cost")
            });
        learned / random
    });
    // The median of five is 0.956 with a standard deviation of 0.008.
    assert!(ratio < 1.0, "{ratio}");
}
