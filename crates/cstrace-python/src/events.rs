//! Events, one Python object each.

use std::sync::Arc;

use cstrace::analysis::events::{self, KINDS};
use cstrace::analysis::ordered::{Entry, Order, Ordered, Origin, Timebase};
use cstrace::capture::{FileId, SourceId};
use cstrace::decode::{Outcome, Range};
use cstrace::{Error, Event as Decoded};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};
use serde_json::Value;

use crate::capture::{Capture, Opened};
use crate::stream::{Ending, Pass, Source};
use crate::worker::Give;

/// Events cross from the decoder's thread this many at a time.
const CHUNK: usize = 4096;

/// What consecutive events share.
struct Who {
    opened: Arc<Opened>,
    timebase: Timebase,
    source: SourceId,
    cpu: Option<u32>,
    pid: Option<u32>,
    tid: Option<u32>,
    comm: Option<String>,
}

#[derive(Default)]
struct Chunk {
    entries: Vec<Entry>,
    /// Each with the first of its entries.
    who: Vec<(usize, Arc<Who>)>,
}

/// An iterator over events. Dropping or closing it stops the decode.
#[pyclass(module = "cstrace")]
pub struct Events {
    pass: Pass<Chunk>,
    chunk: Chunk,
    /// The next entry of the chunk, and who the last one was of.
    next: usize,
    who: usize,
}

impl Events {
    pub fn new(capture: Capture, kinds: &[String], by_time: bool) -> PyResult<Self> {
        let mut wanted = [kinds.is_empty(); KINDS.len()];
        for kind in kinds {
            let unknown = || format!("no event is a `{kind}`: the kinds are {}", KINDS.join(", "));
            let index = KINDS.iter().position(|name| name == kind);
            wanted[index.ok_or_else(|| PyValueError::new_err(unknown()))?] = true;
        }
        let has_window = capture.selection.filter.time.is_some();
        let order = if by_time || has_window { Order::Time } else { Order::Recorded };
        let path = capture.get().path().to_owned();
        let source = Source::new(path, move |give| decode(&capture, order, &wanted, give));
        Ok(Self { pass: Pass::new(&source), chunk: Chunk::default(), next: 0, who: 0 })
    }
}

fn decode(
    capture: &Capture,
    order: Order,
    wanted: &[bool],
    give: Give<'_, Chunk>,
) -> Result<Ending, Error> {
    let selection = &capture.selection;
    let ordered = Ordered::new(capture.get(), &selection.options, &selection.filter, order)?;
    let timebase = ordered.timebase();
    let who = |Origin { stream, cpu, thread }: Origin<'_>| Who {
        opened: capture.opened.clone(),
        timebase,
        source: stream.source,
        cpu,
        pid: thread.and_then(|thread| thread.pid),
        tid: thread.map(|thread| thread.tid),
        comm: thread.and_then(|thread| Some(thread.comm?.to_owned())),
    };
    let (mut chunk, mut latest) = (Chunk::default(), None);
    let losses = ordered.run(|slice| {
        let first = chunk.entries.len();
        chunk.entries.extend(slice.entries().iter().filter(|it| wanted[events::kind(&it.event)]));
        if chunk.entries.len() > first && latest.replace(slice.origin) != Some(slice.origin) {
            chunk.who.push((first, Arc::new(who(slice.origin))));
        }
        if chunk.entries.len() < CHUNK {
            return Ok(());
        }
        latest = None;
        let next = Chunk { entries: Vec::with_capacity(CHUNK + CHUNK / 4), who: Vec::new() };
        give(std::mem::replace(&mut chunk, next))
    })?;
    give(chunk)?;
    capture.judge(losses, None)
}

#[pymethods]
impl Events {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Event>> {
        while self.next == self.chunk.entries.len() {
            let Some(chunk) = self.pass.next(py)? else { return Ok(None) };
            (self.chunk, self.next, self.who) = (chunk, 0, 0);
        }
        let Chunk { entries, who } = &self.chunk;
        self.who +=
            usize::from(who.get(self.who + 1).is_some_and(|(first, _)| *first == self.next));
        self.next += 1;
        Ok(Some(Event { entry: entries[self.next - 1], who: who[self.who].1.clone() }))
    }

    /// Stops the decode.
    fn close(&mut self) {
        self.pass.close();
        self.next = self.chunk.entries.len();
    }

