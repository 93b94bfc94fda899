//! Numbers the steps of a track, so that tallies and sinks can keep dense tables of them.

use super::Pattern;
use super::cache::{Graph, Node};

/// A stride or a single edge. Numbers go up by one as steps are first taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Step(pub u32);

impl Step {
    /// It has no blocks.
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a step starts, its packet's atoms, and those of them that it leaves.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub node: Node,
    pub pattern: Pattern,
    pub rest: Pattern,
}

pub(super) struct Steps {
    starts: Vec<Start>,
    /// Those of each node's N edge and E edge.
    of_edges: Vec<[Step; 2]>,
}

impl Default for Steps {
    fn default() -> Self {
        let none = Start { node: Node::NONE, pattern: Pattern::EMPTY, rest: Pattern::EMPTY };
        Self { starts: vec![none], of_edges: Vec::new() }
    }
}

impl Steps {
    /// What [`Self::add`] will give next.
    pub fn next(&self) -> Step {
        Step(self.starts.len() as u32)
    }

    pub fn add(&mut self, start: Start) -> Step {
        let step = self.next();
        self.starts.push(start);
        step
    }

    pub fn start(&self, step: Step) -> Start {
        self.starts[step.index()]
    }

    #[inline(always)]
    pub fn of_edge(&mut self, node: Node, taken: bool) -> Step {
        match self.of_edges.get(node.index()).map(|steps| steps[usize::from(taken)]) {
            None | Some(Step::NONE) => self.add_edge(node, taken),
            Some(step) => step,
        }
    }

    #[cold]
    fn add_edge(&mut self, node: Node, taken: bool) -> Step {
        let step = self.add(Start { node, pattern: Pattern::single(taken), rest: Pattern::EMPTY });
        self.of_edges.resize(self.of_edges.len().max(node.index() + 1), [Step::NONE; 2]);
        self.of_edges[node.index()][usize::from(taken)] = step;
        step
    }
}

impl Graph {
    /// The blocks of `step`, each with its atom.
    pub fn walk(&self, step: Step) -> impl Iterator<Item = (Node, bool)> {
        let Start { node: mut next, pattern, rest } = self.steps.start(step);
        let (mut atoms, left) = (pattern.atoms(), rest.atoms());
        std::iter::from_fn(move || {
            let (taken, rest) = atoms.split_first().filter(|_| atoms != left)?;
            let node = next;
            (next, atoms) = (self.edge(node, taken).next, rest);
            Some((node, taken))
        })
    }
}
