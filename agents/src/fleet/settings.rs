//! The `[devices]`, `[edges]` and `[cloud]` sections.

use std::path::PathBuf;

use edgetwin_runtime::{Link, Time, random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::quantity::{
    BitRate, BitsPerSecond, Duration, Frequency, Hertz, Joules, Power, Seconds, Spread,
};
use crate::scenario::{Problem, check_ranges};

pub(super) const USUAL_KAPPA: f64 = 1e-28;

/// The devices. Each draws its own value from a range.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
    /// What each device's battery holds. Without it, devices never run out.
    pub battery: Option<Spread<Joules>>,
    /// A CSV of `device`, `time_s` and any of `speed`, `uplink_mbps`, `downlink_mbps`, `available`.
    #[schemars(extend("format" = "path"))]
    pub trace: Option<PathBuf>,
    /// Has each device go on and off for ever. Without it, devices stay on.
    pub availability: Option<OnOff>,
}

/// Has each device go on and off for ever, for times that are drawn anew in each cycle.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OnOff {
    /// How long a device stays on.
    pub on: Spread<Seconds>,
    /// How long it then stays off.
    pub off: Spread<Seconds>,
}

impl Default for OnOff {
    fn default() -> Self {
        OnOff { on: Spread::of("10..60 s"), off: Spread::of("5..30 s") }
    }
}

impl OnOff {
    pub(super) fn check(&self) -> Result<(), Problem> {
        let rules = [("on", self.on), ("off", self.off)].map(|(key, lengths)| {
            let is_sound = (1e-3..=1e8).contains(&lengths.most.get());
            (key, is_sound, "a time or a range that ends between 1 ms and 1e8 s")
        });
        check_ranges("devices.availability", &rules)
    }
}

/// What the `[devices]` section says of CPUs and links; see [`Devices`] for each value.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the section has the text")]
pub struct Hardware {
    pub cpu: Spread<Hertz>,
    pub kappa: f64,
    pub uplink: Spread<BitsPerSecond>,
    pub downlink: Spread<BitsPerSecond>,
    pub latency: Spread<Seconds>,
    pub transmit_power: Power,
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
            battery: None,
            trace: None,
            availability: None,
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
    pub(super) fn hardware(&self) -> Hardware {
        let Devices { cpu, kappa, uplink, downlink, latency, transmit_power, idle_power, .. } =
            *self;
        Hardware { cpu, kappa, uplink, downlink, latency, transmit_power, idle_power }
    }
}

impl Hardware {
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
