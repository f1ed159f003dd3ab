//! Casting the federation from its settings.

use edgetwin_learn::aggregate::Attack;
use edgetwin_runtime::{Link, Shared, Time, Use};

use super::cloud::Cloud;
use super::colluder::Colluder;
use super::defence::{Defence, RuleAt};
use super::device::Device;
use super::edge::EdgeServer;
use super::invariants::Invariants;
use super::metrics::{
    ACCURACY, ENERGY, EPSILON, LOSS, POISONED, ROUNDS, SUPERSEDED, UNUSED, UPDATES,
};
use super::plan::{Plan, Planner};
use super::setup::{Setup, cycles_to_combine};
use super::task::Task;
use super::{Global, Mode, ModelSettings, NAME, Settings, Subscribers, finish, memory, soundness};
use crate::fleet::{Fleet, WorstLink};
use crate::ledger::Connection;
use crate::scenario::{FaultKind, Problem, Stage, Tolerance};

const DEFAULT_ROUNDS: u64 = 20;
/// Training with fewer multiply-adds than this takes less time than handing it to another thread.
const WORTH_HANDING_OVER: u64 = 300_000;
/// The most bytes of a synchronous round's updates to hold at once; a larger round trains as it sums.
const HELD_AT_ONCE: u64 = 48 << 20;

pub fn build(stage: &mut Stage) -> Result<(), Problem> {
    let (settings, fleet): (&Settings, _) = (stage.settings(), Fleet::of(stage));
    let (task, header) = (Task::of(stage)?, &stage.scenario.header);
    let counts = (0..fleet.devices.count()).map(|device| task.shares.count(device));
    let eligible: Vec<u32> =
        counts.clone().zip(0..).filter(|&(count, _)| count > 0).map(|(_, device)| device).collect();
    let samples = counts.clone().map(|count| count as u64).sum();
    let (most_rows, participants) =
        (counts.max().unwrap_or(0), count_participants(settings, &fleet, eligible.len())?);
    let (rounds, updates) = match (header.stop.rounds, header.stop.updates) {
        (None, None) if header.stop.time.is_some() || header.stop.when.is_some() => (None, None),
        (None, None) if settings.mode == Mode::Sync => (Some(DEFAULT_ROUNDS), None),
        (None, None) => (None, Some(DEFAULT_ROUNDS * participants as u64)),
        given => given,
    };
    let defence = Defence::new(stage, &eligible, participants)?;
    let (deadline, grace) = timeouts(stage, &task, most_rows, participants, defence.as_ref());
    let cloud = fleet.cloud_node(stage);
    let colludes = header.faults.iter().any(|fault| fault.attack.is_some_and(Attack::colludes));
    let colluder = colludes.then(|| stage.cast.single("colluder", fleet.cloud_link()));
    stage.need_memory(memory::for_the_model(&task, participants))?;
    let parameters = stage.settings::<ModelSettings>().first_parameters(&*task.model, stage)?;
    let heavy =
        task.model.operations() * (most_rows * task.training.epochs) as u64 >= WORTH_HANDING_OVER;
    let held_whole = settings.mode != Mode::Sync || defence.is_some();
    let setup = Setup {
        settings: settings.clone(),
        first: Global { version: 0, parameters: Shared::new(parameters) },
        devices: stage.cast.addresses::<Device>(fleet.devices),
        edges: stage.cast.addresses::<EdgeServer>(fleet.edges),
        cloud: stage.cast.addresses::<Cloud>(cloud).at(0),
        planner: stage
            .get()
            .map(|Planner(planner)| (planner, stage.cast.port::<Cloud, Plan>(cloud).at(0))),
        edge_ledger: Connection::new::<EdgeServer>(stage, fleet.edges),
        cloud_ledger: Connection::new::<Cloud>(stage, cloud),
        subscribers: stage.get::<Subscribers>().unwrap_or_default().0,
        rounds: rounds.unwrap_or(u64::MAX),
        updates: updates.unwrap_or(u64::MAX),
        // An update that its device remembers is kept anyway, so it must be computed only once.
        trains_ahead: settings.devices_remember()
            || heavy && (held_whole || participants as u64 * task.model_bytes() <= HELD_AT_ONCE),
        summed_at_a_time: match defence {
            Some(_) => usize::MAX,
            None if heavy => 4,
            None => 32,
        },
        colluder: colluder.map(|colluder| stage.cast.addresses::<Colluder>(colluder).at(0)),
        accountant: settings
            .privacy
            .and_then(|privacy| privacy.accountant(participants, eligible.len())),
        defence,
        samples,
        attacked: header.faults.iter().any(|fault| fault.kind == FaultKind::Poison),
        task,
        fleet,
        eligible,
        participants,
        deadline,
        grace,
    };
    soundness::check(&setup)?;
    memory::for_the_method(&setup).into_iter().try_for_each(|need| stage.need_memory(need))?;
    describe(&setup, stage);
    declare_measures(&setup, stage);
    let setup = stage.cast.fix(setup);
    let [for_devices, for_edges, for_cloud] = [(); 3].map(|()| setup.clone());
    stage.cast.add(fleet.devices, move |_| Device::new(for_devices.clone()));
    stage.cast.add(fleet.edges, move |_| EdgeServer::new(for_edges.clone()));
    stage.cast.add(cloud, move |_| Cloud::new(for_cloud.clone()));
    if let Some(colluder) = colluder {
        let setup = setup.clone();
        stage.cast.add(colluder, move |_| Colluder::new(setup.clone()));
    }
    stage.allow(FaultKind::Poison, fleet.devices);
    stage.cast.monitor(Invariants::new(fleet.devices));

    stage.cast.watch(NAME);
    stage.be_patient((deadline + grace) * 20.0);
    for (metric, limit) in [(ROUNDS, rounds), (UPDATES, updates)] {
        limit.into_iter().for_each(|limit| stage.goal(metric, limit as f64));
    }
    stage.cast.stop.open_ended =
        rounds.is_none() && updates.is_none() && header.stop.time.is_none();
    tolerances(&setup).into_iter().for_each(|tolerance| stage.tolerate(tolerance));
    stage.on_finish(move |simulation, results| finish::finish(&setup, cloud, simulation, results));
    Ok(())
}

