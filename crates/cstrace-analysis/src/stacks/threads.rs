//! Gives each thread's moves to its stack.

use std::ops::Range;
use std::sync::Arc;

use cstrace_capture::{Capture, Error, SourceId, Stream, Thread};
use rustc_hash::FxHashMap;

use super::Cost;
use super::routines::{Routine, RoutineId, Routines};
use super::stack::{Observer, Stack};
use super::tracker::{Audience, Move, Reel, Step};
use crate::ordered::{Choice, Criteria, Owner};

/// Whose stack it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Track<'a> {
    /// The thread, if the capture tells.
    pub thread: Option<Thread<'a>>,
    /// Where it ran last.
    pub source: SourceId,
}

impl Track<'_> {
    /// A name such as `sqlite3 4242`, or that of the source.
    pub fn name(&self, capture: &Capture) -> String {
        let source = &capture.source(self.source).name;
        match self.thread {
            Some(Thread { tid: 0, comm: Some(comm), .. }) => format!("{comm} on {source}"),
            None | Some(Thread { tid: 0, .. }) => source.clone(),
            Some(Thread { tid, comm, .. }) => format!("{} {tid}", comm.unwrap_or("thread")),
        }
    }
}

/// What a walk is for. Stacks are numbered as they are first met.
pub(super) trait Client<'a> {
    type Observer: Observer + Send;
    type Error: From<Error> + Send;

    fn new_observer(&mut self) -> Self::Observer;

    /// Moves are about to be followed.
    fn before(
        &mut self,
        stack: usize,
        observer: &mut Self::Observer,
        track: Track<'a>,
        is_selected: bool,
    );

    /// They have been. If the walk is timed, they all happened at `time`.
    fn after(
        &mut self,
        stack: usize,
        observer: &mut Self::Observer,
        time: u64,
    ) -> Result<(), Self::Error> {
        let _ = (stack, observer, time);
        Ok(())
    }
}

/// Consecutive moves of one thread.
pub(super) struct Piece<'a> {
    pub thread: Option<Thread<'a>>,
    pub choice: Choice,
    /// Their positions in a reel.
    pub moves: Range<usize>,
}

/// The state of one stream.
#[derive(Default)]
pub(super) struct Lane {
    stack: Option<usize>,
    /// A break that no range has followed yet. It comes before the context of the thread that
    /// resumes, and so concerns that thread too.
    unseen: Option<Step>,
    /// Whether the latest range is in a selected file.
    is_in_file: bool,
    pub time: Option<u64>,
}

/// What a stack last followed.
struct Past {
    stream: Stream,
    /// Whether the last that ran was selected. A break goes with that, since it can end a call.
    is_selected: bool,
}

/// The stacks of all threads.
pub(super) struct Threads<'a, 'c, C: Client<'a>> {
    routines: Arc<Routines<'a>>,
    client: &'c mut C,
    stacks: Vec<(Stack<'a, C::Observer>, Past)>,
    numbers: FxHashMap<Owner, usize>,
    /// Whether each routine is in a selected file, as far as that has been asked.
    in_file: Vec<Option<bool>>,
    now: u64,
}

