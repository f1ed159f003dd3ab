//! A monitor whose judgement is a Python object's.

use edgetwin::runtime::{AgentId, Findings, Fixed, Monitor, Time, Violation};
use pyo3::intern;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use super::Setup;
use super::value::{Kept, Message};
use crate::bridge;

/// What a Python agent has stated.
pub struct Fact {
    pub sender: String,
    pub value: Message,
}

#[derive(Serialize, Deserialize)]
pub struct PythonInvariant {
    setup: Fixed<Setup>,
    driver: usize,
    object: Kept,
    /// What the last fact has led it to record.
    records: Vec<(String, f64)>,
    /// The traceback of an exception that the last fact has led to.
    failure: Option<String>,
}

impl PythonInvariant {
    pub(super) fn new(setup: Fixed<Setup>, driver: usize) -> Self {
        PythonInvariant {
            setup,
            driver,
            object: Kept::default(),
            records: Vec::new(),
            failure: None,
        }
    }
}

impl Monitor for PythonInvariant {
    type Fact = Fact;

    fn observe(&mut self, at: Time, _: AgentId, fact: &Fact) -> Result<(), Violation> {
        let judged = bridge::call(|py| {
            let driver = self.setup.drivers[self.driver].bind(py);
            let arguments = (&self.object.0, at.secs(), &fact.sender, fact.value.pickle(py));
            let (object, records, broken): (_, _, Option<(String, String)>) =
                driver.call_method1(intern!(py, "observe"), arguments)?.extract()?;
            self.object = Kept(Some(object));
            self.records = records;
            Ok(broken.map(|(name, detail)| Violation::new(bridge::intern(&name), detail)))
        });
        let violation = judged.map_err(|traceback| self.failure = Some(traceback));
        violation.unwrap_or_default().map_or(Ok(()), Err)
    }

    fn conclude(&mut self, findings: &mut Findings) {
        for (name, value) in self.records.drain(..) {
            findings.record(self.setup.metrics[&name], value);
        }
        if let Some(traceback) = self.failure.take() {
            findings.fail(bridge::EXCEPTION, traceback);
        }
    }
}
