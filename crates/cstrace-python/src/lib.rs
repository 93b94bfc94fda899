//! `cstrace._native`, which the package in `python/` is built on.
//!
//! It converts arguments and results, and keeps decodes off Python's threads. All else is in the
//! `cstrace` crate.

#![cfg(feature = "extension")]

mod arrow;
mod capture;
mod errors;
mod events;
mod options;
mod profile;
mod stream;
mod symbols;
mod table;
mod worker;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        capture::Capture,
        events::{Event, Events},
        profile::Profile,
        symbols::Symbols,
        table::{Batch, Batches, Table},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn write_demo(folder: PathBuf) -> PyResult<()> {
        cstrace::demo::write(&folder).map_err(crate::errors::raise)
    }

    #[pyfunction]
    fn printable(text: &str) -> String {
        cstrace::analysis::printable(text).into_owned()
    }

    /// Raises what opening any capture with these options would.
    #[pyfunction]
    fn check_options(open: crate::options::Open, scope: crate::options::Scope) -> PyResult<()> {
        open.options()?;
        scope.selection().map(drop)
    }
}
