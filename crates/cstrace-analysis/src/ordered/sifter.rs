//! Decodes what a filter selects, on all threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cstrace_capture::{Capture, Course, DecodeOptions, Error, Guide, Stream, Tallied, Undecoded};
use cstrace_decode::Sink;
use rustc_hash::FxHashMap;

use super::clip::{Clip, clips};
use super::sieve::{Mesh, Sieve, State, Witness};
use super::{Criteria, Filter, Order, Ordered, Planned, Timebase};

/// A filter that is ready to be applied to a capture.
pub(crate) struct Sifter<'a> {
    capture: &'a Capture,
    options: DecodeOptions,
    pub criteria: Criteria,
    is_needless: bool,
    /// Empty unless time matters.
    pub(super) plan: Vec<Planned>,
    pub(super) timebase: Timebase,
    surveyed: Undecoded,
    /// Those that are not whole, each with whether the rest of its stream can be skipped.
    clips: FxHashMap<Stream, (Clip, AtomicBool)>,
}

impl<'a> Sifter<'a> {
    /// Fails if `filter` cannot apply to `capture`. An itinerary `needs_plan`.
    pub fn new(
        capture: &'a Capture,
        options: &DecodeOptions,
        filter: &Filter,
        needs_plan: bool,
    ) -> Result<Self, Error> {
        let (criteria, mut plan, timebase, surveyed) = if needs_plan || filter.time.is_some() {
            let ordered = Ordered::new(capture, options, filter, Order::Time)?;
            (ordered.criteria, ordered.plan, ordered.timebase, ordered.undecoded)
        } else {
            (Criteria::new(capture, filter)?, Vec::new(), Timebase::None, Undecoded::default())
        };
        let found =
            criteria.window().map(|window| clips(capture, options, timebase, &plan, window));
        let clips: FxHashMap<_, _> = (plan.iter().zip(found.transpose()?.unwrap_or_default()))
            .filter(|(_, clip)| *clip != Clip::WHOLE)
            .map(|(planned, clip)| (planned.stream, (clip, AtomicBool::new(clip == Clip::LATE))))
            .collect();
        plan.retain(|planned| clips.get(&planned.stream).is_none_or(|it| it.0 != Clip::LATE));
        let (options, is_needless) = (*options, filter.is_empty());
        Ok(Self { capture, options, criteria, is_needless, plan, timebase, surveyed, clips })
    }

    /// [`Capture::decode`], with the selected events for the first of each pair of sinks.
    pub fn decode<S: Sink + Send, W: Witness, E: From<Error> + Send>(
        &self,
        new_sinks: impl Fn(Stream) -> (S, W) + Sync,
        merge: impl FnMut(Stream, S, W) -> Result<(), E> + Send,
    ) -> Result<Undecoded, E> {
        self.sift::<true, _, _, _>(false, None, new_sinks, merge, None)
    }

    /// [`Self::decode`] for sinks that can take tallies, and that tell files apart themselves.
    pub fn decode_tallied<S: Sink + Send, W: Witness, E: From<Error> + Send>(
        &self,
        guide: Option<&dyn Guide>,
        new_sinks: impl Fn(Stream) -> (S, W) + Sync,
        merge: impl FnMut(Stream, S, W) -> Result<(), E> + Send,
        tallied: Option<&(dyn Fn(Tallied<S>) + Sync)>,
    ) -> Result<Undecoded, E> {
        match self.is_needless {
            true => self.sift::<false, _, _, _>(true, guide, new_sinks, merge, tallied),
            false => self.sift::<true, _, _, _>(true, guide, new_sinks, merge, tallied),
        }
    }

    fn sift<const SIFTS: bool, S: Sink + Send, W: Witness, E: From<Error> + Send>(
        &self,
        leaves_files: bool,
        guide: Option<&dyn Guide>,
        new_sinks: impl Fn(Stream) -> (S, W) + Sync,
        mut merge: impl FnMut(Stream, S, W) -> Result<(), E> + Send,
        tallied: Option<&(dyn Fn(Tallied<S>) + Sync)>,
    ) -> Result<Undecoded, E> {
        let Self { capture, criteria, clips, .. } = self;
        let mesh = Mesh { capture, criteria, leaves_files };
        let has_witness = size_of::<W>() != 0;
        let is_wanted = |stream: Stream| {
            criteria.has_cpu(capture.source(stream.source).cpu)
                && clips.get(&stream).is_none_or(|(clip, is_over)| {
                    !is_over.load(Relaxed) && (has_witness || *clip != Clip::EARLY)
                })
        };
        let new_sieve = |stream, state| {
            let clip = clips.get(&stream).map_or(Clip::WHOLE, |(clip, _)| *clip);
            Sieve::<S, W, SIFTS>::new(mesh, stream, clip, state, new_sinks(stream))
        };
        let mut states = FxHashMap::<Stream, State<'a>>::default();
        let merge_sieve = |stream, mut sieve: Sieve<'_, 'a, S, W, SIFTS>| {
            if !SIFTS {
                return merge(stream, sieve.selected, sieve.witness);
            }
            let mut state = states.remove(&stream).unwrap_or_default();
            if !sieve.held.is_empty() && !state.is_over {
                let mut head = new_sieve(stream, Some(state));
                sieve.held.drain(..).for_each(|(offset, event)| head.event(offset, event));
                state = head.state;
                merge(stream, head.selected, head.witness)?;
            }
            if !sieve.has_doubts() && !state.is_over {
                state = sieve.state;
                merge(stream, sieve.selected, sieve.witness)?;
            }
            if let Some((_, is_over)) = clips.get(&stream) {
                is_over.store(state.is_over, Relaxed);
            }
            states.extend((!state.has_ended).then_some((stream, state)));
            Ok(())
        };
        let unwrap = |more: Tallied<Sieve<'_, 'a, S, W, SIFTS>>| {
            let more = match more {
                Tallied::Ranges(tally) => Tallied::Ranges(tally),
                Tallied::Mistake { dropped, whole } => {
                    Tallied::Mistake { dropped: dropped.selected, whole: whole.selected }
                }
            };
            if let Some(tallied) = tallied {
                tallied(more);
            }
        };
        let undecoded = capture.decode_course(
            &self.options,
            Course { is_wanted: &is_wanted, guide },
            |stream, is_first| new_sieve(stream, is_first.then(State::default)),
            merge_sieve,
            tallied.map(|_| &unwrap as _),
        )?;
        Ok(if guide.is_some() { self.surveyed.clone() } else { undecoded })
    }
}
