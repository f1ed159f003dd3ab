//! What the federation puts on the ledger, when the scenario has one.

use super::Global;
use super::file::{digest_of, model_digest};
use super::fold::Folded;
use super::task::Task;
use crate::ledger::{Digest, Transaction};

pub fn of_model(model: &Global, task: &Task) -> Transaction {
    let digest = Digest(model_digest(&task.model.weights(&model.parameters)));
    Transaction::GlobalModel { version: model.version, digest }
}

/// An edge server's sum of updates that were trained from `version`.
pub fn of_aggregate(version: u64, folded: &Folded, task: &Task) -> Transaction {
    let training = &task.training;
    Transaction::Aggregate {
        version,
        digest: Digest(digest_of([&folded.sum.delta[..]])),
        samples: folded.outcomes.iter().map(|outcome| u64::from(outcome.samples)).sum(),
        epochs: training.common_epochs().unwrap_or(0).into(),
        batch: training.batch as u64,
        learning_rate: training.learning_rate,
    }
}
