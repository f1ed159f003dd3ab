//! The extension module `edgetwin._native`, through which Python runs the engine and the engine
//! calls a user's Python objects.
#![forbid(unsafe_code)]

mod agents;
mod aggregator;
mod bridge;
mod command;
mod contract;
mod extras;
mod flower;
mod gymnasium;
mod layout;
mod network;
mod options;
mod pytorch;
mod selector;
mod strategy;
mod workers;

use std::sync::Arc;

use edgetwin::Edgetwin;
use edgetwin::agents::federation::{NamedMethod, NamedSchedule};
use edgetwin::agents::python::Casting;
use edgetwin::agents::scenario::Importer;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The engine, with every kind of Python object that a scenario can name.
fn edgetwin() -> Edgetwin {
    let workers = Arc::new(workers::Workers::new());
    pytorch::register(Edgetwin::new(), workers)
        .with(Importer::new(selector::import))
        .with(Importer::new(aggregator::import))
        .with(Importer::new(gymnasium::import))
        .with(flower::host())
        .with(Importer::<Casting>::new(|_, _| Ok(agents::cast)))
        .with(Importer::<NamedMethod>::new(|_, _| {
            Err("in Python, name a method's `federation.trainer` and `federation.aggregator`"
                .into())
        }))
        .with(Importer::<NamedSchedule>::new(|_, _| Err("a schedule is written in Rust".into())))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::command::{Command, install, main};
    #[pymodule_export]
    use super::network::Network;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
