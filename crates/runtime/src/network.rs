//! A message's way from its sender to the receiver's host: routers, links and network faults.

use std::marker::PhantomData;

use rand::RngExt;

use crate::event::{Event, Kind};
use crate::link::transfer_time;
use crate::{Address, AgentId, Effect, Hop, Message, Parcel, Scope, Time, Traced, codec, random};

impl Scope<'_> {
    /// Sends a message over this node's link, or through its [router](crate::Cast::route). To a
    /// part of the same node it takes no time and meets no fault.
    #[inline]
    pub fn send<M: Message>(&mut self, to: Address<M>, message: M) {
        if to.id == self.id {
            return self.post_local(Time::ZERO, Parcel::new(self.id, to, message, 0));
        }
        let parcel = self.parcel(to, message);
        self.forward(parcel);
    }

    /// A message from this node, wrapped for [`Scope::transmit`] or to travel inside another.
    #[inline]
    pub fn parcel<M: Message>(&self, to: Address<M>, message: M) -> Parcel {
        let bytes = codec::wire_bytes(&message);
        Parcel::new(self.id, to, message, bytes)
    }

    /// Sends a parcel on as [`Scope::send`] would, or delivers it if it is for this node.
    pub fn forward(&mut self, parcel: Parcel) {
        if parcel.to == self.id {
            return self.deliver_here(parcel);
        }
        let to = self.setting.layout.ports[usize::from(parcel.port)].group;
        match self.group.routes.iter().find(|route| route.0 == to) {
            Some(&(_, port)) => {
                self.send(Address { id: self.id, port, message: PhantomData }, parcel)
            }
            None => self.send_over_link(parcel),
        }
    }

    fn deliver_here(&mut self, parcel: Parcel) {
        if self.refuses(parcel.origin) {
            self.out.tally.refused += 1;
        } else {
            self.post_local(Time::ZERO, parcel);
        }
    }

    /// Sends a parcel to its addressee over this node's fixed link, past any router.
    pub fn send_over_link(&mut self, parcel: Parcel) {
        let layout = &self.setting.layout;
        let theirs = layout.groups[layout.ports[usize::from(parcel.port)].group].link(parcel.to);
        let ours = self.group.link(self.id);
        let latency = ours.latency.max(theirs.latency);
        if parcel.bytes == 0 {
            return self.launch(self.now + latency, Kind::Arrived, parcel);
        }
        let from = self.node.hardware().uplink_free.max(self.now);
        let airtime = self.occupy(from, transfer_time(parcel.bytes, ours.up_bps), ours.transmit_w);
        self.node.hardware().uplink_free = from + airtime;
        let transfer = airtime.max(transfer_time(parcel.bytes, theirs.down_bps));
        self.launch(from + transfer + latency, Kind::Arriving, parcel);
    }

    /// Sends a parcel to its addressee with the timing that a router has worked out, past other
    /// routers and both links' queues. Faults and the energy account apply as to any message.
    pub fn transmit(&mut self, parcel: Parcel, hop: Hop) {
        if parcel.to == self.id {
            return self.deliver_here(parcel);
        }
        let from = self.now + hop.wait;
        let airtime = self.occupy(from, hop.airtime, hop.watts);
        self.launch(
            from + airtime + hop.latency.max(self.setting.layout.window),
            Kind::Arrived,
            parcel,
        );
    }

    /// Drops whatever `sender` writes to this node, before it takes any of the link, until a crash.
    pub fn refuse(&mut self, sender: AgentId) {
        if !self.refuses(sender) {
            self.node.hardware().refused.push(sender);
        }
    }

    /// Whether this node refuses `sender`.
    pub fn refuses(&self, sender: AgentId) -> bool {
        self.node.refuses(sender)
    }

    fn occupy(&mut self, from: Time, airtime: Time, watts: f64) -> Time {
        let airtime = self.slowed(airtime);
        if airtime > Time::ZERO {
            self.book_sending(from..from + airtime, airtime, airtime.secs() * watts);
        }
        airtime
    }

    #[inline]
    fn launch(&mut self, at: Time, kind: Kind, parcel: Parcel) {
        self.out.tally.messages += 1;
        self.out.tally.bytes += parcel.bytes();
        if self.setting.faults.is_empty() {
            self.post_remote(at, kind, parcel);
        } else {
            self.launch_through_faults(at, kind, parcel);
        }
    }

    fn launch_through_faults(&mut self, mut at: Time, mut kind: Kind, parcel: Parcel) {
        let mut twice = false;
        for fault in self.setting.faults.iter().filter(|fault| fault.in_force(self.now)) {
            let (from, to) =
                (fault.record.targets.contains(self.id), fault.record.targets.contains(parcel.to));
            if !from && !to {
                continue;
            }
            // Keyed by when the fault began and not by its place, so removing one leaves the others' draws.
            let salt = random::mix(fault.record.from.nanos(), fault.record.until.nanos());
            let draw = |purpose| {
                let key = random::mix(
                    random::mix(self.key(), self.node.counter),
                    salt ^ random::key(purpose),
                );
                random::from_key(random::mix(key, fault.twin)).random::<f64>()
            };
            let mut lost = false;
            match fault.effect {
                Effect::Partition { one_way } if from != to && (from || !one_way) => lost = true,
                Effect::Loss(rate) if draw("loss") < rate => lost = true,
                Effect::Duplicate(rate) if draw("duplicate") < rate => twice = true,
                Effect::Corrupt(rate) if draw("corrupt") < rate => kind = Kind::Corrupted,
                Effect::Delay(least, most) => at += least + (most - least) * draw("delay"),
                _ => continue,
            }
            self.out.tally.hit(fault.number, 1);
            if lost {
                self.next_number();
                self.out.tally.lost += 1;
                return self.trace(Traced::Lost { to: parcel.to }, Some(&parcel));
            }
        }
        if twice {
            self.post_remote(at + self.setting.layout.window, kind, parcel.clone());
        }
        self.post_remote(at, kind, parcel);
    }

    #[inline]
    fn post_remote(&mut self, at: Time, kind: Kind, parcel: Parcel) {
        self.trace(
            Traced::Sent { to: parcel.to, number: self.node.counter + 1, bytes: parcel.bytes },
            Some(&parcel),
        );
        self.post(at, kind, parcel);
    }

    pub(crate) fn post_local(&mut self, delay: Time, parcel: Parcel) {
        self.post(self.now + delay, Kind::Local(self.node.life), parcel);
    }

    #[inline]
    pub(crate) fn post(&mut self, at: Time, kind: Kind, parcel: Parcel) {
        let counter = self.next_number();
        self.out.push(Event { at, counter, parcel, sender: self.id, kind });
    }

    #[inline]
    pub(crate) fn next_number(&mut self) -> u64 {
        self.node.counter += 1;
        self.node.counter
    }
}
