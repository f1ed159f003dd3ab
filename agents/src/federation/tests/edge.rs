//! An edge server's rules.

use super::{Body, Letter, Rig, from, to};
use crate::federation::messages::{ToCloud, ToEdge};

/// For each of `edge.0`'s answers, the devices in its sum.
fn sums(rig: &Rig) -> Vec<Vec<u32>> {
    let answers = rig.sent_by("edge.0").filter_map(Letter::answer);
    let outcomes = answers.map(|answer| answer.folded.iter().flat_map(|sum| &sum.get().outcomes));
    outcomes.map(|outcomes| outcomes.map(|outcome| outcome.device).collect()).collect()
}

#[test]
fn it_answers_with_one_sum_when_all_its_devices_have() {
    let mut rig = Rig::new("");
    rig.run_holding(0.11, to("cloud"));
    assert_eq!(sums(&rig), [[0, 2]]);
}

#[test]
fn it_answers_at_the_deadline_with_what_it_has() {
    let mut rig = Rig::new("");
    rig.run_holding(0.99, from("device.2"));
    assert_eq!(sums(&rig).len(), 0);
    rig.run(0.02);
    assert_eq!(sums(&rig), [[0]]);
}

#[test]
fn an_invitation_that_comes_twice_is_passed_on_once() {
    let mut rig = Rig::new("");
    let invitation = rig.run_holding(0.0, to("edge.0"));
    rig.deliver(&invitation[0]);
    rig.deliver(&invitation[0]);
    rig.run(0.01);
    assert_eq!(rig.orders_to("device.0").len(), 1);
}

#[test]
fn an_update_that_comes_twice_is_summed_once() {
    let mut rig = Rig::new("");
    rig.run(0.05);
    let updates = rig.run_holding(0.1, to("edge.0"));
    [0, 0, 1].into_iter().for_each(|place| rig.deliver(&updates[place]));
    rig.run(0.01);
    assert_eq!(sums(&rig), [[0, 2]]);
}

#[test]
fn an_update_from_an_earlier_round_is_not_summed() {
    let mut rig = Rig::new("");
    let late = rig.run_holding(1.05, from("device.2"));
    rig.deliver(&late[0]);
    rig.run_holding(1.0, from("device.2"));
    assert_eq!(sums(&rig), [[0], [0]]);
}

#[test]
fn it_does_not_wait_for_a_device_that_declines() {
    let mut rig = Rig::new("");
    rig.run_holding(0.2, to("device.2"));
    let body = Body::Edge(ToEdge::Declined(1));
    rig.deliver(&Letter { from: "device.2".into(), to: "edge.0".into(), body });
    rig.run(0.01);
    assert_eq!(sums(&rig), [[0]]);
}

#[test]
fn a_restart_loses_its_partial_sum() {
    let mut rig = Rig::new("");
    let second = rig.run_holding(0.2, from("device.2"));
    rig.node("edge.0").restart();
    rig.deliver(&second[0]);
    rig.run(1.5);
    assert_eq!(sums(&rig).len(), 0);
}

#[test]
fn it_forwards_updates_whole_to_a_rule_at_the_cloud() {
    let mut rig = Rig::new("federation.rule = 'median'");
    rig.run_holding(0.11, to("cloud"));
    let answer = rig.sent_by("edge.0").find_map(Letter::answer).unwrap();
    assert!(answer.folded.is_none());
    assert_eq!(answer.whole.len(), 2);
}

#[test]
fn it_forwards_a_single_update_at_once() {
    let mut rig = Rig::new("federation.mode = 'async'");
    rig.run_holding(0.11, from("device.2"));
    let is_upload = |letter: &&Letter| matches!(letter.body, Body::Cloud(ToCloud::Upload(_)));
    assert_eq!(rig.sent_by("edge.0").filter(is_upload).count(), 1);
}

#[test]
fn with_a_ledger_its_sum_waits_for_the_commit() {
    let mut rig = Rig::new("ledger.nodes = 4");
    rig.run(1.5);
    assert_eq!(sums(&rig).len(), 0);
}

#[test]
fn a_rule_at_the_edge_sends_a_batch_when_its_buffer_is_full() {
    let rule = "federation = { mode = 'buffered', buffer = 3, rule = 'median', rule_at = 'edge' }";
    let mut rig = Rig::new(&format!("devices.count = 6\n{rule}"));
    let third = rig.run_holding(0.15, from("device.4"));
    let is_batch = |letter: &&Letter| matches!(letter.body, Body::Cloud(ToCloud::Batch(_)));
    assert_eq!(rig.sent_by("edge.0").filter(is_batch).count(), 0);
    rig.deliver(&third[0]);
    rig.run(0.01);
    assert_eq!(rig.sent_by("edge.0").filter(is_batch).count(), 1);
}
