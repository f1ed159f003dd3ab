//! The screening and combining of updates, as a job for the compute pool.

use edgetwin_learn::aggregate::{self, is_plausible};
use edgetwin_learn::nn::vector;
use edgetwin_runtime::{Deferred, Fixed, Job};
use serde::{Deserialize, Serialize};

use super::defence::Defence;
use super::setup::Setup;
use super::training::{Delta, LocalTraining};

/// One update on its way into a [`Sum`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    pub delta: Deferred<LocalTraining>,
    pub device: u32,
    /// Its samples in sync mode, and otherwise its staleness discount.
    pub weight: f32,
}

/// Screens updates and combines them: by the robust rule if there is one, and otherwise by adding
/// them to sums made earlier.
#[derive(Serialize, Deserialize)]
pub struct Sum {
    pub setup: Fixed<Setup>,
    /// The norm of the model that the updates are screened against.
    pub model_norm: f32,
    pub terms: Vec<Term>,
    pub earlier: Vec<Deferred<Sum>>,
}

/// A weighted sum of the updates that passed screening. A robust rule's result stands in for each.
#[derive(Default, Serialize, Deserialize)]
pub struct Total {
    pub values: Vec<f32>,
    /// The same sum of changes to control variates.
    pub control_change: Vec<f32>,
    pub weight: f64,
    pub accepted: u64,
    /// How many of those were poisoned, and the sum of the others' losses.
    pub poisoned: u64,
    pub loss: f64,
    /// The devices whose updates did not pass, and how many of them were honest.
    pub rejected: Vec<u32>,
    pub diverged: usize,
    /// The devices whose updates passed, but were too few for the rule.
    pub unused: Vec<u32>,
}

impl Total {
    /// Adds `device`'s update, unless screening rejects it.
    pub fn add_update(&mut self, delta: &Delta, device: u32, weight: f32, model_norm: f32) {
        if self.screen(delta, device, model_norm) {
            self.count(delta, weight);
            add_scaled(&mut self.values, weight, &delta.values);
            add_scaled(&mut self.control_change, weight, &delta.control_change);
        }
    }

    pub fn add(&mut self, other: &Total) {
        add_scaled(&mut self.values, 1.0, &other.values);
        add_scaled(&mut self.control_change, 1.0, &other.control_change);
        self.weight += other.weight;
        self.accepted += other.accepted;
        self.poisoned += other.poisoned;
        self.loss += other.loss;
        self.rejected.extend(&other.rejected);
        self.diverged += other.diverged;
        self.unused.extend(&other.unused);
    }

    fn screen(&mut self, delta: &Delta, device: u32, model_norm: f32) -> bool {
        let passes = is_plausible(&delta.values, model_norm)
            && vector::norm(&delta.control_change).is_finite();
        if !passes {
            self.rejected.push(device);
            self.diverged += usize::from(!delta.poisoned);
        }
        passes
    }

    fn count(&mut self, delta: &Delta, weight: f32) {
        self.weight += f64::from(weight);
        self.accepted += 1;
        self.poisoned += u64::from(delta.poisoned);
        self.loss += if delta.poisoned { 0.0 } else { f64::from(delta.loss) };
    }
}

fn add_scaled(sum: &mut Vec<f32>, weight: f32, values: &[f32]) {
    if sum.is_empty() {
        sum.extend(values.iter().map(|value| weight * value));
    } else if !values.is_empty() {
        vector::axpy(weight, values, sum);
    }
}

impl Sum {
    /// A sum of these terms alone, screened against `model`.
    pub fn of(terms: Vec<Term>, model: &[f32], setup: &Fixed<Setup>) -> Self {
        Sum { setup: setup.clone(), model_norm: vector::norm(model), terms, earlier: Vec::new() }
    }

    fn by_rule(&self, defence: &Defence) -> Total {
        let mut total = Total::default();
        let mut passed: Vec<&Term> = self.terms.iter().collect();
        // Neither the order of arrival nor the way through the edge servers may break a tie.
        passed.sort_by_key(|term| term.device);
        passed.retain(|term| total.screen(term.delta.get(), term.device, self.model_norm));
        // Each device that screening caught is one faulty device fewer among the rest.
        let attackers = defence.attackers.saturating_sub(total.rejected.len());
        if passed.len() < defence.minimum(attackers) {
            total.unused.extend(passed.iter().map(|term| term.device));
            return total;
        }
        passed.iter().for_each(|term| total.count(term.delta.get(), term.weight));
        let updates: Vec<_> = (passed.iter())
            .map(|term| aggregate::Update { delta: &term.delta.get().values, weight: term.weight })
            .collect();
        total.values = defence.rule.combine(&updates, attackers);
        let (name, wanted) = (defence.name, updates[0].delta.len());
        assert_eq!(
            total.values.len(),
            wanted,
            "the rule `{name}` gave a delta of the wrong length"
        );
        vector::scale(&mut total.values, total.weight as f32);
        total
    }

    /// For central privacy: every device weighs the same, and no more than `clip`.
    fn add_clipped(&self, total: &mut Total, delta: &Delta, device: u32, clip: f32) {
        if total.screen(delta, device, self.model_norm) {
            total.count(delta, 1.0);
            let share = (clip / vector::norm(&delta.values)).min(1.0);
            add_scaled(&mut total.values, share, &delta.values);
        }
    }
}

impl Job for Sum {
    type Output = Total;

    fn run(&self) -> Total {
        if let Some(defence) = &self.setup.defence {
            return self.by_rule(defence);
        }
        let (mut total, central) = (Total::default(), self.setup.settings.central_privacy());
        self.earlier.iter().for_each(|sum| total.add(sum.get()));
        self.terms.iter().for_each(|term| term.delta.prefetch());
        for Term { delta, device, weight } in &self.terms {
            delta.peek(|delta| match central {
                Some(mechanism) => self.add_clipped(&mut total, delta, *device, mechanism.clip),
                None => total.add_update(delta, *device, *weight, self.model_norm),
            });
        }
        total
    }

    fn wire_bytes(&self) -> Option<u64> {
        Some(self.setup.task.model_bytes() * (1 + u64::from(self.setup.settings.scaffold)))
    }
}
