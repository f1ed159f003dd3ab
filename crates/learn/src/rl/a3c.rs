//! A worker's share of asynchronous advantage actor-critic (Mnih et al. 2016).
//!
//! The network has one output for each action's logit, and a last one for the state's value.

use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Environment, Episode, Scorer};
use crate::nn::vector::{clip, draw, entropy, softmax};
use crate::nn::{Optimiser, OptimiserKind, Scratch};

/// How A3C learns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// The most steps that a worker takes for one gradient (t_max).
    #[schemars(range(min = 1, max = 100_000))]
    pub rollout: usize,
    /// What a reward one step later is worth.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub discount: f32,
    /// The weight of the policy's entropy, which keeps it exploring.
    #[schemars(range(min = 0.0, max = 100.0))]
    pub entropy: f32,
    /// The step size of the shared RMSProp.
    #[schemars(range(min = 0.0, max = 10.0))]
    pub learning_rate: f32,
    /// The longest gradient that a worker sends.
    #[schemars(range(min = 1e-6, max = 1e9))]
    pub clip: f32,
    /// A factor on rewards, for learning only. Values of a few units are learned best.
    #[schemars(range(min = 1e-9, max = 1e9))]
    pub reward_scale: f32,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            rollout: 5,
            discount: 0.99,
            entropy: 0.01,
            learning_rate: 7e-4,
            clip: 40.0,
            reward_scale: 1.0,
        }
    }
}

/// What a worker learned from a few steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// The gradient of the loss by the weights.
    pub gradient: Vec<f32>,
    /// The steps taken.
    pub steps: u32,
    /// The episode's score, if it ended.
    pub score: Option<f32>,
}

/// A few consecutive steps.
pub(super) struct Trace {
    /// One for each step, and one for the state reached.
    pub observations: Vec<f32>,
    /// Each step's action and reward.
    pub steps: Vec<(usize, f32)>,
    pub terminal: bool,
}

impl Rule {
    /// The parameter server's optimiser.
    pub fn optimiser(&self, parameters: usize) -> Optimiser {
        Optimiser::new(OptimiserKind::RmsProp, self.learning_rate, parameters).with_epsilon(1e-5)
    }

    /// Acts until the roll-out or the episode ends, and begins a new episode in the second case.
    pub fn roll_out<E: Environment>(
        &self,
        environment: &E,
        episode: &mut Episode<E::State>,
        scorer: &Scorer,
        weights: &[f32],
        rng: &mut Pcg64Mcg,
    ) -> Rollout {
        let width = environment.observations();
        let mut observations = vec![0.0; (self.rollout + 1) * width];
        let mut steps = Vec::with_capacity(self.rollout);
        let mut scores = Vec::new();
        let mut terminal = false;
        let mut score = None;
        environment.observe(&episode.state, &mut observations[..width]);
        while steps.len() < self.rollout && score.is_none() {
            let (now, next) = observations[steps.len() * width..][..2 * width].split_at_mut(width);
            scorer.score(weights, now, &mut scores);
            let policy = &mut scores[..environment.actions()];
            softmax(policy);
            let action = draw(policy, rng);
            let step = episode.step(environment, action, rng);
            environment.observe(&episode.state, next);
            steps.push((action, step.reward * self.reward_scale));
            if step.end.is_some() {
                terminal = step.is_terminal();
                score = Some(episode.score);
                *episode = Episode::new(environment, rng);
            }
        }
        observations.truncate((steps.len() + 1) * width);
        let trace = Trace { observations, steps, terminal };
        Rollout {
            gradient: self.gradient(&trace, scorer, weights),
            steps: trace.steps.len() as u32,
            score,
        }
    }

    /// The gradient of the sum over the steps of -ln pi (R - V) + (R - V)² / 2 - beta H(pi).
    pub(super) fn gradient(&self, trace: &Trace, scorer: &Scorer, weights: &[f32]) -> Vec<f32> {
        let actions = scorer.outputs() - 1;
        let mut rows = Vec::new();
        let mut gradient = vec![0.0; weights.len()];
        Scratch::with(|scratch| {
            scorer.forward(weights, &trace.observations, scratch, &mut rows);
            let mut future = self.bootstrap(trace, scorer, &rows);
            // Each row of scores is replaced by the loss's slopes. The state reached has none.
            let (taken, reached) = rows.split_at_mut(trace.steps.len() * (actions + 1));
            reached.fill(0.0);
            for (row, &(action, reward)) in taken.chunks_mut(actions + 1).zip(&trace.steps).rev() {
                future = reward + self.discount * future;
                let advantage = future - row[actions];
                row[actions] = -advantage;
                let policy = &mut row[..actions];
                softmax(policy);
                let entropy = entropy(policy);
                for p in policy.iter_mut() {
                    *p *= advantage + self.entropy * (p.max(f32::MIN_POSITIVE).ln() + entropy);
                }
                policy[action] -= advantage;
            }
            scorer.backward(weights, &mut rows, scratch, &mut gradient);
        });
        clip(&mut gradient, self.clip);
        gradient
    }

    /// The value of the state that a trace reached: by the learner's `own` scores, or by a target
    /// expert's if those fit the trace better.
    fn bootstrap(&self, trace: &Trace, scorer: &Scorer, own: &[f32]) -> f32 {
        if trace.terminal {
            return 0.0;
        }
        let value = |rows: &[f32], step: usize| rows[(step + 1) * scorer.outputs() - 1];
        let bellman_error = |rows: &[f32]| -> f32 {
            let steps = trace.steps.iter().enumerate();
            steps
                .map(|(t, (_, reward))| {
                    (reward + self.discount * value(rows, t + 1) - value(rows, t)).powi(2)
                })
                .sum()
        };
        let advised = scorer.target_expert().map(|expert| expert.score(&trace.observations));
        let advised = advised.filter(|rows| bellman_error(rows) < bellman_error(own));
        value(advised.as_deref().unwrap_or(own), trace.steps.len())
    }
}
