//! The jobs in which the twin tries policies in its model.

use edgetwin_runtime::{Fixed, Job, Shared, Stream};
use edgetwin_world::slotted::{Belief, Policy, Posterior, State, forecast_overflows, throughput};
use serde::{Deserialize, Serialize};

use super::game::AccessGame;
use super::settings::{PolicyKind, WhatIf};
use super::twin::Setup;

/// Chooses the policy, and asks the posterior what to expect of it.
#[derive(Serialize, Deserialize)]
pub(super) struct Planning {
    pub setup: Fixed<Setup>,
    pub posterior: Posterior,
    pub rng: Stream,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Solution {
    pub posterior: Posterior,
    pub policy: Policy,
    /// The mean reward per slot at each update of training.
    pub rewards: Vec<f32>,
    /// The throughput in each of some draws from the posterior, sorted: of the policy, and of the
    /// what-if policy.
    pub outlooks: [Vec<f64>; 2],
}

impl Job for Planning {
    type Output = Solution;

    fn run(&self) -> Solution {
        const DRAWS: usize = 40;
        const SLOTS: usize = 1_000;
        let layout = &self.setup.layout;
        let settings = &self.setup.settings;
        let train = |belief: Belief| {
            AccessGame::new(layout, &belief, settings.frame, settings.reward)
                .train(&settings.coma, &mut self.rng.clone())
                .expect("the layers were checked when the scenario was read")
        };
        let (policy, rewards) = match settings.policy {
            PolicyKind::Aloha => (self.setup.fixed_policy(WhatIf::Aloha), Vec::new()),
            PolicyKind::Tdma => (self.setup.fixed_policy(WhatIf::Tdma), Vec::new()),
            PolicyKind::Bayesian => train(Belief::Bayesian(self.posterior.clone())),
            PolicyKind::Map | PolicyKind::Oracle => train(Belief::Point(
                self.setup.oracle.clone().unwrap_or_else(|| self.posterior.mean()),
            )),
        };
        let outlooks =
            [&policy, &self.setup.fixed_policy(settings.prediction.what_if)].map(|policy| {
                let rng = &mut self.rng.clone();
                let mut outlook: Vec<f64> = (0..DRAWS)
                    .map(|_| throughput(layout, &self.posterior.sample(rng), policy, SLOTS, rng))
                    .collect();
                outlook.sort_by(f64::total_cmp);
                outlook
            });
        Solution { posterior: self.posterior.clone(), policy, rewards, outlooks }
    }
}

/// Rolls the model forward from a state that the logs showed.
#[derive(Serialize, Deserialize)]
pub(super) struct Forecasting {
    pub setup: Fixed<Setup>,
    pub solution: Shared<Solution>,
    pub from: State,
    pub rng: Stream,
}

/// For each number of slots ahead, the probability of each number of overflows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Forecast {
    pub bayesian: Vec<Vec<f32>>,
    pub map: Vec<Vec<f32>>,
    /// The Bayesian model's, under the what-if policy.
    pub what_if: Vec<Vec<f32>>,
}

impl Job for Forecasting {
    type Output = Forecast;

    fn run(&self) -> Forecast {
        let prediction = self.setup.settings.prediction;
        let forecast = |belief: &Belief, policy: &Policy| {
            let layout = &self.setup.layout;
            let rng = &mut self.rng.clone();
            forecast_overflows(
                layout,
                belief,
                policy,
                &self.from,
                prediction.horizon,
                prediction.rollouts,
                rng,
            )
        };
        let bayesian = Belief::Bayesian(self.solution.posterior.clone());
        Forecast {
            bayesian: forecast(&bayesian, &self.solution.policy),
            map: forecast(&Belief::Point(self.solution.posterior.mean()), &self.solution.policy),
            what_if: forecast(&bayesian, &self.setup.fixed_policy(prediction.what_if)),
        }
    }
}
