//! Who is asked, and how many of their updates count.

use crate::{MODES, column, completed, table};

const STRAGGLERS: &str = r#"fault=[{kind="slow", target="device.0..1", factor=20}]"#;

/// A hundred devices, of which every tenth is never on, and the `--set` for their trace.
fn tenth_offline() -> (tempfile::NamedTempFile, String) {
    let rows = (0..100).map(|device| format!("{device},0,{}\n", u32::from(device % 10 != 0)));
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    std::fs::write(&file, format!("device,time_s,available\n{}", String::from_iter(rows))).unwrap();
    let setting = format!("trace={}", file.path().display());
    (file, setting)
}

#[test]
fn devices_that_were_never_on_are_never_invited() {
    let (_file, trace) = tenth_offline();
    let fleet = ["devices.count=100", "federation.participants=10", "stop.rounds=20"];
    for (section, links) in
        [("radio", "radio={bandwidth='10 GHz', area='50 m'}"), ("devices", "edges.count=4")]
    {
        for mode in MODES {
            let all_on = [&fleet[..], &[links, mode]].concat();
            let outcome = completed(&[&all_on[..], &[&format!("{section}.{trace}")]].concat());
            let asked = column(&outcome, "updates.csv", "device");
            assert!(asked.iter().all(|device| device % 10.0 != 0.0), "{section} {mode}");
            assert_eq!(outcome.metric("federation.missed"), 0.0);
            let usual_s = completed(&all_on).summary.virtual_time_s;
            assert!(outcome.summary.virtual_time_s < 1.5 * usual_s + 0.1, "{section} {mode}");
        }
    }
}

#[test]
fn a_fleet_that_comes_and_goes_misses_only_those_that_leave_at_work() {
    let pattern = "devices.availability={on='20..40 s', off='20..40 s'}";
    for mode in MODES {
        let outcome = completed(&[mode, pattern, "federation.deadline=1 s", "stop={time='60 s'}"]);
        // Half the fleet is away at any time, and each device leaves at most twice.
        assert!(outcome.metric("federation.missed") <= 48.0, "{mode}");
        assert!(outcome.metric("federation.updates") > 500.0, "{mode}");
        assert!(column(&outcome, "devices.csv", "updates").iter().all(|&count| count > 0.0));
    }
}

#[test]
fn over_selection_keeps_the_first_to_arrive_on_any_number_of_edge_servers() {
    for edges in ["edges.count=1", "edges.count=4", "edges.count=10"] {
        let plain = ["stop={rounds=20}", "federation.participants=10", edges, STRAGGLERS];
        let outcome = completed(&[&plain[..], &["federation.over_selection=0.3"]].concat());
        assert_eq!(outcome.metric("federation.updates"), 200.0, "{edges}");
        let usual_s = completed(&plain).summary.virtual_time_s;
        assert!(outcome.summary.virtual_time_s < 0.6 * usual_s, "{edges}");
    }
}

#[test]
fn a_run_applies_exactly_its_updates_under_faults() {
    let faults = r#"fault=[{kind="loss", target="device.*", rate=0.2},
        {kind="crash", target="edge.1", at="0.3 s", for="3 s"},
        {kind="crash", target="cloud", at="2 s", for="1 s"}]"#;
    for mode in MODES {
        for seed in 1..=5 {
            let outcome = completed(&[mode, "stop.updates=120", faults, &format!("seed={seed}")]);
            assert_eq!(outcome.metric("federation.updates"), 120.0, "{mode} {seed}");
        }
    }
}

#[test]
fn stragglers_send_partial_updates_that_arrive_in_time() {
    // The 18 steps of an update take 51 ms, or a straggler twenty times that.
    let fleet =
        "devices={count=24, cpu='100 MHz', uplink='1 Gbit/s', downlink='1 Gbit/s', latency='1 ms'}";
    let tight = ["stop={rounds=3}", "federation.deadline=0.6 s", fleet, STRAGGLERS];
    assert_eq!(completed(&tight).metric("federation.updates"), 66.0);
    let outcome = completed(&[&tight[..], &["federation.partial_updates=true"]].concat());
    assert_eq!(outcome.metric("federation.updates"), 72.0);
    for row in table(&outcome, "updates.csv") {
        assert_eq!(row.number("steps") < 18.0, row.number("device") < 2.0, "{row:?}");
    }
}

#[test]
fn each_device_keeps_the_steps_that_it_draws_from_a_range() {
    let steps =
        column(&completed(&["stop={rounds=2}", "training.steps=2..9"]), "updates.csv", "steps");
    assert_eq!(steps[..24], steps[24..]);
    assert!(steps.iter().all(|steps| (2.0..=9.0).contains(steps)));
    assert!(steps.iter().any(|&other| other != steps[0]));
}
