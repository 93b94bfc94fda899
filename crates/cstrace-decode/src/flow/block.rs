//! Reads straight-line code up to its next waypoint.

use super::cache::Node;
use super::{Pc, Scope};
use crate::isa::{self, Class, Condition, Instruction, Isa, ItState, Location};
use crate::{Cause, Context, Gap, ImageId, Last, Memory, Outcome, Range};

/// Real code has a branch long before this. A [`Memory`] can be endless.
const MOST_INSTRUCTIONS: u32 = 1 << 24;

/// Zero is a valid AArch32 opcode, but this many in a row are blank memory.
const BLANK_RUN: u32 = 8;

/// The instructions that get an atom, besides branches and `ISB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Waypoints {
    /// ETMv3 has an atom for every instruction.
    pub all: bool,
    pub data_barriers: bool,
    pub waits: bool,
    pub transaction_starts: bool,
}

impl Waypoints {
    #[inline(always)]
    pub fn include(self, class: Class) -> bool {
        match class {
            _ if self.all => true,
            Class::DataBarrier => self.data_barriers,
            Class::Wait => self.waits,
            Class::TransactionStart => self.transaction_starts,
            _ => class == Class::Isb || class.is_branch(),
        }
    }
}

/// Why a block ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// It has not been read yet.
    Unread,
    /// Its last instruction is a waypoint.
    Waypoint,
    /// It reached the [`Limit`].
    Limit,
    /// There is no code at its end.
    NoCode,
    /// The instruction at its end cannot have run.
    BadOpcode,
}

/// Ends a block early.
#[derive(Clone, Copy, Debug)]
pub(super) enum Limit {
    None,
    /// Before the instruction that holds this address.
    Address(u64),
    /// After the instruction that holds this address.
    Through(u64),
    Instructions(u32),
}

/// Instructions that run one after another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub start: u64,
    pub end: u64,
    /// The target of a direct branch at the end.
    pub target: Pc,
    /// The node that a call at the end returns to, once it has been recorded.
    pub link: Node,
    pub instructions: u32,
    pub image: Option<ImageId>,
    pub last: Last,
    pub isa: Isa,
    pub stop: Stop,
}

impl Block {
    pub const NONE: Self = Self::unread(Location { address: 0, isa: Isa::A64 });

    pub const fn unread(at: Location) -> Self {
        Self {
            start: at.address,
            end: at.address,
            target: Pc(0),
            link: Node::NONE,
            instructions: 0,
            image: None,
            last: Last { class: Class::Ordinary, condition: Condition::Always, size: 0 },
            isa: at.isa,
            stop: Stop::Unread,
        }
    }

    pub fn read(memory: &mut dyn Memory, scope: &Scope, at: Location, limit: Limit) -> Self {
        let mut reader = Reader::new(at);
        reader.block.stop = reader.run(memory, scope, limit);
        reader.block
    }

    /// [`Self::read`], if `code` has all of it up to its waypoint.
    #[inline(always)]
    pub fn scan(code: &[u8], scope: &Scope, at: Location) -> Option<Self> {
        let mut reader = Reader::new(at);
        reader.block.stop = reader.take_all(code, scope, Limit::None)?;
        (reader.block.stop == Stop::Waypoint).then_some(reader.block)
    }

    /// Whether `memory` still has its instructions, and whatever stopped it short.
    pub fn is_current(&self, memory: &mut dyn Memory, scope: &Scope) -> bool {
        let beyond = if self.stop == Stop::Waypoint { 0 } else { 4 };
        let len = self.end.wrapping_sub(self.start).saturating_add(beyond);
        memory.still_holds(scope.view, self.start, len, self.image)
    }

    /// Whether it has no code at all.
    #[inline(always)]
    pub fn is_absent(&self) -> bool {
        self.stop == Stop::NoCode && self.instructions == 0
    }

    /// The gap that it then starts.
    #[inline(always)]
    pub fn absence(&self) -> Gap {
        Gap { cause: Cause::MissingCode, address: Some(self.start), image: self.image }
    }

    #[inline]
    pub fn pc(&self) -> Pc {
        Location { address: self.start, isa: self.isa }.into()
    }

    /// The instruction after the last.
    #[inline]
    pub fn next(&self) -> Pc {
        Location { address: self.end, isa: self.isa }.into()
    }

    pub fn last_address(&self) -> u64 {
        self.end.wrapping_sub(self.last.size.into())
    }

    #[inline(always)]
    pub fn range(&self, outcome: Outcome, context: Context) -> Range {
        let Self { start, end, instructions, isa, last, image, .. } = *self;
        Range { start, end, instructions, isa, last, outcome, image, context }
    }

