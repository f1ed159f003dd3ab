//! One node, driven by hand.

use edgetwin_runtime::{Addresses, Effect, Harness, Metric, Status, Time};

use crate::stage::{Actor, Cue, Timer, cast, fault, ms, note};

const REMINDERS: Metric = Metric::sum("reminders", "");

/// Node 1 answers a tick with a note, keeps the tick on disk, and reminds node 0 after 100 ms.
fn secretary(crashes: Option<Time>) -> (Harness, Addresses<Cue>) {
    let (mut cast, group) = cast(3, |cue, peers, cx| match cue {
        Some(&Cue::Tick(number)) => {
            *cx.sync() = number;
            cx.send(peers.on(cx.sender()).unwrap(), note(number));
            cx.set_timer(Timer(number), ms(100));
        }
        Some(&Cue::Note(number, _)) => {
            cx.record(REMINDERS, 1.0);
            cx.send(peers.at(0), note(number));
        }
        None => {}
    });
    cast.faults.extend(crashes.map(|at| fault(Effect::Crash, group.id(1), at, ms(10))));
    let peers = cast.addresses::<Actor>(group);
    (Harness::start(cast, group.id(1)), peers)
}

fn sent(harness: &mut Harness) -> Vec<(u32, u32)> {
    let read = |parcel: edgetwin_runtime::Parcel| match parcel.contents() {
        Some(&Cue::Note(number, _)) => (parcel.to().number(), number),
        other => panic!("it sent {other:?}"),
    };
    harness.take_sent().into_iter().map(read).collect()
}

#[test]
fn a_node_answers_its_sender_and_its_timer_fires_on_time() {
    let (mut harness, peers) = secretary(None);
    harness.deliver(peers.at(2).id(), peers.at(1), Cue::Tick(5));
    assert_eq!(sent(&mut harness), [(2, 5)]);
    harness.advance(ms(99));
    assert_eq!(sent(&mut harness), []);
    harness.advance(ms(1));
    assert_eq!(sent(&mut harness), [(0, 5)]);
    assert_eq!(harness.now(), ms(100));
    assert_eq!(harness.metrics().get(REMINDERS.name), Some(1.0));
    assert_eq!(harness.agent::<Actor>().unwrap().handled, 2);
    assert_eq!(harness.status(), None);
}

#[test]
fn a_restart_keeps_only_the_disk() {
    let (mut harness, peers) = secretary(None);
    harness.deliver(peers.at(2).id(), peers.at(1), Cue::Tick(5));
    harness.crash();
    assert!(harness.agent::<Actor>().is_none());
    harness.deliver(peers.at(2).id(), peers.at(1), Cue::Tick(6));
    harness.restart();
    harness.advance(ms(500));
    assert_eq!(sent(&mut harness), [(2, 5)]);
    assert_eq!(harness.agent::<Actor>().unwrap().handled, 0);
    assert_eq!(*harness.disk::<Actor>(), 5);
}

#[test]
fn the_casts_faults_and_monitors_act() {
    let (mut harness, peers) = secretary(Some(ms(50)));
    harness.advance(ms(55));
    assert!(harness.agent::<Actor>().is_none());
    harness.advance(ms(5));
    harness.deliver(peers.at(0).id(), peers.at(1), note(666));
    assert!(matches!(harness.status(), Some(Status::Failed(failure)) if failure.cause == "no 666"));
}
