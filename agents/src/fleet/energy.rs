//! The report on the fleet's energy.

use edgetwin_runtime::{Cast, Metric, Simulation, Use};

use super::Fleet;
use crate::figure::{Axis, Bars, Figure};
use crate::scenario::Results;

/// The runtime can tell its value at any time, but logs it only when asked.
const fn total(name: &'static str, about: &'static str) -> Metric {
    Metric::last(name, about).logged(false)
}

const ENERGY: Metric =
    total("devices.energy_j", "Energy that all devices used to compute, to send and while idle.")
        .headline();
pub(crate) const COMPUTE_ENERGY: Metric =
    total("devices.compute_energy_j", "Energy that devices used to compute.");
pub(crate) const SEND_ENERGY: Metric =
    total("devices.send_energy_j", "Energy that devices used to send.");
const IDLE_ENERGY: Metric =
    total("devices.idle_energy_j", "Energy that devices used while up and doing neither.");
const EDGE_ENERGY: Metric = total("edges.energy_j", "Energy that edge servers used to compute.");
const EDGE_SEND_ENERGY: Metric =
    total("edges.send_energy_j", "Energy that edge servers put on the air.");

pub const FLAT: Metric =
    Metric::sum("devices.flat_batteries", "Devices whose battery ran out.").logged(true);

pub const METRICS: &[Metric] =
    &[ENERGY, COMPUTE_ENERGY, SEND_ENERGY, IDLE_ENERGY, EDGE_ENERGY, EDGE_SEND_ENERGY, FLAT];

/// Has the runtime work out those metrics from the nodes' accounts.
pub fn define_totals(fleet: &Fleet, cast: &mut Cast) {
    cast.total(ENERGY, fleet.devices, &Use::ALL);
    cast.total(COMPUTE_ENERGY, fleet.devices, &[Use::Computing]);
    cast.total(SEND_ENERGY, fleet.devices, &[Use::Sending]);
    cast.total(IDLE_ENERGY, fleet.devices, &[Use::Idling]);
    cast.total(EDGE_ENERGY, fleet.edges, &[Use::Computing]);
    cast.total(EDGE_SEND_ENERGY, fleet.edges, &[Use::Sending]);
}

pub fn draw(fleet: &Fleet, simulation: &Simulation, results: &mut Results) {
    const SHOWN: usize = 24;
    let total = [COMPUTE_ENERGY, SEND_ENERGY, IDLE_ENERGY]
        .map(|metric| results.metrics.get(metric.name).unwrap_or(0.0));
    if !results.wanted || total == [0.0; 3] {
        return;
    }
    let accounts = simulation.accounts(fleet.devices);
    let devices = accounts.map(|account| Use::ALL.map(|purpose| account.spent_on(purpose)));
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
    let figure = Figure::new("Fleet", "Where the devices' energy went", bars);
    results.figure(figure.showing(
        shown.len(),
        fleet.devices.count(),
        "devices, the first that did any work",
    ));
}
