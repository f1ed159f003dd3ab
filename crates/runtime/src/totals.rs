//! The energy that whole groups have spent, followed while the run goes on.
//!
//! Nodes tell the supervisor what they are due to draw. Between two changes a group's energy is a
//! straight line, so it can be read at any moment, and the moment at which it passes a bound is exact.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::{Condition, Group, Metric, Time, Use};

/// A metric that stands for the energy that a group has spent on some uses.
#[derive(Clone, Copy)]
pub(crate) struct Total {
    pub metric: Metric,
    pub group: Group,
    pub uses: &'static [Use],
}

/// A power that a node is due to draw, or with negative watts one that it takes back.
pub(crate) struct Demand {
    pub gauge: u16,
    pub purpose: Use,
    pub from: Time,
    pub until: Time,
    pub watts: f64,
}

/// One group's energy for one use.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Line {
    since: Time,
    joules: f64,
    watts: f64,
    /// How many draws make up `watts`. With none it is exactly zero, whatever rounding has left.
    draws: i64,
}

impl Line {
    fn joules_at(&self, time: Time) -> f64 {
        self.joules + self.watts * (time - self.since).secs()
    }

    fn change(&mut self, at: Time, watts: f64) {
        self.joules = self.joules_at(at);
        self.since = at;
        self.draws += if watts > 0.0 { 1 } else { -1 };
        self.watts = if self.draws == 0 { 0.0 } else { self.watts + watts };
    }
}

/// What a snapshot stores of the totals.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Gauges {
    /// A line for each use of each gauged group.
    lines: Vec<Line>,
    /// The changes to come: when, to which line, and the bits of the watts.
    changes: BinaryHeap<Reverse<(Time, u32, u64)>>,
    /// For each followed total, the bounds that it has yet to pass, with the nearest last.
    bounds: Vec<Vec<f64>>,
}

/// A total whose group is gauged, with its lines.
pub(crate) struct Followed {
    pub metric: Metric,
    lines: Vec<usize>,
}

fn line_of(gauge: u16, purpose: Use) -> usize {
    usize::from(gauge) * Use::ALL.len() + purpose as usize
}

impl Gauges {
    /// Gauges the groups of those `totals` that are `wanted` or that a condition names.
    pub fn new(
        totals: &[Total],
        wanted: &[&str],
        conditions: &[Condition],
        layout: &mut Layout,
    ) -> (Self, Vec<Followed>) {
        let mut gauges = Gauges::default();
        let mut followed = Vec::new();
        for Total { metric, group, uses } in totals {
            let named = conditions.iter().filter(|condition| condition.metric == metric.name);
            let mut bounds: Vec<f64> = named.map(|condition| condition.bound).collect();
            if bounds.is_empty() && !wanted.contains(&metric.name) {
                continue;
            }
            bounds.sort_by(|a, b| b.total_cmp(a));
            gauges.bounds.push(bounds);
            let group = &mut layout.groups[usize::from(group.number)];
            let (idle_w, nodes) = (group.supply.idle_w, group.group.count());
            let gauge = *group.gauge.get_or_insert_with(|| gauges.add_group(idle_w, nodes));
            let lines = uses.iter().map(|&purpose| line_of(gauge, purpose)).collect();
            followed.push(Followed { metric: *metric, lines });
        }
        (gauges, followed)
    }

    /// Adds the lines of a group whose nodes all begin by idling.
    fn add_group(&mut self, idle_w: f64, nodes: usize) -> u16 {
        let gauge = (self.lines.len() / Use::ALL.len()) as u16;
        self.lines.extend(Use::ALL.map(|_| Line::default()));
        if idle_w > 0.0 {
            let idling = &mut self.lines[line_of(gauge, Use::Idling)];
            idling.watts = idle_w * nodes as f64;
            idling.draws = nodes as i64;
        }
        gauge
    }

    /// Takes a demand that was made at `now`, to which the gauges have advanced.
    pub fn add(&mut self, now: Time, Demand { gauge, purpose, from, until, watts }: Demand) {
        let line = line_of(gauge, purpose);
        for (at, watts) in [(from, watts), (until, -watts)] {
            if at <= now {
                self.lines[line].change(at, watts);
            } else if at != Time::NEVER {
                self.changes.push(Reverse((at, line as u32, watts.to_bits())));
            }
        }
    }

    /// Whether a condition still waits on any total.
    pub fn has_bounds(&self) -> bool {
        self.bounds.iter().any(|bounds| !bounds.is_empty())
    }

    /// A total's value at `time`, to which the gauges have advanced.
    pub fn joules(&self, total: &Followed, time: Time) -> f64 {
        total.lines.iter().map(|&line| self.lines[line].joules_at(time)).sum()
    }

    /// Moves on to `end`, unless a total passes a bound before that. It then stops there, and gives
    /// the moment, the total's metric and its value.
    pub fn advance(&mut self, totals: &[Followed], end: Time) -> Option<(Time, Metric, f64)> {
        loop {
            let next = self.changes.peek().map(|change| change.0).filter(|next| next.0 <= end);
            let steady_until = next.map_or(end, |(at, ..)| at);
            let passings = totals.iter().enumerate().filter_map(|(number, total)| {
                let bound = *self.bounds[number].last()?;
                Some((self.passes(total, bound, steady_until)?, number))
            });
            if let Some((at, number)) = passings.min() {
                let bound = self.bounds[number].pop().expect("it was just passed");
                let joules = self.joules(&totals[number], at).max(bound.next_up());
                return Some((at, totals[number].metric, joules));
            }
            let (at, line, watts) = next?;
            self.changes.pop();
            self.lines[line as usize].change(at, f64::from_bits(watts));
        }
    }

    /// When a total passes `bound`, if it does by `end` at its present power.
    fn passes(&self, total: &Followed, bound: f64, end: Time) -> Option<Time> {
        if self.joules(total, end) <= bound {
            return None;
        }
        let lines = total.lines.iter().map(|&line| &self.lines[line]);
        let since = lines.clone().map(|line| line.since).fold(Time::ZERO, Time::max);
        let watts: f64 = lines.map(|line| line.watts).sum();
        let short_j = bound - self.joules(total, since);
        Some((since + Time::from_secs(short_j / watts)).min(end))
    }
}
