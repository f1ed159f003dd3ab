//! Named tensors in the safetensors format.

use std::collections::BTreeMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Map, json};

use super::{Error, Model};

/// A counter in each of PyTorch's batch norms, which has no effect at a given momentum.
const BATCH_COUNT: &str = "num_batches_tracked";

/// An array with a name.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its name, such as `0.weight`.
    pub name: String,
    /// Its extent along each axis.
    pub shape: Vec<usize>,
    /// Its values, with the last axis varying fastest.
    pub values: Vec<f32>,
}

/// The contents of a `.safetensors` file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// A model's tensors.
    pub tensors: Vec<Tensor>,
    /// Notes in the file's header, such as how to scale the model's inputs.
    pub metadata: BTreeMap<String, String>,
}

impl Weights {
    /// A model's parameters.
    pub fn of(model: &dyn Model, parameters: &[f32]) -> Self {
        Self::named(model.tensors(parameters))
    }

    /// A file of these tensors.
    pub fn named(mut tensors: Vec<Tensor>) -> Self {
        // Noise or a stale update can leave a variance below zero, which engines read as zero.
        for variances in tensors.iter_mut().filter(|tensor| tensor.name.ends_with("running_var")) {
            variances.values.iter_mut().for_each(|variance| *variance = variance.max(0.0));
        }
        let weights = Self { tensors, metadata: BTreeMap::new() };
        weights.with_metadata("format", "pt").with_metadata("edgetwin.format", "1")
    }

    /// Adds a note.
    #[must_use]
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The tensor of this name.
    fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name == name)
    }

    /// The parameters that these weights give `model`.
    ///
    /// # Errors
    /// If a tensor is missing, left over, of another shape or not finite.
    pub fn parameters(&self, model: &dyn Model) -> Result<Vec<f32>, Error> {
        let refuse = |cause: String| Err(Error::Weights(cause));
        let mut wanted = model.tensors(&vec![0.0; model.parameter_count()]);
        let held: Vec<_> = self.tensors.iter().map(|tensor| &tensor.name).collect();
        for Tensor { name, shape, values } in &mut wanted {
            let Some(found) = self.tensor(name) else {
                return refuse(format!(
                    "the model needs a tensor {name:?} of shape {shape:?}, but the file holds {held:?}"
                ));
            };
            if found.shape != *shape {
                return refuse(format!(
                    "tensor {name:?} has shape {:?}, but the model needs {shape:?}",
                    found.shape
                ));
            }
            if !found.values.iter().all(|value| value.is_finite()) {
                return refuse(format!("tensor {name:?} holds NaN or infinity"));
            }
            values.clone_from(&found.values);
        }
        let is_wanted = |name: &str| wanted.iter().any(|tensor| tensor.name == name);
        match held.iter().find(|name| !is_wanted(name) && !name.ends_with(BATCH_COUNT)) {
            Some(name) => refuse(format!("the model has no layer for tensor {name:?}")),
            None => Ok(model.parameters_from(&wanted)),
        }
    }

    /// The file's bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        // The safetensors crate writes metadata in hash order, and a run's files must repeat.
        let mut header = Map::from_iter([("__metadata__".into(), json!(self.metadata))]);
        let mut end = 0;
        for Tensor { name, shape, values } in &self.tensors {
            let offsets = [end, end + size_of_val(&values[..])];
            header.insert(
                name.clone(),
                json!({"dtype": "F32", "shape": shape, "data_offsets": offsets}),
            );
            end = offsets[1];
        }
        let mut header = json!(header).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        let mut bytes = [&(header.len() as u64).to_le_bytes()[..], &header].concat();
        for tensor in &self.tensors {
            bytes.extend(tensor.values.iter().flat_map(|value| value.to_le_bytes()));
        }
        bytes
    }

    /// Reads a file's bytes.
    ///
    /// # Errors
    /// If they are not a whole safetensors file of 32-bit or 64-bit floats.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let unreadable = |cause| {
            Error::Weights(if bytes.starts_with(b"PK") {
                "this is a zip archive, as torch.save writes; use safetensors.torch.save_file"
                    .into()
            } else {
                format!("this is not a whole safetensors file ({cause})")
            })
        };
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let mut views = SafeTensors::deserialize(bytes).map_err(unreadable)?.tensors();
        views.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self {
            tensors: views
                .into_iter()
                .map(|(name, view)| decode(name, &view))
                .collect::<Result<_, _>>()?,
            metadata: header
                .metadata()
                .iter()
                .flatten()
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect(),
        })
    }
}

fn decode(name: String, view: &TensorView) -> Result<Tensor, Error> {
    let bytes = view.data();
    let values = match view.dtype() {
        Dtype::F32 => bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect(),
        Dtype::F64 => {
            bytes.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value) as f32).collect()
        }
        Dtype::I64 if name.ends_with(BATCH_COUNT) => {
            bytes.as_chunks().0.iter().map(|&count| i64::from_le_bytes(count) as f32).collect()
        }
        other => {
            let cause = format!(
                "tensor {name:?} holds {other}; save it as F32 (in PyTorch, model.float())"
            );
            return Err(Error::Weights(cause));
        }
    };
    Ok(Tensor { name, shape: view.shape().to_vec(), values })
}
