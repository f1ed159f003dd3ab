//! The central critic, trained on TD(lambda) targets.

use rand_pcg::Pcg64Mcg;

use super::Coma;
use super::experience::{Choice, Experience};
use crate::nn::{self};
use crate::rl::Learner;

pub(super) struct Critic {
    pub learner: Learner,
}

impl Critic {
    pub fn new(
        inputs: usize,
        actions: usize,
        coma: &Coma,
        rng: &mut Pcg64Mcg,
    ) -> Result<Self, nn::Error> {
        Ok(Self { learner: coma.learner(inputs, actions, coma.critic_learning_rate, rng)? })
    }

    /// Takes a step towards the targets, and returns the values of the experience's rows before it.
    pub fn learn(&mut self, experience: &Experience, coma: &Coma) -> Vec<f32> {
        let values = self.learner.forward(&experience.rows).to_vec();
        let actions = self.learner.outputs();
        self.learner.step(&mut errors(experience, &values, actions, coma));
        values
    }
}

/// The gradient of half the squared TD(lambda) error per step, with respect to `values`.
///
/// `G(t) = r(t) + γ ((1 - λ) Q(t+1) + λ G(t+1))`. An episode is cut off, not ended, so its last
/// step has no target and only lends its value to the one before.
fn errors(experience: &Experience, values: &[f32], actions: usize, coma: &Coma) -> Vec<f32> {
    let mut errors = vec![0.0; values.len()];
    let taken = |choice: &Choice| choice.row * actions + usize::from(choice.action);
    for episode in experience.steps.chunks(coma.episode_steps) {
        let mut ahead = None;
        for step in episode.iter().rev() {
            // Every agent's row estimates the same joint action's value.
            let views = &experience.views[step.views.clone()];
            let value =
                views.iter().map(|view| values[taken(view)]).sum::<f32>() / views.len() as f32;
            let target = ahead.map(|ahead| step.reward + coma.discount * ahead);
            if let Some(target) = target {
                for view in views {
                    errors[taken(view)] +=
                        (values[taken(view)] - target) / experience.steps.len() as f32;
                }
            }
            ahead = Some(value + coma.lambda * (target.unwrap_or(value) - value));
        }
    }
    errors
}

#[cfg(test)]
mod tests {
    use super::super::experience::Step;
    use super::*;

    #[test]
    fn targets_of_two_agents_over_three_steps_shift_along_time() {
        // Agent 0 always takes action 0 and agent 1 action 1; step t has rows 2t and 2t + 1.
        let views = (0..6).map(|row| Choice {
            agent: row % 2,
            observation: 0,
            row,
            action: (row % 2) as u8,
        });
        let steps = [1.0, 2.0, 99.0].into_iter().enumerate();
        let experience = Experience {
            views: views.collect(),
            steps: steps.map(|(t, reward)| Step { reward, views: 2 * t..2 * t + 2 }).collect(),
            ..Experience::default()
        };
        let values = [1.0, 0.0, 0.0, 3.0, 3.0, 0.0, 0.0, 5.0, 10.0, 0.0, 0.0, 14.0];
        let coma = Coma { discount: 0.5, lambda: 0.5, episode_steps: 3, ..Coma::default() };
        // Q = 2, 4, 12. G(1) = 2 + 12/2 = 8, and G(0) = 1 + (4/2 + 8/2)/2 = 4.
        let by_hand =
            [1.0 - 4.0, 0.0, 0.0, 3.0 - 4.0, 3.0 - 8.0, 0.0, 0.0, 5.0 - 8.0, 0.0, 0.0, 0.0, 0.0];
        assert_eq!(errors(&experience, &values, 2, &coma), by_hand.map(|error: f32| error / 3.0));
    }
}
