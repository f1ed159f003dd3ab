//! What the federation's agents state for its monitors.

use edgetwin_learn::nn::Evaluation;

use super::Global;
use super::messages::Ticket;
use super::strategy::Outcome;

pub enum Fact {
    /// The cloud has asked these devices, in order of their numbers. It says so only if the run
    /// keeps a table of updates.
    Asked { ticket: Ticket, version: u64, devices: Vec<u32> },
    /// This device poisons its answer to this request. Only the device itself knows.
    Poisoning(u32, Ticket),
    /// These updates will be part of no model.
    Dropped(Vec<Outcome>),
    /// A model made from these updates has taken effect.
    Applied(Global, Vec<Outcome>),
    /// These updates made a model that is not finite, so the cloud has given up.
    Overflowed(Vec<Outcome>),
    /// The cloud has scored this version on the test rows.
    Scored(u64, Evaluation),
}
