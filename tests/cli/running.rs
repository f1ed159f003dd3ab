//! A command that is still running while its test goes on.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

/// A scenario whose first job trains on 140 million rows, one at a time.
pub const ENDLESS: &str = "quickstart --set training.epochs=100000 --set training.batch=1 \
    --set devices.count=1 --set edges.count=1 --set stop.rounds=2 --set expect=[] --threads 1";

/// A process that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    /// Returns once `command` has written `file` or has ended.
    pub fn start(command: &mut Command, file: &Path) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        await_file(&mut child, file);
        Running(child)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Returns once `child` has written `file` or has ended.
pub fn await_file(child: &mut Child, file: &Path) {
    while !file.exists() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_micros(200));
    }
}
