//! How a planner, if a scenario has one, tells the cloud who trains, where and on how much.

use edgetwin_runtime::{Address, Time};
use serde::{Deserialize, Serialize};

/// A part on the cloud's node that makes the plans. A family provides this on the stage.
#[derive(Clone, Copy)]
pub struct Planner(pub Address<PlanRequest>);

/// The cloud's request for a plan, for which it waits as long as it takes: before each synchronous
/// round, and otherwise when the last plan has run out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanRequest {
    /// Where the one answer goes.
    pub reply: Address<Plan>,
    /// What came of the last plan. The first request after a start has none.
    pub report: Option<Report>,
    /// The fewest devices from which the aggregation rule can make a model.
    pub fewest: usize,
    /// The federation is done: this brings the last report, and wants no plan.
    pub last: bool,
}

/// Who trains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// At most one for each device.
    pub assignments: Vec<Assignment>,
    /// In async and buffered mode, these devices train again and again for this long.
    pub valid_for: Time,
}

/// One device's part in a plan.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// The device.
    pub device: u32,
    /// Its edge server.
    pub edge: u32,
    /// It trains on at most this many of its rows, drawn afresh.
    pub samples: u32,
    /// The frequency to train at, if below the CPU's own.
    pub cpu_hz: Option<f64>,
    /// It sends its raw rows, and the edge server trains on them.
    pub at_edge: bool,
}

/// What was measured of one update.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The device.
    pub device: u32,
    /// The rows that it was trained on.
    pub samples: u32,
    /// When the edge server sent the order.
    pub began: Time,
    /// The order's way to the device.
    pub download: Time,
    /// Training, with any wait for the CPU.
    pub compute: Time,
    /// The update's way back, or the raw rows'.
    pub upload: Time,
    /// The energy of training, wherever it ran.
    pub compute_j: f64,
    /// The bytes of raw rows that left the device.
    pub raw_bytes: u64,
}

/// What came of one plan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// When the cloud got the plan.
    pub began: Time,
    /// Each update that has taken effect since, with the time at which its model did.
    pub updates: Vec<(Receipt, Time)>,
}
