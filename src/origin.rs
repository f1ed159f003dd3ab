//! What results were made from, so that later work can tell whether they still hold.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use blake3::{Hash, Hasher};
use edgetwin_agents::scenario::Scenario;

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// A hash of this program.
    pub build: Hash,
    /// A hash of some scenarios, with the files that they name.
    pub inputs: Hash,
}

impl Origin {
    pub fn of<'a>(scenarios: impl IntoIterator<Item = &'a Scenario>) -> Self {
        let (mut build, mut inputs, mut files) = (Hasher::new(), Hasher::new(), BTreeSet::new());
        hash_file(&std::env::current_exe().unwrap_or_default(), &mut build);
        for text in scenarios.into_iter().map(Scenario::to_toml) {
            inputs.update(text.as_bytes());
            named_files(
                &toml::Value::Table(text.parse().expect("it was just written")),
                &mut files,
            );
        }
        files.iter().for_each(|file| hash_file(file, &mut inputs));
        Origin { build: build.finalize(), inputs: inputs.finalize() }
    }
}

fn named_files(value: &toml::Value, files: &mut BTreeSet<PathBuf>) {
    match value {
        toml::Value::Table(table) => table.values().for_each(|value| named_files(value, files)),
        toml::Value::Array(items) => items.iter().for_each(|value| named_files(value, files)),
        toml::Value::String(text) if Path::new(text).is_absolute() => {
            let within = fs::read_dir(text).into_iter().flatten().flatten();
            files.extend(within.map(|entry| entry.path()).chain([text.into()]));
        }
        _ => {}
    }
}

/// A file that cannot be read adds nothing, which differs from what it added when it could.
fn hash_file(path: &Path, hasher: &mut Hasher) {
    if path.is_file() {
        let _ = fs::File::open(path).and_then(|file| hasher.update_reader(file).map(drop));
    }
}
