//! Samples as lines of text in perf's columns, or of JSON.
//!
//! The calling thread decodes, makes samples and writes. Other threads format batches of them,
//! each from its own cache of the text for every place.

mod batch;
mod columns;
mod describe;
mod events;
mod fields;
mod json;
mod messages;
mod pipeline;
mod put;
mod side_band;
mod text;

use std::borrow::Cow;
use std::io::{self, Write};

use cstrace_capture::{Capture, DecodeOptions, Error, SideBand, SideBandKind};
use cstrace_decode::Event;
use rustc_hash::FxHashMap;

use crate::Loss;
use crate::ordered::{Entry, Filter, Order, Ordered, Origin, Timebase};
use crate::samples::{Branch, Itrace, Output, Place, Sample, Sampler};
use crate::symbols::{Sources, Symbolizer};
use batch::{Batch, Style};
use events::{Description, Form};
pub use fields::{Field, Fields};
use messages::Transcript;
pub use messages::{MessageFormat, Messages};
use pipeline::Pipeline;

/// What to print.
#[derive(Clone, Debug)]
pub struct Options {
    /// The samples to make.
    pub itrace: Itrace,
    /// The parts of each.
    pub fields: Fields,
    /// JSON in place of text.
    pub json: bool,
    /// Times to the nanosecond, and not the microsecond. Ticks are always shown in full.
    pub nanoseconds: bool,
    /// Source lines with the chain of inlined calls.
    pub inline: bool,
    /// Source files by their whole path.
    pub full_source_path: bool,
    /// The records of mappings.
    pub mmap_events: bool,
    /// The records of threads that start, take a name and end.
    pub task_events: bool,
    /// The writes to STM and ITM.
    pub messages: Messages,
}

/// What a run came to.
#[derive(Clone, Debug)]
pub struct Printed {
    /// How many samples were printed.
    pub samples: u64,
    /// How many other events were, gaps apart.
    pub events: u64,
    /// Whether any selected instruction ran.
    pub has_execution: bool,
    /// The losses in the selected trace.
    pub losses: Vec<Loss>,
}

/// Prints the selected part of `capture` to `out`. The text does not depend on the threads used.
pub fn print<E: From<Error> + From<io::Error>>(
    capture: &Capture,
    decode: &DecodeOptions,
    filter: &Filter,
    options: &Options,
    out: &mut dyn Write,
) -> Result<Printed, E> {
    let order = if options.itrace.timeless { Order::Recorded } else { Order::Time };
    let ordered = Ordered::new(capture, decode, filter, order)?;
    let setting = Setting {
        options: options.clone(),
        symbols: Symbolizer::new(capture),
        sources: Sources::default(),
        timebase: ordered.timebase(),
        shows_nanoseconds: options.nanoseconds || ordered.timebase() == Timebase::Ticks,
        modifier: capture.perf_header().map_or("", |header| header.trace_modifier()),
    };
    if options.json {
        print_in(ordered, decode.threads, &setting, || json::Json::new(&setting), out)
    } else {
        print_in(ordered, decode.threads, &setting, || text::Text::new(&setting), out)
    }
}

fn print_in<'a, S: Style<'a> + Send, E: From<Error> + From<io::Error>>(
    ordered: Ordered<'a>,
    threads: usize,
    setting: &Setting<'a>,
    new_style: impl Fn() -> S,
    out: &mut dyn Write,
) -> Result<Printed, E> {
    let (options, is_live) = (&setting.options, ordered.capture().is_live());
    let has_time = setting.timebase != Timebase::None && options.fields.has(Field::Time);
    let mut transcript =
        Transcript::new(&options.messages, &setting.symbols, has_time, options.form());
    let mut sampler = Sampler::new(&ordered, &options.itrace)?;
    if options.fields.has(Field::CallIndent) {
        sampler.track_depth();
    }
    let shows_side_band = options.mmap_events || options.task_events;
    let side_band = if shows_side_band { ordered.capture().side_band() } else { &[] };
    std::thread::scope(|scope| {
        let mut printer = Printer {
            options,
            pipeline: Pipeline::new(scope, threads, new_style, out),
            batch: Batch::default(),
            origin: None,
            is_origin_said: false,
            previous: Place::NOWHERE,
            side_band,
            names: FxHashMap::default(),
            samples: 0,
            events: 0,
        };
        if !matches!(ordered.timebase(), Timebase::Nanoseconds(_)) {
            // There is no telling where among the samples these belong.
            printer.put_side_band(u64::MAX)?;
        }
        let losses = ordered.run_with_unselected(|slice| {
            if !transcript.wants(slice.origin.stream) {
                transcript.release();
                printer.put_lines(&mut transcript)?;
                printer.set_origin(slice.origin);
                sampler.take(slice, &mut printer)?;
            } else if slice.is_selected {
                for entry in slice.entries() {
                    transcript.take(slice.origin, entry);
                    printer.put_lines(&mut transcript)?;
                }
            }
            if is_live {
                transcript.release_if_undated();
                printer.put_lines(&mut transcript)?;
                printer.is_origin_said = false;
                printer.pipeline.send(&mut printer.batch)?;
                printer.pipeline.flush()?;
            }
            Ok::<_, E>(())
        })?;
        transcript.release();
        printer.put_lines(&mut transcript)?;
        printer.put_side_band(u64::MAX)?;
        printer.pipeline.send(&mut printer.batch)?;
        printer.pipeline.finish()?;
        let has_execution = sampler.has_execution();
        Ok(Printed { samples: printer.samples, events: printer.events, has_execution, losses })
    })
}

