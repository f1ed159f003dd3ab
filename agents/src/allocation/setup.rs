//! Casting the family, and what all of its parts know from the start.

use edgetwin_learn::rl::Policy;
use edgetwin_runtime::{Address, Addresses, Fixed, Group, Shared, Time};
use edgetwin_world::allocation::{HEARD_SERVERS, Objective, Outcome, System, best_gain};

use super::audit::Audit;
use super::picture::Picture;
use super::planner::{Planner, ToPlanner};
use super::settings::{Kind, Settings};
use super::status::{Reporter, Status};
use super::twin::{Host, ToHost};
use super::twin_world::TwinWorld;
use super::{finish, network};
use crate::a3c::{Crew, Machines, Order, Trained};
use crate::federation::plan::{self, PlanRequest};
use crate::federation::task::Task;
use crate::federation::{self, Mode};
use crate::fleet::Fleet;
use crate::ledger::Connection;
use crate::radio::{InCell, Meter, PLANNABLE, Radio, Terrain};
use crate::scenario::quantity::Spread;
use crate::scenario::{Problem, Stage};

/// Each device looks at every other for its neighbours.
const MOST_DEVICES: usize = 20_000;

/// The most combinations of choices that `exhaustive` tries in a round.
const MOST_COMBINATIONS: f64 = 1e6;

type CrewOrder = Order<Shared<TwinWorld>>;

pub struct Setup {
    pub settings: Settings,
    pub fleet: Fleet,
    pub task: Task,
    /// The truth, for devices to measure and for the audit. The planner takes only its kind of fading.
    pub terrain: Fixed<Terrain>,
    pub radio: Radio,
    pub cloud: Group,
    pub planner: Address<ToPlanner>,
    pub hosts: Addresses<ToHost>,
    pub ledger: Option<Connection>,
    /// A3C's parameter server, and where it answers.
    pub crew: Option<(Address<CrewOrder>, Address<Trained>)>,
    pub system: System,
    pub objective: Objective,
    pub synchronous: bool,
    /// What the measured energy is multiplied by to compare with a round's reference.
    pub updates_per_round: f64,
    /// The network that the policy starts with, and whether it has yet to learn.
    pub network: Option<Shared<Policy>>,
    pub learns: bool,
    pub poll_timeout: Time,
}

impl Setup {
    /// A device is taken to be gone when it has missed three status messages and a second more.
    pub fn is_fresh(&self, status: &Status, now: Time) -> bool {
        now - status.taken <= self.settings.status_period.time() * 3.0 + Time::from_secs(1.0)
    }

    /// Fixes the cost's references, which do not depend on the policy.
    fn calibrate(&mut self) {
        let first = |device| Some(Status::take(self, device, &[], Time::ZERO));
        let picture = Picture((0..self.fleet.devices.count()).map(first).collect());
        let problem = picture.problem(self.system, false, |_| true, |_| true);
        let plan = problem.equal_shares(&best_gain(&problem));
        // With nobody in coverage at the start, there is nothing to go by.
        let nearest =
            if plan.is_empty() { self.objective.reference } else { problem.outcome(&plan) };
        self.objective.reference = Outcome {
            delay_s: self.settings.reference_delay.map_or(nearest.delay_s, |delay| delay.get()),
            energy_j: self
                .settings
                .reference_energy
                .map_or(nearest.energy_j, |energy| energy.get()),
        };
        if !self.synchronous {
            self.updates_per_round = plan.len().max(1) as f64;
        }
    }
}

pub fn build(stage: &mut Stage) -> Result<(), Problem> {
    let (settings, fleet): (&Settings, _) = (stage.settings(), Fleet::of(stage));
    check(settings, &fleet)?;
    let (task, cloud) = (Task::of(stage)?, fleet.cloud_node(stage));
    let terrain: Fixed<Terrain> = stage.get().expect("the radio is needed");
    let learns = settings.load.is_none()
        && match settings.policy {
            Kind::Drl => settings.drl.rounds > 0,
            Kind::A3c => settings.a3c.steps > 0,
            _ => false,
        };
    let latency = fleet.edge.latency.most.time().max(fleet.cloud.latency.time());
    let Settings { delay_weight, limit, bonus, .. } = *settings;
    let reference = Outcome { delay_s: 1.0, energy_j: 1.0 };
    let mut setup = Setup {
        settings: settings.clone(),
        radio: stage.get().expect("the radio is needed"),
        planner: stage.cast.addresses::<Planner>(cloud).at(0),
        hosts: stage.cast.addresses::<Host>(fleet.edges),
        ledger: Connection::without_replies(stage, fleet.edges),
        crew: (learns && settings.policy == Kind::A3c).then(|| cast_crew(settings, cloud, stage)),
        system: system(settings, &fleet, &task, &terrain),
        objective: Objective { delay_weight, reference, limit, bonus },
        synchronous: stage.settings::<federation::Settings>().mode == Mode::Sync,
        updates_per_round: 1.0,
        network: network::first(settings, stage)?.map(Shared::new),
        poll_timeout: latency * 4.0 + Time::from_millis(100),
        fleet,
        task,
        terrain,
        cloud,
        learns,
    };
    setup.calibrate();
    let Outcome { delay_s, energy_j } = setup.objective.reference;
    stage.describe(format!(
        "twins and the `{}` policy, whose cost is in units of {} and {:.3e} J",
        settings.policy.name(),
        Time::from_secs(delay_s),
        energy_j,
    ));
    let pause = settings.start.time() + settings.period.map_or(Time::ZERO, |period| period.time());
    stage
        .be_patient(pause * 2.0 + settings.status_period.time() * 2.0 + learning_allowance(&setup));

    let cast = &mut stage.cast;
    let setup = cast.fix(setup);
    let [for_devices, for_edges, for_cloud] = [(); 3].map(|()| setup.clone());
    let inboxes = cast.port::<Reporter, InCell>(fleet.devices);
    cast.add(fleet.devices, move |device| Reporter::new(for_devices.clone(), inboxes.at(device)));
    cast.add(fleet.edges, move |_| Host::new(for_edges.clone()));
    cast.add(cloud, move |_| Planner::new(for_cloud.clone()));
    cast.monitor(Audit::new(setup.clone()));
    cast.monitor(Meter::default());
    let planner = plan::Planner(cast.port::<Planner, PlanRequest>(cloud).at(0));
    stage.provide(planner);
    stage.on_finish(move |simulation, results| finish::finish(&setup, simulation, results));
    Ok(())
}

