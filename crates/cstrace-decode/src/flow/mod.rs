//! The one walker, which follows a program through its image for every instruction protocol.
//!
//! A protocol turns its packets into [`Element`]s. The [`Walker`] applies them to a [`Flow`],
//! reads blocks of code through the [`BlockCache`], and records there each edge that it has
//! checked. A [`Track`] replays those edges at one load an atom, or as strides at one load a
//! packet. A sink that needs the ranges of a stride can take it as a [`Stretch`]. For one that
//! only adds up, ETMv3 takes many packets at one load, as leaps. A [`Drift`] replays the starts of
//! gaps, where there is no code.

mod ahead;
mod arrivals;
mod atlas;
mod block;
mod cache;
mod directory;
mod drift;
mod element;
mod follower;
mod index;
mod leap;
mod pattern;
mod prefetch;
mod return_stack;
mod scatter;
mod step;
mod stretch;
mod stride;
mod tally;
mod track;
mod transfers;
mod walker;
mod waypoint;

pub(crate) use block::Waypoints;
pub use cache::BlockCache;
pub(crate) use drift::Drift;
pub(crate) use element::Element;
pub use element::{Atoms, Pc};
pub(crate) use follower::Follower;
pub(crate) use pattern::Pattern;
pub use stretch::{Notes, Stretch};
pub use tally::{TalliedBlock, Tally};
pub(crate) use track::{ByEdges, Track};
pub(crate) use transfers::Data;
pub(crate) use walker::Walker;

use crate::{Checks, Context, Event, Exception, Gap, Policy, View};
use return_stack::ReturnStack;
use transfers::Transfers;

/// Multiplying by it spreads any key over the upper bits of a word.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// What the walker must know of a trace unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rules {
    pub waypoints: Waypoints,
    pub return_stack: bool,
    /// The protocol has no packet for an exception return, so the instruction stands for it.
    pub implicit_exception_return: bool,
    /// M profile: an exception can follow an exception return with no address between them.
    pub tail_chains: bool,
    /// Data elements refer to the latest instruction that moves data.
    pub traces_data: bool,
    pub traces_context_id: bool,
    pub traces_vmid: bool,
}

/// Where the next instruction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    At(Pc),
    /// Here, unless the next element says otherwise: after a Q element, whose address can be
    /// ahead of an exception's, and after a return that a sync point interrupted.
    Probably(Pc),
    /// At the target of an indirect branch: the next address, or else the return stack's.
    Indirect {
        linked: bool,
    },
    /// Not known, and nothing has run since it was: after an exception or a filtered stretch.
    Announced,
    Unknown,
}

/// All that blocks and edges depend on besides their address.
#[derive(Clone, Copy, Debug)]
struct Scope {
    view: View,
    aarch64: bool,
    rules: Rules,
    checks: Checks,
    key: ScopeKey,
}

/// A [`Scope`] in two words, which are quick to compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ScopeKey(View, u32);

/// A bit for each choice in `rules` and `checks`.
fn choices(rules: Rules, checks: Checks) -> u32 {
    let Rules {
        waypoints, return_stack, implicit_exception_return, tail_chains, traces_data, ..
    } = rules;
    let Waypoints { all, data_barriers, waits, transaction_starts } = waypoints;
    let Checks { direct_branches, indirect_branches, opcodes, addresses } = checks;
    let choices = [
        [return_stack, implicit_exception_return, tail_chains, traces_data],
        [all, data_barriers, waits, transaction_starts],
        [direct_branches, indirect_branches, opcodes, addresses],
    ];
    choices.as_flattened().iter().fold(0, |bits, &choice| bits << 1 | u32::from(choice))
}

/// The gap that a flow is in, and where it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct OpenGap(Option<(u64, Gap)>);

impl OpenGap {
    #[inline(always)]
    fn is_open(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    fn end(&mut self, offset: u64) -> Option<Event> {
        let (start, gap) = self.0.take()?;
        Some(Event::GapEnd { gap, bytes: offset.saturating_sub(start) })
    }
}

/// The walker's state. It refers to no cache, so equal states give equal events on any thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flow {
    rules: Rules,
    policy: Policy,
    choices: u32,
    position: Position,
    context: Option<Context>,
    /// The context had an ID that the unit does not trace, and a sync point has passed since.
    doubts_ids: bool,
    view: View,
    time: Option<u64>,
    returns: ReturnStack,
    transfers: Transfers,
    gap: OpenGap,
    /// An exception that waits for its target, and the events that must follow it.
    exception: Option<(u64, Exception)>,
    after_exception: Vec<(u64, Event)>,
}

impl Flow {
    pub fn new(rules: Rules, policy: Policy) -> Self {
        Self {
            rules,
            policy,
            choices: choices(rules, policy.checks),
            position: Position::Unknown,
            context: None,
            doubts_ids: false,
            view: View::default(),
            time: None,
            returns: ReturnStack::default(),
            transfers: Transfers::default(),
            gap: OpenGap::default(),
            exception: None,
            after_exception: Vec::new(),
        }
    }

    #[inline]
    pub fn is_in_gap(&self) -> bool {
        self.gap.is_open()
    }

    #[inline]
    fn lose_way(&mut self) {
        self.position = Position::Unknown;
        self.transfers.detach();
        // Calls and returns inside a gap go unseen.
        self.returns.clear();
    }

    #[inline]
    fn scope(&self, context: &Context) -> Scope {
        let (view, aarch64) = (self.view, context.aarch64);
        let key = ScopeKey(view, self.choices << 1 | u32::from(aarch64));
        Scope { view, aarch64, rules: self.rules, checks: self.policy.checks, key }
    }
}
