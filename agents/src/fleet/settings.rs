//! The `[devices]`, `[edges]` and `[cloud]` sections.

use edgetwin_runtime::{Link, Time, random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::quantity::{
    BitRate, BitsPerSecond, Duration, Frequency, Hertz, Power, Seconds, Spread,
};

pub(super) const USUAL_KAPPA: f64 = 1e-28;

/// The devices. Each draws its own value from a range.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Devices {
    /// How many there are: 16 if omitted, or one for each value of a partition's column.
    #[schemars(range(min = 1, max = 20_000_000))]
    pub count: Option<usize>,
    /// The CPU's frequency.
    pub cpu: Spread<Hertz>,
    /// The effective capacitance of the fleet's CPUs: work uses kappa x cycles x frequency² joules.
    #[schemars(range(min = 0, max = 1))]
    pub kappa: f64,
    /// The sending rate.
    pub uplink: Spread<BitsPerSecond>,
    /// The receiving rate.
    pub downlink: Spread<BitsPerSecond>,
    /// The one-way latency.
    pub latency: Spread<Seconds>,
    /// The power drawn while sending over a fixed link.
    pub transmit_power: Power,
    /// The power drawn while neither computing nor sending.
    pub idle_power: Power,
}

impl Default for Devices {
    fn default() -> Self {
        Devices {
            count: None,
            cpu: Spread::of("0.5..2 GHz"),
            kappa: USUAL_KAPPA,
            uplink: Spread::of("5..20 Mbit/s"),
            downlink: Spread::of("20..50 Mbit/s"),
            latency: Spread::of("10..30 ms"),
            transmit_power: Power::of("200 mW"),
            idle_power: Power::of("0 W"),
        }
    }
}

/// The edge servers. On fixed links, device N reports to server N modulo their count.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Edges {
    /// How many there are.
    #[schemars(range(min = 1, max = 100_000))]
    pub count: usize,
    /// The CPU's frequency.
    pub cpu: Spread<Hertz>,
    /// The link's rate each way.
    pub bandwidth: Spread<BitsPerSecond>,
    /// The one-way latency.
    pub latency: Spread<Seconds>,
}

impl Default for Edges {
    fn default() -> Self {
        Edges {
            count: 4,
            cpu: Spread::of("2.4 GHz"),
            bandwidth: Spread::of("1 Gbit/s"),
            latency: Spread::of("5 ms"),
        }
    }
}

/// The cloud aggregator.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cloud {
    /// The CPU's frequency.
    pub cpu: Frequency,
    /// The link's rate each way.
    pub bandwidth: BitRate,
    /// The one-way latency.
    pub latency: Duration,
}

impl Default for Cloud {
    fn default() -> Self {
        Cloud {
            cpu: Frequency::of("3 GHz"),
            bandwidth: BitRate::of("10 Gbit/s"),
            latency: Duration::of("10 ms"),
        }
    }
}

impl Devices {
    pub(super) fn link(&self, seed: u64, index: usize) -> Link {
        let rng = &mut random::stream(seed, "device link", index as u64);
        let latency = Time::from_secs(self.latency.draw(rng));
        Link {
            latency,
            up_bps: self.uplink.draw(rng),
            down_bps: self.downlink.draw(rng),
            transmit_w: self.transmit_power.get(),
        }
    }
}

impl Edges {
    pub(super) fn link(&self, seed: u64, index: usize) -> Link {
        let rng = &mut random::stream(seed, "edge link", index as u64);
        Link::with_latency(Time::from_secs(self.latency.draw(rng)))
            .with_rate(self.bandwidth.draw(rng))
    }
}
