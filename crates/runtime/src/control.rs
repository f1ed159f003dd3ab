//! The supervisor's judgement: it reads the merged observations, arms faults and ends the run.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::approach::Approach;
use crate::layout::Layout;
use crate::monitor::AnyMonitor;
use crate::observation::{Observation, Observed};
use crate::totals::{Followed, Gauges, Total};
use crate::{
    AgentId, Cast, Condition, Fault, FaultRecord, Fold, Metric, Metrics, Time, Timeline,
    TraceEvent, Trigger,
};

/// A probe does not wait for a fault that lifts more than this many times the patience after it began.
const LONGEST_PROBE: f64 = 10.0;

/// When a run ends, if its watched families have not all finished before.
#[derive(Clone, Debug)]
pub struct Stop {
    /// At this time.
    pub time: Time,
    /// When any of these holds.
    pub conditions: Vec<Condition>,
    /// As stalled, when a watched family has made no progress for this long after the last fault lifted.
    pub patience: Time,
    /// Whether nothing but the first condition can end the run, which then gives up as
    /// [`Status::OutOfReach`] once it has stopped getting nearer.
    pub open_ended: bool,
    /// The run lasts at least this long, though every watched family has finished.
    pub least: Time,
}

impl Stop {
    /// The one condition that can end the run, if it is open-ended.
    fn goal(&self) -> Option<&Condition> {
        self.conditions.first().filter(|_| self.open_ended)
    }
}

impl Default for Stop {
    fn default() -> Self {
        Stop {
            time: Time::NEVER,
            conditions: Vec::new(),
            patience: Time::from_secs(300.0),
            open_ended: false,
            least: Time::ZERO,
        }
    }
}

/// Why a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    /// Every watched family finished, or a stop condition held.
    Completed,
    /// The stop time came. [`Simulation::probe`](crate::Simulation::probe) tells whether the run was still alive.
    TimeUp,
    /// A family stopped making progress.
    Stalled {
        /// The family.
        family: String,
        /// When it last made any.
        since: Time,
    },
    /// The one condition that could end the run has stopped getting nearer.
    OutOfReach {
        /// When it last did.
        since: Time,
    },
    /// An invariant broke, or an agent panicked or gave up.
    Failed(Failure),
}

/// What failed, where and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// When.
    pub at: Time,
    /// The nodes involved.
    pub agents: Vec<AgentId>,
    /// The invariant's name, "panic", or the cause that an agent gave.
    pub cause: String,
    /// Whether a monitor found it.
    pub invariant: bool,
    /// What was seen.
    pub detail: String,
}

/// How far a run has come, as seen between two windows.
pub struct Pulse<'a> {
    /// The virtual time.
    pub now: Time,
    /// The metrics so far.
    pub metrics: &'a Metrics,
    /// When the fault lifts, if only that keeps the run from counting as stalled.
    pub waits_until: Option<Time>,
}

#[derive(Serialize, Deserialize)]
struct Watch {
    family: String,
    progressed: Time,
    finished: bool,
    /// Whether the run goes on until it has finished.
    awaited: bool,
}

/// All that the supervisor has learned, which a snapshot stores.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    pub now: Time,
    pub metrics: Metrics,
    pub timeline: Timeline,
    pub trace: VecDeque<TraceEvent>,
    /// For each fault, when it is due to begin and, once armed, its record.
    due: Vec<Time>,
    pub records: Vec<Option<FaultRecord>>,
    /// The end of the last passing fault, or of the last time that an agent has excused.
    last_lift: Time,
    gauges: Gauges,
    approach: Approach,
    watches: Vec<Watch>,
    roles: BTreeMap<String, AgentId>,
    /// The run ends at this time, for this reason.
    verdict: Option<(Time, Status)>,
}

pub(crate) struct Control {
    pub known: Knowledge,
    pub monitors: Vec<Box<dyn AnyMonitor>>,
    pub faults: Vec<Fault>,
    pub stop: Stop,
    latency: Time,
    trace_limit: usize,
    pub defined_totals: Vec<Total>,
    totals: Vec<Followed>,
    /// When the probe began. In a probe, any progress counts as finishing.
    probe_began: Option<Time>,
}

