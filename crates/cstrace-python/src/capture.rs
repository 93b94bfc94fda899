//! An open capture, with what is selected of it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use cstrace::analysis::Loss;
use cstrace::analysis::counts::{Aggregate, BinaryId, Counted};
use cstrace::analysis::symbols::Symbolizer;
use cstrace::analysis::table::{self, Row};
use cstrace::capture::FileId;
use cstrace::output::Inputs;
use cstrace::profiles::Vmlinux;
use cstrace::verdict::{self, Empty};
use cstrace::{Check, Error};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;

use crate::events::Events;
use crate::options::{Open, Scope, Selection};
use crate::profile::Profile;
use crate::stream::{Ending, Source};
use crate::symbols::Symbols;
use crate::table::Table;
use crate::worker;

self_cell::self_cell!(
    /// A capture with its symbols, which are read once for all that use it.
    pub struct Opened {
        owner: cstrace::Capture,
        #[not_covariant]
        dependent: Symbolizer,
    }
);

#[pyclass(frozen, module = "cstrace._native")]
#[derive(Clone)]
pub struct Capture {
    pub opened: Arc<Opened>,
    pub selection: Selection,
    vmlinux: Option<PathBuf>,
}

impl Capture {
    pub fn get(&self) -> &cstrace::Capture {
        self.opened.borrow_owner()
    }

    /// The command's verdict on these `losses`.
    pub fn judge(&self, losses: Vec<Loss>, empty: Option<Empty<'_>>) -> Result<Ending, Error> {
        let lost = verdict::reach(self.get(), &losses, empty, self.selection.strict)?;
        let warning = lost.map(|lost| format!("{}: {lost}", self.get().path().display()));
        Ok(Ending { losses, warning })
    }

    fn run<R: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Self) -> Result<R, Error> + Send + 'static,
    ) -> PyResult<R> {
        let this = self.clone();
        worker::run(py, self.get().path(), move || work(&this))
    }

    fn table(&self, row: Row, columns: &[String]) -> PyResult<Table> {
        let (table, this) =
            (table::Table::new(row, columns).map_err(PyValueError::new_err)?, self.clone());
        let fields = table.fields().to_vec();
        let source = Source::new(self.get().path().to_owned(), move |give| {
            let Selection { options, filter, .. } = &this.selection;
            let losses = this.opened.with_dependent(|_, symbols| {
                table.run(symbols, options, filter, &mut |batch| give(batch))
            })?;
            this.get().verify_images()?;
            this.judge(losses, None)
        });
        Ok(Table::new(&fields, source))
    }

    fn file(&self, index: usize) -> PyResult<FileId> {
        let file = (index < self.get().images().len()).then_some(FileId(index));
        file.ok_or_else(|| PyIndexError::new_err("no such image"))
    }
}

type SourceRow = (String, Option<u32>, Option<u8>, String, Option<String>);
type ImageRow = (Option<String>, OsString, Option<String>);

#[pymethods]
impl Capture {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, open: Open, scope: Scope) -> PyResult<Self> {
        let (options, selection) = (open.options()?, scope.selection()?);
        worker::run(py, &path.clone(), move || {
            let capture = cstrace::Capture::open(path, &options)?;
            let opened = Arc::new(Opened::new(capture, |capture| Symbolizer::new(capture)));
            Ok(Self { opened, selection, vmlinux: options.vmlinux })
        })
    }

    fn select(&self, scope: Scope) -> PyResult<Self> {
        Ok(Self { selection: scope.selection()?, ..self.clone() })
    }

    fn notes(&self) -> Vec<String> {
        self.get().notes().to_vec()
    }

    fn trace_bytes(&self) -> u64 {
        self.get().trace_bytes()
    }

    fn sources(&self) -> Vec<SourceRow> {
        let sources = self.get().sources().iter().cloned();
        sources.map(|it| (it.name, it.cpu, it.trace_id, it.protocol.to_string(), it.core)).collect()
    }

    fn image_names(&self) -> Vec<&str> {
        self.get().images().iter().map(|image| image.name()).collect()
    }

    /// Its ID, its path, and why it cannot be used.
    fn image(&self, py: Python<'_>, index: usize) -> PyResult<ImageRow> {
        let file = self.file(index)?;
        self.run(py, move |this| {
            let image = this.get().image(file);
            let id = BinaryId::if_known(image).map(|id| id.to_string());
            Ok((id, image.path().into(), image.bytes().err().map(str::to_owned)))
        })
    }

    fn symbols(&self, index: usize) -> PyResult<Symbols> {
        Ok(Symbols { opened: self.opened.clone(), file: self.file(index)? })
    }

    /// What `cstrace check --json` prints.
    fn check(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, |this| {
            let Selection { options, filter, strict } = &this.selection;
            let check = Check::run_filtered(this.get(), options, filter)?;
            if *strict {
                this.judge(check.gaps.clone(), None)?;
            }
            Ok(serde_json::to_string(&check).expect("a check is plain data"))
        })
    }

    /// The profile, and the warning about its losses.
    fn profile(&self, py: Python<'_>, relink: bool) -> PyResult<(Profile, Option<String>)> {
        self.run(py, move |this| {
            let (capture, Selection { options, filter, .. }) = (this.get(), &this.selection);
            let mut counted = Counted::run(capture, options, filter)?;
            let mut inputs = Inputs::of(capture);
            let mut vmlinux = Vmlinux::new(this.vmlinux.as_deref().filter(|_| relink));
            vmlinux.relink(&mut counted, capture, &mut inputs)?;
            let empty = counted.counts.binaries().is_empty().then(|| Empty::under(filter));
            let Ending { losses, warning } = this.judge(counted.losses, empty)?;
            Ok((
                Profile { sum: Arc::new(Aggregate::new(counted.counts, &losses)), inputs },
                warning,
            ))
        })
    }

    fn ranges(&self, columns: Vec<String>) -> PyResult<Table> {
        self.table(Row::Range, &columns)
    }

    fn branches(&self, columns: Vec<String>) -> PyResult<Table> {
        self.table(Row::Branch, &columns)
    }

    fn events(&self, kinds: Vec<String>, by_time: bool) -> PyResult<Events> {
        Events::new(self.clone(), &kinds, by_time)
    }
}
