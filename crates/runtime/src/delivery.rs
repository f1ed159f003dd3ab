//! What one event does to its node.

use std::panic::{self, AssertUnwindSafe};

use crate::event::{Event, Kind};
use crate::fault::Armed;
use crate::job::panic_message;
use crate::layout::GroupLayout;
use crate::link::transfer_time;
use crate::observation::Observed;
use crate::part::AnyColumn;
use crate::shard::{Setting, Shard};
use crate::{AgentId, Effect, Scope, Time, Traced, random};

/// The payload of an injected panic.
struct Injected;

impl Shard {
    pub fn start_all(&mut self, setting: &Setting) {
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
    pub fn handle(&mut self, event: Event, setting: &Setting) {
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
        tracing::trace!(target: "edgetwin", message = crate::trace::abbreviate(&event.parcel));
        let (origin, payload) = (event.parcel.origin, event.parcel.payload);
        self.enter(port.part, group, (id, origin), now, setting, |column, slot, scope| {
            (port.deliver)(column, slot, payload, scope);
        });
    }
}
