//! What a decoder reports, in terms that are neutral to the protocol.

use std::fmt;

use crate::isa::{Class, Condition, Isa};
use crate::message::{Census, Counters, Delay, HandlerStep, Message, Sample, Watchpoint};
use crate::{Context, ExceptionKind, Gap, ImageId, Notes, Stretch, Transfer, Vector};

/// One thing that the trace says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Instructions ran.
    Range(Range),
    /// The trace restated the context, or changed it.
    Context {
        /// The context from here on.
        context: Context,
        /// The instruction set, as far as the latest address tells.
        isa: Isa,
    },
    /// An instruction moved data. This follows the range that holds the instruction.
    Transfer(Transfer),
    /// The trace unit was short of room, and left out transfers from here to the next one.
    TransfersSuppressed,
    /// The PE took an exception.
    Exception(Exception),
    /// The PE returned from an exception.
    ExceptionReturn,
    /// Tracing started, or resumed after code that a filter left out. This is not a loss.
    TraceOn,
    /// The stream ended. Nothing that follows continues it.
    TraceEnd,
    /// Execution is unknown from here to the next range.
    Gap(Gap),
    /// The latest gap is over.
    GapEnd {
        /// That gap.
        gap: Gap,
        /// How much trace lay within it.
        bytes: u64,
    },
    /// The time of what came before, or of the last [`Event::TimestampMarker`].
    Timestamp {
        /// The value of the system's timestamp counter.
        time: u64,
        /// Cycles since the last [`Event::CycleCount`], if traced.
        cycles: Option<u32>,
    },
    /// The place that the next timestamp dates.
    TimestampMarker,
    /// Cycles since the last cycle count. `None` if the counter overflowed or was off.
    CycleCount(Option<u32>),
    /// Events that the trace unit was programmed to report, one bit each.
    Numbered(u8),
    /// A trigger reached the trace sink.
    Trigger,
    /// A step of a memory transaction (FEAT_TME).
    Transaction(Transaction),
    /// A value that a `TRCIT` instruction wrote (FEAT_ITE).
    Instrumentation {
        /// The Exception level of that instruction.
        level: u8,
        /// Its operand.
        value: u64,
    },
    /// Software wrote to a stimulus port of an STM or ITM.
    Message(Message),
    /// The DWT sampled the program counter.
    Sample(Sample),
    /// The DWT saw the PE enter, leave or resume an exception handler.
    Handler {
        /// The exception.
        vector: Vector,
        /// Which of the three.
        step: HandlerStep,
    },
    /// A comparator of the DWT matched.
    Watchpoint(Watchpoint),
    /// Profiling counters wrapped.
    CounterWrap(Counters),
    /// The time of what came before, relative to the last of these (ITM).
    LocalTimestamp {
        /// The cycles between the two, with the prescaler undone.
        cycles: u64,
        /// How late it is.
        delay: Delay,
    },
    /// The frequency of the timestamp counter, in hertz.
    Frequency(u32),
    /// Something that only a [`custom`](crate::custom) protocol knows the meaning of.
    Custom {
        /// What it is, in that protocol's numbering.
        kind: u32,
        /// Its payload.
        value: u64,
    },
}

/// Consecutive instructions that all ran. Only the last can be a waypoint.
///
/// To ETMv3 every instruction is a waypoint, so each of its ranges is one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// The address of the first instruction.
    pub start: u64,
    /// The address just past the last instruction.
    pub end: u64,
    /// How many instructions there are.
    pub instructions: u32,
    /// Their instruction set.
    pub isa: Isa,
    /// The last instruction.
    pub last: Last,
    /// What the last instruction did.
    pub outcome: Outcome,
    /// The image that holds the first instruction.
    pub image: Option<ImageId>,
    /// The context that they ran in.
    pub context: Context,
}

/// The last instruction of a [`Range`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Last {
    /// Its part in program flow.
    pub class: Class,
    /// What decided whether it took effect.
    pub condition: Condition,
    /// Its length in bytes.
    pub size: u8,
}

/// How a [`Range`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With a branch that was taken.
    Taken,
    /// With a waypoint that failed its condition. In ETMv3 that need not be a branch.
    NotTaken,
    /// With no branch: at a waypoint such as `ISB`, at an exception, or at the end of an image.
    Sequential,
}

/// The sums of some consecutive [`Range`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Their instructions.
    pub instructions: u32,
    /// How many of them ended with [`Outcome::Taken`].
    pub taken_branches: u32,
}

