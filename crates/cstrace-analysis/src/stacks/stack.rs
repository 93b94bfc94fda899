//! The call stack of one thread. Every rule for keeping it is here.
//!
//! Trace has no stack pointer, so a frame is known by its return address, and failing that by its
//! function. Where neither fits, the stack is forgotten rather than guessed.

use std::mem::{replace, take};
use std::sync::Arc;

use cstrace_decode::{ExceptionKind, Vector};

use super::Cost;
use super::routines::{Extent, Place, Routine, RoutineId, Routines};
use super::tracker::{Audience, Departure, Move, Nest, Step, Way};

/// Calls that never return must not add up without limit. A stack this deep is forgotten.
const DEEPEST: usize = 1 << 16;

/// How many frames a return, `longjmp` or exception can be seen to unwind.
pub(super) const FURTHEST_UNWIND: usize = 4096;

/// A system call that is restarted, or an instruction that is emulated, resumes this near.
const RESUME_SLACK: u64 = 4;

/// What happens to a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// The innermost frame ran.
    Spend(Cost),
    /// A frame begins. It is no call if execution was found in the middle of it.
    Enter { routine: RoutineId, is_call: bool },
    /// The innermost frame ends.
    Leave,
    /// The stack was empty, and now has this frame, which had been under all since `Forget`.
    Reveal(RoutineId),
    /// The stack is empty, and what comes next has no known relation to what came before.
    Forget,
    /// A gap with this cause begins.
    Gap(&'static str),
    /// Execution is known again.
    GapEnd,
}

pub(super) trait Observer {
    /// Whether it needs only what each activation cost, and not when.
    const TAKES_NESTS: bool = false;

    fn change(&mut self, change: Change);

    /// Takes all the changes that `nest` stands for.
    fn nest(&mut self, nest: Nest<'_>) {
        let _ = nest;
    }
}

impl Observer for Vec<Change> {
    fn change(&mut self, change: Change) {
        self.push(change);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Function,
    /// An exception or a signal.
    Interruption {
        is_m_profile: bool,
    },
    Untraced,
}

#[derive(Clone, Copy, Debug)]
struct Frame {
    /// Where it is now, which a tail call changes.
    place: Place,
    /// The function that it began in.
    origin: RoutineId,
    kind: Kind,
    returns_to: Option<u64>,
}

impl Frame {
    fn is_interruption(&self) -> bool {
        matches!(self.kind, Kind::Interruption { .. })
    }
}

pub(super) struct Stack<'a, O> {
    routines: Arc<Routines<'a>>,
    frames: Vec<Frame>,
    /// A departure whose arrival is still to come.
    pending: Departure,
    /// For each interruption, the departure that was pending when it came.
    deferred: Vec<Departure>,
    is_in_gap: bool,
    pub observer: O,
}

impl<O: Observer> Audience for Stack<'_, O> {
    #[inline(always)]
    fn spend(&mut self, cost: Cost) {
        self.observer.change(Change::Spend(cost));
    }

    #[inline(always)]
    fn step(&mut self, step: &Step) {
        match *step {
            Step::Arrive { way: Way::Call, at, address } => {
                self.push(at, Kind::Function, Some(address), true)
            }
            Step::Arrive { way: Way::Return, at, address } => self.return_to(at, address),
            _ => self.rare_step(step),
        }
    }

    fn nest(&mut self, nest: Nest<'_>) -> bool {
        let is_plain = O::TAKES_NESTS
            && (self.pending, self.is_in_gap) == (Departure::Direct, false)
            && self.frames.len() + Nest::LARGEST < DEEPEST;
        let fits = |top: &&mut Frame| top.kind == Kind::Function && top.place.adjoins(nest.start);
        let (true, Some(top), [base, above @ ..]) =
            (is_plain, self.frames.last_mut().filter(fits), nest.frames)
        else {
            return false;
        };
        if base.activation != Nest::BASE {
            top.place = base.place;
        }
        self.frames.extend(above.iter().map(|frame| Frame {
            place: frame.place,
            origin: frame.origin,
            kind: Kind::Function,
            returns_to: Some(frame.link),
        }));
        self.observer.nest(nest);
        true
    }
}

