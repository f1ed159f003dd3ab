//! The hardware that A3C workers run on.

use edgetwin_runtime::{Group, Link, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::Cpu;
use crate::scenario::quantity::{BitsPerSecond, Duration, Hertz, Seconds, Spread};
use crate::scenario::{Problem, Stage};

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
            (link, Cpu::at(self.cpu.draw(rng)))
        };
        let (links, cpus): (Vec<_>, _) = (0..count).map(draw).unzip();
        (stage.cast.group(name, count, |index| links[index]), cpus)
    }
}
