//! A device's rules.

use edgetwin_runtime::{Time, codec};

use super::{Body, Letter, Rig, from, to};
use crate::federation::device::Device;
use crate::federation::messages::{Assignment, Receipt, ToDevice, ToEdge};
use crate::federation::{Length, Order};

fn receipts(rig: &Rig) -> Vec<Receipt> {
    let receipt = |letter: &Letter| match &letter.body {
        Body::Edge(ToEdge::Upload(upload)) => Some(upload.receipt),
        _ => None,
    };
    rig.sent_by("device.0").filter_map(receipt).collect()
}

/// Whether the device said that it was there, each time, and to whom.
fn check_ins(rig: &Rig) -> Vec<(bool, &str)> {
    let said = rig.sent_by("device.0").filter_map(|letter| match letter.body {
        Body::Edge(ToEdge::Present(is_present)) => Some((is_present, &letter.to[..])),
        _ => None,
    });
    said.collect()
}

fn changed(letter: &Letter, change: impl FnOnce(&mut Assignment)) -> Letter {
    let mut assignment = letter.assignment().unwrap().clone();
    change(&mut assignment);
    Letter { body: Body::Device(ToDevice::Assignment(assignment)), ..letter.clone() }
}

#[test]
fn it_answers_when_its_cpu_has_done_the_work() {
    let mut rig = Rig::new("");
    rig.run(0.095);
    assert!(receipts(&rig).is_empty());
    rig.run(0.01);
    let receipt = receipts(&rig)[0];
    assert_eq!((receipt.ticket, receipt.samples, receipt.steps), (1, 50, 5));
    assert_eq!(receipt.cost.compute, Time::from_millis(100));
}

#[test]
fn it_keeps_to_the_terms_of_its_order() {
    let mut rig = Rig::new("");
    let order = Order::new(0).samples(20).length(Length::Epochs(2)).cpu_hz(5e8);
    let plain = rig.run_holding(0.0, to("device.0"));
    rig.deliver(&changed(&plain[0], |assignment| assignment.order = order));
    rig.run(0.2);
    let receipt = receipts(&rig)[0];
    assert_eq!((receipt.samples, receipt.steps), (20, 4));
    assert_eq!(receipt.cost.compute, Time::from_millis(160));
}

#[test]
fn an_order_that_it_has_seen_is_ignored() {
    let mut rig = Rig::new("");
    let order = rig.run_holding(0.0, to("device.0"));
    for _ in 0..2 {
        rig.deliver(&order[0]);
        rig.run_holding(0.2, from("device.0"));
    }
    assert_eq!(rig.sent_by("device.0").count(), 1);
}

#[test]
fn it_declines_an_order_while_it_trains() {
    let mut rig = Rig::new("");
    let order = rig.run_holding(0.0, to("device.0"));
    rig.deliver(&order[0]);
    rig.deliver(&changed(&order[0], |assignment| assignment.call.ticket = 2));
    let sent = rig.run_holding(0.5, from("device.0"));
    assert!(matches!(sent[0].body, Body::Edge(ToEdge::Declined(2))));
    assert_eq!(receipts(&rig).len(), 1);
}

#[test]
fn a_crash_ends_its_work_and_leaves_it_free() {
    let mut rig = Rig::new("");
    rig.run(0.05);
    rig.node("device.0").restart();
    rig.run(1.2);
    assert_eq!(receipts(&rig)[0].ticket, 2);
}

#[test]
fn its_trainers_state_is_saved_when_the_work_ends() {
    let mut rig = Rig::new("federation.compression.top_k = 0.1");
    let stored = |rig: &mut Rig| codec::wire_bytes(rig.node("device.0").disk::<Device>());
    let empty = stored(&mut rig);
    rig.run(0.095);
    assert_eq!(stored(&mut rig), empty);
    rig.run(0.01);
    assert!(stored(&mut rig) > empty);
}

#[test]
fn a_straggler_sends_the_steps_that_fit_its_deadline() {
    let mut rig = Rig::new("federation = { deadline = '95 ms', partial_updates = true }");
    rig.run(0.09);
    // Each step takes 20 ms, and the way back a little over 1 ms.
    assert_eq!(receipts(&rig)[0].steps, 4);
    assert_eq!(rig.count("updates"), 4.0);
}

#[test]
fn it_checks_in_with_the_next_edge_server_when_nothing_comes_of_it() {
    let mut rig = Rig::new("federation.check_in = '1 s'");
    rig.run_holding(2.5, from("device.0"));
    assert_eq!(check_ins(&rig), [(true, "edge.0"), (true, "edge.0"), (true, "edge.1")]);
}

#[test]
fn it_checks_out_before_it_leaves_and_in_when_it_is_back() {
    let mut rig = Rig::new("devices.availability = { on = '1 s', off = '1 s' }");
    rig.run_holding(5.0, from("device.0"));
    let said: Vec<bool> = check_ins(&rig).iter().map(|said| said.0).collect();
    assert!(said.len() >= 4 && said.windows(2).all(|pair| pair[0] != pair[1]), "{said:?}");
}
