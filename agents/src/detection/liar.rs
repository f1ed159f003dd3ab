//! What a Byzantine edge server tries in order to have an honest device quarantined.

use std::collections::BTreeMap;

use edgetwin_runtime::Context;
use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};

use super::evidence::{Alert, Flow};
use super::server::{Server, ToServer};
use super::setup::Setup;
use crate::ledger::keys::Signed;

#[derive(Default, Serialize, Deserialize)]
pub struct Liar {
    /// Each device's first flagged flows, however far apart.
    hoards: BTreeMap<u32, Vec<Signed<Flow>>>,
}

impl Liar {
    pub fn meddle(&mut self, message: &ToServer, setup: &Setup, cx: &mut Context<Server>) {
        match message {
            ToServer::Flow(flow, _) => {
                let hoard = self.hoards.entry(flow.signer()).or_default();
                let is_flagged =
                    cx.disk().release.as_ref().is_some_and(|release| setup.flags(release, flow));
                if is_flagged && hoard.len() < setup.settings.evidence {
                    hoard.push(flow.clone());
                }
            }
            ToServer::Alert(alert) => setup.submit_alert(alert, cx),
            ToServer::Tick => self.frame(setup, cx),
            _ => {}
        }
    }

    /// Accuses one device to the other servers in four ways, and on the ledger as often as a
    /// quarantine takes.
    fn frame(&self, setup: &Setup, cx: &mut Context<Server>) {
        let hoards = self.hoards.iter().filter(|(_, hoard)| !hoard.is_empty());
        let Some((&device, picked)) = hoards.choose(&mut cx.rng("victim")) else { return };
        let sample = &picked[0];
        let needed = setup.settings.evidence;
        let repeated = vec![sample.clone(); needed];
        let renumber = |number| sample.forge(Flow { number, ..Flow::clone(sample) });
        let forged = (0..needed as u64).map(renumber).collect();
        let borrowed = self.hoards.values().max_by_key(|hoard| hoard.len()).unwrap_or(picked);
        for flows in [picked.clone(), repeated, forged, borrowed.clone()] {
            setup.tell_peers(&Alert { device, flows }, cx);
        }
        let alert = Alert { device, flows: picked.clone() };
        (0..=setup.liars).for_each(|_| setup.submit_alert(&alert, cx));
    }
}
