//! Applies a combined delta to the global model (Reddi et al. 2021).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::nn::vector::{axpy, flush, wide};

/// The share of Adam's and Yogi's first moment that each step keeps, unless another is given.
const MOMENTUM: f32 = 0.9;
const DECAY: f32 = 0.99;
/// Bounds the step of a coordinate that has barely moved.
const ADAPTIVITY: f32 = 1e-3;
/// Moments are kept clear of the denormal numbers below this, which are very slow.
const NEGLIGIBLE: f32 = 1e-30;

/// How the cloud moves the model along a combined delta.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ServerKind {
    /// FedAvg: adds the delta, times the rate.
    #[default]
    Sgd,
    /// FedAdam: Adam's step, without bias correction.
    Adam,
    /// FedYogi: as FedAdam, but the second moment changes by bounded steps.
    Yogi,
}

impl ServerKind {
    /// The rate to use when none is given.
    pub fn default_rate(self) -> f32 {
        if self == Self::Sgd { 1.0 } else { 0.01 }
    }
}

/// A server optimiser and its state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerOptimiser {
    kind: ServerKind,
    rate: f32,
    momentum: f32,
    first: Vec<f32>,
    second: Vec<f32>,
}

impl ServerOptimiser {
    /// An optimiser that has taken no step.
    pub fn new(kind: ServerKind, rate: f32) -> Self {
        let momentum = if kind == ServerKind::Sgd { 0.0 } else { MOMENTUM };
        Self { kind, rate, momentum, first: Vec::new(), second: Vec::new() }
    }

    /// Sets the momentum. SGD is then FedAvgM (Hsu et al. 2019): `v = beta v + delta`, and the
    /// model gains `rate v`. For Adam and Yogi it is the first moment's decay, 0.9 otherwise.
    #[must_use]
    pub fn with_momentum(self, beta: f32) -> Self {
        Self { momentum: beta, ..self }
    }

    /// Moves `model` by one step.
    pub fn step(&mut self, model: &mut [f32], delta: &[f32]) {
        match self.kind {
            ServerKind::Sgd if self.momentum == 0.0 => axpy(self.rate, delta, model),
            ServerKind::Sgd => self.step_with_momentum(model, delta),
            ServerKind::Adam | ServerKind::Yogi => self.step_adaptively(model, delta),
        }
    }

    fn step_with_momentum(&mut self, model: &mut [f32], delta: &[f32]) {
        let momentum = self.momentum;
        self.first.resize(model.len(), 0.0);
        wide!(for (velocity, delta) in self.first.iter_mut().zip(delta) {
            *velocity = flush(momentum * *velocity + delta, NEGLIGIBLE);
        });
        axpy(self.rate, &self.first, model);
    }

    fn step_adaptively(&mut self, model: &mut [f32], delta: &[f32]) {
        let Self { rate, momentum, .. } = *self;
        let yogi = self.kind == ServerKind::Yogi;
        self.first.resize(model.len(), 0.0);
        self.second.resize(model.len(), ADAPTIVITY * ADAPTIVITY);
        let moments = self.first.iter_mut().zip(&mut self.second);
        wide!(
            for ((weight, &delta), (first, second)) in model.iter_mut().zip(delta).zip(moments) {
                *first = flush(momentum * *first + (1.0 - momentum) * delta, NEGLIGIBLE);
                let square = delta * delta;
                let gap = *second - square;
                let change = if yogi && gap != 0.0 { square.copysign(gap) } else { gap };
                *second = (*second - (1.0 - DECAY) * change).max(NEGLIGIBLE);
                *weight += rate * *first / (second.sqrt() + ADAPTIVITY);
            }
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_steps_match_a_case_worked_by_hand() {
        // Deltas 1 then 0 give m = 0.1 then 0.09, and v = 0.01 then 0.0099 (Adam) or 0.01 (Yogi).
        let cases = [
            (ServerKind::Sgd, 0.5),
            (ServerKind::Adam, 0.5 * (0.1 / 0.101 + 0.09 / (0.0099_f32.sqrt() + 0.001))),
            (ServerKind::Yogi, 0.5 * (0.1 / 0.101 + 0.09 / 0.101)),
        ];
        for (kind, expected) in cases {
            let mut optimiser = ServerOptimiser::new(kind, 0.5);
            let mut model = [0.0];
            optimiser.step(&mut model, &[1.0]);
            optimiser.step(&mut model, &[0.0]);
            assert!((model[0] - expected).abs() < 1e-4, "{kind:?}: {model:?}, not {expected}");
        }
    }

    #[test]
    fn momentum_matches_a_case_worked_by_hand() {
        let after = |kind, deltas: &[f32]| {
            let mut optimiser = ServerOptimiser::new(kind, 0.5).with_momentum(0.5);
            let mut model = [0.0];
            deltas.iter().for_each(|&delta| optimiser.step(&mut model, &[delta]));
            model[0]
        };
        // The velocity is 1, then 2.5, then 1.25.
        assert_eq!(after(ServerKind::Sgd, &[1.0, 2.0, 0.0]), 0.5 * 4.75);
        // Yogi's first moment is 0.5, then 0.25, and its second stays at 0.01.
        assert!((after(ServerKind::Yogi, &[1.0, 0.0]) - 0.5 * 0.75 / 0.101).abs() < 1e-3);
    }
}
