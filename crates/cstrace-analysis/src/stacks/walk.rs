//! Decodes a capture, and puts each thread's moves in order.

use std::sync::Arc;

use cstrace_capture::{Capture, DecodeOptions, Error, Stream, Tallied};
use cstrace_decode::{Event, Sink};
use rustc_hash::FxHashMap;

use super::part::{Cut, Cutter, Kit, Part};
use super::routines::Routines;
use super::stack::Observer;
use super::threads::{Client, Lane, Piece, Threads};
use super::tracker::{Reel, Tracker};
use crate::counts::Counter;
use crate::ordered::{Choice, Filter, Itinerary, Order, Ordered, Runs, Sifter};
use crate::{Ledger, Loss};

/// The moves of a segment this large are still in a core's cache when they are followed.
const LARGEST_SEGMENT: usize = 128 << 10;

/// What to build stacks of.
#[derive(Clone)]
pub struct Scope<'a> {
    /// The capture's routines.
    pub routines: Arc<Routines<'a>>,
    /// How to decode.
    pub options: DecodeOptions,
    /// What counts. Stacks are kept through the code that it leaves out.
    pub filter: Filter,
}

/// How much a walk must tell about when moves happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Their order within each thread.
    Threads,
    /// Their order across threads too.
    Order,
    /// The time of each.
    Time,
}

impl<'a> Scope<'a> {
    /// Reads nothing yet.
    pub fn new(capture: &'a Capture, options: DecodeOptions, filter: Filter) -> Self {
        Self { routines: Arc::new(Routines::new(capture)), options, filter }
    }

