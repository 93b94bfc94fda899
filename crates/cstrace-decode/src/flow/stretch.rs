//! Stretches: steps of a track that a sink can know again, and so work out only once.

use std::any::Any;

use super::Pattern;
use super::cache::{Graph, Node};
use super::tally::Step;
use crate::{Context, Range};

/// What sinks have worked out about the stretches of one cache. The cache keeps it, and drops it
/// when their keys become void.
pub type Notes = Option<Box<dyn Any + Send + Sync>>;

/// Consecutive ranges, for sinks that [take stretches](crate::Sink::takes_stretches).
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub(super) graph: &'a Graph,
    pub(super) node: Node,
    pub(super) pattern: Pattern,
}

impl Stretch<'_> {
    /// A column and a row, both small enough to index a table. For as long as the [`Notes`] last,
    /// the same key means the same ranges.
    #[inline(always)]
    pub fn key(self) -> (usize, usize) {
        (self.pattern.0.into(), self.node.index())
    }

    /// Its ranges, in order. All contexts share a stretch, so they have the default.
    pub fn ranges(self) -> impl Iterator<Item = Range> {
        let Self { graph, node, pattern } = self;
        graph.walk(Step::new(node, pattern)).map(move |(node, taken)| {
            let outcome = graph.edge(node, taken).outcome;
            graph.blocks[node.index()].range(outcome, Context::default())
        })
    }
}
