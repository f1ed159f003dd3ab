//! Counterfactual multi-agent policy gradients (COMA; Foerster et al. 2018) for discrete games.
//!
//! Each agent has its own actor, which sees only that agent's observation. One critic sees the
//! state and the other agents' actions, and gives a value for each action of the agent in question.
//! Observations and states are discrete, so an update evaluates each distinct one once, however
//! many steps met it.

mod actor;
mod critic;
mod experience;

use actor::Actor;
use critic::Critic;
use experience::Experience;
use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::nn::{self, Layer, Network, Shape};
use crate::rl::{Learner, Policy};

/// A cooperative game that never ends, with one reward for the whole team.
pub trait Game {
    /// How many agents play.
    fn agents(&self) -> usize;
    /// How many actions each has; 256 at most.
    fn actions(&self) -> usize;
    /// The features of everything that `agent` can observe when it has a choice; at least one.
    fn observations(&self, agent: usize) -> Vec<Vec<f32>>;
    /// Which of its observations `agent` has now, or `None` when it is forced to take action 0.
    fn observation(&self, agent: usize) -> Option<usize>;
    /// Appends the state, always as many bytes. The critic reads 0 to 255 as 0 to 1.
    fn state(&self, features: &mut Vec<u8>);
    /// Starts an episode, which may run in another draw of the game's dynamics.
    fn reset(&mut self, rng: &mut Pcg64Mcg);
    /// Plays a joint action and returns the reward.
    fn step(&mut self, actions: &[u8], rng: &mut Pcg64Mcg) -> f32;
}

/// How policies are trained by COMA.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Coma {
    /// The hidden layers of every actor and of the critic.
    pub layers: Vec<Layer>,
    /// How many times the networks are updated.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub updates: usize,
    /// The episodes played for each update.
    #[schemars(range(min = 1, max = 1_000))]
    pub episodes: usize,
    /// The steps in an episode. A Bayesian twin draws a fresh model for each episode.
    #[schemars(range(min = 2, max = 10_000))]
    pub episode_steps: usize,
    /// The weight of the next step's value.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub discount: f32,
    /// The critic's TD(lambda) parameter.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub lambda: f32,
    /// The actors' learning rate under Adam.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub actor_learning_rate: f32,
    /// The critic's learning rate under Adam.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub critic_learning_rate: f32,
    /// The first weight of the entropy bonus, in standard deviations of the reward.
    #[schemars(range(min = 0.0, max = 100.0))]
    pub entropy: f32,
    /// The share of the updates over which that bonus falls to zero.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub entropy_share: f32,
}

impl Default for Coma {
    fn default() -> Self {
        Self {
            layers: vec![Layer::Dense(32), Layer::Relu, Layer::Dense(32), Layer::Relu],
            updates: 500,
            episodes: 10,
            episode_steps: 200,
            discount: 0.95,
            lambda: 0.8,
            actor_learning_rate: 0.005,
            critic_learning_rate: 0.005,
            entropy: 0.3,
            entropy_share: 0.8,
        }
    }
}

/// What training gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Trained {
    /// For each agent, the probability of each action: a row for each of its observations.
    pub policies: Vec<Vec<f32>>,
    /// The mean reward per step before each update.
    pub rewards: Vec<f32>,
}

impl Coma {
    /// Checks that the layers fit `game`, and gives the multiply-adds that training would take
    /// with every step evaluated.
    pub fn operations(&self, game: &dyn Game) -> Result<f64, nn::Error> {
        let rng = &mut Pcg64Mcg::new(0);
        let (critic, actors) = self.networks(game, rng)?;
        let operations = |learner: &Learner| learner.policy().scorer.operations() as f64;
        let per_step: f64 = actors
            .iter()
            .map(|actor| operations(&actor.learner) + operations(&critic.learner))
            .sum();
        Ok(3.0 * per_step * self.updates as f64 * (self.episodes * self.episode_steps) as f64)
    }

    /// Trains a policy for each agent of `game`.
    pub fn train(&self, game: &mut dyn Game, rng: &mut Pcg64Mcg) -> Result<Trained, nn::Error> {
        let (mut critic, mut actors) = self.networks(game, rng)?;
        let mut rewards = Vec::with_capacity(self.updates);
        for update in 0..self.updates {
            let experience = Experience::play(game, &actors, self, rng);
            rewards.push(experience.mean_reward);
            let values = critic.learn(&experience, self);
            for choice in &experience.choices {
                let values = &values[choice.row * game.actions()..][..game.actions()];
                actors[choice.agent].credit(choice.observation, values);
            }
            let progress = (update + 1) as f32 / self.updates as f32;
            let entropy = self.entropy * (1.0 - progress / self.entropy_share).max(0.0);
            actors.iter_mut().for_each(|actor| actor.learn(entropy, experience.steps.len()));
        }
        Ok(Trained { policies: actors.into_iter().map(Actor::into_policy).collect(), rewards })
    }

    /// An untrained network of these layers.
    fn learner(
        &self,
        inputs: usize,
        actions: usize,
        learning_rate: f32,
        rng: &mut Pcg64Mcg,
    ) -> Result<Learner, nn::Error> {
        let network = Network::without_dropout(Shape::flat(inputs), &self.layers, actions)?;
        let weights = network.init(rng);
        Ok(Learner::new(Policy { scorer: network.into(), weights }, learning_rate))
    }

    fn networks(
        &self,
        game: &dyn Game,
        rng: &mut Pcg64Mcg,
    ) -> Result<(Critic, Vec<Actor>), nn::Error> {
        let critic = Critic::new(experience::row_width(game), game.actions(), self, rng)?;
        let actors = (0..game.agents())
            .map(|agent| Actor::new(&game.observations(agent), game.actions(), self, rng));
        Ok((critic, actors.collect::<Result<_, _>>()?))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Each of two agents sees its own die and must show its face; the team is paid only if both do.
    /// A third agent never has a choice.
    #[derive(Default)]
    struct Dice([usize; 2]);

    impl Game for Dice {
        fn agents(&self) -> usize {
            3
        }
        fn actions(&self) -> usize {
            3
        }
        fn observations(&self, _: usize) -> Vec<Vec<f32>> {
            (0..3).map(|face| (0..3).map(|i| f32::from(i == face)).collect()).collect()
        }
        fn observation(&self, agent: usize) -> Option<usize> {
            self.0.get(agent).copied()
        }
        fn state(&self, features: &mut Vec<u8>) {
            features.extend(
                self.0.iter().flat_map(|&face| (0..3).map(move |i| u8::from(i == face) * 255)),
            );
        }
        fn reset(&mut self, rng: &mut Pcg64Mcg) {
            self.0 = [rng.random_range(0..3), rng.random_range(0..3)];
        }
        fn step(&mut self, actions: &[u8], rng: &mut Pcg64Mcg) -> f32 {
            assert_eq!(actions[2], 0, "a forced action is taken");
            let paid = self.0.iter().zip(actions).all(|(&face, &shown)| face == usize::from(shown));
            self.reset(rng);
            f32::from(paid)
        }
    }

    #[test]
    fn agents_learn_their_own_parts_from_one_shared_reward() {
        let coma = Coma { updates: 200, episodes: 3, discount: 0.5, ..Coma::default() };
        let trained = coma.train(&mut Dice::default(), &mut Pcg64Mcg::seed_from_u64(1)).unwrap();
        assert!(trained.rewards[0] < 0.3 && trained.rewards[199] > 0.95, "{:?}", trained.rewards);
        for policy in &trained.policies[..2] {
            assert!((0..3).all(|face| policy[face * 3 + face] > 0.9), "{policy:?}");
        }
    }
}
