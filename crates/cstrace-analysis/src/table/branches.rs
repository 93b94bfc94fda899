//! A row for each branch sample.

use cstrace_capture::{CaptureMemory, DecodeOptions, Error};
use cstrace_decode::{Event, ImageId, Memory};
use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::cells::{Cells, Spread};
use super::site::{self, Locator};
use super::who::{self, Margin};
use super::{Batch, Each, Field, ROWS, Type, fields};
use crate::Loss;
use crate::ordered::{Entry, Filter, Ordered};
use crate::samples::{Branch, Flags, Itrace, Output, Place, Sample, Sampler};
use crate::symbols::Symbolizer;

pub(super) const USUAL: &str =
    "source cpu pid tid time ticks flags from_ip to_ip from_image to_image after_break";

pub(super) fn all_fields() -> Vec<Field> {
    let end = [&[("ip", Type::U64)], site::FIELDS].concat();
    let shared = [who::FIELDS, &[("flags", Type::Word)]].concat();
    [fields("", &shared), fields("from_", &end), fields("to_", &end)].concat()
}

pub(super) fn run(
    fields: &[Field],
    symbols: &Symbolizer<'_>,
    options: &DecodeOptions,
    filter: &Filter,
    each: Each<'_>,
) -> Result<Vec<Loss>, Error> {
    let capture = symbols.capture();
    let ordered = Ordered::new(capture, options, filter, who::order(fields, filter))?;
    let itrace = Itrace { branches: true, ..Itrace::default() };
    let mut sampler = Sampler::new(&ordered, &itrace)?;
    let (locator, buffers) = (Locator::new(symbols, fields), Buffers::default());
    let mut rows = Rows {
        margin: Margin::new(capture, ordered.timebase()),
        memory: None,
        known: FxHashMap::default(),
        branches: Vec::new(),
        rows: Vec::new(),
    };
    let losses = ordered.run_with_unselected(|slice| {
        let stream = slice.origin.stream;
        rows.margin.switch(rows.rows.len(), stream, slice.origin.thread);
        rows.memory = Some(capture.memory(stream));
        sampler.take(slice, &mut rows)?;
        match rows.rows.len() {
            ..ROWS => Ok(()),
            _ => each(rows.finish(fields, &locator, &buffers)),
        }
    })?;
    if !rows.rows.is_empty() {
        each(rows.finish(fields, &locator, &buffers))?;
    }
    Ok(losses)
}

/// The source or target of a branch, unless trace starts or ends there.
type End = Option<(Option<ImageId>, u64)>;

/// The batch that is being filled. It has far fewer distinct branches than rows.
struct Rows<'a> {
    margin: Margin<'a>,
    memory: Option<CaptureMemory<'a>>,
    known: FxHashMap<(Place, Place, Flags), u32>,
    branches: Vec<(End, End, Flags)>,
    /// Indices into `branches`.
    rows: Vec<u32>,
}

impl Rows<'_> {
    #[inline(never)]
    fn learn(&mut self, key @ (from, to, flags): (Place, Place, Flags)) -> u32 {
        let [from, to] = [from, to].map(|place| {
            let memory = self.memory.as_mut().filter(|_| place != Place::NOWHERE)?;
            Some((memory.code(place.view, place.address).image, place.address))
        });
        let index = self.branches.len() as u32;
        self.branches.push((from, to, flags));
        self.known.insert(key, index);
        index
    }

    fn finish(&mut self, fields: &[Field], locator: &Locator<'_, '_>, buffers: &Buffers) -> Batch {
        let (rows, branches) = (self.rows.len(), || self.branches.iter());
        let margin = self.margin.finish(rows, buffers);
        let site = |end: End| end.map(|(image, at)| locator.site(image, at)).unwrap_or_default();
        let from: Vec<_> = branches().map(|branch| site(branch.0)).collect();
        let to: Vec<_> = branches().map(|branch| site(branch.1)).collect();
        let cells = |name: &str| match name.split_once('_') {
            Some(("from", "ip")) => Cells::numbers(branches().map(|it| Some(it.0?.1))),
            Some(("to", "ip")) => Cells::numbers(branches().map(|it| Some(it.1?.1))),
            Some(("from", name)) => site::cells(name, &from),
            Some(("to", name)) => site::cells(name, &to),
            _ => Cells::texts(branches().map(|it| Some(it.2.name()))),
        };
        let column = |field: &Field| {
            let own = || cells(&field.name).spread(field.kind, Spread::Rows(&self.rows), buffers);
            margin(field).unwrap_or_else(own)
        };
        let columns = fields.iter().map(column).collect();
        self.known.clear();
        self.branches.clear();
        self.rows.clear();
        Batch { rows, columns }
    }
}

impl Output for Rows<'_> {
    type Error = Error;

    #[inline(always)]
    fn sample(&mut self, sample: &Sample, _: &[Branch], _: &[Place]) -> Result<(), Error> {
        let key = (sample.ip, sample.target, sample.flags);
        let index = self.known.get(&key).copied().unwrap_or_else(|| self.learn(key));
        self.margin.resume(self.rows.len());
        self.margin.date(sample.time, sample.is_measured);
        self.rows.push(index);
        Ok(())
    }

    fn event(&mut self, entry: &Entry) -> Result<(), Error> {
        match &entry.event {
            Event::TraceEnd => self.margin.end_stream(),
            event => self.margin.next.follow(event),
        }
        Ok(())
    }
}
