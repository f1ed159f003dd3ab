//! FedAsync (Xie et al. 2019): each device's model is mixed into the global one as it arrives.

use edgetwin_learn::aggregate::Discount;
use edgetwin_runtime::Scope;

use super::fedbuff::Buffered;
use crate::federation::strategy::{Aggregator, Ask, Contract, Guarantee, Schedule, Standing, Step};

/// A buffer of one.
pub struct OneByOne(Buffered);

impl OneByOne {
    pub fn new(participants: usize, discount: Discount) -> Self {
        OneByOne(Buffered { participants, buffer: 1, discount })
    }
}

impl Schedule for OneByOne {
    type State = ();

    fn ask(&self, state: &mut (), standing: &Standing) -> Option<Ask> {
        self.0.ask(state, standing)
    }

    fn closes(&self, state: &mut (), standing: &Standing) -> bool {
        self.0.closes(state, standing)
    }

    fn updates_per_model(&self) -> usize {
        1
    }

    fn weight(&self, samples: u32) -> f32 {
        self.0.weight(samples)
    }

    fn discount(&self, staleness: u64) -> f32 {
        self.0.discount(staleness)
    }

    fn contract(&self) -> Contract {
        self.0.contract().breaks(Guarantee::SeveralUpdates, "async mode applies each alone")
    }
}

/// x = (1 - a) x + a (base + delta), where a is `mixing` times the discount.
pub struct Mix {
    pub mixing: f32,
}

impl Aggregator for Mix {
    type State = ();

    fn next(&self, _: &mut (), step: Step, _: &mut Scope) -> Vec<f32> {
        let Step { model, base, sum, .. } = step;
        let share = self.mixing * (sum.discounted_weight / sum.weight) as f32;
        let rate = self.mixing / sum.weight as f32;
        let mut next = sum.delta;
        next.resize(model.len(), 0.0);
        for ((next, model), base) in next.iter_mut().zip(model).zip(base) {
            *next = (1.0 - share) * model + share * base + rate * *next;
        }
        next
    }

    fn contract(&self) -> Contract {
        Contract::new()
    }
}
