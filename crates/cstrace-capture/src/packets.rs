//! Lists a buffer's frames and packets, in the order that they were stored.

use std::collections::BTreeMap;

use cstrace_decode::frames::{FrameSink, Marker};
use cstrace_decode::{Input, Parsed, Parser, Recovery};

use crate::buffer::FRAME;
use crate::{BufferId, Capture, Error, Layout};

/// One line of a listing.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    /// The offset in the buffer: of the frame in which the item ends, if there are frames.
    pub offset: u64,
    /// The trace ID that it came under.
    pub trace_id: Option<u8>,
    /// What is there.
    pub item: Item<'a>,
}

/// Something in a buffer.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A run of one trace ID's bytes in a frame, or a few bytes of a raw buffer.
    Data {
        /// The bytes.
        bytes: &'a [u8],
        /// Whether they are listed as packets too.
        is_parsed: bool,
    },
    /// A marker in the frames.
    Marker(Marker),
    /// A packet. Its own offset counts from the start of its stream, as those of events do.
    Packet(Parsed),
}

impl Capture {
    /// Calls `each` with everything in a buffer, until it fails.
    pub fn list_packets<E: From<Error>>(
        &self,
        buffer: BufferId,
        each: impl FnMut(Listed<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let buffer = self.buffer(buffer);
        let sources = buffer.sources.iter().map(|&source| self.source(source));
        let parsers = sources.clone().filter_map(|source| {
            let parser = Parser::new(source.protocol.config()?, Recovery::Earliest);
            Some((source.trace_id.unwrap_or(0), (parser, 0)))
        });
        let raw_id = sources.clone().find_map(|source| source.trace_id).unwrap_or(0);
        let out = Output { each, result: Ok(()), is_raw: buffer.layout == Layout::Raw };
        let mut lister = Lister { parsers: parsers.collect(), out };
        buffer.split(self.deformatter(buffer)?, raw_id, FRAME, &mut lister, |lister| {
            lister.out.result.is_ok()
        })?;
        lister.finish_streams(buffer.size());
        lister.out.result
    }
}

struct Lister<F, E> {
    /// Each with the offset that its stream has reached.
    parsers: BTreeMap<u8, (Parser, u64)>,
    out: Output<F, E>,
}

struct Output<F, E> {
    each: F,
    result: Result<(), E>,
    is_raw: bool,
}

impl<F: FnMut(Listed<'_>) -> Result<(), E>, E> Output<F, E> {
    fn put(&mut self, offset: u64, trace_id: Option<u8>, item: Item<'_>) {
        let offset = match item {
            Item::Packet(parsed) if self.is_raw => parsed.offset,
            _ => offset,
        };
        if self.result.is_ok() {
            self.result = (self.each)(Listed { offset, trace_id, item });
        }
    }
}

impl<F: FnMut(Listed<'_>) -> Result<(), E>, E> Lister<F, E> {
    fn finish_streams(&mut self, offset: u64) {
        for (&id, (parser, _)) in &mut self.parsers {
            parser
                .finish()
                .into_iter()
                .for_each(|parsed| self.out.put(offset, Some(id), Item::Packet(parsed)));
        }
    }
}

impl<F: FnMut(Listed<'_>) -> Result<(), E>, E> FrameSink for Lister<F, E> {
    fn data(&mut self, offset: u64, id: Option<u8>, bytes: &[u8]) {
        let mut parser = id.and_then(|id| self.parsers.get_mut(&id));
        for (bytes, offset) in bytes.chunks(16).zip((offset..).step_by(16)) {
            self.out.put(offset, id, Item::Data { bytes, is_parsed: parser.is_some() });
            if let Some((parser, reached)) = &mut parser {
                let mut input = Input { bytes, offset: *reached };
                while let Some(parsed) = parser.next(&mut input) {
                    self.out.put(offset, id, Item::Packet(parsed));
                }
                *reached = input.offset;
            }
        }
    }

    fn marker(&mut self, offset: u64, marker: Marker) {
        if matches!(marker, Marker::Barrier | Marker::Misaligned) {
            self.finish_streams(offset);
        }
        self.out.put(offset, None, Item::Marker(marker));
    }
}
