//! Turns packets into elements, holds back what an exception can cancel, and drives the walker.

use std::collections::VecDeque;

use super::{
    Config, DataAddress, ExceptionInfo, InstructionSet, Packet, Reason, State, Sync, Target,
};
use crate::aligned::MOST_PADDING;
use crate::flow::{Data, Element, Flow, Walker};
use crate::parse::from_gray;
use crate::{
    Atoms, BlockCache, Cause, Context, Event, Memory, Policy, Profile, Security, Sink, Vector,
};

/// An instruction counts as complete once this many elements have followed it.
const MOST_HELD: usize = 256;

/// What a branch packet implies in PTM trace, and an I-sync for a transfer in progress.
pub(super) const EXECUTED: Atoms = Atoms::new(1, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitAsync,
    AwaitIsync,
    Running,
    /// In a state whose code is not decoded.
    Foreign,
}

/// Turns [`Packet`]s into [`Event`]s.
///
/// An exception can cancel the last instruction of ETMv3 trace, so that instruction and what
/// follows it are reported only with the next one, or on [`Self::commit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interpreter {
    config: Config,
    phase: Phase,
    context: Context,
    /// ETMv3: whether a branch packet has followed the last instruction. Another replaces it.
    has_branched: bool,
    queue: VecDeque<(u64, Element)>,
    /// How many elements at the end of the queue wait: an instruction that can be cancelled and
    /// all after it, or else a transfer that can still fail.
    held: usize,
    flow: Flow,
}

impl Interpreter {
    /// An interpreter that waits for its first A-sync.
    pub fn new(config: &Config, policy: Policy) -> Self {
        Self {
            config: *config,
            phase: Phase::AwaitAsync,
            context: Context::default(),
            has_branched: false,
            queue: VecDeque::new(),
            held: 0,
            flow: Flow::new(config.rules(), policy),
        }
    }

    /// Takes the packet at `offset`. [`Self::drain`] gives its events.
    pub fn packet(&mut self, offset: u64, packet: Packet) {
        match (self.phase, packet) {
            (Phase::Running | Phase::Foreign, _) => self.run(offset, packet),
            (_, Packet::Async) => self.phase = Phase::AwaitIsync,
            (Phase::AwaitIsync, Packet::Isync(_) | Packet::Timestamp { .. } | Packet::Trigger) => {
                self.run(offset, packet);
            }
            (_, Packet::Atoms { atoms, .. }) if atoms.is_empty() => {}
            (
                _,
                Packet::Unsynchronised { padding: false, .. }
                | Packet::Atoms { .. }
                | Packet::Branch { .. }
                | Packet::Data { .. },
            ) => self.push(offset, Element::Lost(Cause::NoSync)),
            _ => {}
        }
    }

    /// Takes the last instruction as complete, without waiting for the next.
    pub fn commit(&mut self) {
        self.held = 0;
    }

    /// Reports the events that are certain by now. Returns `false` if `sink` filled up first.
    pub fn drain(&mut self, cache: &mut BlockCache<dyn Memory + '_>, sink: &mut dyn Sink) -> bool {
        while !sink.is_full() {
            let is_ready = self.queue.len() > self.held;
            let Some((offset, element)) = self.queue.pop_front_if(|_| is_ready) else {
                return true;
            };
            if Walker::apply(&mut self.flow, cache, sink, offset, &element) {
                self.queue.retain(|(_, element)| *element == Element::End);
                self.await_sync();
            }
        }
        false
    }

    /// Notes that trace was lost at `offset`. Decoding resumes at the next sync point.
    pub fn lose(&mut self, offset: u64, cause: Cause) {
        self.await_sync();
        self.push(offset, Element::Lost(cause));
    }

    /// Adds an event from outside the stream, such as a trigger.
    pub fn insert(&mut self, offset: u64, event: Event) {
        self.push(offset, Element::Note(event));
    }

    /// Ends the stream at `offset`. Once drained, the interpreter is as new.
    pub fn finish(&mut self, offset: u64) {
        self.await_sync();
        self.push(offset, Element::End);
    }

    /// Prepares for the next instruction, which shows that the last is complete.
    #[inline]
    pub(super) fn expect_atoms(&mut self) {
        (self.held, self.has_branched) = (0, false);
    }

    /// The flow, if atoms can go straight to it once the queue is drained.
    #[inline]
    pub(super) fn flow(&mut self) -> Option<&mut Flow> {
        (self.phase == Phase::Running).then_some(&mut self.flow)
    }

    pub(super) fn push(&mut self, offset: u64, element: Element) {
        self.held = if self.holds_instruction() && self.held < MOST_HELD {
            self.held + 1
        } else {
            matches!(element, Element::Data(Data::Transfer { .. } | Data::Late { .. })).into()
        };
        self.queue.push_back((offset, element));
    }

