//! The `[agents]` section, which puts agents that are written in Python on the fleet.
//!
//! The Python package casts them. This crate only knows the section, so that a program without
//! Python can check its keys and say what to install.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::{Family, Problem, PythonName, Section, Stage};

/// The name of the family and of its section.
pub const NAME: &str = "agents";

/// This family's registration.
pub(crate) const FAMILY: Family = Family {
    name: NAME,
    sections: &[Section::of::<Settings>(NAME)],
    needs: &["fleet"],
    metrics: &[],
    build,
};

/// Agents of your own, written in Python, on the fleet's nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The `edgetwin.Agent` on each device, such as "mine.py:Peer".
    pub devices: Option<PythonName>,
    /// The one on each edge server.
    pub edges: Option<PythonName>,
    /// The one on the cloud.
    pub cloud: Option<PythonName>,
    /// Each `edgetwin.Invariant` that checks the facts which those agents state.
    #[schemars(length(max = 1000))]
    pub invariants: Vec<PythonName>,
    /// Numbers for the arguments of those classes, by name.
    pub options: BTreeMap<String, f64>,
}

/// Adds the section's agents to a stage. The Python package gives it as the import of any of them.
pub type Casting = fn(&mut Stage) -> Result<(), Problem>;

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let Settings { devices, edges, cloud, .. } = stage.settings();
    let mut named = [("devices", devices), ("edges", edges), ("cloud", cloud)].into_iter();
    let Some((key, name)) = named.find_map(|(key, name)| Some((key, name.as_ref()?))) else {
        return Err(Problem::new(NAME, "it names no agent").help("set devices, edges or cloud"));
    };
    stage.import::<Casting>(&format!("{NAME}.{key}"), name)?(stage)
}
