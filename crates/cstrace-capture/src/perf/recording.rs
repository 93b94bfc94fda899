//! Who ran at each point of a recording's trace, and in which code.

use std::cell::Cell;
use std::sync::OnceLock;

use cstrace_decode::{Context, ImageId, View};
use rustc_hash::FxHashMap;

use super::dates::Dates;
use super::kernel::Kernels;
use super::threads::{Schedule, Thread, Threads};
use super::{Clock, PerfHeader, SideBand};
use crate::code::{Epochs, Images, Selector, Span, Surroundings, Timeline, Window};
use crate::{Capture, SourceId, Stream};

/// A view is its first and last epoch, or one of these.
const NO_CODE: u64 = (1 << 62) - 1;
const NO_THREAD: u64 = NO_CODE - 1;
const EPOCH_BITS: u32 = 31;
/// Added to the view of a process when the trace does not tell it from the kernel.
const WITH_KERNEL: u64 = 1 << 63;

/// What is known of one buffer besides its bytes.
#[derive(Debug)]
pub(super) struct Drain {
    pub window: Window,
    /// The thread that owns the ring, if one does.
    pub thread: Option<u32>,
    pub dates: OnceLock<Dates>,
}

#[derive(Debug)]
pub(crate) struct Recording {
    pub(super) header: PerfHeader,
    pub(super) side_band: Vec<SideBand>,
    pub(super) clock: Clock,
    /// Whether the host's kernel runs at EL2, and so keeps thread IDs in CONTEXTIDR_EL2.
    pub(super) thread_in_vmid: bool,
    pub(super) is_32_bit: bool,
    pub(super) drains: Vec<Drain>,
    pub(super) threads: Threads,
    /// By source.
    pub(super) schedules: Vec<Option<Schedule>>,
    pub(super) timeline: Timeline,
    pub(super) processes: FxHashMap<u32, Span>,
    pub(super) kernels: Kernels,
    pub(super) no_thread: ImageId,
    /// Each time at which a thread or an address space changed, in order.
    pub(super) changes: Vec<u64>,
}

impl Capture {
    fn recording(&self) -> Option<&Recording> {
        match &self.code.selector {
            Selector::Perf(recording) => Some(recording),
            _ => None,
        }
    }

    /// The thread that runs in `context` from the packet at `offset` on, if the capture tells.
    ///
    /// The answer can change at each context and timestamp event.
    pub fn thread(&self, stream: Stream, context: &Context, offset: u64) -> Option<Thread<'_>> {
        let recording = self.recording()?;
        Point { recording, capture: self, stream, context, offset, is_dated: Cell::new(false) }
            .thread(|_, _| true)
    }

    /// What it knows of time.
    pub fn clock(&self) -> Clock {
        self.recording().map(|recording| recording.clock).unwrap_or_default()
    }

    /// A recording's MMAP, MMAP2, COMM, FORK and EXIT records, in order of time.
    pub fn side_band(&self) -> &[SideBand] {
        self.recording().map_or(&[], |recording| &recording.side_band)
    }

    /// A recording's events and feature sections.
    pub fn perf_header(&self) -> Option<&PerfHeader> {
        self.recording().map(|recording| &recording.header)
    }
}

impl Recording {
    /// The view at `offset`, and whether `context` has that one throughout the stream.
    pub fn view(
        &self,
        capture: &Capture,
        stream: Stream,
        context: &Context,
        offset: u64,
    ) -> (View, bool) {
        let point =
            Point { recording: self, capture, stream, context, offset, is_dated: Cell::new(false) };
        let view = View(match context.level {
            None => point.process() | WITH_KERNEL,
            Some(0) => point.process(),
            Some(1) if point.in_guest() => {
                let own = point.pid().and_then(|pid| self.kernels.guests.get(&pid));
                point.view_of(*own.unwrap_or(&self.kernels.other_guests))
            }
            Some(1 | 2) => point.view_of(self.kernels.host),
            _ => NO_CODE,
        });
        (view, !point.is_dated.get())
    }