    fn holds_instruction(&self) -> bool {
        matches!(self.queue.get(self.queue.len() - self.held), Some((_, Element::Atoms(_))))
    }

    fn await_sync(&mut self) {
        self.expect_atoms();
        (self.phase, self.context) = (Phase::AwaitAsync, Context::default());
    }

    fn run(&mut self, offset: u64, packet: Packet) {
        match packet {
            Packet::Isync(sync) => self.sync(offset, sync),
            Packet::Atoms { atoms, cycles } => {
                self.atoms(offset, atoms);
                self.cycles(offset, cycles);
            }
            Packet::Branch { target, exception, cycles } => {
                self.branch(offset, target, exception, cycles);
            }
            Packet::WaypointUpdate(target) => {
                target.pc().into_iter().for_each(|pc| self.push(offset, Element::Through(pc)));
            }
            Packet::CycleCount(cycles) => self.long_count(offset, cycles),
            Packet::Trigger => self.insert(offset, Event::Trigger),
            Packet::ContextId(id) => {
                self.context.context_id = Some(id);
                self.restate_context(offset, None);
            }
            Packet::Vmid(id) => {
                self.context.vmid = Some(id.into());
                self.restate_context(offset, None);
            }
            Packet::Timestamp { value, is_whole: true, cycles } => {
                let time = if self.config.has_gray_timestamps() { from_gray(value) } else { value };
                self.insert(offset, Event::Timestamp { time, cycles });
            }
            Packet::ExceptionEntry => self.push(offset, Element::Data(Data::Detach)),
            Packet::ExceptionReturn => {
                // On M profile the instruction is complete. If an exception cancels the return, it
                // reuses the stack frame, which is tail-chaining by another name.
                if self.config.profile() == Profile::M {
                    self.commit();
                    self.push(offset, Element::Data(Data::Detach));
                }
                self.push(offset, Element::ExceptionReturn);
            }
            Packet::Data { address, value } => self.transfer(offset, address, value, None),
            Packet::ValueNotTraced(address) => self.transfer(offset, address, None, None),
            Packet::Placeholder { tag, address } => {
                // Without values, nothing will come for it.
                let tag = self.config.traces_data_values().then_some(tag);
                self.transfer(offset, address, None, tag);
            }
            Packet::OutOfOrderData { tag, value } => {
                self.push(offset, Element::Data(Data::Late { tag, value, failed: false }));
            }
            Packet::StoreFailed => {
                if let Some((_, Element::Data(data))) = self.queue.back_mut()
                    && let Data::Transfer { failed, .. } | Data::Late { failed, .. } = data
                {
                    *failed = true;
                }
            }
            Packet::DataSuppressed => self.push(offset, Element::Data(Data::Suppressed)),
            Packet::Damaged(damage) => self.lose(offset, damage.cause()),
            Packet::Unsynchronised { bytes: ..MOST_PADDING, padding: true } => {}
            Packet::Unsynchronised { .. } => self.lose(offset, Cause::BadPacket),
            Packet::Async | Packet::Ignore | Packet::Timestamp { .. } => {}
        }
    }

    fn atoms(&mut self, offset: u64, atoms: Atoms) {
        if atoms.is_empty() {
            return;
        }
        self.expect_atoms();
        if self.config.is_ptm() {
            return self.push(offset, Element::Atoms(atoms));
        }
        let (complete, last) = atoms.split_last();
        self.queue.extend([complete, last].map(|atoms| (offset, Element::Atoms(atoms))));
        self.held = 1;
    }

    fn cycles(&mut self, offset: u64, cycles: Option<u32>) {
        cycles.and_then(cycle_count).into_iter().for_each(|event| self.insert(offset, event));
    }

    /// The cycles for which tracing was off, or that an ETMv3 Cycle Count packet gives.
    fn long_count(&mut self, offset: u64, cycles: u32) {
        let overflowed = cycles == 0 && !self.config.is_ptm();
        self.cycles(offset, Some(if overflowed { u32::MAX } else { cycles }));
    }

    fn sync(&mut self, offset: u64, sync: Sync) {
        if sync.reason == Reason::Periodic {
            self.push(offset, Element::Sync);
        } else {
            self.expect_atoms();
            if sync.reason == Reason::Overflow {
                self.push(offset, Element::Lost(Cause::Overflow));
            }
            self.push(offset, Element::TraceOn);
        }
        sync.cycles.into_iter().for_each(|cycles| self.long_count(offset, cycles));
        self.context.context_id = sync.context_id;
        self.set_state(sync.state);
        if self.phase == Phase::AwaitIsync {
            self.phase = Phase::Running;
        }
        self.restate_context(offset, sync.target);
        if let Some(start) = sync.in_progress {
            self.go_to(offset, start);
            self.push(offset, Element::Atoms(EXECUTED));
            self.has_branched = true;
        }
        sync.target.into_iter().for_each(|target| self.go_to(offset, target));
    }

