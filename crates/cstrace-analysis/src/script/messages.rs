//! The lines of STM and ITM sources. Writes are joined into text, and timestamps, which follow
//! what they date, go on the lines before them.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::str::FromStr;

use cstrace_capture::Stream;
use cstrace_decode::{Event, ImageId, Message, Origin as Port, Sample, Vector, Watchpoint};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::events::{Description, Form, Members, describe, hex};
use crate::ordered::{Entry, Origin};
use crate::symbols::Symbolizer;

/// Text with no end of line is printed in pieces this long.
const LONGEST_LINE: usize = 1024;
/// No more ports than this keep an unfinished line.
const MOST_OPEN: usize = 1024;
/// A timestamp dates the few packets before it, so no more lines than this wait for one.
const MOST_WAITING: usize = 16;

/// Which writes to stimulus ports to print, and how.
#[derive(Clone, Debug, Default)]
pub struct Messages {
    /// Which of them are text.
    pub format: MessageFormat,
    /// The ITM ports and STM channels. Empty for all.
    pub ports: Vec<u16>,
    /// The STM masters. Empty for all.
    pub masters: Vec<u8>,
}

/// Which writes are text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MessageFormat {
    /// Those that look like it.
    #[default]
    Auto,
    /// All.
    Text,
    /// None.
    Bytes,
}

impl FromStr for MessageFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "text" => Ok(Self::Text),
            "bytes" => Ok(Self::Bytes),
            _ => Err("the formats are auto, text and bytes"),
        }
    }
}

impl Messages {
    fn selects(&self, port: Port) -> bool {
        let (master, port) = match port {
            Port::Port(port) => (None, port.into()),
            Port::Channel { master, channel } => (Some(master), channel),
        };
        (self.ports.is_empty() || self.ports.contains(&port))
            && (self.masters.is_empty() || master.is_some_and(|it| self.masters.contains(&it)))
    }

    /// Bytes outside ASCII, and a final NUL, are text only where they continue some.
    fn is_text(&self, message: &Message, continues: bool) -> bool {
        let is_character = |byte: u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r' | 0x1b);
        let fits = |(at, byte): (usize, u8)| {
            is_character(byte)
                || continues && (byte >= 0x80 || byte == 0 && message.data >> (8 * at) == 0)
        };
        match self.format {
            MessageFormat::Auto => message.bits >= 8 && message.bytes().enumerate().all(fits),
            MessageFormat::Text => message.bits >= 8,
            MessageFormat::Bytes => false,
        }
    }
}

/// A line to print.
pub(super) struct Line<'a> {
    pub origin: Origin<'a>,
    /// Its last event.
    pub entry: Entry,
    pub description: Description,
}

/// What a stream has left unfinished.
#[derive(Default)]
struct Open {
    text: BTreeMap<Port, Vec<u8>>,
    /// The sum of its local timestamps, once it has one.
    cycles: Option<u64>,
    /// Whether writes since the last timestamp went into unfinished text, or were left out.
    has_absorbed: bool,
}

/// Turns the entries of STM and ITM sources into lines.
pub(super) struct Transcript<'s, 'a> {
    options: &'s Messages,
    symbols: &'s Symbolizer<'a>,
    /// Whether the lines have a column for the time.
    has_time: bool,
    form: Form,
    streams: FxHashMap<Stream, Open>,
    /// The first `done` are complete, and the others wait for a timestamp.
    lines: VecDeque<Line<'a>>,
    done: usize,
}

impl<'s, 'a> Transcript<'s, 'a> {
    pub fn new(
        options: &'s Messages,
        symbols: &'s Symbolizer<'a>,
        has_time: bool,
        form: Form,
    ) -> Self {
        let (streams, lines) = Default::default();
        Self { options, symbols, has_time, form, streams, lines, done: 0 }
    }

    /// Whether the entries of `stream` are for [`Self::take`].
    pub fn wants(&self, stream: Stream) -> bool {
        let config = self.symbols.capture().source(stream.source).protocol.config();
        config.is_some_and(|config| !config.traces_instructions())
    }

