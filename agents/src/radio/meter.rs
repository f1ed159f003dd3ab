//! The part of the devices' sending energy that goes on short messages.

use edgetwin_runtime::{AgentId, Monitor, Time, Violation};
use serde::{Deserialize, Serialize};

/// The facts that a [`Meter`] reads.
pub enum Metering {
    /// A device has spent this many joules on one short message.
    Spent(f64),
    /// Someone wants the total noted.
    Read,
}

/// Sums [`Metering`] facts. A family that wants readings adds it as a monitor.
#[derive(Default, Serialize, Deserialize)]
pub struct Meter {
    total_j: f64,
    /// The total at each [`Metering::Read`].
    pub readings_j: Vec<f64>,
}

impl Monitor for Meter {
    type Fact = Metering;

    fn observe(&mut self, _: Time, _: AgentId, fact: &Metering) -> Result<(), Violation> {
        match fact {
            Metering::Spent(joules) => self.total_j += joules,
            Metering::Read => self.readings_j.push(self.total_j),
        }
        Ok(())
    }
}
