//! What the runtime keeps for each node, and counts for each host.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{AgentId, Time};

/// The time and energy that a node has spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// Time on its CPU.
    pub computing: Time,
    /// Time sending.
    pub sending: Time,
    /// Energy spent computing.
    pub compute_j: f64,
    /// Energy spent sending.
    pub send_j: f64,
}

impl Account {
    /// All the energy spent.
    pub fn energy_j(&self) -> f64 {
        self.compute_j + self.send_j
    }
}

/// What every event touches, in one cache line.
#[derive(Default, Serialize, Deserialize)]
#[repr(align(64))]
pub(crate) struct Node {
    /// A hash of the events handled so far.
    pub history: u64,
    /// Numbers this node's messages, timers and jobs.
    pub counter: u64,
    /// How many streams it has drawn for each purpose.
    pub draws: SmallVec<[(u32, u32); 2]>,
    /// How many faults hold it down.
    pub down: u16,
    /// How many times it has crashed, which voids older timers.
    pub life: u16,
    /// Made at first use, which for most of a large fleet never comes.
    pub hardware: Option<Box<Hardware>>,
}

/// The state of a node's link and CPU.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Hardware {
    pub uplink_free: Time,
    pub downlink_free: Time,
    pub cpu_free: Time,
    pub cpu_w: f64,
    /// How much longer than stated its work takes, as a share.
    pub cpu_lag: f64,
    pub account: Account,
    pub refused: Vec<AgentId>,
}

impl Node {
    #[inline]
    pub fn hardware(&mut self) -> &mut Hardware {
        self.hardware.get_or_insert_default()
    }

    #[inline]
    pub fn prefetch_hardware(&self) {
        self.hardware.iter().for_each(|hardware| crate::prefetch(&**hardware));
    }

    #[inline]
    pub fn refuses(&self, sender: AgentId) -> bool {
        self.hardware.as_ref().is_some_and(|hardware| hardware.refused.contains(&sender))
    }

    /// The account without the part of the CPU's work that lies after `now`.
    pub fn account_at(&self, now: Time) -> Account {
        let Some(Hardware { cpu_free, cpu_w, account, .. }) = self.hardware.as_deref() else {
            return Account::default();
        };
        let ahead = *cpu_free - now;
        Account {
            computing: account.computing - ahead,
            compute_j: (account.compute_j - ahead.secs() * cpu_w).max(0.0),
            ..*account
        }
    }

    pub fn crash(&mut self, now: Time) {
        *self.hardware() = Hardware {
            account: self.account_at(now),
            uplink_free: now,
            downlink_free: now,
            cpu_free: now,
            ..Hardware::default()
        };
        self.life = self.life.wrapping_add(1);
    }
}

/// Counts over a whole run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Messages and timers handled.
    pub events: u64,
    /// Messages sent between nodes.
    pub messages: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Messages lost to a fault, or sent to a node that was down.
    pub lost: u64,
    /// Messages that failed the receiver's frame check.
    pub corrupted: u64,
    /// Messages that the receiver refused.
    pub refused: u64,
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
        self.restarts += other.restarts;
        other.hits.iter().enumerate().for_each(|(fault, &times)| self.hit(fault, times));
    }
}
