//! Decodes a window of a buffer, with or without a fault in its code.

use std::collections::BTreeMap;

use cstrace_capture::{BufferId, Capture, CaptureMemory, Layout, Stream};
use cstrace_decode::frames::{Deformatter, FrameSink, Framing, Marker};
use cstrace_decode::{
    BlockCache, Cause, Code, Config, Context, Decoder, Event, Memory, Moment, Outcome, Policy, View,
};
use fastrand::Rng;

/// A range, as far as a profile can tell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ran {
    pub start: u64,
    pub end: u64,
    pub instructions: u32,
    pub is_taken: bool,
    pub context_id: Option<u32>,
}

#[derive(Default)]
pub struct Decoded {
    /// For each source.
    pub ran: Vec<Vec<Ran>>,
    /// Gaps by cause, and bytes that no source has.
    pub losses: BTreeMap<&'static str, usize>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// The word at the first address is that at the second.
    Word(u64, u64),
    Moved(i64),
}

struct Faulty<'a>(CaptureMemory<'a>, Fault);

impl Memory for Faulty<'_> {
    fn view(&mut self, context: &Context, moment: Moment) -> View {
        self.0.view(context, moment)
    }

    fn code(&mut self, view: View, address: u64) -> Code<'_> {
        let (from, most) = match self.1 {
            Fault::Moved(by) => (address.wrapping_add_signed(by), u64::MAX),
            Fault::Word(at, other) if address & !3 == at => (other + address % 4, 4 - address % 4),
            Fault::Word(at, _) if address < at => (address, at - address),
            _ => (address, u64::MAX),
        };
        let Code { bytes, image } = self.0.code(view, from);
        Code { bytes: &bytes[..most.min(bytes.len() as u64) as usize], image }
    }
}

/// The bytes of each trace ID, in the runs that lie between losses.
#[derive(Default)]
struct Streams(BTreeMap<Option<u8>, Vec<Vec<u8>>>);

impl Streams {
    fn of(deformatter: Option<Deformatter>, bytes: &[u8]) -> Self {
        let mut streams = Self::default();
        if let Some(mut deformatter) = deformatter {
            deformatter.push(bytes, &mut streams);
            deformatter.finish(&mut streams);
        } else {
            streams.data(0, None, bytes);
        }
        streams
    }
}

impl FrameSink for Streams {
    fn data(&mut self, _: u64, id: Option<u8>, bytes: &[u8]) {
        let runs = self.0.entry(id).or_insert_with(|| vec![Vec::new()]);
        runs.last_mut().expect("there is always one").extend(bytes);
    }

    fn marker(&mut self, _: u64, marker: Marker) {
        if matches!(marker, Marker::Barrier | Marker::Misaligned | Marker::CutShort) {
            self.0.values_mut().for_each(|runs| runs.push(Vec::new()));
        }
    }
}

struct Source<'a> {
    id: Option<u8>,
    config: &'a Config,
    memory: CaptureMemory<'a>,
    cache: BlockCache<Faulty<'a>>,
}

impl Source<'_> {
    fn decode(&mut self, runs: &[Vec<u8>], fault: Fault, into: &mut Decoded) {
        let mut faulty = BlockCache::new(Faulty(self.memory, fault));
        let cache = if let Fault::None = fault { &mut self.cache } else { &mut faulty };
        let (mut decoder, mut ran) = (Decoder::new(self.config, Policy::default()), Vec::new());
        let sink = &mut |_, event| match event {
            Event::Range(range) => ran.push(Ran {
                start: range.start,
                end: range.end,
                instructions: range.instructions,
                is_taken: range.outcome == Outcome::Taken,
                context_id: range.context.context_id,
            }),
            Event::Gap(gap) => *into.losses.entry(gap.cause.name()).or_default() += 1,
            _ => {}
        };
        for (at, run) in runs.iter().enumerate() {
            if at != 0 {
                decoder.lose(Cause::BadFrame, cache, sink);
            }
            decoder.decode(run, cache, sink);
        }
        decoder.finish(cache, sink);
        into.ran.push(ran);
    }
}

