//! Data from Python, as the engine's data sets.

use std::sync::Arc;

use edgetwin::agents::federation::python::PythonData;
use edgetwin::agents::scenario::{Problem, PythonName, Stage};
use edgetwin::learn::data::{Dataset, Groups, Places, Shape, Split, Targets};
use pyo3::prelude::*;

use crate::bridge::{self, from_array};

/// An `edgetwin._data.Data`, with what the engine has learned of it.
pub struct Loaded {
    pub object: Py<PyAny>,
    pub known: PythonData,
}

/// The data of this name, which the runs of a command share.
pub fn loaded(name: &PythonName, stage: &Stage) -> Result<Arc<Loaded>, String> {
    once(name, stage, |py| {
        let object = py.import("edgetwin._data")?.call_method1("Data", (name.to_string(),))?;
        Ok(Loaded { known: read_outline(&object)?, object: object.unbind() })
    })
}

pub fn outline(name: &PythonName, stage: &Stage) -> Result<PythonData, String> {
    Ok(loaded(name, stage)?.known.clone())
}

/// The data with its features, for models that run in the engine.
pub fn copy(name: &PythonName, stage: &Stage) -> Result<Arc<Split>, String> {
    let loaded = loaded(name, stage)?;
    let outline = &loaded.known.outline;
    once(name, stage, |py| {
        let data = loaded.object.bind(py);
        let ((height, width, channels), train, test) = data.call_method0("features")?.extract()?;
        let shape = Shape::image(height, width, channels);
        let filled = |set: &Dataset, features: Bound<PyAny>| {
            let targets = set.targets().clone();
            PyResult::Ok(match from_array(&features) {
                Ok(pixels) => Dataset::from_pixels(pixels, shape, targets),
                Err(_) => Dataset::from_floats(from_array(&features)?, shape, targets),
            })
        };
        let mut split = Split::clone(outline);
        split.train = filled(&outline.train, train)?;
        split.test = filled(&outline.test, test)?;
        if data.getattr("is_random")?.extract()? {
            let warning = "the data set draws each row anew, but this model sees one fixed draw";
            split.warnings.push(warning.to_owned());
        }
        Ok(split)
    })
}

fn once<T: Send + Sync + 'static>(
    name: &PythonName,
    stage: &Stage,
    load: impl Fn(Python) -> PyResult<T>,
) -> Result<Arc<T>, String> {
    let load = || bridge::call(&load).map_err(|cause| Problem::new("", cause));
    stage.load(&name.to_string(), load).map_err(|problem| problem.message)
}

fn read_outline(data: &Bound<PyAny>) -> PyResult<PythonData> {
    let (training_rows, test_rows): (u32, u32) = data.getattr("counts")?.extract()?;
    let all_rows = training_rows + test_rows;
    let shape = Shape::flat(data.getattr("row_values")?.extract()?);
    let bytes_each = data.getattr("row_bytes")?.extract()?;
    let targets = data.getattr("targets")?;
    let labels: Option<Vec<u32>> = from_array(&targets).ok();
    let classes = labels.iter().flatten().max().map_or(0, |&most| most as usize + 1);
    let values = from_array(&targets).unwrap_or_else(|_| vec![0.0; all_rows as usize]);
    let set = |first: u32, end: u32| {
        let range = first as usize..end as usize;
        let targets = match &labels {
            Some(labels) => Targets::numbered(labels[range].to_vec(), classes),
            None => Targets::Real(values[range].to_vec()),
        };
        let places = Places { rows: (first..end).collect(), bytes_each, is_flipped: false };
        Dataset::kept_elsewhere(places, shape, targets)
    };
    let device_rows: Option<Vec<usize>> = data.getattr("device_rows")?.extract()?;
    let groups = device_rows.map(|counts| Groups {
        ids: (0..).zip(&counts).flat_map(|(id, &rows)| std::iter::repeat_n(id, rows)).collect(),
        names: (0..counts.len()).map(|device| device.to_string()).collect(),
    });
    let outline = Split {
        train: set(0, training_rows),
        test: set(training_rows, all_rows),
        encoding: None,
        groups,
        attacks: None,
        clues: Vec::new(),
        warnings: Vec::new(),
        seeded: false,
    };
    let test_bounds: Option<Vec<u32>> = data.getattr("test_bounds")?.extract()?;
    Ok(PythonData {
        outline: Arc::new(outline),
        is_labelled: !targets.is_none(),
        test_bounds: test_bounds.map(Arc::from),
    })
}
