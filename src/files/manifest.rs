//! The file that says which runs a sweep's or a fault search's folder holds.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::claim::DEFAULT_PARENT;
use super::{Claim, read_json};
use crate::Error;
use crate::origin::Origin;

const FORMAT: u32 = 1;

/// Each key of a manifest, and what it means if a folder has another value for it.
const DIFFERENCES: [(&str, &str); 7] = [
    ("build", "another build of the program began it"),
    ("settings", "its settings differ"),
    ("seeds", "it has another number of seeds"),
    ("options", "its options differ"),
    ("inputs", "a data file has changed"),
    ("fetched", "a fetched data set has changed"),
    ("target", "it has another target"),
];

/// Everything that decides the results of some runs. Work goes on only in a folder with the same.
pub(crate) struct Manifest {
    /// The command, after which the file is named.
    command: &'static str,
    contents: Value,
    pub origin: Origin,
}

impl Manifest {
    /// `particulars` are the command's own keys.
    pub fn new<const N: usize>(
        command: &'static str,
        origin: Origin,
        particulars: [(&str, Value); N],
    ) -> Self {
        let mut contents = json!({
            "format": FORMAT,
            "version": env!("CARGO_PKG_VERSION"),
            "build": Origin::build().to_string(),
            "inputs": origin.inputs().to_string(),
            "fetched": origin.fetched().to_string(),
        });
        particulars.into_iter().for_each(|(key, value)| contents[key] = value);
        Manifest { command, contents, origin }
    }

    pub fn file_name(&self) -> String {
        format!("{}.json", self.command)
    }

    /// Claims the folder for these runs: `out`, one under `runs/` that has not `ended`, or a new one.
    pub fn claim(
        &self,
        out: Option<&Path>,
        name: &str,
        ended: fn(&Path) -> bool,
    ) -> Result<Claim, Error> {
        let file = self.file_name();
        let begun = match out {
            Some(out) => out.join(&file).exists().then(|| out.to_owned()),
            None => {
                let entries = fs::read_dir(DEFAULT_PARENT).into_iter().flatten().flatten();
                let folders = entries.map(|entry| entry.path());
                folders.filter(|folder| !ended(folder) && self.confirm(folder).is_ok()).min()
            }
        };
        match begun {
            Some(folder) => self.confirm(&folder).and_then(|()| Claim::again(&folder, &file)),
            None => Claim::new(out, name, &file, &format!("{:#}\n", self.contents)),
        }
    }

    /// Joins the work in `folder`, as a Slurm task does under its submitter's claim.
    pub fn share(&self, folder: &Path) -> Result<Claim, Error> {
        self.confirm(folder).map(|()| Claim::shared(folder))
    }

    /// Refuses a folder that holds other runs than these.
    pub fn confirm(&self, folder: &Path) -> Result<(), Error> {
        let stored: Value = self.stored_in(folder)?;
        match DIFFERENCES.into_iter().find(|(key, _)| stored[key] != self.contents[key]) {
            Some((_, why)) => Err(self.refusal(folder, why)),
            None => Ok(()),
        }
    }

    /// The manifest that `folder` has.
    pub fn stored_in<T: DeserializeOwned>(&self, folder: &Path) -> Result<T, Error> {
        let path = folder.join(self.file_name());
        let stored: Value = read_json(&path)?;
        match &stored["format"] {
            format if format == FORMAT => {
                T::deserialize(&stored).map_err(|error| Error::reading(&path)(error.into()))
            }
            format => Err(Error::later_format(&path, format)),
        }
    }

    /// The error for a folder that holds other runs than these, for the reason `why`.
    pub fn refusal(&self, folder: &Path, why: &str) -> Error {
        let work = if self.command == "chaos" { "fault search" } else { self.command };
        let folder = folder.display();
        Error::input(format!("{folder} holds a different {work} ({why}); choose another --out"))
    }

    /// The value of one of its keys.
    pub fn get(&self, key: &str) -> &Value {
        &self.contents[key]
    }
}