/// Has the devices' energy logged with each evaluation, and says what these settings leave unmeasured.
fn declare_measures(setup: &Setup, stage: &mut Stage) {
    stage.cast.total(ENERGY, setup.fleet.devices, &Use::ALL);
    let is_scored = setup.settings.evaluate_every > 0;
    if is_scored {
        stage.cast.follow(ENERGY);
    }
    let has_classes = setup.task.data.test.labels().is_some();
    let has_rule = setup.defence.is_some();
    let needs = [
        (ACCURACY, has_classes, "a regression has only `federation.loss`"),
        (ACCURACY, is_scored, "set federation.evaluate_every above 0"),
        (LOSS, is_scored, "set federation.evaluate_every above 0"),
        (EPSILON, setup.accountant.is_some(), "set federation.privacy, with some noise"),
        (POISONED, setup.attacked, "add a `poison` fault"),
        (UNUSED, has_rule, "set federation.rule"),
        (
            SUPERSEDED,
            has_rule && setup.settings.mode == Mode::Buffered,
            "set federation.rule in buffered mode",
        ),
    ];
    for (metric, _, help) in needs.into_iter().filter(|(_, is_met, _)| !is_met) {
        stage.unmeasured(metric, help);
    }
}

/// What the federation survives for good. A robust rule adds poisoners, but needs its inputs.
fn tolerances(setup: &Setup) -> [Tolerance; 2] {
    let Fleet { devices, edges, .. } = setup.fleet;
    let (mut lasting, mut misbehaviours) = ((setup.eligible.len() - 1) / 2, Vec::new());
    if let Some(defence) = &setup.defence {
        let spare = match setup.settings.mode {
            Mode::Sync => defence.inputs - defence.minimum(defence.attackers),
            _ => defence.devices - defence.inputs,
        };
        lasting = lasting.min(spare).min(defence.attackers);
        misbehaviours.push(FaultKind::Poison);
    }
    [
        Tolerance { group: devices, lasting, misbehaviours },
        Tolerance { group: edges, lasting: (edges.count() - 1) / 2, misbehaviours: Vec::new() },
    ]
}