impl From<Range> for Summary {
    #[inline(always)]
    fn from(range: Range) -> Self {
        Self {
            instructions: range.instructions,
            taken_branches: (range.outcome == Outcome::Taken).into(),
        }
    }
}

/// An exception, which is an edge of its own and belongs to no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception {
    /// The exception type, in the numbering of the protocol and profile.
    pub number: u16,
    /// Which exception it is, whatever the protocol.
    pub vector: Vector,
    /// The preferred return address. `None` for a reset, for tail-chaining, and where ETMv3
    /// or PTM had lost the path.
    pub return_address: Option<u64>,
    /// Whether the return address is also the target of the branch or exception before.
    pub at_branch_target: bool,
    /// The handler's address if the trace gives it, even when the handler is not traced.
    pub target: Option<u64>,
}

impl Exception {
    /// Whether it is a system call, an interrupt, a fault or something else.
    pub fn kind(&self) -> ExceptionKind {
        self.vector.kind()
    }
}

/// A step of a memory transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// The trace begins inside one.
    Ongoing,
    /// One starts.
    Start,
    /// It takes effect.
    Commit,
    /// It fails, which undoes the ranges since its start.
    Fail,
}

/// Takes the events of one stream, in order. A closure `|offset, event| …` is one.
///
/// The decoder's inner loop is compiled for each sink, so fields that an inlined
/// [`Sink::event`] ignores cost nothing.
///
/// A sink that filters can change its answers on summaries and tallies as it takes an
/// [`Event::Context`] or an [`Event::Timestamp`]. Otherwise they must not change.
pub trait Sink {
    /// Takes `event`, which comes from the packet at `offset`.
    fn event(&mut self, offset: u64, event: Event);

    /// Whether it needs only sums. The decoder may then call [`Sink::summary`] in place of some
    /// [`Event::Range`]s, which is about twice as fast.
    #[inline(always)]
    fn takes_summaries(&self) -> bool {
        self.takes_totals() || self.takes_tallies() || self.takes_stretches()
    }

    /// Whether it only adds up: summaries, cycle counts, and the events that a [`Census`] counts.
    /// It then takes neither tallies nor stretches. The decoder may merge cycle counts, and call
    /// [`Sink::census`] in place of some of those events. The answer must not change.
    #[inline(always)]
    fn takes_totals(&self) -> bool {
        false
    }

    /// Takes the numbers of some events of an STM or ITM, in place of the events.
    #[inline(always)]
    fn census(&mut self, census: Census) {
        let _ = census;
    }

    /// Whether it needs only to know how often each range ran. The decoder may then count
    /// passages of ranges in its cache's [`Tally`](crate::Tally), and call [`Sink::passage`] in
    /// place of their [`Event::Range`]s.
    #[inline(always)]
    fn takes_tallies(&self) -> bool {
        false
    }

    /// Whether its tallies must have [branches](crate::Tally::branches), of which each indirect one
    /// costs a look-up. Without, they mean nothing, and it gets no [`Sink::passage`]. The answer
    /// must not change.
    #[inline(always)]
    fn tallies_indirect_branches(&self) -> bool {
        self.takes_tallies()
    }

    /// Whether it can remember what ranges did to it. The decoder may then call [`Sink::stretch`]
    /// in place of some [`Event::Range`]s, and of all summaries. If it also takes tallies, the
    /// stretches are exactly what is tallied. The answer must not change.
    #[inline(always)]
    fn takes_stretches(&self) -> bool {
        false
    }

    /// Takes consecutive ranges, in their place among the events.
    #[inline(always)]
    fn stretch(&mut self, stretch: Stretch<'_>) {
        let _ = stretch;
    }

    /// [`Sink::stretch`] for the innermost loop, which any call would slow. It can do nothing and
    /// return false, and is then given the stretch the other way.
    #[inline(always)]
    fn try_stretch(&mut self, stretch: Stretch<'_>) -> bool {
        self.stretch(stretch);
        true
    }

    /// Is called before a series of stretches, to take what the cache keeps for them, and again
    /// after it, to put that back.
    #[inline(always)]
    fn swap_notes(&mut self, notes: &mut Notes) {
        let _ = notes;
    }

    /// Learns that consecutive ranges were tallied, from the one at `start` in `image` through
    /// `last`. Cycle counts from among them have arrived already.
    #[inline(always)]
    fn passage(&mut self, start: u64, image: Option<ImageId>, last: Range) {
        let _ = (start, image, last);
    }

