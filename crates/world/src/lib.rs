//! Physical models as plain functions and state, with no knowledge of actors or learning.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod allocation;
pub mod arena;
pub mod cartpole;
pub mod mobility;
pub mod radio;
pub mod signal;
pub mod slotted;
pub mod traffic;
