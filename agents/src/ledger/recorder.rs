//! The monitor that gathers what the ledger's report needs.

use std::collections::BTreeMap;

use edgetwin_runtime::{AgentId, Monitor, Time, Violation};
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::invariants::Fact;
use super::pbft::Event;

#[derive(Default, Serialize, Deserialize)]
pub struct Recorder {
    /// `None` when no files are kept.
    pub chain: Option<Chain>,
    blocks: u64,
    messages: u64,
    /// Of those, the messages for each slot that is not executed yet.
    in_flight: BTreeMap<u64, u64>,
    /// When each replica entered which view.
    pub views: BTreeMap<AgentId, Vec<(Time, u64)>>,
}

impl Recorder {
    pub fn new(keeps_chain: bool) -> Self {
        Self { chain: keeps_chain.then(Chain::default), ..Self::default() }
    }

    /// The messages between replicas for each block, without those for blocks still in flight.
    pub fn messages_per_block(&self) -> Option<f64> {
        let messages = self.messages - self.in_flight.values().sum::<u64>();
        (self.blocks > 0).then(|| messages as f64 / self.blocks as f64)
    }
}

impl Monitor for Recorder {
    type Fact = Fact;

    fn observe(&mut self, at: Time, agent: AgentId, fact: &Fact) -> Result<(), Violation> {
        match fact {
            &Fact::Sent { slot, messages } => {
                self.messages += u64::from(messages);
                if slot > self.blocks {
                    *self.in_flight.entry(slot).or_default() += u64::from(messages);
                }
            }
            Fact::Replica { event: Event::Executed { block, skipped, .. }, .. }
                if block.certificate.claim.sequence == self.blocks + 1 =>
            {
                self.blocks += 1;
                self.in_flight.remove(&self.blocks);
                self.chain.iter_mut().for_each(|chain| chain.push(block, skipped));
            }
            &Fact::Replica { event: Event::EnteredView(view), .. } => {
                self.views.entry(agent).or_default().push((at, view));
            }
            _ => {}
        }
        Ok(())
    }
}
