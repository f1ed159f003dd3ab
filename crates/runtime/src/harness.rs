//! One node of a cast, driven by hand in a test.

use std::collections::BinaryHeap;

use crate::event::{Event, Kind};
use crate::hosts::RunState;
use crate::{
    Address, Agent, AgentId, Cast, Group, Message, Metrics, Monitor, Options, Parcel, Placement,
    Simulation, Status, Time, codec,
};

/// Runs one node, with the test in the place of all the others.
///
/// The clock moves only when it is told to. What the node sends goes no further than
/// [`Harness::take_sent`]. The cast's monitors and faults act as in a run.
///
/// ```
/// use edgetwin_runtime::{Address, Agent, Cast, Context, Harness, Link, Time};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Doubler;
///
/// impl Agent for Doubler {
///     type Message = (Address<u32>, u32);
///     type Disk = ();
///
///     fn handle(&mut self, (reply, number): Self::Message, cx: &mut Context<Self>) {
///         cx.send(reply, 2 * number);
///     }
/// }
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct Asker;
/// # impl Agent for Asker {
/// #     type Message = u32;
/// #     type Disk = ();
/// #     fn handle(&mut self, _: u32, _: &mut Context<Self>) {}
/// # }
///
/// let mut cast = Cast::new(1);
/// let nodes = cast.group("node", 2, |_| Link::with_latency(Time::from_millis(5)));
/// let doubler = cast.add(nodes, |_| Doubler).at(0);
/// let asker = cast.add(nodes, |_| Asker).at(1);
///
/// let mut harness = Harness::start(cast, doubler.id());
/// harness.deliver(asker.id(), doubler, (asker, 21));
/// assert_eq!(harness.take_sent()[0].contents::<u32>(), Some(&42));
/// ```
pub struct Harness {
    simulation: Simulation,
    node: AgentId,
    /// The node's own events that have yet to come.
    pending: BinaryHeap<Event>,
    sent: Vec<Parcel>,
    /// Numbers the events that the test makes.
    counter: u64,
    /// Whether the test has crashed the node and has yet to restart it.
    crashed: bool,
}

impl Harness {
    /// Starts every part of `node`, at time zero.
    pub fn start(cast: Cast, node: AgentId) -> Self {
        let options = Options { placement: Placement::Hosts(1), ..Options::default() };
        let mut simulation = Simulation::new(cast, options);
        let RunState { engine, shards } = simulation.state_mut();
        let shard = &mut shards[0];
        // In a window without an end, every event comes straight back here.
        shard.out.end = Time::NEVER;
        // A message is then on show at once, and not only when its last bit has left.
        shard.nodes[node.0 as usize].may_go_down = false;
        engine.arm_before(Time::from_nanos(1), false);
        shard.start_node(node, &engine.setting);
        let pending = BinaryHeap::new();
        let mut harness =
            Harness { simulation, node, pending, sent: Vec::new(), counter: 0, crashed: false };
        harness.advance(Time::ZERO);
        harness
    }

    /// Has the node handle `message` from `sender` now, with whatever its parts then tell each other.
    ///
    /// # Panics
    /// If `to` is on another node.
    pub fn deliver<M: Message>(&mut self, sender: AgentId, to: Address<M>, message: M) {
        assert_eq!(to.id(), self.node, "a harness delivers only to its own node");
        let bytes = codec::wire_bytes(&message);
        self.inject(sender, Kind::Arrived, Parcel::new(sender, to, message, bytes));
    }

    /// What the node has sent to others since the last call, in the order of sending.
    pub fn take_sent(&mut self) -> Vec<Parcel> {
        std::mem::take(&mut self.sent)
    }

    /// Moves the clock on by `duration`, and fires each timer at its own time on the way.
    pub fn advance(&mut self, duration: Time) {
        let end = self.now() + duration;
        loop {
            self.collect(end);
            let RunState { engine, shards } = self.simulation.state_mut();
            if self.pending.peek().is_none_or(|event| event.at > end) {
                engine.control.known.now = end;
                return;
            }
            let event = self.pending.pop().expect("it was just seen");
            engine.control.known.now = engine.control.known.now.max(event.at);
            shards[0].handle(event, &engine.setting);
        }
    }

    /// Takes the node down, so that it keeps only its disks.
    pub fn crash(&mut self) {
        if !std::mem::replace(&mut self.crashed, true) {
            self.inject(AgentId::SUPERVISOR, Kind::PowerOff, Parcel::empty(self.node));
        }
    }

    /// Builds and starts the node's parts anew, after crashing it if the test has not.
    pub fn restart(&mut self) {
        self.crash();
        self.crashed = false;
        self.inject(AgentId::SUPERVISOR, Kind::Restart, Parcel::empty(self.node));
    }

    /// The virtual time.
    pub fn now(&self) -> Time {
        self.simulation.now()
    }

    /// The node's part `A`, or `None` while the node is down.
    pub fn agent<A: Agent>(&self) -> Option<&A> {
        let (group, index) = self.place();
        self.simulation.agent(group, index)
    }

    /// The disk of the node's part `A`.
    pub fn disk<A: Agent>(&self) -> &A::Disk {
        let (group, index) = self.place();
        self.simulation.disk::<A>(group, index)
    }

    /// What the node and the monitors have recorded.
    pub fn metrics(&self) -> &Metrics {
        self.simulation.metrics()
    }

    /// The cast's monitor of type `M`.
    pub fn monitor<M: Monitor>(&self) -> &M {
        self.simulation.monitor()
    }

    /// How a run would end after what has happened so far: as completed or failed, if it would.
    pub fn status(&self) -> Option<&Status> {
        self.simulation.state().engine.control.decided()
    }

    fn place(&self) -> (Group, usize) {
        let group = self.simulation.state().engine.setting.layout.group_of(self.node).group;
        (group, (self.node.0 - group.first) as usize)
    }

    fn inject(&mut self, sender: AgentId, kind: Kind, parcel: Parcel) {
        self.counter += 1;
        self.pending.push(Event { at: self.now(), counter: self.counter, parcel, sender, kind });
        self.advance(Time::ZERO);
    }

    /// Takes what the node has produced, and the orders of the faults that begin by `end`.
    fn collect(&mut self, end: Time) {
        let RunState { engine, shards } = self.simulation.state_mut();
        let out = &mut shards[0].out;
        engine.control.list(&mut out.spendings);
        engine.control.absorb(&mut out.observations);
        engine.arm_before(end + Time::from_nanos(1), true);
        let mut events = std::mem::take(&mut out.soon).into_vec();
        events.sort_by_key(|event| event.counter);
        events.extend(engine.mail[0].drain(..).flat_map(|batch| batch.events));
        for event in events {
            if event.parcel.to == self.node {
                self.pending.push(event);
            } else if event.sender == self.node {
                self.sent.push(event.parcel);
            }
        }
    }
}