impl Control {
    pub fn new(mut cast: Cast, trace_limit: usize) -> (Self, Layout) {
        let conditions = cast.conditions();
        let (gauges, totals) =
            Gauges::new(&cast.totals, &cast.read_totals, &conditions, &mut cast.layout);
        let mut known = Knowledge { gauges, ..Knowledge::default() };
        for metric in &cast.metrics {
            known.metrics.declare(metric);
        }
        let begins = |fault: &Fault| match &fault.trigger {
            Trigger::At(at) => *at,
            Trigger::When(when)
                if known.metrics.get(&when.metric).is_some_and(|value| when.holds(value)) =>
            {
                Time::ZERO
            }
            Trigger::When(_) => Time::NEVER,
        };
        known.due = cast.faults.iter().map(begins).collect();
        known.records = vec![None; cast.faults.len()];
        let watch = |family: &&str| Watch {
            family: family.to_string(),
            progressed: Time::ZERO,
            finished: false,
            awaited: !cast.unawaited.contains(family),
        };
        known.watches = cast.watched.iter().map(watch).collect();
        known.verdict = (cast.stop.time != Time::NEVER).then_some((cast.stop.time, Status::TimeUp));
        let Cast { layout, monitors, faults, stop, totals: defined_totals, .. } = cast;
        let latency = layout.window;
        let control = Control {
            known,
            monitors,
            faults,
            stop,
            latency,
            trace_limit,
            defined_totals,
            totals,
            probe_began: None,
        };
        (control, layout)
    }

    /// Lets the run go on past its stop time, with no new faults, to see whether it is alive.
    pub fn probe(&mut self) {
        self.probe_began = Some(self.known.now);
        self.known.due.fill(Time::NEVER);
        self.known.verdict = None;
        self.known.watches.iter_mut().for_each(|watch| watch.awaited = true);
        self.conclude_if_finished(self.known.now);
    }

    fn is_probing(&self) -> bool {
        self.probe_began.is_some()
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &str> {
        self.known.watches.iter().filter(|watch| !watch.finished).map(|watch| &*watch.family)
    }

    /// The unfinished family that has gone longest without progress.
    fn quietest(&self) -> Option<&Watch> {
        let unfinished = self.known.watches.iter().filter(|watch| !watch.finished);
        unfinished.min_by_key(|watch| watch.progressed)
    }

    pub fn pulse(&self) -> Pulse<'_> {
        let Knowledge { now, ref metrics, last_lift, .. } = self.known;
        let is_overdue = |watch: &Watch| watch.progressed + self.stop.patience < now;
        let waits = last_lift > now && self.quietest().is_some_and(is_overdue);
        Pulse { now, metrics, waits_until: waits.then_some(last_lift) }
    }

    fn total(&self, name: &str) -> Option<&Followed> {
        self.totals.iter().find(|total| total.metric.name == name)
    }

    pub fn total_now(&self, name: &str) -> Option<f64> {
        let mut gauges = self.known.gauges.clone();
        while gauges.advance(&self.totals, self.known.now).is_some() {}
        Some(gauges.joules(self.total(name)?, self.known.now))
    }

    /// Moves the energy totals on to `end`. If one passes a bound first, acts on that and says so.
    fn passes_a_bound(&mut self, end: Time) -> bool {
        let passed = self.known.gauges.advance(&self.totals, end);
        passed
            .map(|(at, metric, joules)| self.record(at, AgentId::SUPERVISOR, &metric, joules))
            .is_some()
    }

    fn record_total(&mut self, at: Time, agent: AgentId, metric: &Metric) {
        while self.passes_a_bound(at) {}
        if let Some(total) = self.total(metric.name) {
            self.record(at, agent, metric, self.known.gauges.joules(total, at));
        }
    }

