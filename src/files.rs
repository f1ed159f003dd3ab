//! Results on disk, kept so that nothing earlier is lost.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// Writes a whole file or nothing: an earlier version stays until the new one is on the disk.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    stream_atomically(path, |out| out.write_all(bytes))
}

/// As [`write_atomically`], for contents that are made as they are written.
pub(crate) fn stream_atomically(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let draft = path.with_added_extension("partial");
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        let mut file = io::BufWriter::with_capacity(1 << 16, fs::File::create(&draft)?);
        contents(&mut file)?;
        file.into_inner()?.sync_data()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(Error::writing(path))
}

/// A folder for new results: `out` if it is new or empty, and with none, `runs/NAME-N`.
pub(crate) fn new_folder(out: Option<&Path>, name: &str) -> Result<PathBuf, Error> {
    let unusable = |path: &Path, error: io::Error| {
        Error::input(format!("cannot make {}: {error}", path.display()))
    };
    if let Some(out) = out {
        fs::create_dir_all(out).map_err(|error| unusable(out, error))?;
        if fs::read_dir(out).map_err(Error::reading(out))?.next().is_some() {
            let out = out.display();
            return Err(Error::input(format!(
                "{out} is not empty, and results are never overwritten; choose another --out"
            )));
        }
        return Ok(out.to_owned());
    }
    let runs = Path::new("runs");
    fs::create_dir_all(runs).map_err(|error| unusable(runs, error))?;
    let name: String = name
        .chars()
        .take(60)
        .map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' })
        .collect();
    let mut number = 0;
    loop {
        number += 1;
        let path = runs.join(format!("{name}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path.clone()).map_err(|error| unusable(&path, error)),
        }
    }
}

/// Reads a JSON file that an earlier command wrote.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let read = || Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().map_err(Error::reading(path))
}

/// Writes `value` as one line of JSON, whole or not at all.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    stream_atomically(path, |out| Ok(serde_json::to_writer(out, value)?))
}
