//! Stretches: steps of a track that a sink can know again, and so work out only once.

use std::any::Any;

use super::cache::Graph;
use super::step::Step;
use crate::{Context, Range};

/// What sinks have worked out about the stretches of one cache. The cache keeps it, and drops it
/// when their numbers become void.
pub type Notes = Option<Box<dyn Any + Send + Sync>>;

/// Consecutive ranges, for sinks that [take stretches](crate::Sink::takes_stretches).
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub(super) graph: &'a Graph,
    pub(super) step: Step,
}

impl Stretch<'_> {
    /// For as long as the [`Notes`] last, the same number means the same ranges. A cache counts
    /// up from one as it meets stretches, so numbers can index a table.
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.step.0
    }

    /// The stretches from number `first` through this one. Number zero has no ranges.
    pub fn since(self, first: u32) -> impl Iterator<Item = Self> {
        (first..=self.number()).map(move |number| Self { step: Step(number), ..self })
    }

    /// A column and a row that mean the same ranges, as a [number](Self::number) does.
    pub fn key(self) -> (usize, usize) {
        let start = self.graph.steps.start(self.step);
        (start.pattern.0.into(), start.node.index())
    }

    /// Its ranges, in order. All contexts share a stretch, so they have the default.
    pub fn ranges(self) -> impl Iterator<Item = Range> {
        let Self { graph, step } = self;
        graph.walk(step).map(move |(node, taken)| {
            let outcome = graph.edge(node, taken).outcome;
            graph.blocks[node.index()].range(outcome, Context::default())
        })
    }
}
