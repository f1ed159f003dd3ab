//! FedBuff (Nguyen et al. 2022): devices never wait, and every few arrivals make a model.

use edgetwin_learn::aggregate::Discount;

use crate::federation::strategy::{Ask, Schedule, Standing};

pub struct Buffered {
    pub participants: usize,
    pub buffer: usize,
    pub discount: Discount,
}

impl Schedule for Buffered {
    type State = ();

    fn ask(&self, _: &mut (), standing: &Standing) -> Option<Ask> {
        standing.top_up(self.participants)
    }

    fn closes(&self, _: &mut (), standing: &Standing) -> bool {
        standing.gathered >= self.buffer.min(standing.remaining)
    }

    fn updates_per_model(&self) -> usize {
        self.buffer
    }

    fn weight(&self, _samples: u32) -> f32 {
        1.0
    }

    fn discount(&self, staleness: u64) -> f32 {
        self.discount.factor(staleness)
    }
}
