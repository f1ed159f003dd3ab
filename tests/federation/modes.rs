//! The three modes end to end, and the faults that users of other tools report.

use edgetwin::runtime::AgentId;
use edgetwin::{Outcome, RunStatus};

use crate::seeds::median_over_seeds;
use crate::{MODES, completed, model, run, try_run};

fn time_to(accuracy: f64, outcome: &Outcome) -> f64 {
    outcome
        .metrics
        .series("federation.accuracy")
        .find(|row| row.value >= accuracy)
        .unwrap()
        .at
        .secs()
}

#[test]
fn quickstart_passes_93_percent_in_each_mode_with_every_update_applied() {
    for mode in MODES {
        let outcome = completed(&[mode]);
        assert!(outcome.metric("federation.accuracy") >= 0.93, "{mode}");
        assert_eq!(
            (outcome.metric("federation.updates"), outcome.metric("federation.missed")),
            (960.0, 0.0)
        );
        assert_eq!(outcome.summary.warnings, [""; 0]);
    }
}

#[test]
fn threads_and_hosts_change_nothing_under_faults_and_the_seed_does() {
    let faults = r#"fault=[
        {kind="crash", target="edge.1", at="0.3 s", for="1 s"}, {kind="panic", target="cloud", at="0.7 s", for="0.2 s"},
        {kind="loss", target="25% of device.*", rate=0.2}, {kind="delay", target="edge.2", by="0..80 ms"},
        {kind="partition", target="device.0..3", when="federation.updates >= 60", for="2 s"}]"#;
    for mode in MODES {
        let result = |threads, more: &str| {
            let outcome = try_run(
                threads,
                &[mode, faults, "stop.updates=200", "federation.deadline=1 s", more],
            )
            .unwrap();
            assert!(
                outcome.summary.faults.iter().all(|fault| fault.hits > 0),
                "{:?}",
                outcome.summary
            );
            (model(&outcome), format!("{:?}", outcome.metrics.rows()), outcome.summary.digest)
        };
        let first = result(1, "runtime.hosts=auto");
        for (threads, hosts) in
            [(2, "runtime.hosts=per-agent"), (8, "runtime.hosts=3"), (2, "runtime.hosts=1")]
        {
            assert!(first == result(threads, hosts), "{mode} {hosts}");
        }
        assert_ne!(first.2, result(1, "seed=2").2);
    }
}

#[test]
fn a_straggler_holds_up_only_synchronous_rounds() {
    let straggler = r#"fault=[{kind="slow", target="device.0", factor=10}]"#;
    let [sync, asynchronous, buffered] =
        MODES.map(|mode| time_to(0.93, &completed(&[mode, straggler])));
    assert!(2.0 * asynchronous < sync && 2.0 * buffered < sync, "{sync} {asynchronous} {buffered}");
}

#[test]
fn the_number_of_edge_servers_does_not_change_the_mean() {
    let uneven = ["stop.updates=10", "devices.count=10", "data.partition={dirichlet=0.5}"];
    let [one, nine] = ["edges.count=1", "edges.count=9"]
        .map(|edges| model(&completed(&[&uneven[..], &[edges]].concat())));
    assert!(one.iter().zip(&nine).all(|(a, b)| (a - b).abs() < 1e-6));
}

#[test]
fn one_round_takes_the_time_and_energy_of_the_formulas() {
    let outcome = completed(&[
        "stop.updates=1",
        "devices={count=1, cpu=\"1 GHz\", uplink=\"1 Mbit/s\", downlink=\"2 Mbit/s\", latency=\"20 ms\", idle_power=\"1 mW\"}",
        "edges.count=1",
        "data.samples_per_device=100",
        "training={epochs=2, cycles_per_sample=1e7}",
    ]);
    // 4,810 parameters are 153,920 bits. Training is 2e9 cycles: 2 s, and 1e-28 x 2e9 x 1e18 = 0.2 J.
    let (download, upload) = (0.02 + 0.07696, 0.02 + 0.15392);
    let close = |name: &str, expected: f64| {
        assert!((outcome.metric(name) / expected - 1.0).abs() < 0.01, "{name}")
    };
    close("devices.compute_energy_j", 0.2);
    close("devices.send_energy_j", 0.2 * 0.15392);
    close("devices.idle_energy_j", 0.001 * (outcome.summary.virtual_time_s - 2.0 - 0.15392));
    let parts =
        ["compute", "send", "idle"].map(|part| outcome.metric(&format!("devices.{part}_energy_j")));
    assert_eq!(parts.iter().sum::<f64>(), outcome.metric("devices.energy_j"));
    let ended = outcome.metrics.series("federation.accuracy").last().unwrap().at.secs();
    assert!((ended / (0.01 + download + 2.0 + upload + 0.01) - 1.0).abs() < 0.001, "{ended}");
}

