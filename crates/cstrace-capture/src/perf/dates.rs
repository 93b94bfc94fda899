//! Dates the stretches of a stream by its own timestamps.
//!
//! A timestamp follows the code that it dates, so a decoder learns of it too late. When a
//! buffer's window leaves the thread or the code in doubt, its packets are read ahead.

use cstrace_decode::etm4::{Input, Packet, Parser};
use cstrace_decode::frames::{FrameSink, Marker};
use cstrace_decode::{Config, Recovery};

use super::Clock;
use crate::code::Window;
use crate::{Buffer, Capture, Layout, SourceId};

/// A stream's bytes are gathered up to this, since the parser is slow near the end of its input.
const PIECE: usize = 16 << 10;
/// Reserved headers, which take the last real packets away from that end.
const PADDING: [u8; 32] = [0x84; 32];

/// For each source and from each offset on, when the code ran. In order.
#[derive(Debug)]
pub(super) struct Dates(Box<[(SourceId, u64, Window)]>);

impl Dates {
    /// Dates each stream in `buffer`. Times with one `era` mean the same, so only one is kept.
    pub fn new(
        capture: &Capture,
        buffer: &Buffer,
        window: Window,
        era: &dyn Fn(SourceId, u64) -> usize,
    ) -> Self {
        let mut scan = Scan { capture, buffer, window, era, streams: Vec::new() };
        // The decoder reads the same bytes, and reports any failure.
        let split = |deformatter| buffer.split(deformatter, 0, usize::MAX, &mut scan, |_| true);
        let _ = capture.deformatter(buffer).and_then(split);
        let mut dates = Vec::new();
        for mut stream in scan.streams.into_iter().filter_map(|(_, stream)| stream) {
            stream.parse(true, &capture.clock(), era);
            stream.close_run(u64::MAX);
            stream.date_undated(window.to);
            dates.extend(stream.dates.iter().map(|&(from, when)| (stream.source, from, when)));
        }
        dates.sort_by_key(|&(source, ..)| source);
        Self(dates[..].into())
    }

    pub fn at(&self, source: SourceId, offset: u64) -> Option<Window> {
        let begun = self.0.partition_point(|&(other, from, _)| (other, from) <= (source, offset));
        self.0[..begun].last().filter(|date| date.0 == source).map(|date| date.2)
    }
}

struct Scan<'a> {
    capture: &'a Capture,
    buffer: &'a Buffer,
    window: Window,
    era: &'a dyn Fn(SourceId, u64) -> usize,
    streams: Vec<(u8, Option<Dater>)>,
}

impl Scan<'_> {
    fn start(&self, id: u8) -> Option<Dater> {
        let has_id = |source: &&SourceId| {
            self.buffer.layout == Layout::Raw || self.capture.source(**source).trace_id == Some(id)
        };
        let source = *self.buffer.sources.iter().find(has_id)?;
        let Some(Config::Etm4(config)) = self.capture.source(source).protocol.config() else {
            return None;
        };
        Some(Dater {
            source,
            parser: Parser::new(config, Recovery::Earliest),
            reached: 0,
            unparsed: Vec::with_capacity(self.buffer.size().min(PIECE as u64) as usize),
            dates: Vec::new(),
            latest: self.window.from,
            latest_era: None,
            stretch: 0,
            is_run_dated: false,
            undated: None,
        })
    }
}

impl FrameSink for Scan<'_> {
    fn data(&mut self, _: u64, id: Option<u8>, bytes: &[u8]) {
        let Some(id) = id else { return };
        let at = self.streams.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
            self.streams.push((id, self.start(id)));
            self.streams.len() - 1
        });
        if let Some(stream) = &mut self.streams[at].1 {
            stream.unparsed.extend_from_slice(bytes);
            if stream.unparsed.len() >= PIECE {
                stream.parse(false, &self.capture.clock(), self.era);
            }
        }
    }

    fn marker(&mut self, _: u64, marker: Marker) {
        if matches!(marker, Marker::Barrier | Marker::Misaligned) {
            for stream in self.streams.iter_mut().filter_map(|(_, stream)| stream.as_mut()) {
                stream.parse(true, &self.capture.clock(), self.era);
                stream.parser.finish();
                stream.close_run(stream.reached);
            }
        }
    }
}

/// A run is trace with no break in it. Within one, a stretch has the time of the timestamp that
/// ends it, and the last stretch that of the one before. A run with none lies between its neighbours.
struct Dater {
    source: SourceId,
    parser: Parser,
    reached: u64,
    unparsed: Vec<u8>,
    dates: Vec<(u64, Window)>,
    latest: u64,
    latest_era: Option<usize>,
    /// Where the current stretch began.
    stretch: u64,
    is_run_dated: bool,
    /// Where the runs began that have had no timestamp.
    undated: Option<u64>,
}

impl Dater {
    /// `is_end` says that the parser is done with after this.
    fn parse(&mut self, is_end: bool, clock: &Clock, era: &dyn Fn(SourceId, u64) -> usize) {
        let mut bytes = std::mem::take(&mut self.unparsed);
        let end = self.reached + bytes.len() as u64;
        bytes.extend(if is_end { &PADDING[..] } else { &[] });
        let mut input = Input { bytes: &bytes, offset: self.reached };
        loop {
            self.parser.skip_path(&mut input);
            let Some(parsed) = self.parser.next(&mut input) else { break };
            if input.offset > end {
                break;
            }
            match parsed.packet {
                Packet::Timestamp { time, .. } => {
                    let Some(time) = clock.nanoseconds(time) else { continue };
                    self.date_undated(time);
                    let era = Some(era(self.source, time));
                    if era != self.latest_era {
                        self.dates.push((self.stretch, Window { from: time, to: time }));
                    }
                    (self.latest, self.latest_era) = (time, era);
                    (self.stretch, self.is_run_dated) = (parsed.offset, true);
                }
                Packet::TraceOn | Packet::Overflow | Packet::Damaged(_) => {
                    self.close_run(parsed.offset)
                }
                _ => {}
            }
        }
        self.reached = end;
        bytes.clear();
        self.unparsed = bytes;
    }

    fn close_run(&mut self, next: u64) {
        if !self.is_run_dated {
            self.undated.get_or_insert(self.stretch);
        }
        (self.stretch, self.is_run_dated) = (next, false);
    }

    fn date_undated(&mut self, to: u64) {
        if let Some(offset) = self.undated.take() {
            self.dates.push((offset, Window { from: self.latest.min(to), to }));
            self.latest_era = None;
        }
    }
}
