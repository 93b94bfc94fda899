//! Counts that merge, pickle and export.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use cstrace::Error;
use cstrace::analysis::counts::Aggregate;
use cstrace::analysis::export::Profile as Format;
use cstrace::analysis::table::{Counted, find_symbols};
use cstrace::output::Inputs;
use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;

use crate::capture::Capture;
use crate::errors::raise;
use crate::stream::{Ending, Source};
use crate::table::Table;

/// What errors call a profile, which has no file.
const NAME: &str = "<profile>";

#[pyclass(frozen, module = "cstrace._native")]
#[derive(Default)]
pub struct Profile {
    pub sum: Arc<Aggregate>,
    pub inputs: Inputs,
}

impl Profile {
    fn table(&self, table: Counted, capture: Option<&Capture>) -> Table {
        let (sum, opened) = (self.sum.clone(), capture.map(|capture| capture.opened.clone()));
        let source = Source::new(NAME.into(), move |give| {
            let counts = sum.counts();
            match &opened {
                Some(opened) => opened.with_dependent(|capture, symbols| {
                    table.run(counts, &find_symbols(counts, [symbols]), give)?;
                    capture.verify_images()
                }),
                None => table.run(counts, &Default::default(), give),
            }?;
            Ok(Ending::default())
        });
        Table::new(&table.fields(), source)
    }
}

#[pymethods]
impl Profile {
    #[staticmethod]
    fn merge(py: Python<'_>, profiles: Bound<'_, PyAny>) -> PyResult<Self> {
        let (mut sum, mut inputs) = (Aggregate::default(), Inputs::default());
        for profile in profiles.try_iter()? {
            let profile = profile?.cast_into::<Self>()?;
            let profile = profile.get();
            let merged = py.detach(|| sum.merge(Aggregate::clone(&profile.sum)));
            merged.map_err(|why| PyOverflowError::new_err(format!("the merged profile: {why}")))?;
            inputs.merge(&profile.inputs);
            py.check_signals()?;
        }
        Ok(Self { sum: Arc::new(sum), inputs })
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8], name: PathBuf) -> PyResult<Self> {
        let sum = py.detach(|| Aggregate::from_bytes(data));
        Ok(Self {
            sum: Arc::new(sum.map_err(|why| raise(Error::new(&name, why)))?),
            ..Self::default()
        })
    }

    fn to_bytes(&self, py: Python<'_>) -> Vec<u8> {
        py.detach(|| self.sum.to_bytes())
    }

    fn equals(&self, other: &Self) -> bool {
        self.sum == other.sum
    }

    fn captures(&self) -> u64 {
        self.sum.captures()
    }

    fn binaries(&self) -> Vec<(&str, &str, u64)> {
        let binaries = self.sum.counts().binaries().iter();
        binaries.map(|(id, binary)| (&*binary.name, id.as_str(), binary.instructions())).collect()
    }

    fn losses(&self) -> Vec<(&str, Option<&str>, u64, u64)> {
        let losses = self.sum.losses().iter();
        losses.map(|((cause, file), it)| (&**cause, file.as_deref(), it.count, it.bytes)).collect()
    }

    fn blocks(&self, symbols: Option<&Capture>) -> Table {
        self.table(Counted::Blocks, symbols)
    }

    fn edges(&self, symbols: Option<&Capture>) -> Table {
        self.table(Counted::Edges, symbols)
    }

    /// Each file, with the warning about it. None replaces an input, or a file in `keep`.
    fn export(
        &self,
        py: Python<'_>,
        format: &str,
        folder: PathBuf,
        keep: Vec<PathBuf>,
    ) -> PyResult<Vec<(OsString, Option<String>)>> {
        let format = match format {
            "autofdo" => Format::AutoFdo,
            "llvm" => Format::Llvm,
            "bolt" => Format::Bolt,
            _ => return Err(PyValueError::new_err("the formats are autofdo, llvm and bolt")),
        };
        if self.sum.counts().binaries().is_empty() {
            return Err(raise(Error::new(&folder, "was not written: the profile is empty")));
        }
        let written = py.detach(|| {
            let mut inputs = self.inputs.clone();
            keep.iter().for_each(|path| inputs.add(path));
            cstrace::profiles::write(self.sum.counts(), format, &folder, &inputs)
        });
        Ok(written.map_err(raise)?.into_iter().map(|it| (it.path.into(), it.warning)).collect())
    }
}