fn count_participants(
    settings: &Settings,
    fleet: &Fleet,
    with_rows: usize,
) -> Result<usize, Problem> {
    let devices = fleet.devices.count();
    match settings.participants {
        Some(wanted) if wanted > devices => {
            let problem = Problem::new(
                "federation.participants",
                format!("{wanted} participants are more than the {devices} devices"),
            );
            Err(problem.help("lower it, or raise devices.count"))
        }
        wanted => Ok(wanted.unwrap_or(devices).min(with_rows)),
    }
}

/// The deadline for a device, and the time that the cloud allows an edge server on top of it.
fn timeouts(
    stage: &Stage,
    task: &Task,
    most_rows: usize,
    participants: usize,
    defence: Option<&Defence>,
) -> (Time, Time) {
    let vectors = if stage.settings::<Settings>().scaffold { 2.0 } else { 1.0 };
    let (Fleet { device, edge, cloud, edges, .. }, bits) =
        (Fleet::of(stage), 8.0 * vectors * task.model_bytes() as f64);
    let fixed = Link {
        up_bps: device.uplink.least.get(),
        down_bps: device.downlink.least.get(),
        ..Link::with_latency(device.latency.most.time())
    };
    let link = stage.get().map_or(fixed, |WorstLink(link)| link);
    let latency = edge.latency.most.get().max(cloud.latency.get());
    let (edge_bps, per_edge) =
        (edge.bandwidth.least.get(), participants.div_ceil(edges.count()) as f64);
    let transfers = bits / link.down_bps
        + bits / link.up_bps
        + 2.0 * (per_edge * bits / edge_bps + link.latency.secs().max(latency));
    let slowest = transfers + most_rows as f64 * task.cycles_per_sample() / device.cpu.least.get();
    let deadline = stage
        .settings::<Settings>()
        .deadline
        .map_or(Time::from_secs((4.0 * slowest).max(10.0)), |given| given.time());
    let summing = match defence {
        Some(defence) if defence.at == RuleAt::Cloud => per_edge * bits / edge_bps,
        _ => cycles_to_combine(per_edge as usize, defence, task) / edge.cpu.least.get(),
    };
    let backhaul =
        2.0 * (latency + bits / edge_bps + participants as f64 * bits / cloud.bandwidth.get());
    (deadline, Time::from_secs((4.0 * (summing + backhaul)).max(1.0)))
}

fn describe(setup: &Setup, stage: &mut Stage) {
    let (Setup { task, participants, deadline, .. }, devices) =
        (setup, setup.fleet.devices.count());
    let (train, test) = (&task.data.train, &task.data.test);
    let target = train
        .labels()
        .map_or("one real target".to_owned(), |_| format!("{} classes", train.outputs()));
    stage.describe(format!(
        "{} training and {} test rows of {} inputs and {target}",
        train.len(),
        test.len(),
        task.model.inputs()
    ));
    if setup.eligible.len() < devices {
        stage.describe(format!(
            "{} devices have no rows and are never invited",
            devices - setup.eligible.len()
        ));
    }
    let (mode, parameters) =
        (format!("{:?}", setup.settings.mode).to_lowercase(), task.model.parameter_count());
    stage.describe(format!("{mode} federated learning of {parameters} parameters by {participants} devices at a time, with a deadline of {deadline}"));
    if let Some(Defence { name, at, attackers, inputs, .. }) = &setup.defence {
        let place = if *at == RuleAt::Cloud { "the cloud" } else { "each edge server" };
        stage.describe(format!(
            "{name} at {place}, set to withstand {attackers} of {inputs} updates"
        ));
    }
}
