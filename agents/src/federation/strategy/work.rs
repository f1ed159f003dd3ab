//! What a trainer has to work with.

use edgetwin_learn::data::Dataset;
use edgetwin_learn::nn::{self, Model, Training};
use edgetwin_runtime::Stream;

use super::{Extras, Update};

/// Changes a step's gradient, given the parameters at which it was taken.
type Correction<'a> = &'a dyn Fn(&mut [f32], &[f32]);

/// One order, as the device sees it. It gives access to this device's rows and to no others.
#[derive(Clone)]
pub struct Work<'a> {
    /// The device's number.
    pub device: u32,
    /// The rounds so far. Without rounds, an update for each participant counts as one.
    pub round: u64,
    /// The architecture.
    pub model: &'a dyn Model,
    /// The global model's parameters.
    pub parameters: &'a [f32],
    /// What the aggregator sent with them.
    pub extras: &'a Extras,
    /// What the selector sent with the order.
    pub order: Extras,
    /// The length, batch, rate and optimiser that the scenario and the order call for. The device's
    /// virtual time and energy are those of this training, as it was handed over.
    pub training: Training<'a>,
    /// Whether this device's last update became part of a model. It is false unless the trainer's
    /// contract is [acknowledged](super::Contract::acknowledged).
    pub last_counted: bool,
    pub(crate) data: &'a Dataset,
    pub(crate) rows: &'a [u32],
    pub(crate) corrections: Vec<Correction<'a>>,
    /// What the device is up to, if it is an attacker.
    pub(crate) attack: Option<&'a crate::federation::methods::Plot>,
}

impl<'a> Work<'a> {
    /// The rows to train on.
    pub fn samples(&self) -> usize {
        self.rows.len()
    }

    /// The steps that [`Work::train`] takes.
    pub fn steps(&self) -> usize {
        self.training.step_count(self.rows.len())
    }

    /// This work, with `correction(gradient, parameters)` applied before each step.
    #[must_use]
    pub fn corrected(mut self, correction: Correction<'a>) -> Self {
        self.corrections.push(correction);
        self
    }

    /// Trains from the global model.
    pub fn train(&self, rng: &mut Stream) -> Update {
        self.train_from(self.parameters, rng)
    }

    /// Trains from `start`, such as a personal model. The delta is how far that moved.
    pub fn train_from(&self, start: &[f32], rng: &mut Stream) -> Update {
        let correct = |gradient: &mut [f32], parameters: &[f32]| {
            let all = self.training.correction.iter().chain(&self.corrections);
            all.for_each(|correction| correction(gradient, parameters));
        };
        let mut training = self.training;
        if !self.corrections.is_empty() {
            training.correction = Some(&correct);
        }
        let mut update = Update::default();
        let delta = &mut update.delta;
        update.loss = training.delta(self.model, start, self.data, self.rows, rng, delta).loss;
        update
    }

    /// The mean loss of all the rows at `parameters`, and its gradient.
    pub fn gradient(&self, parameters: &[f32], rng: &mut Stream) -> (f32, Vec<f32>) {
        let Work { model, data, rows, training, .. } = self;
        let mut gradient = vec![0.0; parameters.len()];
        let loss =
            nn::gradient(*model, parameters, data, rows, training.objective, rng, &mut gradient);
        (loss, gradient)
    }
}
