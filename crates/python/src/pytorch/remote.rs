//! A module that PyTorch runs, a whole training or evaluation at a time.

use edgetwin::learn::data::{Dataset, Targets};
use edgetwin::learn::nn::{Evaluation, Learner, LocalRun, Objective, Tensor, Totals, Trained};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rand::Rng;

use super::model::Survey;
use crate::bridge::{self, from_array, to_array, to_indices};

/// A call costs about a millisecond and a copy of the weights, so it scores several batches.
const BATCHES_PER_CALL: usize = 4;

pub struct Remote {
    /// An `edgetwin._torch.engine.Model`.
    model: Py<PyAny>,
    survey: Survey,
    buffer_count: usize,
    operations: u64,
    scoring_batch: usize,
}

impl Remote {
    pub fn new(model: &Bound<PyAny>, survey: Survey, scoring_batch: usize) -> PyResult<Self> {
        let found = model.getattr("survey")?;
        Ok(Remote {
            model: model.clone().unbind(),
            survey,
            buffer_count: found.call_method0("statistic_count")?.extract()?,
            operations: found.getattr("operations")?.extract()?,
            scoring_batch,
        })
    }

    /// Trains, by a user's trainer if there is an `assignment`, and gives a `jobs.Trained`.
    pub fn train_in<'py>(
        &self,
        py: Python<'py>,
        local: LocalRun,
        rng: &mut dyn Rng,
        assignment: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (rows, how) = training(py, local, &local.passes(rng))?;
        self.model.bind(py).call_method1("train", (rng.next_u64(), rows, how, assignment))
    }
}

impl Learner for Remote {
    fn parameter_count(&self) -> usize {
        self.survey.sent.iter().map(|tensor| tensor.values.len()).sum()
    }

    fn buffer_count(&self) -> usize {
        self.buffer_count
    }

    fn operations(&self) -> u64 {
        self.operations
    }

    fn init(&self, _: &mut dyn Rng) -> Vec<f32> {
        self.parameters_from(&self.survey.sent)
    }

    fn tensors(&self, mut parameters: &[f32]) -> Vec<Tensor> {
        let tensor = |Tensor { name, shape, values }: &Tensor| {
            let values = parameters.split_off(..values.len()).expect("the model's length").to_vec();
            Tensor { name: name.clone(), shape: shape.clone(), values }
        };
        self.survey.sent.iter().map(tensor).collect()
    }

    fn parameters_from(&self, tensors: &[Tensor]) -> Vec<f32> {
        Vec::from_iter(tensors.iter().map(|tensor| &tensor.values[..])).concat()
    }

    fn constants(&self) -> Vec<Tensor> {
        self.survey.constants()
    }

    fn aliases(&self) -> &[(String, String)] {
        &self.survey.aliases
    }

    fn train(
        &self,
        local: LocalRun,
        rng: &mut dyn Rng,
        delta: &mut Vec<f32>,
    ) -> Result<Trained, String> {
        let steps = local.training.step_count(local.rows.len());
        bridge::call(|py| {
            let trained = self.train_in(py, local, rng, None)?;
            *delta = from_array(&trained.getattr("delta")?)?;
            Ok(Trained { loss: trained.getattr("loss")?.extract()?, steps })
        })
    }

    fn gradient(&self, local: LocalRun, rng: &mut dyn Rng) -> Result<(f32, Vec<f32>), String> {
        bridge::call(|py| {
            let (rows, how) = training(py, local, &[local.rows.to_vec()])?;
            let found =
                self.model.bind(py).call_method1("gradient", (rng.next_u64(), rows, how))?;
            Ok((found.getattr("loss")?.extract()?, from_array(&found.getattr("delta")?)?))
        })
    }

    fn evaluate(
        &self,
        parameters: &[f32],
        data: &Dataset,
        sets: &[&[u32]],
    ) -> Result<Vec<Evaluation>, String> {
        bridge::call(|py| {
            let (rows, sets) = handed(py, data, sets)?;
            let arguments = (rows, to_array(py, parameters)?, sets);
            let each = self.model.bind(py).call_method1("evaluate", arguments)?;
            each.try_iter()?.map(|totals| evaluation(&totals?)).collect()
        })
    }

