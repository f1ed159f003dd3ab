//! The speeds at which nodes reach each other.

use crate::layout::GroupLayout;
use crate::{AgentId, Time};

/// A node's connection to the network.
///
/// A transfer takes the larger of the two ends' latencies, plus its bits over the slower of the
/// sender's `up_bps` and the receiver's `down_bps`. Transfers queue at both ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// The one-way latency; at least [`Link::FLOOR`] is used.
    pub latency: Time,
    /// The sending rate in bits a second.
    pub up_bps: f64,
    /// The receiving rate in bits a second.
    pub down_bps: f64,
    /// The power drawn while sending.
    pub transmit_w: f64,
}

impl Link {
    /// The smallest latency.
    pub const FLOOR: Time = Time::from_micros(1);

    /// A link with unlimited bandwidth that uses no energy.
    pub const fn with_latency(latency: Time) -> Self {
        Link { latency, up_bps: f64::INFINITY, down_bps: f64::INFINITY, transmit_w: 0.0 }
    }

    /// This link with the same rate each way.
    pub const fn with_rate(self, bps: f64) -> Self {
        Link { up_bps: bps, down_bps: bps, ..self }
    }
}

/// One transmission timed by a router, which keeps its own queues; see [`Scope::transmit`](crate::Scope::transmit).
#[derive(Clone, Copy, Debug, Default)]
pub struct Hop {
    /// The wait before sending begins.
    pub wait: Time,
    /// The time spent sending.
    pub airtime: Time,
    /// The time after that until it arrives; at least the cast's smallest latency is used.
    pub latency: Time,
    /// The power drawn during the airtime.
    pub watts: f64,
}

/// Limits on the rates of one node's link; see [`Cast::cap_rates`](crate::Cast::cap_rates).
#[derive(Clone, Copy, Debug)]
pub struct RateCaps {
    /// The highest sending rate. At zero, a transfer waits.
    pub up_bps: f64,
    /// The highest receiving rate.
    pub down_bps: f64,
    /// When they next change.
    pub until: Time,
}

/// The caps on the link of the node with an index, at a time.
pub(crate) type CapSchedule = Box<dyn Fn(usize, Time) -> RateCaps + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Up,
    Down,
}

impl GroupLayout {
    /// How long `bytes` take on node `id`'s link if they begin to pass at `begins`.
    #[inline]
    pub fn transfer_time(&self, id: AgentId, way: Direction, bytes: u32, begins: Time) -> Time {
        let link = self.link(id);
        let link_bps = if way == Direction::Up { link.up_bps } else { link.down_bps };
        let mut bits = f64::from(bytes) * 8.0;
        let Some(caps) = &self.caps else { return Time::from_secs(bits / link_bps) };
        let mut from = begins;
        while from != Time::NEVER {
            let caps = caps((id.0 - self.group.first) as usize, from);
            let bps = link_bps.min(if way == Direction::Up { caps.up_bps } else { caps.down_bps });
            let ends = from + Time::from_secs(bits / bps);
            if ends <= caps.until && ends != Time::NEVER {
                return ends - begins;
            }
            assert!(caps.until > from, "rate caps must last beyond the time that they are for");
            bits -= bps * (caps.until - from).secs();
            from = caps.until;
        }
        Time::NEVER
    }
}
