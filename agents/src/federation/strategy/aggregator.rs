//! The strategy that turns updates into the next model.

use std::borrow::Cow;
use std::sync::Arc;

use edgetwin_learn::nn::vector;
use edgetwin_runtime::{Erased, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extras::add_scaled;
use super::{Contract, Erase, Extras, Guarantee, State, with_state};

/// Decides how updates fold into a sum at each tier, and what the next model is.
pub trait Aggregator: Send + Sync + 'static {
    /// What the cloud remembers.
    type State: State;

    /// The next model's parameters. Take randomness from `cx.rng`.
    fn next(&self, state: &mut Self::State, step: Step, cx: &mut Scope) -> Vec<f32>;

    /// Adds updates that have passed screening to `sum`.
    ///
    /// It gets them one at a time, on any server, and the servers' sums are then added together. An
    /// aggregator that takes them [whole](Aggregator::whole) gets them all at once, in order of
    /// their devices, and adds nothing if they are too few.
    fn fold(&self, sum: &mut Sum, terms: &[Term]) {
        terms.iter().for_each(|term| sum.add(term));
    }

    /// What goes to every device beside the model.
    fn extras(&self, _state: &mut Self::State) -> Extras {
        Extras::default()
    }

    /// Whether it needs a model's updates all together, which costs memory and backhaul.
    fn whole(&self) -> Option<Whole> {
        None
    }

    /// The operations for each parameter that folding takes, which set its virtual time and energy.
    fn operations(&self, updates: usize) -> f64 {
        updates as f64
    }

    /// What it needs and breaks. Unless it says otherwise, it is taken to fold in a way of its own.
    fn contract(&self) -> Contract {
        let reason = "the aggregator's contract does not say that it keeps to that sum";
        Contract::new().breaks(Guarantee::WeightedSum, reason)
    }

    /// This aggregator, with its type hidden.
    fn erased(self) -> AnyAggregator
    where
        Self: Sized,
    {
        Arc::new(Erase(self))
    }
}

/// An aggregator of any type.
pub type AnyAggregator = Arc<dyn Aggregator<State = Erased>>;

/// Where whole updates are folded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    /// On all updates together, which the edge servers forward.
    Cloud,
    /// On each edge server's own updates, so that only its result goes up.
    Edge,
}

/// How an aggregator takes whole updates. A device has at most one among them.
#[derive(Clone, Copy, Debug)]
pub struct Whole {
    /// Where.
    pub tier: Tier,
    /// The fewest that it can use.
    pub fewest: usize,
    /// The poisoners that it withstands, which `chaos` puts to the test.
    pub attackers: usize,
}

impl Default for Whole {
    fn default() -> Self {
        Whole { tier: Tier::Cloud, fewest: 1, attackers: 0 }
    }
}

/// One update, as an aggregator sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Term<'a> {
    /// Its device.
    pub device: u32,
    /// The change to the model that it proposes.
    pub delta: Cow<'a, [f32]>,
    /// Whatever else its trainer sent.
    pub extras: &'a Extras,
    /// The rows that it was trained on.
    pub samples: u32,
    /// The steps that it took.
    pub steps: u32,
    /// The mean loss in its last pass.
    pub loss: f32,
    /// How many versions had been made since its device got the model.
    pub staleness: u32,
    /// Its [weight](super::Schedule::weight) in the mean.
    pub weight: f32,
    /// Its [discount](super::Schedule::discount) for that staleness.
    pub discount: f32,
}

/// Updates added up, each times its weight and its discount.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sum {
    /// The sum of the deltas.
    pub delta: Vec<f32>,
    /// The sum of each of the extras.
    pub extras: Extras,
    /// The sum of the weights. While it is zero, the sum holds no update.
    pub weight: f64,
    /// The sum of the weights times the discounts.
    pub discounted_weight: f64,
    /// The updates that screening kept from it.
    pub rejected: u32,
}

impl Sum {
    /// Adds one update.
    pub fn add(&mut self, term: &Term) {
        self.add_delta(term.weight * term.discount, &term.delta);
        self.extras.add(term.weight * term.discount, term.extras);
        self.count(term);
    }

    /// Adds `factor` times `delta` to the sum of the deltas, and nothing to the weights.
    pub fn add_delta(&mut self, factor: f32, delta: &[f32]) {
        add_scaled(&mut self.delta, factor, delta);
    }

    /// Adds an update's weight alone.
    pub fn count(&mut self, term: &Term) {
        self.weight += f64::from(term.weight);
        self.discounted_weight += f64::from(term.weight * term.discount);
    }

    /// The weighted mean of the discounted deltas.
    pub fn into_mean(mut self) -> Vec<f32> {
        vector::scale(&mut self.delta, (1.0 / self.weight) as f32);
        self.delta
    }

    /// Adds another sum, at a further `discount`.
    pub(crate) fn merge(&mut self, other: &Sum, discount: f32) {
        self.add_delta(discount, &other.delta);
        self.extras.add(discount, &other.extras);
        self.weight += other.weight;
        self.discounted_weight += f64::from(discount) * other.discounted_weight;
        self.rejected += other.rejected;
    }
}

/// What the next model is made from.
#[non_exhaustive]
pub struct Step<'a> {
    /// The version of the model in effect.
    pub version: u64,
    /// Its parameters.
    pub model: &'a [f32],
    /// The parameters from which the latest update was trained.
    pub base: &'a [f32],
    /// The updates, folded.
    pub sum: Sum,
    /// The updates themselves, if the aggregator takes them whole at the cloud.
    pub terms: &'a [Term<'a>],
}

impl<A: Aggregator> Aggregator for Erase<A> {
    type State = Erased;

    fn next(&self, state: &mut Erased, step: Step, cx: &mut Scope) -> Vec<f32> {
        with_state(state, |state| self.0.next(state, step, cx))
    }

    fn fold(&self, sum: &mut Sum, terms: &[Term]) {
        self.0.fold(sum, terms);
    }

    fn extras(&self, state: &mut Erased) -> Extras {
        with_state(state, |state| self.0.extras(state))
    }

    fn whole(&self) -> Option<Whole> {
        self.0.whole()
    }

    fn operations(&self, updates: usize) -> f64 {
        self.0.operations(updates)
    }

    fn contract(&self) -> Contract {
        self.0.contract()
    }
}