    /// What was lost, or `None` until the end has been reached.
    #[getter]
    fn losses<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.pass.source.losses(py)
    }
}

/// One thing that the trace says. An attribute that does not apply is `None`.
#[pyclass(frozen, module = "cstrace")]
pub struct Event {
    entry: Entry,
    who: Arc<Who>,
}

impl Event {
    fn range(&self) -> Option<&Range> {
        if let Decoded::Range(range) = &self.entry.event { Some(range) } else { None }
    }

    fn place(&self) -> Option<(FileId, u64)> {
        let (image, address) = events::place(&self.entry.event)?;
        Some(self.who.opened.borrow_owner().locate(image, address))
    }
}

#[pymethods]
impl Event {
    /// What it is, such as `range`, `exception`, `gap` or `message`.
    #[getter]
    fn kind<'py>(&self, py: Python<'py>) -> &Bound<'py, PyString> {
        static NAMES: PyOnceLock<[Py<PyString>; KINDS.len()]> = PyOnceLock::new();
        let names = NAMES.get_or_init(py, || KINDS.map(|name| PyString::intern(py, name).unbind()));
        names[events::kind(&self.entry.event)].bind(py)
    }

    /// All that an event of its kind says.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (dict, fields) = (PyDict::new(py), events::fields(&self.entry.event));
        for (name, value) in fields.as_object().into_iter().flatten() {
            let value = match value {
                Value::Bool(truth) => truth.into_py_any(py),
                Value::String(text) => text.into_py_any(py),
                _ => value.as_u64().into_py_any(py),
            };
            dict.set_item(name, value?)?;
        }
        Ok(dict)
    }

    /// The name of its trace unit.
    #[getter]
    fn source(&self) -> &str {
        &self.who.opened.borrow_owner().source(self.who.source).name
    }

    /// The offset of its packet in that unit's stream.
    #[getter]
    fn offset(&self) -> u64 {
        self.entry.offset
    }

    #[getter]
    fn cpu(&self) -> Option<u32> {
        self.who.cpu
    }

    #[getter]
    fn pid(&self) -> Option<u32> {
        self.who.pid
    }

    #[getter]
    fn tid(&self) -> Option<u32> {
        self.who.tid
    }

    #[getter]
    fn comm(&self) -> Option<&str> {
        self.who.comm.as_deref()
    }

    /// perf's time, in nanoseconds.
    #[getter]
    fn time(&self) -> Option<u64> {
        matches!(self.who.timebase, Timebase::Nanoseconds(_)).then_some(self.entry.time)
    }

    /// The timestamp counter, where the capture does not say how that relates to time.
    #[getter]
    fn ticks(&self) -> Option<u64> {
        (self.who.timebase == Timebase::Ticks).then_some(self.entry.time)
    }

    /// Whether a timestamp gives its time. If not, that is an estimate.
    #[getter]
    fn is_measured(&self) -> Option<bool> {
        (self.who.timebase != Timebase::None).then_some(self.entry.is_measured)
    }

    /// The address of a range's first instruction.
    #[getter]
    fn start(&self) -> Option<u64> {
        Some(self.range()?.start)
    }

    /// The address just past a range's last instruction.
    #[getter]
    fn end(&self) -> Option<u64> {
        Some(self.range()?.end)
    }

    /// How many instructions a range has.
    #[getter]
    fn instructions(&self) -> Option<u32> {
        Some(self.range()?.instructions)
    }

    /// Whether a range ends with a branch that was taken.
    #[getter]
    fn taken(&self) -> Option<bool> {
        Some(self.range()?.outcome == Outcome::Taken)
    }

    /// The file of code of a range, a gap, a sample or a watchpoint.
    #[getter]
    fn image(&self) -> Option<&str> {
        Some(self.who.opened.borrow_owner().image(self.place()?.0).name())
    }

    /// Its offset in that file.
    #[getter]
    fn file_offset(&self) -> Option<u64> {
        Some(self.place()?.1)
    }

    /// The function there.
    #[getter]
    fn function<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyString>> {
        let (file, offset) = self.place()?;
        self.who.opened.with_dependent(|_, symbols| {
            Some(PyString::new(py, symbols.file(file).function(offset)?.name()))
        })
    }

    fn __str__(&self) -> String {
        self.entry.event.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Event {}>", self.entry.event)
    }
}
