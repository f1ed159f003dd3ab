//! The energy account, against figures worked by hand and against a count of each millisecond.

use edgetwin_runtime::{
    Batteries, Cast, Condition, Effect, Group, Link, Metric, Status, Time, Trigger, Use,
};
use proptest::prelude::*;

use crate::links::of_bytes;
use crate::stage::{Cue, cast, cast_on, fault, heard, ms, run};

const FLAT: Metric = Metric::sum("flat", "").logged(true);
const TOTAL: Metric = Metric::last("total_j", "");
/// A kilobyte takes a second, at 0.1 W.
const SLOW_LINK: Link = Link { transmit_w: 0.1, ..Link::with_latency(ms(1)).with_rate(8e3) };

#[track_caller]
fn assert_near(got: f64, expected: f64) {
    assert!((got - expected).abs() < 1e-7, "{got} is not {expected}");
}

/// Node 0 computes at 2 W for 3 s, and then sends node 1 a kilobyte.
fn compute_then_send() -> (Cast, Group) {
    cast_on(
        2,
        |_| SLOW_LINK,
        |cue, peers, cx| match cue {
            None if cx.index() == 0 && cx.now() == Time::ZERO => {
                let ends = cx.work(ms(3_000), 2.0);
                cx.after(ends, Cue::Tick(0));
            }
            Some(Cue::Tick(_)) => cx.send(peers.at(1), of_bytes(1_000)),
            _ => {}
        },
    )
}

fn with_batteries(capacities_j: &[f64], idle_w: f64, group: Group, cast: &mut Cast) {
    cast.supply(group).idle_w = idle_w;
    cast.supply(group).batteries =
        Some(Batteries { capacities_j: capacities_j.to_vec(), flat: vec![FLAT] });
}

#[test]
fn a_run_that_ends_in_the_middle_of_work_is_charged_for_the_part_done() {
    for (end, compute_j, send_j) in [(1_000, 2.0, 0.0), (3_250, 6.0, 0.025)] {
        let (mut cast, group) = compute_then_send();
        cast.stop.time = ms(end);
        let account = run(cast).0.account(group.id(0));
        assert_near(account.compute_j, compute_j);
        assert_near(account.send_j, send_j);
    }
}

#[test]
fn a_crash_cuts_a_message_short_and_is_charged_for_the_part_sent() {
    for (crash, send_j, arrives) in [(3_400, 0.04, false), (4_000, 0.1, true)] {
        let (mut cast, group) = compute_then_send();
        cast.faults.push(fault(Effect::Crash, group.id(0), ms(crash), ms(1)));
        let (simulation, _) = run(cast);
        assert_near(simulation.account(group.id(0)).send_j, send_j);
        assert_eq!(heard(&simulation, 1).len(), usize::from(arrives));
        assert_eq!(simulation.tally().lost, u64::from(!arrives));
    }
}

#[test]
fn work_stops_where_the_battery_ends() {
    // 5 J last 2.5 s at 2 W, and 6.05 J half of the sending. With 7.1 J, one is left to idle at 0.5 W.
    for (capacity_j, flat_s, arrives) in [(5.0, 2.5, false), (6.05, 3.5, false), (7.1, 6.0, true)] {
        let (mut cast, group) = compute_then_send();
        with_batteries(&[capacity_j, 1e9], 0.5, group, &mut cast);
        cast.stop.time = ms(60_000);
        let (simulation, _) = run(cast);
        let account = simulation.account(group.id(0));
        assert!(account.energy_j() <= capacity_j);
        assert_near(account.energy_j(), capacity_j);
        assert_near(account.up.secs(), flat_s);
        assert_near(simulation.metrics().series(FLAT.name).next().unwrap().at.secs(), flat_s);
        assert_eq!(heard(&simulation, 1).len(), usize::from(arrives));
        assert!(simulation.waiting().contains(&"actor.0: down, with a flat battery".to_owned()));
    }
}

#[test]
fn a_node_that_is_down_draws_nothing_and_its_battery_waits() {
    let (mut cast, group) = cast(1, |_, _, _| {});
    with_batteries(&[10.0], 1.0, group, &mut cast);
    cast.faults.push(fault(Effect::Crash, group.id(0), ms(4_000), ms(20_000)));
    let (simulation, _) = run(cast);
    assert_near(simulation.metrics().series(FLAT.name).next().unwrap().at.secs(), 30.0);
    assert_near(simulation.account(group.id(0)).idle_j, 10.0);
}

#[test]
fn slowness_lengthens_the_time_and_leaves_the_energy() {
    let (mut cast, group) = compute_then_send();
    cast.faults.push(fault(Effect::Slow(5.0), group.id(0), Time::ZERO, Time::NEVER));
    let account = run(cast).0.account(group.id(0));
    assert_eq!((account.computing, account.sending), (ms(15_000), ms(5_000)));
    assert_near(account.energy_j(), 6.1);
}

