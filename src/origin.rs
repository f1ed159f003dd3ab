//! What results were made from, so that later work can tell whether they still hold.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blake3::{Hash, Hasher};
use edgetwin_agents::flower::Project;
use edgetwin_agents::scenario::PythonName;
use edgetwin_learn::data::{Known, cache_folder};

use crate::{Error, host};

/// The length of each file and when it was last written, or `None` for what is not a file.
type Stamps = BTreeMap<PathBuf, Option<(u64, SystemTime)>>;

/// Some scenarios, and the files that they read.
#[derive(Default)]
pub(crate) struct Origin {
    scenarios: Hasher,
    /// The files that are named by their paths, and those that the objects come from.
    named: Stamps,
    /// The files of the known data sets, which are in the user's cache.
    fetched: Stamps,
}

impl Origin {
    /// The origin of the scenarios with these resolved texts. It reads no file yet.
    pub fn of(scenarios: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut origin = Origin::default();
        for text in scenarios {
            origin.scenarios.update(text.as_ref().as_bytes());
            origin.note_files(&toml::Value::Table(text.as_ref().parse().unwrap_or_default()));
        }
        origin
    }

    /// A hash of this program, with any cap on its instruction set. The nodes of a cluster may
    /// have other CPUs than the one that submits to them, so the CPU itself is left out.
    pub fn build() -> Hash {
        let mut build = Hasher::new();
        build.update(std::env::var_os(edgetwin_simd::CAP).unwrap_or_default().as_encoded_bytes());
        hash_files(build, &host::build())
    }

    /// A hash of the scenarios, with the files that they name. Stored sweeps hold one, so it must
    /// be the same in every build.
    pub fn inputs(&self) -> Hash {
        hash_files(self.scenarios.clone(), self.named.keys())
    }

    /// A hash of the fetched data sets that the scenarios name.
    pub fn fetched(&self) -> Hash {
        hash_files(Hasher::new(), self.fetched.keys())
    }

    /// Refuses to go on if a file has been written since this origin was taken.
    pub fn check(&self) -> Result<(), Error> {
        match self.named.iter().chain(&self.fetched).find(|(path, then)| stamp(path) != **then) {
            None => Ok(()),
            Some((path, _)) => Err(Error::input(format!(
                "the file {} has changed since this command began; \
                 put it back and repeat the command, or start again in another folder",
                path.display()
            ))),
        }
    }

    fn note_files(&mut self, value: &toml::Value) {
        match value {
            toml::Value::Table(table) => table.values().for_each(|value| self.note_files(value)),
            toml::Value::Array(items) => items.iter().for_each(|value| self.note_files(value)),
            toml::Value::String(text)
                if let Ok(name) = text.parse()
                    && !Path::new(text).exists() =>
            {
                self.note_object(&name);
            }
            // An app may write its own results into its folder, so only its code counts.
            toml::Value::String(text)
                if Path::new(text).is_absolute()
                    && let Ok(app) = Project::read(Path::new(text)) =>
            {
                note(&app.folder.join(Project::FILE), &mut self.named);
                app.components().for_each(|name| self.note_object(&name));
            }
            toml::Value::String(text) if Path::new(text).is_absolute() => {
                note(Path::new(text), &mut self.named);
            }
            toml::Value::String(text) => {
                if let (Some(known), Ok(cache)) = (Known::named(text), cache_folder()) {
                    note(&cache.join(known.name()), &mut self.fetched);
                }
            }
            _ => {}
        }
    }

    fn note_object(&mut self, name: &PythonName) {
        host::sources(name).iter().for_each(|path| note(path, &mut self.named));
    }
}

/// Adds a file, or a folder with the files in it.
fn note(path: &Path, stamps: &mut Stamps) {
    let within = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in within.chain([path.to_owned()]) {
        stamps.entry(path).or_insert_with_key(|path| stamp(path));
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.len(), file.modified().ok()?))
}

/// A file that cannot be read adds nothing, which differs from what it added when it could.
fn hash_files<'a>(mut hasher: Hasher, paths: impl IntoIterator<Item = &'a PathBuf>) -> Hash {
    for path in paths.into_iter().filter(|path| path.is_file()) {
        let _ = fs::File::open(path).and_then(|file| hasher.update_reader(file).map(drop));
    }
    hasher.finalize()
}
