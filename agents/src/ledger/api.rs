//! How other families use the ledger: through a client part that it puts on their own nodes.

use std::fmt;

use edgetwin_runtime::{Addresses, Agent, AgentId, Group, Scope};
use serde::{Deserialize, Serialize};

use super::Settings;
use super::client::{Client, Submit, Subscription};
use super::digest::Digest;
use super::judge::Fact;
use crate::scenario::Stage;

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

/// A transaction that f+1 replicas have said is committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Committed {
    /// The height of its block.
    pub height: u64,
    /// The node that signed it.
    pub submitter: AgentId,
    /// The transaction.
    pub transaction: Transaction,
}

/// The groups that use the ledger, with what each subscribes to.
#[derive(Default)]
pub(super) struct Users(pub Vec<(Group, Vec<Subscription>)>);

impl Users {
    fn of(&mut self, group: Group) -> &mut Vec<Subscription> {
        let place = self.0.iter().position(|user| user.0 == group).unwrap_or_else(|| {
            self.0.push((group, Vec::new()));
            self.0.len() - 1
        });
        &mut self.0[place].1
    }
}

/// The way from the nodes of one group to the ledger.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Connection {
    clients: Addresses<Submit>,
    replies: Option<Addresses<Committed>>,
}

impl Connection {
    /// Connects part `A` of `group`, which is told when each of its transactions is committed.
    /// `None` if the scenario has no ledger.
    pub fn new<A: Agent<Message: From<Committed>>>(
        stage: &mut Stage,
        group: Group,
    ) -> Option<Self> {
        let Connection { clients, .. } = Self::without_replies(stage, group)?;
        Some(Connection { clients, replies: Some(stage.cast.port::<A, Committed>(group)) })
    }

    /// The same for parts that need not hear of their commits.
    pub fn without_replies(stage: &mut Stage, group: Group) -> Option<Self> {
        stage.scenario.section::<Settings>()?;
        stage.entry::<Users>().of(group);
        Some(Connection { clients: stage.cast.port::<Client, Submit>(group), replies: None })
    }

    /// Commits a transaction in the name of this node, which must be of the connected group.
    ///
    /// It is retried until it is committed, exactly once; any number may be open, and they may
    /// commit in any order. A crash of the node forgets the open ones, which may still commit, so
    /// one that is submitted again after a restart can be on the ledger twice.
    pub fn submit(self, transaction: Transaction, cx: &mut Scope) {
        let reply = self.replies.map(|replies| replies.at(cx.index()));
        cx.send(self.clients.at(cx.index()), Submit { transaction, reply });
    }
}

/// Has each of `subscribers` told of every committed transaction of this kind, if there is a ledger.
///
/// They are told once each and in the ledger's order, whatever is lost on the way. After a
/// restart they are told again from the beginning.
pub fn subscribe(stage: &mut Stage, kind: Kind, subscribers: Addresses<Committed>) {
    subscribe_first(stage, kind, subscribers, subscribers.count());
}

pub(super) fn subscribe_first(
    stage: &mut Stage,
    kind: Kind,
    parts: Addresses<Committed>,
    count: usize,
) {
    stage.entry::<Users>().of(parts.group()).push(Subscription { kind, parts, count });
}

/// States that this node now acts on `transaction`, a global model or knowledge. The run fails
/// with the invariant `committed before use` unless the ledger holds it.
pub(crate) fn rely_on(transaction: &Transaction, cx: &mut Scope) {
    cx.fact(Fact::InUse(transaction.kind(), Digest::of_value(transaction)));
}
