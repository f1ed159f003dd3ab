//! PyTorch modules, their data and their trainers, as the federation's own.

mod data;
mod lowered;
mod model;
mod remote;
mod trainer;

use std::sync::Arc;

use edgetwin::Edgetwin;
use edgetwin::agents::scenario::{Importer, Stage};

use crate::workers::Workers;

/// Lets scenarios name modules, data and trainers.
pub fn register(edgetwin: Edgetwin, workers: Arc<Workers>) -> Edgetwin {
    edgetwin
        .with(Importer::new(data::outline))
        .with(Importer::new(data::copy))
        .with(Importer::new(move |name: &_, stage: &Stage| model::import(name, stage, &workers)))
        .with(Importer::new(trainer::import))
}
