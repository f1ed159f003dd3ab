//! The arithmetic of federated learning: what happens to a delta between a device and the model.
//!
//! A *delta* is a device's model after local training, less the model that it started from.

mod accountant;
mod attack;
mod compression;
mod coordinate;
mod distances;
mod krum;
mod packed;
mod privacy;
mod rule;
mod server;
mod staleness;

pub use accountant::Accountant;
pub use attack::Attack;
pub use compression::Compression;
pub use coordinate::{Median, TrimmedMean};
pub use krum::{Bulyan, Krum, MultiKrum};
pub use packed::Packed;
pub use privacy::Mechanism;
pub use rule::{Mean, Rule, Update, is_plausible};
pub use server::{ServerKind, ServerOptimiser};
pub use staleness::Discount;
