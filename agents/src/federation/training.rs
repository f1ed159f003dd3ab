//! The making of one update, as a job for the compute pool.

use edgetwin_learn::aggregate::Attack;
use edgetwin_learn::nn::{self, Objective, Trained, vector};
use edgetwin_runtime::{Deferred, Fixed, Job, Scope, Shared, Stream, Time};
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::colluder::Forgery;
use super::plan::{Assignment, Receipt};
use super::privacy::NoiseAt;
use super::setup::Setup;
use crate::fleet::Cpu;
use crate::scenario::Poison;

/// Training on one device's rows, and all that the device does to the result before sending it.
#[derive(Serialize, Deserialize)]
pub struct LocalTraining {
    setup: Fixed<Setup>,
    inputs: Inputs,
    device: u32,
    samples: u32,
    on_device: bool,
    rng: Stream,
}

/// What an update is made from, besides rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Inputs {
    pub base: Shared<Vec<f32>>,
    pub poison: Option<Poison>,
    /// What the colluder has made for this attacker to send.
    pub forgery: Option<Deferred<Forgery>>,
    /// For top-k, the device's previous update, which holds what it left unsent.
    pub previous: Option<Deferred<LocalTraining>>,
    /// For SCAFFOLD, the cloud's control variate.
    pub control: Option<Shared<Vec<f32>>>,
    /// For SCAFFOLD, the device's last update that counted, which holds its own control variate.
    pub counted: Option<Deferred<LocalTraining>>,
}

/// How far training moved the parameters from the model that it was given.
#[derive(Default, Serialize, Deserialize)]
pub struct Delta {
    pub values: Vec<f32>,
    /// How far the device's control variate moved.
    pub control_change: Vec<f32>,
    pub loss: f32,
    /// Known to the simulation, for its metrics and verdict. No defence may look at it.
    pub poisoned: bool,
    pub kept: Kept,
}

/// What stays on the device for its next update.
#[derive(Default, Serialize, Deserialize)]
pub struct Kept {
    unsent: Vec<f32>,
    control: Vec<f32>,
}

impl LocalTraining {
    /// Trains on this node, and notes the cost in `receipt`. Returns how long from now it ends.
    pub fn begin(
        setup: &Fixed<Setup>,
        inputs: Inputs,
        (cpu, assignment): (Cpu, &Assignment),
        receipt: &mut Receipt,
        cx: &mut Scope,
    ) -> (Deferred<Self>, Time) {
        let mut cpu = Cpu { hz: assignment.cpu_hz.map_or(cpu.hz, |hz| hz.min(cpu.hz)), ..cpu };
        if !inputs.trains() {
            // An early answer would give the attacker away, so it idles for as long.
            cpu.kappa = 0.0;
        }
        let cycles = setup.task.cycles_per_sample() * f64::from(receipt.samples);
        (receipt.compute, receipt.compute_j) = (cpu.run(cycles, cx), cpu.joules(cycles));
        let (Receipt { device, samples, .. }, rng) = (*receipt, cx.rng("training"));
        let on_device = !assignment.at_edge;
        let job = LocalTraining { setup: setup.clone(), inputs, device, samples, on_device, rng };
        (if setup.trains_ahead { cx.compute(job) } else { cx.defer(job) }, receipt.compute)
    }

    fn train(&self, offset: Option<&[f32]>, values: &mut Vec<f32>, rng: &mut Stream) -> Trained {
        let (task, base) = (&self.setup.task, &self.inputs.base[..]);
        let mut rows = task.shares.rows(self.device as usize);
        if rows.len() > self.samples as usize {
            rows = rows.sample(rng, self.samples as usize).copied().collect();
        }
        let flips = self.inputs.poison.is_some_and(|poison| poison.attack == Attack::LabelFlip);
        let pull = self.setup.settings.proximal as f32;
        let correct = |gradient: &mut [f32], parameters: &[f32]| {
            for ((slope, parameter), anchor) in gradient.iter_mut().zip(parameters).zip(base) {
                *slope += pull * (parameter - anchor);
            }
            offset.inspect(|offset| vector::axpy(1.0, offset, gradient));
        };
        let settings = &task.training;
        let training = nn::Training {
            optimiser: settings.optimiser,
            objective: if flips { Objective::FlippedLabels } else { Objective::Targets },
            correction: (pull > 0.0 || offset.is_some()).then_some(&correct),
            ..nn::Training::new(settings.epochs, settings.batch, settings.learning_rate as f32)
        };
        training.delta(&*task.model, base, &task.data.train, &rows, rng, values)
    }

