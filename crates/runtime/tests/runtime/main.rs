//! The runtime's promises, each told as a small story.

mod energy;
mod faults;
mod jobs;
mod links;
mod repeatability;
mod stage;
mod stopping;
