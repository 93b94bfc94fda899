//! What an atom does at the waypoint that ends a block.

use super::block::Block;
use super::{Position, Rules};
use crate::Outcome;
use crate::isa::Class;

#[derive(Clone, Copy)]
pub(super) struct Effect {
    pub outcome: Outcome,
    pub next: Position,
    /// Whether the address after the block goes on the return stack.
    pub pushes: bool,
    pub implies_exception_return: bool,
}

impl Effect {
    #[inline(always)]
    pub fn of(block: &Block, taken: bool, rules: &Rules) -> Self {
        let class = block.last.class;
        let outcome = match (taken, class.is_branch()) {
            (false, _) => Outcome::NotTaken,
            (true, true) => Outcome::Taken,
            (true, false) => Outcome::Sequential,
        };
        let next = match outcome {
            Outcome::Taken if class.is_indirect() => Position::Indirect { linked: class.links() },
            Outcome::Taken => Position::At(block.target),
            _ => Position::At(block.next()),
        };
        let branches = outcome == Outcome::Taken;
        Self {
            outcome,
            next,
            pushes: branches && class.links() && rules.return_stack,
            implies_exception_return: branches
                && class == Class::ExceptionReturn
                && rules.implicit_exception_return,
        }
    }
}
