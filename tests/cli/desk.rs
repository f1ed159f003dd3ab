//! A scratch folder in which a test runs commands.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::running::Running;

/// A row of a CSV file, by column.
pub type Row = BTreeMap<String, String>;

/// An empty folder to run commands in.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Desk(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs the words of `line` and then `more`, expects `status`, and returns all that it printed.
    #[track_caller]
    pub fn run(&self, status: i32, line: &str, more: &[&str]) -> String {
        let args: Vec<_> = line.split(' ').chain(more.iter().copied()).collect();
        crate::exits(status, self.path(), &args)
    }

    /// Starts the words of `line`, and returns once they have written `file` or have ended.
    pub fn start(&self, line: &str, file: &str) -> Running {
        Running::start(crate::edgetwin(self.path()).args(line.split(' ')), &self.path().join(file))
    }

    /// A hash of each file in a results folder, leaving out the summary's timing.
    pub fn files(&self, folder: &str) -> BTreeMap<String, String> {
        crate::files(&self.path().join(folder))
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path().join(path)).unwrap()
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    pub fn rows(&self, path: &str) -> Vec<Row> {
        csv::Reader::from_reader(self.text(path).as_bytes())
            .deserialize()
            .map(Result::unwrap)
            .collect()
    }

    pub fn write(&self, path: &str, text: impl ToString) {
        fs::write(self.path().join(path), text.to_string()).unwrap();
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.path().join(path)).unwrap();
    }
}
