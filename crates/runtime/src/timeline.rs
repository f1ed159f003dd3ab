//! The record of who was busy when.

use std::ops::Range;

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
    /// The spans. Those that begin in the same tick of the timeline's resolution may be joined.
    pub spans: Vec<Span>,
    /// When nodes had switched themselves off, as with a flat battery: the first few thousand
    /// times, and each that is for good.
    pub outages: Vec<(AgentId, Range<Time>)>,
    /// The marks, or an even sample of them over the whole run.
    pub marks: Vec<Mark>,
    /// How many marks were made.
    pub marked: usize,
    /// The length of a tick. It doubles whenever there are too many spans.
    resolution: Time,
}

impl Timeline {
    /// The timeline shows this many nodes of each group.
    pub const LANES: usize = 24;
    const MOST_SPANS: usize = 32_768;
    const MOST_OUTAGES: usize = 8_192;
    const MOST_MARKS: usize = 1_024;

    pub(crate) fn add_span(&mut self, span: Span) {
        // A radio's carrier changes its power all the time, and each change ends a span.
        let leads_into = |last: &&mut Span| {
            last.agent == span.agent
                && last.activity == span.activity
                && last.until == span.from
                && last.busy == last.until - last.from
        };
        if let Some(last) = self.spans.iter_mut().rev().take(Self::LANES).find(leads_into) {
            last.until = span.until;
            last.busy += span.busy;
            return;
        }
        self.spans.push(span);
        if self.spans.len() < Self::MOST_SPANS {
            return;
        }
        self.spans.sort_by_key(|span| (span.agent, span.activity as u8, span.from));
        loop {
            // Joining by ticks, and not by gaps, keeps steady work from becoming one span that
            // hides every change of pace.
            let tick = self.resolution.nanos().max(1);
            let place = |span: &Span| (span.agent, span.activity, span.from.nanos() / tick);
            self.spans.dedup_by(|next, last| {
                let joins = place(next) == place(last);
                if joins {
                    last.until = last.until.max(next.until);
                    last.busy += next.busy;
                }
                joins
            });
            if self.spans.len() <= Self::MOST_SPANS / 2 || self.resolution == Time::NEVER {
                return;
            }
            self.resolution = (self.resolution + self.resolution).max(Time::from_micros(1));
        }
    }

    pub(crate) fn add_outage(&mut self, agent: AgentId, off: Range<Time>) {
        if self.outages.len() < Self::MOST_OUTAGES || off.end == Time::NEVER {
            self.outages.push((agent, off));
        }
    }

    pub(crate) fn add_mark(&mut self, at: Time, agent: AgentId, label: &str) {
        let stride = (self.marked + 1).div_ceil(Self::MOST_MARKS).next_power_of_two();
        if self.marked.is_multiple_of(stride) {
            if self.marks.len() == Self::MOST_MARKS {
                self.marks = self.marks.drain(..).step_by(2).collect();
            }
            self.marks.push(Mark { at, agent, label: label.to_owned() });
        }
        self.marked += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_spans_keep_their_busy_time_and_a_change_of_pace() {
        let mut timeline = Timeline::default();
        for millis in 0..100_000 {
            let from = Time::from_millis(millis);
            let busy = Time::from_micros(if millis < 50_000 { 100 } else { 900 });
            let activity = Activity::Sending;
            timeline.add_span(Span { agent: AgentId(0), activity, from, until: from + busy, busy });
        }
        assert!(timeline.spans.len() < Timeline::MOST_SPANS);
        let busy_s = |seconds: Range<f64>| {
            let within = timeline.spans.iter().filter(|span| seconds.contains(&span.from.secs()));
            within.map(|span| span.busy.secs()).sum::<f64>()
        };
        assert!((busy_s(0.0..100.0) - 50.0).abs() < 1e-6);
        assert!((busy_s(0.0..50.0) - 5.0).abs() < 0.01);
    }

    #[test]
    fn marks_are_kept_evenly_over_the_whole_run() {
        let mut timeline = Timeline::default();
        (0..5_000).for_each(|at| timeline.add_mark(Time::from_nanos(at), AgentId(0), ""));
        assert_eq!(timeline.marked, 5_000);
        assert!(timeline.marks.iter().map(|mark| mark.at.nanos()).eq((0..5_000).step_by(8)));
    }
}
