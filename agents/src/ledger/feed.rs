//! A subscriber's reading of the feed: each entry once, in order, on the word of f+1 replicas.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::pbft::{Entry, NOTICE_ENTRIES, Notice};

#[derive(Default, Serialize, Deserialize)]
pub struct Feed {
    position: u64,
    /// Entries from `position` on, a bounded distance ahead.
    heard: BTreeMap<u64, Heard>,
}

#[derive(Default, Serialize, Deserialize)]
struct Heard {
    by: BTreeMap<u32, Digest>,
    agreed: Option<Entry>,
}

impl Feed {
    /// How many entries have been read.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn hear(&mut self, replica: u32, notice: Notice, witnesses: usize) {
        let wanted = self.position..self.position + 2 * NOTICE_ENTRIES;
        for (position, entry) in
            (notice.from..u64::MAX).zip(notice.entries).filter(|(at, _)| wanted.contains(at))
        {
            let heard = self.heard.entry(position).or_default();
            let digest = entry.digest();
            heard.by.insert(replica, digest);
            if heard.by.values().filter(|other| **other == digest).count() >= witnesses {
                heard.agreed = Some(entry);
            }
        }
    }

    /// The next entry and its position, once it is agreed.
    pub fn next_agreed(&mut self) -> Option<(u64, Entry)> {
        let entry = self.heard.get_mut(&self.position)?.agreed.take()?;
        self.heard.remove(&self.position);
        self.position += 1;
        Some((self.position - 1, entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::transaction::Transaction;

    #[test]
    fn an_entry_needs_two_replicas_that_agree_and_waits_for_those_before_it() {
        let notice = |from, height| Notice {
            from,
            entries: vec![Entry {
                height,
                client: 0,
                transaction: Transaction::Note { lane: 0, number: 0 },
            }],
        };
        let mut feed = Feed::default();
        for (replica, from, height) in [(0, 1, 8), (1, 1, 8), (0, 0, 7), (0, 0, 7), (3, 0, 9)] {
            feed.hear(replica, notice(from, height), 2);
            assert!(feed.next_agreed().is_none());
        }
        feed.hear(2, notice(0, 7), 2);
        let read: Vec<_> = std::iter::from_fn(|| feed.next_agreed())
            .map(|(at, entry)| (at, entry.height))
            .collect();
        assert_eq!(read, [(0, 7), (1, 8)]);
    }
}