    /// The capture.
    pub fn capture(&self) -> &'a Capture {
        self.routines.symbols().capture()
    }

    /// Follows every stack to its end, and returns the losses.
    pub(super) fn walk<C: Client<'a> + Send>(
        &self,
        client: &mut C,
        detail: Detail,
    ) -> Result<Vec<Loss>, C::Error> {
        if detail == Detail::Time || detail == Detail::Order && self.needs_merging() {
            return self.walk_by_ranges(client, detail == Detail::Time);
        }
        self.walk_by_runs(client, &self.sifter()?, |_| (), |_, ()| {}, None)
    }

    /// [`Self::walk`] for [`Detail::Threads`], with `counter` in the same pass.
    pub(super) fn walk_counting<C: Client<'a> + Send>(
        &self,
        client: &mut C,
        sifter: &Sifter<'a>,
        counter: &Counter<'_, false>,
    ) -> Result<Vec<Loss>, C::Error> {
        let merge = |stream, part| drop(counter.merge(stream, part));
        let tallied = |more| counter.add(more);
        self.walk_by_runs(client, sifter, |stream| counter.part(stream), merge, Some(&tallied))
    }

    pub(super) fn sifter(&self) -> Result<Sifter<'a>, Error> {
        let segment_bytes = self.options.segment_bytes.min(LARGEST_SEGMENT);
        let options = DecodeOptions { segment_bytes, ..self.options };
        Sifter::new(self.capture(), &options, &self.filter, self.needs_merging())
    }

    /// Whether a thread can move between sources, in an order that only timestamps tell.
    fn needs_merging(&self) -> bool {
        let capture = self.capture();
        let sources = capture.buffers().iter().flat_map(|buffer| buffer.sources.iter());
        let mut timed =
            sources.filter(|&&source| capture.source(source).protocol.can_have_timestamps());
        !capture.is_live() && timed.next().is_some_and(|first| timed.any(|other| other != first))
    }

    /// Decodes on all threads, into sinks of type `S` as well.
    fn walk_by_runs<C: Client<'a> + Send, S: Sink + Send>(
        &self,
        client: &mut C,
        sifter: &Sifter<'a>,
        new_sink: impl Fn(Stream) -> S + Sync,
        mut merge_sink: impl FnMut(Stream, S) + Send,
        tallied: Option<&(dyn Fn(Tallied<S>) + Sync)>,
    ) -> Result<Vec<Loss>, C::Error> {
        let makes_nests = C::Observer::TAKES_NESTS && !sifter.criteria.needs_file();
        let (capture, kit) = (self.capture(), Kit::new(self.routines.clone(), makes_nests));
        let itinerary = self.needs_merging().then(|| Itinerary::new(sifter));
        let mut runs = itinerary.as_ref().map(Runs::new);
        let (mut threads, mut ledger) =
            (Threads::new(self.routines.clone(), client), Ledger::default());
        let mut cutters = FxHashMap::<Stream, Cutter<'a>>::default();
        let mut lanes = FxHashMap::<Stream, Lane>::default();
        let mut follow = |stream: Stream, cut: Cut<'a>| match cut {
            Cut::Piece(reel, piece) => {
                let lane = lanes.entry(stream).or_default();
                let followed = threads.follow(stream, lane, &reel, piece, Some(&sifter.criteria));
                kit.take_back(reel);
                followed
            }
            Cut::End(gaps) => {
                lanes.remove(&stream);
                ledger.add(capture, stream.source, gaps);
                Ok(())
            }
        };
        let mut cuts = Vec::new();
        let merge = |stream: Stream, sink, part: Part<'_, 'a>| {
            merge_sink(stream, sink);
            let (cutter, has_ended) = (cutters.entry(stream).or_default(), part.has_ended);
            match &mut runs {
                Some(runs) => runs.extend(stream, |queue| cutter.cut(stream, part, queue)),
                None => cutter.cut(stream, part, &mut cuts),
            }
            if has_ended {
                cutters.remove(&stream);
            }
            cuts.drain(..).try_for_each(|cut| follow(stream, cut))?;
            std::iter::from_fn(|| runs.as_mut()?.pop())
                .try_for_each(|(stream, cut)| follow(stream, cut))
        };
        let guide = itinerary.as_ref().map(|itinerary| itinerary as _);
        let new_sinks = |stream| (new_sink(stream), Part::new(&kit));
        let undecoded = sifter.decode_tallied(guide, new_sinks, merge, tallied)?;
        if let Some(mut runs) = runs {
            runs.finish();
            std::iter::from_fn(|| runs.pop()).try_for_each(|(stream, cut)| follow(stream, cut))?;
        }
        threads.finish()?;
        Ok(ledger.into_losses(capture, &undecoded))
    }

    /// Decodes on one thread, and merges the streams range by range.
    fn walk_by_ranges<C: Client<'a>>(
        &self,
        client: &mut C,
        is_timed: bool,
    ) -> Result<Vec<Loss>, C::Error> {
        let mut tracker = Tracker::new(self.routines.clone());
        let mut threads = Threads::new(self.routines.clone(), client);
        let mut lanes = FxHashMap::<Stream, Lane>::default();
        let ordered = Ordered::new(self.capture(), &self.options, &self.filter, Order::Time)?;
        let losses = ordered.run_with_unselected(|slice| {
            let (stream, entries) = (slice.origin.stream, slice.entries());
            let lane = lanes.entry(stream).or_default();
            let choice = if slice.is_selected { Choice::Yes } else { Choice::No };
            let mut follow = |lane: &mut Lane, reel: &mut Reel| {
                let piece =
                    Piece { thread: slice.origin.thread, choice, moves: 0..reel.moves.len() };
                let followed = threads.follow(stream, lane, reel, piece, None);
                reel.clear();
                followed
            };
            for entry in entries {
                tracker.event(&entry.event);
                // A range has the time of its end, and the move into it that of the entry before.
                if is_timed && !tracker.reel.moves.is_empty() {
                    lane.time.get_or_insert(entry.time);
                    follow(lane, &mut tracker.reel)?;
                }
                lane.time = Some(entry.time);
            }
            tracker.flush();
            follow(lane, &mut tracker.reel)?;
            if entries.last().is_some_and(|entry| matches!(entry.event, Event::TraceEnd)) {
                lanes.remove(&stream);
            }
            Ok::<_, C::Error>(())
        })?;
        threads.finish()?;
        Ok(losses)
    }
}
