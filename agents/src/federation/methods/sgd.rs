//! Local training just as the scenario sets it.

use edgetwin_runtime::Stream;

use crate::federation::strategy::{Trainer, Update, Work};

pub struct LocalSgd;

impl Trainer for LocalSgd {
    type State = ();

    fn train(&self, _: &mut (), work: Work, rng: &mut Stream) -> Update {
        work.train(rng)
    }

    fn template(&self, parameters: usize) -> Option<Update> {
        Some(Update::new(vec![0.0; parameters]))
    }
}
