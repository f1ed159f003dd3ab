//! The worker processes of one command.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// An `edgetwin._workers.Workers`, which is made when it is first needed and closed with the command.
pub struct Workers(PyOnceLock<Py<PyAny>>);

impl Workers {
    pub fn new() -> Self {
        Workers(PyOnceLock::new())
    }

    /// The Python object. A job that still holds it after the command has ended fails at once.
    pub fn get<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        let make =
            || PyResult::Ok(py.import("edgetwin._workers")?.call_method0("Workers")?.unbind());
        Ok(self.0.get_or_try_init(py, make)?.bind(py))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let Some(workers) = self.0.take() else { return };
        Python::attach(|py| {
            if let Err(error) = workers.call_method0(py, "close") {
                error.write_unraisable(py, None);
            }
        });
    }
}
