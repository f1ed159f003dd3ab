//! A Gymnasium environment, for A3C and the robots.

use std::sync::Arc;

use edgetwin::agents::a3c::{Play, Replayed};
use edgetwin::agents::scenario::{PythonName, Stage};
use edgetwin::learn::rl::{End, Step};
use pyo3::intern;
use pyo3::prelude::*;

use crate::bridge;

pub fn import(name: &PythonName, _: &Stage) -> Result<Replayed, String> {
    bridge::call(|py| {
        let found = bridge::resolve(py, name)?;
        let task = py.import("edgetwin._gymnasium")?.call_method1("Task", (found,))?;
        let (observations, actions, time_limit) = task.getattr("sizes")?.extract()?;
        let task = task.unbind();
        let begin = Arc::new(move |seed| begin(&task, seed));
        Ok(Replayed { observations, actions, time_limit, begin })
    })
}

fn begin(task: &Py<PyAny>, seed: u32) -> (Box<dyn Play>, Vec<f32>) {
    bridge::call_or_abort(|py| {
        let (episode, observation) = task.bind(py).call_method1("begin", (seed,))?.extract()?;
        Ok((Box::new(Episode(episode)) as _, bridge::from_array(&observation)?))
    })
}

/// An `edgetwin._gymnasium.Episode`.
struct Episode(Py<PyAny>);

impl Play for Episode {
    fn step(&mut self, action: usize, observation: &mut Vec<f32>) -> Step {
        bridge::call_or_abort(|py| {
            let stepped = self.0.bind(py).call_method1(intern!(py, "step"), (action,))?;
            let (seen, reward, is_terminal, is_success, is_cut_off) = stepped.extract()?;
            *observation = bridge::from_array(&seen)?;
            let end = match (is_terminal, is_success) {
                (true, true) => Some(End::Success),
                (true, false) => Some(End::Failure),
                (false, _) => bool::then_some(is_cut_off, End::TimeLimit),
            };
            Ok(Step { reward, end })
        })
    }
}
