//! The `[federation]` section.

use edgetwin_learn::aggregate::{Compression, Discount, Mechanism, ServerKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::defence::{MEAN, RuleAt};
use super::privacy::{NoiseAt, Privacy};
use crate::scenario::quantity::Duration;

/// When updates change the global model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// FedAvg: a round closes when all have answered, or at its deadline.
    Sync,
    /// FedAsync: each update is mixed in as it arrives.
    Async,
    /// FedBuff: every `buffer` arrivals make a new model.
    Buffered,
}

/// Federated learning across the fleet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// When updates change the global model.
    pub mode: Mode,
    /// How many devices train in a round, or at a time, across the fleet; every device if omitted.
    #[schemars(range(min = 1))]
    pub participants: Option<usize>,
    /// In sync mode, this share more devices are invited, and each edge server drops its slowest.
    #[schemars(range(min = 0, max = 10))]
    pub over_selection: f64,
    /// How long to wait for a device's update. If omitted: four times what the slowest device should
    /// need and at least 10 s, doubling up to eight times that while nothing arrives.
    pub deadline: Option<Duration>,
    /// In buffered mode, the arrivals that make a new model.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub buffer: usize,
    /// In async mode, the weight with which a fresh update's model is mixed in.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub mixing: f64,
    /// How an update's weight falls with its staleness, in async and buffered mode.
    pub discount: Discount,
    /// Updates that are more versions behind than this are dropped as late.
    pub max_staleness: Option<u64>,
    /// How updates are combined: "mean", "median", "trimmed-mean", "krum", "multi-krum", "bulyan",
    /// or a rule that the program has registered.
    pub rule: String,
    /// Where a rule other than the mean runs.
    pub rule_at: RuleAt,
    /// The attackers that such a rule is set to withstand wherever it runs. If omitted: a fifth of
    /// its inputs, or as many as it can, and at least one.
    #[schemars(range(max = 10_000_000))]
    pub tolerate: Option<usize>,
    /// In sync and buffered mode, how the model moves along the combined update.
    pub server_optimiser: ServerKind,
    /// That optimiser's step size; if omitted, 1 for "sgd" and 0.01 for the others. In buffered mode
    /// that default shrinks, so that an update from each participant moves the model no further than a synchronous round.
    #[schemars(range(max = 1000), extend("exclusiveMinimum" = 0))]
    pub server_rate: Option<f64>,
    /// FedProx's mu: how strongly local training is pulled back to the model that it began with.
    #[schemars(range(min = 0, max = 1000))]
    pub proximal: f64,
    /// Whether SCAFFOLD's control variates correct each device's drift, which doubles the traffic.
    pub scaffold: bool,
    /// How devices shrink their updates.
    pub compression: Compression,
    /// Differential privacy; none if omitted.
    pub privacy: Option<Privacy>,
    /// The model is scored on the test rows every this many rounds; with 0, only at the end.
    pub evaluate_every: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            mode: Mode::Sync,
            participants: None,
            over_selection: 0.0,
            deadline: None,
            buffer: 10,
            mixing: 0.6,
            discount: Discount::Polynomial(0.5),
            max_staleness: None,
            rule: MEAN.to_owned(),
            rule_at: RuleAt::Cloud,
            tolerate: None,
            server_optimiser: ServerKind::Sgd,
            server_rate: None,
            proximal: 0.0,
            scaffold: false,
            compression: Compression::default(),
            privacy: None,
            evaluate_every: 1,
        }
    }
}

impl Settings {
    /// The server optimiser's step size, with this many devices at work.
    pub(super) fn server_rate(&self, participants: usize) -> f32 {
        // While one device trains, the others fill the buffer this many times.
        let steps = participants as f32 / self.buffer as f32;
        let damping = match self.mode {
            Mode::Buffered => (steps * self.discount.factor(steps as u64)).recip().min(1.0),
            Mode::Sync | Mode::Async => 1.0,
        };
        self.server_rate.map_or(self.server_optimiser.default_rate() * damping, |rate| rate as f32)
    }

    pub(super) fn is_too_stale(&self, staleness: u64) -> bool {
        self.max_staleness.is_some_and(|most| staleness > most)
    }

    pub(super) fn central_privacy(&self) -> Option<Mechanism> {
        self.privacy.filter(|privacy| privacy.at == NoiseAt::Cloud).map(Privacy::mechanism)
    }

    /// Whether a device's update depends on its earlier ones.
    pub(super) fn devices_remember(&self) -> bool {
        self.scaffold || self.compression.top_k.is_some()
    }

    /// The vectors of the model's size in one update, with those that the device keeps.
    pub(super) fn vectors_in_an_update(&self) -> u64 {
        1 + 2 * u64::from(self.scaffold) + u64::from(self.compression.top_k.is_some())
    }
}
