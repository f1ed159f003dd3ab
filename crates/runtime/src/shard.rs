//! The nodes that one host carries, and how it runs them through a window.

use std::collections::BinaryHeap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crate::baton::{Inbox, Reports};
use crate::cast::{GroupLayout, Layout};
use crate::event::{Event, Kind};
use crate::fault::Armed;
use crate::job::panic_message;
use crate::link::transfer_time;
use crate::network::Outbox;
use crate::node::Node;
use crate::observation::{Observation, Observed};
use crate::part::AnyColumn;
use crate::pool::Backlog;
use crate::queue::Queue;
use crate::{AgentId, Effect, Parcel, Scope, Time, TraceFilter, Traced, prefetch, random};

/// What every host reads during a window. The supervisor replaces it when the faults change.
pub(crate) struct Setting {
    pub layout: Arc<Layout>,
    pub faults: Vec<Armed>,
    pub backlog: Option<Arc<Backlog>>,
    pub timeline: bool,
    pub trace: Option<TraceFilter>,
}

/// Node `id` is on host `id % hosts`, which spreads every group evenly.
pub(crate) struct Shard {
    pub nodes: Vec<Node>,
    /// For each part that has nodes here: the place of its first in `nodes`, and its agents.
    columns: Vec<Option<(usize, Box<dyn AnyColumn>)>>,
    pub out: Outbox,
    latest: Time,
}

/// The payload of an injected panic.
struct Injected;

impl Shard {
    pub fn new(layout: &Layout, host: u32, hosts: u32) -> Self {
        let here_below = |id: u32| id.saturating_sub(host).div_ceil(hosts) as usize;
        let columns = layout.parts.iter().map(|part| {
            let column = part
                .column
                .as_ref()
                .unwrap_or_else(|| panic!("{} has addresses but was never added", part.name));
            let group = layout.groups[part.group].group;
            let (first, end) = (here_below(group.first), here_below(group.first + group.count));
            (first < end).then(|| (first, column(end - first)))
        });
        Shard {
            nodes: (0..here_below(layout.roster.count() as u32)).map(|_| Node::default()).collect(),
            columns: columns.collect(),
            out: Outbox {
                host,
                hosts,
                packed: (hosts as usize) < layout.roster.count(),
                end: Time::ZERO,
                soon: BinaryHeap::new(),
                queue: Queue::new(layout.window),
                mail: Vec::new(),
                observations: Vec::new(),
                tally: Default::default(),
            },
            latest: Time::ZERO,
        }
    }

    #[inline]
    pub fn place(&self, id: AgentId) -> usize {
        (id.0 / self.out.hosts) as usize
    }

    pub fn ids(&self) -> impl Iterator<Item = AgentId> + use<> {
        let (host, hosts) = (self.out.host, self.out.hosts);
        (0..self.nodes.len() as u32).map(move |place| AgentId(place * hosts + host))
    }

    /// The column of `part`, and node `id`'s slot in it.
    pub fn column(&self, part: usize, id: AgentId) -> (&dyn AnyColumn, usize) {
        let (first, column) = self.columns[part].as_ref().expect("a node's parts are on its host");
        (&**column, self.place(id) - first)
    }

    pub fn column_mut(&mut self, part: usize, id: AgentId) -> (&mut dyn AnyColumn, usize) {
        let place = self.place(id);
        let (first, column) = self.columns[part].as_mut().expect("a node's parts are on its host");
        (&mut **column, place - *first)
    }

    /// Roughly how much work it holds for the window before `end`, in light events.
    pub fn load(&self, end: Time) -> usize {
        match end {
            Time::ZERO => self.nodes.len(),
            _ if self.out.queue.earliest() < end => self.out.queue.first_weight(),
            _ => 0,
        }
    }

    /// Runs the window before `end`, and adds to `reports`.
    pub fn run(&mut self, end: Time, inbox: Inbox, setting: &Setting, reports: &mut Reports) {
        let mut due = self.out.queue.take_before(end);
        for event in inbox.into_iter().flat_map(|batch| batch.events) {
            if event.at < end { due.push(event) } else { self.out.queue.push(event) }
        }
        self.out.swap_with(reports);
        let observed = self.out.observations.len();
        if end == Time::ZERO {
            self.start_all(setting);
        }
        self.out.end = end;
        if due.len() == 1 {
            self.handle_all(due.into_iter(), setting);
        } else {
            self.handle_by_node(due, setting);
        }
        // Sorting here, beside the other hosts, leaves the supervisor only a merge.
        self.out.observations[observed..].sort_by_key(Observation::key);
        self.out.swap_with(reports);
        reports.latest = reports.latest.max(self.latest);
        reports.next.push((self.out.host, self.out.queue.earliest()));
    }

