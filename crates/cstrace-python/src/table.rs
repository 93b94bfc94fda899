//! Tables and batches, with Arrow's PyCapsule interface.

use std::sync::Arc;

use arrow_schema::Fields;
use cstrace::analysis::table::{self, Field};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arrow;
use crate::stream::{Ending, Pass, Source};

/// Rows that are made as they are read, afresh for each reader.
///
/// Iterate over it for batches, or hand it to pyarrow, pandas, Polars or DuckDB.
#[pyclass(frozen, module = "cstrace")]
pub struct Table {
    fields: Fields,
    source: Arc<Source<table::Batch>>,
}

impl Table {
    pub fn new(fields: &[Field], source: Arc<Source<table::Batch>>) -> Self {
        Self { fields: arrow::fields(fields), source }
    }
}

// The interface lets a producer ignore `requested_schema`: the consumer then casts.
#[pymethods]
impl Table {
    /// The names of its columns.
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name().as_str()).collect()
    }

    /// What decoding it lost, or `None` until it has been read to the end.
    #[getter]
    fn losses<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.source.losses(py)
    }

    fn __iter__(&self) -> Batches {
        Batches { fields: self.fields.clone(), pass: Pass::new(&self.source) }
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        arrow::schema_capsule(py, &self.fields)
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        arrow::stream_capsule(py, &self.fields, Pass::new(&self.source))
    }

    fn __repr__(&self) -> String {
        format!("<Table of {}>", self.columns().join(", "))
    }
}

/// An iterator over the batches of a table. Dropping or closing it stops the decode.
#[pyclass(module = "cstrace")]
pub struct Batches {
    fields: Fields,
    pass: Pass<table::Batch>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Batch>> {
        Ok(self.pass.next(py)?.map(|batch| Batch { fields: self.fields.clone(), batch }))
    }

    /// Stops the decode.
    fn close(&mut self) {
        self.pass.close();
    }
}

/// Consecutive rows of a table. All who take it share its memory.
#[pyclass(frozen, module = "cstrace")]
pub struct Batch {
    fields: Fields,
    batch: table::Batch,
}

#[pymethods]
impl Batch {
    fn __len__(&self) -> usize {
        self.batch.rows()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let array = arrow::array_capsule(py, &self.fields, &self.batch)?;
        Ok((arrow::schema_capsule(py, &self.fields)?, array))
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let batch = self.batch.clone();
        let source = Source::new("<batch>".into(), move |give| {
            give(batch.clone()).map(|()| Ending::default())
        });
        arrow::stream_capsule(py, &self.fields, Pass::new(&source))
    }

    fn __repr__(&self) -> String {
        format!("<Batch of {} rows>", self.batch.rows())
    }
}
