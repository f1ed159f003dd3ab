//! What hosts tell the supervisor about a window.

use std::any::Any;
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::{AgentId, AgentSet, Metric, Time};

pub(crate) struct Observation {
    pub at: Time,
    pub agent: AgentId,
    pub what: Observed,
}

impl Observation {
    /// The order of the merged stream. Each node's own are made in order, so sorts must be stable.
    pub fn key(&self) -> (Time, AgentId) {
        (self.at, self.agent)
    }
}

pub(crate) enum Observed {
    Record(Metric, f64),
    Progress(&'static str),
    Finished(&'static str),
    Claim(&'static str),
    Fact(Box<dyn Any + Send>),
    Failure { cause: &'static str, detail: String },
    Span(Span),
    Mark(&'static str),
    Trace(Box<TraceEvent>),
}

/// What a node is busy with. At other times it is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// Using its CPU.
    Computing,
    /// Using its link.
    Sending,
}

/// A stretch of one node's activity.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Span {
    pub agent: AgentId,
    pub activity: Activity,
    pub from: Time,
    pub until: Time,
    /// The time really spent, which is less than its length once it has been joined over gaps.
    pub busy: Time,
}

/// A moment worth showing, such as a view change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Mark {
    pub at: Time,
    pub agent: AgentId,
    pub label: String,
}

/// Who was busy when, for the first nodes of each group, in bounded memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// The spans. Neighbours closer than the timeline's resolution are joined.
    pub spans: Vec<Span>,
    /// The first marks of the run.
    pub marks: Vec<Mark>,
    /// The gap below which spans are joined. It doubles whenever there are too many spans.
    resolution: Time,
}

impl Timeline {
    /// The timeline shows this many nodes of each group.
    pub const LANES: usize = 24;
    const MOST_SPANS: usize = 8_192;
    const MOST_MARKS: usize = 1_000;

    pub(crate) fn add_span(&mut self, span: Span) {
        self.spans.push(span);
        if self.spans.len() < Self::MOST_SPANS {
            return;
        }
        self.spans.sort_by_key(|span| (span.agent, span.activity as u8, span.from));
        loop {
            self.spans.dedup_by(|next, last| {
                let joins = (next.agent, next.activity) == (last.agent, last.activity)
                    && next.from <= last.until + self.resolution;
                if joins {
                    (last.until, last.busy) = (last.until.max(next.until), last.busy + next.busy);
                }
                joins
            });
            if self.spans.len() <= Self::MOST_SPANS / 2 || self.resolution == Time::NEVER {
                return;
            }
            self.resolution = (self.resolution + self.resolution).max(Time::from_micros(1));
        }
    }

    pub(crate) fn add_mark(&mut self, at: Time, agent: AgentId, label: &str) {
        if self.marks.len() < Self::MOST_MARKS {
            self.marks.push(Mark { at, agent, label: label.to_owned() });
        }
    }
}

/// Which events to trace.
#[derive(Clone, Debug)]
pub struct TraceFilter {
    /// Only these nodes; all if `None`.
    pub agents: Option<AgentSet>,
    /// From this time.
    pub from: Time,
    /// Before this time.
    pub until: Time,
    /// Only the last this many events are kept.
    pub keep: usize,
}

impl TraceFilter {
    pub(crate) fn admits(&self, agent: AgentId, at: Time) -> bool {
        (self.from..self.until).contains(&at)
            && self.agents.as_ref().is_none_or(|set| set.contains(agent))
    }
}

/// One traced event at one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceEvent {
    /// When it happened.
    pub at: Time,
    /// Where it happened.
    pub agent: AgentId,
    /// What happened.
    pub what: Traced,
    /// The start of the message's `Debug` form, if there is a message.
    pub text: String,
}

/// The kinds of traced event. A message is known by its sender and that sender's `number`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Traced {
    Sent {
        to: AgentId,
        number: u64,
        bytes: u32,
    },
    Received {
        from: AgentId,
        number: u64,
    },
    /// A timer, or a message from another part of the node.
    Timer,
    /// A fault lost the message as it was sent.
    Lost {
        to: AgentId,
    },
    /// The message was corrupted or refused, or the node was down.
    Dropped {
        from: AgentId,
    },
    Busy {
        activity: Activity,
        from: Time,
        until: Time,
    },
    Crashed,
    Restarted,
}

/// The start of `value`'s `Debug` form, without formatting the rest of a large message.
pub(crate) fn abbreviate(value: &dyn fmt::Debug) -> String {
    struct Short(String);
    impl Write for Short {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() < 160 { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut short = Short(String::new());
    if write!(short, "{value:?}").is_err() {
        short.0.push('…');
    }
    short.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_spans_keep_their_busy_time() {
        let (mut timeline, busy) = (Timeline::default(), Time::from_micros(1));
        for from in (0..20_000).map(Time::from_millis) {
            let (agent, activity) = (AgentId(0), Activity::Sending);
            timeline.add_span(Span { agent, activity, from, until: from + busy, busy });
        }
        assert!(timeline.spans.len() < Timeline::MOST_SPANS);
        assert_eq!(timeline.spans.iter().map(|span| span.busy.nanos()).sum::<u64>(), 20_000_000);
    }
}