    /// Nodes cannot affect each other within a window, so each handles all of its events in turn.
    /// That walks memory in order, and tells what to fetch ahead.
    fn handle_by_node(&mut self, events: Vec<Event>, setting: &Setting) {
        /// Handling this many events takes about as long as a read from memory.
        const AHEAD: usize = 6;
        let keys =
            events.iter().zip(0..).map(|(event, at)| u64::from(event.parcel.to.0) << 32 | at);
        let mut keys: Vec<u64> = keys.collect();
        keys.sort_unstable();
        let (node_of, place_of) = (|key| AgentId((key >> 32) as u32), |key| key as u32 as usize);
        let mut events: Vec<_> = events.into_iter().map(Some).collect();
        let (mut far, mut near) = (keys.iter().skip(2 * AHEAD), keys.iter().skip(AHEAD));
        for of_one_node in keys.chunk_by(|&a, &b| node_of(a) == node_of(b)) {
            for &key in far.by_ref().take(of_one_node.len()) {
                prefetch(&events[place_of(key)]);
                prefetch(&self.nodes[self.place(node_of(key))]);
            }
            for &key in near.by_ref().take(of_one_node.len()) {
                events[place_of(key)].iter().for_each(|event| self.prepare(event, &setting.layout));
            }
            let take = |&key| events[place_of(key)].take().expect("each event has one key");
            self.handle_all(of_one_node.iter().map(take), setting);
        }
    }

    /// Prefetches what `event` and its node point to.
    #[inline]
    fn prepare(&self, event: &Event, layout: &Layout) {
        let Parcel { to, port, ref payload, bytes, .. } = event.parcel;
        prefetch(&**payload);
        self.nodes[self.place(to)].prefetch_hardware();
        if let Some(port) = layout.ports.get(usize::from(port)) {
            let (column, slot) = self.column(port.part, to);
            column.prefetch(slot);
            if bytes > 0 || matches!(event.kind, Kind::Local(_)) {
                prefetch(layout.groups[port.group].link(to));
            }
        }
    }

    /// Handles one node's events in order, with those that it makes for itself within the window.
    #[inline]
    fn handle_all(&mut self, events: impl ExactSizeIterator<Item = Event>, setting: &Setting) {
        if events.len() == 1 {
            events.for_each(|event| self.handle(event, setting));
        } else {
            events.for_each(|event| self.out.soon.push(event));
        }
        while let Some(event) = self.out.soon.pop() {
            self.handle(event, setting);
        }
    }

    fn start_all(&mut self, setting: &Setting) {
        for id in self.ids() {
            let stops = |fault: &Armed| matches!(fault.effect, Effect::Crash | Effect::Panic);
            if !setting.faults.iter().any(|fault| stops(fault) && fault.hits(id, Time::ZERO)) {
                self.each_part(id, Time::ZERO, setting, |column, slot, scope| {
                    column.start(slot, scope)
                });
            }
        }
    }

    fn each_part(
        &mut self,
        id: AgentId,
        now: Time,
        setting: &Setting,
        act: fn(&mut dyn AnyColumn, usize, Scope),
    ) {
        let group = setting.layout.group_of(id);
        for &part in &group.parts {
            self.enter(part, group, (id, id), now, setting, act);
        }
    }

    /// Runs agent code. A panic takes the node down and fails the run.
    #[inline]
    fn enter(
        &mut self,
        part: usize,
        group: &GroupLayout,
        (id, origin): (AgentId, AgentId),
        now: Time,
        setting: &Setting,
        act: impl FnOnce(&mut dyn AnyColumn, usize, Scope),
    ) {
        let place = self.place(id);
        let (first, column) = self.columns[part].as_mut().expect("a node's parts are on its host");
        let port = setting.layout.parts[part].port;
        let scope = Scope {
            now,
            id,
            origin,
            port,
            group,
            node: &mut self.nodes[place],
            out: &mut self.out,
            setting,
        };
        if let Err(payload) =
            panic::catch_unwind(AssertUnwindSafe(|| act(&mut **column, place - *first, scope)))
        {
            if !payload.is::<Injected>() {
                self.out.observe(
                    now,
                    id,
                    Observed::Failure { cause: "panic", detail: panic_message(payload) },
                );
            }
            self.crash(id, now, setting);
        }
    }

