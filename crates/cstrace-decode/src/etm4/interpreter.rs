//! Turns packets into elements, resolves speculation, and drives the walker.

use super::replay::{pass_settled, replay_settled};
use super::speculation::{Content, Overrun, Speculation};
use super::{Config, Damage, Packet};
use crate::aligned::MOST_PADDING;
use crate::flow::{Element, Flow, Walker};
use crate::{
    BlockCache, Cause, Context, Event, Memory, Pc, Policy, Profile, Recovery, Sink, Transaction,
    Vector,
};

/// On M profile, return addresses from here up stand for tail-chaining.
const TAIL_CHAIN: u64 = 0xffff_fffe;

/// Enough packets to spread the cost of starting a track, and few enough to stay in cache.
const BATCH: usize = 640;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitAsync,
    AwaitTraceInfo,
    Running,
}

/// A P0 element that the next address completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Incomplete {
    Exception { number: u16, at_branch_target: bool },
    Q { instructions: Option<u32> },
}

/// Turns [`Packet`]s into [`Event`]s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interpreter {
    config: Config,
    policy: Policy,
    phase: Phase,
    incomplete: Option<(u64, Incomplete)>,
    has_context: bool,
    /// A timestamp is useless until we have seen a marker for it to date.
    awaits_marker: bool,
    speculation: Speculation,
    flow: Flow,
}

impl Interpreter {
    /// An interpreter that waits for its first A-sync.
    pub fn new(config: &Config, policy: Policy) -> Self {
        Self {
            config: *config,
            policy,
            phase: Phase::AwaitAsync,
            incomplete: None,
            has_context: false,
            awaits_marker: config.has_timestamp_markers(),
            speculation: Speculation::new(config.max_speculation(), policy.report_with_p0),
            flow: Flow::new(config.rules(), policy),
        }
    }

    /// Takes the packet at `offset`. [`Self::drain`] gives its events.
    pub fn packet(&mut self, offset: u64, packet: Packet) {
        self.take(offset, packet);
    }

    /// [`Self::packet`], which shrinks to a few instructions where the kind of packet is known.
    #[inline(always)]
    pub(super) fn take(&mut self, offset: u64, packet: Packet) {
        match (self.phase, packet) {
            (Phase::Running, Packet::Async) if self.incomplete.is_some() => {
                self.lose(offset, Cause::BadPacket);
                self.phase = Phase::AwaitTraceInfo;
            }
            // Damage took or added elements, so every later commit and cancel would miss its own.
            (Phase::Running, Packet::TraceInfo { speculation, .. })
                if self.policy.checks.addresses && !self.speculation.has_depth(speculation) =>
            {
                self.lose(offset, Cause::BadPacket);
                self.phase = Phase::AwaitTraceInfo;
                self.packet(offset, packet);
            }
            (Phase::Running, _) => {
                if self.run(offset, packet).is_err() {
                    self.lose(offset, Cause::BadPacket);
                } else if self.speculation.is_overfull() {
                    self.lose(offset, Cause::Unresolved);
                }
            }
            (_, Packet::Async) => self.phase = Phase::AwaitTraceInfo,
            (Phase::AwaitTraceInfo, Packet::TraceInfo { speculation, in_transaction, .. }) => {
                self.phase = Phase::Running;
                if speculation != 0 {
                    self.speculation.push(offset, None, speculation);
                }
                if in_transaction {
                    self.note(offset, Event::Transaction(Transaction::Ongoing));
                }
            }
            (Phase::AwaitTraceInfo, Packet::Event(events)) => {
                self.note(offset, Event::Numbered(events));
            }
            (_, Packet::Unsynchronised { padding: false, .. } | Packet::Atoms(_)) => {
                self.speculation.push_ready(offset, Element::Lost(Cause::NoSync));
            }
            _ => {}
        }
    }

    /// Reports the events that are certain by now. Returns `false` if `sink` filled up first.
    pub fn drain(&mut self, cache: &mut BlockCache<dyn Memory + '_>, sink: &mut dyn Sink) -> bool {
        self.speculation.settle();
        while !sink.is_full() {
            if !self.walk_oldest(cache, sink) {
                return true;
            }
        }
        false
    }

