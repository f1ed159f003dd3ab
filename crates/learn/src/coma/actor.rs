//! One agent's policy network, kept as a table over its observations.

use rand_pcg::Pcg64Mcg;

use super::Coma;
use crate::nn::{self, vector};
use crate::rl::Learner;

pub(super) struct Actor {
    pub learner: Learner,
    /// A row of inputs for each observation.
    features: Vec<f32>,
    /// A row of probabilities for each observation.
    policy: Vec<f32>,
    /// The critic's values of each action, summed over the visits to each observation.
    values: Vec<f32>,
    visits: Vec<f32>,
}

impl Actor {
    pub fn new(
        observations: &[Vec<f32>],
        actions: usize,
        coma: &Coma,
        rng: &mut Pcg64Mcg,
    ) -> Result<Self, nn::Error> {
        let inputs = observations[0].len();
        let mut actor = Self {
            learner: coma.learner(inputs, actions, coma.actor_learning_rate, rng)?,
            features: observations.concat(),
            policy: vec![0.0; observations.len() * actions],
            values: vec![0.0; observations.len() * actions],
            visits: vec![0.0; observations.len()],
        };
        actor.tabulate();
        Ok(actor)
    }

    pub fn into_policy(self) -> Vec<f32> {
        self.policy
    }

    pub fn act(&self, observation: usize, rng: &mut Pcg64Mcg) -> u8 {
        let actions = self.learner.outputs();
        vector::draw(&self.policy[observation * actions..][..actions], rng) as u8
    }

    /// Notes what each action would have been worth at one visit, with the others' actions fixed.
    pub fn credit(&mut self, observation: usize, values: &[f32]) {
        self.visits[observation] += 1.0;
        let sums = &mut self.values[observation * values.len()..];
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }

    /// Takes a step up the policy gradient of all that was credited over `steps` steps.
    ///
    /// The gradient `A(a) ∇ ln π(a)` is averaged over the agent's own action, not sampled. For a
    /// softmax that leaves `π(a) A(a)` on the logit of `a`; the entropy bonus takes `ln π(a)` off
    /// each value.
    pub fn learn(&mut self, entropy: f32, steps: usize) {
        let actions = self.learner.outputs();
        let rows = self.values.chunks_mut(actions).zip(self.policy.chunks(actions));
        for ((values, policy), visits) in rows.zip(&self.visits) {
            for (value, p) in values.iter_mut().zip(policy) {
                *value -= entropy * visits * p.max(f32::MIN_POSITIVE).ln();
            }
            into_advantages(values, policy);
            values
                .iter_mut()
                .zip(policy)
                .for_each(|(advantage, p)| *advantage *= -p / steps as f32);
        }
        self.learner.step(&mut self.values);
        self.values.fill(0.0);
        self.visits.fill(0.0);
        self.tabulate();
    }

    fn tabulate(&mut self) {
        self.policy.copy_from_slice(self.learner.forward(&self.features));
        for row in self.policy.chunks_mut(self.learner.outputs()) {
            vector::softmax(row);
        }
    }
}

/// The counterfactual advantage: `A(a) = Q(a) - Σ π(b) Q(b)`.
fn into_advantages(values: &mut [f32], policy: &[f32]) {
    let baseline = vector::dot(values, policy);
    values.iter_mut().for_each(|value| *value -= baseline);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn policy_weighted_advantages_sum_to_zero() {
        let mut values = [2.0, 6.0];
        let policy = [0.25, 0.75];
        into_advantages(&mut values, &policy);
        assert_eq!(values, [-3.0, 1.0]);
        assert_eq!(vector::dot(&values, &policy), 0.0);
    }
}
