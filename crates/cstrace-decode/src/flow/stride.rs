//! Strides: all the edges that one packet's atoms take, added up.
//!
//! The number of atoms in a packet is the branch that predictors miss most. A sink that wants
//! only sums takes the packet in one step.

use super::cache::{Action, Graph, Node};
use super::pattern::Pattern;
use super::step::{Start, Step};
use crate::{Outcome, Pc, Sink, Summary};

/// Only the first 2^18 blocks have strides. That bounds a column to 2 MB.
const NODE_BITS: u32 = 18;
/// The fuzzer's graphs are tiny, and it must reach the blocks without strides too.
const USED_NODE_BITS: u32 = if cfg!(cstrace_small_graphs) { 5 } else { NODE_BITS };
const INSTRUCTION_BITS: u32 = 15;
const PAYLOAD_BITS: u32 = 20;
const COLUMNS: usize = 256;

/// Doing without a stride once costs about as much as touching this many new entries.
const ENTRIES_PER_MISS: usize = 8;

/// From the lowest bit up: the next node, the node that it leaves on the return stack (or
/// zero), its payload, whether it leaves a node, and the atoms that it leaves (7 bits).
#[derive(Clone, Copy)]
pub(super) struct Stride(u64);

/// What a stride tells of its ranges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Payload {
    /// Taken branches above instructions.
    Summary,
    Step,
}

impl Payload {
    #[inline(always)]
    pub fn wanted_by<S: Sink>(sink: &S) -> Self {
        if sink.takes_tallies() || sink.takes_stretches() { Self::Step } else { Self::Summary }
    }
}

/// A node in place of its address on the return stack, so that the return needs no look-up. No
/// instruction is at an address that ends in 0b10, since that lacks the T32 bit.
impl Node {
    #[inline(always)]
    pub fn can_have_strides(self) -> bool {
        self.0 >> USED_NODE_BITS == 0
    }

    #[inline(always)]
    pub fn disguised(self) -> Option<Pc> {
        self.can_have_strides().then_some(Stride(u64::from(self.0) << NODE_BITS).link())
    }

    #[inline(always)]
    pub fn behind(pc: Pc) -> Option<Self> {
        (pc.0 & 3 == 0b10).then_some(Self(Stride(pc.0 >> 2).field(NODE_BITS, NODE_BITS)))
    }
}

impl Stride {
    #[inline(always)]
    fn field(self, from: u32, bits: u32) -> u32 {
        (self.0 >> from) as u32 & ((1 << bits) - 1)
    }

    #[inline(always)]
    pub fn next(self) -> Node {
        Node(self.field(0, NODE_BITS))
    }

    /// [`Self::next`] where there is no return stack, which needs no mask.
    #[inline(always)]
    pub fn next_without_link(self) -> Node {
        Node(self.0 as u32)
    }

    #[inline(always)]
    pub fn has_link(self) -> bool {
        self.field(56, 1) != 0
    }

    /// The node that it leaves on the return stack, in disguise.
    #[inline(always)]
    pub fn link(self) -> Pc {
        Pc(self.0 << 2 | 0b10)
    }

    #[inline(always)]
    pub fn summary(self) -> Summary {
        let instructions = self.field(2 * NODE_BITS, INSTRUCTION_BITS);
        Summary { instructions, taken_branches: self.field(2 * NODE_BITS + INSTRUCTION_BITS, 5) }
    }

    #[inline(always)]
    pub fn step(self) -> Step {
        Step(self.field(2 * NODE_BITS, PAYLOAD_BITS))
    }

    /// A stride stops at an indirect branch, and before a second call.
    #[inline(always)]
    pub fn rest(self) -> Pattern {
        Pattern((self.0 >> 57) as u8)
    }
}

/// A column of nodes for each pattern. With no hash and no key, a step is one load.
pub(super) struct Strides {
    columns: [Vec<u64>; COLUMNS],
    /// How often each column has been too short since it last grew.
    misses: [usize; COLUMNS],
}

