//! The worker processes of one command.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::bridge::Closing;

/// An `edgetwin._workers.Workers`, which is made when it is first needed and closed with the command.
pub struct Workers(PyOnceLock<Closing>);

impl Workers {
    pub fn new() -> Self {
        Workers(PyOnceLock::new())
    }

    /// The Python object. A job that still holds it after the command has ended fails at once.
    pub fn get<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        let make = || py.import("edgetwin._workers")?.call_method0("Workers");
        let workers = self.0.get_or_try_init(py, || make().map(|made| Closing(made.unbind())))?;
        Ok(workers.0.bind(py))
    }
}
