//! The replicated state: what executing the same blocks makes equal on every replica.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Request;
use crate::ledger::digest::Digest;
use crate::ledger::transaction::Transaction;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The number of blocks executed.
    pub height: u64,
    /// Links the digests of all their batches.
    pub head: Digest,
    /// The feed only grows, so a checkpoint need not copy it: its length and digest stand for it.
    pub feed_length: u64,
    pub feed_digest: Digest,
    clients: BTreeMap<u32, Executed>,
}

/// One client's row in the table of executed requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Executed {
    floor: u64,
    /// The number and block height of each executed request from the floor up.
    recent: Vec<(u64, u64)>,
}

/// A transaction in the feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub height: u64,
    pub client: u32,
    pub transaction: Transaction,
}

impl Entry {
    pub fn new(height: u64, request: &Request) -> Self {
        Self { height, client: request.client, transaction: request.transaction.clone() }
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value(self)
    }

    /// The feed's digest once this entry is added.
    pub fn extend(&self, feed: Digest) -> Digest {
        feed.then(self.digest())
    }
}

/// What has become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Open,
    ExecutedAt(u64),
    /// Its client has moved on: it was answered, or lost in a crash.
    Forgotten,
}

impl State {
    pub fn digest(&self) -> Digest {
        Digest::of_value(self)
    }

    pub fn fate(&self, request: &Request) -> Fate {
        let Some(row) = self.clients.get(&request.client) else { return Fate::Open };
        match row.recent.iter().find(|(number, _)| *number == request.number) {
            Some(&(_, height)) => Fate::ExecutedAt(height),
            None if request.number < row.floor => Fate::Forgotten,
            None => Fate::Open,
        }
    }

    /// Notes that the request is part of the block at the current height.
    pub fn note_executed(&mut self, request: &Request) {
        let row = self.clients.entry(request.client).or_default();
        row.floor = row.floor.max(request.floor);
        row.recent.retain(|(number, _)| *number >= row.floor);
        row.recent.push((request.number, self.height));
    }
}
