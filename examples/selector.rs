//! Adds a selector of your own, which prefers the devices on which the model did worst.
//!
//! ```sh
//! cargo run --release --example selector -- run worst-first
//! ```

use std::collections::BTreeMap;
use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::federation::{Choice, NamedSelector, Order, Outcome, Selector};
use edgetwin::runtime::Scope;

struct WorstFirst {
    /// How many devices it considers for each one that it asks.
    candidates: f64,
}

impl Selector for WorstFirst {
    /// The loss that each device last reported.
    type State = BTreeMap<u32, f32>;

    fn select(&self, losses: &mut Self::State, choice: &Choice, cx: &mut Scope) -> Vec<Order> {
        let considered = (self.candidates * choice.count as f64) as usize;
        let mut devices = choice.available.sample(considered, &mut cx.rng("candidates"));
        let loss = |device: &u32| losses.get(device).copied().unwrap_or(f32::INFINITY);
        devices.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
        devices.into_iter().take(choice.count).map(Order::new).collect()
    }

    fn observe(&self, losses: &mut Self::State, outcome: &Outcome, _: &mut Scope) {
        // A device that did not answer goes to the back.
        losses.insert(outcome.device, outcome.loss.unwrap_or(0.0));
    }
}

const SCENARIO: &str = r#"# Six of 24 devices with skewed data in each round, chosen by their loss.
expect = ["federation.accuracy >= 0.8"]
stop.rounds = 40
data.partition = { dirichlet = 0.3 }
training.learning_rate = 0.1

[federation]
participants = 6
selector = "worst-first"
options.candidates = 2
"#;

fn main() -> ExitCode {
    let selector = NamedSelector::new("worst-first", |experiment| {
        Ok(WorstFirst { candidates: experiment.option("candidates", 2.0).max(1.0) })
    });
    Edgetwin::new().with(selector).scenario("worst-first", SCENARIO).main()
}
