// Your own dfdx architecture, trained by the federation, with the whole command line.
//
// ```text
// cargo run --release --example dfdx_model -- run two-paths
// cargo run --release --example dfdx_model -- sweep two-paths --vary training.batch=8,32
// ```

use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::federation::CustomModel;
use edgetwin::learn::nn::Dfdx;
use edgetwin::learn::nn::dfdx::prelude::*;

/// A deep path and a linear one, side by side, whose outputs are added.
type TwoPaths = (
    GeneralizedResidual<(Linear<64, 48>, Tanh, Linear<48, 24>), Linear<64, 24>>,
    LayerNorm1D<24>,
    ReLU,
    Linear<24, 10>,
);

const SCENARIO: &str = r#"# A two-path dfdx network on the built-in digits.
expect = ["federation.accuracy >= 0.9"]
stop.rounds = 20
model.custom = "two-paths"
devices.count = 8
training = { batch = 16, learning_rate = 0.1 }
"#;

fn main() -> ExitCode {
    let model = CustomModel {
        name: "two-paths",
        build: |_shape, _outputs| Ok(Box::new(Dfdx::<TwoPaths, 64, 10>::default())),
    };
    Edgetwin::new().with(model).scenario("two-paths", SCENARIO).main()
}