impl<'a, 'c, C: Client<'a>> Threads<'a, 'c, C> {
    pub fn new(routines: Arc<Routines<'a>>, client: &'c mut C) -> Self {
        let (stacks, numbers, in_file) = Default::default();
        Self { routines, client, stacks, numbers, in_file, now: 0 }
    }

    /// Follows the next `piece` of `stream`. One that goes [by file](Choice::ByFile) needs `criteria`.
    pub fn follow(
        &mut self,
        stream: Stream,
        lane: &mut Lane,
        reel: &Reel,
        Piece { thread, choice, moves }: Piece<'a>,
        criteria: Option<&Criteria>,
    ) -> Result<(), C::Error> {
        let track = Track { thread, source: stream.source };
        let is_selected = choice == Choice::Yes || choice == Choice::ByFile && lane.is_in_file;
        let number = *self.numbers.entry(Owner::of(thread, stream.source)).or_insert_with(|| {
            let stack = Stack::new(self.routines.clone(), self.client.new_observer());
            self.stacks.push((stack, Past { stream, is_selected }));
            self.stacks.len() - 1
        });
        let ((stack, past), time) = (&mut self.stacks[number], lane.time.unwrap_or(0));
        let (unseen, is_idle) = (lane.unseen, reel.is_idle(moves.clone()));
        lane.note_breaks(&reel.moves[moves.clone()]);
        let has_been_away = past.stream != stream;
        if has_been_away && lane.stack == Some(number) && is_idle {
            // The thread went on elsewhere while this CPU was not traced.
            return Ok(());
        }
        if (lane.stack.replace(number) != Some(number) || has_been_away)
            && let Some(step) = unseen
        {
            self.client.before(number, &mut stack.observer, track, past.is_selected);
            stack.follow_all(&[Move { instructions: 0, cycles: 0, step }]);
            self.client.after(number, &mut stack.observer, time)?;
        }
        *past = Past { stream, is_selected: if is_idle { past.is_selected } else { is_selected } };
        self.client.before(number, &mut stack.observer, track, past.is_selected);
        if let Some(criteria) = criteria.filter(|criteria| criteria.needs_file()) {
            let (routines, client, in_file) =
                (&*self.routines, &mut *self.client, &mut self.in_file);
            let (is_in_file, mut outcome) = (&mut lane.is_in_file, Ok(()));
            let arrive = |stack: &mut Stack<'a, C::Observer>, routine: RoutineId| {
                let known = in_file.get(routine.0 as usize).copied().flatten();
                let now = known.unwrap_or_else(|| learn(in_file, routines, criteria, routine));
                if std::mem::replace(is_in_file, now) != now
                    && choice == Choice::ByFile
                    && outcome.is_ok()
                {
                    outcome = client.after(number, &mut stack.observer, time);
                    client.before(number, &mut stack.observer, track, now);
                    past.is_selected = now;
                }
            };
            reel.play(moves, &mut Watched { stack, arrive });
            outcome?;
        } else {
            reel.play(moves, stack);
        }
        self.now = self.now.max(time);
        self.client.after(number, &mut stack.observer, time)
    }

    /// Ends every frame.
    pub fn finish(mut self) -> Result<(), C::Error> {
        for (number, (stack, _)) in self.stacks.iter_mut().enumerate() {
            stack.forget();
            self.client.after(number, &mut stack.observer, self.now)?;
        }
        Ok(())
    }
}

#[cold]
fn learn(
    in_file: &mut Vec<Option<bool>>,
    routines: &Routines<'_>,
    criteria: &Criteria,
    routine: RoutineId,
) -> bool {
    let file = if let Routine::Function { file, .. } = routines.get(routine) { file } else { None };
    in_file.resize(in_file.len().max(routine.0 as usize + 1), None);
    *in_file[routine.0 as usize].insert(criteria.has_file(file))
}

impl Lane {
    fn note_breaks(&mut self, moves: &[Move]) {
        let arrives = |next: &Move| matches!(next.step, Step::Arrive { .. });
        for next in &moves[moves.iter().rposition(arrives).unwrap_or(0)..] {
            self.unseen = match next.step {
                Step::Lose => Some(Step::Lose),
                Step::Skip => self.unseen.or(Some(Step::Skip)),
                _ => self.unseen.filter(|_| !arrives(next)),
            };
        }
    }
}

/// A stack, and what to do just before each of its arrivals.
struct Watched<'s, S, F> {
    stack: &'s mut S,
    arrive: F,
}

impl<S: Audience, F: FnMut(&mut S, RoutineId)> Audience for Watched<'_, S, F> {
    #[inline(always)]
    fn spend(&mut self, cost: Cost) {
        self.stack.spend(cost);
    }

    #[inline(always)]
    fn step(&mut self, step: &Step) {
        if let Step::Arrive { at, .. } = step {
            (self.arrive)(self.stack, at.routine);
        }
        self.stack.step(step);
    }
}
