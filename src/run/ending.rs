//! The reason that a run gives for not completing.

use edgetwin_runtime::{Failure, Options, Simulation, Status, Time, TraceFilter, Traced};

use super::{Outcome, Run, RunStatus};
use crate::parallel::thread_count;

/// How many of the events before a broken invariant its reason shows.
const EVENTS_SHOWN: usize = 16;

pub(super) struct Ending {
    pub status: RunStatus,
    pub cause: String,
    pub reason: String,
}

impl Run<'_> {
    /// Why the run did not complete, if it did not. This may move the simulation past its end.
    pub(super) fn ending(
        &mut self,
        status: Option<Status>,
        at_end: Option<(&str, String)>,
        outcome: &Outcome,
    ) -> Option<Ending> {
        let status = match status {
            Some(Status::TimeUp) => self.simulation.probe().unwrap_or(Status::Completed),
            Some(status) => status,
            None => {
                let reason = format!("interrupted at {} of virtual time", self.simulation.now());
                return Some(Ending {
                    status: RunStatus::Interrupted,
                    cause: "interrupt".to_owned(),
                    reason,
                });
            }
        };
        match status {
            Status::Stalled { family, since } => {
                let waiting: String =
                    self.simulation.waiting().iter().map(|line| format!("\n  {line}")).collect();
                let reason = format!("{family} has made no progress since {since}{waiting}");
                Some(Ending {
                    status: RunStatus::Stalled,
                    cause: format!("{family} stalled"),
                    reason,
                })
            }
            Status::Failed(failure) => Some(Ending {
                status: RunStatus::Failed,
                reason: self.describe(&failure),
                cause: failure.cause,
            }),
            Status::Completed | Status::TimeUp => match at_end {
                Some((cause, detail)) => Some(Ending {
                    status: RunStatus::Failed,
                    cause: cause.to_owned(),
                    reason: format!("{cause}: {detail}"),
                }),
                None => self.unmet_expectations(outcome),
            },
        }
    }

    fn unmet_expectations(&self, outcome: &Outcome) -> Option<Ending> {
        let unmet = self.production.expectations.iter().filter_map(|expected| {
            match outcome.metrics.get(&expected.metric) {
                Some(value) if expected.holds(value) => None,
                Some(value) => Some((expected, format!("expected {expected}, but it is {value}"))),
                None => Some((expected, format!("expected {expected}, but it was never measured"))),
            }
        });
        let (conditions, reasons): (Vec<_>, Vec<_>) = unmet.unzip();
        Some(Ending {
            status: RunStatus::Failed,
            cause: format!("expected {}", conditions.first()?),
            reason: reasons.join("\n"),
        })
    }

    fn describe(&self, failure: &Failure) -> String {
        let Failure { at, cause, detail, .. } = failure;
        let names: Vec<_> =
            failure.agents.iter().map(|&id| self.simulation.roster().name(id)).collect();
        let what = if failure.invariant {
            format!("the invariant `{cause}` broke")
        } else {
            cause.clone()
        };
        let history =
            if failure.invariant && self.options.details { self.history(failure) } else { None };
        format!("{what} at {at} ({}): {detail}{}", names.join(", "), history.unwrap_or_default())
    }

    /// The last events at the agents involved. Runs repeat exactly, so these come from running
    /// again with a trace, and a sound run pays nothing for them.
    fn history(&self, failure: &Failure) -> Option<String> {
        let production =
            self.edgetwin.registry.produce(self.scenario, &self.edgetwin.loader(), true).ok()?;
        let agents = Some(failure.agents.iter().copied().collect());
        let until = failure.at + Time::from_nanos(1);
        let trace = Some(TraceFilter { agents, from: Time::ZERO, until, keep: 4_096 });
        let options =
            Options { threads: thread_count(self.options.threads), trace, ..Options::default() };
        let mut replay = Simulation::new(production.cast, options);
        replay.run();
        let name = |id| replay.roster().name(id);
        let lines = replay.trace().filter_map(|event| {
            let what = match event.what {
                Traced::Received { from, .. } => format!("got from {}:", name(from)),
                Traced::Dropped { from } => format!("missed from {}:", name(from)),
                Traced::Timer => "handled its own".to_owned(),
                Traced::Crashed => "crashed".to_owned(),
                Traced::Restarted => "restarted".to_owned(),
                Traced::Sent { .. } | Traced::Lost { .. } | Traced::Busy { .. } => return None,
            };
            Some(format!(
                "\n  {:>10}  {} {what} {}",
                event.at.to_string(),
                name(event.agent),
                event.text
            ))
        });
        let lines: Vec<_> = lines.collect();
        Some(format!(
            "\nThe events that led to it:{}",
            lines[lines.len().saturating_sub(EVENTS_SHOWN)..].concat()
        ))
    }
}
