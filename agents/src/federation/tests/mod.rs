//! The federation's agents, driven by hand: one test for each of their rules.

mod cloud;
mod device;
mod edge;

use std::collections::BTreeMap;

use edgetwin_runtime::{Addresses, Agent, AgentId, Cast, Harness, Parcel, Time};

use super::cloud::Cloud;
use super::device::Device;
use super::edge::EdgeServer;
use super::messages::{Answer, Assignment, Invitation, ToCloud, ToDevice, ToEdge};
use crate::scenario::{Loaded, Problem, Registry, Store};

/// Even devices are at home on `edge.0` and odd ones on `edge.1`. An update is 5 steps and takes
/// 0.1 s. An edge server waits 1 s for it, and the cloud 1 s more.
const FLEET: &str = r#"
stop.rounds = 100
data.samples_per_device = 50
model.layers = []
devices = { count = 4, cpu = "1 GHz", uplink = "1 Gbit/s", latency = "1 ms" }
edges.count = 2
training.cycles_per_sample = 2e6
federation = { deadline = "1 s", evaluate_every = 0 }
"#;

const TICK: Time = Time::from_millis(1);

#[derive(Clone, Debug)]
enum Body {
    Cloud(ToCloud),
    Edge(ToEdge),
    Device(ToDevice),
}

/// A message between two nodes.
#[derive(Clone, Debug)]
struct Letter {
    from: String,
    to: String,
    body: Body,
}

impl Letter {
    fn answer(&self) -> Option<&Answer> {
        if let Body::Cloud(ToCloud::Answer(answer)) = &self.body { Some(answer) } else { None }
    }

    fn invitation(&self) -> Option<&Invitation> {
        if let Body::Edge(ToEdge::Invitation(sent)) = &self.body { Some(sent) } else { None }
    }

    fn assignment(&self) -> Option<&Assignment> {
        if let Body::Device(ToDevice::Assignment(sent)) = &self.body { Some(sent) } else { None }
    }
}

/// Every node of a federation in a harness of its own, with the test as the network.
struct Rig {
    nodes: BTreeMap<String, (AgentId, Harness)>,
    cloud: Addresses<ToCloud>,
    edges: Addresses<ToEdge>,
    devices: Addresses<ToDevice>,
    /// Every letter so far, whether it was delivered or held.
    log: Vec<Letter>,
}

struct Uncached;

impl Store for Uncached {
    fn keep(
        &self,
        _: &str,
        load: &mut dyn FnMut() -> Result<Loaded, Problem>,
    ) -> Result<Loaded, Problem> {
        load()
    }
}

/// The cast of [`FLEET`], with the keys of each section of `changes` laid over it.
fn cast(changes: &str) -> Cast {
    let mut table: toml::Table = FLEET.parse().unwrap();
    for (name, keys) in changes.parse::<toml::Table>().unwrap() {
        let section = table.entry(name).or_insert(toml::Table::new().into());
        section.as_table_mut().unwrap().extend(keys.as_table().unwrap().clone());
    }
    let registry = Registry::default();
    registry.conform(&mut table, &|_| Default::default()).unwrap();
    registry.build(&registry.parse(table).unwrap(), &Uncached, false).unwrap().cast
}

impl Rig {
    fn new(changes: &str) -> Self {
        let mut first = cast(changes);
        let groups = ["cloud", "edge", "device"].map(|name| first.roster().group(name).unwrap());
        let start = |id| (first.roster().name(id), (id, Harness::start(cast(changes), id)));
        Rig {
            nodes: groups.iter().flat_map(|group| group.ids()).map(start).collect(),
            cloud: first.addresses::<Cloud>(groups[0]),
            edges: first.addresses::<EdgeServer>(groups[1]),
            devices: first.addresses::<Device>(groups[2]),
            log: Vec::new(),
        }
    }

    fn node(&mut self, name: &str) -> &mut Harness {
        &mut self.nodes.get_mut(name).unwrap().1
    }

    /// One of the federation's counts at the cloud.
    fn count(&mut self, name: &str) -> f64 {
        self.node("cloud").metrics().get(&format!("federation.{name}")).unwrap_or(0.0)
    }

    fn cloud_waits_for(&mut self) -> String {
        self.node("cloud").agent::<Cloud>().unwrap().waiting_for().unwrap()
    }

    fn sent_by(&self, from: &str) -> impl Iterator<Item = &Letter> {
        self.log.iter().filter(move |letter| letter.from == from)
    }

    /// The orders that have gone out to a device.
    fn orders_to(&self, device: &str) -> Vec<&Assignment> {
        self.log.iter().filter(|one| one.to == device).filter_map(Letter::assignment).collect()
    }

    fn deliver(&mut self, letter: &Letter) {
        let Rig { cloud, edges, devices, .. } = *self;
        let sender = self.nodes[&letter.from].0;
        let (id, node) = self.nodes.get_mut(&letter.to).unwrap();
        match letter.body.clone() {
            Body::Cloud(message) => node.deliver(sender, cloud.at(0), message),
            Body::Edge(message) => node.deliver(sender, edges.on(*id).unwrap(), message),
            Body::Device(message) => node.deliver(sender, devices.on(*id).unwrap(), message),
        }
    }

    /// Lets time pass, and delivers every letter at once.
    fn run(&mut self, seconds: f64) {
        self.run_holding(seconds, |_| false);
    }

    /// Lets time pass, and gives the letters that it has held back.
    fn run_holding(&mut self, seconds: f64, holds: impl Fn(&Letter) -> bool) -> Vec<Letter> {
        let mut held = Vec::new();
        for _ in 0..=(seconds / TICK.secs()).round() as usize {
            while let letters @ [_, ..] = &self.collect()[..] {
                for letter in letters {
                    if holds(letter) { held.push(letter.clone()) } else { self.deliver(letter) }
                }
            }
            self.nodes.values_mut().for_each(|(_, node)| node.advance(TICK));
        }
        held
    }

    /// The federation's letters since the last call. Those to a ledger go nowhere.
    fn collect(&mut self) -> Vec<Letter> {
        let nodes = self.nodes.values_mut();
        let parcels: Vec<Parcel> = nodes.flat_map(|(_, node)| node.take_sent()).collect();
        let name = |id| self.nodes.iter().find(|(_, node)| node.0 == id).map(|(name, _)| name);
        let open = |parcel: &Parcel| {
            let body = (parcel.contents().cloned().map(Body::Cloud))
                .or_else(|| parcel.contents().cloned().map(Body::Edge))
                .or_else(|| parcel.contents().cloned().map(Body::Device))?;
            Some(Letter {
                from: name(parcel.origin())?.clone(),
                to: name(parcel.to())?.clone(),
                body,
            })
        };
        let letters: Vec<Letter> = parcels.iter().filter_map(open).collect();
        self.log.extend(letters.iter().cloned());
        letters
    }
}

/// Holds whatever this node sends.
fn from(name: &'static str) -> impl Fn(&Letter) -> bool {
    move |letter| letter.from == name
}

/// Holds whatever is sent to this node.
fn to(name: &'static str) -> impl Fn(&Letter) -> bool {
    move |letter| letter.to == name
}
