//! The counts of what a run has handled.

use serde::{Deserialize, Serialize};

/// Counts over a whole run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Messages and timers handled.
    pub events: u64,
    /// Messages sent between nodes.
    pub messages: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Messages lost to a fault, cut short as their sender went down, or sent to a node that was down.
    pub lost: u64,
    /// Messages that failed the receiver's frame check.
    pub corrupted: u64,
    /// Messages that the receiver refused.
    pub refused: u64,
    /// Messages that found a queue full.
    pub dropped: u64,
    /// Nodes rebuilt after a crash.
    pub restarts: u64,
    hits: Vec<u64>,
}

impl Tally {
    /// How often a fault acted: nodes crashed, or messages, events or jobs affected.
    pub fn hits(&self, fault: usize) -> u64 {
        self.hits.get(fault).copied().unwrap_or(0)
    }

    pub(crate) fn hit(&mut self, fault: usize, times: u64) {
        self.hits.resize(self.hits.len().max(fault + 1), 0);
        self.hits[fault] += times;
    }

    pub(crate) fn add(&mut self, other: &Tally) {
        self.events += other.events;
        self.messages += other.messages;
        self.bytes += other.bytes;
        self.lost += other.lost;
        self.corrupted += other.corrupted;
        self.refused += other.refused;
        self.dropped += other.dropped;
        self.restarts += other.restarts;
        other.hits.iter().enumerate().for_each(|(fault, &times)| self.hit(fault, times));
    }
}
