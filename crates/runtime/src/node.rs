//! What the runtime keeps for each node.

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
