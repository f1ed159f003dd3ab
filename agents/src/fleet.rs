//! The devices, edge servers and cloud on which other families put their parts.

use edgetwin_runtime::{Account, Group, Link, Metric, Scope, Simulation, Time, random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figure::{Axis, Bars, Figure};
use crate::scenario::quantity::{
    BitRate, BitsPerSecond, Duration, Frequency, Hertz, Power, Seconds, Spread,
};
use crate::scenario::{Family, Problem, Results, Section, Stage};

/// This family's registration.
pub const FAMILY: Family = Family {
    name: "fleet",
    sections: &[
        Section::of::<Devices>("devices"),
        Section::of::<Edges>("edges"),
        Section::of::<Cloud>("cloud"),
    ],
    needs: &[],
    metrics: &[ENERGY, COMPUTE_ENERGY, SEND_ENERGY, IDLE_ENERGY, EDGE_ENERGY],
    build,
};

const ENERGY: Metric = Metric::last(
    "devices.energy_j",
    "Energy that all devices used to compute, to send and while idle.",
)
.headline();
const COMPUTE_ENERGY: Metric =
    Metric::last("devices.compute_energy_j", "Energy that devices used to compute.");
const SEND_ENERGY: Metric =
    Metric::last("devices.send_energy_j", "Energy that devices used to send.");
const IDLE_ENERGY: Metric =
    Metric::last("devices.idle_energy_j", "Energy that devices used while doing neither.");
const EDGE_ENERGY: Metric =
    Metric::last("edges.energy_j", "Energy that edge servers used to compute.");

const USUAL_KAPPA: f64 = 1e-28;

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

/// A CPU at some frequency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cpu {
    /// Its frequency.
    pub hz: f64,
    /// Its effective capacitance.
    pub kappa: f64,
}

impl Cpu {
    /// A CPU outside the fleet, with the devices' default capacitance.
    pub fn at(hz: f64) -> Self {
        Cpu { hz, kappa: USUAL_KAPPA }
    }

    /// Books `cycles` on this node's CPU, with their energy, and returns how long from now they end.
    pub fn run(self, cycles: f64, cx: &mut Scope) -> Time {
        cx.work(Time::from_secs(cycles / self.hz), self.kappa * self.hz.powi(3))
    }

    /// The energy that `cycles` take.
    pub fn joules(self, cycles: f64) -> f64 {
        self.kappa * cycles * self.hz * self.hz
    }
}

/// The number of devices that the data calls for, provided before the fleet is built.
#[derive(Clone, Copy)]
pub struct NaturalCount(pub usize);

/// The slowest that a device's connection is expected to be, provided by a family that replaces
/// the fixed links, so that default timeouts allow for it.
#[derive(Clone, Copy)]
pub struct WorstLink(pub Link);

/// The fleet's nodes and hardware.
#[derive(Clone, Copy, Debug)]
pub struct Fleet {
    /// `device.N`.
    pub devices: Group,
    /// `edge.N`.
    pub edges: Group,
    /// The `[devices]` section.
    pub device: Devices,
    /// The `[edges]` section.
    pub edge: Edges,
    /// The `[cloud]` section.
    pub cloud: Cloud,
    seed: u64,
}

impl Fleet {
    /// The fleet, for a family that `needs` it.
    pub fn of(stage: &Stage) -> Fleet {
        stage.get().expect("a family that uses the fleet lists it in `needs`")
    }

    /// The node `cloud`, which exists once a family has asked for it.
    pub fn cloud_node(&self, stage: &mut Stage) -> Group {
        stage
            .cast
            .roster()
            .group("cloud")
            .unwrap_or_else(|| stage.cast.single("cloud", self.cloud_link()))
    }

    /// The server to which a device reports unless something moves it.
    pub fn home(&self, device: usize) -> usize {
        device % self.edges.count()
    }

