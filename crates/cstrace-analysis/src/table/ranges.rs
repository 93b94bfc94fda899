//! A row for each range.
//!
//! The decoder's inner loop stores only what changes with every range. All else is noted where it
//! changes, and spread over the rows when a batch is finished.

use std::mem::{replace, take};
use std::sync::Arc;

use cstrace_capture::{Capture, DecodeOptions, Error, Stream, Thread};
use cstrace_decode::{Context, Event, ImageId, Notes, Sink, Stretch};
use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::cells::{Cells, Runs, Spread};
use super::site::{self, Locator};
use super::stage::{Naming, Rows, Stage, flags};
use super::who::{self, Margin};
use super::{Batch, Column, Each, Field, ROWS, Type, fields};
use crate::events::{CLASSES, ISAS, class_name, isa_name};
use crate::ordered::{Filter, Order, Ordered, Timebase, is_flow, thread_in};
use crate::symbols::Symbolizer;
use crate::{Gaps, Ledger, Loss};

pub(super) const USUAL: &str =
    "source cpu pid tid start bytes instructions kind taken image after_break";

const FIELDS: &[(&str, Type)] = &[
    ("level", Type::U8),
    ("start", Type::U64),
    ("bytes", Type::U32),
    ("instructions", Type::U32),
    ("isa", Type::Word),
    ("kind", Type::Word),
    ("taken", Type::Bool),
];

/// A byte of trace is about one range, and at most 24, so this bounds the size of a batch.
const SEGMENT_BYTES: usize = 64 << 10;
/// No reader takes batches faster than this many threads make them, and each holds some.
const MOST_THREADS: usize = 8;

pub(super) fn all_fields() -> Vec<Field> {
    fields("", &[who::FIELDS, FIELDS, site::FIELDS].concat())
}

pub(super) fn run(
    fields: &[Field],
    symbols: &Symbolizer<'_>,
    options: &DecodeOptions,
    filter: &Filter,
    each: Each<'_>,
) -> Result<Vec<Loss>, Error> {
    let (capture, buffers) = (symbols.capture(), &Buffers::default());
    let (order, images) = (who::order(fields, filter), &Images::new(capture, fields));
    let mut batches = Batches {
        fields,
        buffers,
        images,
        naming: &|image| images.value(capture, image),
        locator: Locator::new(symbols, fields),
        rows: Rows::default(),
        margin: Margin::new(capture, Timebase::None),
        levels: Runs::default(),
        each,
    };
    let losses = match filter.is_empty() && order == Order::Recorded {
        true => in_parallel(capture, options, &mut batches),
        false => in_order(Ordered::new(capture, options, filter, order)?, &mut batches),
    }?;
    batches.send_from(1)?;
    Ok(losses)
}

fn in_parallel<'a>(
    capture: &'a Capture,
    options: &DecodeOptions,
    batches: &mut Batches<'_, '_, 'a>,
) -> Result<Vec<Loss>, Error> {
    let options = DecodeOptions {
        threads: options.threads.min(MOST_THREADS),
        segment_bytes: options.segment_bytes.min(SEGMENT_BYTES),
        ..*options
    };
    let (mut ledger, naming, buffers) = (Ledger::default(), batches.naming, batches.buffers);
    let new_part =
        |_| Part { stage: Stage::new(naming, buffers), notes: Vec::new(), gaps: Gaps::default() };
    let mut streams = FxHashMap::<Stream, (Context, Option<Thread<'a>>)>::default();
    let merge = |stream: Stream, mut part: Part<'_>| {
        let (mut context, mut thread) = streams.remove(&stream).unwrap_or_default();
        let (first, mut has_ended) = (batches.rows.len(), false);
        batches.rows.append(part.stage.take_rows(), buffers);
        let Batches { margin, levels, rows, .. } = batches;
        let mut done = first;
        margin.switch(first, stream, thread);
        levels.set(first, context.level);
        for (row, offset, event) in part.notes {
            let row = first + row;
            if row > done {
                margin.resume(replace(&mut done, row));
            }
            margin.next.follow(&event);
            has_ended |= event == Event::TraceEnd;
            if let Event::Context { context: new, .. } = event {
                context = new;
                levels.set(row, context.level);
            }
            if let Event::Context { .. } | Event::Timestamp { .. } = event {
                thread = thread_in(capture, stream, &context, offset);
                margin.switch(row, stream, thread);
            }
        }
        if rows.len() > done {
            margin.resume(done);
        }
        match has_ended {
            true => margin.end_stream(),
            false => drop(streams.insert(stream, (context, thread))),
        }
        ledger.add(capture, stream.source, part.gaps);
        batches.send_from(ROWS / 4)
    };
    let undecoded = capture.decode(&options, new_part, merge)?;
    Ok(ledger.into_losses(capture, &undecoded))
}

