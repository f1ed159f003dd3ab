//! The command line, for the `edgetwin` command and for the package's functions.

use std::ffi::OsString;
use std::path::PathBuf;

use edgetwin::agents::scenario::PythonName;
use edgetwin::{Call, Error, Host};
use pyo3::prelude::*;

use crate::bridge;

/// Tells the engine which files this build is, and how to start its command.
#[pyfunction]
pub fn install(build: Vec<PathBuf>, command: Vec<OsString>) {
    Host { build, command, sources }.install();
}

/// An object that cannot be found has no sources, and is refused when it is imported.
fn sources(name: &PythonName) -> Vec<PathBuf> {
    let found = bridge::call(|py| {
        py.import("edgetwin._names")?.call_method1("sources", (name.to_string(),))?.extract()
    });
    found.unwrap_or_default()
}

/// Carries out the process's command, and returns its exit status.
#[pyfunction]
pub fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::edgetwin().main_with(arguments))
}

/// A command that one thread carries out while another follows it.
#[pyclass(frozen)]
#[derive(Default)]
pub struct Command(Call);

#[pymethods]
impl Command {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Returns the kind and the text of its error, if it has one.
    fn carry_out(&self, py: Python, arguments: Vec<OsString>) -> Option<(&'static str, String)> {
        py.detach(|| crate::edgetwin().call(arguments, &self.0)).err().map(|error| match error {
            Error::Input(text) => ("input", text),
            Error::Failed(text) => ("failed", text),
            Error::Interrupted(text) => ("interrupted", text),
        })
    }

    fn folder(&self) -> Option<PathBuf> {
        self.0.folder()
    }

    fn progress(&self) -> Option<(f64, String)> {
        self.0.progress()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }

    #[staticmethod]
    fn interrupt_all() {
        Call::interrupt_all();
    }
}
