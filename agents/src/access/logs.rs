//! Puts the sensors' logs together, slot by slot.

use std::collections::BTreeMap;
use std::ops::Range;

use edgetwin_world::slotted::{Sensor, State};
use serde::{Deserialize, Serialize};

/// A slot as the twin saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seen {
    /// A sensor whose log did not come shows as idle and without arrivals, as a disconnected one is.
    pub state: State,
    pub logged: Vec<bool>,
}

impl Seen {
    pub fn covers(&self, sensors: Range<usize>) -> bool {
        self.logged[sensors].iter().all(|&logged| logged)
    }

    pub fn is_complete(&self) -> bool {
        self.covers(0..self.logged.len())
    }
}

/// Takes logs that may be lost, late or repeated, and gives each slot at most once, in order.
#[derive(Serialize, Deserialize)]
pub(super) struct Logs {
    sensors: usize,
    /// How many slots the newest log may be ahead before a missing one is given up.
    grace: u64,
    open: BTreeMap<u64, Seen>,
    next: u64,
}

impl Logs {
    pub fn new(sensors: usize, grace: u64) -> Self {
        Logs { sensors, grace, open: BTreeMap::new(), next: 0 }
    }

    pub fn add(&mut self, sensor: usize, first: u64, entries: Vec<Sensor>) {
        for (slot, entry) in (first..).zip(entries).filter(|&(slot, _)| slot >= self.next) {
            let seen = self.open.entry(slot).or_insert_with(|| Seen {
                state: State { slot: slot + 1, sensors: vec![Sensor::default(); self.sensors] },
                logged: vec![false; self.sensors],
            });
            seen.state.sensors[sensor] = entry;
            seen.logged[sensor] = true;
        }
    }

    /// The next slot that is complete or overdue.
    pub fn close(&mut self) -> Option<Seen> {
        let newest = *self.open.last_key_value()?.0;
        let oldest = self.open.first_entry()?;
        let slot = *oldest.key();
        let is_ready = slot == self.next && oldest.get().is_complete();
        if !is_ready && newest < slot + self.grace {
            return None;
        }
        self.next = slot + 1;
        Some(oldest.remove())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_waits_for_a_late_log_but_not_for_a_lost_one_and_closes_once() {
        let mut logs = Logs::new(2, 2);
        let mut add = |sensor, slot| {
            logs.add(sensor, slot, vec![Sensor::default()]);
            logs.close().map(|seen| (seen.state.slot - 1, seen.is_complete()))
        };
        assert_eq!([add(0, 0), add(0, 1), add(1, 0)], [None, None, Some((0, true))]);
        assert_eq!([add(1, 0), add(0, 0), add(0, 2)], [None, None, None]);
        assert_eq!([add(0, 3), add(1, 1)], [Some((1, false)), None]);
    }
}
