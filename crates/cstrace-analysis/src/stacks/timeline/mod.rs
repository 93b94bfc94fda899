//! Each call with its start and end.
//!
//! The capture is decoded twice. The first pass finds the callers that only later returns reveal,
//! and how long calls take. The second can then give properly nested calls as it goes.

mod replay;
mod survey;

use cstrace_capture::Error;

use super::Cost;
use super::routines::{RoutineId, Routines};
use super::threads::Track;
use super::walk::{Detail, Scope};
use crate::ordered::{Order, Ordered, Timebase};
use crate::{Loss, counted};
use replay::Replay;
use survey::Survey;

/// What a timeline's times count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Nanoseconds, as in perf's own records.
    Nanoseconds,
    /// Ticks of the timestamp counter, whose frequency the capture does not give.
    Ticks,
    /// Traced cycles, of all threads together.
    Cycles,
    /// Traced instructions, of all threads together.
    Instructions,
}

impl Axis {
    /// The name of one unit.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Nanoseconds => "nanosecond",
            Self::Ticks => "tick",
            Self::Cycles => "cycle",
            Self::Instructions => "instruction",
        }
    }
}

/// How far the whole capture has come, by each measure.
#[derive(Clone, Copy, Debug, Default)]
struct Instant {
    time: u64,
    cost: Cost,
}

impl Instant {
    fn on(self, axis: Axis) -> u64 {
        match axis {
            Axis::Nanoseconds | Axis::Ticks => self.time,
            Axis::Cycles => self.cost.cycles,
            Axis::Instructions => self.cost.instructions,
        }
    }
}

/// What a [`Call`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A frame.
    Routine(RoutineId),
    /// A gap, by the name of its cause.
    Gap(&'static str),
}

impl Subject {
    /// What to call it. This is text from a file: see [`printable`](crate::printable).
    pub fn name(self, routines: &Routines<'_>) -> String {
        match self {
            Self::Routine(routine) => routines.name(routine),
            Self::Gap(cause) => format!("[gap: {cause}]"),
        }
    }
}

/// A frame, or a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its position in [`Timeline::tracks`].
    pub track: usize,
    /// What it is.
    pub subject: Subject,
    /// How many of the calls that are given lie around it.
    pub depth: usize,
    /// When it starts.
    pub start: u64,
    /// Whether it began before that, where the trace does not show.
    pub began_earlier: bool,
}

/// A point on a track. Those of one track nest, and their times never fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A call begins, and others will follow before it ends.
    Begin(Call),
    /// A call ends.
    End {
        /// That call.
        call: Call,
        /// Whether it had no [`Mark::Begin`], since no other call is given within it.
        is_leaf: bool,
        /// When it ends.
        end: u64,
        /// What its thread ran meanwhile.
        cost: Cost,
    },
}

/// Which calls to leave out.
#[derive(Clone, Debug, Default)]
pub struct Pruning {
    /// Those that take less than this. Gaps stay, unless there are very many.
    pub shortest: u64,
    /// Those with this many calls around them, or more.
    pub depth: Option<usize>,
    /// If there are any: those that are not within a function with one of these names. A name
    /// matches with or without its parameter list.
    pub functions: Vec<String>,
}

/// What a replay gave and left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    /// Calls and gaps that it gave.
    pub given: u64,
    /// Those that were too short.
    pub too_short: u64,
    /// Those that were too deep.
    pub too_deep: u64,
}

impl Replayed {
    /// A sentence for each reason that calls were left out for.
    pub fn omissions(&self, pruning: &Pruning, axis: Axis) -> impl Iterator<Item = String> + use<> {
        let short = format!("shorter than {}", counted(pruning.shortest, axis.unit()));
        let deep = format!("deeper than {}", pruning.depth.unwrap_or(0));
        let reasons = [(self.too_short, short), (self.too_deep, deep)].into_iter();
        (reasons.filter(|(count, _)| *count != 0))
            .map(|(count, reason)| format!("left out {} {reason}", counted(count, "call")))
    }
}

/// A capture that is ready to be replayed as calls.
pub struct Timeline<'a> {
    scope: Scope<'a>,
    axis: Axis,
    detail: Detail,
    survey: Survey<'a>,
    losses: Vec<Loss>,
}

impl<'a> Timeline<'a> {
    /// Decodes the capture for the first time. With `by_instructions` it ignores better measures.
    pub fn new(scope: Scope<'a>, by_instructions: bool) -> Result<Self, Error> {
        let timebase = match by_instructions {
            true => Timebase::None,
            false => Ordered::new(scope.capture(), &scope.options, &scope.filter, Order::Time)?
                .timebase(),
        };
        let detail = if timebase == Timebase::None { Detail::Order } else { Detail::Time };
        let mut survey = Survey::default();
        let losses = scope.walk(&mut survey, detail)?;
        let axis = match timebase {
            Timebase::Nanoseconds(_) if survey.is_mostly_dated() => Axis::Nanoseconds,
            Timebase::Ticks if survey.is_mostly_dated() => Axis::Ticks,
            _ if survey.total().cycles != 0 && !by_instructions => Axis::Cycles,
            _ => Axis::Instructions,
        };
        Ok(Self { scope, axis, detail, survey, losses })
    }

    /// What it is of.
    pub fn scope(&self) -> &Scope<'a> {
        &self.scope
    }

    /// What its times count: the best measure that covers most of the trace.
    pub fn axis(&self) -> Axis {
        self.axis
    }

    /// Its threads.
    pub fn tracks(&self) -> &[Track<'a>] {
        &self.survey.tracks
    }

    /// What ran.
    pub fn total(&self) -> Cost {
        self.survey.total()
    }

    /// Every loss, the largest first.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The least [`Pruning::shortest`], among the powers of two and 0, that leaves at most about
    /// `calls` calls.
    pub fn shortest_to_leave(&self, calls: u64) -> u64 {
        self.survey.shortest_to_leave(self.axis, calls)
    }

    /// Decodes the capture again, and gives `each` the marks.
    pub fn replay<E: From<Error> + Send>(
        &self,
        pruning: &Pruning,
        each: impl FnMut(Mark) -> Result<(), E> + Send,
    ) -> Result<Replayed, E> {
        let mut replay = Replay::new(self, pruning, each);
        self.scope.walk(&mut replay, self.detail)?;
        Ok(replay.replayed)
    }
}