    pub fn around(&self, View(view): View, address: u64, images: &Images) -> Surroundings {
        let find =
            |epochs| self.timeline.around(epochs, address, |it, at| images.can_execute(it, at));
        let kernel = || {
            let epochs = self.timeline.epochs(self.kernels.host, Window::ALWAYS);
            epochs.filter(|_| view & WITH_KERNEL != 0).map_or(Surroundings::NOTHING, find)
        };
        match view & !WITH_KERNEL {
            NO_CODE => kernel(),
            NO_THREAD => kernel()
                .or_else(|| Surroundings { image: Some(self.no_thread), ..Surroundings::NOTHING }),
            epochs => {
                let (first, last) = (epochs >> EPOCH_BITS, epochs & ((1 << EPOCH_BITS) - 1));
                find(Epochs { first: first as u32, last: last as u32 }).or_else(kernel)
            }
        }
    }
}

/// A place in the trace. Questions about it are answered from its buffer's window if they can
/// be, since its own date takes a pass over the buffer.
struct Point<'a, 'c> {
    recording: &'a Recording,
    capture: &'a Capture,
    stream: Stream,
    context: &'c Context,
    offset: u64,
    /// Whether an answer has depended on the offset.
    is_dated: Cell<bool>,
}

impl<'a> Point<'a, '_> {
    fn drain(&self) -> &'a Drain {
        &self.recording.drains[self.stream.buffer.0]
    }

    fn date(&self) -> Window {
        let (recording, drain) = (self.recording, self.drain());
        let has_timestamps = self.capture.source(self.stream.source).protocol.can_have_timestamps();
        if !has_timestamps || !recording.clock.converts() || !recording.clock.has_sample_times {
            return drain.window;
        }
        self.is_dated.set(true);
        let era = |source: SourceId, time: u64| {
            let turns = recording.schedules[source.0].as_ref().map_or(0, |it| it.turns_by(time));
            turns + recording.changes.partition_point(|&change| change <= time)
        };
        let buffer = self.capture.buffer(self.stream.buffer);
        let dates =
            drain.dates.get_or_init(|| Dates::new(self.capture, buffer, drain.window, &era));
        dates.at(self.stream.source, self.offset).unwrap_or(drain.window)
    }

    fn in_guest(&self) -> bool {
        self.recording.thread_in_vmid && self.context.level == Some(1)
    }

    fn traced_id(&self) -> Option<u32> {
        let Context { vmid, context_id, .. } = *self.context;
        match (self.recording.thread_in_vmid, self.recording.is_32_bit) {
            (true, _) => vmid,
            // A 32-bit kernel shares the register with the ASID.
            (false, true) => context_id.map(|id| id >> 8),
            (false, false) => context_id,
        }
    }

    fn tid(&self) -> Option<u32> {
        // Zero is the idle task, but also all that a kernel without PID_IN_CONTEXTIDR writes.
        let traced = self.traced_id();
        traced.filter(|&id| id != 0).or(self.drain().thread).or_else(|| {
            let scheduled =
                self.recording.schedules[self.stream.source.0].as_ref().and_then(|it| {
                    it.sole_thread(self.drain().window).or_else(|| it.sole_thread(self.date()))
                });
            scheduled.or(traced.filter(|_| matches!(self.context.level, Some(1..))))
        })
    }

    /// `differ` tells whether the first and last identity in a window are worth telling apart.
    fn thread(&self, differ: impl Fn(u32, u32) -> bool) -> Option<Thread<'a>> {
        let (tid, threads) = (self.tid()?, &self.recording.threads);
        let mut identities = threads.during(tid, self.drain().window);
        if matches!(identities, [first, .., last] if differ(first.pid, last.pid)) {
            identities = threads.during(tid, self.date());
        }
        let identity = identities.last().filter(|last| last.pid == identities[0].pid);
        let (pid, comm) = (identity.map(|it| it.pid), identity.and_then(|it| it.comm.as_deref()));
        Some(Thread { pid, tid, comm, in_guest: self.in_guest() })
    }

    fn pid(&self) -> Option<u32> {
        self.thread(|first, last| first != last)?.pid
    }

    fn process(&self) -> u64 {
        match self.pid().map(|pid| self.recording.processes.get(&pid)) {
            Some(Some(&span)) => self.view_of(span),
            Some(None) => NO_CODE,
            None => NO_THREAD,
        }
    }

    fn view_of(&self, span: Span) -> u64 {
        let timeline = &self.recording.timeline;
        let mut epochs = timeline.epochs(span, self.drain().window);
        if epochs.is_some_and(|epochs| epochs.first != epochs.last) {
            epochs = timeline.epochs(span, self.date());
        }
        epochs.map_or(NO_CODE, |it| u64::from(it.first) << EPOCH_BITS | u64::from(it.last))
    }
}
