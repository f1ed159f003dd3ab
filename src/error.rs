//! Why a command did not succeed, and the exit status that says so.

use std::fmt::Display;
use std::io;
use std::path::Path;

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

    /// The process's exit status.
    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Error::Failed(_) => 1,
            Error::Input(_) => 2,
            Error::Interrupted(_) => 130,
        }
    }
}
