//! The part beside a parameter server that orders training, evaluates it and says when it is done.

use edgetwin_learn::rl::{Environment, Policy};
use edgetwin_runtime::{Address, Agent, Context, Fixed, Shared};
use serde::{Deserialize, Serialize};

use super::metrics::{SCORE, STALENESS, STEPS, TRAINING_SCORE, UPDATES};
use super::settings::Settings;
use super::{Effort, Evaluate, Order, Trained};

/// The state of training at the last evaluation, from which it goes on after a crash.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub policy: Option<Shared<Policy>>,
    steps: u64,
    updates: u64,
    staleness: u64,
    done: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Coordinator<E: Environment> {
    pub settings: Fixed<Settings>,
    pub environment: Fixed<E>,
    pub untrained: Fixed<Policy>,
    pub server: Address<Order<Fixed<E>>>,
}

impl<E: Environment> Coordinator<E> {
    fn order(&self, cx: &mut Context<Self>) {
        let Checkpoint { policy, steps, .. } = cx.disk();
        let order = Order {
            course: 0,
            environment: self.environment.clone(),
            rule: self.settings.rule,
            policy: policy.clone().unwrap_or_else(|| Shared::new(Policy::clone(&self.untrained))),
            steps: *steps,
            until: (steps + self.settings.evaluate_every).min(self.settings.steps),
            reply: cx.me(),
        };
        cx.send(self.server, order);
    }

    fn score(&self, policy: &Shared<Policy>, episodes: usize, cx: &mut Context<Self>) -> f64 {
        let evaluate = Evaluate {
            environment: self.environment.clone(),
            policy: policy.clone(),
            episodes,
            rng: cx.rng("exam"),
        };
        cx.defer(evaluate).get().score
    }
}

impl<E: Environment> Agent for Coordinator<E> {
    type Message = Trained;
    type Disk = Checkpoint;

    fn start(&mut self, cx: &mut Context<Self>) {
        if !cx.disk().done {
            self.order(cx);
        }
    }

    fn handle(&mut self, Trained { policy, steps, effort, .. }: Trained, cx: &mut Context<Self>) {
        let Settings { episodes, target, steps: budget, .. } = *self.settings;
        let ends = |score: f64| steps >= budget || target.is_some_and(|target| score >= target);
        // A full evaluation can cost more than the training before it, so only a promising policy gets one.
        let trial = self.score(&policy, episodes.div_ceil(10), cx);
        let score = if ends(trial) { self.score(&policy, episodes, cx) } else { trial };

        let before = std::mem::take(cx.sync());
        let Effort { updates, staleness, episodes: finished, score: earned } = effort;
        cx.record(STEPS, (steps - before.steps) as f64);
        cx.record(UPDATES, updates as f64);
        let updates = before.updates + updates;
        let staleness = before.staleness + staleness;
        cx.record(STALENESS, staleness as f64 / updates as f64);
        cx.record(SCORE, score);
        if finished > 0 {
            cx.record(TRAINING_SCORE, earned / finished as f64);
        }
        *cx.sync() =
            Checkpoint { policy: Some(policy), steps, updates, staleness, done: ends(score) };
        cx.progress("a3c");
        if ends(score) { cx.finish("a3c") } else { self.order(cx) }
    }
}
