//! What differs when edgetwin is a library inside another program, such as Python.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

use edgetwin_agents::scenario::PythonName;

static HOST: OnceLock<Host> = OnceLock::new();

/// The program that has loaded edgetwin as a library.
pub struct Host {
    /// The files that make up this build, whose hash tells a snapshot of another.
    pub build: Vec<PathBuf>,
    /// The words that start the `edgetwin` command, as a Slurm task must.
    pub command: Vec<OsString>,
    /// The user's files on which a Python object depends. It must run none of them.
    pub sources: fn(&PythonName) -> Vec<PathBuf>,
}

impl Host {
    /// Makes this the process's host, unless it has one.
    pub fn install(self) {
        HOST.get_or_init(|| self);
    }
}

/// What help and errors call the command.
pub(crate) fn name() -> OsString {
    env::args_os().next().filter(|_| HOST.get().is_none()).unwrap_or("edgetwin".into())
}

pub(crate) fn build() -> Vec<PathBuf> {
    HOST.get().map_or_else(|| Vec::from_iter(env::current_exe()), |host| host.build.clone())
}

pub(crate) fn command() -> io::Result<Vec<OsString>> {
    match HOST.get() {
        Some(host) => Ok(host.command.clone()),
        None => Ok(vec![env::current_exe()?.into()]),
    }
}

pub(crate) fn sources(name: &PythonName) -> Vec<PathBuf> {
    HOST.get().map(|host| (host.sources)(name)).unwrap_or_default()
}
