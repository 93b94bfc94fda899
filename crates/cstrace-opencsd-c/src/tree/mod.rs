//! A decode tree: one buffer's frames, and a decoder for each source in it.
//!
//! The engine is fast only with many bytes in hand. So frames are taken apart thousands at a
//! time into a queue of steps, which run in the order of the buffer until the client says wait.

mod builtin;
mod held;
mod hooks;
mod indexes;
mod queue;
mod sources;

use std::sync::Arc;

use cstrace_decode::frames::Framing;
use cstrace_decode::{BlockCache, Input};
use cstrace_opencsd::channel::ChannelStats;
use cstrace_opencsd::demux::{Demux, DemuxStats, FRAME, Show};

pub use builtin::Builtin;
pub use hooks::{Hook, Hooks};
pub use indexes::Indexes;
use queue::{Queue, Step};
pub use sources::AnyDecoder;
use sources::{Source, Sources};

use crate::codes::{Op, Response, Result, Status};
use crate::log::{self, Report};
use crate::memory::{Code, Pieces};

const HAS_FSYNCS: u32 = 0x01;
const HAS_HSYNCS: u32 = 0x02;
const IN_MEMORY: u32 = 0x04;
const SHOWS_PACKED: u32 = 0x08;
const SHOWS_UNPACKED: u32 = 0x10;
const FRAME_FLAGS: u32 = 0x3f;

/// How many bytes of frames are taken apart at a time.
const BATCH: usize = 8192;

pub type Cache = BlockCache<Pieces>;

/// The decoder of one source, built in or custom.
pub trait Decoder: Send {
    /// What the offsets of its input mean.
    fn indexes(&mut self) -> &mut Indexes;

    /// Goes on where it stopped, then takes `input` and returns how many bytes it used.
    fn take(&mut self, input: Input<'_>, cache: &mut Cache) -> (usize, Response);

    /// Takes a flush, and delivers what it has ready.
    fn flush(&mut self, index: u32) -> Response;

    /// Takes any operation but data.
    fn operate(&mut self, op: Op, index: u32, cache: &mut Cache) -> Response;

    /// Changes where its packets and elements go.
    fn rewire(&mut self, change: &dyn Fn(&mut Hooks));

    /// `None` if it keeps none.
    fn stats(&mut self) -> Option<&mut ChannelStats>;
}

/// `ocsd_decode_stats_t`.
#[repr(C)]
#[derive(Default)]
pub struct Stats {
    version: u32,
    revision: u16,
    channel: ChannelStats,
    demux: DemuxStats,
}

pub struct Tree {
    flags: u32,
    /// `None` for a single source, which is filed under ID 0.
    demux: Option<Demux>,
    sources: Sources,
    queue: Queue,
    /// Whether a wait left some of the last block unused, so that the next bytes are its rest.
    is_inside_block: bool,
    /// What new decoders start with.
    hooks: Hooks,
    code: Arc<Code>,
    cache: Cache,
}

impl Tree {
    /// A tree for frames as `OCSD_DFRMTR_*` flags describe them, or else for a single source.
    pub fn new(frame_flags: Option<u32>, code: Arc<Code>) -> Result<Self> {
        let is_wrong = |flags: u32| {
            let is_port = flags & (HAS_FSYNCS | HAS_HSYNCS) != 0;
            !(1..=FRAME_FLAGS).contains(&flags) || is_port && flags & IN_MEMORY != 0
        };
        if let Some(flags) = frame_flags.filter(|&flags| is_wrong(flags)) {
            let detail = format_args!("the frame flags {flags:#x} describe no buffer");
            return Err(Report::new(Status::INVALID_PARAM, detail).log());
        }
        let mut tree = Self {
            flags: frame_flags.unwrap_or(0),
            demux: frame_flags.map(|_| Demux::new(Framing::Memory, Show::default())),
            sources: Sources::new(),
            queue: Queue::default(),
            is_inside_block: false,
            hooks: Hooks::default(),
            cache: BlockCache::new(Pieces::new(code.clone())),
            code,
        };
        tree.restart_frames();
        Ok(tree)
    }

    /// Adds the decoder that `new` makes for the trace ID `id`.
    pub fn add(
        &mut self,
        id: u8,
        new: impl FnOnce(Hooks, Arc<Code>) -> Result<AnyDecoder>,
    ) -> Result {
        let key = self.key(id);
        let is_reserved = self.demux.is_some() && id == 0;
        let place = self.sources.place(key).filter(|_| !is_reserved).ok_or(Status::INVALID_ID)?;
        if place.is_some() {
            return Err(Status::ID_IN_USE);
        }
        let decoder = new(self.hooks, self.code.clone())?;
        *place = Some(Source { decoder, stats: Box::default() });
        Ok(())
    }

    pub fn remove(&mut self, id: u8) -> Result {
        let key = self.key(id);
        self.queue.forget(key);
        self.sources.place(key).and_then(Option::take).map(drop).ok_or(Status::INVALID_ID)
    }

    /// Changes the hooks of the source `id`.
    pub fn rewire(&mut self, id: u8, change: impl Fn(&mut Hooks)) -> Result {
        self.source(id).map(|source| source.decoder.get().rewire(&change))
    }

    /// Changes the hooks of every source, and of those to come.
    pub fn rewire_all(&mut self, change: impl Fn(&mut Hooks)) {
        change(&mut self.hooks);
        self.sources.all().for_each(|source| source.decoder.get().rewire(&change));
    }

