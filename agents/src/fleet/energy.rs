//! The report on the fleet's energy.

use edgetwin_runtime::{Account, Metric, Simulation};

use super::Fleet;
use crate::figure::{Axis, Bars, Figure};
use crate::scenario::Results;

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

pub const METRICS: &[Metric] = &[ENERGY, COMPUTE_ENERGY, SEND_ENERGY, IDLE_ENERGY, EDGE_ENERGY];

pub fn report(fleet: &Fleet, simulation: &Simulation, results: &mut Results) {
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
