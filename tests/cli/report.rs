//! What a run's report shows, against what the run measured.

use std::collections::BTreeSet;

use crate::desk::Desk;
use crate::page::{Page, between};

const TIMELINE: &str = "Who was computing, sending or waiting";
const ONE_ROUND: &str = "run quickstart --set expect=[] --set stop.rounds=1";

fn end_s(desk: &Desk) -> f64 {
    desk.json("out/summary.json")["virtual_time_s"].as_f64().unwrap()
}

fn metric(desk: &Desk, name: &str) -> f64 {
    desk.json("out/summary.json")["metrics"][name].as_f64().unwrap()
}

/// The page gives four digits.
#[track_caller]
fn assert_near(shown: f64, expected: f64) {
    assert!((shown / expected - 1.0).abs() < 2e-3, "{shown} is shown for {expected}");
}

#[test]
fn the_charts_of_a_stalled_run_cover_the_stall() {
    let desk = Desk::new();
    let crash = r#"fault=[{ kind = "crash", target = "ledger.2..3", at = "2 s" }]"#;
    let page = Page::of(&desk, 1, "run faults/lost-quorum", &["--set", crash]);
    let blocks = page.figure("Ledger", "Blocks committed").dots("committed");
    let [.., last_block, end] = &blocks[..] else { panic!("{blocks:?}") };
    assert_near(end.time_s, end_s(&desk));
    assert!(last_block.time_s < 2.1 && end.value == last_block.value);
    let latencies = page.figure("Ledger", "Commit latency").dots("transaction");
    assert!(latencies.iter().all(|dot| dot.x_px < end.x_px / 4.0));
}

#[test]
fn no_line_crosses_an_outage() {
    let desk = Desk::new();
    let pause = r#"fault=[{ kind = "pause", target = "cloud", when = "federation.rounds >= 6", for = "20 s" }]"#;
    let run = "run quickstart --set expect=[] --set stop.rounds=12";
    let page = Page::of(&desk, 0, run, &["--set", pause]);
    let accuracy = page.figure("Federation", "Accuracy");
    let lines = accuracy.lines("test accuracy");
    assert!(lines.len() == 2 && lines[1][0] - lines[0][1] > 200.0, "{lines:?}");
    assert!(accuracy.caption.contains("A gap is"));
    assert_near(page.figure("Timeline", TIMELINE).total_s("cloud", "paused"), 20.0);
}

#[test]
fn a_short_run_of_sensors_shows_its_last_windows_and_its_airtime() {
    let desk = Desk::new();
    let access = r#"access={ policy = "tdma", slot = "100 ms", slots = 400, monitoring = { baseline_slots = 250, data_sets = 0 } }"#;
    let page = Page::of(&desk, 0, "run bayesian-access", &["--set", access]);
    let alerts = page.figure("Shared channel", "Live alerts");
    assert_eq!(alerts.legend(), ["cluster 0", "cluster 1", "false-alarm rate set"]);
    let throughput = page.figure("Shared channel", "Throughput").dots("delivered");
    for dots in [&throughput, &alerts.dots("cluster 0"), &alerts.dots("cluster 1")] {
        assert!(end_s(&desk) - dots.last().unwrap().time_s < 0.6, "{dots:?}");
    }
    // Each delivery took a slot, and under TDMA no two sensors send at once.
    let timeline = page.figure("Timeline", TIMELINE);
    let sending = (0..4).map(|sensor| timeline.total_s(&format!("sensor.{sensor}"), "sending"));
    let delivering_s = metric(&desk, "access.throughput") * 40.0;
    assert!((delivering_s..delivering_s + 4.0 * 6.0).contains(&sending.sum()));
}

#[test]
fn a_lone_series_has_its_name_and_the_colour_that_it_has_elsewhere() {
    let desk = Desk::new();
    let page =
        Page::of(&desk, 0, "run intrusion --set expect=[] --set stop.time=5s", &["--set=fault=[]"]);
    let bars = page.figure("Fleet", "Where the devices' energy went");
    assert_eq!(bars.legend(), ["sending"]);
    let timeline = page.figure("Timeline", TIMELINE);
    assert_eq!(bars.colour("sending"), timeline.colour("sending"));
    assert_ne!(bars.colour("sending"), timeline.colour("computing"));
}

