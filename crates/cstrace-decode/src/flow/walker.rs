//! Applies elements to the program image. Every rule of program flow is here.

use super::block::{Block, Limit, Stop};
use super::waypoint::Effect;
use super::{Atoms, BlockCache, Data, Element, Flow, OpenGap, Pc, Position, Scope};
use crate::isa::Condition;
use crate::{
    Cause, Context, Event, Exception, ExceptionKind, Gap, Memory, Moment, Outcome, Range, Recovery,
    Sink, Vector,
};

/// An exception stops waiting for its target after this many other events.
const MOST_AFTER_EXCEPTION: usize = 16;

/// A [`Flow`] with what it needs to take one element.
pub(crate) struct Walker<'a, 'm> {
    flow: &'a mut Flow,
    cache: &'a mut BlockCache<dyn Memory + 'm>,
    sink: &'a mut dyn Sink,
    offset: u64,
    needs_sync: bool,
}

impl<'a, 'm> Walker<'a, 'm> {
    /// Applies `element`. Returns whether the protocol must now wait for a sync point.
    #[must_use]
    pub fn apply(
        flow: &'a mut Flow,
        cache: &'a mut BlockCache<dyn Memory + 'm>,
        sink: &'a mut dyn Sink,
        offset: u64,
        element: &Element,
    ) -> bool {
        let mut walker = Self { flow, cache, sink, offset, needs_sync: false };
        walker.take(element);
        walker.needs_sync
    }

    fn take(&mut self, element: &Element) {
        if !matches!(
            element,
            Element::Address(_) | Element::Context { .. } | Element::Note(_) | Element::Sync
        ) {
            self.release_exception(None);
        }
        match *element {
            Element::Atoms(atoms) => self.atoms(atoms),
            Element::Address(pc) => self.address(pc),
            Element::Context { update, thumb } => self.context(update, thumb),
            Element::Exception { number, vector, return_address, at_branch_target } => {
                self.exception(number, vector, return_address, at_branch_target);
            }
            Element::Interruption { number, vector } => self.interruption(number, vector),
            Element::Redirect(pc) => self.go_to(pc),
            Element::Through(pc) => self.run_through(pc),
            Element::Data(data) => self.data(data),
            Element::ExceptionReturn => {
                if self.flow.rules.tail_chains {
                    self.flow.position = Position::Announced;
                }
                self.emit(Event::ExceptionReturn);
            }
            Element::SourceAddress(pc) => self.source_address(pc),
            Element::Q { instructions, next } => self.q(instructions, next),
            Element::TraceOn => {
                self.flow.transfers.detach();
                self.flow.returns.clear();
                self.flow.position = Position::Announced;
                self.emit(Event::TraceOn);
            }
            Element::Sync => self.sync(),
            Element::Abort(event) => {
                self.flow.position = Position::Announced;
                self.emit(event);
            }
            Element::Note(event) => self.note(event),
            Element::Lost(cause) => {
                self.data(Data::Lost);
                self.open_gap(cause.into());
                self.flow.context = None;
            }
            Element::End => {
                self.data(Data::Lost);
                self.close_gap();
                self.emit(Event::TraceEnd);
                *self.flow = Flow::new(self.flow.rules, self.flow.policy);
            }
        }
    }

    fn atoms(&mut self, mut atoms: Atoms) {
        loop {
            let (offset, sink) = (self.offset, &mut *self.sink);
            self.flow.on_track(self.cache, sink, |track, sink| {
                atoms = track.follow_edges(atoms, offset, sink).err().unwrap_or(Atoms::NONE)
            });
            let Some((taken, rest)) = atoms.split_first() else { return };
            let Some((scope, pc)) = self.resume() else { return };
            let (node, block, is_new) = self.cache.block(&scope, pc);
            if let Some(effect) = self.run(&scope, &block, taken)
                && !(taken && self.note_access(&scope, &block))
            {
                // Other sinks can have a memory that minds being asked for code that never ran.
                if is_new && self.sink.takes_summaries() && !scope.rules.traces_data {
                    self.cache.read_ahead(&scope, node);
                }
                self.cache.record(&scope, node, taken, effect);
            }
            atoms = rest;
        }
    }

    /// Whether `block` is an instruction that data elements can refer to. A track would miss that.
    fn note_access(&mut self, scope: &Scope, block: &Block) -> bool {
        scope.rules.traces_data && self.flow.transfers.note(&mut self.cache.memory, scope, block)
    }

    fn data(&mut self, data: Data) {
        let (offset, sink) = (self.offset, &mut *self.sink);
        // No exception waits for its target by now, so these events are in order.
        self.flow.transfers.take(data, &mut |event| sink.event(offset, event));
    }

