//! The knowledge base's fusion, as a job.

use edgetwin_learn::nn::Model;
use edgetwin_learn::rl::Policy;
use edgetwin_learn::rl::fusion::Fusion;
use edgetwin_runtime::{Fixed, Job, Shared, Stream};
use edgetwin_world::arena::{ACTIONS, OBSERVATIONS, Robot};
use serde::{Deserialize, Serialize};

use super::settings::FusionSettings;
use super::setup::Setup;

/// The making of the next shared model from the current one and new uploads.
#[derive(Serialize, Deserialize)]
pub(super) struct Distil {
    pub setup: Fixed<Setup>,
    pub shared: Option<Shared<Policy>>,
    pub uploads: Vec<Shared<Policy>>,
    pub rng: Stream,
}

impl Distil {
    fn teachers(&self) -> impl Iterator<Item = &Policy> {
        self.shared.iter().chain(&self.uploads).map(|policy| &**policy)
    }

    /// The multiply-adds of labelling each observation once, and of training on it in each epoch.
    pub fn operations(&self) -> f64 {
        let FusionSettings { observations, epochs, .. } = self.setup.settings.fusion;
        let labelling: u64 = self.teachers().map(|teacher| teacher.scorer.operations()).sum();
        let student = self.setup.shared.operations();
        observations as f64 * (labelling as f64 + 3.0 * epochs as f64 * student as f64)
    }
}

impl Job for Distil {
    type Output = Shared<Policy>;

    fn run(&self) -> Shared<Policy> {
        let FusionSettings { temperature, observations, epochs, learning_rate, .. } =
            self.setup.settings.fusion;
        let rng = &mut self.rng.clone();
        let mut generated = vec![0.0; observations * OBSERVATIONS];
        generated
            .chunks_mut(OBSERVATIONS)
            .for_each(|observation| Robot::anywhere(rng).observe(observation));
        let mut student = self
            .shared
            .as_deref()
            .cloned()
            .unwrap_or_else(|| Policy::fresh(self.setup.shared.clone().into(), rng));
        let fusion = Fusion { actions: ACTIONS, temperature, epochs, learning_rate };
        fusion.fuse(&self.teachers().collect::<Vec<_>>(), &generated, &mut student, rng);
        Shared::new(student)
    }
}
