//! How well a policy does in an environment.

use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::{End, Environment, Episode, Scorer};
use crate::nn::vector::argmax;

/// The most episodes that an evaluation plays at once, which bounds its memory.
const PLAYED_TOGETHER: usize = 256;

/// How a policy did over fresh episodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The mean of the episodes' summed rewards.
    pub score: f64,
    /// How many ended in [`End::Success`].
    pub successes: u32,
    /// The steps of all the episodes.
    pub steps: u64,
}

/// Plays fresh episodes, always taking the action with the highest score.
///
/// The episodes advance together, so that each step is one batch for the network.
pub fn evaluate<E: Environment>(
    environment: &E,
    scorer: &Scorer,
    weights: &[f32],
    episodes: usize,
    rng: &mut Pcg64Mcg,
) -> Evaluation {
    let width = environment.observations();
    let actions = environment.actions();
    let mut playing = Vec::new();
    let mut waiting = 0..episodes;
    let mut observations = Vec::new();
    let mut scores = Vec::new();
    let mut score = 0.0;
    let mut successes = 0u32;
    let mut steps = 0;
    while !playing.is_empty() || !waiting.is_empty() {
        let joining = waiting.by_ref().take(PLAYED_TOGETHER - playing.len());
        playing.extend(joining.map(|_| Episode::new(environment, rng)));
        observations.resize(playing.len() * width, 0.0);
        for (episode, observation) in playing.iter().zip(observations.chunks_mut(width)) {
            environment.observe(&episode.state, observation);
        }
        scorer.score(weights, &observations, &mut scores);
        steps += playing.len() as u64;
        // Backwards, so that a removal moves only an episode that has had its turn.
        for (i, row) in scores.chunks(scorer.outputs()).enumerate().rev() {
            if let Some(end) = playing[i].step(environment, argmax(&row[..actions]), rng).end {
                score += f64::from(playing.swap_remove(i).score);
                successes += u32::from(end == End::Success);
            }
        }
    }
    Evaluation { score: score / episodes.max(1) as f64, successes, steps }
}
