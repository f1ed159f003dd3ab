//! Keeping the runs of one process within the memory at hand.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use edgetwin_agents::scenario::{Header, MemoryLimit};

/// How often a run looks at the memory that it really holds.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Runs that need less than this never wait for each other.
const NEGLIGIBLE_BYTES: f64 = 16e6;

/// The bytes that the runs under way say that they need.
static RESERVED: Mutex<u64> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();

/// One run's part of the memory, which it gives back when it is dropped.
pub(super) struct Reservation(u64);

impl Reservation {
    /// Waits until the runs beside this one, as in a sweep, leave room for `bytes`.
    pub fn new(bytes: f64, header: &Header) -> Self {
        if bytes < NEGLIGIBLE_BYTES {
            return Reservation(0);
        }
        let limit = MemoryLimit::of(header).bytes;
        let reserved = RESERVED.lock().unwrap_or_else(PoisonError::into_inner);
        let is_crowded = |reserved: &mut u64| *reserved > 0 && *reserved as f64 + bytes > limit;
        let room = RELEASED.wait_while(reserved, is_crowded);
        *room.unwrap_or_else(PoisonError::into_inner) += bytes as u64;
        Reservation(bytes as u64)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            *RESERVED.lock().unwrap_or_else(PoisonError::into_inner) -= self.0;
            RELEASED.notify_all();
        }
    }
}

/// Notices memory that no family foresaw, in time for the run to end with a reason.
#[derive(Clone)]
pub(super) struct Gauge {
    header: Header,
    next_look: Instant,
}

impl Gauge {
    pub fn new(header: &Header) -> Self {
        let header = Header { runtime: header.runtime.clone(), ..Header::default() };
        Gauge { header, next_look: Instant::now() + LOOK_EVERY }
    }

    /// The limit, if it is time to look and the process has passed it.
    pub fn passed(&mut self, now: Instant) -> Option<MemoryLimit> {
        if now < self.next_look {
            return None;
        }
        self.next_look = now + LOOK_EVERY;
        Some(MemoryLimit::of(&self.header)).filter(|limit| limit.is_passed())
    }
}