#[test]
fn staleness_counts_the_versions_made_since_the_download() {
    // Four devices fetch version 0. The slow one's update comes after the others' three versions.
    let outcome = completed(&[
        "federation.mode=async",
        "stop.updates=4",
        "devices={count=4, cpu=\"1 GHz\", uplink=\"9 Mbit/s\", downlink=\"9 Mbit/s\", latency=\"20 ms\"}",
        r#"fault=[{kind="slow", target="device.3", factor=1.5}]"#,
    ]);
    assert_eq!(outcome.metric("federation.staleness"), f64::from(1 + 2 + 3) / 4.0);
}

#[test]
fn an_update_delivered_twice_counts_once() {
    let clean = completed(&["stop.updates=72"]);
    let doubled = r#"fault=[{kind="duplicate", target="*", rate=1}]"#;
    assert!(
        model(&clean)
            .iter()
            .zip(model(&completed(&["stop.updates=72", doubled])))
            .all(|(a, b)| (a - b).abs() < 1e-5)
    );
    for mode in MODES {
        assert_eq!(
            completed(&[mode, "stop.updates=72", doubled]).metric("federation.updates"),
            72.0
        );
    }
}

#[test]
fn an_update_after_its_round_has_closed_does_not_count() {
    let late = r#"fault=[{kind="delay", target="device.0", by="0.7 s"}]"#;
    let outcome = completed(&["stop={rounds=5}", "federation.deadline=1 s", late]);
    assert_eq!(
        (outcome.metric("federation.updates"), outcome.metric("federation.missed")),
        (115.0, 5.0)
    );
}

#[test]
fn a_round_that_loses_every_update_keeps_the_model_and_is_skipped() {
    let cut = r#"fault=[{kind="partition", target="device.*", one_way=true, for="2.5 s"}]"#;
    let outcome = completed(&["stop={rounds=1}", "federation.deadline=1 s", cut]);
    assert_eq!(
        (outcome.metric("federation.skipped"), outcome.metric("federation.rounds")),
        (3.0, 1.0)
    );
    assert_eq!(outcome.metrics.series("federation.accuracy").count(), 2);
}

#[test]
fn a_device_that_goes_offline_while_training_is_missed_only_at_the_deadline() {
    let crash = r#"fault=[{kind="crash", target="device.5", at="65 ms"}]"#;
    let outcome =
        completed(&["stop={rounds=1}", "devices.cpu=50 MHz", "federation.deadline=7 s", crash]);
    assert_eq!(outcome.metric("federation.updates"), 23.0);
    assert!((7.0..7.1).contains(&outcome.summary.virtual_time_s));
}

#[test]
fn buffered_mode_learns_at_its_defaults_in_a_fleet_far_larger_than_its_buffer() {
    let fleet = [
        "devices.count=240",
        "data.samples_per_device=60",
        "stop.updates=4800",
        "federation.evaluate_every=0",
    ];
    let accuracy = |more: &[&str]| run(&[&fleet[..], more].concat()).metric("federation.accuracy");
    let buffered = accuracy(&["federation.mode=buffered"]);
    assert!(buffered > accuracy(&[]) - 0.05, "{buffered}");
}

#[test]
fn training_that_a_crash_cuts_short_leaves_no_residual_for_top_k() {
    // One device takes one full-batch step in each round of about a second.
    let lone = [
        "devices={count=1, cpu='1 GHz'}",
        "data.samples_per_device=10",
        "training={cycles_per_sample=1e8}",
        "federation.compression.top_k=0.1",
        "stop={rounds=3}",
    ];
    let crash = "fault=[{kind='crash', target='device.0', at='1.6 s', for='0.1 s'}]";
    let (calm, crashed) = (completed(&lone), completed(&[&lone[..], &[crash]].concat()));
    assert_eq!(crashed.metric("federation.skipped"), 1.0);
    let gaps = model(&calm).into_iter().zip(model(&crashed)).map(|(a, b)| (a - b).abs());
    assert!(gaps.fold(0.0, f32::max) < 1e-5);
}

