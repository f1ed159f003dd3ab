//! LMK: a small sigmoid perceptron, trained on the device, that predicts which link will be best.

use std::collections::VecDeque;

use edgetwin_learn::data::Shape;
use edgetwin_learn::nn::{Layer, Model, Network, Optimiser, OptimiserKind, Scratch, loss};
use edgetwin_runtime::{AgentId, Deferred, Fixed, Job, Scope, Stream, Time};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Setup as Mesh;
use super::hindsight::Choice;
use super::metrics::TRAINING_TIME;
use super::settings::Settings;
use super::table::Neighbour;

/// A link this far under the strongest looks the same as none.
const SPAN_DB: f32 = 20.0;
const FEWEST_EXAMPLES: usize = 32;
/// Layers this small keep no vector unit busy.
const CYCLES_PER_MULTIPLY_ADD: f64 = 4.0;

/// A unit for each link in every layer. The input holds two numbers for each: see [`features`].
pub(super) fn network(settings: &Settings) -> Network {
    let hidden = [Layer::Dense(settings.links), Layer::Sigmoid].repeat(settings.lmk.layers - 2);
    Network::new(Shape::flat(2 * settings.links), &hidden, settings.links)
        .expect("dense layers fit any input")
}

/// For each slot, its mean signal against the strongest's, from -2 to 2, and whether it is the current link.
fn features(candidates: &[Option<Neighbour>], current: Option<AgentId>) -> Vec<f32> {
    let strongest = candidates.iter().flatten().map(|link| link.mean).fold(f32::MIN, f32::max);
    let pair = |link: &Neighbour| {
        [
            2.0 - 4.0 * ((strongest - link.mean) / SPAN_DB).min(1.0),
            f32::from(Some(link.id) == current),
        ]
    };
    candidates.iter().flat_map(|slot| slot.as_ref().map_or([-2.0, 0.0], pair)).collect()
}

#[derive(Clone, Serialize, Deserialize)]
struct Example {
    features: Vec<f32>,
    best: usize,
}

/// A device's examples and network, which a crash wipes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Learner {
    examples: VecDeque<Example>,
    /// Whether any example is newer than the latest training.
    fresh: bool,
    weights: Option<Vec<f32>>,
    /// The training under way, and when it ends.
    training: Option<(Deferred<Training>, Time)>,
    /// The earliest time for the next.
    pub due: Time,
}

impl Learner {
    pub fn is_trained(&self) -> bool {
        self.weights.is_some()
    }

    /// Each slot's logit, once there is a network. The output sigmoid would not change their order.
    pub fn scores(
        &self,
        mesh: &Mesh,
        candidates: &[Option<Neighbour>],
        current: Option<AgentId>,
    ) -> Option<Vec<f32>> {
        let weights = self.weights.as_ref()?;
        Some(Scratch::with(|scratch| {
            mesh.network.forward(weights, &features(candidates, current), 1, scratch).to_vec()
        }))
    }

    /// Keeps a judged choice, if there was anything to choose.
    pub fn gather(&mut self, mesh: &Mesh, choice: &Choice, best: usize) {
        if choice.candidates.iter().flatten().count() > 1 {
            if self.examples.len() == mesh.settings.lmk.memory {
                self.examples.pop_front();
            }
            self.examples
                .push_back(Example { features: features(&choice.candidates, choice.before), best });
            self.fresh = true;
        }
    }

    /// Takes up a network whose training has ended, or starts the next training when it is due.
    pub fn train(&mut self, mesh: &Fixed<Mesh>, cx: &mut Scope) {
        let lmk = &mesh.settings.lmk;
        if let Some((training, _)) = self.training.take_if(|(_, ends)| *ends <= cx.now()) {
            self.weights = Some(training.get().clone());
            self.due = cx.now() + lmk.refresh_every.time();
        }
        let epochs = if self.is_trained() { lmk.refresh_epochs } else { lmk.epochs };
        let ready = self.fresh && self.examples.len() >= FEWEST_EXAMPLES && cx.now() >= self.due;
        if !ready || epochs == 0 || self.training.is_some() {
            return;
        }
        let multiply_adds =
            3.0 * mesh.network.operations() as f64 * (epochs * self.examples.len()) as f64;
        let (cycles, cpu) =
            (CYCLES_PER_MULTIPLY_ADD * multiply_adds, mesh.fleet.device_cpu(cx.index()));
        if !self.is_trained() {
            cx.record(TRAINING_TIME, cycles / cpu.hz);
        }
        let (examples, weights) = (self.examples.iter().cloned().collect(), self.weights.clone());
        let job = Training { mesh: mesh.clone(), examples, weights, epochs, rng: cx.rng("lmk") };
        self.training = Some((cx.compute(job), cx.now() + cpu.run(cycles, cx)));
        self.fresh = false;
    }
}

#[derive(Serialize, Deserialize)]
struct Training {
    mesh: Fixed<Mesh>,
    examples: Vec<Example>,
    weights: Option<Vec<f32>>,
    epochs: usize,
    rng: Stream,
}

impl Job for Training {
    type Output = Vec<f32>;

    fn run(&self) -> Vec<f32> {
        let Mesh { network, settings, .. } = &*self.mesh;
        let (rng, links) = (&mut self.rng.clone(), settings.links);
        let mut weights = self.weights.clone().unwrap_or_else(|| network.init(rng));
        let mut optimiser =
            Optimiser::new(OptimiserKind::Adam, settings.lmk.learning_rate, weights.len());
        let (mut order, mut gradient): (Vec<_>, _) =
            (self.examples.iter().collect(), vec![0.0; weights.len()]);
        let (mut inputs, mut targets, mut errors, mut scratch) =
            (Vec::new(), Vec::new(), Vec::new(), Scratch::default());
        for epoch in 0..self.epochs {
            optimiser
                .set_rate(settings.lmk.learning_rate * (1.0 - epoch as f32 / self.epochs as f32));
            order.shuffle(rng);
            for batch in order.chunks(settings.lmk.batch) {
                inputs.clear();
                targets.clear();
                targets.resize(batch.len() * links, 0.0);
                for (example, targets) in batch.iter().zip(targets.chunks_mut(links)) {
                    let turn = if settings.lmk.symmetric { rng.random_range(0..links) } else { 0 };
                    inputs.extend_from_slice(&example.features[2 * turn..]);
                    inputs.extend_from_slice(&example.features[..2 * turn]);
                    targets[(example.best + links - turn) % links] = 1.0;
                }
                errors.resize(targets.len(), 0.0);
                loss::binary_cross_entropy(
                    network.forward(&weights, &inputs, batch.len(), &mut scratch),
                    &targets,
                    &mut errors,
                );
                network.backward(&weights, &errors, &mut scratch, &mut gradient);
                optimiser.step(&mut weights, &gradient);
            }
        }
        weights
    }
}