impl Options {
    fn form(&self) -> Form {
        if self.json { Form::Json } else { Form::Text }
    }
}

/// What the threads that format share.
struct Setting<'a> {
    options: Options,
    symbols: Symbolizer<'a>,
    sources: Sources,
    timebase: Timebase,
    shows_nanoseconds: bool,
    /// What follows an event's name.
    modifier: &'static str,
}

impl<'a> Setting<'a> {
    fn shows_chains(&self) -> bool {
        self.options.itrace.call_chain != 0 && self.options.fields.has(Field::Ip)
    }

    fn timing(&self, is_measured: bool) -> &'static str {
        match (self.timebase, is_measured) {
            (Timebase::None, _) => "timeless",
            (_, true) => "measured",
            (_, false) => "estimate",
        }
    }

    /// The thread's name, or the source's if there is no thread.
    fn name(&self, origin: &Origin<'a>) -> Cow<'a, str> {
        match origin.thread {
            Some(thread) => {
                thread.comm.map_or_else(|| format!(":{}", thread.tid).into(), Cow::from)
            }
            None => self.symbols.capture().source(origin.stream.source).name.as_str().into(),
        }
    }
}

/// Gathers what is to be printed into batches.
struct Printer<'o, 'w, 'a, S> {
    options: &'o Options,
    pipeline: Pipeline<'a, 'w, S>,
    batch: Batch<'a>,
    origin: Option<Origin<'a>>,
    /// Whether the batch has been told the origin.
    is_origin_said: bool,
    previous: Place,
    /// The records that are yet to be printed, and the thread names that the others gave.
    side_band: &'a [SideBand],
    names: FxHashMap<u32, &'a str>,
    samples: u64,
    events: u64,
}

impl<'a, S: Style<'a> + Send> Printer<'_, '_, 'a, S> {
    fn set_origin(&mut self, origin: Origin<'a>) {
        self.is_origin_said &= self.origin.replace(origin) == Some(origin);
    }

    fn put_line(&mut self, entry: &Entry, description: Description) -> io::Result<()> {
        self.prepare(entry.time)?;
        self.events += u64::from(description.name != "gap");
        self.batch.event(entry, description);
        Ok(())
    }

    fn put_lines(&mut self, transcript: &mut Transcript<'_, 'a>) -> io::Result<()> {
        while let Some(line) = transcript.pop() {
            self.set_origin(line.origin);
            self.put_line(&line.entry, line.description)?;
        }
        Ok(())
    }

    /// Gets the batch ready for a line at `time`.
    #[inline(always)]
    fn prepare(&mut self, time: u64) -> io::Result<()> {
        if !self.side_band.is_empty() {
            self.put_side_band(time)?;
        }
        self.send_if_full()?;
        if !self.is_origin_said {
            self.origin.into_iter().for_each(|origin| self.batch.origin(origin, self.previous));
            self.is_origin_said = true;
        }
        Ok(())
    }

    #[inline(always)]
    fn send_if_full(&mut self) -> io::Result<()> {
        if self.batch.is_full() {
            self.is_origin_said = false;
            self.pipeline.send(&mut self.batch)?;
        }
        Ok(())
    }

    fn put_side_band(&mut self, until: u64) -> io::Result<()> {
        while let [record, rest @ ..] = self.side_band
            && record.sample.time.unwrap_or(0) <= until
        {
            self.side_band = rest;
            let named = match &record.kind {
                SideBandKind::Comm { tid, name, .. } => Some((*tid, name.as_str())),
                SideBandKind::Fork(task) => {
                    self.names.get(&task.parent_tid).map(|&it| (task.tid, it))
                }
                _ => None,
            };
            self.names.extend(named);
            let is_shown = match record.kind {
                SideBandKind::Mmap(_) => self.options.mmap_events,
                _ => self.options.task_events,
            };
            if is_shown {
                self.send_if_full()?;
                let name = record.sample.tid.and_then(|tid| self.names.get(&tid));
                self.batch.side_band(record, name.unwrap_or(&":-1"));
            }
        }
        Ok(())
    }
}

impl<'a, S: Style<'a> + Send> Output for Printer<'_, '_, 'a, S> {
    type Error = io::Error;

    #[inline(always)]
    fn sample(
        &mut self,
        sample: &Sample,
        branches: &[Branch],
        callers: &[Place],
    ) -> io::Result<()> {
        self.prepare(sample.time)?;
        self.batch.sample(sample, branches, callers);
        self.previous = sample.ip;
        self.samples += 1;
        Ok(())
    }

    fn event(&mut self, entry: &Entry) -> io::Result<()> {
        if matches!(entry.event, Event::Gap(_)) && !self.options.itrace.errors {
            return Ok(());
        }
        events::describe(&entry.event, self.options.form())
            .map_or(Ok(()), |line| self.put_line(entry, line))
    }
}
