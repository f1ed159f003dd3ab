//! Sensors that share a slotted channel under a Bayesian twin (Ruah, Simeone and Al-Hashimi).
//!
//! `sensor.N` and `station` are the physical system. `twin` learns it from their logs, trains a
//! policy inside its model and sends it to the sensors; then it raises alerts and makes forecasts.

mod channel;
mod game;
mod logs;
mod planning;
mod record;
mod report;
mod settings;
mod study;
mod twin;

use edgetwin_runtime::{Link, Metric};
use edgetwin_world::slotted::Belief;

use self::channel::{Plant, Sensor, Station};
use self::game::AccessGame;
use self::settings::{PolicyKind, Settings};
use self::twin::{Brief, Twin};
use crate::fleet::{Cpu, Devices};
use crate::ledger::Connection;
use crate::scenario::{Family, FaultKind, Problem, Section, Stage, Tolerance};

const NAME: &str = "access";

/// This family's registration.
pub const FAMILY: Family = Family {
    name: NAME,
    sections: &[Section::of::<Settings>(NAME)],
    needs: &[],
    metrics: &[
        THROUGHPUT,
        OVERFLOW,
        SLOTS,
        AUC_BAYESIAN,
        AUC_MAP,
        ALERTS,
        FALSE_ALARM_RATE,
        ALERT_DELAY,
        ECE_BAYESIAN,
        ECE_MAP,
        PREDICTED_THROUGHPUT,
        WHAT_IF_THROUGHPUT,
    ],
    build,
};

const THROUGHPUT: Metric =
    Metric::last("access.throughput", "Packets delivered per slot under the deployed policy.")
        .headline();
const OVERFLOW: Metric = Metric::last(
    "access.overflow",
    "The probability that a sensor loses a packet to its full buffer in a slot.",
)
.share()
.headline();
const SLOTS: Metric =
    Metric::last("access.slots", "Slots that the twin has seen the policy run.").logged(false);
const AUC_BAYESIAN: Metric = Metric::last(
    "access.auc_bayesian",
    "The Bayesian anomaly score's mean area under the ROC curve.",
)
.headline();
const AUC_MAP: Metric =
    Metric::last("access.auc_map", "The MAP anomaly score's mean area under the ROC curve.")
        .headline();
const ALERTS: Metric =
    Metric::sum("access.alerts", "Windows for which the twin raised an alert.").logged(true);
const FALSE_ALARM_RATE: Metric = Metric::last(
    "access.false_alarm_rate",
    "The share of windows free of faults that raised an alert.",
)
.share();
const ALERT_DELAY: Metric = Metric::mean(
    "access.alert_delay_s",
    "The mean time from a sensor's crash to its cluster's next alert.",
)
.headline();
const ECE_BAYESIAN: Metric = Metric::last(
    "access.ece_bayesian",
    "The expected calibration error of the Bayesian forecasts.",
);
const ECE_MAP: Metric =
    Metric::last("access.ece_map", "The expected calibration error of the MAP forecasts.");
const PREDICTED_THROUGHPUT: Metric = Metric::last(
    "access.predicted_throughput",
    "The throughput that the posterior expected of the deployed policy.",
);
const WHAT_IF_THROUGHPUT: Metric = Metric::last(
    "access.what_if_throughput",
    "The throughput that the posterior expected of the what-if policy.",
);

const MULTIPLY_ADDS_PER_CYCLE: f64 = 8.0;

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let settings: &Settings = stage.settings();
    let (layout, tables) = settings.system()?;
    let (slot, latency, count) =
        (settings.slot.time(), settings.latency.time().max(Link::FLOOR), layout.sensors());
    if latency * 3.0 >= slot {
        let problem = Problem::new(
            "access.slot",
            format!("a slot of {slot} is too short for a latency of {latency}"),
        );
        return Err(problem.help(
            "a beacon, a log and the twin's answer must fit in it: make it over three latencies",
        ));
    }
    let disconnected =
        settings.monitoring.disconnected.unwrap_or(layout.clusters()[0].sensors.end - 1);
    if disconnected >= count {
        return Err(Problem::new(
            "access.monitoring.disconnected",
            format!("the sensors are numbered 0 to {}", count - 1),
        ));
    }
    let operations = settings
        .coma
        .operations(&AccessGame::new(
            &layout,
            &Belief::Point(tables.clone()),
            settings.frame,
            settings.reward,
        ))
        .map_err(|error| Problem::new("access.coma.layers", error))?;
    let trains = !matches!(settings.policy, PolicyKind::Aloha | PolicyKind::Tdma);

    let (cast, link) = (&mut stage.cast, Link::with_latency(latency));
    let groups = (
        cast.group("sensor", count, |_| link),
        cast.single("station", link),
        cast.single("twin", link),
    );
    let ledger = Connection::without_replies(stage, groups.2);
    let cast = &mut stage.cast;
    let sensors = cast.addresses::<Sensor>(groups.0);
    let (station, twin) =
        (cast.addresses::<Station>(groups.1).at(0), cast.addresses::<Twin>(groups.2).at(0));
    let brief = cast.fix(Brief {
        layout: layout.clone(),
        settings: settings.clone(),
        oracle: (settings.policy == PolicyKind::Oracle).then(|| tables.clone()),
        cpu: Cpu { hz: settings.cpu.get(), kappa: Devices::default().kappa },
        planning_cycles: if trains { operations / MULTIPLY_ADDS_PER_CYCLE } else { 0.0 },
        sensors,
        station,
        ledger,
    });
    let (log_every, seed) = (settings.monitoring.window as u64, cast.seed());
    let plant = cast.fix(Plant { layout, tables, slot, log_every, seed, sensors, station, twin });
    let fixed = (plant.clone(), plant.clone(), brief.clone());
    cast.add(groups.0, move |index| Sensor::new(fixed.0.clone(), index));
    cast.add(groups.1, move |_| Station::new(fixed.1.clone()));
    cast.add(groups.2, move |_| Twin::new(fixed.2.clone()));
    cast.monitor(record::Record::new(count));
    cast.watch(NAME);

    stage.tolerate(Tolerance { group: groups.0, lasting: count - 1, misbehaviours: Vec::new() });
    stage.goal(SLOTS, settings.slots as f64);
    stage.describe(format!(
        "{count} sensors on a slotted channel: {} slots observed, then {} under the {} policy",
        settings.observed_slots,
        settings.slots,
        format!("{:?}", settings.policy).to_lowercase()
    ));
    let report = report::Report { plant, brief, disconnected, crashes: crashes(stage) };
    stage.on_finish(move |simulation, results| report.write(simulation, results));
    Ok(())
}

/// The numbers of the scenario's faults that crash their targets.
pub(crate) fn crashes(stage: &Stage) -> Vec<usize> {
    let faults = stage.scenario.header.faults.iter().enumerate();
    let crashes =
        faults.filter(|(_, fault)| matches!(fault.kind, FaultKind::Crash | FaultKind::Panic));
    crashes.map(|(number, _)| number).collect()
}
