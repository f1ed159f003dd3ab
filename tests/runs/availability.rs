//! Batteries, traces and on/off patterns on fixed links.

use edgetwin::agents::fleet::{Availability, Fleet};
use edgetwin::agents::scenario::{Family, Problem, Section, Stage};
use edgetwin::runtime::{Address, Agent, Context, Fixed, Metric, Padding, Time};
use edgetwin::{Edgetwin, Outcome, RunStatus};
use serde::{Deserialize, Serialize};

use crate::{OPTIONS, assert_says, completed, file_as, refusal, try_quickstart};

const DELIVERED: Metric = Metric::last("probe.delivered_s", "When an upload last arrived.");
const LEAVES: Metric = Metric::last("probe.leaves_s", "When the last device to start will leave.");
const VARIES: Metric = Metric::last("probe.varies", "Whether devices can go off.");
const FORETOLD: Metric = Metric::sum("probe.foretold", "Departures at the time that was foretold.");
const UNFORETOLD: Metric = Metric::sum("probe.unforetold", "Other departures.");

/// At each start a device works for a second, and then uploads a megabit.
#[derive(Serialize, Deserialize)]
struct Uploader {
    availability: Fixed<Availability>,
    server: Address<Padding>,
    leaves: Time,
}

impl Agent for Uploader {
    type Message = ();
    type Disk = ();

    fn start(&mut self, cx: &mut Context<Self>) {
        self.leaves = self.availability.leaves_at(cx.index(), cx.now());
        cx.record(LEAVES, self.leaves.secs());
        cx.record(VARIES, f64::from(self.availability.varies()));
        let ends = cx.work(Time::from_millis(1_000), 0.0);
        cx.after(ends, ());
    }

    fn handle(&mut self, (): (), cx: &mut Context<Self>) {
        cx.send(self.server, Padding(125_000));
    }

    fn going_down(&self, cx: &mut edgetwin::runtime::Scope) {
        cx.record(if cx.now() == self.leaves { FORETOLD } else { UNFORETOLD }, 1.0);
    }
}

#[derive(Serialize, Deserialize)]
struct Receiver;

impl Agent for Receiver {
    type Message = Padding;
    type Disk = ();

    fn handle(&mut self, _: Padding, cx: &mut Context<Self>) {
        let now = cx.now();
        cx.record(DELIVERED, now.secs());
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Probe {}

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let fleet = Fleet::of(stage);
    let availability = Fleet::availability(stage);
    let server = stage.cast.add(fleet.edges, |_| Receiver).at(0);
    let uploader =
        move |_| Uploader { availability: availability.clone(), server, leaves: Time::NEVER };
    stage.cast.add(fleet.devices, uploader);
    Ok(())
}

/// One device that sends 10 Mbit/s with a latency of 10 ms, for 100 s.
fn probe(settings: &[&str]) -> Outcome {
    const PROBE: Family = Family {
        name: "probe",
        sections: &[Section::of::<Probe>("probe")],
        needs: &["fleet"],
        metrics: &[DELIVERED, LEAVES, VARIES, FORETOLD, UNFORETOLD],
        build,
    };
    let text = "stop.time = '100 s'\nprobe = {}\ndevices = { count = 1, uplink = '10 Mbit/s', latency = '10 ms' }";
    let edgetwin = Edgetwin::new().family(PROBE).scenario("probe", text);
    completed(Ok(edgetwin
        .run(&edgetwin.load("probe", settings).unwrap().scenario, &OPTIONS)
        .unwrap()))
}

#[track_caller]
fn assert_near(got: f64, expected: f64) {
    assert!((got - expected).abs() < 1e-6, "{got} is not {expected}");
}

#[test]
fn a_trace_sets_the_speed_the_rate_and_the_presence_on_a_fixed_link() {
    let never = Time::NEVER.secs();
    let cases = [
        ("speed\n1\n", 1.11, never, 0.0),
        ("speed\n0.25\n", 4.11, never, 0.0),
        // Half goes in the second at 0.5 Mbit/s, and the rest at the link's own rate.
        ("time_s,uplink_mbps\n0,0.5\n2,99\n", 2.06, never, 0.0),
        ("time_s,available\n0.5,0\n7,1\n8,1\n200,0\n", 8.11, 200.0, 1.0),
    ];
    for (text, delivered_s, leaves_s, varies) in cases {
        let (_file, trace) = file_as("devices.trace", text);
        let outcome = probe(&[&trace]);
        assert_near(outcome.metric(DELIVERED.name), delivered_s);
        assert_near(outcome.metric(LEAVES.name), leaves_s);
        assert_eq!(outcome.metric(VARIES.name), varies);
    }
}

#[test]
fn a_battery_runs_out_without_a_radio() {
    let outcome = probe(&["devices.battery=0.5 J", "devices.idle_power=0.1 W"]);
    assert_eq!(outcome.metric("devices.flat_batteries"), 1.0);
    assert_near(outcome.metric("devices.energy_j"), 0.5);
    assert_eq!(outcome.metric(VARIES.name), 1.0);
}

#[test]
fn devices_are_on_for_their_share_of_the_time_and_leave_when_foretold() {
    // Each is on for 3 s of every 4 s, wherever it begins, and the trace takes 20 s from all.
    let (_file, trace) = file_as("devices.trace", "time_s,available\n30,0\n50,1\n");
    let fleet = [
        "devices.count=50",
        "devices.idle_power=1 W",
        "devices.availability={on='3 s', off='1 s'}",
    ];
    let (_slow, instant) = file_as("devices.trace", "speed\n1e6\n");
    let quick = ["devices.uplink=1e6 Gbit/s", &instant];
    let outcome = probe(&[&fleet[..], &quick].concat());
    assert!((outcome.metric("devices.idle_energy_j") - 50.0 * 75.0).abs() < 0.01);

    let outcome = probe(&[&fleet[..], &[&trace]].concat());
    assert!(outcome.metric(FORETOLD.name) >= 50.0 * 20.0);
    assert_eq!(outcome.metric(UNFORETOLD.name), 0.0);
}

#[test]
fn a_run_waits_for_devices_that_come_back_but_stalls_if_they_never_stay_long_enough() {
    let small = ["devices.count=2", "model.layers=[]", "stop={updates=6, patience='60 s'}"];
    let rare = "devices.availability={on='100 s', off='1 h'}";
    assert!(
        completed(try_quickstart(&[&small[..], &[rare]].concat())).metric("federation.updates")
            >= 6.0
    );

    let brief = "devices.availability={on='5 ms', off='1 s'}";
    let summary = try_quickstart(&[&small[..], &[brief]].concat()).unwrap().summary;
    assert_eq!(summary.status, RunStatus::Stalled);
    assert_says(&summary.reason.unwrap(), &["on for 5 ms and then off for 1 s"]);
}

#[test]
fn unsound_limits_are_refused() {
    let twice = try_quickstart(&["devices.battery=1 J", "radio.battery=1 J"]);
    assert_says(&refusal(twice), &["`devices.battery` is the same setting"]);
    assert_says(
        &refusal(try_quickstart(&["devices.availability.on=0 s"])),
        &["availability.on", "1 ms"],
    );
    assert_says(&refusal(try_quickstart(&["devices.availability.onn=1 s"])), &["onn"]);
    let (_file, trace) = file_as("devices.trace", "upload\n1\n");
    assert_says(&refusal(try_quickstart(&[&trace])), &["devices.trace", "unknown column `upload`"]);
}
