//! How other families use the ledger: through a client part that it puts on their own nodes.

use edgetwin_runtime::{Addresses, Agent, AgentId, Group, Scope};
use serde::{Deserialize, Serialize};

use super::Settings;
use super::client::{Client, Submit, Subscription};
use super::digest::Digest;
use super::invariants::Fact;
use super::transaction::{Kind, Transaction};
use crate::scenario::Stage;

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
