//! The elements of ETMv4 and ETE.

use cstrace_decode::etm4::{Config, Interpreter, Parser};
use cstrace_decode::{
    Cause, Context, Event, Exception, Gap, ImageId, Input, Packet, Parsed, Policy, Profile, Sink,
    Vector,
};

use super::{Cache, Listener, Translate};
use crate::element::{Element, Unsync};

pub(super) struct Elements {
    interpreter: Interpreter,
    translator: Translator,
    offset: u64,
}

impl Elements {
    pub fn new(config: &Config, policy: Policy, why: Unsync) -> Self {
        Self {
            interpreter: Interpreter::new(config, policy),
            translator: Translator {
                config: *config,
                context: Context::default(),
                reached: 0,
                unsync: Some(why),
                after_overflow: false,
                is_ending: false,
                held: Vec::new(),
            },
            offset: 0,
        }
    }

    /// Takes packets unseen for as long as they stay on code that has run before.
    #[inline]
    pub fn skim<L: Listener>(
        &mut self,
        parser: &mut Parser,
        input: &mut Input<'_>,
        cache: &mut Cache<'_>,
        to: &mut L,
    ) {
        while !to.takes_back() && !to.is_waiting() {
            let is_stuck = self.replay::<L, false>(parser, input, cache, to)
                || to.is_waiting() && self.replay::<L, true>(parser, input, cache, to);
            if !is_stuck {
                return;
            }
            self.resume(cache, to);
        }
    }

    #[inline(always)]
    fn replay<L: Listener, const AHEAD: bool>(
        &mut self,
        parser: &mut Parser,
        input: &mut Input<'_>,
        cache: &mut Cache<'_>,
        to: &mut L,
    ) -> bool {
        let sink = &mut Skimmer::<L, AHEAD> { reached: self.translator.reached, to };
        let is_stuck = self.interpreter.replay(parser, input, true, cache, sink);
        self.translator.reached = sink.reached;
        is_stuck
    }
}

impl Translate for Elements {
    fn packet(&mut self, parsed: &Parsed, cache: &mut Cache<'_>, to: &mut dyn Listener) {
        let Packet::Etm4(packet) = parsed.packet else { return };
        self.offset = parsed.offset;
        if let Some(why) = self.translator.unsync.take() {
            to.element(parsed.offset, Element::NoSync(why));
        }
        self.interpreter.packet(parsed.offset, packet);
        self.resume(cache, to);
    }

    fn resume(&mut self, cache: &mut Cache<'_>, to: &mut dyn Listener) {
        let mut sink = Relay { translator: &mut self.translator, to };
        self.interpreter.drain(cache, &mut sink);
        sink.release();
    }

    fn take_unsync(&mut self) -> Option<Unsync> {
        self.translator.unsync.take()
    }

    fn finish(&mut self, last: Option<&Parsed>, cache: &mut Cache<'_>, to: &mut dyn Listener) {
        self.translator.is_ending = true;
        last.into_iter().for_each(|parsed| self.packet(parsed, cache, to));
        self.interpreter.finish(self.offset);
        self.resume(cache, to);
    }
}

/// The sink of the fast path, where every range ends at a waypoint. It runs `AHEAD` of a
/// listener that waits.
struct Skimmer<'a, L, const AHEAD: bool> {
    reached: u64,
    to: &'a mut L,
}

impl<L: Listener, const AHEAD: bool> Sink for Skimmer<'_, L, AHEAD> {
    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::Range(range) => {
                self.reached = range.end;
                if AHEAD {
                    self.to.range_ahead(offset, &range)
                } else {
                    self.to.range(offset, &range)
                }
            }
            Event::CycleCount(cycles) => {
                self.to.element(offset, Element::CycleCount(cycles.unwrap_or(0)))
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn trusts(&self, image: Option<ImageId>) -> bool {
        self.to.trusts(image)
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        if AHEAD { !self.to.has_room_ahead() } else { self.to.is_waiting() }
    }
}

