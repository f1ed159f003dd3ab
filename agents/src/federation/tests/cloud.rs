//! The cloud's rules.

use super::{Letter, Rig, from, to};

const ASYNC: &str = "federation.mode = 'async'";

fn tickets(rig: &Rig) -> Vec<u64> {
    rig.sent_by("cloud").filter_map(Letter::invitation).map(|sent| sent.call.ticket).collect()
}

#[test]
fn a_round_makes_a_model_once_every_edge_server_has_answered() {
    let mut rig = Rig::new("");
    let answers = rig.run_holding(0.5, to("cloud"));
    rig.deliver(&answers[0]);
    rig.run(0.01);
    assert_eq!(rig.count("rounds"), 0.0);
    rig.deliver(&answers[1]);
    rig.run(0.01);
    assert_eq!([rig.count("rounds"), rig.count("updates")], [1.0, 4.0]);
}

#[test]
fn an_answer_that_comes_twice_counts_once() {
    let mut rig = Rig::new("");
    let answers = rig.run_holding(0.5, to("cloud"));
    [0, 0, 1, 1].into_iter().for_each(|place| rig.deliver(&answers[place]));
    rig.run(0.01);
    assert_eq!([rig.count("rounds"), rig.count("updates")], [1.0, 4.0]);
}

#[test]
fn an_answer_to_a_round_that_was_given_up_does_not_count() {
    let mut rig = Rig::new("");
    let answers = rig.run_holding(2.01, to("cloud"));
    assert_eq!([rig.count("skipped"), rig.count("missed")], [1.0, 4.0]);
    answers.iter().for_each(|answer| rig.deliver(answer));
    rig.run(0.01);
    assert_eq!(rig.count("updates"), 0.0);
}

#[test]
fn a_silent_edge_servers_devices_move_until_it_answers_a_ping() {
    let mut rig = Rig::new("");
    let pings = rig.run_holding(2.05, to("edge.1"));
    assert_eq!([rig.count("updates"), rig.count("missed")], [2.0, 2.0]);
    rig.deliver(pings.last().unwrap());
    rig.run(0.1);
    let servers: Vec<u32> = rig.orders_to("device.1").iter().map(|order| order.edge).collect();
    assert_eq!(servers, [0, 1]);
}

#[test]
fn after_a_restart_it_keeps_its_model_and_never_reuses_a_ticket() {
    let mut rig = Rig::new("");
    rig.run(0.15);
    let answers = rig.run_holding(0.1, to("cloud"));
    rig.node("cloud").restart();
    answers.iter().for_each(|answer| rig.deliver(answer));
    rig.run(0.01);
    assert_eq!(tickets(&rig), [1, 1, 2, 2, 3, 3]);
    assert_eq!(rig.orders_to("device.0")[2].model.as_ref().unwrap().version, 1);
    assert_eq!(rig.count("rounds"), 1.0);
}

#[test]
fn a_model_that_was_worked_out_before_a_crash_takes_effect_after_it() {
    // Adding two sums of 650 values takes 0.13 s.
    let mut rig = Rig::new("cloud.cpu = '10 kHz'");
    rig.run(0.15);
    assert_eq!(rig.count("rounds"), 0.0);
    rig.node("cloud").restart();
    assert_eq!([rig.count("rounds"), rig.count("updates")], [1.0, 4.0]);
}

#[test]
fn with_a_ledger_no_model_takes_effect_before_its_commit() {
    let mut rig = Rig::new(&format!("{ASYNC}\nledger.nodes = 4"));
    rig.run(0.5);
    assert_eq!(rig.count("rounds"), 0.0);
    assert_eq!(rig.cloud_waits_for(), "the ledger to commit the next model");
}

#[test]
fn a_device_at_work_is_not_asked_again() {
    let mut rig = Rig::new(ASYNC);
    rig.run_holding(0.55, from("device.3"));
    assert_eq!(rig.orders_to("device.3").len(), 1);
    assert_eq!(rig.orders_to("device.0").len(), 6);
}

#[test]
fn a_single_update_after_its_deadline_does_not_count() {
    let mut rig = Rig::new(&format!("{ASYNC}\ndevices.count = 1\nedges.count = 1"));
    let late = rig.run_holding(2.01, to("cloud"));
    assert_eq!(rig.count("missed"), 1.0);
    rig.deliver(&late[0]);
    rig.run(0.01);
    assert_eq!(rig.count("updates"), 0.0);
}

#[test]
fn an_update_that_is_too_stale_is_dropped() {
    // All four train from version 0, so they are 0, 1, 2 and 3 versions behind.
    let mut rig = Rig::new(&format!("{ASYNC}\nfederation.max_staleness = 2"));
    rig.run(0.15);
    assert_eq!([rig.count("updates"), rig.count("missed")], [3.0, 1.0]);
}

#[test]
fn an_over_selected_round_ends_with_enough_and_its_straggler_is_left_alone() {
    let mut rig = Rig::new("federation = { participants = 3, over_selection = 0.34 }");
    let late = rig.run_holding(0.15, from("device.2"));
    assert_eq!([rig.count("rounds"), rig.count("updates")], [1.0, 3.0]);
    assert_eq!(rig.orders_to("device.2").len(), 1);
    rig.deliver(&late[0]);
    rig.run(0.1);
    assert_eq!([rig.count("updates"), rig.count("missed")], [6.0, 1.0]);
    assert_eq!(rig.orders_to("device.2").len(), 2);
}

#[test]
fn the_last_round_asks_only_for_the_updates_that_remain() {
    let mut rig = Rig::new("stop.updates = 5");
    rig.run(0.5);
    assert_eq!(rig.log.iter().filter_map(Letter::assignment).count(), 5);
    assert_eq!([rig.count("rounds"), rig.count("updates")], [2.0, 5.0]);
}

#[test]
fn only_devices_that_have_checked_in_are_asked() {
    let mut rig = Rig::new("federation.check_in = '1 min'");
    let check_in = rig.run_holding(0.5, from("device.1"));
    assert!(rig.count("rounds") > 0.0 && rig.orders_to("device.1").is_empty());
    rig.deliver(&check_in[0]);
    rig.run(0.11);
    assert!(!rig.orders_to("device.1").is_empty());
}

#[test]
fn a_device_that_misses_a_deadline_is_not_asked_until_it_checks_in_again() {
    let mut rig = Rig::new("federation.check_in = '1 min'");
    rig.run(0.05);
    rig.node("device.1").crash();
    rig.run(2.0);
    assert_eq!([rig.count("missed"), rig.orders_to("device.1").len() as f64], [1.0, 1.0]);
    rig.node("device.1").restart();
    rig.run(0.11);
    assert!(rig.orders_to("device.1").len() > 1);
}
