//! What a Python selector and a Python aggregator have in common.

use edgetwin::agents::federation::Experiment;
use edgetwin::agents::scenario::PythonName;
use edgetwin::runtime::{Metric, Scope};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCFunction};
use rand::RngExt;

use crate::{bridge, options};

/// A strategy's attributes, pickled. It is empty until the strategy's first act.
pub type Saved = Vec<u8>;

/// A subclass of `edgetwin._strategy.Driver`, which wakes the user's object for each act.
pub struct Driver(Py<PyAny>);

impl Driver {
    /// The driver that `module` has for the object of this `name`.
    pub fn new(
        py: Python,
        module: &str,
        name: &PythonName,
        experiment: &Experiment,
    ) -> PyResult<Self> {
        let found = bridge::resolve(py, name)?;
        let options = options::of(&found, |name, default| experiment.option(name, default))?;
        let samples_of = experiment.samples_of();
        let samples_of = PyCFunction::new_closure(py, None, None, move |arguments, _| {
            arguments.extract().map(|(device,)| samples_of(device))
        })?;
        let Experiment { devices, participants, samples, .. } = *experiment;
        let facts = (devices, participants, samples, samples_of);
        Ok(Driver(py.import(module)?.call_method1("Driver", (found, options, facts))?.unbind()))
    }

    pub fn bind<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.bind(py)
    }

    /// Calls the driver's `method` on the strategy as it was `saved`, and saves it again.
    pub fn act<'py>(
        &self,
        py: Python<'py>,
        saved: &mut Saved,
        mut moment: Option<(u64, &mut Scope)>,
        method: &str,
        arguments: impl IntoPyObject<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let told = moment.as_mut().map(|(version, cx)| {
            (*version, cx.now().secs(), cx.rng(bridge::intern(method)).random::<u128>())
        });
        let acted = self
            .bind(py)
            .call_method1("act", (PyBytes::new(py, saved), told, method, arguments))?;
        let (result, state, records): (_, Bound<PyBytes>, Vec<(String, f64)>) = acted.extract()?;
        state.as_bytes().clone_into(saved);
        if let Some((_, cx)) = moment {
            for (name, value) in records {
                cx.record(Metric::last(bridge::intern(&name), "A strategy's own metric."), value);
            }
        }
        Ok(result)
    }
}

/// The result of `work`, unless an exception in it fails the run.
pub fn or_fail<R>(
    cx: &mut Scope,
    work: impl FnOnce(Python, &mut Scope) -> PyResult<R>,
) -> Option<R> {
    let done = bridge::call(|py| work(py, cx));
    done.map_err(|traceback| cx.fail(bridge::EXCEPTION, traceback)).ok()
}
