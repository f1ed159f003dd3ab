//! The links and packets of a run, kept apart from the agents, with the check that routes have no loop.

use std::collections::BTreeSet;

use edgetwin_runtime::{AgentId, Group, Monitor, Time, Violation};
use serde::{Deserialize, Serialize};

/// How a device is connected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Attachment {
    Scanning,
    Associating,
    Via(AgentId),
    Cell,
    /// Crashed, which only the report can tell.
    Down,
}

impl Attachment {
    pub fn is_outage(self) -> bool {
        matches!(self, Attachment::Scanning | Attachment::Associating)
    }
}

pub(super) enum Fact {
    Attached(Attachment),
    /// A device sent a packet of its own.
    Sent,
    Delivered {
        device: AgentId,
        sent: Time,
    },
}

/// Every device's attachment at one time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Routes {
    devices: Group,
    pub attachments: Vec<Attachment>,
}

impl Routes {
    pub fn new(devices: Group) -> Self {
        Routes { devices, attachments: vec![Attachment::Scanning; devices.count()] }
    }

    fn of(&self, node: AgentId) -> Option<Attachment> {
        self.devices.index_of(node).map(|device| self.attachments[device])
    }

    /// The nodes from `node` along the parents, as far as they go.
    pub fn chain(&self, node: AgentId) -> impl Iterator<Item = AgentId> {
        std::iter::successors(Some(node), |&node| match self.of(node)? {
            Attachment::Via(parent) => Some(parent),
            _ => None,
        })
        .take(self.attachments.len() + 1)
    }

    /// Whether that chain ends at a gateway.
    pub fn is_rooted(&self, node: AgentId) -> bool {
        self.chain(node)
            .last()
            .is_some_and(|end| self.of(end).is_none_or(|end| end == Attachment::Cell))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Recorder {
    pub routes: Routes,
    /// Each change of a device's attachment, in order.
    pub changes: Vec<(Time, usize, Attachment)>,
    /// The packets that have not arrived, by when they were sent.
    pub undelivered: BTreeSet<(Time, AgentId)>,
    /// When each of the others was sent, and how long it took.
    pub delivered: Vec<(Time, Time)>,
}

impl Recorder {
    pub fn new(devices: Group) -> Self {
        Recorder {
            routes: Routes::new(devices),
            changes: Vec::new(),
            undelivered: BTreeSet::new(),
            delivered: Vec::new(),
        }
    }
}

impl Monitor for Recorder {
    type Fact = Fact;

    fn observe(&mut self, at: Time, agent: AgentId, fact: &Fact) -> Result<(), Violation> {
        match *fact {
            Fact::Attached(attachment) => {
                let device = self.routes.devices.index_of(agent).expect("only devices attach");
                if let Attachment::Via(parent) = attachment
                    && self.routes.chain(parent).any(|node| node == agent)
                {
                    return Err(Violation::new(
                        "loop-free routes",
                        "it took a parent that sends through it",
                    )
                    .with(parent));
                }
                self.routes.attachments[device] = attachment;
                self.changes.push((at, device, attachment));
            }
            Fact::Sent => _ = self.undelivered.insert((at, agent)),
            Fact::Delivered { device, sent } => {
                if self.undelivered.remove(&(sent, device)) {
                    self.delivered.push((sent, at - sent));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use edgetwin_runtime::{Cast, Link};

    use super::*;

    #[test]
    fn closing_a_ring_breaks_the_invariant() {
        let devices = Cast::new(1).group("device", 3, |_| Link::with_latency(Time::ZERO));
        let mut recorder = Recorder::new(devices);
        let mut attach = |child, parent| {
            recorder.observe(
                Time::ZERO,
                devices.id(child),
                &Fact::Attached(Attachment::Via(devices.id(parent))),
            )
        };
        assert!(attach(0, 1).is_ok() && attach(1, 2).is_ok());
        assert_eq!(attach(2, 0).unwrap_err().invariant, "loop-free routes");
    }
}
