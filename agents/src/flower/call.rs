//! One call of the client app, as a job for the compute pool.

use edgetwin_runtime::{Fixed, Job, random};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::build::Setup;
use super::{Content, Header, Request, Response};

/// A multiply-add is two operations.
const CYCLES_PER_MULTIPLY_ADD: f64 = 2.0;
/// Training costs three forward passes.
const PASSES_TO_TRAIN: f64 = 3.0;

#[derive(Serialize, Deserialize)]
pub struct Call {
    setup: Fixed<Setup>,
    request: Request,
}

impl Call {
    pub fn new(setup: &Fixed<Setup>, header: &Header, content: &Content, state: &Content) -> Self {
        let request = Request {
            header: header.clone(),
            content: content.clone(),
            state: state.clone(),
            seed: random::stream(setup.seed, "client app", header.id).random(),
        };
        Call { setup: setup.clone(), request }
    }
}

impl Job for Call {
    type Output = Result<Response, String>;

    fn run(&self) -> Self::Output {
        self.setup.app.call(&self.setup.launch, &self.request)
    }

    /// A reply is usually no larger than what it answers.
    fn memory_bytes(&self) -> u64 {
        (self.request.content.len() + self.request.state.len()) as u64
    }
}

/// The cycles that a call took, by the scenario's `cycles_per_example` if it gives one.
pub fn cycles(header: &Header, response: &Response, per_example: Option<f64>) -> f64 {
    let trains = header.message_type.split('.').next() == Some("train");
    let passes = response.examples * if trains { PASSES_TO_TRAIN } else { 1.0 };
    match per_example {
        Some(cycles) => passes * cycles / PASSES_TO_TRAIN,
        None if response.multiply_adds > 0.0 => CYCLES_PER_MULTIPLY_ADD * response.multiply_adds,
        None => CYCLES_PER_MULTIPLY_ADD * passes * response.parameters,
    }
}
