//! The decoder of a protocol that has no program flow to follow.

use super::automaton::{FEWEST_BYTES, block_len};
use super::trail::Room;
use crate::{BlockCache, Cause, Event, Gap, Input, Memory, Parsed, Policy, Recovery, Sink};

/// Where packets cannot be counted, this many bytes are interpreted before the next try.
const BETWEEN_TRIES: usize = 256;

/// The parser and the interpreter of such a protocol.
pub trait Protocol {
    type Config;
    type Packet: Copy;

    fn new(config: &Self::Config, recovery: Recovery) -> Self;

    /// Interprets packets for as long as they are sound and lie whole within `input`.
    fn run<S: Sink>(&mut self, input: &mut Input<'_>, memory: &mut dyn Memory, sink: &mut S);

    /// Whether [`Self::count`] can start here.
    fn can_count(&mut self, memory: &dyn Memory) -> bool;

    /// Does what [`Self::run`] would do with one block of `input`, for a sink that takes totals.
    /// Returns how many bytes it took, after which it can start again.
    fn count<S: Sink>(&mut self, input: Input<'_>, room: &mut Room, sink: &mut S) -> usize;

    /// Parses any next packet.
    fn next(&mut self, input: &mut Input<'_>) -> Option<Parsed<Self::Packet>>;

    /// Leaves the parser without sync, and gives what it had left over.
    fn interrupt(&mut self) -> Option<Parsed<Self::Packet>>;

    /// The loss that `packet` stands for, if it is no real packet.
    fn loss(packet: &Self::Packet) -> Option<Cause>;

    /// Interprets a real packet.
    fn apply(&mut self, parsed: &Parsed<Self::Packet>, memory: &mut dyn Memory, to: &mut dyn Sink);

    /// Reports anything held back, and forgets what lost packets could have changed.
    fn forget(&mut self, sink: &mut dyn Sink);
}

/// The methods of [`Protocol`] that follow from its field `parser` and its type `Packet`.
macro_rules! parsing {
    () => {
        fn next(&mut self, input: &mut Input<'_>) -> Option<Parsed<Packet>> {
            self.parser.next(input)
        }

        fn interrupt(&mut self) -> Option<Parsed<Packet>> {
            self.parser.finish()
        }

        fn loss(packet: &Packet) -> Option<Cause> {
            match packet {
                Packet::Unsynchronised { .. } => Some(Cause::NoSync),
                Packet::Damaged(damage) => Some(damage.cause()),
                _ => None,
            }
        }
    };
}
pub(crate) use parsing;

/// Turns one source's bytes into [`Event`]s. Its methods are those of [`crate::Decoder`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoder<P> {
    protocol: P,
    gap: OpenGap,
    offset: u64,
}

impl<P: Protocol> Decoder<P> {
    /// A decoder at offset 0.
    pub fn new(config: &P::Config, policy: Policy) -> Self {
        Self { protocol: P::new(config, policy.recovery), gap: OpenGap::default(), offset: 0 }
    }

    /// Sets the offset of the next byte.
    pub fn set_offset(&mut self, offset: u64) {
        self.offset = offset;
    }

    /// Decodes the next piece of the stream, and returns how many bytes it used.
    pub fn decode<S: Sink>(
        &mut self,
        bytes: &[u8],
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> usize {
        let mut input = Input { bytes, offset: self.offset };
        let mut counts_from = input.offset;
        loop {
            if self.gap.0.is_none() && sink.takes_totals() {
                self.add_up(&mut input, &mut counts_from, &mut cache.memory, sink);
            } else if self.gap.0.is_none() {
                self.protocol.run(&mut input, &mut cache.memory, sink);
            }
            if sink.is_full() {
                break;
            }
            let Some(parsed) = self.protocol.next(&mut input) else { break };
            if let Some(cause) = P::loss(&parsed.packet) {
                self.open_gap(parsed.offset, cause, sink);
            } else {
                self.gap.close(parsed.offset, sink);
                self.protocol.apply(&parsed, &mut cache.memory, sink);
            }
        }
        self.offset = input.offset;
        bytes.len() - input.bytes.len()
    }

    /// Reports that trace is missing here.
    pub fn lose(&mut self, cause: Cause, _: &mut BlockCache<dyn Memory + '_>, to: &mut dyn Sink) {
        if let Some(left) = self.protocol.interrupt()
            && P::loss(&left.packet) == Some(Cause::NoSync)
        {
            self.open_gap(left.offset, Cause::NoSync, to);
        }
        self.open_gap(self.offset, cause, to);
    }

    /// Reports an event from outside the stream.
    pub fn insert(&mut self, event: Event, _: &mut BlockCache<dyn Memory + '_>, to: &mut dyn Sink) {
        to.event(self.offset, event);
    }

    /// Ends the stream with [`Event::TraceEnd`].
    pub fn finish(&mut self, _: &mut BlockCache<dyn Memory + '_>, sink: &mut dyn Sink) {
        if let Some(left) = self.protocol.interrupt()
            && let Some(cause) = P::loss(&left.packet)
        {
            self.open_gap(left.offset, cause, sink);
        }
        self.protocol.forget(sink);
        self.gap.close(self.offset, sink);
        sink.event(self.offset, Event::TraceEnd);
    }

    /// Counts what it can, and then interprets a little. A block in which counting stops short is
    /// not tried again, so that frequent damage costs no more than it must.
    fn add_up<S: Sink>(
        &mut self,
        input: &mut Input<'_>,
        counts_from: &mut u64,
        memory: &mut dyn Memory,
        sink: &mut S,
    ) {
        let can_go_on = |input: &Input<'_>, from: u64, sink: &S| {
            input.offset >= from && input.bytes.len() >= FEWEST_BYTES && !sink.is_full()
        };
        if can_go_on(input, *counts_from, sink) && self.protocol.can_count(memory) {
            let room = &mut Room::new();
            while can_go_on(input, *counts_from, sink) {
                *counts_from = input.offset + (block_len(input.bytes.len()) - BETWEEN_TRIES) as u64;
                input.advance(self.protocol.count(*input, room, sink));
            }
        }
        let mut near =
            Input { bytes: &input.bytes[..input.bytes.len().min(BETWEEN_TRIES)], ..*input };
        self.protocol.run(&mut near, memory, sink);
        input.advance((near.offset - input.offset) as usize);
    }

    fn open_gap(&mut self, offset: u64, cause: Cause, sink: &mut dyn Sink) {
        self.protocol.forget(sink);
        // The search for a sync point is part of the gap that made it necessary.
        if self.gap.0.is_none() || cause != Cause::NoSync {
            self.gap.close(offset, sink);
            self.gap.0 = Some((offset, cause));
            sink.event(offset, Event::Gap(cause.into()));
        }
    }
}

/// The gap that a decoder is in, and where it began.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct OpenGap(Option<(u64, Cause)>);

impl OpenGap {
    fn close(&mut self, offset: u64, sink: &mut dyn Sink) {
        if let Some((start, cause)) = self.0.take() {
            let bytes = offset.saturating_sub(start);
            sink.event(offset, Event::GapEnd { gap: cause.into(), bytes });
        }
    }
}

/// Reports a loss of packets that takes up no room in the stream.
#[inline(always)]
pub(crate) fn report_loss<S: Sink + ?Sized>(offset: u64, cause: Cause, sink: &mut S) {
    let gap = Gap::from(cause);
    sink.event(offset, Event::Gap(gap));
    sink.event(offset, Event::GapEnd { gap, bytes: 0 });
}
