//! Energy is booked as virtual time passes, at the node that spends it.

use edgetwin::Outcome;

use crate::{completed, file_as, try_quickstart, try_run};

#[track_caller]
fn assert_near(got: f64, expected: f64) {
    assert!((got - expected).abs() <= 1e-6 * expected, "{got} is not {expected}");
}

/// One device that trains for a second at 0.1 W, and then sends its update.
fn one_update(more: &str) -> Outcome {
    let text = format!(
        "data.samples_per_device = 100
        model.layers = []
        training.cycles_per_sample = 1e7
        devices = {{ count = 1, cpu = '1 GHz' }}
        edges.count = 1
        {more}"
    );
    try_run(&text).unwrap()
}

/// A radio on which the update takes about 0.2 s, at a steady 0.1 W.
const NARROW_RADIO: &str =
    "radio = { bandwidth = '5 kHz', area = '100 m', fading = 'none', shadowing = '0 dB' }";

#[test]
fn a_fleet_whose_batteries_all_run_out_has_used_just_what_they_held() {
    let outcome = try_run(
        "stop.updates = 100_000
        model.layers = []
        devices = { count = 24, cpu = '50..400 MHz', idle_power = '50 mW' }
        radio = { battery = '0.2 J', area = '300 m' }",
    );
    let outcome = outcome.unwrap();
    assert_eq!(outcome.metric("radio.flat_batteries"), 24.0);
    assert!(outcome.metric("devices.energy_j") <= 4.8);
    assert_near(outcome.metric("devices.energy_j"), 4.8);
    assert!(outcome.summary.reason.unwrap().contains("with a flat battery"));
}

#[test]
fn a_device_that_is_crashed_or_off_does_not_idle() {
    let (_file, trace) =
        file_as("radio.trace", "device,time_s,available\n0,0,1\n1,0,1\n1,2,0\n1,5,1\n");
    let idle = [
        "devices={count=2, idle_power='1 W', kappa=0}",
        "stop={time='10 s'}",
        "radio={area='50 m'}",
    ];
    let crash = "fault=[{kind='crash', target='device.0', at='1 s', for='4 s'}]";
    let waiting = ["training.cycles_per_sample=0", "allocation={policy='nearest', start='10 s'}"];
    let outcome = completed(try_quickstart(&[&idle[..], &waiting, &[&trace, crash]].concat()));
    // They are up for 6 s and 7 s, of which their status messages take a few milliseconds.
    let idle_j = outcome.metric("devices.idle_energy_j");
    assert!((12.99..=13.0).contains(&idle_j), "{idle_j}");
}

#[test]
fn slowness_takes_no_more_energy() {
    for link in ["", NARROW_RADIO] {
        let slow = "fault = [{ kind = 'slow', target = 'device.0', factor = 5 }]";
        let [usual, slowed] =
            ["", slow].map(|fault| one_update(&format!("stop.rounds = 1\n{link}\n{fault}")));
        assert_near(slowed.metric("devices.compute_energy_j"), 0.1);
        assert_near(slowed.metric("devices.send_energy_j"), usual.metric("devices.send_energy_j"));
        assert!(slowed.summary.virtual_time_s > usual.summary.virtual_time_s + 4.0);
    }
}

#[test]
fn training_that_is_cut_short_costs_the_part_that_was_done() {
    // The order has come within 0.1 s, and training then draws 0.1 W.
    let crash =
        "stop.time = '5 s'\nfault = [{ kind = 'crash', target = 'device.0', at = '0.6 s' }]";
    let [ended, crashed] = ["stop.time = '0.6 s'", crash]
        .map(|cut| one_update(cut).metric("devices.compute_energy_j"));
    assert!((0.05..0.06).contains(&ended), "{ended}");
    assert_near(crashed, ended);
}

#[test]
fn an_upload_that_is_cut_short_costs_its_time_on_the_air_and_never_arrives() {
    let whole = one_update(&format!("stop.rounds = 1\n{NARROW_RADIO}"));
    let airtime_s = whole.metric("devices.send_energy_j") / 0.1;
    // The update then takes about 10 ms to the cloud.
    let halfway = whole.summary.virtual_time_s - 0.01 - airtime_s / 2.0;
    let half_j = whole.metric("devices.send_energy_j") / 2.0;
    let crash =
        |target| format!("fault = [{{ kind = 'crash', target = '{target}', at = '{halfway} s' }}]");
    let battery = NARROW_RADIO.replace(" }", &format!(", battery = '{} J' }}", 0.1 + half_j));
    for cut in [
        format!("{NARROW_RADIO}\n{}", crash("device.0")),
        format!("{NARROW_RADIO}\n{}", crash("edge.0")),
        battery,
    ] {
        let outcome = one_update(&format!("stop.rounds = 1\n{cut}"));
        let send_j = outcome.metric("devices.send_energy_j");
        assert!((send_j - half_j).abs() < 0.02 * half_j, "{cut}: {send_j} against {half_j}");
        assert_eq!(outcome.metric("federation.updates"), 0.0, "{cut}");
    }
}

#[test]
fn the_radio_charges_for_what_went_on_the_air_whatever_becomes_of_it() {
    let send_j = |fault: &str| {
        let text = format!(
            "stop.time = '1.9 s'\nfederation.deadline = '9 s'\nallocation = {{ policy = 'nearest', start = '9 s' }}\n{NARROW_RADIO}\n{fault}"
        );
        one_update(&text).metric("devices.send_energy_j")
    };
    let statuses_j = send_j("");
    assert!(statuses_j > 0.0);
    for kind in [
        "'duplicate', rate = 1",
        "'loss', rate = 1",
        "'corrupt', rate = 1",
        "'partition'",
        "'delay'",
    ] {
        assert_near(
            send_j(&format!("fault = [{{ target = 'device.0', kind = {kind} }}]")),
            statuses_j,
        );
    }
    let pause = "fault = [{ target = 'edge.0', kind = 'pause', for = '2 s' }]";
    assert_near(send_j(pause), statuses_j);

    let duplicate = "fault = [{ kind = 'duplicate', target = 'device.0', rate = 1 }]";
    let [once, twice] = ["", duplicate]
        .map(|fault| one_update(&format!("stop.rounds = 20\n{NARROW_RADIO}\n{fault}")));
    assert_near(twice.metric("devices.send_energy_j"), once.metric("devices.send_energy_j"));
}

#[test]
fn the_energy_logged_with_each_evaluation_is_the_whole_fleets() {
    // Four devices that only idle draw 2 W together.
    let idle =
        "devices={count=4, idle_power='0.5 W', kappa=1e-27, cpu='1 GHz', transmit_power='0.5 W'}";
    let outcome =
        completed(try_quickstart(&[idle, "training.cycles_per_sample=0", "stop.updates=20"]));
    let rows: Vec<_> = outcome.metrics.series("federation.energy_j").skip(1).collect();
    assert_eq!(rows.len(), 6);
    rows.iter().for_each(|row| assert_near(row.value, 2.0 * row.at.secs()));
    assert_eq!(outcome.metric("federation.energy_j"), outcome.metric("devices.energy_j"));
}
