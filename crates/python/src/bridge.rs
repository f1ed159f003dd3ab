//! Calls from the engine's threads into Python.

use edgetwin::agents::scenario::PythonName;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

/// The cause of a run that a user's exception has failed.
pub const EXCEPTION: &str = "a Python exception";

/// Does `work` with the interpreter. An exception becomes its traceback, from the user's code on.
pub fn call<R>(work: impl FnOnce(Python) -> PyResult<R>) -> Result<R, String> {
    Python::attach(|py| {
        work(py).map_err(|error| {
            let describe = || {
                let errors = py.import("edgetwin._errors")?;
                errors.call_method1("describe", (error.clone_ref(py),))?.extract()
            };
            describe().unwrap_or_else(|_: PyErr| error.to_string())
        })
    })
}

/// The object of this name.
pub fn resolve<'py>(py: Python<'py>, name: &PythonName) -> PyResult<Bound<'py, PyAny>> {
    py.import("edgetwin._names")?.call_method1("resolve", (name.to_string(),))
}

/// A copy of `values`, as a NumPy array.
pub fn to_array<'py>(py: Python<'py>, values: &[f32]) -> PyResult<Bound<'py, PyAny>> {
    let array = py.import("numpy")?.call_method1("empty", (values.len(), "float32"))?;
    PyBuffer::get(&array)?.copy_from_slice(py, values)?;
    Ok(array)
}

/// The values of a NumPy array of 32-bit floats, row after row.
pub fn from_array(array: &Bound<PyAny>) -> PyResult<Vec<f32>> {
    PyBuffer::get(array)?.to_vec(array.py())
}
