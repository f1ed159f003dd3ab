//! Every run ends with a reason.

use edgetwin_runtime::{Cast, Effect, Failure, Status, Time};

use crate::stage::{Cue, cast, fault, ms, note, run};

/// Node 0 ticks for ever and pings node 1, whose every note is progress.
fn pinging(crash: Option<Time>) -> Cast {
    let (mut cast, group) = cast(2, |cue, peers, cx| match (cue, cx.index()) {
        (_, 0) => {
            cx.send(peers.at(1), note(0));
            cx.after(ms(100), Cue::Tick(0));
        }
        (Some(_), _) => cx.progress("pings"),
        (None, _) => {}
    });
    cast.watch("pings");
    cast.stop.patience = ms(1_000);
    cast.faults.extend(crash.map(|lasts| fault(Effect::Crash, group.id(1), ms(250), lasts)));
    cast
}

#[test]
fn ticking_timers_are_not_progress() {
    let (simulation, status) = run(pinging(Some(Time::NEVER)));
    assert_eq!(
        (status, simulation.now()),
        (Status::Stalled { family: "pings".to_owned(), since: ms(210) }, ms(1_210))
    );
    assert_eq!(simulation.waiting(), ["actor.0: waiting for a note", "actor.1: down"]);
}

#[test]
fn a_fault_that_is_due_to_lift_is_waited_out() {
    let mut cast = pinging(Some(ms(5_000)));
    cast.stop.time = ms(9_000);
    assert_eq!(run(cast).1, Status::TimeUp);
}

#[test]
fn the_stop_time_does_not_hide_a_dead_run() {
    for (crash, alive) in [(None, true), (Some(ms(3_000)), true), (Some(Time::NEVER), false)] {
        let mut cast = pinging(crash);
        cast.stop.time = ms(555);
        let (mut simulation, status) = run(cast);
        assert_eq!((status, simulation.now()), (Status::TimeUp, ms(555)));
        assert_eq!(simulation.probe().is_none(), alive);
    }
}

#[test]
fn a_panic_that_nobody_injected_fails_the_run_by_name_and_time() {
    let (cast, group) = cast(2, |cue, peers, cx| match cue {
        None if cx.index() == 0 => cx.send(peers.at(1), note(1)),
        None => {}
        Some(_) => panic!("a bug"),
    });
    let cause = "panic".to_owned();
    let detail = "a bug".to_owned();
    assert_eq!(
        run(cast).1,
        Status::Failed(Failure {
            at: ms(10),
            agents: vec![group.id(1)],
            cause,
            invariant: false,
            detail
        })
    );
}

#[test]
fn a_broken_invariant_outranks_finishing() {
    let (mut cast, _) = cast(2, |cue, peers, cx| match cue {
        None => cx.send(peers.at(1 - cx.index()), note(666 * (1 - cx.index() as u32))),
        Some(_) => cx.finish("all"),
    });
    cast.watch("all");
    assert!(
        matches!(run(cast).1, Status::Failed(Failure { invariant: true, cause, .. }) if cause == "no 666")
    );
}

#[test]
fn the_clock_does_not_go_back_to_a_deadline_that_the_last_window_has_passed() {
    let (mut cast, _) = cast(1, |cue, _, cx| {
        if cue.is_none() {
            [1_001, 1_008, 5_000].into_iter().for_each(|at| cx.after(ms(at), Cue::Tick(0)));
        }
    });
    cast.watch("nothing");
    cast.stop.patience = ms(1_005);
    assert_eq!(run(cast).0.now(), ms(1_008));
}
