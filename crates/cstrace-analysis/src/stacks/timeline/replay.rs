//! The second pass. A call is given only once it, or one within it, is known to be kept.

use cstrace_capture::Error;
use rustc_hash::FxHashMap;

use super::{Call, Instant, Mark, Pruning, Replayed, Subject, Timeline};
use crate::stacks::Cost;
use crate::stacks::routines::RoutineId;
use crate::stacks::stack::Change;
use crate::stacks::threads::{Client, Track};

/// After this many, gaps are left out for being short, as calls are.
const MOST_SHORT_GAPS: u64 = 100_000;

struct Open {
    subject: Subject,
    began_earlier: bool,
    /// Its depth among the calls that are asked for, if it is one.
    depth: Option<usize>,
    start: u64,
    /// What its thread had run by then.
    cost: Cost,
}

/// One stack.
#[derive(Default)]
struct Lane {
    open: Vec<Open>,
    /// How many of the open calls have met selected execution, and have been given.
    started: usize,
    given: usize,
    forgotten: u64,
    /// Whether the callers that will be revealed are open.
    has_callers: bool,
    now: u64,
    cost: Cost,
    is_selected: bool,
}

pub(super) struct Replay<'t, 'a, F> {
    timeline: &'t Timeline<'a>,
    pruning: &'t Pruning,
    each: F,
    lanes: Vec<Lane>,
    now: Instant,
    is_named: FxHashMap<RoutineId, bool>,
    gaps: u64,
    pub replayed: Replayed,
}

impl<'t, 'a, E, F: FnMut(Mark) -> Result<(), E>> Replay<'t, 'a, F> {
    pub fn new(timeline: &'t Timeline<'a>, pruning: &'t Pruning, each: F) -> Self {
        let (lanes, now, is_named, gaps, replayed) = Default::default();
        Self { timeline, pruning, each, lanes, now, is_named, gaps, replayed }
    }

    fn take(&mut self, track: usize, change: Change) -> Result<(), E> {
        let lane = &mut self.lanes[track];
        if let Change::Spend(cost) = change {
            if lane.is_selected {
                if cost.instructions != 0 {
                    lane.start(lane.now);
                }
                lane.cost += cost;
                self.now.cost += cost;
                lane.now = lane.now.max(self.now.on(self.timeline.axis));
            }
            return Ok(());
        }
        if lane.open.last().is_some_and(|open| matches!(open.subject, Subject::Gap(_))) {
            self.close(track)?;
        }
        let lane = &mut self.lanes[track];
        match change {
            Change::Enter { routine, is_call } => {
                self.open_callers(track);
                self.open(track, Subject::Routine(routine), !is_call);
            }
            Change::Reveal(_) => self.open_callers(track),
            Change::Leave => self.close(track)?,
            Change::Forget => (lane.forgotten, lane.has_callers) = (lane.forgotten + 1, false),
            Change::Gap(cause) => self.open(track, Subject::Gap(cause), false),
            Change::Spend(_) | Change::GapEnd => {}
        }
        Ok(())
    }

    fn open_callers(&mut self, track: usize) {
        let lane = &mut self.lanes[track];
        if !std::mem::replace(&mut lane.has_callers, true) {
            let callers = self.timeline.survey.revealed.get(&(track, lane.forgotten));
            for &caller in callers.into_iter().flatten().rev() {
                self.open(track, Subject::Routine(caller), true);
            }
        }
    }

    fn open(&mut self, track: usize, subject: Subject, began_earlier: bool) {
        let around = self.lanes[track].open.last().and_then(|open| open.depth);
        let depth =
            around.map(|depth| depth + 1).or_else(|| self.is_asked_for(subject).then_some(0));
        let lane = &mut self.lanes[track];
        let began_earlier = began_earlier || !lane.is_selected;
        lane.open.push(Open { subject, began_earlier, depth, start: 0, cost: lane.cost });
        if lane.is_selected {
            lane.start(self.now.on(self.timeline.axis));
        }
    }

    fn is_asked_for(&mut self, subject: Subject) -> bool {
        let names = &self.pruning.functions;
        let (Subject::Routine(routine), [_, ..]) = (subject, &names[..]) else {
            return names.is_empty();
        };
        *self.is_named.entry(routine).or_insert_with(|| {
            let name = self.timeline.scope.routines.name(routine);
            let mut rests = names.iter().filter_map(|wanted| name.strip_prefix(wanted));
            rests.any(|rest| rest.is_empty() || rest.starts_with('('))
        })
    }

    fn close(&mut self, track: usize) -> Result<(), E> {
        let lane = &mut self.lanes[track];
        let Some(open) = lane.open.pop() else { return Ok(()) };
        let position = lane.open.len();
        let (has_started, is_leaf) = (lane.started > position, lane.given <= position);
        (lane.started, lane.given) = (lane.started.min(position), lane.given.min(position));
        let Some(call) = open.call(track).filter(|_| has_started) else { return Ok(()) };
        let is_gap = matches!(call.subject, Subject::Gap(_));
        self.gaps += u64::from(is_gap);
        let is_short = lane.now - call.start < self.pruning.shortest;
        if self.pruning.depth.is_some_and(|depth| call.depth >= depth) {
            self.replayed.too_deep += 1;
            return Ok(());
        }
        if is_leaf && is_short && !(is_gap && self.gaps <= MOST_SHORT_GAPS) {
            self.replayed.too_short += 1;
            return Ok(());
        }
        for around in lane.open[lane.given..].iter().filter_map(|open| open.call(track)) {
            (self.each)(Mark::Begin(around))?;
        }
        lane.given = position;
        self.replayed.given += 1;
        (self.each)(Mark::End { call, is_leaf, end: lane.now, cost: lane.cost - open.cost })
    }
}

impl Open {
    fn call(&self, track: usize) -> Option<Call> {
        let Self { subject, start, began_earlier, .. } = *self;
        Some(Call { track, subject, depth: self.depth?, start, began_earlier })
    }
}

impl Lane {
    fn start(&mut self, now: u64) {
        self.now = self.now.max(now);
        self.open[self.started..].iter_mut().for_each(|open| open.start = self.now);
        self.started = self.open.len();
    }
}

impl<'a, E, F> Client<'a> for Replay<'_, 'a, F>
where
    E: From<Error> + Send,
    F: FnMut(Mark) -> Result<(), E>,
{
    type Observer = Vec<Change>;
    type Error = E;

    fn new_observer(&mut self) -> Vec<Change> {
        self.lanes.push(Lane::default());
        Vec::new()
    }

    fn before(&mut self, stack: usize, _: &mut Vec<Change>, _: Track<'a>, is_selected: bool) {
        self.lanes[stack].is_selected = is_selected;
    }

    fn after(&mut self, stack: usize, changes: &mut Vec<Change>, time: u64) -> Result<(), E> {
        self.now.time = time;
        changes.drain(..).try_for_each(|change| self.take(stack, change))?;
        changes.shrink_to(64);
        Ok(())
    }
}
