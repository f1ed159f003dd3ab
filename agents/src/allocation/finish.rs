//! The family's final metrics, figures and policy file.

use std::collections::BTreeMap;

use edgetwin_runtime::{Simulation, Time};
use edgetwin_world::allocation::{Outcome, Share};

use super::audit::{Audit, Round};
use super::metrics::*;
use super::network;
use super::planner::{Disk, Planner};
use super::settings::Kind;
use super::setup::Setup;
use crate::figure::{Axis, Bars, Chart, Figure, Logged, Series};
use crate::fleet::{COMPUTE_ENERGY, SEND_ENERGY};
use crate::radio::{Meter, Peer};
use crate::scenario::Results;

const SECTION: &str = "Allocation";

/// The most rounds that a bar chart shows.
const SHOWN_ROUNDS: usize = 12;

pub fn finish(setup: &Setup, simulation: &Simulation, results: &mut Results) {
    let (audit, meter): (&Audit, &Meter) = (simulation.monitor(), simulation.monitor());
    let readings = [COMPUTE_ENERGY, SEND_ENERGY].map(|total| {
        results
            .metrics
            .series(total.name)
            .map(|row| (row.at, row.value))
            .collect::<BTreeMap<_, _>>()
    });
    let joules: Vec<_> =
        audit.rounds.iter().map(|round| joules(setup, round, &readings, meter)).collect();
    for (round, joules) in audit.rounds.iter().zip(&joules) {
        record(setup, round, joules, results);
    }
    for &(at, error) in &audit.twin_errors {
        results.metrics.record(at, setup.planner.id(), &TWIN_ERROR, error);
    }
    if !results.wanted {
        return;
    }
    let disk: &Disk = simulation.disk::<Planner>(setup.cloud, 0);
    if let Some(policy) = disk.policy.as_ref().or(setup.network.as_ref().filter(|_| !setup.learns))
    {
        results.file("policy.safetensors", network::save(setup.settings.policy, policy));
    }
    let Some(&(planned_at, _)) = audit.twin_errors.last() else { return };
    results.figure(map(setup, &audit.plan, planned_at));
    let cost = Logged::new(Axis::new("Cost", "")).metric(COST.name, setup.settings.policy.name());
    results.figure(Figure::new(SECTION, "Measured cost of each round", cost));

    let (whose, each) = match setup.synchronous {
        true => ("The slowest device's time, and the rest.", "All devices and servers."),
        false => ("The means over each plan's updates.", "The means over each plan's updates."),
    };
    let seconds: Vec<_> = audit.rounds.iter().map(|round| round.seconds).collect();
    let parts = ["download", "training", "upload", "backhaul and ledger"];
    let bars = stack(Axis::new("Time", "s"), parts, &seconds);
    let mut draw = |title, caption, bars: Bars| {
        let shown = bars.categories.len();
        let figure = Figure::new(SECTION, title, bars).caption(caption);
        results.figure(figure.showing(shown, audit.rounds.len(), "rounds, spread evenly"));
    };
    draw("Where each round's time went", whose, bars);
    let parts = ["training on devices", "training on servers", "upload", "status messages"];
    let bars = stack(Axis::new("Energy", "J"), parts, &joules);
    draw("Where each round's energy went", each, bars);

    let error = Logged::new(Axis::new("Error in gain", "dB")).metric(TWIN_ERROR.name, "twins");
    let caption = "How far the twins' channel gains were from the truth at each plan.";
    results.figure(Figure::new(SECTION, "Twin error", error).caption(caption));
    if !disk.curve.is_empty() {
        results.figure(learning_curve(setup.settings.policy, &disk.curve));
    }
}

/// A round's energy on devices, servers, uploads and status; outside sync mode, an update's.
fn joules(
    setup: &Setup,
    round: &Round,
    readings: &[BTreeMap<Time, f64>; 2],
    meter: &Meter,
) -> [f64; 4] {
    let [computing, sending] =
        readings.each_ref().map(|spent| spent[&round.ended] - spent[&round.began]);
    let status =
        (meter.readings_j[round.readings.1] - meter.readings_j[round.readings.0]).min(sending);
    let all = [computing, round.edge_training_j, sending - status, status];
    all.map(|joules| if setup.synchronous { joules } else { joules / round.updates as f64 })
}

