//! What holds for every built-in scenario.

use std::time::{Duration, Instant};

use edgetwin::Edgetwin;
use rand::RngExt;

use crate::resume::{OFTEN, start};
use crate::{exits, files};

/// Changes that keep the largest scenarios quick.
fn shortened(name: &str) -> &'static [&'static str] {
    match name {
        "million-devices" => {
            &["--set", "devices.count=30000", "--set", "federation.participants=3000"]
        }
        "d2d-field" => {
            &["--set", "devices.count=40", "--set", "edges.count=1", "--set", "expect=[]"]
        }
        _ => &[],
    }
}

#[test]
fn each_is_described_and_valid() {
    let edgetwin = Edgetwin::new();
    for (name, text) in edgetwin.scenarios() {
        assert!(text.starts_with("# "), "{name}");
        let scenario = edgetwin.load(name, &[""; 0]).unwrap().scenario;
        assert_eq!(
            edgetwin.parse(&scenario.to_toml()).unwrap().scenario.to_toml(),
            scenario.to_toml()
        );
        assert_eq!(edgetwin.build(&scenario).err(), None, "{name}");
    }
}

/// One run on one thread is left alone. Another on eight is killed at a random moment after its
/// first snapshot and resumed on two, so equal files also show that threads change nothing.
#[test]
fn each_ends_with_the_same_files_when_killed_and_resumed_on_other_threads() {
    let mut rng = edgetwin::runtime::random::stream(1, "kill", 0);
    for (name, _) in Edgetwin::new().scenarios().iter().filter(|scenario| !scenario.0.contains('/'))
    {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let run = [&["run", name], shortened(name), &OFTEN].concat();
        let began = Instant::now();
        exits(0, home, &[&run[..], &["--threads", "1", "--out", "whole"]].concat());
        let took: Duration = began.elapsed();

        let mut child =
            start(home, &[&run[..], &["--threads", "8", "--out"]].concat(), "cut", "snapshot.bin");
        std::thread::sleep(took.mul_f64(rng.random_range(0.0..0.4)));
        child.kill().unwrap();
        child.wait().unwrap();
        exits(0, home, &["resume", "cut", "--threads", "2"]);
        assert_eq!(files(&home.join("cut")), files(&home.join("whole")), "{name}");
    }
}