    /// Whether an `IT` before the block could cover its last instruction, as when an exception
    /// returns into an IT block. T32 cannot be read backwards for sure, so this errs towards yes.
    pub fn may_end_in_it_block(&self, memory: &mut dyn Memory, scope: &Scope) -> bool {
        let covers = |distance: u64| {
            let at = Location { address: self.start.wrapping_sub(distance), isa: Isa::T32 };
            let mut it = ItState::default();
            isa::classify(memory.code(scope.view, at.address).bytes, at, &mut it);
            let fewest_between = (distance as u32 - 2).div_ceil(4);
            fewest_between + self.instructions <= it.remaining().into()
        };
        self.isa == Isa::T32 && (2..=14).step_by(2).any(covers)
    }
}

#[derive(Clone, Copy)]
struct Reader {
    block: Block,
    it: ItState,
    zeros: u32,
}

impl Reader {
    #[inline(always)]
    fn new(at: Location) -> Self {
        Self { block: Block::unread(at), it: ItState::default(), zeros: 0 }
    }

    fn run(&mut self, memory: &mut dyn Memory, scope: &Scope, limit: Limit) -> Stop {
        loop {
            let resumed_at = self.block.end;
            let code = memory.code(scope.view, resumed_at);
            if self.block.instructions == 0 {
                self.block.image = code.image;
            }
            if let Some(stop) = self.take_all(code.bytes, scope, limit) {
                return stop;
            }
            if self.block.end != resumed_at {
                continue;
            }
            // The next instruction may lie across two pieces of code.
            let mut joined = [0; 4];
            let mut len = 0;
            while len < joined.len()
                && let Some(&byte) =
                    memory.code(scope.view, resumed_at.wrapping_add(len as u64)).bytes.first()
            {
                joined[len] = byte;
                len += 1;
            }
            if let Some(stop) = self.take_any(&joined[..len], scope, limit) {
                return stop;
            }
            if self.block.end == resumed_at {
                return Stop::NoCode;
            }
        }
    }

    /// Adds the whole instructions in `code`. `None` if the block goes on after them.
    #[inline(always)]
    fn take_all(&mut self, code: &[u8], scope: &Scope, limit: Limit) -> Option<Stop> {
        match (self.block.isa, limit) {
            (Isa::A64, Limit::None) => {
                let code = if scope.rules.waypoints.all { code } else { self.skip_a64(code) };
                self.take_each(code, scope, Isa::A64, Limit::None)
            }
            _ => self.take_any(code, scope, limit),
        }
    }

    /// Adds the ordinary instructions that `code` starts with, and gives the rest.
    #[inline(always)]
    fn skip_a64<'c>(&mut self, code: &'c [u8]) -> &'c [u8] {
        let room = (MOST_INSTRUCTIONS - self.block.instructions) as usize;
        let words = code.as_chunks().0.iter().take(room);
        let count = words.take_while(|&&word| isa::is_plain_a64(u32::from_le_bytes(word))).count();
        self.block.instructions += count as u32;
        self.block.end = self.block.end.wrapping_add(4 * count as u64);
        if count != 0 {
            (self.block.last, self.zeros) = (Last { size: 4, ..Block::NONE.last }, 0);
        }
        &code[4 * count..]
    }

    #[inline(never)]
    fn take_any(&mut self, code: &[u8], scope: &Scope, limit: Limit) -> Option<Stop> {
        // A copy stays in registers.
        let mut copy = *self;
        let stop = copy.take_each(code, scope, self.block.isa, limit);
        *self = copy;
        stop
    }

    #[inline(always)]
    fn take_each(
        &mut self,
        mut code: &[u8],
        scope: &Scope,
        isa: Isa,
        limit: Limit,
    ) -> Option<Stop> {
        loop {
            let at = Location { address: self.block.end, isa };
            let room = match limit {
                Limit::Address(address) => address.saturating_sub(at.address),
                Limit::Through(address) if address < at.address => 0,
                Limit::Instructions(count) if count == self.block.instructions => 0,
                _ => u64::MAX,
            };
            if room == 0 {
                return Some(Stop::Limit);
            }
            let instruction = isa::classify(code, at, &mut self.it)?;
            if room < instruction.size.into() {
                return Some(Stop::Limit);
            }
            let (opcode, rest) = code.split_at(instruction.size.into());
            code = rest;
            let is_zero = matches!(opcode, [0, 0] | [0, 0, 0, 0]);
            self.zeros = if is_zero { self.zeros + 1 } else { 0 };
            let impossible = instruction.class == Class::Undefined || self.zeros == BLANK_RUN;
            if impossible && scope.checks.opcodes || self.block.instructions == MOST_INSTRUCTIONS {
                return Some(Stop::BadOpcode);
            }
            self.add(instruction);
            if scope.rules.waypoints.include(instruction.class) {
                return Some(Stop::Waypoint);
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, Instruction { class, condition, size, target }: Instruction) {
        self.block.end = self.block.end.wrapping_add(size.into());
        self.block.instructions += 1;
        self.block.last = Last { class, condition, size };
        self.block.target = target.map(Pc::from).unwrap_or_default();
    }
}