    /// Where execution went on. If that is unknown, a gap is open.
    fn resume(&mut self) -> Option<(Scope, Pc)> {
        let pc = match self.flow.position {
            Position::At(pc) | Position::Probably(pc) => Ok(pc),
            Position::Indirect { linked } if self.flow.rules.return_stack => {
                self.flow.returns.pop_target(linked).ok_or(Cause::ReturnStack)
            }
            // A real indirect branch would have been followed by its target.
            Position::Indirect { .. } if self.flow.policy.checks.addresses => {
                self.fail_check(Cause::WrongImage.into());
                return None;
            }
            _ => Err(Cause::NoAddress),
        };
        match (pc, self.flow.context) {
            (Ok(pc), Some(context)) => return Some((self.flow.scope(&context), pc)),
            (Ok(_), None) => self.open_gap(Cause::NoAddress.into()),
            (Err(cause), _) => self.open_gap(cause.into()),
        }
        None
    }

    /// Runs `block` to its waypoint. `None` if that fails, and a gap is open.
    fn run(&mut self, scope: &Scope, block: &Block, taken: bool) -> Option<Effect> {
        if block.stop != Stop::Waypoint {
            self.run_aground(scope, block);
            return None;
        }
        if !taken && !self.can_fall_through(scope, block) {
            self.fail_check_at(scope, Cause::WrongImage, block.last_address());
            return None;
        }
        let effect = Effect::of(block, taken, &self.flow.rules);
        self.emit_range(block, effect.outcome);
        self.flow.position = effect.next;
        if effect.pushes {
            self.flow.returns.push(block.next());
        }
        if effect.implies_exception_return {
            self.emit(Event::ExceptionReturn);
        }
        Some(effect)
    }

    fn can_fall_through(&mut self, scope: &Scope, block: &Block) -> bool {
        let class = block.last.class;
        let checked = if class.is_indirect() {
            scope.checks.indirect_branches
        } else {
            // Some cores trace a branch to the next instruction as not taken.
            class.is_branch() && scope.checks.direct_branches && block.target != block.next()
        };
        !checked
            || block.last.condition != Condition::Always
            || block.may_end_in_it_block(&mut self.cache.memory, scope)
    }

    /// Reports a block that ends before the place that execution is known to have reached.
    fn run_aground(&mut self, scope: &Scope, block: &Block) {
        if block.stop == Stop::BadOpcode {
            return self.fail_check_at(scope, Cause::BadOpcode, block.end);
        }
        self.emit_range(block, Outcome::Sequential);
        let gap = match block.is_absent() {
            true => block.absence(),
            false => self.gap_at(scope, Cause::MissingCode, block.end),
        };
        self.open_gap(gap);
    }

    fn address(&mut self, pc: Pc) {
        self.release_exception(Some(pc));
        if let (Position::At(expected), Some(context)) = (self.flow.position, self.flow.context)
            && self.flow.policy.checks.addresses
            && !self.flow.is_in_gap()
            && expected.location(context.aarch64) != pc.location(context.aarch64)
        {
            self.fail_check_at(&self.flow.scope(&context), Cause::WrongImage, expected.address());
        }
        self.go_to(pc);
    }

    fn go_to(&mut self, pc: Pc) {
        self.cache.directory.expect_address();
        self.flow.position = Position::At(pc);
    }

    fn context(&mut self, update: Context, thumb: Option<bool>) {
        let thumb =
            thumb.unwrap_or(matches!(self.flow.position, Position::At(pc) if pc.is_thumb()));
        let known = self.flow.context.unwrap_or_default();
        let known =
            if std::mem::take(&mut self.flow.doubts_ids) { self.traced(known) } else { known };
        let context = known.updated(update);
        self.flow.context = Some(context);
        self.look_again();
        let isa = Pc(thumb.into()).location(context.aarch64).isa;
        self.emit(Event::Context { context, isa });
    }

    /// `context` without the IDs that the unit does not trace.
    fn traced(&self, context: Context) -> Context {
        let context_id = context.context_id.filter(|_| self.flow.rules.traces_context_id);
        Context {
            context_id,
            vmid: context.vmid.filter(|_| self.flow.rules.traces_vmid),
            ..context
        }
    }

    fn note(&mut self, event: Event) {
        if let Event::Timestamp { time, .. } = event {
            self.flow.time = Some(time);
            self.look_again();
        }
        self.emit(event);
    }

    fn look_again(&mut self) {
        if let Some(context) = &self.flow.context {
            let moment = Moment { offset: self.offset, time: self.flow.time };
            self.flow.view = self.cache.memory.view(context, moment);
        }
    }

