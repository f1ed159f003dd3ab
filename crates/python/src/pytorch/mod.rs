//! PyTorch modules, their data and their trainers, as the federation's own.

mod data;
mod lowered;
mod model;
mod remote;
mod trainer;

use std::sync::Arc;

use edgetwin::Edgetwin;
use edgetwin::agents::scenario::{Importer, Stage};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;

use crate::workers::Workers;

/// Lets scenarios name modules, data and trainers.
pub fn register(edgetwin: Edgetwin, workers: Arc<Workers>) -> Edgetwin {
    edgetwin
        .with(Importer::new(data::outline))
        .with(Importer::new(data::copy))
        .with(Importer::new(move |name: &_, stage: &Stage| model::import(name, stage, &workers)))
        .with(Importer::new(trainer::import))
}

/// Row numbers or classes, as a NumPy array.
fn to_indices<'py>(py: Python<'py>, values: &[u32]) -> PyResult<Bound<'py, PyAny>> {
    let array = py.import("numpy")?.call_method1("empty", (values.len(), "uint32"))?;
    PyBuffer::get(&array)?.copy_from_slice(py, values)?;
    Ok(array)
}

/// The values of a NumPy array, if they are of this type.
fn values_of<T: Element>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    PyBuffer::get(array)?.to_vec(array.py())
}
