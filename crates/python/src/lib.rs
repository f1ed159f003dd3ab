//! The extension module `edgetwin._native`, through which Python runs the engine and the engine
//! calls a user's Python objects.
#![forbid(unsafe_code)]

mod bridge;
mod command;

use edgetwin::Edgetwin;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The engine, with every kind of Python object that a scenario can name.
fn edgetwin() -> Edgetwin {
    Edgetwin::new()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::command::{Command, install, main};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
