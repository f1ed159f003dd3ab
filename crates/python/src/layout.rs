//! A model's vectors as Python sees them: one tensor after another, each in PyTorch's order.

use std::borrow::Cow;

use edgetwin::agents::federation::Experiment;
use edgetwin::learn::nn::Tensor;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::bridge;

type VectorOf = dyn Fn(&[Tensor]) -> Vec<f32> + Send + Sync;

pub struct Layout {
    /// Each tensor's name and shape.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// Where the engine's vector has each of the tensors' values.
    places: Vec<u32>,
    is_in_order: bool,
    vector_of: Box<VectorOf>,
}

impl Layout {
    pub fn of(experiment: &Experiment) -> Self {
        // A model only moves values into its tensors, so a value can carry its own place as its bits.
        let numbered: Vec<_> = (0..experiment.parameters as u32).map(f32::from_bits).collect();
        let tensors = experiment.tensors(&numbered);
        let values = tensors.iter().flat_map(|tensor| &tensor.values);
        let places: Vec<_> = values.map(|value| value.to_bits()).collect();
        Layout {
            is_in_order: places.iter().copied().eq(0..experiment.parameters as u32),
            places,
            shapes: tensors.into_iter().map(|tensor| (tensor.name, tensor.shape)).collect(),
            vector_of: Box::new(experiment.vector_of()),
        }
    }

    pub fn to_array<'py>(&self, py: Python<'py>, vector: &[f32]) -> PyResult<Bound<'py, PyAny>> {
        bridge::to_array(py, &self.arranged(vector))
    }

    /// As [`to_array`](Self::to_array), into an array that is at hand.
    pub fn fill(&self, array: &Bound<PyAny>, vector: &[f32]) -> PyResult<()> {
        PyBuffer::get(array)?.copy_from_slice(array.py(), &self.arranged(vector))
    }

    fn arranged<'a>(&self, vector: &'a [f32]) -> Cow<'a, [f32]> {
        if self.is_in_order {
            return vector.into();
        }
        self.places.iter().map(|&place| vector[place as usize]).collect()
    }

    /// The engine's vector, from an array for each tensor.
    pub fn to_vector(&self, arrays: Vec<Bound<PyAny>>) -> PyResult<Vec<f32>> {
        let tensors = self.shapes.iter().cloned().zip(arrays).map(|((name, shape), array)| {
            Ok(Tensor { name, shape, values: bridge::from_array(&array)? })
        });
        Ok((self.vector_of)(&tensors.collect::<PyResult<Vec<_>>>()?))
    }
}
