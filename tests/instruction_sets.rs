//! The cap on the instruction set, as a user of the command meets it.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use edgetwin_simd::CAP;

const SHORT: [&str; 5] = ["quickstart", "--set", "stop.updates=24", "--set", "expect=[]"];

fn under(cap: &str, folder: &Path, command: &str, rest: &[&str]) -> Output {
    let mut edgetwin = Command::new(env!("CARGO_BIN_EXE_edgetwin"));
    edgetwin.current_dir(folder).env(CAP, cap).arg(command).args(SHORT).args(rest);
    edgetwin.output().unwrap()
}

fn has_vectors() -> bool {
    let [widest, scalar] = ["", "scalar"].map(|cap| edgetwin_simd::widest_within(cap).unwrap());
    std::mem::discriminant(&widest) != std::mem::discriminant(&scalar)
}

#[test]
fn an_unknown_cap_is_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    let output = under("avx3", folder.path(), "run", &[]);
    let printed = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{printed}");
    assert!(printed.starts_with("error: EDGETWIN_SIMD is `avx3`"), "{printed}");
}

#[test]
fn a_cap_changes_the_rounding_only_where_the_cpu_has_more() {
    let folder = tempfile::tempdir().unwrap();
    let [widest, avx512, scalar] = ["", "avx512", "scalar"].map(|cap| {
        let out = format!("under-{cap}");
        assert!(under(cap, folder.path(), "run", &["--out", &out]).status.success());
        fs::read(folder.path().join(out).join("model.safetensors")).unwrap()
    });
    assert!(widest == avx512);
    assert_eq!(widest != scalar, has_vectors());
}