#[test]
fn time_for_foretells_work_and_leaves_no_trace() {
    let (mut cast, group) = cast(1, |_, _, cx| {
        cx.set_speed(2.0);
        // 100 ms at twice the speed, three times slower, and then the same behind it.
        assert_eq!(cx.time_for(ms(100)), ms(150));
        assert_eq!(cx.work(ms(100), 1.0), ms(150));
        assert_eq!([cx.time_for(ms(100)), cx.time_for(ms(100))], [ms(300); 2]);
    });
    cast.faults.push(fault(Effect::Slow(3.0), group.id(0), Time::ZERO, Time::NEVER));
    cast.stop.time = ms(1_000);
    let (simulation, status) = run(cast);
    assert_eq!(status, Status::TimeUp);
    assert_eq!(simulation.tally().hits(0), 1);
    assert_eq!(simulation.account(group.id(0)).computing, ms(150));
}

#[test]
fn no_network_fault_reaches_the_account() {
    let delay = Effect::Delay(ms(5), ms(9));
    for effect in [Effect::Loss(1.0), Effect::Duplicate(1.0), Effect::Corrupt(1.0), delay] {
        let (mut cast, group) = compute_then_send();
        cast.faults.push(fault(effect, group.id(0), Time::ZERO, Time::NEVER));
        cast.stop.time = ms(9_000);
        assert_near(run(cast).0.account(group.id(0)).send_j, 0.1);
    }
}

#[test]
fn a_condition_on_energy_acts_one_latency_after_the_bound_is_passed() {
    // The two idle at 0.5 W. By 4 s they have used 6.1 J and 2 J, and from then on 1 J a second.
    for (bound, passed_ms) in [(5.0, 2_000), (7.8, 3_500), (108.1, 104_000)] {
        let build = || {
            let (mut cast, group) = compute_then_send();
            cast.supply(group).idle_w = 0.5;
            cast.total(TOTAL, group, &Use::ALL);
            cast.stop.time = ms(500_000);
            (cast, group)
        };
        let (mut stops, _) = build();
        stops.stop.conditions.push(Condition::at_least(&TOTAL, bound));
        let (simulation, status) = run(stops);
        assert_eq!((status, simulation.now()), (Status::Completed, ms(passed_ms + 1)));

        let (mut triggers, group) = build();
        triggers.faults.push(fault(Effect::Crash, group.id(1), Time::ZERO, ms(1)));
        triggers.faults[0].trigger = Trigger::When(Condition::at_least(&TOTAL, bound));
        assert_eq!(run(triggers).0.faults()[0].as_ref().unwrap().from, ms(passed_ms + 1));
    }
}

/// When one piece of work is booked, for how long, and at how many watts.
type Piece = (u64, u64, u8);

/// The joules of one node, a millisecond at a time.
fn by_the_millisecond(work: &[Piece], sends: &[Piece], crash: u64, capacity_j: f64) -> f64 {
    let mut watts = [None::<f64>; 400];
    let mut draw = |from: u64, length: u64, power: u8| {
        let slots = watts.iter_mut().skip(from as usize).take(length as usize);
        slots.for_each(|slot| *slot = Some(slot.unwrap_or(0.0) + f64::from(power)));
    };
    let mut cpu_free = 0;
    for &(at, length, power) in work {
        draw(cpu_free.max(at), length, power);
        cpu_free = cpu_free.max(at) + length;
    }
    sends.iter().for_each(|&(at, length, power)| draw(at, length, power));
    // It is down for 20 ms, and then idles to the end.
    let before: f64 = watts[..crash as usize].iter().map(|watts| watts.unwrap_or(0.5)).sum();
    ((before + 0.5 * (380 - crash) as f64) / 1e3).min(capacity_j)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(200)
    })]

    #[test]
    fn the_account_and_the_running_total_match_a_count_of_each_millisecond(
        mut work in prop::collection::vec((0..200_u64, 1..60_u64, 0..4_u8), 0..6),
        sends in prop::collection::vec((0..200_u64, 1..60_u64, 0..4_u8), 0..6),
        crash in 1..380_u64,
        capacity_j in 0.0..1.0,
    ) {
        work.sort_by_key(|piece| piece.0);
        let expected_j = by_the_millisecond(&work, &sends, crash, capacity_j);
        let (mut cast, group) = cast(1, move |cue, _, cx| match cue {
            None if cx.now() == Time::ZERO => {
                work.iter().zip(0..).for_each(|(piece, n)| cx.after(ms(piece.0), Cue::Tick(n)));
                for &(at, length, watts) in &sends {
                    cx.emit(ms(at), ms(length), watts.into());
                }
            }
            Some(&Cue::Tick(n)) => _ = cx.work(ms(work[n as usize].1), work[n as usize].2.into()),
            _ => {}
        });
        with_batteries(&[capacity_j], 0.5, group, &mut cast);
        cast.total(TOTAL, group, &Use::ALL);
        cast.follow(TOTAL);
        cast.faults.push(fault(Effect::Crash, group.id(0), ms(crash), ms(20)));
        cast.stop.time = ms(400);
        let (simulation, _) = run(cast);
        assert_near(simulation.account(group.id(0)).energy_j(), expected_j);
        assert_near(simulation.followed_total(TOTAL.name).unwrap(), expected_j);
    }
}
