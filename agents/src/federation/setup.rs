//! What all of the federation's parts know from the start.

use edgetwin_learn::aggregate::Accountant;
use edgetwin_runtime::{Address, Addresses, Time};

use super::colluder::ToColluder;
use super::defence::{Defence, RuleAt};
use super::messages::{ToCloud, ToDevice, ToEdge};
use super::plan::{Plan, PlanRequest};
use super::task::Task;
use super::{Global, Mode, Settings};
use crate::fleet::Fleet;
use crate::ledger::Connection;

pub struct Setup {
    pub settings: Settings,
    pub task: Task,
    pub fleet: Fleet,
    pub first: Global,
    pub devices: Addresses<ToDevice>,
    pub edges: Addresses<ToEdge>,
    pub cloud: Address<ToCloud>,
    pub planner: Option<(Address<PlanRequest>, Address<Plan>)>,
    pub edge_ledger: Option<Connection>,
    pub cloud_ledger: Option<Connection>,
    pub subscribers: Vec<Address<Global>>,
    /// The devices that have rows.
    pub eligible: Vec<u32>,
    pub participants: usize,
    /// The federation is done at either of these.
    pub rounds: u64,
    pub updates: u64,
    pub deadline: Time,
    /// How much longer than the deadline the cloud waits for an edge server.
    pub grace: Time,
    /// Whether the pool takes up each device's training by itself, or only as part of a sum.
    pub trains_ahead: bool,
    pub summed_at_a_time: usize,
    /// Whether the scenario has a `poison` fault.
    pub attacked: bool,
    pub colluder: Option<Address<ToColluder>>,
    pub defence: Option<Defence>,
    pub accountant: Option<Accountant>,
    /// The rows on all devices together.
    pub samples: u64,
}

impl Setup {
    pub fn cycles_to_add(&self, vectors: usize) -> f64 {
        (vectors * self.task.model.parameter_count()) as f64
    }

    /// The cycles that the rule takes, be it the mean or a robust one.
    pub fn cycles_to_combine(&self, updates: usize) -> f64 {
        cycles_to_combine(updates, self.defence.as_ref(), &self.task)
    }

    /// The fewest devices from which the rule is sure to make a model, wherever they are served.
    pub fn fewest_devices(&self) -> usize {
        let Some(defence) = &self.defence else { return 1 };
        let at_once = match self.settings.mode {
            Mode::Sync => defence.minimum(defence.attackers),
            _ => self.settings.buffer,
        };
        match defence.at {
            RuleAt::Cloud => at_once,
            RuleAt::Edge => (at_once - 1) * self.edges.count() + 1,
        }
    }

    /// Where the robust rule runs, if there is one.
    pub fn rule_at(&self) -> Option<RuleAt> {
        self.defence.as_ref().map(|defence| defence.at)
    }
}

pub fn cycles_to_combine(updates: usize, defence: Option<&Defence>, task: &Task) -> f64 {
    let each = defence.map_or(updates as f64, |defence| defence.rule.operations(updates));
    each * task.model.parameter_count() as f64
}