fn in_order<'a>(
    ordered: Ordered<'a>,
    batches: &mut Batches<'_, '_, 'a>,
) -> Result<Vec<Loss>, Error> {
    batches.margin = Margin::new(ordered.capture(), ordered.timebase());
    let (mut stage, mut level) = (Stage::new(batches.naming, batches.buffers), None);
    let losses = ordered.run(|slice| {
        let Batches { margin, levels, .. } = batches;
        margin.switch(stage.len(), slice.origin.stream, slice.origin.thread);
        for entry in slice.entries() {
            match &entry.event {
                Event::Range(range) => {
                    if level.replace(range.context.level) != Some(range.context.level) {
                        levels.set(stage.len(), range.context.level);
                    }
                    margin.resume(stage.len());
                    margin.date(entry.time, entry.is_measured);
                    stage.range(range);
                }
                Event::TraceEnd => margin.end_stream(),
                event => margin.next.follow(event),
            }
        }
        if stage.len() >= ROWS {
            batches.rows = stage.take_rows();
        }
        batches.send_from(ROWS)
    })?;
    batches.rows = stage.take_rows();
    Ok(losses)
}

/// Takes one segment of a stream.
struct Part<'s> {
    stage: Stage<'s>,
    /// The other events that columns depend on, each with the row after it and its offset.
    notes: Vec<(usize, u64, Event)>,
    gaps: Gaps,
}

impl Part<'_> {
    #[inline(never)]
    fn note(&mut self, offset: u64, event: Event) {
        match event {
            Event::Gap(gap) => self.gaps.begin(offset, gap),
            Event::GapEnd { gap, bytes } => return self.gaps.end(gap, bytes),
            _ => {}
        }
        self.notes.push((self.stage.len(), offset, event));
    }
}

impl Sink for Part<'_> {
    #[inline(always)]
    fn takes_stretches(&self) -> bool {
        true
    }

    #[inline(always)]
    fn stretch(&mut self, stretch: Stretch<'_>) {
        self.stage.stretch(stretch);
    }

    #[inline(always)]
    fn try_stretch(&mut self, stretch: Stretch<'_>) -> bool {
        self.stage.try_stretch(stretch).is_some()
    }

    fn swap_notes(&mut self, notes: &mut Notes) {
        self.stage.swap_notes(notes);
    }

    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::Range(range) => self.stage.range(&range),
            Event::Exception(_) => {}
            Event::Context { .. } | Event::Timestamp { .. } | Event::GapEnd { .. } => {
                self.note(offset, event);
            }
            _ if is_flow(&event) => self.note(offset, event),
            _ => {}
        }
    }
}

/// What stands for an image in [`Rows`].
enum Images {
    /// The index of its file's name, which is the column itself. For each file, and the names.
    Named(Vec<u32>, Arc<[String]>),
    /// Its ID, from which any column about the place can be found.
    Placed,
}

impl Images {
    const NONE: u32 = u32::MAX;

    fn new(capture: &Capture, fields: &[Field]) -> Self {
        let is_site = |field: &Field| site::FIELDS.iter().any(|(name, _)| *name == field.name);
        if fields.iter().any(|field| is_site(field) && field.name != "image") {
            return Self::Placed;
        }
        let files = Cells::texts(capture.images().iter().map(|image| Some(image.name())));
        Self::Named(
            files.values.iter().flatten().map(|&it| it as u32).collect(),
            files.names.into(),
        )
    }

