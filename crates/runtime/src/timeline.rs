//! The record of who was busy when.

use serde::{Deserialize, Serialize};

use crate::{AgentId, Time};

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
pub struct Span {
    /// The node.
    pub agent: AgentId,
    /// What it was doing.
    pub activity: Activity,
    /// When it began.
    pub from: Time,
    /// When it ended.
    pub until: Time,
    /// The time really spent, which is less than its length once it has been joined over gaps.
    pub busy: Time,
}

/// A moment worth showing, such as a view change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    /// When it was.
    pub at: Time,
    /// Who marked it.
    pub agent: AgentId,
    /// What happened.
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
