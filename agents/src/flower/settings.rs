//! The `[flower]` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::quantity::Duration;

/// A Flower app, run as it is. Each device is one of its nodes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The folder with the app's `pyproject.toml`.
    #[schemars(extend("format" = "path"))]
    pub app: String,
    /// Values in place of those in the app's run config.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub config: toml::Table,
    /// The CPU cycles for each example that a `train` reply counts, and a third as many for other replies. If omitted, the work is counted from the app's PyTorch layers, or else from the size of its model.
    #[schemars(range(min = 0, max = 1e15))]
    pub cycles_per_example: Option<f64>,
    /// Flower's heartbeat interval. A node that has been silent for twice as long is offline.
    pub heartbeat: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            app: String::new(),
            config: toml::Table::new(),
            cycles_per_example: None,
            heartbeat: Duration::of("30 s"),
        }
    }
}