/// Several times what learning takes, during which the federation makes no progress.
fn learning_allowance(setup: &Setup) -> Time {
    let Settings { drl, a3c, policy, .. } = &setup.settings;
    let seconds = match (&setup.network, policy) {
        (Some(network), Kind::Drl) => drl.cycles(network) / setup.fleet.cloud_cpu().hz,
        (Some(_), _) => a3c.steps as f64 * setup.poll_timeout.secs() / 100.0,
        (None, _) => 0.0,
    };
    Time::from_secs(4.0 * seconds)
}

fn check(settings: &Settings, fleet: &Fleet) -> Result<(), Problem> {
    let least = [
        ("status_period", Some(settings.status_period.get()), 1e-3, "1 ms"),
        ("period", settings.period.map(|period| period.get()), 1e-3, "1 ms"),
        ("reference_delay", settings.reference_delay.map(|delay| delay.get()), 1e-6, "1 us"),
        ("reference_energy", settings.reference_energy.map(|energy| energy.get()), 1e-6, "1 uJ"),
    ];
    for (key, value, least, text) in least {
        if value.is_some_and(|value| value < least) {
            return Err(Problem::new(format!("allocation.{key}"), format!("this is under {text}")));
        }
    }
    let devices = fleet.devices.count();
    if devices > MOST_DEVICES {
        let limit = format!("[allocation] plans for at most {MOST_DEVICES} devices");
        return Err(Problem::new("devices.count", limit));
    }
    let ways = 1
        + fleet.edges.count().min(HEARD_SERVERS)
        + usize::from(settings.relays)
        + usize::from(settings.edge_training);
    let most = MOST_COMBINATIONS.log(ways as f64) as usize;
    if settings.policy == Kind::Exhaustive && devices > most {
        let cause = format!("`exhaustive` would try {ways}^{devices} combinations in each round");
        let help = format!("use at most {most} devices, or another policy");
        return Err(Problem::new("allocation.policy", cause).help(help));
    }
    Ok(())
}

fn cast_crew(
    settings: &Settings,
    cloud: Group,
    stage: &mut Stage,
) -> (Address<CrewOrder>, Address<Trained>) {
    // The workers stand beside the cloud.
    let machines = Machines {
        cpu: Spread::of("2..3 GHz"),
        bandwidth: Spread::of("10 Gbit/s"),
        latency: Spread::of("0.1 ms"),
        ..Machines::default()
    };
    let crew =
        Crew { servers: cloud, name: "twin-worker", workers: settings.a3c.workers, machines };
    (crew.cast(stage).at(0), stage.cast.port::<Planner, Trained>(cloud).at(0))
}

fn system(settings: &Settings, fleet: &Fleet, task: &Task, terrain: &Terrain) -> System {
    let (radio, servers) = (&terrain.settings, fleet.edges.count());
    let model_bits = 8.0 * task.model_bytes() as f64;
    let edge_hz = (0..servers).map(|edge| fleet.edge_cpu(edge).hz).sum::<f64>() / servers as f64;
    let backhaul_bps = fleet.edge.bandwidth.least.get().min(fleet.cloud.bandwidth.get());
    let backhaul_s =
        fleet.edge.latency.most.get().max(fleet.cloud.latency.get()) + model_bits / backhaul_bps;
    System {
        servers,
        cell_hz: PLANNABLE * terrain.cell_hz(),
        noise_w_per_hz: terrain.noise_w_per_hz,
        device_w: radio.power.get(),
        server_w_per_hz: radio.server_power.get() / terrain.cell_hz(),
        model_bits,
        update_bits: 8.0 * task.update_bytes() as f64,
        sample_bits: 8.0 * task.sample_bytes() as f64,
        // The solver divides by both, and a scenario may make training free.
        cycles_per_sample: task.cycles_per_sample().max(1e-3),
        kappa: fleet.device.kappa.max(1e-40),
        edge_hz,
        overhead_s: 2.0 * (backhaul_s + radio.latency.get()),
        coverage: settings.coverage,
        edge_training: settings.edge_training,
    }
}
