//! A robust rule in place of the weighted sum.

use std::sync::Arc;

use edgetwin_learn::aggregate::{self, Rule};
use edgetwin_runtime::{Erased, Scope};

use crate::federation::strategy::{
    Aggregator, AnyAggregator, Contract, Extras, Guarantee, Step, Sum, Term, Tier, Whole,
};
use crate::federation::{Settings, inflow::Inflow};
use crate::scenario::Problem;

/// An aggregation rule that scenarios can name with `federation.rule`.
#[derive(Clone)]
pub struct NamedRule {
    pub(super) name: &'static str,
    rule: Arc<dyn Rule>,
}

impl NamedRule {
    /// `rule`, under `name`.
    pub fn new(name: &'static str, rule: impl Rule) -> Self {
        NamedRule { name, rule: Arc::new(rule) }
    }
}

pub struct Robust {
    inner: AnyAggregator,
    name: &'static str,
    rule: Arc<dyn Rule>,
    tier: Tier,
    attackers: usize,
}

impl Robust {
    pub fn new(
        inner: AnyAggregator,
        NamedRule { name, rule }: NamedRule,
        settings: &Settings,
        inflow: Inflow,
    ) -> Self {
        let fits = |&attackers: &usize| rule.minimum_inputs(attackers) <= inflow.updates;
        let usual = (1..=inflow.updates / 5).rev().find(fits).unwrap_or(1);
        let attackers = settings.tolerate.unwrap_or(usual);
        Robust { inner, name, rule, tier: settings.rule_at, attackers }
    }

    /// Refuses too few updates for the rule, and too many.
    pub fn check(&self, settings: &Settings, inflow: Inflow) -> Result<(), Problem> {
        let Robust { name, rule, attackers, .. } = self;
        let Inflow { updates, place, .. } = inflow;
        let least = rule.minimum_inputs(*attackers);
        if updates < least {
            let key =
                if settings.tolerate.is_some() { "federation.tolerate" } else { "federation.rule" };
            let cause = format!(
                "`{name}` needs at least {least} updates with tolerate = {attackers}, but gets {updates} {place}"
            );
            let help = "give it more updates, or lower federation.tolerate";
            return Err(Problem::new(key, cause).help(help));
        }
        let most = rule.maximum_inputs();
        if updates > most {
            let cause =
                format!("`{name}` takes at most {most} updates, but gets {updates} {place}");
            return Err(Problem::new("federation.rule", cause).help("use trimmed-mean or median"));
        }
        Ok(())
    }
}

impl Aggregator for Robust {
    type State = Erased;

    /// The rule's result stands in for each of the updates.
    fn fold(&self, sum: &mut Sum, terms: &[Term]) {
        // Each device that screening caught is one faulty device fewer among the rest.
        let attackers = self.attackers.saturating_sub(sum.rejected as usize);
        if terms.len() < self.rule.minimum_inputs(attackers) {
            return;
        }
        let updates: Vec<_> = (terms.iter())
            .map(|term| aggregate::Update {
                delta: &term.delta,
                weight: term.weight * term.discount,
            })
            .collect();
        let delta = self.rule.combine(&updates, attackers);
        let name = self.name;
        assert_eq!(
            delta.len(),
            terms[0].delta.len(),
            "the rule `{name}` gave a delta of the wrong length"
        );
        terms.iter().for_each(|term| sum.count(term));
        sum.add_delta(sum.discounted_weight as f32, &delta);
    }

    fn next(&self, state: &mut Erased, step: Step, cx: &mut Scope) -> Vec<f32> {
        self.inner.next(state, Step { terms: &[], ..step }, cx)
    }

    fn extras(&self, state: &mut Erased) -> Extras {
        self.inner.extras(state)
    }

    fn whole(&self) -> Option<Whole> {
        let fewest = self.rule.minimum_inputs(self.attackers).max(1);
        Some(Whole { tier: self.tier, fewest, attackers: self.attackers })
    }

    fn operations(&self, updates: usize) -> f64 {
        self.rule.operations(updates)
    }

    fn contract(&self) -> Contract {
        let name = self.name;
        Contract::new()
            .needs(Guarantee::SeveralUpdates, format!("`{name}` compares updates"))
            .or_else("use sync or buffered mode")
            .needs(Guarantee::WeightedSum, format!("`{name}` takes the place of the weighted sum"))
            .or_else("leave out one or the other")
            .breaks(Guarantee::WeightedSum, format!("`{name}` does not add updates up"))
    }
}
