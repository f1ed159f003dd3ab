//! Calls from the engine's threads into Python.

pub use edgetwin::agents::scenario::EXCEPTION;
use edgetwin::agents::scenario::PythonName;
pub use edgetwin::runtime::intern;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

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

/// As [`call`], but an exception ends the agent or the job that is running, which fails the run.
pub fn call_or_abort<R>(work: impl FnOnce(Python) -> PyResult<R>) -> R {
    // Unlike `panic!`, this prints nothing.
    call(work).unwrap_or_else(|traceback| std::panic::resume_unwind(Box::new(traceback)))
}

/// The object of this name.
pub fn resolve<'py>(py: Python<'py>, name: &PythonName) -> PyResult<Bound<'py, PyAny>> {
    py.import("edgetwin._names")?.call_method1("resolve", (name.to_string(),))
}

/// A Python object that is closed when this is dropped.
pub struct Closing(pub Py<PyAny>);

impl Drop for Closing {
    fn drop(&mut self) {
        Python::attach(|py| {
            if let Err(error) = self.0.call_method0(py, "close") {
                error.write_unraisable(py, None);
            }
        });
    }
}

/// A copy of `values`, as a NumPy array.
pub fn to_array<'py>(py: Python<'py>, values: &[f32]) -> PyResult<Bound<'py, PyAny>> {
    array_of(py, values, "f")
}

/// A copy of row numbers or classes, as a NumPy array.
pub fn to_indices<'py>(py: Python<'py>, values: &[u32]) -> PyResult<Bound<'py, PyAny>> {
    array_of(py, values, "uint32")
}

fn array_of<'py, T: Element>(
    py: Python<'py>,
    values: &[T],
    dtype: &str,
) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = EMPTY.import(py, "numpy", "empty")?.call1((values.len(), dtype))?;
    PyBuffer::get(&array)?.copy_from_slice(py, values)?;
    Ok(array)
}

/// The values of a NumPy array, row after row, if they are of this type.
pub fn from_array<T: Element>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    PyBuffer::get(array)?.to_vec(array.py())
}

pyo3::import_exception!(edgetwin._errors, Misuse);

/// The error for a user's object that breaks a rule of its interface. It shows no traceback.
pub fn misuse(message: String) -> PyErr {
    Misuse::new_err(message)
}
