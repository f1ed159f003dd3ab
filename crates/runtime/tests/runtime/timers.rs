//! Named timers.

use edgetwin_runtime::{Cast, Effect, Options, Simulation, Time};

use crate::stage::{Cue, Timer, cast, fault, heard, ms, numbers, run};

#[test]
fn a_timer_set_again_fires_once_and_a_cancelled_one_never() {
    let (cast, _) = cast(1, |cue, _, cx| match cue {
        None => {
            (1..=3).for_each(|number| cx.set_timer(Timer(number), ms(100)));
            cx.set_timer(Timer(4), ms(9_000));
            cx.after(ms(50), Cue::Tick(0));
        }
        Some(Cue::Tick(_)) => {
            cx.set_timer(Timer(1), ms(200));
            cx.set_timer(Timer(2), ms(10));
            cx.cancel_timer(Timer(4));
            cx.cancel_timer(Timer(5));
        }
        Some(_) => {}
    });
    let (simulation, _) = run(cast);
    assert_eq!(heard(&simulation, 0), [(ms(60), 2), (ms(100), 3), (ms(250), 1)]);
    assert_eq!(simulation.now(), ms(250));
}

#[test]
fn a_crash_clears_the_timers() {
    let (mut cast, group) = cast(1, |cue, _, cx| {
        if cue.is_none() {
            cx.set_timer(Timer(u32::from(cx.now() > Time::ZERO)), ms(100));
        }
    });
    cast.faults.push(fault(Effect::Crash, group.id(0), ms(10), ms(10)));
    assert_eq!(heard(&run(cast).0, 0), [(ms(120), 1)]);
}

#[test]
fn a_pause_holds_up_all_but_physical_timers_and_a_held_one_can_be_cancelled() {
    let (mut cast, group) = cast(1, |cue, _, cx| match cue {
        None => {
            cx.set_timer(Timer(1), ms(20));
            cx.set_timer(Timer(2), ms(20));
            cx.set_physical_timer(Timer(3), ms(30));
        }
        Some(_) => cx.cancel_timer(Timer(2)),
    });
    cast.faults.push(fault(Effect::Pause, group.id(0), ms(10), ms(90)));
    assert_eq!(heard(&run(cast).0, 0), [(ms(30), 3), (ms(100), 1)]);
}

/// Sets `count` timers, one a millisecond from a second on. The first cancels every odd one.
fn with_many_timers(count: u32) -> Cast {
    let script = cast(1, move |cue, _, cx| match cue {
        None => (0..count).for_each(|n| cx.set_timer(Timer(1_000 + n), ms(1_000 + u64::from(n)))),
        Some(Cue::Note(1_000, _)) => {
            (1..count).step_by(2).for_each(|n| cx.cancel_timer(Timer(1_000 + n)))
        }
        Some(_) => {}
    });
    script.0
}

#[test]
fn many_timers_and_their_cancellations_survive_a_snapshot() {
    const COUNT: u32 = 200_000;
    let mut first = Simulation::new(with_many_timers(COUNT), Options::default());
    assert_eq!(first.run_while(|pulse| pulse.now < ms(50_000)), None);
    let mut bytes = Vec::new();
    first.save(&mut bytes);
    let mut second = Simulation::new(with_many_timers(COUNT), Options::default());
    second.restore(&bytes).unwrap();
    second.run();
    assert!(numbers(&second, 0).into_iter().eq((1_000..1_000 + COUNT).step_by(2)));
}
