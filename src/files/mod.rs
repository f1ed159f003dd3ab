//! Results on disk, kept so that nothing earlier is lost.

mod claim;
mod manifest;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::claim::Claim;
pub(crate) use self::manifest::Manifest;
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

/// Reads a JSON file that an earlier command wrote.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let read = || Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().map_err(Error::reading(path))
}

/// Writes `value` as one line of JSON, whole or not at all.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    stream_atomically(path, |out| Ok(serde_json::to_writer(out, value)?))
}
