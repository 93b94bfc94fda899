//! Reduces events to the few that can change a stack. It needs no history, so it can start
//! anywhere, on any thread.

mod nests;
mod reel;
mod scripts;

use std::mem::take;
use std::sync::Arc;

use cstrace_decode::isa::{self, Class, Isa, ItState, Location};
use cstrace_decode::{Cause, Event, ImageId, Outcome, Range, Vector};

use super::Cost;
use super::memo::Memo;
use super::routines::{Bounds, Place, Routines, Span};
use crate::push::push_in_place;
pub(super) use nests::{Activation, Nest};
pub(super) use reel::{Audience, Reel};
pub(super) use scripts::Scripts;

/// How execution left the code that it was in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Departure {
    /// By a direct branch, by running on, or not at all.
    #[default]
    Direct,
    Indirect,
    Call {
        link: u64,
    },
    Return,
    /// To the handler of an exception.
    Exception,
    ExceptionReturn,
    /// Into code that the trace does not show.
    Unseen,
}

/// How a range led to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Way {
    /// By a direct branch, by running on, or as an earlier [`Step::Depart`] said.
    #[default]
    Direct,
    Indirect,
    Return,
    ExceptionReturn,
    Call,
    /// A call that lands on its own return address.
    CallOfNext,
}

impl Way {
    #[inline(always)]
    fn after(range: &Range) -> Self {
        match if range.outcome == Outcome::Taken { range.last.class } else { Class::Ordinary } {
            Class::Call | Class::IndirectCall => Self::Call,
            Class::Return => Self::Return,
            Class::IndirectJump => Self::Indirect,
            Class::ExceptionReturn => Self::ExceptionReturn,
            _ => Self::Direct,
        }
    }

    /// Whether it changes the stack wherever it leads.
    #[inline(always)]
    fn leaves(self) -> bool {
        !matches!(self, Self::Direct | Self::Indirect)
    }

    /// `link` is the address after the branch.
    #[inline(always)]
    pub fn departure(self, link: u64) -> Departure {
        match self {
            Self::Direct => Departure::Direct,
            Self::Indirect => Departure::Indirect,
            Self::Return => Departure::Return,
            Self::ExceptionReturn => Departure::ExceptionReturn,
            Self::Call | Self::CallOfNext => Departure::Call { link },
        }
    }

    /// The step from a range that ends at `end` to `at`, whose address is `start`.
    #[inline(always)]
    fn arrival(self, end: u64, at: Place, start: u64) -> Step {
        match self {
            Self::Call if end == start => Step::Arrive { way: Self::CallOfNext, at, address: end },
            Self::Call => Step::Arrive { way: Self::Call, at, address: end },
            way => Step::Arrive { way, at, address: start },
        }
    }
}

/// One thing for a stack to follow.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// Only the cost counts.
    Stay,
    Depart(Departure),
    Arrive {
        way: Way,
        at: Place,
        /// That of the place, but after a call the return address.
        address: u64,
    },
    Exception {
        vector: Vector,
        return_address: Option<u64>,
    },
    /// Code ran unseen, and the first known instruction after it will be reported.
    Skip,
    /// Anything can have happened.
    Lose,
    /// The cause of the step before.
    Gap(&'static str),
}

/// A step, and what ran since the one before.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub instructions: u32,
    pub cycles: u32,
    pub step: Step,
}

impl Move {
    #[inline(always)]
    pub fn play(&self, audience: &mut impl Audience) {
        audience.spend(Cost { instructions: self.instructions.into(), cycles: self.cycles.into() });
        audience.step(&self.step);
    }
}

/// What a tracker has learnt of the code.
pub(super) type Spans = Memo<(u64, Option<ImageId>), Span>;

/// Takes the events of one thread at a time.
pub(super) struct Tracker<'a> {
    routines: Arc<Routines<'a>>,
    pub spans: Spans,
    /// The function that execution is in. It has no size when the next range must be reported.
    bounds: Bounds,
    /// How the latest range ended, and the address after it.
    way: Way,
    end: u64,
    /// What ran since the latest move.
    cost: Cost,
    /// The cost of all moves so far.
    pub spent: Cost,
    pub reel: Reel,
}

impl<'a> Tracker<'a> {
    pub fn new(routines: Arc<Routines<'a>>) -> Self {
        Self {
            routines,
            spans: Memo::default(),
            bounds: Bounds::default(),
            way: Way::Direct,
            end: 0,
            cost: Cost::default(),
            spent: Cost::default(),
            reel: Reel::default(),
        }
    }

