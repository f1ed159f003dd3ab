//! A method's extras as a Python dict of numbers and flat arrays.

use edgetwin::agents::federation::Extras;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use crate::bridge::{from_array, to_array};

pub fn to_dict<'py>(py: Python<'py>, extras: &Extras) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, values) in extras.tensors() {
        dict.set_item(name, to_array(py, values)?)?;
    }
    for (name, value) in extras.scalar_values() {
        dict.set_item(name, value)?;
    }
    Ok(dict)
}

/// Reads what `edgetwin._strategy.plain_extras` has made.
pub fn from_dict(dict: &Bound<PyDict>) -> PyResult<Extras> {
    let mut extras = Extras::default();
    for (name, value) in dict {
        let name: String = name.extract()?;
        match value.cast::<PyFloat>() {
            Ok(number) => extras.set_scalar(&name, number.value()),
            Err(_) => extras.set_tensor(&name, from_array(&value)?),
        }
    }
    Ok(extras)
}