pub struct Window<'a> {
    pub bytes: Vec<u8>,
    pub clean: Decoded,
    layout: Layout,
    pub ids: Vec<u8>,
    sources: Vec<Source<'a>>,
}

impl<'a> Window<'a> {
    /// `None` if no instruction can be decoded from `bytes`.
    pub fn new(capture: &'a Capture, bytes: Vec<u8>) -> Option<Self> {
        let (buffer, layout) = (BufferId(0), capture.buffers()[0].layout);
        let sources = capture.buffer(buffer).sources.iter().filter_map(|&source| {
            let memory = capture.memory(Stream { buffer, source });
            let source = capture.source(source);
            Some(Source {
                id: source.trace_id.filter(|_| layout != Layout::Raw),
                config: source.protocol.config().filter(|it| it.traces_instructions())?,
                memory,
                cache: BlockCache::new(Faulty(memory, Fault::None)),
            })
        });
        let ids = capture.buffer(buffer).sources.iter();
        let mut window = Self {
            bytes: Vec::new(),
            clean: Decoded::default(),
            layout,
            ids: ids.filter_map(|&source| capture.source(source).trace_id).collect(),
            sources: sources.collect(),
        };
        (window.clean, window.bytes) = (window.decode(&bytes, Fault::None), bytes);
        window.clean.ran.iter().any(|ran| !ran.is_empty()).then_some(window)
    }

    pub fn is_in_memory(&self) -> bool {
        self.layout == Layout::Framed(Framing::Memory)
    }

    /// Decodes as a capture's buffer is decoded.
    pub fn decode(&mut self, bytes: &[u8], fault: Fault) -> Decoded {
        self.decode_as(self.layout, bytes, fault)
    }

    pub fn decode_as(&mut self, layout: Layout, bytes: &[u8], fault: Fault) -> Decoded {
        let ids = self.ids.iter().copied();
        let deformatter = match layout {
            Layout::Raw => None,
            Layout::Framed(Framing::Memory) => {
                Some(Deformatter::mending(bytes.len() as u64, ids).ending_with(bytes))
            }
            Layout::Framed(framing) => Some(Deformatter::mending_port(framing, ids)),
        };
        let (mut streams, mut decoded) = (Streams::of(deformatter, bytes).0, Decoded::default());
        for source in &mut self.sources {
            source.decode(&streams.remove(&source.id).unwrap_or_default(), fault, &mut decoded);
        }
        decoded.losses.insert("other IDs", streams.keys().len());
        decoded
    }

    /// What each source gives from its first sync point after `start`, which holds the first of
    /// the clean bytes. Nothing is mended here.
    pub fn after_next_sync(&mut self, start: &[u8]) -> Vec<Vec<Ran>> {
        let deformatter = || match self.layout {
            Layout::Raw => None,
            Layout::Framed(framing) => Some(Deformatter::new(framing)),
        };
        let Streams(before) = Streams::of(deformatter(), start);
        let Streams(mut streams) = Streams::of(deformatter(), &self.bytes);
        let mut decoded = Decoded::default();
        for source in &mut self.sources {
            let mut runs = streams.remove(&source.id).unwrap_or_default();
            if let Some([whole @ .., part]) = before.get(&source.id).map(Vec::as_slice) {
                runs.drain(..whole.len());
                runs[0].drain(..part.len());
            }
            source.decode(&runs, Fault::None, &mut decoded);
        }
        decoded.ran
    }

    /// The address of a word that ran.
    pub fn some_word(&self, rng: &mut Rng) -> u64 {
        let busiest = self.clean.ran.iter().max_by_key(|ran| ran.len()).expect("something ran");
        let range = busiest[rng.usize(..busiest.len())];
        rng.u64(range.start..range.end) & !3
    }
}
