//! When each device is on, and how fast it is then.

use std::sync::Arc;

use edgetwin_runtime::Time;

use super::pattern::Pattern;
use super::trace::{Condition, Trace};

/// What the trace and the on/off pattern say of the devices. The fleet provides it as a `Fixed`.
///
/// A device may look up its own entry, as a phone knows its own schedule. A server must be told.
pub struct Availability {
    pub(super) trace: Arc<Trace>,
    pub(super) pattern: Option<Pattern>,
    pub(super) has_batteries: bool,
}

impl Availability {
    /// Whether any device can go off by the trace or the pattern, or can run flat.
    pub fn varies(&self) -> bool {
        self.has_batteries || self.pattern.is_some() || self.trace.has_absences
    }

    /// When a device next goes off by the trace or the pattern: [`Time::NEVER`] if it never does,
    /// and `now` if it is off. Nobody can foresee a flat battery or a fault.
    pub fn leaves_at(&self, device: usize, now: Time) -> Time {
        let (is_on, changes) = self.pattern_at(device, now);
        if is_on { changes.min(self.trace.leaves_at(device, now)) } else { now }
    }

    /// A device's condition now, and when it next changes. For one that is off, that is its return.
    pub(crate) fn condition(&self, device: usize, now: Time) -> (Condition, Time) {
        let (condition, changes) = self.trace.at(device, now);
        match self.pattern_at(device, now) {
            (true, leaves) if condition.available => (condition, changes.min(leaves)),
            _ => (Condition { available: false, ..condition }, self.returns_at(device, now)),
        }
    }

    /// The first time from `time` on at which both the trace and the pattern have the device on.
    fn returns_at(&self, device: usize, mut time: Time) -> Time {
        while time != Time::NEVER {
            time = match (self.trace.at(device, time), self.pattern_at(device, time)) {
                ((Condition { available: false, .. }, returns), _) | (_, (false, returns)) => {
                    returns
                }
                _ => break,
            };
        }
        time
    }

    fn pattern_at(&self, device: usize, now: Time) -> (bool, Time) {
        self.pattern.as_ref().map_or((true, Time::NEVER), |pattern| pattern.at(device, now))
    }
}
