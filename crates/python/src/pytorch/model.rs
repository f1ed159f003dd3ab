//! A scenario's module, on the engine that suits it.

use std::sync::Arc;

use edgetwin::agents::federation::python::{Accelerator, ModuleRequest, PythonModel, Scores};
use edgetwin::agents::scenario::{PythonName, Stage};
use edgetwin::learn::nn::{Layer, Tensor};
use edgetwin::runtime::Metric;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use rand::Rng;

use super::data;
use super::lowered::Lowered;
use super::remote::{Remote, gathered};
use crate::bridge;
use crate::workers::Workers;

/// The rows on which a module is first tried.
const EXAMPLE_ROWS: usize = 8;

/// An `edgetwin._torch.survey.Survey`: a module's tensors as they were built.
pub struct Survey {
    object: Py<PyAny>,
    /// The tensors that are sent.
    pub sent: Vec<Tensor>,
    pub aliases: Vec<(String, String)>,
    saves_frozen: bool,
}

impl Survey {
    fn of(model: &Bound<PyAny>, saves_frozen: bool) -> PyResult<Self> {
        let object = model.getattr("survey")?;
        Ok(Survey {
            sent: tensors(&object.call_method0("sent")?)?,
            aliases: object.call_method0("aliases")?.extract()?,
            object: object.unbind(),
            saves_frozen,
        })
    }

    /// The tensors that never change. They may be most of the model, so no copy is kept.
    pub fn constants(&self) -> Vec<Tensor> {
        if !self.saves_frozen {
            return Vec::new();
        }
        bridge::call_or_abort(|py| tensors(&self.object.bind(py).call_method0("constants")?))
    }
}

pub fn import(name: &PythonName, stage: &Stage, workers: &Workers) -> Result<PythonModel, String> {
    let request: ModuleRequest = stage.get().expect("the federation has left it");
    let is_on_gpu = request.accelerator == Accelerator::Cuda;
    let model = build(name, &request, stage)?;
    let mut survey = bridge::call(|py| Survey::of(model.bind(py), request.saves_frozen))?;
    for tensor in &mut survey.sent {
        let first = request.first.iter().find(|first| first.name == tensor.name);
        first.into_iter().for_each(|first| tensor.values.clone_from(&first.values));
    }
    let lowering = match (is_on_gpu, request.has_trainer) {
        (true, _) => Err("training.accelerator is \"cuda\"".to_owned()),
        (_, true) => Err("its trainer is in Python".to_owned()),
        _ => bridge::call(|py| Lowered::network(model.bind(py)))?,
    };
    let reason = match lowering {
        Ok(network) => {
            let data = match &request.data_name {
                Some(name) => data::copy(name, stage)?,
                None => request.data,
            };
            return Ok(PythonModel {
                learner: Arc::new(Lowered::new(network, survey)?),
                engine: "the module runs on edgetwin's own kernels, as they have all its layers"
                    .into(),
                scores: Scores::usual(&data),
                data,
            });
        }
        Err(reason) => reason,
    };
    let place = if is_on_gpu { "on the GPU" } else { "in a worker process for each thread" };
    bridge::call(|py| {
        let model = model.bind(py);
        let scoring_batch =
            model.call_method1("start", (workers.get(py)?, is_on_gpu))?.extract()?;
        let own: Vec<String> = model.getattr("metrics")?.extract()?;
        let scores = Scores {
            accuracy: model.getattr("has_accuracy")?.extract()?,
            usual_loss: model.getattr("survey")?.getattr("has_usual_loss")?.extract()?,
            own: own.iter().map(|name| own_metric(name)).collect(),
        };
        Ok(PythonModel {
            learner: Arc::new(Remote::new(model, survey, scoring_batch)?),
            data: request.data,
            engine: format!("the module runs in PyTorch, {place}: {reason}"),
            scores,
        })
    })
}

/// An `edgetwin._torch.engine.Model`.
fn build(name: &PythonName, request: &ModuleRequest, stage: &Stage) -> Result<Py<PyAny>, String> {
    let loaded = request.data_name.as_ref().map(|name| data::loaded(name, stage)).transpose()?;
    let train = &request.data.train;
    let shape = train.shape();
    bridge::call(|py| {
        let engine = py.import("edgetwin._torch.engine")?;
        let source = match &request.layers {
            Some(layers) => (Vec::from_iter(layers.iter().map(Layer::to_string)), train.outputs())
                .into_bound_py_any(py)?,
            None => name.to_string().into_bound_py_any(py)?,
        };
        let data = match loaded.filter(|_| train.places().is_some()) {
            Some(loaded) => loaded.object.bind(py).clone(),
            None => {
                let rows = (0..EXAMPLE_ROWS).map(|row| (row * train.len() / EXAMPLE_ROWS) as u32);
                gathered(py, train, &Vec::from_iter(rows))?
            }
        };
        let seed = stage.cast.rng("model", 0).next_u64();
        let shape = (shape.height, shape.width, shape.channels);
        let arguments = (source, seed, &request.start, data, shape, train.class_names().len());
        Ok(engine.call_method1("Model", arguments)?.unbind())
    })
}

fn tensors(named: &Bound<PyAny>) -> PyResult<Vec<Tensor>> {
    let named: Vec<(String, Vec<usize>, Bound<PyAny>)> = named.extract()?;
    let tensor =
        |(name, shape, array)| Ok(Tensor { name, shape, values: bridge::from_array(&array)? });
    named.into_iter().map(tensor).collect()
}

fn own_metric(name: &str) -> Metric {
    let about = "The mean, over the test rows, of one of the module's own metrics.";
    Metric::last(bridge::intern(&format!("model.{name}")), about).headline()
}
