//! Adds an aggregator of your own: centred clipping (Karimireddy, He and Jaggi 2021), which lets no
//! update pull the model far from the last step that it took.
//!
//! ```sh
//! cargo run --release --example aggregator -- run centred-clipping
//! ```

use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::federation::{Aggregator, NamedAggregator, Step, Whole};
use edgetwin::learn::nn::vector::{axpy, norm};
use edgetwin::runtime::Scope;

struct CentredClipping {
    /// The furthest from the last step that an update counts as being.
    radius: f32,
}

impl Aggregator for CentredClipping {
    /// The last step.
    type State = Vec<f32>;

    /// It looks at each update by itself, so edge servers must not add them up.
    fn whole(&self) -> Option<Whole> {
        Some(Whole::default())
    }

    fn next(&self, last: &mut Vec<f32>, step: Step, _: &mut Scope) -> Vec<f32> {
        last.resize(step.model.len(), 0.0);
        let centre = last.clone();
        for term in step.terms {
            let mut offset = term.delta.to_vec();
            axpy(-1.0, &centre, &mut offset);
            let share = (self.radius / norm(&offset)).min(1.0);
            axpy(share / step.terms.len() as f32, &offset, last);
        }
        let mut model = step.model.to_vec();
        axpy(1.0, last, &mut model);
        model
    }
}

const SCENARIO: &str = r#"# Centred clipping, against three devices that send ten times their update, reversed.
expect = ["federation.accuracy >= 0.8"]
stop.rounds = 30
training.learning_rate = 0.2

[federation]
aggregator = "centred-clipping"
options.radius = 0.3

[[fault]]
kind = "poison"
target = "device.0..2"
attack = "sign-flip"
"#;

fn main() -> ExitCode {
    let aggregator = NamedAggregator::new("centred-clipping", |experiment| {
        Ok(CentredClipping { radius: experiment.option("radius", 1.0) as f32 })
    });
    Edgetwin::new().with(aggregator).scenario("centred-clipping", SCENARIO).main()
}