    /// The next line that is complete.
    pub fn pop(&mut self) -> Option<Line<'a>> {
        self.done = self.done.checked_sub(1)?;
        self.lines.pop_front()
    }

    /// Gives up waiting for a timestamp.
    pub fn release(&mut self) {
        self.done = self.lines.len();
    }

    /// Does so unless one is sure to come.
    pub fn release_if_undated(&mut self) {
        let last = self.lines.back().and_then(|line| self.streams.get(&line.origin.stream));
        if last.is_none_or(|open| open.cycles.is_none()) {
            self.release();
        }
    }

    pub fn take(&mut self, origin: Origin<'a>, entry: &Entry) {
        if self.lines.back().is_some_and(|line| line.origin.stream != origin.stream) {
            self.release();
        }
        let open = self.streams.entry(origin.stream).or_default();
        let description = match entry.event {
            Event::Message(message) => return self.message(origin, entry, message),
            Event::LocalTimestamp { cycles, delay } => {
                let cycles = *open.cycles.insert(open.cycles.unwrap_or(0).saturating_add(cycles));
                let is_late = delay.packet || delay.timestamp;
                let date = self.form.of(
                    "timestamp",
                    |text| write!(text, "{} cycle {cycles}", if is_late { "before" } else { "at" }),
                    || vec![("cycles", cycles.into()), ("delayed", is_late.into())],
                );
                return self.date(origin, entry, date);
            }
            Event::Timestamp { time, .. } => {
                let text = |text: &mut String| write!(text, "at tick {time}");
                let date = self.form.of("timestamp", text, || vec![("ticks", time.into())]);
                return self.date(origin, entry, date);
            }
            Event::Gap(_) | Event::TraceEnd => {
                self.end_all_text(origin, entry);
                describe(&entry.event, self.form)
            }
            event => self.describe(event),
        };
        description.into_iter().for_each(|description| self.push(origin, entry, description));
        if let Event::Gap(_) | Event::TraceEnd = entry.event {
            self.release();
        }
    }

    fn push(&mut self, origin: Origin<'a>, entry: &Entry, description: Description) {
        self.lines.push_back(Line { origin, entry: *entry, description });
        self.done = self.done.max(self.lines.len().saturating_sub(MOST_WAITING));
    }

    /// Adds a timestamp to the lines that wait for it, or else gives it its own.
    fn date(&mut self, origin: Origin<'a>, entry: &Entry, mut date: Description) {
        let is_local = matches!(entry.event, Event::LocalTimestamp { .. });
        let in_column = self.has_time && !is_local;
        let mut is_used = self
            .streams
            .get_mut(&origin.stream)
            .is_some_and(|open| std::mem::take(&mut open.has_absorbed));
        // An STM's timestamp belongs to its own packet.
        for line in self
            .lines
            .range_mut(self.done..)
            .filter(|it| is_local || it.entry.offset == entry.offset)
        {
            is_used = true;
            line.entry.is_measured |= in_column;
            if !in_column {
                line.description.append(&date);
            }
        }
        if !is_used {
            if in_column {
                date.members.clear();
            }
            self.push(origin, entry, date);
        }
        self.release();
    }

    fn message(&mut self, origin: Origin<'a>, entry: &Entry, message: Message) {
        let (open, port) = (self.streams.entry(origin.stream).or_default(), message.origin);
        let continues = open.text.contains_key(&port);
        open.has_absorbed = !self.options.selects(port);
        if open.has_absorbed {
            return;
        }
        if !self.options.is_text(&message, continues) {
            self.end_text(origin, entry, port);
            // A flag that ends some text has done its job.
            if message.bits != 0 || !continues {
                let Message { data, bits, marked, .. } = message;
                let members = || {
                    let data = ("data", hex((bits != 0).then_some(data)));
                    port_members(port, [data, ("bits", bits.into()), ("marked", marked.into())])
                };
                let line = self.form.of("message", |text| write!(text, "{message}"), members);
                self.push(origin, entry, line);
            }
            return;
        }
        let lines = self.lines.len();
        for byte in message.bytes() {
            let text = &mut self.streams.entry(origin.stream).or_default().text;
            if byte != 0 {
                text.entry(port).or_default().push(byte);
            }
            if matches!(byte, 0 | b'\n') || text[&port].len() >= LONGEST_LINE {
                self.end_text(origin, entry, port);
            }
        }
        if message.marked {
            self.end_text(origin, entry, port);
        }
        let open = self.streams.entry(origin.stream).or_default();
        open.has_absorbed = self.lines.len() == lines;
        if open.text.len() > MOST_OPEN {
            self.end_all_text(origin, entry);
        }
    }

    fn end_text(&mut self, origin: Origin<'a>, entry: &Entry, port: Port) {
        let open = self.streams.get_mut(&origin.stream);
        let Some(bytes) = open.and_then(|open| open.text.remove(&port)) else { return };
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            text += &chunk.invalid().escape_ascii().to_string();
        }
        let trimmed = text.trim_end_matches(['\n', '\r']);
        let line = |line: &mut String| write!(line, "{port} \"{trimmed}\"");
        let members = || port_members(port, [("text", text.as_str().into())]);
        self.push(origin, entry, self.form.of("text", line, members));
    }

    fn end_all_text(&mut self, origin: Origin<'a>, entry: &Entry) {
        while let Some((&port, _)) = self.streams[&origin.stream].text.first_key_value() {
            self.end_text(origin, entry, port);
        }
    }

    fn describe(&self, event: Event) -> Option<Description> {
        let line = |name, members: &dyn Fn() -> Members| {
            let text = |text: &mut String| {
                write!(text, "{event}")?;
                let rest = text.strip_prefix(name).unwrap_or(text).trim_start();
                text.drain(..text.len() - rest.len());
                Ok(())
            };
            self.form.of(name, text, members)
        };
        let mut place = None;
        let mut description = match event {
            Event::Sample(Sample::At { address, image }) => {
                place = image.zip(Some(address));
                line("sample", &|| vec![("pc", hex(Some(address)))])
            }
            Event::Sample(sample) => {
                let state = if sample == Sample::Asleep { "asleep" } else { "prohibited" };
                line("sample", &|| vec![("state", state.into())])
            }
            Event::Handler { vector, step } => line("exception", &|| {
                let number = if let Vector::M(number) = vector { Some(number) } else { None };
                let (step, name) = (step.to_string().into(), vector.to_string().into());
                vec![("step", step), ("name", name), ("number", number.into())]
            }),
            Event::Watchpoint(hit) => {
                place = hit.image.zip(hit.pc.map(|pc| pc.value.into()));
                line("watchpoint", &|| watchpoint_members(&hit))
            }
            Event::CounterWrap(counters) => line("counter", &|| {
                vec![("wrapped", counters.to_string().split(' ').skip(2).collect())]
            }),
            Event::Frequency(hertz) => line("timestamp", &|| vec![("hertz", hertz.into())]),
            Event::Custom { kind, value } => {
                line("custom", &|| vec![("kind", kind.into()), ("value", hex(Some(value)))])
            }
            Event::Trigger => line("trigger", &Vec::new),
            _ => return None,
        };
        if let Some(function) = place.and_then(|(image, address)| self.function(image, address)) {
            let members = || vec![("sym", function.as_str().into())];
            description.append(&self.form.of("", |text| text.write_str(&function), members));
        }
        Some(description)
    }

    fn function(&self, image: ImageId, address: u64) -> Option<String> {
        let (function, offset) = self.symbols.function(image, address)?;
        Some(format!("{}+{offset:#x}", function.name()))
    }
}

fn port_members<const N: usize>(port: Port, others: [(&'static str, Value); N]) -> Members {
    let (first, second) = match port {
        Port::Port(port) => (("port", port.into()), None),
        Port::Channel { master, channel } => {
            (("master", master.into()), Some(("channel", channel.into())))
        }
    };
    [first].into_iter().chain(second).chain(others).collect()
}

fn watchpoint_members(hit: &Watchpoint) -> Members {
    let fields = [("pc", hit.pc), ("address", hit.address), ("value", hit.value)];
    let fields = fields.map(|(name, field)| (name, field.map(|it| it.to_string()).into()));
    let access = hit.value.map(|_| if hit.is_write { "write" } else { "read" });
    let others = [("comparator", hit.comparator.into()), ("access", access.into())];
    fields.into_iter().chain(others).collect()
}
