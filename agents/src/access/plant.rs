//! The real system, which the twin cannot see.

use edgetwin_runtime::{Address, Addresses, Time};
use edgetwin_world::slotted::{Layout, Tables};

use super::sensor::ToSensor;
use super::station::ToStation;
use super::twin::ToTwin;

pub(super) struct Plant {
    pub layout: Layout,
    pub tables: Tables,
    pub slot: Time,
    /// The slots between a sensor's logs, once it has the policy.
    pub log_every: u64,
    pub seed: u64,
    pub sensors: Addresses<ToSensor>,
    pub station: Address<ToStation>,
    pub twin: Address<ToTwin>,
}

/// The number of the slot in which `time` falls.
pub(super) fn slot_at(time: Time, slot: Time) -> u64 {
    time.nanos() / slot.nanos()
}
