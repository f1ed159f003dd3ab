//! Data and modules from Python, and what the federation and the Python package hand each other.

use std::sync::Arc;

use edgetwin_learn::data::{Column, Partition, Source, Split};
use edgetwin_learn::nn::{Layer, Learner, Native, Tensor};

pub use super::evaluation::Scores;
pub use super::local::Accelerator;
use super::local::Training;
use super::task::Data;
use super::{ModelSettings, Settings};
use crate::scenario::{Problem, PythonName, Stage};

/// Data from Python, as far as sharing it out needs: the features stay there.
///
/// Importing the same name as an `Arc<Split>` gives a copy that has them.
#[derive(Clone)]
pub struct PythonData {
    /// The rows' targets, and their devices if they came as a pair for each.
    pub outline: Arc<Split>,
    /// Whether each row has one class or number as its target. If not, the targets are all zero.
    pub is_labelled: bool,
    /// With a pair for each device, device `d` has the test rows from `[d]` up to `[d + 1]`.
    pub test_bounds: Option<Arc<[u32]>>,
}

/// The module that a federation wants. It is on the stage while a [`PythonModel`] is imported.
#[derive(Clone)]
pub struct ModuleRequest {
    /// The hidden layers to make it of, if the scenario names no module.
    pub layers: Option<Vec<Layer>>,
    /// The first weights of those layers, as they would be without PyTorch.
    pub first: Vec<Tensor>,
    /// A safetensors file to start a named module from.
    pub start: Option<String>,
    /// Whether the model's file is to hold the tensors that never change.
    pub saves_frozen: bool,
    /// The rows.
    pub data: Arc<Split>,
    /// Their name, if they are from Python.
    pub data_name: Option<PythonName>,
    /// Whether a trainer in Python will need the module itself.
    pub has_trainer: bool,
    /// Where it is to run.
    pub accelerator: Accelerator,
}

/// A PyTorch module, ready to train.
pub struct PythonModel {
    /// The module and its engine.
    pub learner: Arc<dyn Learner>,
    /// The rows, in the form that this engine reads.
    pub data: Arc<Split>,
    /// Which engine it is and why, as a line for `check`.
    pub engine: String,
    /// What its evaluations give.
    pub scores: Scores,
}

impl PythonData {
    /// What `data.python` names, if anything.
    pub(super) fn of(stage: &Stage) -> Result<Option<Self>, Problem> {
        let settings: &Data = stage.settings();
        let Some(name) = &settings.python else { return Ok(None) };
        let plain = Source { source: settings.source.source.clone(), ..Source::default() };
        let [given, plain] = [&settings.source, &plain].map(|source| serde_json::json!(source));
        let keys = given.as_object().into_iter().flatten();
        if let Some((key, _)) = keys.into_iter().find(|(key, value)| plain[key] != **value) {
            let cause =
                "this key is for the files of data.source, and data.python takes their place";
            return Err(Problem::new(format!("data.{key}"), cause).help("leave it out"));
        }
        stage.import("data.python", name).map(Some)
    }

    /// How these rows are shared out among so many devices.
    pub(super) fn partition(
        &self,
        devices: usize,
        stage: &mut Stage,
    ) -> Result<Partition, Problem> {
        let settings: &Data = stage.settings();
        let refuse = |cause: &str, help| Err(Problem::new("data.partition", cause).help(help));
        let Some(groups) = &self.outline.groups else {
            return match settings.partition {
                Partition::Column(_) => refuse(
                    "data from Python has no columns",
                    "give a list with a pair (train, test) for each device",
                ),
                Partition::Iid | Partition::Quantity(_) => Ok(settings.partition.clone()),
                _ if self.is_labelled => Ok(settings.partition.clone()),
                _ => refuse(
                    "this partition goes by each row's class, and these rows have no single target",
                    "use \"iid\" or { quantity = 0.5 }, or give a pair for each device",
                ),
            };
        };
        let pairs = groups.names.len();
        if devices < pairs || devices > pairs && settings.samples_per_device.is_none() {
            let cause = format!("the data is for {pairs} devices, but there are {devices}");
            return Err(Problem::new("devices.count", cause).help(format!("set it to {pairs}")));
        }
        if settings.partition != Partition::Iid {
            stage.warn("data.partition is not used, as the data has a pair for each device");
        }
        Ok(Partition::Column(Column::Name("device".into())))
    }
}

/// The key that calls for PyTorch, if any does, with the name that it gives.
pub(super) fn call_for_pytorch(stage: &Stage) -> Option<(&'static str, PythonName)> {
    let module = stage.settings::<ModelSettings>().python.clone();
    let is_on_gpu = stage.settings::<Training>().accelerator == Accelerator::Cuda;
    let sequential = || "torch.nn:Sequential".parse().ok().filter(|_| is_on_gpu);
    (module.map(|name| ("model.python", name)))
        .or_else(|| trainer(stage))
        .or_else(|| sequential().map(|name| ("training.accelerator", name)))
}

fn trainer(stage: &Stage) -> Option<(&'static str, PythonName)> {
    let name = stage.settings::<Settings>().trainer.as_ref()?.parse().ok()?;
    Some(("federation.trainer", name))
}

/// The scenario's model as a PyTorch module, which `key` has called for.
pub(super) fn module(
    (key, name): (&str, PythonName),
    data: Arc<Split>,
    stage: &mut Stage,
) -> Result<PythonModel, Problem> {
    let settings: &ModelSettings = stage.settings();
    if settings.custom.is_some() {
        let cause = format!("{key} calls for a PyTorch module, and this model is in Rust");
        return Err(Problem::new("model.custom", cause).help("leave out one of them"));
    }
    let mut request = ModuleRequest {
        layers: None,
        first: Vec::new(),
        start: settings.start.clone(),
        saves_frozen: settings.save_frozen,
        data,
        data_name: stage.settings::<Data>().python.clone(),
        has_trainer: trainer(stage).is_some(),
        accelerator: stage.settings::<Training>().accelerator,
    };
    if settings.python.is_none() {
        let network = Native(settings.build(&request.data, stage)?);
        request.layers = Some(settings.layers.clone());
        request.first = network.tensors(&settings.first_parameters(&network, stage)?);
        request.start = None;
    }
    stage.provide(request);
    let model: PythonModel = stage.import(key, &name)?;
    stage.describe(&model.engine);
    stage.cast.declare(&model.scores.own);
    Ok(model)
}