impl<'a, O: Observer> Stack<'a, O> {
    pub fn new(routines: Arc<Routines<'a>>, observer: O) -> Self {
        Self {
            routines,
            frames: Vec::new(),
            pending: Departure::Direct,
            deferred: Vec::new(),
            is_in_gap: false,
            observer,
        }
    }

    /// The known return addresses of the frames from `first` inwards, each with its position.
    pub fn return_addresses(&self, first: usize) -> impl Iterator<Item = (usize, u64)> {
        (first..).zip(&self.frames[first..]).filter_map(|(at, frame)| Some((at, frame.returns_to?)))
    }

    pub fn follow_all(&mut self, moves: &[Move]) {
        moves.iter().for_each(|next| next.play(self));
    }

    /// The steps that are too rare to earn a place in the loops that follow moves.
    #[inline(never)]
    fn rare_step(&mut self, step: &Step) {
        match *step {
            Step::Arrive { way, at, address } => {
                if way != Way::Direct {
                    self.pending = way.departure(address);
                }
                self.arrive(at, address)
            }
            Step::Depart(departure) => self.pending = departure,
            Step::Exception { vector, return_address } => self.exception(vector, return_address),
            Step::Skip => self.skip(),
            Step::Lose => self.forget(),
            Step::Gap(cause) => {
                self.is_in_gap = true;
                self.observer.change(Change::Gap(cause));
            }
            Step::Stay => {}
        }
    }

    /// Ends every frame.
    pub fn forget(&mut self) {
        self.unwind(0);
        self.pending = Departure::Direct;
        self.observer.change(Change::Forget);
    }

    fn arrive(&mut self, at: Place, address: u64) {
        if take(&mut self.is_in_gap) {
            self.observer.change(Change::GapEnd);
        }
        let departure = take(&mut self.pending);
        let Some(&top) = self.frames.last() else {
            return match departure {
                Departure::Call { link } => self.push(at, Kind::Function, Some(link), true),
                _ => self.push(at, Kind::Function, None, at.is_entry),
            };
        };
        match departure {
            // A call of the next instruction only reads the PC.
            Departure::Call { link }
                if link == address && !at.is_entry && top.place.adjoins(at) => {}
            Departure::Call { link } => self.push(at, Kind::Function, Some(link), true),
            Departure::Return => self.return_to(at, address),
            Departure::Direct | Departure::Indirect if top.place.adjoins(at) => {}
            Departure::Direct => self.tail_call(at),
            Departure::Indirect => self.jump(top, at, address),
            Departure::Exception if top.returns_to != Some(address) => {
                self.push(at, Kind::Function, None, true);
            }
            Departure::Exception | Departure::ExceptionReturn => self.resume(at, address),
            Departure::Unseen if top.is_interruption() => self.resume(at, address),
            Departure::Unseen => self.reappear(at, address),
        }
    }

    #[inline(always)]
    fn return_to(&mut self, at: Place, address: u64) {
        match self.frames[..] {
            [.., caller, Frame { returns_to: Some(link), kind: Kind::Function, .. }]
                if link == address && caller.place.adjoins(at) =>
            {
                self.frames.pop();
                self.observer.change(Change::Leave);
            }
            _ => self.return_elsewhere(at, address),
        }
    }

    #[inline(never)]
    fn return_elsewhere(&mut self, at: Place, address: u64) {
        if let Some(callee) = self.find_return(address) {
            return self.return_from(callee, at);
        }
        match self.frames[..] {
            [Frame { returns_to: None, .. }] if !at.is_entry => self.return_from(0, at),
            // A signal handler returns to a trampoline.
            [.., below, _] if below.is_interruption() => self.tail_call(at),
            [.., _] if at.is_entry => self.tail_call(at),
            // The unwinder of C++ exceptions "returns" to a landing pad.
            _ => self.land(at, self.frames.len().saturating_sub(1)),
        }
    }

