//! What can be put on the ledger.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// Something to be committed. The ledger adds who submitted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transaction {
    /// An edge server's aggregate of its devices' updates.
    Aggregate {
        /// The version of the model that they were trained from.
        version: u64,
        /// The digest of their sum.
        digest: Digest,
        /// The rows that they were trained on, in all.
        samples: u64,
        /// Each device's passes over its rows.
        epochs: u64,
        /// The rows in one step of training.
        batch: u64,
        /// The size of that step.
        learning_rate: f64,
    },
    /// A global model, which takes effect once it is committed.
    GlobalModel {
        /// Its number, from 1.
        version: u64,
        /// Its [`model_digest`](crate::federation::model_digest).
        digest: Digest,
    },
    /// The state of an edge server's digital twins.
    TwinState {
        /// Counts the states that this server has submitted, from 1.
        period: u64,
        /// The digest of all its twins.
        digest: Digest,
    },
    /// The robots' shared model, which is published once it is committed.
    Knowledge {
        /// Its number, from 1.
        version: u64,
        /// Its [`model_digest`](crate::federation::model_digest).
        digest: Digest,
    },
    /// A server holds a device to be an intruder.
    Alert {
        /// The N of `device.N`.
        device: u32,
        /// The digest of the flows that convinced the server.
        evidence: Digest,
    },
    /// A device's own server has shut it out.
    Quarantine {
        /// The N of `device.N`.
        device: u32,
    },
    /// Anything else that a family wants on record.
    Record {
        /// What kind of thing it is.
        name: String,
        /// Which one of that kind.
        number: u64,
        /// The digest of its contents.
        digest: Digest,
    },
    /// Filler from a `client.N` agent.
    Note {
        /// Which of the client's concurrent streams of transactions it is in.
        lane: u32,
        /// Its number among all of that client's transactions.
        number: u64,
    },
    /// Filler that `client.0` subscribes to.
    Milestone {
        /// As in a note.
        lane: u32,
        /// As in a note.
        number: u64,
    },
}

/// The kinds of [`Transaction`], by which a part [subscribes](super::subscribe).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// [`Transaction::Aggregate`].
    Aggregate,
    /// [`Transaction::GlobalModel`].
    GlobalModel,
    /// [`Transaction::TwinState`].
    TwinState,
    /// [`Transaction::Knowledge`].
    Knowledge,
    /// [`Transaction::Alert`].
    Alert,
    /// [`Transaction::Quarantine`].
    Quarantine,
    /// [`Transaction::Record`].
    Record,
    /// [`Transaction::Note`].
    Note,
    /// [`Transaction::Milestone`].
    Milestone,
}

impl Transaction {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Aggregate { .. } => Kind::Aggregate,
            Self::GlobalModel { .. } => Kind::GlobalModel,
            Self::TwinState { .. } => Kind::TwinState,
            Self::Knowledge { .. } => Kind::Knowledge,
            Self::Alert { .. } => Kind::Alert,
            Self::Quarantine { .. } => Kind::Quarantine,
            Self::Record { .. } => Kind::Record,
            Self::Note { .. } => Kind::Note,
            Self::Milestone { .. } => Kind::Milestone,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
