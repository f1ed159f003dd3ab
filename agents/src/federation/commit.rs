//! What the federation puts on the ledger, when the scenario has one.

use edgetwin_learn::nn::Weights;

use super::Global;
use super::file::{digest_of, model_digest};
use super::messages::Aggregate;
use super::task::Task;
use crate::ledger::{Digest, Transaction};

pub fn of_model(model: &Global, task: &Task) -> Transaction {
    let digest = Digest(model_digest(&Weights::of(&*task.model, &model.parameters)));
    Transaction::GlobalModel { version: model.version, digest }
}

/// `None` if there is nothing in it.
pub fn of_aggregate(aggregate: &Aggregate, task: &Task) -> Option<Transaction> {
    Some(Transaction::Aggregate {
        version: aggregate.version,
        digest: Digest(digest_of([&aggregate.sum.as_ref()?.get().values[..]])),
        samples: aggregate.receipts.iter().map(|receipt| u64::from(receipt.samples)).sum(),
        epochs: task.training.epochs as u64,
        batch: task.training.batch as u64,
        learning_rate: task.training.learning_rate,
    })
}