    #[inline(always)]
    pub fn event(&mut self, event: &Event) {
        match *event {
            Event::Range(range) => self.range(&range),
            Event::CycleCount(Some(cycles)) => self.cost.cycles += u64::from(cycles),
            Event::Exception(exception) => self.interrupt(Step::Exception {
                vector: exception.vector,
                return_address: exception.return_address,
            }),
            Event::ExceptionReturn => self.interrupt(Step::Depart(Departure::ExceptionReturn)),
            Event::TraceOn => self.interrupt(Step::Skip),
            Event::Gap(gap) => {
                self.interrupt(if gap.cause == Cause::MissingCode {
                    Step::Skip
                } else {
                    Step::Lose
                });
                self.push(Step::Gap(gap.cause.name()));
            }
            _ => {}
        }
    }

    /// Reports all that it holds back. The next event can be of another thread.
    pub fn flush(&mut self) {
        self.interrupt(Step::Stay);
    }

    #[inline(always)]
    fn range(&mut self, range: &Range) {
        let is_inside =
            self.bounds.holds(range.start) & self.bounds.holds(range.end.wrapping_sub(1));
        if self.way.leaves() | !is_inside | (range.image != self.bounds.image) {
            self.arrive(range.start, range.end, range.instructions, range.image, range.isa);
        } else {
            self.cost.instructions += u64::from(range.instructions);
        }
        (self.way, self.end) = (Way::after(range), range.end);
    }

    /// Takes the fields of a range, so that the caller need not put one together.
    #[inline(never)]
    fn arrive(
        &mut self,
        start: u64,
        end: u64,
        instructions: u32,
        image: Option<ImageId>,
        isa: Isa,
    ) {
        let at = self.enter(start, image);
        self.push(self.way.arrival(self.end, at, start));
        self.run(Location { address: start, isa }, end, instructions);
    }

    /// Takes instructions that start in the current function.
    #[inline(always)]
    fn run(&mut self, start: Location, end: u64, instructions: u32) {
        if self.bounds.holds(end.wrapping_sub(1)) {
            self.cost.instructions += u64::from(instructions);
        } else {
            self.run_on(start, instructions);
        }
    }

    /// Shares out instructions that run from one function into the next.
    #[cold]
    fn run_on(&mut self, mut at: Location, instructions: u32) {
        let capture = self.routines.symbols().capture();
        let code = self.bounds.image.and_then(|image| {
            let (file, offset) = capture.locate(image, at.address);
            capture.image(file).bytes().ok()?.get(usize::try_from(offset).ok()?..)
        });
        let mut code = code.unwrap_or_default();
        for _ in 0..instructions {
            if !self.bounds.holds(at.address) {
                let place = self.enter(at.address, self.bounds.image);
                self.push(Step::Arrive { way: Way::Direct, at: place, address: at.address });
            }
            self.cost.instructions += 1;
            let size = isa::classify(code, at, &mut ItState::default()).map_or(0, |it| it.size);
            code = &code[size.into()..];
            at.address = at.address.wrapping_add(size.into());
        }
    }

    #[inline(always)]
    fn enter(&mut self, address: u64, image: Option<ImageId>) -> Place {
        let learned;
        let span = match self.spans.get((address, image)) {
            Some(span) => span,
            None => {
                learned = self.learn(address, image);
                &learned
            }
        };
        self.bounds = span.bounds;
        span.place
    }

    #[cold]
    fn learn(&mut self, address: u64, image: Option<ImageId>) -> Span {
        let span = self.routines.span(image, address);
        self.spans.insert((address, image), span);
        span
    }

    #[inline(never)]
    fn interrupt(&mut self, step: Step) {
        if self.way != Way::Direct {
            self.push(Step::Depart(self.way.departure(self.end)));
        }
        self.push(step);
        (self.way, self.bounds) = (Way::Direct, Bounds::default());
    }

    #[inline(always)]
    fn push(&mut self, step: Step) {
        self.spent += self.cost;
        if (self.cost.instructions | self.cost.cycles) > u32::MAX.into() {
            self.push_excess();
        }
        let Cost { instructions, cycles } = take(&mut self.cost);
        let (instructions, cycles) = (instructions as u32, cycles as u32);
        push_in_place(&mut self.reel.moves, || Move { instructions, cycles, step });
    }

    #[cold]
    fn push_excess(&mut self) {
        let part = |count: &mut u64| {
            let part = (*count).try_into().unwrap_or(u32::MAX);
            *count -= u64::from(part);
            part
        };
        while self.cost != Cost::default() {
            let (instructions, cycles) =
                (part(&mut self.cost.instructions), part(&mut self.cost.cycles));
            self.reel.moves.push(Move { instructions, cycles, step: Step::Stay });
        }
    }
}
