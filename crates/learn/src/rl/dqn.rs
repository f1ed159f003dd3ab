//! Deep Q-learning with replay and a target network (Mnih et al. 2015), on returns of several steps.

use std::collections::VecDeque;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Environment, Episode, Policy, Replay, Step};
use crate::nn::vector::argmax;
use crate::nn::{Optimiser, OptimiserKind, Scratch};

/// How a DQN learns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DqnSettings {
    /// What a reward one step later is worth.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub discount: f32,
    /// The rewards summed before a return is bootstrapped from the target network.
    #[schemars(range(min = 1, max = 1000))]
    pub lookahead: usize,
    /// Adam's step size.
    #[schemars(range(min = 0.0, max = 10.0))]
    pub learning_rate: f32,
    /// Transitions in an update.
    #[schemars(range(min = 1, max = 65_536))]
    pub batch: usize,
    /// Transitions that the replay memory holds.
    #[schemars(range(min = 1, max = 10_000_000))]
    pub memory: usize,
    /// Steps before the first update.
    pub warm_up: u64,
    /// Steps between updates.
    #[schemars(range(min = 1))]
    pub update_every: u64,
    /// Steps between copies into the target network.
    #[schemars(range(min = 1))]
    pub target_every: u64,
    /// The chance of a random action at first.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub explore_from: f32,
    /// The chance of a random action in the end. A high one teaches a learner that has its task in
    /// hand about the states that it would otherwise avoid, and that knowledge transfers.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub explore_to: f32,
    /// The steps over which that chance changes.
    #[schemars(range(min = 1))]
    pub explore_steps: u64,
}

impl Default for DqnSettings {
    fn default() -> Self {
        Self {
            discount: 0.97,
            lookahead: 3,
            learning_rate: 1e-3,
            batch: 64,
            memory: 100_000,
            warm_up: 32,
            update_every: 1,
            target_every: 50,
            explore_from: 0.3,
            explore_to: 0.7,
            explore_steps: 5000,
        }
    }
}

/// A Q-learner. Drive it by [`Dqn::practise`], or a step at a time by [`Dqn::act`] and [`Dqn::learn`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dqn {
    settings: DqnSettings,
    policy: Policy,
    target: Vec<f32>,
    optimiser: Optimiser,
    /// Rows of: an observation, the one reached, the action, the return between them, and the discount after it.
    replay: Replay,
    /// The observation, action and reward of the steps whose returns are not yet complete.
    recent: VecDeque<(Vec<f32>, usize, f32)>,
    steps: u64,
}

/// Transitions drawn from the replay memory.
struct Batch {
    observations: Vec<f32>,
    reached: Vec<f32>,
    /// Each one's action, return and discount.
    moves: Vec<(usize, f32, f32)>,
}

impl Batch {
    /// What each Q-value should have been, given the Q-values of the states reached.
    fn targets(&self, future: &[f32]) -> Vec<f32> {
        let rows = future.chunks(future.len() / self.moves.len());
        rows.zip(&self.moves)
            .map(|(row, (_, reward, discount))| reward + discount * row[argmax(row)])
            .collect()
    }

    /// How far each chosen action's Q-value lies above its target.
    fn errors<'a>(
        &'a self,
        values: &'a [f32],
        targets: &'a [f32],
    ) -> impl Iterator<Item = f32> + 'a {
        let rows = values.chunks(values.len() / self.moves.len());
        rows.zip(&self.moves)
            .zip(targets)
            .map(|((row, (action, ..)), target)| row[*action] - target)
    }
}

impl Dqn {
    /// A learner that starts from a policy with one output for each action.
    pub fn new(policy: Policy, settings: DqnSettings) -> Self {
        Self {
            target: policy.weights.clone(),
            optimiser: Optimiser::new(
                OptimiserKind::Adam,
                settings.learning_rate,
                policy.weights.len(),
            ),
            replay: Replay::new(settings.memory, 2 * policy.scorer.inputs() + 3),
            recent: VecDeque::new(),
            steps: 0,
            policy,
            settings,
        }
    }

