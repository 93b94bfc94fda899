//! Call stacks, rebuilt from branches, and what is made of them.
//!
//! | Stage | Job |
//! |---|---|
//! | `tracker` | on every core: drops the ranges that stay in their function, and pairs calls with returns |
//! | `stack` | in order: keeps one thread's frames, through whatever unwinds or interrupts them |
//! | `part` | on every core: notes where in a segment the thread or the selection can change |
//! | `walk` | decodes, and puts each thread's moves in order |
//! | `threads` | gives them to that thread's stack |
//! | [`Profile`] | adds stacks up into a tree, in memory that follows the size of the code |
//! | [`Timeline`] | gives each call with its start and end, as it is decoded |

mod callers;
mod folded;
mod memo;
mod part;
mod perfetto;
mod profile;
mod routines;
mod stack;
mod threads;
mod timeline;
mod tracker;
mod tree;
mod unwind_table;
mod walk;

use std::ops::{AddAssign, Sub};

use crate::lock;
pub(crate) use callers::{Callers, Chains};
pub use folded::write_folded;
pub use perfetto::write_perfetto;
pub use profile::{FunctionCost, PathCost, Profile};
pub use routines::{Routine, RoutineId, Routines};
pub use threads::Track;
pub use timeline::{Axis, Call, Mark, Pruning, Replayed, Subject, Timeline};
pub use walk::Scope;

/// What some execution took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Instructions that ran.
    pub instructions: u64,
    /// Cycles, if they were traced. Each count goes to the function in which it was reported.
    pub cycles: u64,
}

impl AddAssign for Cost {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.cycles += other.cycles;
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            instructions: self.instructions - other.instructions,
            cycles: self.cycles - other.cycles,
        }
    }
}
