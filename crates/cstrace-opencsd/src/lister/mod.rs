//! The listing of `trc_pkt_lister`.

mod appendix;
mod flags;
mod log;
mod printer;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use cstrace_capture::{BufferId, Capture, CaptureMemory, Layout, OpenOptions, Protocol, Stream};
use cstrace_decode::frames::Marker;
use cstrace_decode::{BlockCache, Input};

pub use appendix::abandon_logs;
pub use flags::{Flags, HELP};

use crate::channel::{self, Channel};
use crate::demux::{Demux, FRAME, PAYLOAD, Streams};
use crate::element::Unsync;
use crate::packet::Latest;
use log::Log;
use printer::{Lines, Printer};

/// Why a listing stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The snapshot could not be used.
    #[error(transparent)]
    Capture(#[from] cstrace_capture::Error),
    /// The listing could not be written.
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Writes the listing that `flags` ask for. `out` is standard output.
///
/// If reading or writing fails, the log file is left as it was.
pub fn list(flags: &Flags, out: &mut dyn Write) -> Result<(), Error> {
    let capture = Capture::open(&flags.snapshot, &OpenOptions::default())?;
    let mut log = Log::open(flags, out)?;
    let refusal = list_capture(&capture, flags, &mut log)?;
    log.close()?;
    refusal.map_or(Ok(()), |cause| Err(cstrace_capture::Error::new(capture.path(), cause).into()))
}

/// Returns why the command fails though its listing is whole, if it does.
fn list_capture(
    capture: &Capture,
    flags: &Flags,
    out: &mut dyn Write,
) -> Result<Option<String>, Error> {
    if flags.is_verbose {
        describe(capture, out)?;
    }
    let names = || capture.buffers().iter().map(|buffer| &*buffer.name);
    let chosen = match &flags.buffer {
        Some(name) => match names().position(|other| other == name) {
            Some(at) => at..at + 1,
            None => {
                let names = Vec::from_iter(names()).join(", ");
                return Ok(Some(format!("has no buffer {name}, only {names}")));
            }
        },
        None if flags.all_buffers => 0..capture.buffers().len(),
        None => 0..capture.buffers().len().min(1),
    };
    let mut refusal = Some("has no supported source among those asked for".to_owned());
    for at in chosen {
        let why = if refusal.is_none() { Unsync::Reset } else { Unsync::Init };
        match list_buffer(capture, BufferId(at), flags, why, out)? {
            Listed::Nothing => {}
            Listed::All => refusal = None,
            Listed::UpTo(index) => {
                let name = capture.buffers()[at].name.escape_debug();
                refusal = Some(format!("has a bad packet at index {index} of {name}"));
                break;
            }
        }
    }
    capture.verify_images()?;
    Ok(refusal)
}

fn describe(capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    let sources = capture.sources().iter().map(|it| format!("Source {}: {}", it.name, it.protocol));
    let buffers =
        capture.buffers().iter().map(|it| format!("Buffer {}: {} bytes", it.name, it.size()));
    let images = capture.images().iter().map(|image| match image.bytes() {
        Ok(bytes) => format!("Memory {}: {} bytes", image.name(), bytes.len()),
        Err(cause) => format!("Memory {}: {cause}", image.name()),
    });
    let mut lines = sources.chain(buffers).chain(images).chain(capture.notes().iter().cloned());
    lines.try_for_each(|line| writeln!(out, "{}", line.escape_debug()))
}

/// How much of a buffer was listed.
enum Listed {
    /// It has no source to list.
    Nothing,
    /// The flags asked to halt at a bad packet, and there is one at this index.
    UpTo(u64),
    All,
}

fn list_buffer(
    capture: &Capture,
    id: BufferId,
    flags: &Flags,
    why: Unsync,
    out: &mut dyn Write,
) -> Result<Listed, Error> {
    let buffer = capture.buffer(id);
    let policy = flags.elements.then(|| channel::policy(flags.checks, flags.split_source_ranges));
    let layout = match (buffer.layout, flags.framing) {
        (Layout::Framed(_), Some(framing)) => Layout::Framed(framing),
        (layout, _) => layout,
    };
    writeln!(out, "Using {} as trace source", buffer.name.escape_debug())?;
    let mut sources = BTreeMap::new();
    for &source_id in buffer.sources.iter() {
        let source = capture.source(source_id);
        let trace_id = source.trace_id.unwrap_or(0);
        match &source.protocol {
            _ if !flags.ids.is_empty() && !flags.ids.contains(&trace_id) => {}
            Protocol::Supported(config) => {
                let stream = Stream { buffer: id, source: source_id };
                let channel = Channel::new(config, policy, why);
                sources.insert(trace_id, Source { stream, channel, latest: Latest::new(config) });
            }
            other => writeln!(
                out,
                "Trace ID {trace_id:#x} is not listed: {} is not supported",
                other.to_string().escape_debug()
            )?,
        }
    }
    let Some((&first_id, &Source { stream, .. })) = sources.first_key_value() else {
        return Ok(Listed::Nothing);
    };
    let printer = Printer::new(out, flags, layout == Layout::Raw);
    let mut listing = Listing { sources, cache: BlockCache::new(capture.memory(stream)), printer };
    let mut demux = match layout {
        Layout::Raw => None,
        Layout::Framed(framing) => Some(Demux::new(framing, flags.show)),
    };
    let (mut piece, mut offset) = (vec![0; 1 << 16], 0);
    while offset < buffer.size() && !listing.printer.has_stopped() {
        let bytes = buffer.read_at(offset, &mut piece)?;
        match &mut demux {
            Some(demux) => demux.push(offset, bytes, &mut listing),
            None => _ = listing.push(first_id, Input { bytes, offset }),
        }
        offset += bytes.len() as u64;
    }
    demux.iter_mut().for_each(|demux| demux.finish(offset, &mut listing));
    let Listing { mut sources, mut cache, mut printer } = listing;
    if let Some(index) = printer.halted_at {
        return Ok(Listed::UpTo(index));
    }
    for (&id, Source { stream, channel, latest }) in &mut sources {
        cache.memory.stream = *stream;
        channel.finish(&mut cache, &mut Lines { printer: &mut printer, id, latest });
    }
    printer
        .line(format_args!("Trace Packet Lister : Trace buffer done, processed {offset} bytes."));
    if flags.stats {
        sources.iter().for_each(|(&id, source)| printer.channel_stats(id, source.channel.stats));
        demux.iter().for_each(|demux| printer.demux_stats(demux.stats));
    }
    if flags.is_muted {
        printer.element_counts();
    }
    printer.result?;
    Ok(Listed::All)
}

struct Source {
    stream: Stream,
    channel: Channel,
    latest: Latest,
}

struct Listing<'a> {
    sources: BTreeMap<u8, Source>,
    cache: BlockCache<CaptureMemory<'a>>,
    printer: Printer<'a>,
}

impl Listing<'_> {
    /// Returns whether `id` is being listed.
    fn push(&mut self, id: u8, mut input: Input<'_>) -> bool {
        let Some(Source { stream, channel, latest }) = self.sources.get_mut(&id) else {
            return false;
        };
        self.cache.memory.stream = *stream;
        let lines = &mut Lines { printer: &mut self.printer, id, latest };
        channel.push(&mut input, &mut self.cache, lines);
        true
    }
}

impl Streams for Listing<'_> {
    fn data(&mut self, index: u64, id: u8, bytes: &[u8]) -> bool {
        let mut frames = bytes.chunks(PAYLOAD).zip((index..).step_by(FRAME));
        frames.all(|(bytes, offset)| self.push(id, Input { bytes, offset }))
    }

    fn restart(&mut self, index: u64, why: Marker) {
        self.show(format_args!("Idx:{index}; Frame marker: {why}"));
        for source in self.sources.values_mut() {
            source.channel.reset();
            source.latest = Latest::new(source.channel.config());
        }
    }

    fn show(&mut self, line: fmt::Arguments<'_>) {
        if !self.printer.has_stopped() {
            self.printer.line(line);
        }
    }
}
