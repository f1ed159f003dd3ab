//! A results folder, kept for one command at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Call, Error, interrupt};

/// Where results go without `--out`.
pub(super) const DEFAULT_PARENT: &str = "runs";
/// The draft of a folder's first file. Only one command can create it, even where there are no locks.
const DRAFT: &str = "claim.partial";

/// The right to write in a folder, held as a lock on its first file, which says what it holds.
pub(crate) struct Claim {
    folder: PathBuf,
    /// What making the claim put on the disk, in order.
    made: Vec<PathBuf>,
    _lock: Option<File>,
}

impl Claim {
    /// Begins a folder by writing its first `file`. The folder is `out`, which must be new or empty,
    /// or with none, `runs/NAME-N`.
    pub fn new(out: Option<&Path>, name: &str, file: &str, contents: &str) -> Result<Self, Error> {
        let _hold = interrupt::hold();
        let existed = out.is_some_and(Path::exists);
        let folder = match out {
            Some(out) => fs::create_dir_all(out).map(|()| out.to_owned()).map_err(unusable(out))?,
            None => numbered_folder(name)?,
        };
        let draft = folder.join(DRAFT);
        let first = folder.join(file);
        require_empty(&folder)?;
        let mut lock = File::create_new(&draft).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => in_use(&folder),
            _ => Error::writing(&first)(error),
        })?;
        let mut publish = || {
            // Another command may have renamed its own draft since the folder was last looked at.
            require_empty(&folder)?;
            try_lock(&lock, &folder)?;
            let written = lock.write_all(contents.as_bytes()).and_then(|()| lock.sync_data());
            written.and_then(|()| fs::rename(&draft, &first)).map_err(Error::writing(&first))
        };
        publish().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        let made = (!existed).then(|| folder.clone()).into_iter().chain([first]).collect();
        Ok(Claim { made, _lock: Some(lock), ..Claim::shared(&folder) })
    }

    /// Claims a folder that an earlier command began with `file`.
    pub fn again(folder: &Path, file: &str) -> Result<Self, Error> {
        let path = folder.join(file);
        // NFS locks only a file that is open for writing, but a read-only folder can still be read.
        let lock = File::options().write(true).open(&path).or_else(|_| File::open(&path));
        let lock = lock.map_err(Error::reading(&path))?;
        try_lock(&lock, folder)?;
        Ok(Claim { _lock: Some(lock), ..Claim::shared(folder) })
    }

    /// A part in a claim that another process holds.
    pub(super) fn shared(folder: &Path) -> Self {
        Call::current().inspect(|call| call.tell_folder(folder));
        Claim { folder: folder.to_owned(), made: Vec::new(), _lock: None }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Removes what the claim made, for a command whose input turns out to be wrong.
    pub fn withdraw(&self) {
        for path in self.made.iter().rev() {
            let _ = if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
        }
    }
}

/// Some cluster file systems have no locks, which is no reason to refuse the work.
fn try_lock(file: &File, folder: &Path) -> Result<(), Error> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(in_use(folder)),
        _ => Ok(()),
    }
}

fn in_use(folder: &Path) -> Error {
    Error::input(format!("{} is in use by another command", folder.display()))
}

fn require_empty(folder: &Path) -> Result<(), Error> {
    let mut entries = fs::read_dir(folder).map_err(Error::reading(folder))?;
    match entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == DRAFT)) {
        true => Ok(()),
        false => Err(Error::occupied(folder)),
    }
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::input(format!("cannot make {}: {error}", path.display()))
}

/// Makes the first `runs/NAME-N` that is free.
fn numbered_folder(name: &str) -> Result<PathBuf, Error> {
    let parent = Path::new(DEFAULT_PARENT);
    fs::create_dir_all(parent).map_err(unusable(parent))?;
    let name: String = name
        .chars()
        .take(60)
        .map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' })
        .collect();
    let mut number = 0;
    loop {
        number += 1;
        let path = parent.join(format!("{name}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path.clone()).map_err(unusable(&path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn of_claims_made_at_once_exactly_one_gets_the_folder() {
        let home = tempfile::tempdir().unwrap();
        for attempt in 0..50 {
            let folder = home.path().join(attempt.to_string());
            let files = ["scenario.toml", "scenario.toml", "sweep.json", "chaos.json"];
            let start = Barrier::new(files.len());
            let claim = |rival: usize| {
                start.wait();
                Claim::new(Some(&folder), "", files[rival], &rival.to_string()).map(|_| rival)
            };
            let winners: Vec<_> = thread::scope(|scope| {
                let rivals = [0, 1, 2, 3].map(|rival| scope.spawn(move || claim(rival)));
                rivals.into_iter().filter_map(|rival| rival.join().unwrap().ok()).collect()
            });
            let [winner] = winners[..] else { panic!("{winners:?}") };
            assert_eq!(fs::read_to_string(folder.join(files[winner])).unwrap(), winner.to_string());
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        }
    }
}