#[test]
fn captions_say_which_rounds_and_faults_are_left_out() {
    let desk = Desk::new();
    let faults = [r#"{ kind = "slow", target = "cloud", factor = 1 }"#; 14].join(",");
    let run =
        "run twin-allocation --set expect=[] --set stop.rounds=30 --set allocation.policy=greedy";
    let page = Page::of(&desk, 0, run, &[&format!("--set=fault=[{faults}]")]);
    assert!(page.figure("Timeline", TIMELINE).caption.contains("12 of 14 faults"));
    let rounds = desk.text("out/metrics.csv").matches("allocation.cost").count();
    for title in ["Where each round's time went", "Where each round's energy went"] {
        let bars = page.figure("Allocation", title);
        let shown = bars.body.matches(">round ").count();
        assert!(bars.caption.contains(&format!("{shown} of {rounds} rounds")), "{}", bars.caption);
    }
}

#[test]
fn each_link_of_a_crowded_map_ends_at_two_dots() {
    let desk = Desk::new();
    let fleet =
        ["--set=devices.count=1200", "--set=federation.participants=4", "--set=radio.area=100m"];
    let page = Page::of(&desk, 0, ONE_ROUND, &fleet);
    let map = page.figure("Radio", "Coverage");
    assert!(map.caption.contains("600 of 1200 devices"), "{}", map.caption);
    let centres = between(map.body, "<circle cx=\"", "\" r=");
    let dots: BTreeSet<_> = centres.iter().map(|at| at.replace("\" cy=\"", " ")).collect();
    let links = between(map.series("covered devices"), "<path d=\"M", "\"")[0];
    assert_eq!(links.split('M').count(), map.series("covered devices").matches("<circle").count());
    assert!(links.split(['M', 'L']).all(|end| dots.contains(end)));
}

#[test]
fn the_table_of_faults_names_the_agents_and_invents_no_end() {
    let desk = Desk::new();
    let faults = r#"fault=[
        { kind = "crash", target = "ledger.primary", at = "1 s" },
        { kind = "slow", target = "ledger.1..3", at = "1 s", for = "1 s" },
        { kind = "slow", target = ["ledger.1", "ledger.3"], at = "1 s", for = "1 h" },
        { kind = "crash", target = "ledger.1", at = "1 h" }]"#;
    let page = Page::of(&desk, 0, "run faults/lost-quorum --set expect=[]", &["--set", faults]);
    let rows = page.figure("Timeline", "Faults").rows();
    assert_eq!(
        rows.iter().map(|row| row[2..5].join(" | ")).collect::<Vec<_>>(),
        [
            "ledger.0 | 1 s | never lifts",
            "ledger.1..3 | 1 s | 2 s",
            "ledger.1, ledger.3 | 1 s | after the run",
            "– | never began | –",
        ]
    );
    let timeline = page.figure("Timeline", TIMELINE);
    assert_near(timeline.total_s("crash: ledger.0", "fault in force"), end_s(&desk) - 1.0);
    assert_near(timeline.total_s("ledger.0", "down"), end_s(&desk) - 1.0);
}

#[test]
fn a_lane_of_many_short_spells_shows_the_airtime_that_was_paid_for() {
    let desk = Desk::new();
    let run = "run d2d --set d2d.policy=strongest --set d2d.signal.power=1W";
    let page = Page::of(&desk, 0, run, &[]);
    let sending_s = page.figure("Timeline", TIMELINE).total_s("device.0", "sending");
    assert_near(sending_s, metric(&desk, "devices.send_energy_j"));
    let links = page.figure("D2D links", "The chosen link");
    assert_near(links.total_s("device.0", "outage"), metric(&desk, "d2d.outage_s"));
}

#[test]
fn a_device_that_its_trace_switches_off_is_down() {
    let desk = Desk::new();
    desk.write("away.csv", "time_s,device,available\n0,0,0\n0.1,0,1\n");
    let radio = ["--set=radio.trace=away.csv", "--set=radio.area=50m"];
    let page = Page::of(&desk, 0, ONE_ROUND, &radio);
    assert_near(page.figure("Timeline", TIMELINE).total_s("device.0", "down"), 0.1);
}
