//! Models, data sets and learning rules, with no knowledge of actors or time.

#![deny(unsafe_code)]
#![warn(missing_docs)]

pub mod aggregate;
pub mod coma;
pub mod data;
pub mod metrics;
pub mod nn;
pub mod rl;