    fn sync(&mut self) {
        // An ID that damage made up would stay for ever, since the trace never gives another.
        self.flow.doubts_ids = self.flow.context.is_some_and(|it| it != self.traced(it));
        // A return just before the sync point can still rely on the old stack.
        if let Position::Indirect { linked } = self.flow.position
            && let Some(pc) = self.flow.returns.pop_target(linked)
        {
            self.flow.position = Position::Probably(pc);
        }
        self.flow.returns.clear();
    }

    fn exception(
        &mut self,
        number: u16,
        vector: Vector,
        return_address: Option<Pc>,
        at_branch_target: bool,
    ) {
        match (return_address, self.flow.position) {
            // Some cores mark the address as a branch target although the return stack matched.
            (Some(pc), Position::Indirect { linked }) if at_branch_target => {
                if self.flow.returns.peek(linked.into()) == Some(pc) {
                    self.flow.returns.pop_target(linked);
                }
            }
            (None, _) | (_, Position::Announced) => {}
            (Some(_), _) if at_branch_target => {}
            (Some(pc), position) => self.run_to_exception(pc, position),
        }
        if self.needs_sync {
            return;
        }
        self.flow.position = match (return_address, self.flow.position) {
            // Atoms with no handler's address before them can only be guessed to follow on.
            (Some(pc), Position::At(_)) if !self.flow.policy.checks.addresses => Position::At(pc),
            _ => Position::Announced,
        };
        let return_address = return_address.map(|pc| self.address_of(pc));
        let exception =
            Exception { number, vector, return_address, at_branch_target, target: None };
        self.flow.exception = Some((self.offset, exception));
        if self.flow.policy.report_with_p0 {
            self.release_exception(None);
        }
    }

    fn interruption(&mut self, number: u16, vector: Vector) {
        let return_address = match self.flow.position {
            _ if vector.kind() == ExceptionKind::Reset => None,
            Position::At(pc) | Position::Probably(pc) => Some(pc),
            Position::Indirect { linked } => self.flow.returns.pop_target(linked),
            Position::Announced | Position::Unknown => None,
        };
        self.flow.position = Position::Announced;
        self.flow.transfers.detach();
        self.exception(number, vector, return_address, false);
    }

    fn run_through(&mut self, last: Pc) {
        let Some((scope, pc)) = self.resume() else { return };
        let (from, last) = (pc.location(scope.aarch64), self.address_of(last));
        let block = Block::read(&mut self.cache.memory, &scope, from, Limit::Through(last));
        let is_there = match block.stop {
            // A waypoint that takes an exception in place of running has no atom.
            Stop::Limit | Stop::Waypoint => block.instructions > 0 && block.last_address() == last,
            // Nor does an undefined instruction run.
            Stop::BadOpcode if block.end == last => true,
            _ => return self.run_aground(&scope, &block),
        };
        if is_there {
            self.emit_range(&block, Outcome::Sequential);
            self.flow.position = Position::At(block.next());
        } else {
            self.fail_check_at(&scope, Cause::WrongImage, block.last_address());
        }
    }

    fn run_to_exception(&mut self, return_address: Pc, position: Position) {
        let Some((scope, pc)) = self.resume() else { return };
        let (from, to) = (pc.location(scope.aarch64), self.address_of(return_address));
        if to < from.address {
            if scope.checks.addresses && !matches!(position, Position::Probably(_)) {
                self.fail_check_at(&scope, Cause::WrongImage, from.address);
            }
            return;
        }
        let block = Block::read(&mut self.cache.memory, &scope, from, Limit::Address(to));
        match block.stop {
            Stop::Limit => self.emit_range(&block, Outcome::Sequential),
            // Had the waypoint run, it would have an atom.
            Stop::Waypoint => self.fail_check_at(&scope, Cause::WrongImage, block.last_address()),
            _ => self.run_aground(&scope, &block),
        }
    }

    /// Emits the exception that waited for its target, and then what came after it.
    #[inline(always)]
    fn release_exception(&mut self, target: Option<Pc>) {
        if self.flow.exception.is_some() {
            self.emit_exception(target);
        }
    }

    fn emit_exception(&mut self, target: Option<Pc>) {
        if let Some((offset, exception)) = self.flow.exception.take() {
            let target = target.map(|pc| self.address_of(pc));
            self.sink.event(offset, Event::Exception(Exception { target, ..exception }));
            for (offset, event) in self.flow.after_exception.drain(..) {
                self.sink.event(offset, event);
            }
        }
    }

