//! Errors and losses, as Python's exceptions and warnings.

use std::ffi::CString;

use cstrace::analysis::printable;
use pyo3::prelude::*;

pyo3::import_exception!(cstrace._errors, Error);
pyo3::import_exception!(cstrace._errors, LossWarning);

pub fn raise(error: cstrace::Error) -> PyErr {
    Error::new_err((error.path.into_os_string(), error.cause))
}

/// `text` as one harmless line.
pub fn line(text: &str) -> CString {
    CString::new(printable(text).as_bytes()).unwrap_or_default()
}

/// Warns of a loss. That fails if the user has made such warnings errors.
pub fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    PyErr::warn(py, &py.get_type::<LossWarning>(), &line(text), 1)
}
