//! The record of single events, for those that a filter asks for.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::{Activity, AgentId, AgentSet, Time};

/// Which events to trace.
#[derive(Clone, Debug)]
pub struct TraceFilter {
    /// Only these nodes; all if `None`.
    pub agents: Option<AgentSet>,
    /// From this time.
    pub from: Time,
    /// Before this time.
    pub until: Time,
    /// Only the last this many events are kept.
    pub keep: usize,
}

impl TraceFilter {
    pub(crate) fn admits(&self, agent: AgentId, at: Time) -> bool {
        (self.from..self.until).contains(&at)
            && self.agents.as_ref().is_none_or(|set| set.contains(agent))
    }
}

/// One traced event at one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceEvent {
    /// When it happened.
    pub at: Time,
    /// Where it happened.
    pub agent: AgentId,
    /// What happened.
    pub what: Traced,
    /// The start of the message's `Debug` form, if there is a message.
    pub text: String,
}

/// The kinds of traced event. A message is known by its sender and that sender's `number`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Traced {
    /// A message left.
    Sent {
        /// Its receiver.
        to: AgentId,
        /// Its number.
        number: u64,
        /// Its size.
        bytes: u32,
    },
    /// A message was handled.
    Received {
        /// Its sender.
        from: AgentId,
        /// Its number.
        number: u64,
    },
    /// A timer, or a message from another part of the node.
    Timer,
    /// A fault lost the message as it was sent.
    Lost {
        /// Whom it was for.
        to: AgentId,
    },
    /// The message was corrupted or refused, or the node was down.
    Dropped {
        /// Its sender.
        from: AgentId,
    },
    /// The node booked its CPU or its link.
    Busy {
        /// Which of them.
        activity: Activity,
        /// From when.
        from: Time,
        /// Until when.
        until: Time,
    },
    /// The node went down.
    Crashed,
    /// The node came back.
    Restarted,
}

/// The start of `value`'s `Debug` form, without formatting the rest of a large message.
pub(crate) fn abbreviate(value: &dyn fmt::Debug) -> String {
    struct Short(String);
    impl Write for Short {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() < 160 { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut short = Short(String::new());
    if write!(short, "{value:?}").is_err() {
        short.0.push('…');
    }
    short.0
}
