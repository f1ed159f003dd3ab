//! A model's vectors as Python sees them: one tensor after another, each in PyTorch's order.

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
    vector_of: Box<VectorOf>,
}

impl Layout {
    pub fn of(experiment: &Experiment) -> Self {
        // A model only moves values into its tensors, so a value can carry its own place as its bits.
        let numbered: Vec<_> = (0..experiment.parameters as u32).map(f32::from_bits).collect();
        let tensors = experiment.tensors(&numbered);
        let values = tensors.iter().flat_map(|tensor| &tensor.values);
        Layout {
            places: values.map(|value| value.to_bits()).collect(),
            shapes: tensors.into_iter().map(|tensor| (tensor.name, tensor.shape)).collect(),
            vector_of: Box::new(experiment.vector_of()),
        }
    }

    pub fn to_array<'py>(&self, py: Python<'py>, vector: &[f32]) -> PyResult<Bound<'py, PyAny>> {
        Ok(self.to_arrays(py, [vector].into_iter())?.remove(0))
    }

    /// The arrays are rows of one matrix, whose large pages take far less time to get.
    pub fn to_arrays<'py, 'a>(
        &self,
        py: Python<'py>,
        vectors: impl ExactSizeIterator<Item = &'a [f32]>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let shape = (vectors.len(), self.places.len());
        let matrix = py.import("numpy")?.call_method1("empty", (shape, "float32"))?;
        let mut values = Vec::new();
        let fill = |(row, vector): (PyResult<Bound<'py, PyAny>>, &[f32])| {
            let row = row?;
            values.clear();
            values.extend(self.places.iter().map(|&place| vector[place as usize]));
            PyBuffer::get(&row)?.copy_from_slice(py, &values)?;
            Ok(row)
        };
        matrix.try_iter()?.zip(vectors).map(fill).collect()
    }

    /// The engine's vector, from an array for each tensor.
    pub fn to_vector(&self, arrays: Vec<Bound<PyAny>>) -> PyResult<Vec<f32>> {
        let tensors = self.shapes.iter().cloned().zip(arrays).map(|((name, shape), array)| {
            Ok(Tensor { name, shape, values: bridge::from_array(&array)? })
        });
        Ok((self.vector_of)(&tensors.collect::<PyResult<Vec<_>>>()?))
    }
}