    fn value(&self, capture: &Capture, image: Option<ImageId>) -> u32 {
        match (self, image) {
            (Self::Named(files, _), Some(image)) => files[capture.locate(image, 0).0.0],
            (Self::Placed, Some(image)) => image.0,
            (_, None) => Self::NONE,
        }
    }

    fn column(mut values: Vec<u32>, names: &Arc<[String]>, buffers: &Buffers) -> Column {
        let validity = values.contains(&Self::NONE).then(|| {
            let known = Vec::from_iter(values.iter().map(|&it| u8::from(it != Self::NONE)));
            values.iter_mut().filter(|it| **it == Self::NONE).for_each(|it| *it = 0);
            buffers.bits(&known, 0)
        });
        Column { values: buffers.lend(values), validity, names: names.clone() }
    }
}

/// The batch that is being filled.
struct Batches<'s, 'e, 'a> {
    fields: &'s [Field],
    buffers: &'s Buffers,
    images: &'s Images,
    naming: Naming<'s>,
    locator: Locator<'s, 'a>,
    rows: Rows,
    margin: Margin<'a>,
    levels: Runs<Option<u8>>,
    each: Each<'e>,
}

impl Batches<'_, '_, '_> {
    /// Sends it, if it has the `fewest` rows.
    fn send_from(&mut self, fewest: usize) -> Result<(), Error> {
        let (len, buffers) = (self.rows.len(), self.buffers);
        if len < fewest {
            return Ok(());
        }
        let Rows { start, bytes, instructions, mut image, flags } = take(&mut self.rows);
        let (levels, level_rows) = self.levels.take(len);
        let margin = self.margin.finish(len, buffers);
        let (mut sites, mut named) = (Vec::new(), None);
        match self.images {
            Images::Named(_, names) => {
                named = Some(Images::column(take(&mut image), names, buffers))
            }
            // From here on, `image` has the index of each row's site.
            Images::Placed => {
                let mut known = FxHashMap::default();
                for (image, &start) in image.iter_mut().zip(&start) {
                    let id = (*image != Images::NONE).then_some(ImageId(*image));
                    *image = *known.entry((*image, start)).or_insert_with(|| {
                        sites.push(self.locator.site(id, start));
                        sites.len() as u32 - 1
                    });
                }
            }
        }

        let start = buffers.lend(start);
        let [bytes, instructions] = [bytes, instructions].map(|it| buffers.lend(it));
        let word = |(shift, mask): (u32, u8), names: &[&str]| {
            let mut values = buffers.take();
            values.extend(flags.iter().map(|flags| flags >> shift & mask));
            let names = names.iter().map(|&name| name.to_owned()).collect();
            Column { values: buffers.lend(values), validity: None, names }
        };
        let column = |field: &Field| match (&*field.name, &named) {
            ("start", _) => Column::plain(start.clone()),
            ("bytes", _) => Column::plain(bytes.clone()),
            ("instructions", _) => Column::plain(instructions.clone()),
            ("isa", _) => word(flags::ISA, &ISAS.map(isa_name)),
            ("kind", _) => word(flags::CLASS, &CLASSES.map(class_name)),
            ("taken", _) => Column::plain(buffers.bits(&flags, flags::TAKEN.0)),
            ("level", _) => {
                let levels = Cells::numbers(levels.iter().copied());
                levels.spread(field.kind, Spread::Runs(&level_rows), buffers)
            }
            ("image", Some(named)) => named.clone(),
            (name, _) => margin(field).unwrap_or_else(|| {
                site::cells(name, &sites).spread(field.kind, Spread::Rows(&image), buffers)
            }),
        };
        let columns = self.fields.iter().map(column).collect();
        buffers.put(image);
        buffers.put(flags);
        (self.each)(Batch { rows: len, columns })
    }
}