    fn source_address(&mut self, source: Pc) {
        if let Some((scope, pc)) = self.resume()
            && self.run_to_source(&scope, pc, source)
        {
            return;
        }
        // However execution got there, the instruction at the source address ran.
        if let Some(context) = self.flow.context {
            let scope = self.flow.scope(&context);
            let at = source.location(scope.aarch64);
            let block = Block::read(&mut self.cache.memory, &scope, at, Limit::Instructions(1));
            if block.stop != Stop::Limit {
                self.run(&scope, &block, true);
            }
        }
    }

    /// Whether untaken waypoints lead from `pc` to `source`. If not, a gap is open.
    fn run_to_source(&mut self, scope: &Scope, mut pc: Pc, source: Pc) -> bool {
        let source = self.address_of(source);
        let mut joined: Option<Block> = None;
        loop {
            let (_, mut block, _) = self.cache.block(scope, pc);
            let found = block.stop == Stop::Waypoint;
            if found && (block.last_address() > source || block.end < block.start) {
                self.fail_check_at(scope, Cause::WrongImage, source);
                return false;
            }
            if let Some(before) = joined {
                block.start = before.start;
                block.instructions = block.instructions.saturating_add(before.instructions);
            }
            let arrived = block.last_address() == source;
            if found && !arrived && self.flow.policy.join_source_ranges {
                joined = Some(block);
            } else if self.run(scope, &block, arrived).is_none() {
                return false;
            } else if arrived {
                return true;
            }
            pc = block.next();
        }
    }

    fn q(&mut self, instructions: Option<u32>, next: Pc) {
        let from = self.resume();
        let known = from.zip(instructions).and_then(|((scope, pc), count)| {
            let (at, limit) = (pc.location(scope.aarch64), Limit::Instructions(count));
            let block = Block::read(&mut self.cache.memory, &scope, at, limit);
            let falls_through = block.end == self.address_of(next);
            let outcome = match (block.last.class.is_branch(), falls_through) {
                (true, true) if block.last.condition != Condition::Always => Outcome::NotTaken,
                (true, _) => Outcome::Taken,
                (false, true) => Outcome::Sequential,
                (false, false) => return None,
            };
            (block.instructions == count).then_some((block, outcome))
        });
        match known {
            Some((block, outcome)) => self.emit_range(&block, outcome),
            None => {
                let cause = Cause::Elided { instructions, next: self.address_of(next) };
                let gap = from.map(|(scope, pc)| self.gap_at(&scope, cause, self.address_of(pc)));
                self.open_gap(gap.unwrap_or(cause.into()));
            }
        }
        self.flow.returns.clear();
        self.flow.position = Position::Probably(next);
    }

    fn address_of(&self, pc: Pc) -> u64 {
        pc.location(self.flow.context.is_none_or(|context| context.aarch64)).address
    }

    fn gap_at(&mut self, scope: &Scope, cause: Cause, address: u64) -> Gap {
        let image = self.cache.memory.code(scope.view, address).image;
        Gap { cause, address: Some(address), image }
    }

    fn fail_check_at(&mut self, scope: &Scope, cause: Cause, address: u64) {
        let gap = self.gap_at(scope, cause, address);
        self.fail_check(gap);
    }

    fn fail_check(&mut self, gap: Gap) {
        self.open_gap(gap);
        if self.flow.policy.recovery == Recovery::NextSyncPacket {
            // Which packet is seen next depends on how many were queued.
            self.data(Data::Lost);
            self.flow.context = None;
            self.needs_sync = true;
        }
    }

    fn open_gap(&mut self, gap: Gap) {
        self.flow.lose_way();
        let is_consequence =
            matches!(gap.cause, Cause::NoSync | Cause::NoAddress | Cause::ReturnStack);
        if !self.flow.is_in_gap() || !is_consequence {
            self.close_gap();
            self.flow.gap = OpenGap(Some((self.offset, gap)));
            self.emit(Event::Gap(gap));
        }
    }

    #[inline]
    fn close_gap(&mut self) {
        if let Some(end) = self.flow.gap.end(self.offset) {
            self.emit(end);
        }
    }

    fn emit_range(&mut self, block: &Block, outcome: Outcome) {
        if let (Some(context), 1..) = (self.flow.context, block.instructions) {
            let range: Range = block.range(outcome, context);
            self.close_gap();
            self.emit(Event::Range(range));
        }
    }

    #[inline(always)]
    fn emit(&mut self, event: Event) {
        if self.flow.exception.is_none() {
            return self.sink.event(self.offset, event);
        }
        self.emit_after_exception(event);
    }

    fn emit_after_exception(&mut self, event: Event) {
        if self.flow.after_exception.len() == MOST_AFTER_EXCEPTION {
            self.release_exception(None);
            return self.sink.event(self.offset, event);
        }
        self.flow.after_exception.push((self.offset, event));
    }
}
