//! Neural networks: a short list of layers over one flat parameter vector.
//!
//! A [`Network`] holds no weights, so one serves a whole fleet. Working memory is a reusable
//! [`Scratch`]. Results depend on the inputs and the kind of CPU alone: never on the thread, on
//! where a slice lies in memory, or on what a scratch was used for before.
//!
//! ```
//! use edgetwin_learn::nn::{Network, Optimiser, OptimiserKind, Scratch, Shape, loss};
//!
//! let network = Network::new(Shape::flat(2), &["dense 8".parse()?, "tanh".parse()?], 2)?;
//! let mut parameters = network.init(&mut rand_pcg::Pcg64Mcg::new(1));
//! let mut optimiser = Optimiser::new(OptimiserKind::Adam, 0.05, parameters.len());
//! let (mut scratch, mut gradient) = (Scratch::default(), vec![0.0; parameters.len()]);
//! let (inputs, xor) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
//! let (mut output_gradient, mut cost) = ([0.0; 8], f32::MAX);
//! for _ in 0..200 {
//!     let logits = network.forward(&parameters, &inputs, 4, &mut scratch);
//!     cost = loss::cross_entropy(logits, &xor, &mut output_gradient);
//!     network.backward(&parameters, &output_gradient, &mut scratch, &mut gradient);
//!     optimiser.step(&mut parameters, &gradient);
//! }
//! assert!(cost < 0.01);
//! # Ok::<(), edgetwin_learn::nn::Error>(())
//! ```

mod activation;
#[cfg(feature = "dfdx")]
mod autodiff;
mod conv;
mod dense;
mod dropout;
mod evaluate;
mod examples;
mod geometry;
mod layer;
mod learner;
pub mod loss;
#[allow(unsafe_code)]
mod matrix;
mod model;
mod network;
mod normalise;
mod optimiser;
mod plan;
mod pool;
mod scratch;
mod sliding;
mod supervised;
mod syntax;
mod torch;
mod train;
pub mod vector;
mod weights;

pub use evaluate::{Evaluation, Totals, evaluate, predict};
pub use examples::Objective;
pub use layer::{Layer, Norm, Padding, Sweep, Window};
pub use learner::{Learner, LinearCorrection, LocalRun, Native};
pub use model::{Batch, Expected, Model};
pub use network::Network;
pub use optimiser::{Optimiser, OptimiserKind};
pub use scratch::Scratch;
pub use train::{Correction, Trained, Training, gradient};
pub use weights::{Tensor, Weights};
#[cfg(feature = "dfdx")]
pub use {
    autodiff::{Dfdx, residual},
    dfdx,
};

pub use crate::data::Shape;

/// Why a model could not be described, built or loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Text that does not describe a layer.
    #[error("{text:?} is not a layer: {cause}")]
    Syntax {
        /// What was written.
        text: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A layer that cannot stand where it does.
    #[error("layer {} (\"{layer}\") {cause}", index + 1)]
    Layer {
        /// Its place in the list, from 0. The output layer comes after the list's last.
        index: usize,
        /// The layer.
        layer: Layer,
        /// What is wrong with it.
        cause: String,
    },
    /// A model whose overall size is out of range.
    #[error("{0}")]
    Size(String),
    /// Weights that cannot be read, or that belong to another model.
    #[error("{0}")]
    Weights(String),
}
