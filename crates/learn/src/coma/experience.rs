//! The episodes behind one update, with each distinct input of the critic kept once.

use std::collections::HashMap;
use std::ops::Range;

use rand_pcg::Pcg64Mcg;

use super::actor::Actor;
use super::{Coma, Game};

/// An agent's decision at one step.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub agent: usize,
    pub observation: usize,
    /// The critic's input for it, in [`Experience::rows`].
    pub row: usize,
    pub action: u8,
}

pub(super) struct Step {
    pub reward: f32,
    /// The critic's views of this step, in [`Experience::views`].
    pub views: Range<usize>,
}

#[derive(Default)]
pub(super) struct Experience {
    pub steps: Vec<Step>,
    /// Every decision that was free.
    pub choices: Vec<Choice>,
    /// The same, and a forced one for each step that had none: the critic needs its value too.
    pub views: Vec<Choice>,
    /// The critic's distinct inputs, end to end.
    pub rows: Vec<f32>,
    /// The mean reward per step, before rewards were standardised.
    pub mean_reward: f32,
}

/// The critic's input is the state, then a code for each agent: one place says that it is the agent
/// in question, and one for each action after the first says that it is another, taking that action.
pub(super) fn row_width(game: &dyn Game) -> usize {
    let mut state = Vec::new();
    game.state(&mut state);
    state.len() + game.agents() * game.actions()
}

impl Experience {
    pub fn play(game: &mut dyn Game, actors: &[Actor], coma: &Coma, rng: &mut Pcg64Mcg) -> Self {
        let mut experience = Self::default();
        // Only looked up, never iterated, so its order cannot reach a result.
        let mut known = HashMap::with_capacity(coma.episodes * coma.episode_steps);
        let mut actions = vec![0; actors.len()];
        let mut row = Vec::new();
        let code = game.actions();
        for _ in 0..coma.episodes {
            game.reset(rng);
            for _ in 0..coma.episode_steps {
                row.clear();
                game.state(&mut row);
                let state = row.len();
                row.resize(state + actors.len() * code, 0);
                let first = experience.views.len();
                for (agent, actor) in actors.iter().enumerate() {
                    actions[agent] = 0;
                    if let Some(observation) = game.observation(agent) {
                        let action = actor.act(observation, rng);
                        actions[agent] = action;
                        row[state + agent * code + usize::from(action)] =
                            u8::from(action > 0) * u8::MAX;
                        experience.views.push(Choice { agent, observation, row: 0, action });
                    }
                }
                let free = first..experience.views.len();
                if free.is_empty() {
                    experience.views.push(Choice { agent: 0, observation: 0, row: 0, action: 0 });
                }
                // Each view swaps its own agent's action for the mark, then puts the action back.
                for view in &mut experience.views[first..] {
                    let mark = state + view.agent * code;
                    let own = usize::from(view.action);
                    row[mark + own] = 0;
                    row[mark] = u8::MAX;
                    view.row = intern(&row, &mut known, &mut experience.rows);
                    row[mark] = 0;
                    row[mark + own] = u8::from(own > 0) * u8::MAX;
                }
                experience.choices.extend_from_slice(&experience.views[free]);
                let views = first..experience.views.len();
                experience.steps.push(Step { reward: game.step(&actions, rng), views });
            }
        }
        experience.standardise(coma.episode_steps);
        experience
    }

    /// Takes each episode's mean off its rewards and scales them to unit variance. That keeps the
    /// order of actions, and spares the critic the differences between draws of the dynamics,
    /// which it cannot see.
    fn standardise(&mut self, episode_steps: usize) {
        let episodes = (self.steps.len() / episode_steps) as f32;
        for episode in self.steps.chunks_mut(episode_steps) {
            let mean = episode.iter().map(|step| step.reward).sum::<f32>() / episode_steps as f32;
            episode.iter_mut().for_each(|step| step.reward -= mean);
            self.mean_reward += mean / episodes;
        }
        let variance = self.steps.iter().map(|step| step.reward.powi(2)).sum::<f32>()
            / self.steps.len() as f32;
        let deviation = variance.sqrt().max(1e-6);
        self.steps.iter_mut().for_each(|step| step.reward /= deviation);
    }
}

/// The number of `row` among `rows`, to which it is added if it is new.
fn intern(row: &[u8], known: &mut HashMap<Box<[u8]>, usize>, rows: &mut Vec<f32>) -> usize {
    if let Some(&number) = known.get(row) {
        return number;
    }
    rows.extend(row.iter().map(|&byte| f32::from(byte) / 255.0));
    known.insert(row.into(), known.len());
    known.len() - 1
}
