//! What a Flower app's `pyproject.toml` says.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::scenario::{Problem, PythonName, tidy_key};

/// A Flower app's folder.
#[derive(Clone, Debug)]
pub struct Project {
    /// Where it is.
    pub folder: PathBuf,
    /// The server app, as `package.module:name`.
    pub server: String,
    /// The client app, likewise.
    pub client: String,
    /// The run config, in which the keys of nested tables are joined by dots.
    pub config: Table,
    /// The nodes of its default federation, if it names one.
    pub(super) nodes: Option<usize>,
}

impl Project {
    /// The file that makes a folder an app.
    pub const FILE: &str = "pyproject.toml";

    /// Reads the app in `folder`, or says what is wrong with it.
    pub fn read(folder: &Path) -> Result<Self, String> {
        let path = folder.join(Self::FILE);
        let place = path.display();
        let text = std::fs::read_to_string(&path);
        let text = text.map_err(|error| format!("cannot read {place}: {error}"))?;
        let file = text.parse().map(Value::Table).map_err(|error| format!("{place}: {error}"))?;
        let at = |keys: &[&str]| {
            ["tool", "flwr"].iter().chain(keys).try_fold(&file, |table, key| table.get(key))
        };
        let component = |key| match at(&["app", "components", key]).and_then(Value::as_str) {
            Some(name) if name.parse::<PythonName>().is_ok() => Ok(name.to_owned()),
            _ => Err(format!(
                "{place} needs `{key} = \"package.module:app\"` under [tool.flwr.app.components]"
            )),
        };
        let config = at(&["app", "config"]).and_then(Value::as_table).map(flattened).transpose();
        let federation = at(&["federations", "default"]).and_then(Value::as_str);
        let nodes =
            federation.and_then(|name| at(&["federations", name, "options", "num-supernodes"]));
        Ok(Project {
            folder: folder.to_owned(),
            server: component("serverapp")?,
            client: component("clientapp")?,
            config: config.map_err(|cause| format!("{place}: {cause}"))?.unwrap_or_default(),
            nodes: nodes.and_then(|count| count.as_integer()?.try_into().ok()),
        })
    }

    /// The names of the server app and the client app, as they hold from any folder.
    pub fn components(&self) -> impl Iterator<Item = PythonName> {
        let names = [&self.server, &self.client].into_iter();
        names.filter_map(|name| Some(name.parse::<PythonName>().ok()?.anchored(&self.folder)))
    }

    /// Puts `values` in the place of the run config's. As in Flower, it must have their keys.
    pub(super) fn configure(&mut self, values: &Table) -> Result<(), Problem> {
        let values = flattened(values).map_err(|cause| Problem::new("flower.config", cause))?;
        for (key, value) in values {
            let is_alike = |known: &&String| tidy_key(known) == tidy_key(&key);
            let keys = || self.config.keys();
            let known = keys().find(|known| **known == key).or_else(|| keys().find(is_alike));
            let Some(known) = known.cloned() else {
                let cause = format!("the app's run config has no `{key}`");
                return Err(
                    Problem::new(format!("flower.config.{key}"), cause).suggest(&key, keys())
                );
            };
            self.config.insert(known, value);
        }
        Ok(())
    }
}

fn flattened(table: &Table) -> Result<Table, String> {
    let mut flat = Table::new();
    for (key, value) in table {
        match value {
            Value::Table(inner) => {
                let entries = flattened(inner)?.into_iter();
                flat.extend(entries.map(|(name, value)| (format!("{key}.{name}"), value)));
            }
            Value::Array(_) | Value::Datetime(_) => {
                return Err(format!("`{key}` must be a number, a text, true or false"));
            }
            _ => _ = flat.insert(key.clone(), value.clone()),
        }
    }
    Ok(flat)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"
        [tool.flwr.app]
        components = { serverapp = "mine.server:app", clientapp = "mine.client:app" }
        config = { num-rounds = 3, model.depth = 2 }
        [tool.flwr.federations]
        default = "local"
        local.options.num-supernodes = 7
    "#;

    fn read(text: &str) -> Result<Project, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(Project::FILE), text).unwrap();
        Project::read(folder.path())
    }

    #[test]
    fn the_run_config_is_flat_and_takes_only_its_own_keys() {
        let mut project = read(FILE).unwrap();
        assert_eq!(project.nodes, Some(7));
        project.configure(&"num_rounds = 5\nmodel.depth = 4".parse().unwrap()).unwrap();
        assert_eq!(project.config, "num-rounds = 5\n'model.depth' = 4".parse().unwrap());
        let problem = project.configure(&"num-round = 1".parse().unwrap()).unwrap_err();
        assert_eq!(problem.help.unwrap(), "did you mean `num-rounds`?");
    }

    #[test]
    fn a_flawed_file_is_refused_with_its_name_and_the_cause() {
        for (from, to, cause) in [
            ("clientapp", "client", "needs `clientapp = "),
            ("server:app", "server", "needs `serverapp = "),
            ("= 3", "= [3]", "`num-rounds` must be a number"),
            ("= 7", "= seven", "line 7"),
        ] {
            let error = read(&FILE.replace(from, to)).unwrap_err();
            assert!(error.contains(Project::FILE) && error.contains(cause), "{error}");
        }
    }
}