    /// Prints frames as `flags` and those of the tree ask.
    pub fn show_frames(&mut self, flags: u32) -> Result {
        let has = |flag| (flags | self.flags) & flag != 0;
        let show = Show { packed: has(SHOWS_PACKED), unpacked: has(SHOWS_UNPACKED) };
        self.demux.as_mut().map(|demux| demux.show = show).ok_or(Status::NO_FORMATTER)
    }

    pub fn stats(&mut self, id: u8) -> Result<&mut Stats> {
        let demux = self.demux.as_ref().map(|demux| demux.stats).unwrap_or_default();
        let source = self.source(id)?;
        let channel = *source.decoder.get().stats().ok_or(Status::NOT_INIT)?;
        *source.stats = Stats { version: crate::VERSION, revision: 1, channel, demux };
        Ok(&mut source.stats)
    }

    pub fn reset_stats(&mut self, id: u8) -> Result {
        *self.source(id)?.decoder.get().stats().ok_or(Status::NOT_INIT)? = ChannelStats::default();
        self.demux.iter_mut().for_each(|demux| demux.stats = DemuxStats::default());
        self.stats(id).map(drop)
    }

    /// Decodes `bytes` until the client says wait, and returns how many it used.
    pub fn take(&mut self, index: u32, bytes: &[u8]) -> (usize, Response) {
        if self.cache.memory.is_worn_out() {
            self.cache = BlockCache::new(Pieces::new(self.code.clone()));
        }
        if !self.is_inside_block {
            self.code.doubt();
        }
        let (used, response) = self.take_block(index, bytes);
        self.is_inside_block = used < bytes.len();
        (used, response)
    }

    fn take_block(&mut self, index: u32, bytes: &[u8]) -> (usize, Response) {
        let mut response = self.run();
        let mut used = 0;
        while used < bytes.len() && !response.stops() {
            let (index, rest) = (index.wrapping_add(used as u32), &bytes[used..]);
            let Some(demux) = &mut self.demux else {
                let Some(source) = self.sources.get(0) else { return (0, Response::NOT_INIT) };
                let (used, answer) = source
                    .decoder
                    .get()
                    .take(Input { bytes: rest, offset: index.into() }, &mut self.cache);
                if answer.stops() {
                    self.queue.resume_first(0);
                }
                return (used, answer.max(response));
            };
            // The last frame goes alone. perf stops flushing once all its bytes are used.
            let before_last = (rest.len() - 1) / FRAME * FRAME;
            let batch = if before_last == 0 { rest } else { &rest[..before_last.min(BATCH)] };
            demux.push(index.into(), batch, &mut self.queue.filler(&mut self.sources));
            used += batch.len();
            response.worsen(self.run());
        }
        (used, response)
    }

    /// Goes on after a wait.
    #[inline(always)]
    pub fn flush(&mut self, index: u32) -> Response {
        let Some(source) = self.queue.next_source().and_then(|key| self.sources.get(key)) else {
            return self.operate_all(Op::FLUSH, index);
        };
        let response = match &mut source.decoder {
            AnyDecoder::Builtin(decoder) => decoder.flush(index),
            AnyDecoder::Custom(decoder) => decoder.flush(index),
        };
        if response.stops() {
            return response;
        }
        response.max(self.run())
    }

    /// Ends the trace, after whatever a wait held back.
    pub fn end(&mut self, index: u32) -> Response {
        self.restart_frames();
        self.queue.operate(Op::END, index, self.sources.keys());
        self.run()
    }

    /// Drops everything that is not yet decoded.
    pub fn reset(&mut self, index: u32) -> Response {
        self.restart_frames();
        self.queue.clear();
        self.operate_all(Op::RESET, index)
    }

    #[cold]
    fn operate_all(&mut self, op: Op, index: u32) -> Response {
        self.queue.operate(op, index, self.sources.keys());
        self.run()
    }

    /// Runs the queue until it is empty or the client says wait.
    #[inline(never)]
    fn run(&mut self) -> Response {
        let mut response = Response::CONTINUE;
        while !response.stops()
            && let Some(step) = self.queue.pop()
        {
            match step {
                Step::Print(line) => log::print(line),
                Step::Take(key, offset, range) => {
                    let Some(source) = self.sources.get(key) else { continue };
                    let bytes = self.queue.bytes(range.clone());
                    let (used, answer) =
                        source.decoder.get().take(Input { bytes, offset }, &mut self.cache);
                    response.worsen(answer);
                    if answer.stops() {
                        let rest = range.start + used..range.end;
                        self.queue.put_back(Step::Take(key, offset + used as u64, rest));
                    }
                }
                Step::Operate(key, op, index) => {
                    let Some(source) = self.sources.get(key) else { continue };
                    response.worsen(source.decoder.get().operate(op, index, &mut self.cache));
                    if response.stops() {
                        self.queue.resume_first(key);
                    }
                }
            }
        }
        response
    }

    fn restart_frames(&mut self) {
        self.is_inside_block = false;
        if let Some(demux) = &mut self.demux {
            let syncs = self.flags & (HAS_FSYNCS | HAS_HSYNCS);
            demux.restart(if syncs == 0 { Framing::Memory } else { Framing::Port });
            if syncs == HAS_HSYNCS {
                demux.assume_aligned();
            }
        }
    }

    fn key(&self, id: u8) -> u8 {
        if self.demux.is_some() { id } else { 0 }
    }

    fn source(&mut self, id: u8) -> Result<&mut Source> {
        let key = self.key(id);
        self.sources.get(key).ok_or(Status::INVALID_ID)
    }
}