    fn branch(
        &mut self,
        offset: u64,
        target: Target,
        info: Option<ExceptionInfo>,
        cycles: Option<u32>,
    ) {
        let exception = info.filter(|info| info.number != 0);
        if self.config.is_ptm() && exception.is_none() {
            self.push(offset, Element::Atoms(EXECUTED));
        }
        self.cycles(offset, cycles);
        if let Some(ExceptionInfo { number, cancels, .. }) = exception {
            let vector = vector(self.config.profile(), number);
            // An undefined instruction is traced as if it ran.
            if cancels || vector == Vector::Trap {
                self.cancel();
            }
            self.expect_atoms();
            self.push(offset, Element::Interruption { number, vector });
        }
        if info.is_some_and(|info| self.set_state(info.state)) {
            self.restate_context(offset, Some(target));
        }
        self.go_to(offset, target);
        self.has_branched = !self.config.is_ptm() && exception.is_none();
    }

    /// Takes back the last instruction, and whatever it did.
    fn cancel(&mut self) {
        if self.holds_instruction() {
            let mut undone = self.queue.split_off(self.queue.len() - self.held);
            undone.retain(|(_, element)| {
                matches!(
                    element,
                    Element::Note(_)
                        | Element::Context { .. }
                        | Element::Data(Data::Late { .. } | Data::Suppressed)
                )
            });
            self.queue.append(&mut undone);
        }
    }

    fn go_to(&mut self, offset: u64, target: Target) {
        let Some(pc) = target.pc() else {
            if self.phase == Phase::Running {
                self.commit();
                self.push(offset, Element::Lost(Cause::UnsupportedIsa));
                self.phase = Phase::Foreign;
            }
            return;
        };
        if std::mem::replace(&mut self.phase, Phase::Running) == Phase::Foreign {
            self.restate_context(offset, Some(target));
        }
        self.push(
            offset,
            if self.has_branched { Element::Redirect(pc) } else { Element::Address(pc) },
        );
    }

    /// Returns whether that is a change.
    fn set_state(&mut self, State { non_secure, hyp }: State) -> bool {
        let security = if non_secure { Security::NonSecure } else { Security::Secure };
        let context = Context { level: hyp.then_some(2), security, ..self.context };
        std::mem::replace(&mut self.context, context) != context
    }

    fn restate_context(&mut self, offset: u64, target: Option<Target>) {
        let thumb = target.map(|target| target.set != InstructionSet::A32);
        self.push(offset, Element::Context { update: self.context, thumb });
    }

    fn transfer(
        &mut self,
        offset: u64,
        at: Option<DataAddress>,
        value: Option<u32>,
        tag: Option<u8>,
    ) {
        let address = at.map(|at| (at.address, at.big_endian));
        self.push(offset, Element::Data(Data::Transfer { address, value, failed: false, tag }));
    }
}

/// The event for a count of cycles, in which all ones means that the counter overflowed.
#[inline(always)]
pub(super) fn cycle_count(cycles: u32) -> Option<Event> {
    (cycles != 0).then_some(Event::CycleCount((cycles != u32::MAX).then_some(cycles)))
}

/// The meaning of the number in a branch packet.
fn vector(profile: Profile, number: u16) -> Vector {
    match (profile, number) {
        // The commonest exceptions have the numbers that fit in the first byte.
        (Profile::M, 1..=7) => Vector::M(16 + number),
        (Profile::M, 8) => Vector::M(16),
        (Profile::M, 9) => Vector::M(6),
        (Profile::M, 10) => Vector::M(2),
        (Profile::M, 13) => Vector::M(4),
        (Profile::M, 17 | 19 | 21) => Vector::M(number - 16),
        (Profile::M, 11..=15 | 24..) => Vector::M(number),
        (Profile::M, _) => Vector::Other,
        (_, 1) => Vector::DebugHalt,
        (_, 2) => Vector::SecureMonitorCall,
        (_, 3) => Vector::Hypervisor,
        (_, 4) => Vector::SystemError,
        (_, 8) => Vector::Reset,
        (_, 9) => Vector::Trap,
        (_, 10) => Vector::Call,
        (_, 11) => Vector::InstructionFault,
        (_, 12) => Vector::DataFault,
        (_, 14) => Vector::Irq,
        (_, 15) => Vector::Fiq,
        _ => Vector::Other,
    }
}
