//! The `[model]` section.

use std::any::Any;
use std::sync::Arc;

use edgetwin_learn::data::Split;
use edgetwin_learn::nn::{self, Layer, Learner, Model, Native, Network, Shape, Weights};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::{Problem, PythonName, Stage};

/// The model that the federation trains.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelSettings {
    /// The hidden layers. The output layer is added to fit the data, so `[]` is softmax regression.
    #[schemars(length(max = 1000))]
    pub layers: Vec<Layer>,
    /// A model in place of `layers`: `residual`, or one that the program has registered.
    pub custom: Option<String>,
    /// A `torch.nn.Module` in place of `layers`, or a function that makes one: "models.py:resnet".
    pub python: Option<PythonName>,
    /// A safetensors file to start from, in place of random weights.
    #[schemars(extend("format" = "path"))]
    pub start: Option<String>,
    /// Whether `model.safetensors` also holds a module's frozen weights, which never change.
    pub save_frozen: bool,
}

impl Default for ModelSettings {
    fn default() -> Self {
        ModelSettings {
            layers: vec![Layer::Dense(64), Layer::Relu],
            custom: None,
            python: None,
            start: None,
            save_frozen: true,
        }
    }
}

/// An architecture that scenarios can name with `model.custom`.
#[derive(Clone, Copy)]
pub struct CustomModel {
    /// Its name.
    pub name: &'static str,
    /// Makes it for inputs of this shape and this many outputs.
    pub build: fn(Shape, usize) -> Result<Box<dyn Model>, nn::Error>,
}

const BUILT_IN: &[CustomModel] = &[
    #[cfg(feature = "dfdx")]
    CustomModel { name: "residual", build: |shape, outputs| nn::residual(shape.size(), outputs) },
];

impl ModelSettings {
    pub(super) fn build(&self, data: &Split, stage: &Stage) -> Result<Arc<dyn Model>, Problem> {
        let shape = data.train.shape();
        let outputs = data.train.outputs();
        let Some(name) = &self.custom else {
            return match Network::new(shape, &self.layers, outputs) {
                Ok(network) => Ok(Arc::new(network)),
                Err(error @ nn::Error::Layer { index, .. }) => {
                    Err(Problem::new(format!("model.layers.{index}"), error))
                }
                Err(error) => Err(Problem::new("model.layers", error)),
            };
        };
        let known: Vec<_> = stage.extensions::<CustomModel>().chain(BUILT_IN).collect();
        let custom = known
            .iter()
            .find(|custom| custom.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                Problem::new("model.custom", format!("no model is registered as `{name}`"))
                    .suggest(name, known.iter().map(|custom| custom.name))
            })?;
        let model =
            (custom.build)(shape, outputs).map_err(|error| Problem::new("model.custom", error))?;
        let takes = model.inputs();
        let gives = model.outputs();
        let features = shape.size();
        if (takes, gives) != (features, outputs) {
            let cause = format!(
                "`{name}` has {takes} inputs and {gives} outputs, but the data needs {features} and {outputs}"
            );
            return Err(Problem::new("model.custom", cause));
        }
        Ok(model.into())
    }

    pub(super) fn first_parameters(
        &self,
        learner: &dyn Learner,
        stage: &Stage,
    ) -> Result<Vec<f32>, Problem> {
        // A PyTorch module has read the file by itself, as its frozen weights may be there too.
        let native = (learner as &dyn Any).downcast_ref();
        let (Some(path), Some(Native(model))) = (&self.start, native) else {
            return Ok(learner.init(&mut stage.cast.rng("model", 0)));
        };
        let parameters = Weights::from_bytes(&stage.read("model.start", path)?)
            .and_then(|file| file.parameters(&**model));
        parameters.map_err(|error| Problem::new("model.start", format!("{path}: {error}")))
    }
}