    /// [`Self::drain`], on a track wherever it can be.
    #[inline]
    pub(super) fn drain_quickly<S: Sink>(
        &mut self,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> bool {
        self.speculation.settle();
        if cache.is_scattered() {
            self.flow.fetch(cache);
        }
        while !sink.is_full() {
            let (speculation, is_scattered) = (&mut self.speculation, cache.is_scattered());
            if speculation.has_settled_atoms() {
                self.flow.on_track(cache, sink, |track, sink| {
                    replay_settled(track, speculation, is_scattered, sink);
                });
            }
            if speculation.has_settled_atoms()
                && self.flow.on_drift(cache, |drift| pass_settled(drift, speculation, sink))
            {
                continue;
            }
            if !sink.is_full() && !self.walk_oldest(cache, sink) {
                return true;
            }
        }
        false
    }

    /// Gives the walker the oldest element, if there is one that is certain.
    #[inline]
    fn walk_oldest(
        &mut self,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut dyn Sink,
    ) -> bool {
        let ([oldest, ..], others) = self.speculation.settled() else { return false };
        let mut apply =
            |it: &Element| Walker::apply(&mut self.flow, cache, sink, oldest.offset, it);
        let needs_sync = match oldest.content() {
            Content::Atoms(pattern) => apply(&Element::Atoms(pattern.atoms())),
            Content::Address(pc) => apply(&Element::Address(pc)),
            Content::Other(at) => others[at].as_ref().is_some_and(apply),
        };
        self.speculation.pop(1);
        if needs_sync {
            self.speculation.clear();
            self.await_sync();
        }
        true
    }

    /// How many packets it can take before it is drained, and whether atoms can be among them.
    #[inline]
    pub(super) fn appetite(&self) -> (usize, bool) {
        let packets = match self.policy.recovery {
            Recovery::Earliest => BATCH,
            // Here the walker decides whether the next packet counts.
            Recovery::NextSyncPacket => 1,
        };
        // Where they can, atoms skip the queue.
        (packets, self.config.max_speculation() != 0)
    }

    /// Notes that trace was lost at `offset`. Decoding resumes at the next sync point.
    pub fn lose(&mut self, offset: u64, cause: Cause) {
        self.speculation.abandon();
        self.speculation.push_ready(offset, Element::Lost(cause));
        self.await_sync();
    }

    /// Adds an event from outside the stream, such as a trigger.
    pub fn insert(&mut self, offset: u64, event: Event) {
        self.speculation.push_ready(offset, Element::Note(event));
    }

    /// Ends the stream at `offset`. Once drained, the interpreter is as new.
    pub fn finish(&mut self, offset: u64) {
        if self.incomplete.is_some() {
            self.lose(offset, Cause::CutShort);
        } else if self.speculation.is_speculating() {
            self.lose(offset, Cause::Unresolved);
        }
        self.speculation.abandon();
        self.speculation.push_ready(offset, Element::End);
        self.await_sync();
    }

    /// The flow, if atoms and addresses can go straight to it.
    #[inline]
    pub(super) fn bypass(&mut self) -> Option<&mut Flow> {
        (self.is_idle() && self.speculation.is_transparent()).then_some(&mut self.flow)
    }

    /// The queue, if atoms, addresses and resolutions can go straight to a tail of it.
    #[inline]
    pub(super) fn tail_end(&mut self) -> Option<&mut Speculation> {
        let is_free = self.is_idle() && self.policy.recovery == Recovery::Earliest;
        (is_free && self.speculation.has_room_for_tail()).then_some(&mut self.speculation)
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.phase == Phase::Running && self.incomplete.is_none()
    }

    fn await_sync(&mut self) {
        self.phase = Phase::AwaitAsync;
        self.incomplete = None;
        self.has_context = false;
        self.awaits_marker = self.config.has_timestamp_markers();
    }

    #[inline(always)]
    fn run(&mut self, offset: u64, packet: Packet) -> Result<(), Overrun> {
        if self.incomplete.is_some() && !can_precede_address(packet) {
            return Err(Overrun);
        }
        let is_m = self.config.profile() == Profile::M;
        match packet {
            Packet::Atoms(atoms) => self.speculation.push_atoms(offset, atoms),
            Packet::Address { pc, context } => self.address(offset, pc, context),
            Packet::Context { update: Some(update), thumb } => self.context(offset, update, thumb),
            // Trace Info resets the context to one that only a 32-bit PE can start in.
            Packet::Context { update: None, thumb }
                if !self.has_context && !self.config.has_aarch64() =>
            {
                self.context(offset, Context { level: Some(0), ..Context::default() }, thumb);
            }
            Packet::SourceAddress(pc) => self.push(offset, Element::SourceAddress(pc), 1),
            Packet::Exception { number, at_branch_target } => {
                self.incomplete =
                    Some((offset, Incomplete::Exception { number, at_branch_target }));
            }
            Packet::Reset => {
                let reset = Element::Exception {
                    number: 0,
                    vector: Vector::Reset,
                    return_address: None,
                    at_branch_target: false,
                };
                self.push(offset, reset, 1);
            }
            Packet::ExceptionReturn => self.push(offset, Element::ExceptionReturn, is_m.into()),
            Packet::FunctionReturn => self.speculation.push(offset, None, 1),
            Packet::Q { instructions, next: Some(next) } => {
                self.push(offset, Element::Q { instructions, next }, 1);
            }
            Packet::Q { instructions, next: None } => {
                self.incomplete = Some((offset, Incomplete::Q { instructions }));
            }
            Packet::TraceOn => self.push(offset, Element::TraceOn, 0),
            Packet::TraceInfo { .. } => self.push(offset, Element::Sync, 0),
            Packet::Timestamp { time, cycles } if !self.awaits_marker => {
                self.note(offset, Event::Timestamp { time, cycles });
            }
            Packet::TimestampMarker => {
                self.awaits_marker = false;
                self.note(offset, Event::TimestampMarker);
            }
            Packet::CycleCount { commit, cycles } => self.cycle_count(offset, commit, cycles)?,
            Packet::Commit(count) => self.speculation.depth.commit(count)?,
            Packet::Correction { atoms, cancel, mispredict } => {
                self.speculation.push_atoms(offset, atoms);
                self.speculation.cancel(cancel)?;
                if mispredict {
                    self.speculation.mispredict()?;
                }
            }
            Packet::Event(events) => self.note(offset, Event::Numbered(events)),
            Packet::TransactionStart => {
                let start = Element::Note(Event::Transaction(Transaction::Start));
                self.push(offset, start, self.config.transaction_start_is_p0().into());
            }
            Packet::TransactionCommit => self.note(offset, Event::Transaction(Transaction::Commit)),
            Packet::TransactionFailure => {
                self.push(offset, Element::Abort(Event::Transaction(Transaction::Fail)), 0);
            }
            Packet::Instrumentation { level, value } => {
                self.note(offset, Event::Instrumentation { level, value });
            }
            Packet::Discard => self.lose(offset, Cause::Unresolved),
            Packet::Overflow => self.lose(offset, Cause::Overflow),
            Packet::Damaged(Damage::CutShort) => self.lose(offset, Cause::CutShort),
            Packet::Unsynchronised { bytes: ..MOST_PADDING, padding: true } => {}
            Packet::Damaged(_) | Packet::Unsynchronised { .. } => {
                self.lose(offset, Cause::BadPacket);
            }
            Packet::Async | Packet::Ignore | Packet::Context { .. } | Packet::Timestamp { .. } => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn address(&mut self, offset: u64, pc: Pc, context: Option<Context>) {
        if let Some(context) = context {
            self.context(offset, context, pc.is_thumb());
        }
        match self.incomplete.take() {
            None => self.push(offset, Element::Address(pc), 0),
            Some((offset, Incomplete::Q { instructions })) => {
                self.push(offset, Element::Q { instructions, next: pc }, 1);
            }
            Some((offset, Incomplete::Exception { number, at_branch_target })) => {
                // The address that comes with a reset means nothing.
                let returns = match self.config.profile() {
                    Profile::M => number != 1 && pc.address() < TAIL_CHAIN,
                    Profile::A | Profile::R => number != 0,
                };
                let return_address = returns.then_some(pc);
                let vector = vector(self.config.profile(), number);
                self.push(
                    offset,
                    Element::Exception { number, vector, return_address, at_branch_target },
                    1,
                );
            }
        }
    }

    fn context(&mut self, offset: u64, update: Context, thumb: bool) {
        self.has_context = true;
        self.push(offset, Element::Context { update, thumb: Some(thumb) }, 0);
    }

    fn cycle_count(
        &mut self,
        offset: u64,
        commit: u32,
        cycles: Option<u32>,
    ) -> Result<(), Overrun> {
        // Without speculation, the elements that it would commit are committed already.
        let commit = if self.config.max_speculation() == 0 { 0 } else { commit };
        let event = Event::CycleCount(cycles);
        if commit != 0 && !self.policy.report_with_p0 {
            // The count runs up to the last element that it commits.
            self.speculation.depth.commit(commit)?;
            self.speculation.push_committed(offset, Element::Note(event));
            return Ok(());
        }
        self.note(offset, event);
        self.speculation.depth.commit(commit)
    }

    #[inline(always)]
    fn note(&mut self, offset: u64, event: Event) {
        self.push(offset, Element::Note(event), 0);
    }

    #[inline(always)]
    fn push(&mut self, offset: u64, element: Element, weight: u32) {
        self.speculation.push(offset, Some(element), weight);
    }
}

/// The meaning of the TYPE field of an Exception packet.
fn vector(profile: Profile, number: u16) -> Vector {
    match (profile, number) {
        (Profile::M, ..24) => Vector::M(number),
        (Profile::M, 24) => Vector::DebugHalt,
        (Profile::M, 26) => Vector::Lockup,
        (Profile::M, 0x208..=0x3ef) => Vector::M(number - 0x200 + 16),
        (Profile::M, _) => Vector::Other,
        (_, 0) => Vector::Reset,
        (_, 1) => Vector::DebugHalt,
        (_, 2) => Vector::Call,
        (_, 3) => Vector::Trap,
        (_, 4) => Vector::SystemError,
        (_, 6) => Vector::InstructionDebug,
        (_, 7) => Vector::DataDebug,
        (_, 10) => Vector::Alignment,
        (_, 11) => Vector::InstructionFault,
        (_, 12) => Vector::DataFault,
        (_, 14) => Vector::Irq,
        (_, 15) => Vector::Fiq,
        _ => Vector::Other,
    }
}

/// Whether `packet` can come while an exception or Q element waits for its address.
#[inline(always)]
fn can_precede_address(packet: Packet) -> bool {
    !matches!(
        packet,
        Packet::Atoms(_)
            | Packet::SourceAddress(_)
            | Packet::Exception { .. }
            | Packet::Reset
            | Packet::ExceptionReturn
            | Packet::Q { .. }
            | Packet::Correction { .. }
            | Packet::TraceOn
    )
}
