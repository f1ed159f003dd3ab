//! Buffered mode's store of updates for a robust rule, at the cloud or at an edge server.

use std::collections::BTreeMap;

use edgetwin_runtime::{Deferred, Fixed, Scope};
use serde::{Deserialize, Serialize};

use super::messages::{Ticket, Update};
use super::metrics::{MISSED, SUPERSEDED};
use super::plan::Receipt;
use super::setup::Setup;
use super::sum::{Sum, Term};
use super::{Global, merge};

/// Holds one update for each device, so that a fast attacker cannot outvote the rest.
#[derive(Default, Serialize, Deserialize)]
pub struct Buffer {
    updates: BTreeMap<u32, Update>,
    /// The latest ticket taken from each device.
    latest: BTreeMap<u32, Ticket>,
}

/// A full buffer, combined.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    /// Each update's ticket and receipt, and the version that it was trained from.
    pub updates: Vec<(Ticket, Receipt, u64)>,
    pub sum: Deferred<Sum>,
}

impl Buffer {
    /// Words for what it lacks, unless it is empty.
    pub fn waiting_for(&self, setup: &Setup) -> Option<String> {
        let rule = setup.defence.as_ref().filter(|_| !self.updates.is_empty())?.name;
        let (needed, held) = (setup.settings.buffer, self.updates.len());
        Some(format!(
            "updates from {needed} different devices to fill the buffer of `{rule}`, which has {held}"
        ))
    }

    /// Takes an update, and gives a batch if that fills the buffer. `model` is the newest known here.
    pub fn add(
        &mut self,
        update: Update,
        model: &Global,
        setup: &Fixed<Setup>,
        cx: &mut Scope,
    ) -> Option<Batch> {
        let (settings, device) = (&setup.settings, update.receipt.device);
        let staleness = |update: &Update| model.version.saturating_sub(update.version);
        let latest = self.latest.entry(device).or_default();
        if update.ticket <= *latest {
            return None;
        }
        *latest = update.ticket;
        if settings.is_too_stale(staleness(&update)) {
            cx.record(MISSED, 1.0);
        } else if self.updates.insert(device, update).is_some() {
            cx.record(SUPERSEDED, 1.0);
        }
        if self.updates.len() < settings.buffer {
            return None;
        }
        let (updates, terms) = (std::mem::take(&mut self.updates).into_values())
            .map(|update| {
                let weight = merge::weight(settings, staleness(&update));
                let Update { ticket, version, receipt, delta } = update;
                ((ticket, receipt, version), Term { delta, device: receipt.device, weight })
            })
            .unzip();
        Some(Batch { updates, sum: cx.compute(Sum::of(terms, &model.parameters, setup)) })
    }
}
