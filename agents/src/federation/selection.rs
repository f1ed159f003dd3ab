//! The cloud's choice of devices, and of an edge server that answers for each.

use std::collections::{BTreeMap, BTreeSet};

use edgetwin_runtime::Scope;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom, index};
use serde::{Deserialize, Serialize};

use super::defence::{RuleAt, by_home};
use super::metrics::MOVED;
use super::plan::Assignment;
use super::setup::Setup;

#[derive(Default, Serialize, Deserialize)]
pub struct Selection {
    /// The planner's assignments by device, if there is a planner.
    planned: Option<BTreeMap<u32, Assignment>>,
    /// In async and buffered mode, the devices that could be asked now.
    idle: Vec<u32>,
    /// The edge servers that have missed a deadline and have not been heard from since.
    pub suspects: BTreeSet<u32>,
}

impl Selection {
    /// Chooses from `assignments`, or else from the whole fleet, leaving out those that are `busy`.
    pub fn renew(
        &mut self,
        assignments: Option<Vec<Assignment>>,
        setup: &Setup,
        busy: impl Fn(u32) -> bool,
    ) {
        let useful = |assignment: &Assignment| {
            assignment.samples > 0 && setup.task.shares.count(assignment.device as usize) > 0
        };
        self.planned = assignments
            .map(|all| all.into_iter().filter(useful).map(|one| (one.device, one)).collect());
        self.idle = match &self.planned {
            Some(planned) => planned.keys().copied().filter(|&device| !busy(device)).collect(),
            None if setup.settings.mode == super::Mode::Sync => Vec::new(),
            None => setup.eligible.clone(),
        };
    }

    /// A synchronous round's devices, for each edge server that has any: those planned, or else
    /// `count` of the fleet and any over-selection.
    pub fn cohort(&self, count: usize, setup: &Setup, cx: &mut Scope) -> Vec<Vec<Assignment>> {
        let count = (count as f64 * (1.0 + setup.settings.over_selection)).round() as usize;
        let devices: Vec<u32> = match &self.planned {
            Some(planned) => planned.keys().copied().collect(),
            None if count >= setup.eligible.len() => setup.eligible.clone(),
            // A rule at the edge needs its inputs at every server, so each gets an equal share.
            None if setup.rule_at() == Some(RuleAt::Edge) => {
                let (mut homes, rng) =
                    (by_home(&setup.eligible, &setup.fleet), &mut cx.rng("selection"));
                homes.shuffle(rng);
                let share = |place| (count + place) / homes.len();
                let homes = homes.iter().enumerate();
                homes
                    .flat_map(|(place, theirs)| theirs.sample(rng, share(place)))
                    .copied()
                    .collect()
            }
            None => {
                let places = index::sample(&mut cx.rng("selection"), setup.eligible.len(), count);
                // Usually every device has rows, which spares looking a large fleet up.
                let all = setup.eligible.len() == setup.fleet.devices.count();
                places.iter().map(|at| if all { at as u32 } else { setup.eligible[at] }).collect()
            }
        };
        let (edges, mut by_edge) = (setup.edges.count(), Vec::new());
        by_edge.resize_with(edges, || Vec::with_capacity(devices.len() / edges * 5 / 4));
        for device in devices {
            let assignment = self.assign(device, setup, cx);
            by_edge[assignment.edge as usize].push(assignment);
        }
        by_edge.retain(|theirs| !theirs.is_empty());
        by_edge
    }

    /// Takes one idle device at random.
    pub fn take_idle(&mut self, setup: &Setup, cx: &mut Scope) -> Option<Assignment> {
        let place = (!self.idle.is_empty())
            .then(|| cx.rng("selection").random_range(0..self.idle.len()))?;
        let device = self.idle.swap_remove(place);
        Some(self.assign(device, setup, cx))
    }

    /// Lets a device be asked again, unless the plan has dropped it.
    pub fn release(&mut self, device: u32) {
        if self.planned.as_ref().is_none_or(|planned| planned.contains_key(&device)) {
            self.idle.push(device);
        }
    }

    fn assign(&self, device: u32, setup: &Setup, cx: &mut Scope) -> Assignment {
        let home = setup.fleet.home(device as usize) as u32;
        let planned = self.planned.as_ref().and_then(|planned| planned.get(&device)).copied();
        let assignment = planned.unwrap_or(Assignment {
            device,
            edge: home,
            samples: u32::MAX,
            cpu_hz: None,
            at_edge: false,
        });
        let edges = setup.edges.count() as u32;
        if !self.suspects.contains(&assignment.edge) || self.suspects.len() == edges as usize {
            return assignment;
        }
        // A dead server's devices start their search at different places, so no one server gets them all.
        let mut others = (0..edges).map(|step| (device / edges + step) % edges);
        cx.record(MOVED, 1.0);
        Assignment {
            edge: others.find(|edge| !self.suspects.contains(edge)).unwrap_or(home),
            ..assignment
        }
    }
}
