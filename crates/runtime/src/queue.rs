//! A host's pending events, filed by the window that they fall in.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::Time;
use crate::event::Event;

/// Events in no order, with the time of the first. With a host for each node, most batches hold one.
pub(crate) struct Batch {
    pub earliest: Time,
    pub events: SmallVec<[Event; 1]>,
    /// A guess at the work that they bring, in light events: a kilobyte of message counts as one more.
    pub weight: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Batch { earliest: Time::NEVER, events: SmallVec::new(), weight: 0 }
    }
}

impl Batch {
    #[inline]
    pub fn push(&mut self, event: Event) {
        self.earliest = self.earliest.min(event.at);
        self.weight += 1 + (event.parcel.bytes >> 10) as usize;
        self.events.push(event);
    }
}

pub(crate) struct Queue {
    window: Time,
    windows: BTreeMap<u64, Batch>,
    /// The time of the first event, kept here to spare a look into the map.
    earliest: Time,
}

impl Queue {
    pub fn new(window: Time) -> Self {
        Queue { window, windows: BTreeMap::new(), earliest: Time::NEVER }
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        if event.at != Time::NEVER {
            self.earliest = self.earliest.min(event.at);
            self.windows.entry(event.at.nanos() / self.window.nanos()).or_default().push(event);
        }
    }

    pub fn earliest(&self) -> Time {
        self.earliest
    }

    /// The weight of the first window.
    pub fn first_weight(&self) -> usize {
        self.windows.first_key_value().map_or(0, |(_, batch)| batch.weight)
    }

    /// Removes the events before `end`, which is no later than the end of the first window.
    pub fn take_before(&mut self, end: Time) -> Vec<Event> {
        let Some((_, first)) = (self.earliest < end).then(|| self.windows.pop_first()).flatten()
        else {
            return Vec::new();
        };
        self.earliest =
            self.windows.first_key_value().map_or(Time::NEVER, |(_, batch)| batch.earliest);
        let mut events = first.events.into_vec();
        if !end.nanos().is_multiple_of(self.window.nanos()) {
            events.extract_if(.., |event| event.at >= end).for_each(|event| self.push(event));
        }
        events
    }

    pub fn iter(&self) -> impl Iterator<Item = &Event> {
        self.windows.values().flat_map(|batch| &batch.events)
    }
}