    fn rows_per_call(&self) -> usize {
        self.scoring_batch * BATCHES_PER_CALL.max(128 / self.scoring_batch)
    }
}

/// The features and the targets of rows of one of the engine's own data sets.
pub fn gathered<'py>(py: Python<'py>, data: &Dataset, rows: &[u32]) -> PyResult<Bound<'py, PyAny>> {
    let mut features = Vec::new();
    data.gather(rows, &mut features);
    let rows = rows.iter().map(|&row| row as usize);
    let targets = match data.targets() {
        Targets::Classes { labels, .. } => {
            to_indices(py, &Vec::from_iter(rows.map(|row| labels[row])))?
        }
        Targets::Real(values) => to_array(py, &Vec::from_iter(rows.map(|row| values[row])))?,
    };
    (to_array(py, &features)?, targets).into_bound_py_any(py)
}

/// The rows themselves, unless Python has them already.
type Rows<'py> = Option<Bound<'py, PyAny>>;

/// The rows that `lists` name, and each list under the numbers by which a job knows them.
fn handed<'py>(
    py: Python<'py>,
    data: &Dataset,
    lists: &[&[u32]],
) -> PyResult<(Rows<'py>, Vec<Bound<'py, PyAny>>)> {
    let renumbered = |number: &dyn Fn(u32) -> u32| {
        let list =
            |rows: &&[u32]| to_indices(py, &Vec::from_iter(rows.iter().copied().map(number)));
        lists.iter().map(list).collect::<PyResult<_>>()
    };
    if let Some(places) = data.places() {
        return Ok((None, renumbered(&|row| places.rows[row as usize])?));
    }
    let mut distinct = lists.concat();
    distinct.sort_unstable();
    distinct.dedup();
    let lists = renumbered(&|row| distinct.partition_point(|&other| other < row) as u32)?;
    Ok((Some(gathered(py, data, &distinct)?), lists))
}

/// The rows of `passes`, and the fields of a `jobs.Training`.
fn training<'py>(
    py: Python<'py>,
    local: LocalRun,
    passes: &[Vec<u32>],
) -> PyResult<(Rows<'py>, Bound<'py, PyDict>)> {
    let LocalRun { start, data, training, corrections, .. } = local;
    if training.correction.is_some() || training.objective == Objective::Reconstruction {
        let cause = "PyTorch can take neither a closure on each gradient nor another objective";
        return Err(pyo3::exceptions::PyValueError::new_err(cause));
    }
    let (rows, passes) = handed(py, data, &Vec::from_iter(passes.iter().map(Vec::as_slice)))?;
    let if_any = |values: &[f32]| (!values.is_empty()).then(|| to_array(py, values)).transpose();
    let corrections =
        corrections.iter().map(|one| Ok((one.pull, if_any(one.anchor)?, if_any(one.offset)?)));
    let optimiser = format!("{:?}", training.optimiser);
    let rule = (
        training.learning_rate,
        optimiser,
        training.momentum,
        training.clip,
        training.weight_decay,
    );
    let is_mislabelled = data.places().is_some_and(|places| places.is_flipped);
    let how = PyDict::new(py);
    how.set_item("start", to_array(py, start)?)?;
    how.set_item("passes", passes)?;
    how.set_item("batch", training.batch)?;
    how.set_item("rule", rule)?;
    how.set_item("corrections", corrections.collect::<PyResult<Vec<_>>>()?)?;
    how.set_item("is_flipped", is_mislabelled || training.objective == Objective::FlippedLabels)?;
    Ok((rows, how))
}

fn evaluation(totals: &Bound<PyAny>) -> PyResult<Evaluation> {
    Ok(Evaluation::from(Totals {
        rows: totals.getattr("rows")?.extract()?,
        loss: totals.getattr("loss")?.extract()?,
        hits: totals.getattr("hits")?.extract()?,
        predictions: totals.getattr("predictions")?.extract()?,
        classes: totals.getattr("classes")?.extract()?,
        own: totals.getattr("own")?.extract()?,
    }))
}
