//! The built-in layers, for Python to try against the module that it has read them from.

use std::collections::BTreeMap;

use edgetwin::learn::nn::{self, Batch, Expected, Layer, Model, Scratch, Shape, Weights};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bridge::{from_array, to_array};

#[pyclass(frozen)]
pub struct Network(nn::Network);

#[pymethods]
impl Network {
    #[new]
    fn new(layers: Vec<String>, shape: [usize; 3], outputs: usize) -> PyResult<Self> {
        build(&layers, shape, outputs).map(Self)
    }

    /// The names of its tensors, layer by layer.
    fn names(&self) -> Vec<String> {
        let tensors = self.0.tensors(&vec![0.0; self.0.parameter_count()]);
        tensors.into_iter().map(|tensor| tensor.name).collect()
    }

    /// The outputs for `rows`, and a safetensors file of one step's gradients and changes to the
    /// buffers, without dropout. A lone output is scored by its square.
    fn trial<'py>(
        &self,
        names: BTreeMap<String, String>,
        weights: &[u8],
        rows: &Bound<'py, PyAny>,
        labels: Vec<u32>,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<u8>)> {
        let network = self.0.clone().with_names(&names).map_err(refuse)?;
        let weights = Weights::from_bytes(weights).map_err(refuse)?;
        let parameters = weights.parameters(&network).map_err(refuse)?;
        let inputs = from_array(rows)?;
        let scratch = &mut Scratch::default();
        let outputs = to_array(rows.py(), network.predict(&parameters, &inputs, scratch))?;
        let zeros = vec![0.0; labels.len()];
        let targets = match network.outputs() {
            1 => Expected::Values(&zeros),
            _ => Expected::Classes(&labels),
        };
        let mut gradient = parameters.clone();
        network.gradient(&parameters, Batch { inputs: &inputs, targets }, scratch, &mut gradient);
        let file = Weights { tensors: network.tensors(&gradient), ..Weights::default() };
        Ok((outputs, file.to_bytes()))
    }
}

/// The network of these hidden layers, on rows of this height, width and channels.
pub fn build(layers: &[String], shape: [usize; 3], outputs: usize) -> PyResult<nn::Network> {
    let [height, width, channels] = shape;
    let layers: Result<Vec<Layer>, _> = layers.iter().map(|layer| layer.parse()).collect();
    let input = Shape::image(height, width, channels);
    nn::Network::new(input, &layers.map_err(refuse)?, outputs).map_err(refuse)
}

pub fn refuse(error: nn::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}