    /// Takes the sums of some consecutive ranges.
    #[inline(always)]
    fn summary(&mut self, summary: Summary) {
        let _ = summary;
    }

    /// Whether cached code of `image` can be used without asking
    /// [`Memory::still_holds`](crate::Memory::still_holds). Summaries never ask.
    #[inline(always)]
    fn trusts(&self, image: Option<ImageId>) -> bool {
        let _ = image;
        true
    }

    /// Whether the decoder should return to its caller before it goes on. It asks between
    /// packets and between speculative elements, so a few more events can still arrive.
    #[inline(always)]
    fn is_full(&self) -> bool {
        false
    }
}

impl<F: FnMut(u64, Event)> Sink for F {
    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        self(offset, event);
    }
}

/// Takes nothing, as fast as it can.
impl Sink for () {
    #[inline(always)]
    fn event(&mut self, _: u64, _: Event) {}

    #[inline(always)]
    fn takes_summaries(&self) -> bool {
        true
    }
}

impl Sink for Vec<(u64, Event)> {
    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        self.push((offset, event));
    }
}

/// One line for people to read.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(range) => range.fmt(f),
            Self::Context { context, .. } => write!(f, "context {context}"),
            Self::Transfer(transfer) => transfer.fmt(f),
            Self::TransfersSuppressed => f.write_str("data suppressed"),
            Self::Exception(exception) => exception.fmt(f),
            Self::ExceptionReturn => f.write_str("exception return"),
            Self::TraceOn => f.write_str("trace on"),
            Self::TraceEnd => f.write_str("trace end"),
            Self::Gap(gap) => write!(f, "gap {gap}"),
            Self::GapEnd { bytes, .. } => write!(f, "gap ends after {bytes} bytes"),
            Self::Timestamp { time, cycles: None } => write!(f, "timestamp {time}"),
            Self::Timestamp { time, cycles: Some(cycles) } => {
                write!(f, "timestamp {time} cycles {cycles}")
            }
            Self::TimestampMarker => f.write_str("timestamp marker"),
            Self::CycleCount(Some(cycles)) => write!(f, "cycles {cycles}"),
            Self::CycleCount(None) => f.write_str("cycles unknown"),
            Self::Numbered(events) => write!(f, "events {events:#06b}"),
            Self::Trigger => f.write_str("trigger"),
            Self::Transaction(step) => f.write_str(match step {
                Transaction::Ongoing => "transaction ongoing",
                Transaction::Start => "transaction start",
                Transaction::Commit => "transaction commit",
                Transaction::Fail => "transaction fail",
            }),
            Self::Instrumentation { level, value } => {
                write!(f, "instrumentation EL{level} {value:#x}")
            }
            Self::Message(message) => message.fmt(f),
            Self::Sample(sample) => sample.fmt(f),
            Self::Handler { vector, step } => write!(f, "{step} {vector}"),
            Self::Watchpoint(hit) => hit.fmt(f),
            Self::CounterWrap(counters) => counters.fmt(f),
            Self::LocalTimestamp { cycles, delay } => write!(f, "local timestamp +{cycles}{delay}"),
            Self::Frequency(hertz) => write!(f, "timestamp frequency {hertz} Hz"),
            Self::Custom { kind, value } => write!(f, "custom {kind} {value:#x}"),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}..{:#x} {:?} x{}", self.start, self.end, self.isa, self.instructions)?;
        f.write_str(match self.last.class {
            Class::Jump => " jump",
            Class::Call => " call",
            Class::IndirectJump => " indirect jump",
            Class::IndirectCall => " indirect call",
            Class::Return => " return",
            Class::ExceptionReturn => " eret",
            Class::Isb => " isb",
            Class::DataBarrier => " barrier",
            Class::Wait => " wait",
            Class::TransactionStart => " tstart",
            Class::SupervisorCall => " svc",
            Class::Ordinary | Class::Undefined => "",
        })?;
        if self.outcome == Outcome::NotTaken {
            f.write_str(" not taken")?;
        }
        Ok(())
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exception {}", self.vector)?;
        if let Some(address) = self.return_address {
            write!(f, " from {address:#x}")?;
        }
        if let Some(address) = self.target {
            write!(f, " to {address:#x}")?;
        }
        Ok(())
    }
}