    fn record(&mut self, at: Time, agent: AgentId, metric: &Metric, value: f64) {
        let value = self.known.metrics.record(at, agent, metric, value);
        if !self.is_probing() {
            self.test_conditions(at, metric, value);
        }
    }

    pub fn absorb(&mut self, observations: &mut Vec<Observation>) {
        observations.sort_by_key(Observation::key);
        for Observation { at, agent, what } in observations.drain(..) {
            match what {
                Observed::Record(metric, value) => self.record(at, agent, &metric, value),
                Observed::Demand(demand) => {
                    while self.passes_a_bound(at) {}
                    self.known.gauges.add(at, demand);
                }
                Observed::Reading(metric) => self.record_total(at, agent, &metric),
                Observed::Excuse(until) => self.known.last_lift = self.known.last_lift.max(until),
                Observed::Progress(family) => self.note_progress(at, family, self.is_probing()),
                Observed::Finished(family) => self.note_progress(at, family, true),
                Observed::Claim(role) => drop(self.known.roles.insert(role.to_owned(), agent)),
                Observed::Fact(fact) => self.judge(at, agent, &*fact),
                Observed::Failure { cause, detail } => {
                    self.fail(Failure {
                        at,
                        agents: vec![agent],
                        cause: cause.to_owned(),
                        invariant: false,
                        detail,
                    });
                }
                Observed::Span(span) => self.known.timeline.add_span(span),
                Observed::Off { until } => self.known.timeline.add_outage(agent, at..until),
                Observed::Mark(label) => self.known.timeline.add_mark(at, agent, label),
                Observed::Trace(event) => {
                    self.known.trace.push_back(*event);
                    if self.known.trace.len() > self.trace_limit {
                        self.known.trace.pop_front();
                    }
                }
            }
        }
    }

    fn test_conditions(&mut self, at: Time, metric: &Metric, value: f64) {
        let holds =
            |condition: &Condition| condition.metric == metric.name && condition.holds(value);
        for (number, fault) in self.faults.iter().enumerate() {
            if matches!(&fault.trigger, Trigger::When(when) if holds(when))
                && self.known.records[number].is_none()
            {
                self.known.due[number] = self.known.due[number].min(at + self.latency);
            }
        }
        if self.stop.conditions.iter().any(holds) {
            self.conclude(at, Status::Completed);
        } else if let Some(goal) = self.stop.goal().filter(|goal| goal.metric == metric.name) {
            let only_rises =
                matches!(metric.fold, Fold::Sum | Fold::Max) || self.total(metric.name).is_some();
            self.known.approach.note(at, goal, value, only_rises);
        }
    }

    fn note_progress(&mut self, at: Time, family: &str, finished: bool) {
        if let Some(watch) = self.known.watches.iter_mut().find(|watch| watch.family == family) {
            (watch.progressed, watch.finished) = (at, watch.finished || finished);
            self.conclude_if_finished(at);
        }
    }

    fn conclude_if_finished(&mut self, at: Time) {
        if self.known.watches.iter().all(|watch| watch.finished || !watch.awaited) {
            self.conclude(at.max(self.stop.least - self.latency), Status::Completed);
        }
    }