impl Default for Strides {
    fn default() -> Self {
        Self { columns: std::array::from_fn(|_| Vec::new()), misses: [0; COLUMNS] }
    }
}

impl Strides {
    #[inline(always)]
    fn get(&self, node: Node, pattern: Pattern) -> Option<Stride> {
        let stride = *self.columns[usize::from(pattern.0)].get(node.index())?;
        (stride != 0).then_some(Stride(stride))
    }

    fn make_room(&mut self, node: Node, pattern: Pattern) -> Option<()> {
        let (column, misses) =
            (&mut self.columns[usize::from(pattern.0)], &mut self.misses[usize::from(pattern.0)]);
        if let Some(growth) = node.index().checked_sub(column.len()) {
            // Most patterns are rare, and do not earn a long column.
            *misses += 1;
            if *misses * ENTRIES_PER_MISS < growth {
                return None;
            }
            *misses = 0;
            if node.index() >= column.capacity() {
                column.reserve_exact((8 * node.index() + 1).min(1 << NODE_BITS) - column.len());
            }
            column.resize(node.index() + 1, 0);
        }
        Some(())
    }
}

impl Graph {
    #[inline(always)]
    pub fn stride(&self, payload: Payload, start: Node, pattern: Pattern) -> Option<Stride> {
        self.strides[payload as usize].get(start, pattern)
    }

    /// Records the stride from `start`. Fails if it meets an edge that the walker has not taken.
    #[inline]
    pub fn record_stride(
        &mut self,
        payload: Payload,
        start: Node,
        pattern: Pattern,
        returns: bool,
    ) -> Option<()> {
        if start.is_indirect() || !start.can_have_strides() {
            return None;
        }
        self.strides[payload as usize].make_room(start, pattern)?;
        let stride = self.add_up(payload, start, pattern)?;
        // Without a return stack, no atom can follow an indirect branch.
        if !returns && stride.rest() != Pattern::EMPTY {
            return None;
        }
        if payload == Payload::Step {
            self.steps.add(Start { node: start, pattern, rest: stride.rest() });
        }
        self.strides[payload as usize].columns[usize::from(pattern.0)][start.index()] = stride.0;
        Some(())
    }

    fn add_up(&self, payload: Payload, start: Node, pattern: Pattern) -> Option<Stride> {
        let (mut next, mut link, mut atoms) = (start, Node::NONE, pattern.atoms());
        let (mut instructions, mut taken_branches) = (0, 0);
        while let Some((taken, rest)) = atoms.split_first()
            && !next.is_indirect()
        {
            let edge = self.edge(next, taken);
            match edge.action {
                Action::Follow => {}
                Action::Push if link == Node::NONE => link = self.blocks[next.index()].link,
                Action::Push => break,
                Action::AskWalker => return None,
            }
            instructions += u32::from(edge.instructions);
            taken_branches += u32::from(edge.outcome == Outcome::Taken);
            (next, atoms) = (edge.next, rest);
        }
        let payload = match payload {
            Payload::Summary if instructions >> INSTRUCTION_BITS != 0 => return None,
            Payload::Summary => taken_branches << INSTRUCTION_BITS | instructions,
            Payload::Step => self.steps.next().0,
        };
        if (next.0 | link.0) >> USED_NODE_BITS != 0 || payload >> PAYLOAD_BITS != 0 {
            return None;
        }
        let fields = [
            (Pattern::of(atoms)?.0.into(), 7),
            (u32::from(link != Node::NONE), 1),
            (payload, PAYLOAD_BITS),
            (link.0, NODE_BITS),
            (next.0, NODE_BITS),
        ];
        Some(Stride(pack(fields)))
    }
}

/// Joins fields of so many bits, the first highest.
pub(super) fn pack<const N: usize>(fields: [(u32, u32); N]) -> u64 {
    fields.into_iter().fold(0, |word, (field, bits)| word << bits | u64::from(field))
}
