//! A command that a program carries out for its own use, in place of a user at a terminal.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::ProgressBar;

use crate::interrupt;

thread_local! {
    /// The call that this thread is carrying out.
    static CURRENT: RefCell<Option<Call>> = const { RefCell::new(None) };
}

/// What a command has to tell while [`Edgetwin::call`](crate::Edgetwin::call) carries it out.
/// Its clones share that, so another thread can follow the command.
#[derive(Clone, Default)]
pub struct Call(Arc<Mutex<Told>>);

#[derive(Default)]
struct Told {
    folder: Option<PathBuf>,
    bar: Option<ProgressBar>,
    warnings: Vec<String>,
}

impl Call {
    /// The folder of its results, once it has one.
    pub fn folder(&self) -> Option<PathBuf> {
        self.told().folder.clone()
    }

    /// The share of its work that is done, and a few words on that work.
    pub fn progress(&self) -> Option<(f64, String)> {
        let bar = self.told().bar.clone()?;
        Some((bar.position() as f64 / bar.length()?.max(1) as f64, bar.message()))
    }

    /// Its warnings since this was last asked.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.told().warnings)
    }

    /// Stops the calls that are going on in this process, as Ctrl-C stops a command.
    pub fn interrupt_all() {
        interrupt::request();
    }

    pub(crate) fn current() -> Option<Call> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(crate) fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let _listener = interrupt::listen();
        let outer = CURRENT.replace(Some(self.clone()));
        let result = work();
        CURRENT.set(outer);
        result
    }

    pub(crate) fn tell_folder(&self, folder: &Path) {
        self.told().folder = Some(folder.to_owned());
    }

    pub(crate) fn tell_bar(&self, bar: &ProgressBar) {
        self.told().bar = Some(bar.clone());
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.told().warnings.push(warning.to_owned());
    }

    fn told(&self) -> MutexGuard<'_, Told> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
