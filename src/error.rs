//! Why a command did not succeed, and the exit status that says so.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

/// The exit status after an interrupt, as shells give it.
pub(crate) const INTERRUPTED: u8 = 130;

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input was wrong, and nothing ran.
    #[error("{0}")]
    Input(String),
    /// A run failed, a check found damage, or results could not be written.
    #[error("{0}")]
    Failed(String),
    /// The user interrupted it.
    #[error("{0}")]
    Interrupted(String),
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Error::Input(message.to_string())
    }

    /// For `map_err`: a file of the user's could not be read.
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Error::Input(format!("cannot read {}: {error}", path.display()))
    }

    /// For `map_err`: a result could not be written.
    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Error::Failed(format!("cannot write {}: {error}", path.display()))
    }

    /// A stored file is of a format that this build does not know.
    pub(crate) fn later_format(path: &Path, format: impl Display) -> Self {
        Error::Input(format!(
            "{} has format {format}, which needs a later edgetwin",
            path.display()
        ))
    }

    /// A folder that was to take new results holds something already.
    pub(crate) fn occupied(folder: &Path) -> Self {
        Error::Input(format!(
            "{} is not empty, and results are never overwritten; choose another --out",
            folder.display()
        ))
    }

    /// A run has stopped short, for the reason `why`.
    pub(crate) fn resumable(why: &str, folder: &Path) -> Self {
        Error::Interrupted(format!("{why}; go on with `edgetwin resume {}`", folder.display()))
    }

    /// A sweep or a fault search has stopped short, for the reason `why`.
    pub(crate) fn unfinished(why: impl Display, folder: &Path) -> Self {
        Error::Interrupted(format!("{why}; repeat the command to finish {}", folder.display()))
    }

    /// Prints the error, if there is one, and returns the process's exit status.
    pub(crate) fn report(result: Result<(), Self>) -> u8 {
        let Err(error) = result else { return 0 };
        let (label, status) = match error {
            Error::Failed(_) => ("error: ", 1),
            Error::Input(_) => ("error: ", 2),
            // A terminal has echoed ^C on the line that this would start on.
            Error::Interrupted(_) if io::stderr().is_terminal() => ("\n", INTERRUPTED),
            Error::Interrupted(_) => ("", INTERRUPTED),
        };
        // Ctrl-C also ends the reader of a pipe, and the status must still be right.
        let _ = writeln!(io::stderr(), "{label}{error}");
        status
    }
}