    /// What it has learned so far.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The steps that it has learned from.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Takes `steps` steps in an environment, learning as it goes and beginning new episodes as needed.
    pub fn practise<E: Environment>(
        &mut self,
        environment: &E,
        episode: &mut Episode<E::State>,
        steps: u64,
        rng: &mut Pcg64Mcg,
    ) {
        let mut observation = vec![0.0; environment.observations()];
        let mut reached = observation.clone();
        environment.observe(&episode.state, &mut observation);
        for _ in 0..steps {
            let action = self.act(&observation, rng);
            let step = episode.step(environment, action, rng);
            environment.observe(&episode.state, &mut reached);
            self.learn(&observation, action, step, &reached, rng);
            if step.end.is_some() {
                *episode = Episode::new(environment, rng);
                environment.observe(&episode.state, &mut reached);
            }
            std::mem::swap(&mut observation, &mut reached);
        }
    }

    /// The best action, or now and then a random one.
    pub fn act(&self, observation: &[f32], rng: &mut Pcg64Mcg) -> usize {
        let DqnSettings { explore_from, explore_to, explore_steps, .. } = self.settings;
        let done = (self.steps as f32 / explore_steps as f32).min(1.0);
        if rng.random::<f32>() < explore_from + (explore_to - explore_from) * done {
            rng.random_range(0..self.policy.scorer.outputs())
        } else {
            argmax(&self.policy.score(observation))
        }
    }

    /// Remembers a step, and updates the networks when that is due.
    pub fn learn(
        &mut self,
        observation: &[f32],
        action: usize,
        step: Step,
        reached: &[f32],
        rng: &mut Pcg64Mcg,
    ) {
        let DqnSettings { discount, lookahead, warm_up, update_every, target_every, .. } =
            self.settings;
        self.recent.push_back((observation.to_vec(), action, step.reward));
        let incomplete = if step.end.is_some() { 0 } else { lookahead - 1 };
        while self.recent.len() > incomplete {
            let gain =
                self.recent.iter().rfold(0.0, |later, (.., reward)| reward + discount * later);
            let onward =
                if step.is_terminal() { 0.0 } else { discount.powi(self.recent.len() as i32) };
            let (from, action, _) = self.recent.pop_front().expect("the loop tests the length");
            self.replay.push(&[&from, reached, &[action as f32, gain, onward]]);
        }
        self.steps += 1;
        if self.steps >= warm_up
            && self.steps.is_multiple_of(update_every)
            && !self.replay.is_empty()
        {
            self.update(&self.draw(rng));
        }
        if self.steps.is_multiple_of(target_every) {
            self.target.clone_from(&self.policy.weights);
        }
    }

    fn draw(&self, rng: &mut Pcg64Mcg) -> Batch {
        let size = self.settings.batch;
        let width = self.policy.scorer.inputs();
        let room = || Vec::with_capacity(size * width);
        let mut batch =
            Batch { observations: room(), reached: room(), moves: Vec::with_capacity(size) };
        for _ in 0..size {
            let row = self.replay.sample(rng);
            batch.observations.extend_from_slice(&row[..width]);
            batch.reached.extend_from_slice(&row[width..2 * width]);
            batch.moves.push((row[2 * width] as usize, row[2 * width + 1], row[2 * width + 2]));
        }
        batch
    }

    /// One step down the Huber loss between Q(s, a) and R + gamma^n max Q_target(s', ·).
    fn update(&mut self, batch: &Batch) {
        let Policy { scorer, weights } = &mut self.policy;
        let mut values = Vec::new();
        let mut gradient = vec![0.0; weights.len()];
        scorer.score(&self.target, &batch.reached, &mut values);
        let mut targets = batch.targets(&values);
        Scratch::with(|scratch| {
            scorer.forward(weights, &batch.observations, scratch, &mut values);
            if let Some(expert) = scorer.target_expert() {
                let bellman = |values, targets| {
                    batch.errors(values, targets).map(|error| error * error).sum::<f32>()
                };
                let advised = expert.score(&batch.observations);
                let advised_targets = batch.targets(&expert.score(&batch.reached));
                if bellman(&advised, &advised_targets) < bellman(&values, &targets) {
                    targets = advised_targets;
                }
            }
            let mut slopes = vec![0.0; values.len()];
            let rows = slopes.chunks_mut(scorer.outputs()).zip(&batch.moves);
            for ((row, (action, ..)), error) in rows.zip(batch.errors(&values, &targets)) {
                row[*action] = error.clamp(-1.0, 1.0) / batch.moves.len() as f32;
            }
            scorer.backward(weights, &mut slopes, scratch, &mut gradient);
        });
        self.optimiser.step(weights, &gradient);
    }
}