    /// A device's CPU at full speed.
    pub fn device_cpu(&self, index: usize) -> Cpu {
        self.cpu(self.device.cpu.draw(&mut random::stream(self.seed, "device cpu", index as u64)))
    }

    /// An edge server's CPU.
    pub fn edge_cpu(&self, index: usize) -> Cpu {
        self.cpu(self.edge.cpu.draw(&mut random::stream(self.seed, "edge cpu", index as u64)))
    }

    /// The cloud's CPU.
    pub fn cloud_cpu(&self) -> Cpu {
        self.cpu(self.cloud.cpu.get())
    }

    fn cpu(&self, hz: f64) -> Cpu {
        Cpu { hz, kappa: self.device.kappa }
    }

    /// A device's fixed link.
    pub fn device_link(&self, index: usize) -> Link {
        self.device.link(self.seed, index)
    }

    /// The cloud's link.
    pub fn cloud_link(&self) -> Link {
        Link::with_latency(self.cloud.latency.time()).with_rate(self.cloud.bandwidth.get())
    }
}

impl Devices {
    fn link(&self, seed: u64, index: usize) -> Link {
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
    fn link(&self, seed: u64, index: usize) -> Link {
        let rng = &mut random::stream(seed, "edge link", index as u64);
        Link::with_latency(Time::from_secs(self.latency.draw(rng)))
            .with_rate(self.bandwidth.draw(rng))
    }
}

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let (device, edge, cloud): (Devices, Edges, Cloud) =
        (*stage.settings(), *stage.settings(), *stage.settings());
    let (seed, count) = (
        stage.cast.seed(),
        device.count.or(stage.get().map(|NaturalCount(count)| count)).unwrap_or(16),
    );
    let devices = stage.cast.group("device", count, |index| device.link(seed, index));
    let edges = stage.cast.group("edge", edge.count, |index| edge.link(seed, index));
    let fleet = Fleet { devices, edges, device, edge, cloud, seed };
    stage.provide(fleet);
    stage.describe(format!("{count} devices at {} and {} edge servers", device.cpu, edge.count));
    stage.on_finish(move |simulation, results| report_energy(&fleet, simulation, results));
    Ok(())
}

fn report_energy(fleet: &Fleet, simulation: &Simulation, results: &mut Results) {
    const SHOWN: usize = 24;
    let parts = |account: Account| {
        let idle = simulation.now() - account.computing - account.sending;
        [account.compute_j, account.send_j, idle.secs() * fleet.device.idle_power.get()]
    };
    let devices = simulation.accounts(fleet.devices).map(parts);
    let total = devices
        .clone()
        .fold([0.0; 3], |total, parts| std::array::from_fn(|part| total[part] + parts[part]));
    results.record(ENERGY, total.iter().sum());
    [COMPUTE_ENERGY, SEND_ENERGY, IDLE_ENERGY]
        .into_iter()
        .zip(total)
        .for_each(|(metric, joules)| results.record(metric, joules));
    results.record(EDGE_ENERGY, simulation.accounts(fleet.edges).map(|edge| edge.energy_j()).sum());
    if !results.wanted || total == [0.0; 3] {
        return;
    }
    let used = devices
        .zip(0..)
        .filter(|(parts, _)| parts[0] + parts[1] > 0.0 || fleet.devices.count() <= SHOWN);
    let shown: Vec<([f64; 3], usize)> = used.take(SHOWN).collect();
    let mut bars = Bars::new(
        Axis::new("Energy", "J"),
        shown.iter().map(|(_, index)| format!("device.{index}")),
    )
    .stacked();
    for (part, name) in ["computing", "sending", "idle"]
        .into_iter()
        .enumerate()
        .filter(|&(part, _)| total[part] > 0.0)
    {
        bars = bars.series(name, shown.iter().map(|(parts, _)| parts[part]));
    }
    let which = if fleet.devices.count() > SHOWN {
        "The first devices that did any work."
    } else {
        "Every device."
    };
    results.figure(Figure::new("Fleet", "Where the devices' energy went", bars).caption(which));
}