    fn judge(&mut self, at: Time, agent: AgentId, fact: &dyn std::any::Any) {
        let broken =
            self.monitors.iter_mut().filter_map(|monitor| monitor.see(at, agent, fact).err());
        if let Some(violation) = broken.reduce(|first, _| first) {
            let mut agents = vec![agent];
            agents.extend(violation.agents.into_iter().filter(|&other| other != agent));
            let cause = violation.invariant.to_owned();
            self.fail(Failure { at, agents, cause, invariant: true, detail: violation.detail });
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.conclude(failure.at, Status::Failed(failure));
    }

    /// The earliest end stands, and the first failure outranks any other reason.
    fn conclude(&mut self, cause: Time, status: Status) {
        let end = cause + self.latency;
        self.known.verdict = Some(match self.known.verdict.take() {
            None => (end, status),
            Some((earlier, standing)) => {
                let replaces = match standing {
                    Status::Failed(_) => false,
                    Status::TimeUp => true,
                    _ => matches!(status, Status::Failed(_)),
                };
                (earlier.min(end), if replaces { status } else { standing })
            }
        });
    }

    /// When and why the run ends, unless something happens before that.
    fn outlook(&self) -> (Time, Status) {
        let known = &self.known;
        let mut end = known.verdict.clone().unwrap_or((Time::NEVER, Status::Completed));
        if known.verdict.as_ref().is_some_and(|(_, status)| *status != Status::TimeUp) {
            return end;
        }
        if let Some(began) = self.probe_began {
            if known.last_lift > began + self.stop.patience * LONGEST_PROBE {
                end = (known.now.max(began + self.stop.patience), Status::TimeUp);
            }
        } else if self.stop.goal().is_some() {
            let begins = known.due.iter().copied().filter(|&due| due != Time::NEVER);
            let calm = begins.fold(known.last_lift, Time::max);
            let deadline = known.approach.deadline(calm, self.stop.patience);
            end = (deadline, Status::OutOfReach { since: known.approach.neared });
        }
        end
    }

    /// The end of the next window, given the earliest pending event; or else how the run ends.
    pub fn next_window(&mut self, next_event: Time) -> Result<Time, Status> {
        loop {
            let next = self.known.due.iter().copied().fold(next_event, Time::min);
            let (end, status) = self.outlook();
            let is_decided = !matches!(self.known.verdict, None | Some((_, Status::TimeUp)));
            let quietest = self.quietest().filter(|_| !is_decided);
            let stalls_at = quietest.map_or(Time::NEVER, |watch| {
                let deadline = watch.progressed.max(self.known.last_lift) + self.stop.patience;
                if next == Time::NEVER { self.known.now } else { deadline }
            });
            let stall = quietest.filter(|_| stalls_at < next && stalls_at < end).map(|watch| {
                Status::Stalled { family: watch.family.clone(), since: watch.progressed }
            });
            // Nothing changes any node's power before this.
            let steady_until = next.min(end).min(stalls_at);
            let is_gauged = steady_until != Time::NEVER && self.known.gauges.has_bounds();
            if is_gauged && self.passes_a_bound(steady_until) {
                continue;
            }
            if let Some(stall) = stall {
                self.known.now = stalls_at;
                return Err(stall);
            }
            if next < end {
                let window = self.latency.nanos();
                return Ok(end.min(Time::from_nanos(next.nanos() / window * window) + self.latency));
            }
            if matches!(status, Status::OutOfReach { .. }) && self.spends_towards_goal(end) {
                continue;
            }
            self.known.now = if end == Time::NEVER { self.known.now } else { end };
            return Err(status);
        }
    }

    /// Reads the goal at `time` if it is an energy total, and says whether it has come nearer.
    fn spends_towards_goal(&mut self, time: Time) -> bool {
        let total = self.stop.goal().and_then(|goal| self.total(&goal.metric));
        let Some(metric) = total.map(|total| total.metric) else { return false };
        let before = self.known.approach.neared;
        self.record_total(time, AgentId::SUPERVISOR, &metric);
        self.known.approach.neared > before
    }

    /// Arms the next fault that begins before `end`, and returns its number.
    pub fn arm_before(&mut self, end: Time, with_roles: bool) -> Option<usize> {
        let known = &mut self.known;
        let number = (0..known.due.len())
            .find(|&n| known.due[n] < end && (with_roles || self.faults[n].roles.is_empty()))?;
        let (fault, from) =
            (&self.faults[number], std::mem::replace(&mut known.due[number], Time::NEVER));
        let holders = fault.roles.iter().filter_map(|role| known.roles.get(role).copied());
        let (targets, until) = (fault.targets.iter().chain(holders).collect(), from + fault.lasts);
        known.records[number] = Some(FaultRecord { from, until, targets });
        if until != Time::NEVER {
            known.last_lift = known.last_lift.max(until);
        }
        Some(number)
    }
}