/// The sink for everything else.
struct Relay<'a, 'l> {
    translator: &'a mut Translator,
    to: &'a mut (dyn Listener + 'l),
}

impl Relay<'_, '_> {
    fn release(&mut self) {
        for (offset, element) in self.translator.held.drain(..) {
            self.to.element(offset, element);
        }
    }
}

impl Sink for Relay<'_, '_> {
    fn event(&mut self, offset: u64, event: Event) {
        let Some(element) = self.translator.element(event) else { return };
        if !self.to.takes_back() {
            return self.to.element(offset, element);
        }
        self.translator.held.push((offset, element));
        if matches!(element, Element::Context(..) | Element::Exception(_) | Element::NoSync(_)) {
            self.release();
        }
    }

    fn trusts(&self, image: Option<ImageId>) -> bool {
        self.to.trusts(image)
    }

    fn is_full(&self) -> bool {
        self.to.is_waiting() && !self.translator.is_ending
    }
}

/// Turns events into elements.
struct Translator {
    config: Config,
    context: Context,
    /// The end of the last range, which OpenCSD gives as the start of a path that has none.
    reached: u64,
    /// A loss of sync that is reported with the next packet.
    unsync: Option<Unsync>,
    after_overflow: bool,
    is_ending: bool,
    /// What OpenCSD would not have delivered yet, and a failed check takes back.
    held: Vec<(u64, Element)>,
}

impl Translator {
    fn element(&mut self, event: Event) -> Option<Element> {
        Some(match event {
            Event::Range(range) => {
                self.reached = range.end;
                Element::Range(range, self.config.is_waypoint(range.last.class))
            }
            Event::Context { context, isa } => {
                self.context = context;
                Element::Context(context, isa)
            }
            Event::Exception(Exception { number, vector, return_address: None, .. })
                if self.config.profile() == Profile::M && vector != Vector::M(1) =>
            {
                Element::TailChain(number)
            }
            Event::Exception(exception) => Element::Exception(exception),
            Event::ExceptionReturn => Element::ExceptionReturn,
            Event::TraceOn => {
                Element::TraceOn { after_overflow: std::mem::take(&mut self.after_overflow) }
            }
            Event::TraceEnd if self.after_overflow => Element::EndOfTrace(Unsync::Overflow),
            Event::TraceEnd => Element::EndOfTrace(Unsync::EndOfTrace),
            Event::Timestamp { time, cycles } => Element::Timestamp {
                time,
                cycles: self.config.counts_cycles().then(|| cycles.unwrap_or(0)),
            },
            Event::TimestampMarker => Element::TimestampMarker,
            Event::CycleCount(cycles) => Element::CycleCount(cycles.unwrap_or(0)),
            Event::Numbered(events) => Element::Event(events),
            Event::Transaction(step) => Element::Transaction(step),
            Event::Instrumentation { level, value } => Element::Instrumentation { level, value },
            Event::Gap(gap) => self.gap(gap)?,
            _ => return None,
        })
    }

    fn gap(&mut self, gap: Gap) -> Option<Element> {
        let address = gap.address.unwrap_or(self.reached);
        Some(match gap.cause {
            Cause::MissingCode => Element::Inaccessible(address, self.context),
            Cause::Elided { instructions, next } => {
                Element::NoPath { start: address, next, instructions: instructions.unwrap_or(0) }
            }
            Cause::Overflow => {
                self.after_overflow = true;
                Element::NoSync(Unsync::Overflow)
            }
            Cause::Unresolved if !self.is_ending => Element::NoSync(Unsync::Discard),
            Cause::BadPacket => {
                self.after_overflow = false;
                self.unsync = Some(Unsync::BadPacket);
                return None;
            }
            Cause::BadOpcode | Cause::WrongImage => {
                self.after_overflow = false;
                self.held.clear();
                let is_opcode = gap.cause == Cause::BadOpcode;
                Element::NoSync(if is_opcode { Unsync::BadPacket } else { Unsync::BadImage })
            }
            _ => return None,
        })
    }
}
