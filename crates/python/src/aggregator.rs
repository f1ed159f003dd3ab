//! An aggregator that is written in Python.

use edgetwin::agents::federation::{
    Aggregator, Contract, Experiment, Extras, NamedAggregator, Step, Sum, Term, Whole,
};
use edgetwin::agents::scenario::{Problem, PythonName, Stage};
use edgetwin::runtime::Scope;
use pyo3::prelude::*;

use crate::layout::Layout;
use crate::strategy::{Driver, Saved, or_fail};
use crate::{bridge, contract, extras};

pub fn import(name: &PythonName, _: &Stage) -> Result<NamedAggregator, String> {
    let name = name.clone();
    Ok(NamedAggregator::new(name.to_string(), move |experiment| {
        bridge::call(|py| PythonAggregator::new(py, &name, experiment))
            .map_err(|cause| Problem::new("federation.aggregator", cause))
    }))
}

struct PythonAggregator {
    driver: Driver,
    contract: Contract,
    whole: Option<Whole>,
    sends_extras: bool,
    operations_per_update: f64,
    layout: Layout,
}

impl PythonAggregator {
    fn new(py: Python, name: &PythonName, experiment: &Experiment) -> PyResult<Self> {
        let driver = Driver::new(py, "edgetwin._aggregator", name, experiment)?;
        let layout = Layout::of(experiment);
        let says = driver.bind(py);
        says.call_method1("lay_out", (&layout.shapes,))?;
        let whole: Option<_> = says.getattr("whole")?.extract()?;
        Ok(PythonAggregator {
            contract: contract::read(says)?,
            whole: whole.map(|(fewest, attackers)| Whole { fewest, attackers, ..Whole::default() }),
            sends_extras: says.getattr("sends_extras")?.extract()?,
            operations_per_update: says.getattr("operations")?.extract()?,
            layout,
            driver,
        })
    }

    /// The fields of each `edgetwin.Update`.
    fn updates<'py>(
        &self,
        py: Python<'py>,
        terms: &[Term],
    ) -> PyResult<Vec<impl IntoPyObject<'py> + use<'py>>> {
        let deltas = self.driver.bind(py).call_method1("rows", (terms.len(),))?;
        let fields = |(term, delta): (&Term, PyResult<Bound<'py, PyAny>>)| {
            let delta = delta?;
            self.layout.fill(&delta, &term.delta)?;
            let Term { device, samples, steps, loss, staleness, weight, discount, .. } = *term;
            let extras = extras::to_dict(py, term.extras)?;
            Ok((delta, extras, device, samples, steps, loss, staleness, weight, discount))
        };
        terms.iter().zip(deltas.try_iter()?).map(fields).collect()
    }

    /// The fields of `edgetwin.Mean`.
    fn mean<'py>(&self, py: Python<'py>, sum: Sum) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
        let weight = sum.weight;
        let discount = sum.discounted_weight / weight;
        let mut extras = Extras::default();
        extras.add(weight.recip() as f32, &sum.extras);
        let delta = self.layout.to_array(py, &sum.into_mean())?;
        Ok((delta, extras::to_dict(py, &extras)?, weight, discount))
    }
}

impl Aggregator for PythonAggregator {
    type State = Saved;

    fn next(&self, saved: &mut Saved, step: Step, cx: &mut Scope) -> Vec<f32> {
        let Step { version, model, sum, terms, .. } = step;
        let next = or_fail(cx, |py, cx| {
            let current = self.layout.to_array(py, model)?;
            let moment = Some((version, cx));
            let next = if self.whole.is_some() {
                let updates = self.updates(py, terms)?;
                self.driver.act(py, saved, moment, "aggregate", (current, updates))?
            } else {
                self.driver.act(py, saved, moment, "advance", (current, self.mean(py, sum)?))?
            };
            self.layout.to_vector(next.extract()?)
        });
        next.unwrap_or_else(|| model.to_vec())
    }

    fn fold(&self, sum: &mut Sum, terms: &[Term]) {
        match self.whole {
            None => terms.iter().for_each(|term| sum.add(term)),
            Some(Whole { fewest, .. }) if terms.len() < fewest => {}
            // Python gets the updates themselves, so nobody would read their sum.
            Some(_) => terms.iter().for_each(|term| sum.count(term)),
        }
    }

    fn extras(&self, saved: &mut Saved) -> Extras {
        if !self.sends_extras {
            return Extras::default();
        }
        bridge::call_or_abort(|py| {
            extras::from_dict(&self.driver.act(py, saved, None, "extras", ())?.cast_into()?)
        })
    }

    fn whole(&self) -> Option<Whole> {
        self.whole
    }

    fn operations(&self, updates: usize) -> f64 {
        self.operations_per_update * updates as f64
    }

    fn contract(&self) -> Contract {
        self.contract.clone()
    }
}
