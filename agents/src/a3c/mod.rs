//! A3C as agents: workers and a parameter server that exchange weights and gradients over links.
//!
//! A [`Crew`] trains whatever policy an [`Order`] brings, in any environment. The `[a3c]` section
//! sets one to work on a named [`Task`]; other families cast crews of their own.

mod cartpole;
mod coach;
mod exam;
mod server;
mod task;
mod worker;

use std::ops::Deref;

use edgetwin_learn::rl::a3c::Rule;
use edgetwin_learn::rl::{Environment, Policy};
use edgetwin_runtime::{Address, Addresses, Group, Link, Message, Shared, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use exam::Exam;
pub use task::Task;
pub(crate) use task::{FAMILY, model_file};

use crate::fleet::{Cpu, Devices};
use crate::scenario::quantity::{BitsPerSecond, Duration, Hertz, Seconds, Spread};
use crate::scenario::{Problem, Stage, Tolerance};
use server::Server;
use worker::Worker;

/// How an environment travels: as a [`Fixed`](edgetwin_runtime::Fixed) if it is known before the
/// run, or as a [`Shared`] if it is made during it.
pub trait Handle: Deref<Target: Environment + Sized> + Message + Sync {}

impl<H: Deref<Target: Environment + Sized> + Message + Sync> Handle for H {}

/// Asks a parameter server to train a policy. It is safe to repeat, and a server that crashes
/// forgets it, so a sender on another node repeats it until [`Trained`] comes back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order<H> {
    /// A server goes on with the course that it has, drops it for a higher one, and ignores a lower.
    /// One number always stands for the same environment.
    pub course: u64,
    /// Where the workers act.
    pub environment: H,
    /// The update rule.
    pub rule: Rule,
    /// The policy to start from, if the course is new to the server. It has an output for each
    /// action and one more.
    pub policy: Shared<Policy>,
    /// The steps of the course that `policy` has had.
    pub steps: u64,
    /// The step count at which the server pauses and replies.
    pub until: u64,
    /// Who gets the reply.
    pub reply: Address<Trained>,
}

/// The answer to an [`Order`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trained {
    /// The order's course.
    pub course: u64,
    /// The policy as it now is.
    pub policy: Shared<Policy>,
    /// The course's steps so far: the order's `until`, or a few more.
    pub steps: u64,
    /// What went into it since the last reply.
    pub effort: Effort,
}

/// Counts of a parameter server's work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    /// Gradients applied.
    pub updates: u64,
    /// The sum, over those, of the updates made since their weights were sent.
    pub staleness: u64,
    /// Episodes that workers finished.
    pub episodes: u64,
    /// The sum of those episodes' scores.
    pub score: f64,
}

/// The machines of an A3C crew. Each draws its own value from a range.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machines {
    /// The CPU's frequency.
    pub cpu: Spread<Hertz>,
    /// The link's rate each way.
    pub bandwidth: Spread<BitsPerSecond>,
    /// The one-way latency.
    pub latency: Spread<Seconds>,
    /// How long a parameter server waits for a worker's gradient before it sends the weights again.
    pub timeout: Duration,
}

impl Default for Machines {
    fn default() -> Self {
        Machines {
            cpu: Spread::of("0.5..2 GHz"),
            bandwidth: Spread::of("20..100 Mbit/s"),
            latency: Spread::of("5..15 ms"),
            timeout: Duration::of("500 ms"),
        }
    }
}

impl Machines {
    /// Refuses a timeout that no answer could beat. `key` is where these settings stand.
    pub fn check(&self, key: &str) -> Result<(), Problem> {
        let round_trip = (self.latency.most.time() * 2.0).max(Time::from_millis(1));
        if self.timeout.time() > round_trip {
            return Ok(());
        }
        Err(Problem::new(
            format!("{key}.timeout"),
            format!("this must be longer than a round trip of {round_trip}"),
        ))
    }

    /// Adds the nodes `name.0`, `name.1` and so on, and returns them with their CPUs.
    pub(crate) fn add(&self, stage: &mut Stage, name: &str, count: usize) -> (Group, Vec<Cpu>) {
        let draw = |index| {
            let rng = &mut stage.cast.rng(name, index);
            let link = Link::with_latency(Time::from_secs(self.latency.draw(rng)))
                .with_rate(self.bandwidth.draw(rng));
            (link, Cpu { hz: self.cpu.draw(rng), kappa: Devices::default().kappa })
        };
        let (links, cpus): (Vec<_>, _) = (0..count).map(draw).unzip();
        (stage.cast.group(name, count, |index| links[index]), cpus)
    }
}

/// Parameter servers, each with its own workers.
#[derive(Clone, Copy)]
pub struct Crew<'a> {
    /// The nodes that each get a parameter server as a part.
    pub servers: Group,
    /// The name of the workers' nodes, which no other group may have.
    pub name: &'a str,
    /// The workers for each server; at least one.
    pub workers: usize,
    /// What the workers run on.
    pub machines: Machines,
}

impl Crew<'_> {
    /// Adds the crew, which idles until an order reaches one of the returned addresses.
    pub fn cast<H: Handle>(self, stage: &mut Stage) -> Addresses<Order<H>> {
        let Crew { servers, name, workers: each, machines } = self;
        let (group, cpus) = machines.add(stage, name, servers.count() * each);
        let inboxes = stage.cast.addresses::<Server<H>>(servers);
        let workers = stage
            .cast
            .add(group, move |index| Worker::<H>::new(inboxes.at(index / each), cpus[index]));
        let timeout = machines.timeout.time();
        stage.cast.add(servers, move |index| {
            Server::new(
                (index * each..(index + 1) * each).map(|worker| workers.at(worker)),
                timeout,
            )
        });
        stage.tolerate(Tolerance { group, lasting: each - 1, misbehaviours: Vec::new() });
        stage.cast.port::<Server<H>, Order<H>>(servers)
    }
}
