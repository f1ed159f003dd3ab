//! Faults: what they do, whom they hit and when.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AgentId, AgentSet, Condition, Time};

/// What a fault does to its targets.
///
/// The network faults act on messages to or from a target, and are judged when a message is sent:
/// one that is already in flight arrives.
#[derive(Clone)]
pub enum Effect {
    /// The node loses its memory and timers, and is rebuilt from its disk when the fault lifts.
    Crash,
    /// The node unwinds as a failed assertion does, and is then treated as crashed.
    Panic,
    /// The node handles nothing until the fault lifts, and then everything that it missed.
    Pause,
    /// The node's computing and sending take this many times longer.
    Slow(f64),
    /// No message passes between the targets and the rest.
    Partition {
        /// Only messages from the targets are lost; they still hear the rest.
        one_way: bool,
    },
    /// This share of messages is lost.
    Loss(f64),
    /// This share of messages arrives twice.
    Duplicate(f64),
    /// This share of messages fails the receiver's frame check, and is counted and dropped.
    Corrupt(f64),
    /// Each message is late by a time drawn between these two.
    Delay(Time, Time),
    /// The node misbehaves in a way that its parts read with [`Scope::misbehaviour`](crate::Scope::misbehaviour).
    Behave(Arc<dyn Any + Send + Sync>),
}

/// When a fault begins.
#[derive(Clone, Debug)]
pub enum Trigger {
    /// At this time.
    At(Time),
    /// One control latency after the condition first holds.
    When(Condition),
}

/// One fault of a run.
#[derive(Clone)]
pub struct Fault {
    /// What it does.
    pub effect: Effect,
    /// When it begins.
    pub trigger: Trigger,
    /// How long it lasts; [`Time::NEVER`] for the rest of the run.
    pub lasts: Time,
    /// The nodes that it hits.
    pub targets: AgentSet,
    /// It also hits whoever last claimed these roles when it begins.
    pub roles: Vec<String>,
}

/// When a fault was in force, and on whom.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FaultRecord {
    /// When it began.
    pub from: Time,
    /// When it lifts.
    pub until: Time,
    /// Its targets, with roles resolved.
    pub targets: AgentSet,
}

/// A fault that has begun, or will within the next window.
#[derive(Clone)]
pub(crate) struct Armed {
    pub number: usize,
    /// How many earlier faults have the same times, so that each still draws for itself.
    pub twin: u64,
    pub effect: Effect,
    pub record: FaultRecord,
}

impl Armed {
    #[inline]
    pub fn in_force(&self, at: Time) -> bool {
        self.record.from <= at && at < self.record.until
    }

    #[inline]
    pub fn hits(&self, id: AgentId, at: Time) -> bool {
        self.in_force(at) && self.record.targets.contains(id)
    }
}