#[test]
fn a_dead_servers_devices_move_and_a_crashed_cloud_goes_on_from_its_disk() {
    let faults = r#"fault=[{kind="crash", target="edge.1", at="0.5 s"}, {kind="crash", target="cloud", at="3 s", for="1 s"}]"#;
    for mode in MODES {
        let outcome = completed(&[mode, "federation.deadline=1 s", faults]);
        assert_eq!(outcome.metric("federation.updates"), 960.0);
        assert!(
            outcome.metric("federation.moved") > 24.0
                && outcome.metric("federation.missed") <= 24.0,
            "{:?}",
            outcome.summary
        );
        assert!(outcome.metric("federation.accuracy") >= 0.93);
    }
}

#[test]
fn a_fleet_that_crashes_for_good_stalls_and_says_who_waits() {
    let crash = r#"fault=[{kind="crash", target="device.*", at="1 s"}]"#;
    for (mode, stop) in
        MODES.into_iter().zip(["stop={rounds=99}", "stop={time=\"20 s\"}", "stop={time=\"1 h\"}"])
    {
        let summary = run(&[mode, stop, crash]).summary;
        let reason = summary.reason.unwrap();
        assert_eq!(summary.status, RunStatus::Stalled);
        assert!(
            reason.contains("and 20 more: down")
                && reason.contains("cloud: waiting for updates from 24 devices"),
            "{reason}"
        );
    }
}

#[test]
fn a_learning_rate_that_ruins_every_device_fails_the_run() {
    for (mode, rate) in
        MODES.into_iter().flat_map(|mode| ["1e2", "1e6", "1e30"].map(|rate| (mode, rate)))
    {
        let outcome = run(&[mode, "stop.updates=120", &format!("training.learning_rate={rate}")]);
        assert_eq!(
            outcome.cause.as_deref(),
            Some("divergence"),
            "{mode} {rate} {:?}",
            outcome.summary
        );
    }
}

#[test]
fn devices_without_rows_are_never_invited() {
    let invited = median_over_seeds(3, |seed| {
        let outcome = completed(&[
            seed,
            "stop={rounds=2}",
            "devices.count=100",
            "data.partition={dirichlet=0.01}",
        ]);
        assert_eq!(outcome.metric("federation.missed"), 0.0);
        outcome.metric("federation.updates") / 2.0
    });
    // 45 devices get rows, with a standard deviation of 5.
    assert!(invited < 60.0, "{invited}");
}

#[test]
fn a_fault_that_never_fires_is_a_warning_with_its_hits() {
    let outcome =
        completed(&["stop.updates=240", r#"fault=[{kind="crash", target="edge.0", at="1 h"}]"#]);
    assert_eq!(outcome.summary.warnings, ["the crash fault on edge.0 never began: 0 hits"]);
}

#[test]
fn each_form_of_target_names_the_right_agents() {
    let hit = |target: &str| {
        let outcome =
            run(&["stop.updates=1", &format!("fault=[{{kind=\"slow\", target={target}}}]")]);
        let ids: Vec<AgentId> = outcome.faults[0].as_ref().unwrap().targets.iter().collect();
        ids.into_iter().map(|id| outcome.roster.name(id)).collect::<Vec<_>>()
    };
    assert_eq!(hit("\"device.2..4\""), ["device.2", "device.3", "device.4"]);
    assert_eq!(hit("[\"Cloud\", \"edge.1\"]"), ["edge.1", "cloud"]);
    assert_eq!((hit("\"edge.*\"").len(), hit("\"25% of device.*\"").len()), (4, 6));
    assert!(hit("\"2 of device.*\"").iter().all(|name| hit("\"25% of device.*\"").contains(name)));
}

#[test]
fn with_a_ledger_a_model_takes_effect_only_once_committed() {
    let outage = r#"fault=[{kind="crash", target="ledger.0..1", for="4 s"}]"#;
    for mode in MODES {
        let outcome = completed(&[mode, "stop={rounds=2}", "ledger.nodes=4", outage]);
        assert!(
            outcome.metrics.series("federation.accuracy").nth(1).unwrap().at.secs() > 4.0,
            "{mode}"
        );
    }
}

/// McMahan et al. 2017 reach 97% in 87 to 92 rounds at their best learning rate.
#[test]
#[ignore = "needs MNIST in EDGETWIN_DATA"]
fn mnist_passes_97_percent_within_100_rounds() {
    let source = format!("data.source={}/mnist", std::env::var("EDGETWIN_DATA").unwrap());
    let setting = [
        "stop={rounds=100}",
        "model.layers=[\"dense 200\", \"relu\", \"dense 200\", \"relu\"]",
        "devices={count=100}",
        "training={epochs=1, batch=10, learning_rate=0.1}",
        "federation={participants=10, evaluate_every=0}",
        &source,
    ];
    assert!(try_run(2, &setting).unwrap().metric("federation.accuracy") >= 0.97);
}
