//! Federated learning by messages between devices, edge servers and the cloud.
//!
//! The cloud owns the model's version, the buffer and the choice of participants. Edge servers pass
//! models down; going up, they sum a synchronous round's updates and forward asynchronous ones. A
//! robust rule needs updates whole, so they are kept wherever it runs, and forwarded until there.

mod buffer;
mod build;
mod cloud;
mod colluder;
mod commit;
mod defence;
mod device;
mod edge;
mod evaluation;
pub(crate) mod file;
mod finish;
mod invariants;
mod memory;
mod merge;
mod messages;
mod metrics;
mod model;
pub(crate) mod plan;
mod privacy;
mod rounds;
mod selection;
mod settings;
mod setup;
mod soundness;
mod sum;
pub(crate) mod task;
mod training;

pub use defence::NamedRule;
use edgetwin_runtime::{Address, Shared};
pub use file::model_digest;
pub use model::CustomModel;
use model::ModelSettings;
pub use rounds::rounds_csv;
use serde::{Deserialize, Serialize};
pub(crate) use settings::{Mode, Settings};

use crate::scenario::{Family, Section};

/// This family's registration.
pub(crate) const FAMILY: Family = Family {
    name: NAME,
    sections: &[Section::of::<Settings>(NAME)],
    needs: &["task", "fleet"],
    metrics: metrics::ALL,
    build: build::build,
};

const NAME: &str = "federation";

/// One version of the global model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Global {
    /// How many models came before it.
    pub version: u64,
    /// Its parameters.
    pub parameters: Shared<Vec<f32>>,
}

/// Parts that want each global model as it takes effect, and the current one when the cloud
/// starts. Families add themselves with [`Stage::entry`](crate::scenario::Stage::entry).
#[derive(Clone, Default)]
pub struct Subscribers(pub Vec<Address<Global>>);
