//! Strategies of a program's own, through the public API.

use edgetwin::agents::federation::{
    Aggregator, Ask, Choice, Extras, Length, NamedAggregator, NamedMethod, NamedSchedule,
    NamedSelector, Order, Outcome as Settled, Schedule, Selector, Standing, Step, Trainer, Update,
    Work,
};
use edgetwin::runtime::{Metric, Scope, Stream};
use edgetwin::{Edgetwin, Outcome};

use crate::{column, model, try_run_with};

/// Asks one device after another, each for one step more than the last took.
struct InTurn;

impl Selector for InTurn {
    type State = u32;

    fn select(&self, steps: &mut u32, _: &Choice, _: &mut Scope) -> Vec<Order> {
        vec![Order::new(*steps).length(Length::Steps(*steps + 1))]
    }

    fn observe(&self, steps: &mut u32, outcome: &Settled, _: &mut Scope) {
        *steps = outcome.steps;
    }
}

/// Sends how often its device has trained, times what the server sent, beside `padding` values.
struct Counting {
    padding: usize,
}

impl Trainer for Counting {
    type State = u32;

    fn train(&self, count: &mut u32, work: Work, _: &mut Stream) -> Update {
        *count += 1;
        let mut update = Update::new(vec![0.0; work.parameters.len()]);
        update.extras.set_scalar("count", f64::from(*count) * work.extras.scalar("unit").unwrap());
        update.extras.set_tensor("padding", vec![0.0; self.padding]);
        update
    }
}

/// Makes every parameter the total, over all rounds, of the devices' mean count.
struct Totalling;

impl Aggregator for Totalling {
    type State = f64;

    fn extras(&self, _: &mut f64) -> Extras {
        let mut extras = Extras::default();
        extras.set_scalar("unit", 0.5);
        extras
    }

    fn next(&self, total: &mut f64, step: Step, cx: &mut Scope) -> Vec<f32> {
        *total += step.sum.extras.scalar("count").unwrap() / step.sum.weight;
        cx.record(Metric::last("method.total", ""), *total);
        vec![*total as f32; step.model.len()]
    }
}

/// Its rounds are of one device, then two, and so on.
struct Growing;

impl Schedule for Growing {
    type State = usize;

    fn ask(&self, size: &mut usize, standing: &Standing) -> Option<Ask> {
        (standing.open_rounds == 0).then(|| {
            *size += 1;
            Ask::Round { devices: *size, enough: *size }
        })
    }

    fn closes(&self, _: &mut usize, standing: &Standing) -> bool {
        standing.open_rounds == 0
    }

    fn updates_per_model(&self) -> usize {
        1
    }
}

fn attempt(overrides: &[&str]) -> Result<Outcome, String> {
    let counting = NamedMethod::new("counting", |experiment| {
        Ok((Counting { padding: experiment.option("padding", 0.0) as usize }, Totalling))
    });
    let edgetwin = Edgetwin::new()
        .with(counting)
        .with(NamedSelector::new("in-turn", |_| Ok(InTurn)))
        .with(NamedAggregator::new("totalling", |_| Ok(Totalling)))
        .with(NamedSchedule::new("growing", |_| Ok(Growing)));
    try_run_with(&edgetwin, 2, &[&["stop={rounds=4}"], overrides].concat())
        .map_err(|error| error.to_string())
}

/// The crash of `target` between the second round and the third.
fn crash(target: &str) -> String {
    format!("fault=[{{kind='crash', target='{target}', when='federation.rounds >= 2', for='1 s'}}]")
}

#[test]
fn a_selectors_orders_are_obeyed_and_its_state_survives_the_cloud() {
    let outcome = attempt(&["federation.selector=in-turn", &crash("cloud")]).unwrap();
    assert_eq!(outcome.metric("runtime.restarts"), 1.0);
    assert_eq!(column(&outcome, "devices.csv", "updates")[..5], [1.0, 1.0, 1.0, 1.0, 0.0]);
}

#[test]
fn a_methods_state_survives_crashes_and_its_extras_travel_both_ways() {
    // Half of 1 + 2 + 3 + 4.
    for faults in ["fault=[]", &crash("device.*")] {
        let outcome = attempt(&["federation.method=counting", faults]).unwrap();
        assert!((model(&outcome)[0] - 5.0).abs() < 1e-5, "{faults}");
    }
    // The cloud loses the third round, which the devices have counted: half of 1 + 2 + 4 + 5.
    let outcome = attempt(&["federation.method=counting", &crash("cloud")]).unwrap();
    assert!((model(&outcome)[0] - 6.0).abs() < 1e-5, "{}", model(&outcome)[0]);
}

#[test]
fn a_strategys_own_metric_can_stop_a_run() {
    let outcome = attempt(&["federation.method=counting", "stop.when=method.total > 1"]).unwrap();
    assert_eq!(outcome.metric("federation.rounds"), 2.0);
}

#[test]
fn an_option_for_another_method_is_only_a_warning() {
    let warnings = attempt(&["federation.options.padding=1"]).unwrap().summary.warnings;
    assert_eq!(warnings, ["none of the run's strategies has the option `padding`"]);
}

#[test]
fn extras_cost_their_bytes() {
    let [plain, padded] = ["federation.options={}", "federation.options.padding=1000"]
        .map(|options| attempt(&["federation.method=counting", options]).unwrap())
        .map(|outcome| outcome.metric("federation.uplink_bytes"));
    assert_eq!(padded - plain, 4.0 * 24.0 * 4000.0);
}

#[test]
fn a_schedule_decides_when_a_model_is_made() {
    let outcome = attempt(&["federation.schedule=growing", "federation.evaluate_every=1"]).unwrap();
    assert_eq!(column(&outcome, "rounds.csv", "updates"), [0.0, 1.0, 3.0, 6.0, 10.0]);
}

#[test]
fn an_order_for_a_device_that_is_not_there_fails_the_run() {
    let outcome = attempt(&["federation.selector=in-turn", "devices.count=2"]).unwrap();
    let reason = outcome.summary.reason.unwrap();
    assert!(reason.contains("order for device.2: it is not available"), "{reason}");
}

#[test]
fn mistakes_and_unsound_pairs_are_refused_with_the_reason() {
    let cases: [(&[&str], &str); 6] = [
        (&["federation.selector=in-trun"], "did you mean `in-turn`?"),
        (&["federation.trainer=mine"], "unknown trainer `mine`"),
        (&["federation.method=counting", "federation.options.pading=1"], "did you mean `padding`?"),
        (&["federation.selector=in-turn", "federation.privacy={}"], "does not draw one"),
        (&["federation.aggregator=totalling", "federation.rule=median"], "the weighted sum"),
        (&["federation.aggregator=totalling", "federation.server_rate=2"], "by itself"),
    ];
    for (overrides, reason) in cases {
        let error = attempt(overrides).err().unwrap_or_default();
        assert!(error.contains(reason), "{overrides:?}: {error}");
    }
}
