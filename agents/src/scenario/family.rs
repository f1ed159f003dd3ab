//! The declaration of a family of agents.

use std::any::Any;
use std::sync::Arc;

use edgetwin_runtime::Metric;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Problem, Stage};

/// Agents that take part in a run when the scenario has any of their sections.
#[derive(Clone, Copy)]
pub struct Family {
    /// The name by which other families need it.
    pub name: &'static str,
    /// Its sections of the scenario file.
    pub sections: &'static [Section],
    /// The families that take part whenever this one does.
    pub needs: &'static [&'static str],
    /// Every metric that it can report.
    pub metrics: &'static [Metric],
    /// Adds its agents to the stage, or says what is wrong with its settings.
    pub build: fn(&mut Stage) -> Result<(), Problem>,
}

/// A struct of settings. Its doc comments, defaults and `#[schemars(range(..))]` feed the parser,
/// the JSON Schema and the reference page. A key that names a file has the schema format `path`.
pub trait Settings: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> Settings for T {}

pub(super) trait AnySettings: Any + Send + Sync {
    fn to_toml(&self) -> toml::Value;
}

impl<T: Settings> AnySettings for T {
    fn to_toml(&self) -> toml::Value {
        // By way of text, a 32-bit 0.97 stays 0.97; `Value::try_from` makes it 0.9700000286102295.
        let text = toml::to_string(self).expect("settings read from TOML can be written as TOML");
        toml::Value::Table(text.parse().expect("it was just written"))
    }
}

type Parser = fn(&str, toml::Value) -> Result<Arc<dyn AnySettings>, Problem>;

/// One `[section]` of the scenario file.
#[derive(Clone, Copy)]
pub struct Section {
    /// What stands between the brackets.
    pub name: &'static str,
    /// Its JSON Schema, with nothing by reference.
    pub schema: fn() -> Schema,
    pub(super) parse: Parser,
}

impl Section {
    /// The section `name`, read as a `T`, in which every key has a default.
    pub const fn of<T: Settings>(name: &'static str) -> Self {
        Section {
            name,
            schema: schema::<T>,
            parse: |name, value| Ok(Arc::new(parse::<T>(name, value)?)),
        }
    }
}

pub(super) fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>()
}

pub(super) fn parse<T: DeserializeOwned>(section: &str, value: toml::Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string().replace('[', ".").replace(']', "");
        let problem =
            Problem::new(format!("{section}.{path}").trim_matches('.'), error.inner().message());
        // Parsers of single values put their advice after a semicolon.
        match problem.message.split_once("; ") {
            Some((message, help)) => Problem::new(&problem.key, message).help(help),
            None => problem,
        }
    })
}
