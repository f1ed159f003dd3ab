//! Calls of the client app, as a job for the compute pool.

use std::collections::BTreeMap;

use edgetwin_runtime::{Deferred, Fixed, Job, Scope, random};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::build::Setup;
use super::{Content, Header, Request, Response};

/// A multiply-add is two operations.
const CYCLES_PER_MULTIPLY_ADD: f64 = 2.0;
/// Training costs three forward passes.
const PASSES_TO_TRAIN: f64 = 3.0;
/// The messages of one push make about this many jobs, since a trip to a worker takes as long as a
/// small call does. A job has at most so many of them, and so many bytes.
const JOBS_FOR_A_PUSH: usize = 32;
const MOST_CALLS: usize = 32;
const MOST_BYTES: usize = 2 << 20;

#[derive(Serialize, Deserialize)]
pub struct Calls {
    setup: Fixed<Setup>,
    requests: Vec<Request>,
}

/// A call that has been begun before its message arrives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ahead {
    /// The state that the node is taken to have.
    state: Content,
    job: Deferred<Calls>,
    place: usize,
}

impl Setup {
    pub fn request(&self, header: &Header, content: &Content, state: Content) -> Request {
        let seed = random::stream(self.seed, "client app", header.id).random();
        Request { header: header.clone(), content: content.clone(), state, seed }
    }
}

impl Ahead {
    /// Hands `requests` to the pool, and gives each one's call by its message's number.
    pub fn begin(
        requests: &[Request],
        setup: &Fixed<Setup>,
        cx: &mut Scope,
    ) -> BTreeMap<u64, Self> {
        let largest = requests.iter().map(bytes_of).max().unwrap_or(0);
        let together = (requests.len() / JOBS_FOR_A_PUSH).min(MOST_BYTES / (largest + 1));
        let mut calls = BTreeMap::new();
        for some in requests.chunks(together.clamp(1, MOST_CALLS)) {
            let job = cx.compute(Calls { setup: setup.clone(), requests: some.to_vec() });
            for (place, request) in some.iter().enumerate() {
                let ahead = Ahead { state: request.state.clone(), job: job.clone(), place };
                calls.insert(request.header.id, ahead);
            }
        }
        calls
    }

    /// Its result, if the node has the state that it was taken to have.
    pub fn response(&self, state: &Content) -> Option<Result<Response, String>> {
        let responses = || self.job.get().as_ref().map_err(String::clone);
        (self.state == *state).then(|| responses().map(|all| all[self.place].clone()))
    }
}

fn bytes_of(request: &Request) -> usize {
    request.content.len() + request.state.len()
}

impl Job for Calls {
    type Output = Result<Vec<Response>, String>;

    fn run(&self) -> Self::Output {
        self.setup.app.call(&self.setup.launch, &self.requests)
    }

    /// A reply is usually no larger than what it answers.
    fn memory_bytes(&self) -> u64 {
        self.requests.iter().map(bytes_of).sum::<usize>() as u64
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
