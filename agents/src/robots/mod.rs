//! Continuous federated reinforcement learning: robots learn to navigate, a knowledge base fuses
//! what they upload, and a new robot starts from it.

mod audit;
mod distil;
mod knowledge;
mod lesson;
mod map;
mod metrics;
mod navigation;
mod plan;
mod report;
mod robot;
mod settings;

use audit::Audit;
use edgetwin_runtime::{Addresses, Fixed, Link};
use knowledge::KnowledgeBase;
use navigation::Navigation;
use plan::Plan;
use report::Report;
use robot::{CrewLine, Robot};
use settings::{Learner, Settings};

use crate::a3c::{Crew, Trained, model_file};
use crate::fleet::{Cpu, Edges};
use crate::ledger::Connection;
use crate::scenario::{Family, Problem, Section, Stage};

const NAME: &str = "robots";

/// This family's registration.
pub const FAMILY: Family = Family {
    name: NAME,
    sections: &[Section::of::<Settings>(NAME)],
    needs: &[],
    metrics: metrics::ALL,
    build,
};

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let settings: &Settings = stage.settings();
    let Settings { workers, machines, .. } = *settings;
    let plan = Plan::new(stage)?;
    let plan = stage.cast.fix(plan);

    let edge = Edges::default();
    let link =
        Link::with_latency(machines.latency.least.time()).with_rate(edge.bandwidth.least.get());
    let knowledge = stage.cast.single("knowledge", link);
    let ledger = Connection::new::<KnowledgeBase>(stage, knowledge);
    let (cpu, shared) = (Cpu::at(settings.fusion.cpu.get()), plan.clone());
    let base = stage.cast.add(knowledge, move |_| KnowledgeBase {
        plan: shared.clone(),
        cpu,
        ledger,
        fusing: false,
    });

    let (robots, cpus) = machines.add(stage, "robot", plan.homes.len());
    let crews = (settings.learner == Learner::A3c).then(|| {
        let crew = Crew { servers: robots, name: "robot-worker", workers, machines };
        let replies: Addresses<Trained> = stage.cast.port::<Robot, _>(robots);
        (crew.cast::<Fixed<Navigation>>(stage), replies)
    });
    let shared = plan.clone();
    stage.cast.add(robots, move |index| {
        let crew = crews.map(|(orders, replies)| CrewLine {
            orders: orders.at(index),
            reply: replies.at(index),
        });
        Robot::new(shared.clone(), cpus[index], base.at(0), crew)
    });

    let learner =
        if crews.is_some() { format!("A3C with {workers} workers") } else { "DQN".into() };
    stage.describe(format!(
        "{} earlier robots and a new one in arena {}, each learning for {} steps by {learner}",
        plan.newcomer(),
        settings.arena,
        settings.budget()
    ));
    let report = Report {
        plan,
        robots,
        knowledge,
        seed: stage.cast.seed(),
        model_file: model_file(NAME, stage),
    };
    stage.cast.monitor(Audit::default());
    stage.cast.watch(NAME);
    stage.ends_by_itself(NAME);
    stage.on_finish(move |simulation, results| report.finish(simulation, results));
    Ok(())
}
