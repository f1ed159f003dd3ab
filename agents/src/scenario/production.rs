//! A stage on which every family has built, checked against the scenario's header.

use edgetwin_runtime::{Cast, Condition, Time, TraceFilter};

use super::{Finisher, NETWORK_METRICS, Problem, Stage, Tolerance, TraceSettings};

/// How many events a trace keeps.
const TRACED_EVENTS: usize = 1_000_000;

/// A scenario that has been built and checked, and is ready to run.
pub struct Production {
    /// The cast, with its faults and stop conditions.
    pub cast: Cast,
    /// What the families do at the end.
    pub finishers: Vec<Finisher>,
    /// The conditions that the final metrics must meet.
    pub expectations: Vec<Condition>,
    /// What the families claim to survive.
    pub tolerances: Vec<Tolerance>,
    /// The roles that a fault can target.
    pub roles: Vec<&'static str>,
    /// What will run, a line for each thing.
    pub notes: Vec<String>,
    /// What the user should know before the run begins.
    pub warnings: Vec<String>,
    /// The metrics that tell how far the run has come, each with its value at the end.
    pub goals: Vec<Condition>,
    /// The events to trace.
    pub trace: Option<TraceFilter>,
}

impl Stage<'_> {
    /// A condition on one of this scenario's metrics. Errors are put at `key`.
    fn condition(&self, text: &str, key: &str) -> Result<Condition, Problem> {
        let condition: Condition = text.parse().map_err(|error| Problem::new(key, error))?;
        let known = self.cast.metrics().iter().chain(&NETWORK_METRICS).map(|metric| metric.name);
        if known.clone().any(|name| name == condition.metric) {
            return Ok(condition);
        }
        let problem =
            Problem::new(key, format!("this scenario has no metric `{}`", condition.metric));
        Err(problem.suggest(&condition.metric, known))
    }

    /// A condition that can come to hold while the run goes on.
    pub(super) fn live_condition(&self, text: &str, key: &str) -> Result<Condition, Problem> {
        let condition = self.condition(text, key)?;
        if NETWORK_METRICS.iter().any(|metric| metric.name == condition.metric) {
            return Err(Problem::new(
                key,
                format!("`{}` is known only when the run has ended", condition.metric),
            ));
        }
        Ok(condition)
    }

    /// Adds the header's limits, faults, expectations and trace to what the families built.
    pub(super) fn finish(mut self) -> Result<Production, Problem> {
        let header = &self.scenario.header;
        let endless = self.cast.watched().is_empty() && self.cast.stop.time == Time::NEVER;
        if endless || self.cast.roster().count() == 0 {
            let problem = Problem::new("", "the scenario has nothing to run");
            return Err(problem.help("add a section such as [federation] or [ledger], or start from `edgetwin new quickstart`"));
        }
        let limits = [("stop.rounds", header.stop.rounds), ("stop.updates", header.stop.updates)];
        if let Some((key, _)) = limits
            .iter()
            .find(|limit| limit.1.is_some() && !self.cast.watched().contains(&"federation"))
        {
            return Err(Problem::new(
                key,
                "this limit counts a federation's work, and there is none",
            )
            .help("use `stop.time`"));
        }
        self.cast.stop.patience = self.patience();
        if let Some(when) = &header.stop.when {
            let condition = self.live_condition(when, "stop.when")?;
            self.cast.stop.conditions.push(condition);
        }
        let faults =
            header.faults.iter().enumerate().map(|(number, fault)| fault.resolve(number, &self));
        self.cast.faults = faults.collect::<Result<_, _>>()?;
        let expectations = header
            .expect
            .iter()
            .enumerate()
            .map(|(n, text)| self.condition(text, &format!("expect.{n}")));
        let expectations = expectations.collect::<Result<_, _>>()?;
        self.cast.declare(&NETWORK_METRICS);
        let trace = header.trace.as_ref().map(|trace| self.trace_filter(trace)).transpose()?;
        let Stage { cast, finishers, tolerances, roles, notes, warnings, goals, .. } = self;
        Ok(Production {
            cast,
            finishers,
            expectations,
            tolerances,
            roles,
            notes,
            warnings,
            goals,
            trace,
        })
    }

    fn trace_filter(&self, trace: &TraceSettings) -> Result<TraceFilter, Problem> {
        let agents = trace.agents.as_ref().map(|agents| {
            agents.resolve(self.cast.roster(), &[], self.cast.seed(), "trace.agents")
        });
        let (from, until) = (
            trace.from.map_or(Time::ZERO, |at| at.time()),
            trace.until.map_or(Time::NEVER, |at| at.time()),
        );
        if until <= from {
            return Err(Problem::new("trace.until", "the trace ends before it begins"));
        }
        Ok(TraceFilter {
            agents: agents.transpose()?.map(|(agents, _)| agents),
            from,
            until,
            keep: TRACED_EVENTS,
        })
    }
}
