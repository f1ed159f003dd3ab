//! A node's energy account, which follows from its draws as virtual time passes.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Activity, Time};

/// The time and energy that a node has spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// Time for which it was up.
    pub up: Time,
    /// Time on its CPU.
    pub computing: Time,
    /// Time sending.
    pub sending: Time,
    /// Time for which it was up and did neither.
    pub idle: Time,
    /// Energy spent computing.
    pub compute_j: f64,
    /// Energy spent sending.
    pub send_j: f64,
    /// Energy spent while idle.
    pub idle_j: f64,
}

/// What energy is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// The CPU.
    Computing,
    /// A link or a radio.
    Sending,
    /// Staying up while doing neither.
    Idling,
}

impl Use {
    /// Every use.
    pub const ALL: [Use; 3] = [Use::Computing, Use::Sending, Use::Idling];
}

impl From<Activity> for Use {
    fn from(activity: Activity) -> Self {
        match activity {
            Activity::Computing => Use::Computing,
            Activity::Sending => Use::Sending,
        }
    }
}

impl Account {
    /// All the energy spent.
    pub fn energy_j(&self) -> f64 {
        self.compute_j + self.send_j + self.idle_j
    }

    /// The energy spent on one use.
    pub fn spent_on(&self, purpose: Use) -> f64 {
        match purpose {
            Use::Computing => self.compute_j,
            Use::Sending => self.send_j,
            Use::Idling => self.idle_j,
        }
    }
}

/// A steady power that a node draws for a stretch of time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Draw {
    pub from: Time,
    /// [`Time::NEVER`] for a carrier, which lasts until it is changed.
    pub until: Time,
    pub watts: f64,
    pub activity: Activity,
}

/// A stretch in which a node's power does not change.
struct Stretch {
    from: Time,
    until: Time,
    compute_w: Option<f64>,
    send_w: Option<f64>,
}

impl Stretch {
    fn is_idle(&self) -> bool {
        self.compute_w.is_none() && self.send_w.is_none()
    }
}

/// What a node has spent, without the idle energy, which follows from the idle time.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Spent {
    up: Time,
    computing: Time,
    sending: Time,
    idle: Time,
    compute_j: f64,
    send_j: f64,
}

impl Spent {
    #[inline]
    fn add(&mut self, stretch: Stretch) {
        let length = stretch.until - stretch.from;
        self.up += length;
        if stretch.is_idle() {
            self.idle += length;
        }
        if let Some(watts) = stretch.compute_w {
            self.computing += length;
            self.compute_j += watts * length.secs();
        }
        if let Some(watts) = stretch.send_w {
            self.sending += length;
            self.send_j += watts * length.secs();
        }
    }
}

/// The one way into a node's account. A draw costs nothing until its time has passed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Meter {
    /// The time up to which `spent` counts.
    settled: Time,
    spent: Spent,
    /// The draws that had not ended by then.
    pub draws: SmallVec<[Draw; 1]>,
}

impl Meter {
    /// The stretches from the time last settled up to `end`, for a node that stays up.
    #[inline]
    fn stretches(&self, end: Time) -> impl Iterator<Item = Stretch> {
        let mut from = self.settled;
        std::iter::from_fn(move || {
            if from >= end {
                return None;
            }
            let mut stretch = Stretch { from, until: end, compute_w: None, send_w: None };
            for draw in self.draws.iter().filter(|draw| draw.until > from) {
                if draw.from > from {
                    stretch.until = stretch.until.min(draw.from);
                    continue;
                }
                stretch.until = stretch.until.min(draw.until);
                let power = match draw.activity {
                    Activity::Computing => &mut stretch.compute_w,
                    Activity::Sending => &mut stretch.send_w,
                };
                *power = Some(power.unwrap_or(0.0) + draw.watts);
            }
            from = stretch.until;
            Some(stretch)
        })
    }

    #[inline]
    fn spent_by(&self, now: Time, is_up: bool) -> Spent {
        let mut spent = self.spent;
        if is_up {
            self.stretches(now).for_each(|stretch| spent.add(stretch));
        }
        spent
    }

    /// Counts the time up to `now`, through all of which the node was up or else down.
    #[inline]
    pub fn settle(&mut self, now: Time, is_up: bool) {
        self.spent = self.spent_by(now, is_up);
        self.settled = now;
    }

    /// The account as [`Meter::settle`] would leave it.
    #[inline]
    pub fn account(&self, now: Time, is_up: bool, idle_w: f64) -> Account {
        let Spent { up, computing, sending, idle, compute_j, send_j } = self.spent_by(now, is_up);
        Account { up, computing, sending, idle, compute_j, send_j, idle_j: idle.secs() * idle_w }
    }

    /// Adds a draw, which lengthens one of the same power that ends where it begins.
    #[inline]
    pub fn add(&mut self, draw: Draw) {
        let leads_into = |earlier: &&mut Draw| {
            earlier.until == draw.from
                && earlier.activity == draw.activity
                && earlier.watts == draw.watts
        };
        match self.draws.iter_mut().find(leads_into) {
            Some(earlier) => earlier.until = draw.until,
            None => self.draws.push(draw),
        }
    }

    /// When the CPU will have done all that is booked on it.
    #[inline]
    pub fn cpu_free(&self) -> Time {
        let work = self.draws.iter().filter(|draw| draw.activity == Activity::Computing);
        work.map(|draw| draw.until).fold(Time::ZERO, Time::max)
    }

    /// The times to come at which no draw is booked. The last has no end.
    pub fn idle_times(&self) -> impl Iterator<Item = (Time, Time)> {
        let idle = self.stretches(Time::NEVER).filter(Stretch::is_idle);
        idle.map(|stretch| (stretch.from, stretch.until))
    }

    /// The last moment that a battery of `capacity_j` can pay for, if nothing more is booked.
    pub fn empty_at(&self, capacity_j: f64, idle_w: f64) -> Time {
        let mut left_j = capacity_j - self.account(self.settled, true, idle_w).energy_j();
        for stretch in self.stretches(Time::NEVER) {
            let busy_w = stretch.compute_w.unwrap_or(0.0) + stretch.send_w.unwrap_or(0.0);
            let watts = if stretch.is_idle() { idle_w } else { busy_w };
            let needed_j = watts * (stretch.until - stretch.from).secs();
            if watts > 0.0 && needed_j >= left_j {
                return stretch.from + Time::from_nanos((left_j / watts * 1e9) as u64);
            }
            left_j -= needed_j;
        }
        Time::NEVER
    }
}
