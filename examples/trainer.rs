//! Adds a trainer of your own: each device keeps a momentum of its updates from round to round
//! (Karimireddy, He and Jaggi 2021).
//!
//! ```sh
//! cargo run --release --example trainer -- run device-momentum
//! ```

use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::federation::{NamedTrainer, Trainer, Update, Work};
use edgetwin::runtime::Stream;

struct DeviceMomentum {
    /// The share of the momentum that each update keeps.
    beta: f32,
}

impl Trainer for DeviceMomentum {
    /// One device's momentum. It is empty until that device first trains.
    type State = Vec<f32>;

    fn train(&self, momentum: &mut Vec<f32>, work: Work, rng: &mut Stream) -> Update {
        let mut update = work.train(rng);
        momentum.resize(update.delta.len(), 0.0);
        for (kept, delta) in momentum.iter_mut().zip(&mut update.delta) {
            *kept = self.beta * *kept + (1.0 - self.beta) * *delta;
            *delta = *kept;
        }
        update
    }
}

const SCENARIO: &str = r#"# Each device sends a moving average of its updates.
expect = ["federation.accuracy >= 0.85"]
stop.rounds = 25
training.learning_rate = 0.2

[federation]
trainer = "device-momentum"
options.beta = 0.5
"#;

fn main() -> ExitCode {
    let trainer = NamedTrainer::new("device-momentum", |experiment| {
        Ok(DeviceMomentum { beta: experiment.option("beta", 0.9) as f32 })
    });
    Edgetwin::new().with(trainer).scenario("device-momentum", SCENARIO).main()
}
