//! The knowledge base's fusion, as a job.

use edgetwin_learn::nn::Model;
use edgetwin_learn::rl::fusion::Fusion;
use edgetwin_learn::rl::{Environment, Episode, Policy};
use edgetwin_runtime::{Fixed, Job, Shared, Stream};
use edgetwin_world::arena::Robot;
use rand::RngExt;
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

    /// What robots might see: in random arenas, or by random actions in each of the user's environments.
    fn observations(&self, count: usize, rng: &mut Stream) -> Vec<f32> {
        let environments = &self.setup.arenas;
        let width = environments[0].observations();
        let mut generated = vec![0.0; count * width];
        if self.setup.settings.environments.is_empty() {
            generated.chunks_mut(width).for_each(|seen| Robot::anywhere(rng).observe(seen));
            return generated;
        }
        let shares = generated.chunks_mut(count.div_ceil(environments.len()) * width);
        for (share, environment) in shares.zip(environments.iter().map(|fixed| &**fixed)) {
            let mut episode = Episode::new(environment, rng);
            for seen in share.chunks_mut(width) {
                environment.observe(&episode.state, seen);
                let action = rng.random_range(0..environment.actions());
                if episode.step(environment, action, rng).end.is_some() {
                    episode = Episode::new(environment, rng);
                }
            }
        }
        generated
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
        let generated = self.observations(observations, rng);
        let mut student = self
            .shared
            .as_deref()
            .cloned()
            .unwrap_or_else(|| Policy::fresh(self.setup.shared.clone().into(), rng));
        let actions = self.setup.arenas[0].actions();
        let fusion = Fusion { actions, temperature, epochs, learning_rate };
        fusion.fuse(&self.teachers().collect::<Vec<_>>(), &generated, &mut student, rng);
        Shared::new(student)
    }
}