    fn crash(&mut self, id: AgentId, now: Time, setting: &Setting) {
        let place = self.place(id);
        self.nodes[place].down += 1;
        self.nodes[place].crash(now);
        for &part in &setting.layout.group_of(id).parts {
            let (column, slot) = self.column_mut(part, id);
            column.crash(slot);
        }
        self.out.trace(setting, now, id, Traced::Crashed, None);
    }

    #[inline]
    fn handle(&mut self, event: Event, setting: &Setting) {
        self.latest = self.latest.max(event.at);
        match event.kind {
            Kind::Arriving | Kind::Arrived | Kind::Corrupted | Kind::Local(_) => {
                self.receive(event, setting)
            }
            _ => self.obey(event.kind, event.parcel.to, event.at, setting),
        }
    }

    #[cold]
    fn obey(&mut self, order: Kind, id: AgentId, now: Time, setting: &Setting) {
        let place = self.place(id);
        match order {
            Kind::Crash(number) => {
                self.out.tally.hit(number.into(), 1);
                let panics = |fault: &Armed| {
                    fault.number == number.into() && matches!(fault.effect, Effect::Panic)
                };
                let group = setting.layout.group_of(id);
                match group.parts.first().filter(|_| setting.faults.iter().any(panics)) {
                    Some(&part) => {
                        self.enter(part, group, (id, id), now, setting, |_, _, _| {
                            panic::resume_unwind(Box::new(Injected))
                        });
                    }
                    None => self.crash(id, now, setting),
                }
            }
            Kind::Restart => {
                self.nodes[place].down -= 1;
                if self.nodes[place].down == 0 {
                    self.out.tally.restarts += 1;
                    self.out.trace(setting, now, id, Traced::Restarted, None);
                    self.each_part(id, now, setting, |column, slot, scope| {
                        column.start(slot, scope)
                    });
                }
            }
            Kind::Disturb => {
                self.each_part(id, now, setting, |column, slot, scope| column.disturb(slot, scope))
            }
            _ => self.crash(id, now, setting),
        }
    }

    #[inline]
    fn receive(&mut self, mut event: Event, setting: &Setting) {
        let (id, now) = (event.parcel.to, event.at);
        let place = self.place(id);
        let node = &mut self.nodes[place];
        let port = &setting.layout.ports[usize::from(event.parcel.port)];
        let group = &setting.layout.groups[port.group];
        let tally = &mut self.out.tally;
        let dropped = match event.kind {
            Kind::Local(life) if life != node.life || node.down > 0 => return,
            Kind::Local(_) => None,
            _ if node.down > 0 => Some(&mut tally.lost),
            Kind::Corrupted => Some(&mut tally.corrupted),
            _ if node.refuses(event.parcel.origin) => Some(&mut tally.refused),
            _ => None,
        };
        if let Some(count) = dropped {
            *count += 1;
            return self.out.trace(
                setting,
                now,
                id,
                Traced::Dropped { from: event.sender },
                Some(&event.parcel),
            );
        }
        if event.kind == Kind::Arriving {
            let free = &mut node.hardware().downlink_free;
            *free = now.max(*free + transfer_time(event.parcel.bytes, group.link(id).down_bps));
            (event.at, event.kind) = (*free, Kind::Arrived);
        }
        let pauses = |fault: &&Armed| matches!(fault.effect, Effect::Pause) && fault.hits(id, now);
        if let Some(pause) = setting.faults.iter().find(pauses) {
            tally.hit(pause.number, 1);
            event.at = event.at.max(pause.record.until);
        }
        if event.at > now {
            return self.out.push(event);
        }

        tally.events += 1;
        let message =
            event.counter ^ u64::from(event.sender.0) << 40 ^ u64::from(event.parcel.bytes) << 20;
        node.history = random::mix(node.history ^ now.nanos(), message);
        let what = match event.kind {
            Kind::Local(_) => Traced::Timer,
            _ => Traced::Received { from: event.sender, number: event.counter },
        };
        self.out.trace(setting, now, id, what, Some(&event.parcel));
        let _span = tracing::error_span!(target: "edgetwin", "agent", at = %now, name = %setting.layout.roster.name(id));
        let _span = _span.enter();
        tracing::trace!(target: "edgetwin", message = crate::observation::abbreviate(&event.parcel));
        let (origin, payload) = (event.parcel.origin, event.parcel.payload);
        self.enter(port.part, group, (id, origin), now, setting, |column, slot, scope| {
            (port.deliver)(column, slot, payload, scope);
        });
    }
}