    /// SCAFFOLD (Karimireddy et al. 2020): each gradient gains `c - c_i`, and then
    /// `c_i` moves by `-c - delta / (steps x rate)`.
    fn train_with_controls(&self, clouds: &[f32], delta: &mut Delta, rng: &mut Stream) -> Trained {
        let counted = self.inputs.counted.as_ref().map(|update| &update.get().kept.control);
        let mut own = counted.filter(|own| !own.is_empty()).cloned().unwrap_or_default();
        own.resize(clouds.len(), 0.0);
        let mut offset = clouds.to_vec();
        vector::axpy(-1.0, &own, &mut offset);
        let trained = self.train(Some(&offset), &mut delta.values, rng);

        let distance = trained.steps as f32 * self.setup.task.training.learning_rate as f32;
        let mut change = delta.values.clone();
        vector::scale(&mut change, -1.0 / distance);
        vector::axpy(-1.0, clouds, &mut change);
        vector::axpy(1.0, &change, &mut own);
        (delta.control_change, delta.kept.control) = (change, own);
        trained
    }
}

impl Inputs {
    fn trains(&self) -> bool {
        self.poison.is_none_or(|poison| poison.attack.trains())
    }
}

impl Job for LocalTraining {
    type Output = Delta;

    fn run(&self) -> Delta {
        let (inputs, settings) = (&self.inputs, &self.setup.settings);
        let rng = &mut self.rng.clone();
        let mut delta = Delta { poisoned: inputs.poison.is_some(), ..Delta::default() };
        match &inputs.control {
            _ if !inputs.trains() => {
                delta.values.resize(inputs.base.len(), 0.0);
                let counted =
                    inputs.counted.as_ref().map(|update| update.get().kept.control.clone());
                delta.kept.control = counted.unwrap_or_default();
            }
            Some(control) => delta.loss = self.train_with_controls(control, &mut delta, rng).loss,
            None => delta.loss = self.train(None, &mut delta.values, rng).loss,
        }
        match (&inputs.forgery, inputs.poison, settings.privacy) {
            (Some(forgery), ..) => delta.values.clone_from(forgery.get()),
            (_, Some(poison), _) => poison.attack.forge(scale(poison), &mut delta.values, &[], rng),
            (_, _, Some(privacy)) if privacy.at == NoiseAt::Device => {
                privacy.mechanism().bound(&mut delta.values);
                privacy.mechanism().blur(&mut delta.values, rng);
            }
            _ => {}
        }
        if self.on_device {
            if let Some(previous) = &inputs.previous {
                delta.kept.unsent.clone_from(&previous.get().kept.unsent);
            }
            if settings.compression.is_on() {
                delta.values =
                    settings.compression.pack(&delta.values, &mut delta.kept.unsent, rng).unpack();
            }
        }
        delta
    }

    fn wire_bytes(&self) -> Option<u64> {
        let (settings, task) = (&self.setup.settings, &self.setup.task);
        let control = u64::from(settings.scaffold) * task.model_bytes();
        Some(control + if self.on_device { task.update_bytes() } else { task.model_bytes() })
    }

    fn memory_bytes(&self) -> u64 {
        self.setup.task.model_bytes() * self.setup.settings.vectors_in_an_update()
    }
}

/// An attack's strength.
pub fn scale(poison: Poison) -> f32 {
    poison.scale.map_or(poison.attack.default_scale(), |scale| scale as f32)
}