fn record(setup: &Setup, round: &Round, joules: &[f64; 4], results: &mut Results) {
    let outcome = Outcome { delay_s: round.seconds.iter().sum(), energy_j: joules.iter().sum() };
    let as_round = Outcome { energy_j: outcome.energy_j * setup.updates_per_round, ..outcome };
    let [local, remote] = round.samples.map(|samples| samples as f64);
    let measured = [
        (COST, setup.objective.cost(as_round)),
        (REWARD, setup.objective.reward(as_round)),
        (LATENCY, outcome.delay_s),
        (ENERGY, outcome.energy_j),
        (STATUS_ENERGY, joules[3]),
        (LOCAL_SHARE, local / (local + remote)),
        (RAW_BYTES, round.raw_bytes as f64),
        (PARTICIPANTS, round.updates as f64),
    ];
    let planned =
        [(PLANNED_LATENCY, round.planned.delay_s), (PLANNED_ENERGY, round.planned.energy_j)];
    for (metric, value) in measured.iter().chain(planned.iter().filter(|_| setup.synchronous)) {
        results.metrics.record(round.ended, setup.planner.id(), metric, *value);
    }
}

/// Stacked bars for rounds spread evenly over the run.
fn stack(axis: Axis, names: [&str; 4], rounds: &[[f64; 4]]) -> Bars {
    let shown = (0..rounds.len()).step_by(rounds.len().div_ceil(SHOWN_ROUNDS).max(1));
    let mut bars = Bars::new(axis, shown.clone().map(|round| format!("round {}", round + 1)));
    for (part, name) in names.into_iter().enumerate() {
        if rounds.iter().any(|round| round[part] > 0.0) {
            bars = bars.series(name, shown.clone().map(|round| rounds[round][part]));
        }
    }
    bars.stacked()
}

fn map(setup: &Setup, plan: &[Share], at: Time) -> Figure {
    let terrain = &setup.terrain;
    let time_s = at.secs();
    let names = ["training locally", "uploading through a relay", "training at the edge"];
    let mut layers = names.map(|name| (name, Vec::new()));
    for Share { device, route, .. } in plan {
        let device = *device as usize;
        let host = Peer::Edge(route.host.server as usize);
        let relay = route.relay.map(|relay| relay.device as usize);
        let shapes = &mut layers[if route.at_edge { 2 } else { usize::from(relay.is_some()) }].1;
        shapes.push(terrain.link_shape(device, relay.map_or(host, Peer::Device), time_s));
        shapes.extend(relay.map(|relay| terrain.link_shape(relay, host, time_s)));
        shapes.push(terrain.device_shape(device, time_s));
    }
    let resting = (0..terrain.devices())
        .filter(|&device| {
            plan.binary_search_by_key(&(device as u32), |share| share.device).is_err()
        })
        .map(|device| terrain.device_shape(device, time_s));
    let drawn = layers.into_iter().filter(|(_, shapes)| !shapes.is_empty());
    let map = drawn.fold(terrain.map().backdrop("resting", resting), |map, (name, shapes)| {
        map.layer(name, shapes)
    });
    Figure::new(SECTION, "The last plan", map).caption("Who took part, and the way of each upload.")
}

fn learning_curve(kind: Kind, curve: &[(f64, f64)]) -> Figure {
    let (x, y) = match kind {
        Kind::A3c => ("Steps in the twin", "Reward gained over greedy"),
        _ => ("Rounds in the twin", "Reward"),
    };
    let series = Series::line(kind.name(), curve.iter().copied());
    let chart = Chart::new(Axis::new(x, ""), Axis::new(y, "")).series(series);
    Figure::new(SECTION, "Learning in the twin", chart)
        .caption("On imagined channels, while exploring, before the first real round.")
}
