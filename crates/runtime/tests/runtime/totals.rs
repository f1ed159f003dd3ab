//! The totals of whole groups, read while the run goes on.

use edgetwin_runtime::{
    Cast, Condition, Effect, Group, Link, Metric, Options, Placement, Simulation, Time, Use,
};
use rand::RngExt;

use crate::links::of_bytes;
use crate::stage::{Cue, cast_on, fault, ms, run};

const SENT: Metric = Metric::last("sent", "");
const ENERGY: Metric = Metric::last("energy_j", "");

/// Node 0 sends three kilobytes that take a second each. Node 1 reads the total at 0.5 s, 1.5 s and so on.
fn three_kilobytes() -> (Cast, Group) {
    let link = Link::with_latency(ms(1)).with_rate(8e3);
    let (mut cast, group) = cast_on(
        2,
        |_| link,
        |cue, peers, cx| match cue {
            None if cx.index() == 0 => (0..3).for_each(|_| cx.send(peers.at(1), of_bytes(1_000))),
            None => (0..4).for_each(|n| cx.after(ms(500 + 1_000 * n), Cue::Tick(0))),
            Some(Cue::Tick(_)) => cx.record_total(SENT),
            Some(_) => {}
        },
    );
    cast.total_sent(SENT, group);
    (cast, group)
}

fn readings(simulation: &Simulation, metric: Metric) -> Vec<f64> {
    simulation.metrics().series(metric.name).map(|row| row.value).collect()
}

#[test]
fn bytes_count_once_as_their_last_bit_leaves_unless_a_crash_comes_first() {
    let cases = [
        (Effect::Loss(1.0), 0, [0.0, 1e3, 2e3, 3e3]),
        (Effect::Duplicate(1.0), 0, [0.0, 1e3, 2e3, 3e3]),
        (Effect::Crash, 1_700, [0.0, 1e3, 1e3, 1e3]),
    ];
    for (effect, from, expected) in cases {
        let (mut cast, group) = three_kilobytes();
        cast.faults.push(fault(effect, group.id(0), ms(from), Time::NEVER));
        let (simulation, _) = run(cast);
        assert_eq!(readings(&simulation, SENT), expected);
        assert_eq!(simulation.totals()[0].1, expected[3]);
    }
}

#[test]
fn a_condition_on_bytes_acts_one_latency_after_the_message_that_meets_it() {
    let (mut cast, _) = three_kilobytes();
    cast.stop.conditions.push(Condition::at_least(&SENT, 2_000.0));
    assert_eq!(run(cast).0.now(), ms(2_001));
}

#[test]
fn readings_have_the_same_bits_on_any_placement_and_match_the_accounts() {
    let read = |threads, hosts| {
        let link = Link { transmit_w: 0.3, ..Link::with_latency(ms(1)).with_rate(1e6) };
        let (mut cast, group) = cast_on(
            300,
            |_| link,
            |cue, peers, cx| match cue {
                None | Some(Cue::Tick(_)) => {
                    let mut rng = cx.rng("work");
                    let ends = cx.work(Time::from_micros(rng.random_range(1..9_000)), rng.random());
                    cx.after(ends + ms(1), Cue::Tick(0));
                    cx.send(peers.at((cx.index() + 1) % 300), of_bytes(rng.random_range(20..400)));
                    if cx.index() == 0 && rng.random_bool(0.1) {
                        cx.record_total(ENERGY);
                    }
                }
                Some(_) => {}
            },
        );
        cast.supply(group).idle_w = 0.07;
        cast.total(ENERGY, group, &Use::ALL);
        cast.follow(ENERGY);
        cast.stop.time = ms(1_000);
        let options = Options { threads, placement: Placement::Hosts(hosts), ..Options::default() };
        let mut simulation = Simulation::new(cast, options);
        simulation.run();
        let followed = simulation.followed_total(ENERGY.name).unwrap();
        assert!((followed / simulation.totals()[0].1 - 1.0).abs() < 1e-11);
        (readings(&simulation, ENERGY), followed)
    };
    let alone = read(1, 1);
    assert!(!alone.0.is_empty());
    assert_eq!(read(2, 7), alone);
    assert_eq!(read(1, 300), alone);
}
