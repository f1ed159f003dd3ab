//! The supervisor's judgement: it reads the merged observations, arms faults and ends the run.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::monitor::AnyMonitor;
use crate::observation::{Observation, Observed};
use crate::{AgentId, Condition, Fault, FaultRecord, Metrics, Time, Timeline, TraceEvent, Trigger};

/// When a run ends, if its watched families have not all finished before.
#[derive(Clone, Debug)]
pub struct Stop {
    /// At this time.
    pub time: Time,
    /// When any of these holds.
    pub conditions: Vec<Condition>,
    /// As stalled, when a watched family has made no progress for this long after the last fault lifted.
    pub patience: Time,
}

impl Default for Stop {
    fn default() -> Self {
        Stop { time: Time::NEVER, conditions: Vec::new(), patience: Time::from_secs(300.0) }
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
}

#[derive(Serialize, Deserialize)]
struct Watch {
    family: String,
    progressed: Time,
    finished: bool,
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
    last_lift: Time,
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
    /// While probing, any progress counts as finishing.
    probing: bool,
}

impl Control {
    pub fn new(cast: crate::Cast, trace_limit: usize) -> (Self, Layout) {
        let mut known = Knowledge::default();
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
        };
        known.watches = cast.watched.iter().map(watch).collect();
        known.verdict = (cast.stop.time != Time::NEVER).then_some((cast.stop.time, Status::TimeUp));
        let crate::Cast { layout, monitors, faults, stop, .. } = cast;
        (
            Control {
                known,
                monitors,
                faults,
                stop,
                latency: layout.window,
                trace_limit,
                probing: false,
            },
            layout,
        )
    }

    /// Lets the run go on past its stop time, with no new faults, to see whether it is alive.
    pub fn probe(&mut self) {
        self.probing = true;
        self.known.due.fill(Time::NEVER);
        self.known.verdict = None;
        self.conclude_if_finished(self.known.now);
    }

    pub fn absorb(&mut self, observations: &mut Vec<Observation>) {
        observations.sort_by_key(Observation::key);
        for Observation { at, agent, what } in observations.drain(..) {
            match what {
                Observed::Record(metric, value) => {
                    let value = self.known.metrics.record(at, agent, &metric, value);
                    self.test_conditions(at, metric.name, value);
                }
                Observed::Progress(family) => self.note_progress(at, family, self.probing),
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

    fn test_conditions(&mut self, at: Time, metric: &str, value: f64) {
        if self.probing {
            return;
        }
        let holds = |condition: &Condition| condition.metric == metric && condition.holds(value);
        for (number, fault) in self.faults.iter().enumerate() {
            if matches!(&fault.trigger, Trigger::When(when) if holds(when))
                && self.known.records[number].is_none()
            {
                self.known.due[number] = self.known.due[number].min(at + self.latency);
            }
        }
        if self.stop.conditions.iter().any(holds) {
            self.conclude(at, Status::Completed);
        }
    }

    fn note_progress(&mut self, at: Time, family: &str, finished: bool) {
        if let Some(watch) = self.known.watches.iter_mut().find(|watch| watch.family == family) {
            (watch.progressed, watch.finished) = (at, watch.finished || finished);
            self.conclude_if_finished(at);
        }
    }

    fn conclude_if_finished(&mut self, at: Time) {
        if self.known.watches.iter().all(|watch| watch.finished) {
            self.conclude(at, Status::Completed);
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

    /// The end of the next window, given the earliest pending event; or else how the run ends.
    pub fn next_window(&mut self, next_event: Time) -> Result<Time, Status> {
        let known = &mut self.known;
        let next = known.due.iter().copied().fold(next_event, Time::min);
        let (end, verdict) = known
            .verdict
            .as_ref()
            .map_or((Time::NEVER, None), |(end, status)| (*end, Some(status)));
        let quietest = known
            .watches
            .iter()
            .filter(|watch| !watch.finished)
            .min_by_key(|watch| watch.progressed);
        if let Some(watch) =
            quietest.filter(|_| verdict.is_none_or(|status| *status == Status::TimeUp))
        {
            let deadline = watch.progressed.max(known.last_lift) + self.stop.patience;
            if next == Time::NEVER || (next > deadline && deadline < end) {
                known.now = if next == Time::NEVER { known.now } else { deadline };
                return Err(Status::Stalled {
                    family: watch.family.clone(),
                    since: watch.progressed,
                });
            }
        }
        if next >= end {
            known.now = if end == Time::NEVER { known.now } else { end };
            return Err(verdict.cloned().unwrap_or(Status::Completed));
        }
        let window = self.latency.nanos();
        Ok(end.min(Time::from_nanos(next.nanos() / window * window) + self.latency))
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
