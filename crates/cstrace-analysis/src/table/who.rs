//! The columns that ranges and branches share: who ran, when, and after what break.

use std::mem::replace;

use cstrace_capture::{Capture, Stream, Thread};
use cstrace_decode::{Event, Transaction};
use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::cells::{Cells, Runs, Spread};
use super::{Column, Field, Type};
use crate::ordered::{Filter, Order, Timebase};

pub(super) const FIELDS: &[(&str, Type)] = &[
    ("source", Type::Text),
    ("cpu", Type::U32),
    ("pid", Type::U32),
    ("tid", Type::U32),
    ("comm", Type::Text),
    ("time", Type::U64),
    ("ticks", Type::U64),
    ("is_measured", Type::Bool),
    ("after_break", Type::Word),
];

/// The order that a table with these `fields` needs.
pub(super) fn order(fields: &[Field], filter: &Filter) -> Order {
    let is_time = |field: &Field| matches!(&*field.name, "time" | "ticks" | "is_measured");
    if filter.time.is_some() || fields.iter().any(is_time) { Order::Time } else { Order::Recorded }
}

/// Why a stream's next row does not continue its last, if it does not.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Break {
    name: Option<&'static str>,
    is_loss: bool,
}

impl Break {
    const START: Self = Self { name: Some("start"), is_loss: false };
    const NONE: Self = Self { name: None, is_loss: false };

    /// The first loss is what counts, and else the first break.
    #[inline]
    pub fn follow(&mut self, event: &Event) {
        let (name, is_loss) = match event {
            Event::Gap(gap) => (gap.cause.name(), true),
            Event::TraceOn => ("trace-on", false),
            Event::Transaction(Transaction::Fail) => ("transaction-fail", false),
            _ => return,
        };
        if self.name.is_none() || is_loss && !self.is_loss {
            *self = Self { name: Some(name), is_loss };
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Who<'a> {
    stream: Stream,
    thread: Option<Thread<'a>>,
}

/// These columns of the batch that is being filled.
pub(super) struct Margin<'a> {
    capture: &'a Capture,
    timebase: Timebase,
    who: Runs<Who<'a>>,
    breaks: Runs<Option<&'static str>>,
    times: Vec<u64>,
    measured: Vec<u8>,
    /// The break of the stream that rows now come from, and those of the others.
    pub next: Break,
    stream: Option<Stream>,
    paused: FxHashMap<Stream, Break>,
}

impl<'a> Margin<'a> {
    pub fn new(capture: &'a Capture, timebase: Timebase) -> Self {
        let (who, mut breaks, times, measured, paused) = <(_, Runs<_>, _, _, _)>::default();
        breaks.set(0, None);
        let (next, stream) = (Break::START, None);
        Self { capture, timebase, who, breaks, times, measured, next, stream, paused }
    }

    /// From `row` on, `thread` runs in `stream`.
    pub fn switch(&mut self, row: usize, stream: Stream, thread: Option<Thread<'a>>) {
        self.who.set(row, Who { stream, thread });
        if self.stream != Some(stream) {
            let next = self.paused.remove(&stream).unwrap_or(Break::START);
            let (stream, next) = (self.stream.replace(stream), replace(&mut self.next, next));
            self.paused.extend(stream.map(|stream| (stream, next)));
        }
    }

    /// Forgets the current stream, which has ended.
    pub fn end_stream(&mut self) {
        self.stream = None;
    }

    /// Must be called for the first `row` after any event or switch.
    #[inline(always)]
    pub fn resume(&mut self, row: usize) {
        if self.next.name.is_some() {
            self.breaks.set(row, replace(&mut self.next, Break::NONE).name);
            self.breaks.set(row + 1, None);
        }
    }

    /// Dates the next row.
    #[inline(always)]
    pub fn date(&mut self, time: u64, is_measured: bool) {
        if self.timebase != Timebase::None {
            self.times.push(time);
            self.measured.push(is_measured.into());
        }
    }

    /// Ends a batch of so many `rows`, and gives any of its columns in [`FIELDS`].
    pub fn finish<'b>(
        &mut self,
        rows: usize,
        buffers: &'b Buffers,
    ) -> impl Fn(&Field) -> Option<Column> + use<'a, 'b> {
        let (capture, timebase) = (self.capture, self.timebase);
        let ((who, who_rows), (breaks, break_rows)) = (self.who.take(rows), self.breaks.take(rows));
        let times = buffers.lend(replace(&mut self.times, buffers.take()));
        let measured = buffers.bits(&self.measured, 0);
        self.measured.clear();
        move |field| {
            let sources = who.iter().map(|who| capture.source(who.stream.source));
            let threads = who.iter().map(|who| who.thread);
            let (cells, rows) = match (&*field.name, timebase) {
                ("source", _) => (Cells::texts(sources.map(|it| Some(&*it.name))), &who_rows),
                ("cpu", _) => (Cells::numbers(sources.map(|it| it.cpu)), &who_rows),
                ("pid", _) => (Cells::numbers(threads.map(|it| it?.pid)), &who_rows),
                ("tid", _) => (Cells::numbers(threads.map(|it| Some(it?.tid))), &who_rows),
                ("comm", _) => (Cells::texts(threads.map(|it| it?.comm)), &who_rows),
                ("after_break", _) => (Cells::texts(breaks.iter().copied()), &break_rows),
                ("time", Timebase::Nanoseconds(_)) | ("ticks", Timebase::Ticks) => {
                    return Some(Column::plain(times.clone()));
                }
                ("is_measured", Timebase::Nanoseconds(_) | Timebase::Ticks) => {
                    return Some(Column::plain(measured.clone()));
                }
                ("time" | "ticks" | "is_measured", _) => {
                    (Cells { values: vec![None], names: Vec::new() }, &vec![rows])
                }
                _ => return None,
            };
            Some(cells.spread(field.kind, Spread::Runs(rows), buffers))
        }
    }
}
