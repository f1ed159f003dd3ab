//! A server's store of whole updates, for an aggregator that needs them together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::messages::Upload;
use super::setup::Setup;
use super::strategy::{Fate, Outcome};

/// Holds one update for each device, so that a fast attacker cannot outvote the rest.
#[derive(Default, Serialize, Deserialize)]
pub struct Buffer(BTreeMap<u32, Upload>);

impl Buffer {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes an update, and gives the outcome of the one that it replaces.
    pub fn add(&mut self, upload: Upload, version: u64) -> Option<Outcome> {
        let older = self.0.insert(upload.receipt.device, upload)?;
        Some(older.receipt.outcome(Fate::Superseded, version))
    }

    pub fn take(&mut self) -> Vec<Upload> {
        std::mem::take(&mut self.0).into_values().collect()
    }

    /// Words for what it lacks, unless it is empty.
    pub fn waiting_for(&self, setup: &Setup) -> Option<String> {
        let name = &setup.strategies.name;
        let needed = setup.strategies.schedule.updates_per_model();
        let held = Some(self.len()).filter(|&held| held > 0)?;
        Some(format!(
            "updates from {needed} different devices to fill the buffer of `{name}`, which has {held}"
        ))
    }
}
