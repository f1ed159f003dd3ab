// Adds an aggregation rule of your own, the geometric median, and gets the whole command line.
//
// ```sh
// cargo run --release --example aggregation_rule -- run geometric-median
// ```

use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::federation::NamedRule;
use edgetwin::learn::aggregate::{Mean, Rule, Update};

/// The point with the least total distance to the updates, by Weiszfeld's iteration.
struct GeometricMedian;

impl Rule for GeometricMedian {
    fn combine(&self, updates: &[Update], _attackers: usize) -> Vec<f32> {
        let mut centre = vec![0.0; updates[0].delta.len()];
        for _ in 0..8 {
            let reweigh = |&Update { delta, .. }| {
                let squares: f32 = centre.iter().zip(delta).map(|(a, b)| (a - b) * (a - b)).sum();
                Update { delta, weight: 1.0 / squares.sqrt().max(1e-6) }
            };
            centre = Mean.combine(&updates.iter().map(reweigh).collect::<Vec<_>>(), 0);
        }
        centre
    }
}

const SCENARIO: &str = r#"# The geometric median, against a fifth of the devices reversing their updates.
expect = ["federation.accuracy >= 0.9"]

[training]
epochs = 3
learning_rate = 0.2

[federation]
rule = "geometric-median"

[[fault]]
kind = "poison"
target = "20% of device.*"
attack = "sign-flip"
scale = 10
"#;

fn main() -> ExitCode {
    Edgetwin::new()
        .with(NamedRule::new("geometric-median", GeometricMedian))
        .scenario("geometric-median", SCENARIO)
        .main()
}