    /// An indirect branch to another function: a tail call, a return in disguise, or `longjmp`.
    fn jump(&mut self, top: Frame, at: Place, address: u64) {
        if at.is_entry {
            return self.tail_call(at);
        }
        if let Some(callee) = self.find_return(address) {
            return self.return_from(callee, at);
        }
        let is_nameless = |place: Place| matches!(place.extent, Extent::Nameless | Extent::Unknown);
        let can_be_one_function =
            top.place.file == at.file && (is_nameless(top.place) || is_nameless(at));
        let is_on_stack = || self.find_function(at, self.frames.len()).is_some();
        if at.extent == Extent::Unknown || can_be_one_function && !is_on_stack() {
            self.tail_call(at);
        } else {
            self.land(at, self.frames.len());
        }
    }

    /// Goes on in the innermost of the first `depth` frames that is in the function of `at`.
    fn land(&mut self, at: Place, depth: usize) {
        match self.find_function(at, depth) {
            Some(frame) => self.return_from(frame + 1, at),
            None => self.start_afresh(at),
        }
    }

    fn exception(&mut self, vector: Vector, mut return_address: Option<u64>) {
        let mut deferred = replace(&mut self.pending, Departure::Exception);
        let has_returned = match deferred {
            Departure::ExceptionReturn => true,
            Departure::Unseen => self.frames.last().is_some_and(Frame::is_interruption),
            _ => false,
        };
        if vector.kind() == ExceptionKind::Reset {
            self.forget();
            (self.pending, deferred) = (Departure::Exception, Departure::Direct);
        } else if has_returned {
            // Tail-chaining: nothing ran in between, so this one takes the other's place.
            let earlier = self.find(self.frames.len(), Frame::is_interruption);
            return_address = earlier.map_or(return_address, |at| self.frames[at].returns_to);
            deferred = self.unwind(earlier.unwrap_or(0));
        }
        let is_m_profile = matches!(vector, Vector::M(_));
        self.interrupt(Routine::Exception(vector), is_m_profile, return_address, deferred);
    }

    fn interrupt(
        &mut self,
        routine: Routine,
        is_m_profile: bool,
        returns_to: Option<u64>,
        deferred: Departure,
    ) {
        self.push_marker(routine, Kind::Interruption { is_m_profile }, returns_to);
        self.deferred.push(deferred);
    }

    /// An exception has returned, whether or not its handler was traced.
    fn resume(&mut self, at: Place, address: u64) {
        let depth = self.frames.len();
        let resumes_here = |frame: &Frame| {
            frame.is_interruption()
                && frame.returns_to.is_some_and(|to| {
                    to == address || to.abs_diff(address) <= RESUME_SLACK && !at.is_entry
                })
        };
        // Looking past the innermost finds the code that a signal interrupted.
        if let Some(interruption) = self.find(depth, resumes_here) {
            self.pending = self.unwind(interruption);
            return if interruption == 0 { self.reveal(at) } else { self.arrive(at, address) };
        }
        let Some(interruption) = self.find(depth, Frame::is_interruption) else {
            return if at.is_entry { self.start_afresh(at) } else { self.return_from(0, at) };
        };
        let Frame { kind, returns_to, .. } = self.frames[interruption];
        if kind == (Kind::Interruption { is_m_profile: true }) || at.extent == Extent::ProgramStart
        {
            // An RTOS has switched tasks, or the process runs a new program.
            self.start_afresh(at);
        } else if at.is_entry {
            let deferred = self.unwind(interruption);
            self.interrupt(Routine::Signal, false, returns_to, deferred);
            self.push(at, Kind::Function, None, true);
        } else if self.frames[..interruption]
            .last()
            .is_some_and(|frame| frame.place.routine == at.routine)
        {
            // The kernel's fix-up for a fault.
            self.unwind(interruption);
        } else {
            self.start_afresh(at);
        }
    }

