//! The symbols of one file of a capture.

use std::sync::Arc;

use cstrace::analysis::symbols::{self, Function};
use cstrace::capture::FileId;
use pyo3::prelude::*;

use crate::capture::Opened;
use crate::errors::raise;

#[pyclass(frozen, module = "cstrace._native")]
pub struct Symbols {
    pub opened: Arc<Opened>,
    pub file: FileId,
}

type FunctionRow = (String, String, u64, u64);
type FrameRow = (Option<String>, Option<String>, Option<u32>);

fn row(function: &Function<'_>) -> FunctionRow {
    (function.name().to_owned(), function.linkage_name().to_owned(), function.offset, function.size)
}

impl Symbols {
    /// Without the GIL, since a table is read when it is first needed.
    fn ask<R: Send>(
        &self,
        py: Python<'_>,
        ask: impl FnOnce(&symbols::Symbols<'_>) -> R + Send,
    ) -> PyResult<R> {
        let answer = py.detach(|| {
            self.opened.with_dependent(|capture, all| {
                let answer = ask(all.file(self.file));
                capture.verify_images().map(|()| answer)
            })
        });
        answer.map_err(raise)
    }
}

#[pymethods]
impl Symbols {
    fn function(&self, py: Python<'_>, offset: u64) -> PyResult<Option<FunctionRow>> {
        self.ask(py, |symbols| symbols.function(offset).map(row))
    }

    fn functions(&self, py: Python<'_>) -> PyResult<Vec<FunctionRow>> {
        self.ask(py, |symbols| symbols.functions().iter().map(row).collect())
    }

    fn frames(&self, py: Python<'_>, offset: u64) -> PyResult<Vec<FrameRow>> {
        let row = |frame: symbols::Frame| {
            let (file, line) = frame.line.map(|line| (line.file.to_string(), line.number)).unzip();
            (frame.function, file, line)
        };
        self.ask(py, |symbols| symbols.frames(offset).into_iter().map(row).collect())
    }

    fn address(&self, py: Python<'_>, offset: u64) -> PyResult<Option<u64>> {
        self.ask(py, |symbols| symbols.link_address(offset))
    }

    fn file_offset(&self, py: Python<'_>, address: u64) -> PyResult<Option<u64>> {
        self.ask(py, |symbols| symbols.file_offset(address))
    }
}
