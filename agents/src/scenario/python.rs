//! How a scenario names a Python object, and how a family gets it.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Problem, Stage};

/// The cause of a run that a user's exception has failed.
pub const EXCEPTION: &str = "a Python exception";

/// The ending of a file in which the Python package keeps an object that it was given.
const HANDED_OVER: &str = ".pickle";

/// A Python object, written `file.py:name` or `package.module:name`.
///
/// In a loaded scenario a file's path is absolute, and a module that lies beside the scenario has
/// that folder before it, so the name holds from anywhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PythonName {
    source: String,
    attribute: String,
}

impl PythonName {
    /// The object's name within its file or module.
    pub fn attribute(&self) -> &str {
        &self.attribute
    }

    /// Whether it was given as an object, so that its file's name means nothing to the user.
    pub fn is_handed_over(&self) -> bool {
        self.source.ends_with(HANDED_OVER)
    }

    /// The same object, for a name that was written in `folder`.
    pub(crate) fn anchored(mut self, folder: &Path) -> Self {
        let package = folder.join(self.source.split('.').next().unwrap_or_default());
        if is_file(&self.source) || package.is_dir() || package.with_extension("py").is_file() {
            let path = folder.join(&self.source);
            self.source = std::path::absolute(&path).unwrap_or(path).display().to_string();
        }
        self
    }
}

fn is_file(source: &str) -> bool {
    source.ends_with(".py") || source.ends_with(HANDED_OVER)
}

/// Whether `text` is Python identifiers joined by dots.
fn is_dotted(text: &str) -> bool {
    text.split('.').all(|word| {
        word.starts_with(|first: char| !first.is_numeric())
            && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    })
}

impl FromStr for PythonName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_module = |source| Path::new(source).file_name()?.to_str().map(is_dotted);
        match text.rsplit_once(':').map(|(source, attribute)| (source.trim(), attribute.trim())) {
            Some((source, attribute))
                if is_dotted(attribute) && (is_file(source) || is_module(source) == Some(true)) =>
            {
                Ok(PythonName { source: source.to_owned(), attribute: attribute.to_owned() })
            }
            _ => Err(format!(
                "`{text}` names no Python object; write \"file.py:name\" or \"package.module:name\""
            )),
        }
    }
}

impl fmt::Display for PythonName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.source, self.attribute)
    }
}

impl TryFrom<String> for PythonName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PythonName> for String {
    fn from(name: PythonName) -> String {
        name.to_string()
    }
}

impl JsonSchema for PythonName {
    fn schema_name() -> Cow<'static, str> {
        "PythonName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "python" })
    }
}

type Import<T> = dyn Fn(&PythonName, &Stage) -> Result<T, String> + Send + Sync;

/// The way from a Python object to a `T`, which the Python package registers with `Edgetwin::with`.
pub struct Importer<T>(Box<Import<T>>);

impl<T> Importer<T> {
    /// An importer that calls `import`, whose error says what is wrong with the object.
    pub fn new(
        import: impl Fn(&PythonName, &Stage) -> Result<T, String> + Send + Sync + 'static,
    ) -> Self {
        Importer(Box::new(import))
    }
}

/// The advice to a user of the plain binary, whose scenario needs the Python package with `extra`.
pub(crate) fn how_to_install(extra: &str) -> String {
    format!(
        "run `pip install \".[{extra}]\"` in edgetwin's source folder, \
         and use the `edgetwin` command that it installs"
    )
}

impl Stage<'_> {
    /// The Python object that the setting `key` names, as a `T`. This runs the user's code.
    pub fn import<T: 'static>(&self, key: &str, name: &PythonName) -> Result<T, Problem> {
        let importer = self.extensions::<Importer<T>>().next().ok_or_else(|| {
            let cause =
                format!("`{}` is a Python object, which this program cannot run", name.attribute);
            Problem::new(key, cause).help(how_to_install("torch"))
        })?;
        (importer.0)(name, self).map_err(|cause| Problem::new(key, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_file_or_a_module_and_then_an_attribute() {
        for text in ["a.py:f", "../my dir/a-b.py:Outer.Inner", "pkg.mod:f", "/home/x/pkg.mod:f"] {
            assert_eq!(text.parse::<PythonName>().unwrap().to_string(), text);
        }
        for text in ["oort", "a.py", "a.py:", ":f", "a.py:f()", "a b:f", "pkg..mod:f", "edge:3"] {
            assert!(text.parse::<PythonName>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_what_lies_beside_the_scenario_is_anchored_there() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let anchored =
            |text: &str| text.parse::<PythonName>().unwrap().anchored(folder).to_string();
        assert_eq!(anchored("mine.py:f"), folder.join("mine.py:f").display().to_string());
        assert_eq!(anchored("src.mine:f"), folder.join("src.mine:f").display().to_string());
        assert_eq!(anchored("torchvision.models:f"), "torchvision.models:f");
        assert_eq!(anchored(&anchored("src.mine:f")), anchored("src.mine:f"));
    }
}
