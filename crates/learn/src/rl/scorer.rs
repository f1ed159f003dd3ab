//! A network that scores actions, perhaps advised by a frozen expert.

use std::sync::Arc;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::nn::vector::{axpy, scale};
use crate::nn::{Model, Network, Scratch, Weights};

/// Turns observations into a row of scores each: Q-values for DQN, or logits and then a value for A3C.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scorer {
    pub(super) network: Network,
    expert: Option<(Advice, Arc<Policy>)>,
}

/// A scorer with its weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// The shape.
    pub scorer: Scorer,
    /// The parameters of the scorer's own network.
    pub weights: Vec<f32>,
}

/// How a learner uses an expert.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Advice {
    /// The expert's scores are appended to the learner's input.
    Features,
    /// The expert's scores make up this share of the learner's.
    Blend(f32),
    /// The learner bootstraps from the expert whenever the expert's Bellman error is the smaller.
    Target,
}

impl From<Network> for Scorer {
    fn from(network: Network) -> Self {
        Self { network, expert: None }
    }
}

impl Policy {
    /// An untrained policy. Its output layer starts small, so that it prefers no action strongly.
    pub fn fresh(scorer: Scorer, rng: &mut impl Rng) -> Self {
        let mut weights = scorer.network.init(rng);
        let output_layer =
            scorer.network.layer_ranges().pop().expect("a network has an output layer");
        scale(&mut weights[output_layer], 0.1);
        Self { scorer, weights }
    }

    /// Its own network's weights by name, as a file holds them.
    pub fn named_weights(&self) -> Weights {
        Weights::of(&self.scorer.network, &self.weights)
    }

    /// Whether learning has diverged.
    pub fn is_broken(&self) -> bool {
        self.weights.iter().any(|weight| !weight.is_finite())
    }

    /// The scores of each observation.
    pub fn score(&self, observations: &[f32]) -> Vec<f32> {
        let mut scores = Vec::new();
        self.scorer.score(&self.weights, observations, &mut scores);
        scores
    }
}

impl Scorer {
    /// A network with an expert that has as many outputs.
    ///
    /// For [`Advice::Features`] the network's inputs are the expert's inputs and outputs together.
    pub fn advised(network: Network, advice: Advice, expert: Policy) -> Self {
        let appended = if advice == Advice::Features { expert.scorer.outputs() } else { 0 };
        assert_eq!(
            network.inputs(),
            expert.scorer.inputs() + appended,
            "the expert sees other inputs"
        );
        assert_eq!(network.outputs(), expert.scorer.outputs(), "the expert scores other actions");
        Self { network, expert: Some((advice, Arc::new(expert))) }
    }

    /// The values in an observation.
    pub(super) fn inputs(&self) -> usize {
        self.expert.as_ref().map_or(self.network.inputs(), |(_, expert)| expert.scorer.inputs())
    }

    /// The scores of an observation.
    pub(super) fn outputs(&self) -> usize {
        self.network.outputs()
    }

    /// The multiply-adds that scoring one observation takes.
    pub fn operations(&self) -> u64 {
        self.network.operations()
            + self.expert.as_ref().map_or(0, |(_, expert)| expert.scorer.operations())
    }

    /// This scorer without an expert that only serves learning.
    pub fn for_acting(&self) -> Self {
        if self.target_expert().is_some() { self.network.clone().into() } else { self.clone() }
    }

    /// Replaces `scores` with a row for each observation.
    pub(super) fn score(&self, weights: &[f32], observations: &[f32], scores: &mut Vec<f32>) {
        Scratch::with(|scratch| self.forward(weights, observations, scratch, scores));
    }

    pub(super) fn target_expert(&self) -> Option<&Policy> {
        self.expert
            .as_ref()
            .filter(|(advice, _)| *advice == Advice::Target)
            .map(|(_, expert)| &**expert)
    }

    pub(super) fn forward(
        &self,
        weights: &[f32],
        observations: &[f32],
        scratch: &mut Scratch,
        scores: &mut Vec<f32>,
    ) {
        let batch = observations.len() / self.inputs();
        let mut own = |inputs: &[f32]| {
            self.network.forward(weights, inputs, batch, scratch).clone_into(scores)
        };
        match &self.expert {
            None | Some((Advice::Target, _)) => own(observations),
            Some((Advice::Features, expert)) => {
                let features = expert.score(observations);
                let rows = observations.chunks(self.inputs()).zip(features.chunks(self.outputs()));
                own(&rows.flat_map(|(seen, advised)| [seen, advised]).collect::<Vec<_>>().concat());
            }
            Some((Advice::Blend(share), expert)) => {
                own(observations);
                scale(scores, 1.0 - share);
                axpy(*share, &expert.score(observations), scores);
            }
        }
    }

    /// The gradient by the weights, given that by the scores of the last `forward` on this scratch.
    pub(super) fn backward(
        &self,
        weights: &[f32],
        slopes: &mut [f32],
        scratch: &mut Scratch,
        gradient: &mut [f32],
    ) {
        if let Some((Advice::Blend(share), _)) = self.expert {
            scale(slopes, 1.0 - share);
        }
        self.network.backward(weights, slopes, scratch, gradient);
    }
}