    fn skip(&mut self) {
        match replace(&mut self.pending, Departure::Unseen) {
            Departure::Call { link } => {
                self.push_marker(Routine::Untraced, Kind::Untraced, Some(link))
            }
            Departure::Return
                if self.frames.last().is_some_and(|top| top.kind == Kind::Function) =>
            {
                self.unwind(self.frames.len() - 1);
            }
            Departure::ExceptionReturn => self.pending = Departure::ExceptionReturn,
            _ => {}
        }
    }

    /// Execution comes back from code that the trace does not show.
    fn reappear(&mut self, at: Place, address: u64) {
        if let Some(callee) = self.find_return(address).filter(|_| !at.is_entry) {
            self.return_from(callee, at);
        } else if at.is_entry && at.extent != Extent::ProgramStart {
            self.push(at, Kind::Function, None, true);
        } else if !self.frames.last().is_some_and(|top| top.place.adjoins(at)) {
            self.land(at, self.frames.len());
        }
    }

    fn find_return(&self, address: u64) -> Option<usize> {
        self.find(self.frames.len(), |frame| {
            frame.returns_to == Some(address) && !frame.is_interruption()
        })
    }

    fn find_function(&self, at: Place, depth: usize) -> Option<usize> {
        self.find(depth, |frame| frame.place.routine == at.routine || frame.origin == at.routine)
    }

    /// The innermost of the first `depth` frames that `fits`.
    fn find(&self, depth: usize, fits: impl Fn(&Frame) -> bool) -> Option<usize> {
        let first = depth.saturating_sub(FURTHEST_UNWIND);
        self.frames[first..depth].iter().rposition(fits).map(|found| first + found)
    }

    /// Ends the frame `callee` and those inside it, and goes on in its caller.
    fn return_from(&mut self, callee: usize, at: Place) {
        self.unwind(callee);
        match self.frames.last() {
            None => self.reveal(at),
            Some(caller) if caller.place.adjoins(at) => {}
            Some(_) => self.tail_call(at),
        }
    }

    /// The innermost frame passes to another function.
    fn tail_call(&mut self, at: Place) {
        let is_call = at.may_be_entry();
        match self.frames.last_mut() {
            Some(top) if top.kind == Kind::Function => top.place = at,
            _ => return self.push(at, Kind::Function, None, is_call),
        }
        self.observer.change(Change::Leave);
        self.observer.change(Change::Enter { routine: at.routine, is_call });
    }

    fn start_afresh(&mut self, at: Place) {
        self.forget();
        self.push(at, Kind::Function, None, at.is_entry);
    }

    fn reveal(&mut self, at: Place) {
        self.pending = Departure::Direct;
        self.frames.push(Frame {
            place: at,
            origin: at.routine,
            kind: Kind::Function,
            returns_to: None,
        });
        self.observer.change(Change::Reveal(at.routine));
    }

    fn push_marker(&mut self, routine: Routine, kind: Kind, returns_to: Option<u64>) {
        let place =
            Place { routine: self.routines.id(routine), extent: Extent::Named, ..Place::default() };
        self.push(place, kind, returns_to, true);
    }

    #[inline(always)]
    fn push(&mut self, place: Place, kind: Kind, returns_to: Option<u64>, is_call: bool) {
        if self.frames.len() == DEEPEST {
            self.unwind(0);
            self.observer.change(Change::Forget);
        }
        self.frames.push(Frame { place, origin: place.routine, kind, returns_to });
        self.observer.change(Change::Enter { routine: place.routine, is_call });
    }

    /// Keeps `depth` frames. Gives the departure that the outermost interruption to go deferred.
    fn unwind(&mut self, depth: usize) -> Departure {
        let mut deferred = Departure::Direct;
        for frame in self.frames.drain(depth..) {
            if frame.is_interruption() {
                deferred = self.deferred.pop().unwrap_or_default();
            }
            self.observer.change(Change::Leave);
        }
        deferred
    }
}
