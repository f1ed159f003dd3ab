//! A scenario's numbers for the arguments of a user's class.

use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The value of each number that `class` takes, as `option` gives it for a name and a default.
pub fn of<'py>(
    class: &Bound<'py, PyAny>,
    mut option: impl FnMut(&str, f64) -> f64,
) -> PyResult<Bound<'py, PyDict>> {
    let py = class.py();
    let names: Vec<String> =
        py.import("edgetwin._options")?.call_method1("names", (class,))?.extract()?;
    let given = PyDict::new(py);
    for name in names {
        // No scenario can give this number.
        let value = option(&name, f64::NAN);
        if !value.is_nan() {
            given.set_item(name, value)?;
        }
    }
    Ok(given)
}
