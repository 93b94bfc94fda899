//! Adds stacks up into a tree whose size follows the code, not the trace.

use std::mem::replace;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::memo::Memo;
use super::routines::RoutineId;
use super::stack::{Change, Observer};
use super::tracker::{Activation, Nest};
use super::{Cost, lock};
use crate::push::push_in_place;

/// The longest path from the root, after recursion is folded.
const DEEPEST_PATH: usize = 512;

/// The most edges in the finished tree, and again in all that are still growing.
const MOST_EDGES: usize = 1 << 20;

/// The most nodes in a draft, and in all of them.
const LARGEST_DRAFT: usize = 1 << 12;
const MOST_DRAFTED: usize = 1 << 20;

/// A routine, as reached by one path of calls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Node {
    pub routine: RoutineId,
    pub parent: u32,
    /// Whether no ancestor has the same routine.
    pub is_outermost: bool,
    pub own: Cost,
    pub calls: u64,
}

impl Node {
    #[inline(always)]
    fn add(&mut self, activation: &Activation) {
        self.own += activation.own.into();
        self.calls += u64::from(activation.is_call);
    }
}

/// A node and a callee in one word, which hashes with one multiplication.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call(u64);

impl Call {
    #[inline(always)]
    fn new(caller: u32, routine: RoutineId) -> Self {
        Self(u64::from(routine.0) << 32 | u64::from(caller))
    }
}

/// The limits that trees share.
pub(super) struct Room {
    /// The routine that stands for callers which did not fit.
    cut: RoutineId,
    edges: AtomicUsize,
    /// How many nodes drafts have room for.
    drafted: AtomicUsize,
}

impl Room {
    pub fn new(cut: RoutineId) -> Self {
        Self { cut, edges: AtomicUsize::new(0), drafted: AtomicUsize::new(0) }
    }
}

pub(super) struct Tree<'a> {
    pub nodes: Vec<Node>,
    /// From a node and a callee to the callee's node, which is an ancestor if recursion was folded.
    edges: Memo<Call, u32>,
    /// For each node, the call that a graft last made next, and where that led. Execution repeats
    /// itself, and these lie in the order that it first took, where a large map misses the cache.
    sequels: Vec<(Call, u32)>,
    /// The root, after every node that was the root before a caller was revealed.
    roots: Vec<u32>,
    room: &'a Room,
}

impl Drop for Tree<'_> {
    fn drop(&mut self) {
        self.room.edges.fetch_sub(self.edges.len(), Relaxed);
    }
}

impl<'a> Tree<'a> {
    pub fn new(room: &'a Room) -> Self {
        Self {
            nodes: vec![Node::default()],
            edges: Memo::default(),
            sequels: Vec::new(),
            roots: vec![0],
            room,
        }
    }

    fn root(&self) -> u32 {
        self.roots[self.roots.len() - 1]
    }

    #[inline(always)]
    fn callee(&mut self, caller: u32, routine: RoutineId) -> u32 {
        match self.edges.get(Call::new(caller, routine)) {
            Some(&node) => node,
            None => self.add_callee(caller, routine),
        }
    }

    /// Adds `activations` from position `at` on, for as long as their nodes are at hand. Puts those
    /// in `twins`, and returns how far it got.
    #[inline(never)]
    fn repeat(&mut self, activations: &[Activation], mut at: usize, twins: &mut [u32]) -> usize {
        let (nodes, edges) = (&mut self.nodes[..], self.edges.recent());
        let twins = &mut twins[..activations.len()];
        while let Some(next) = activations.get(at)
            && let Some(&node) = edges(Call::new(twins[usize::from(next.caller)], next.routine))
        {
            twins[at] = node;
            nodes[node as usize].add(next);
            at += 1;
        }
        at
    }

    /// [`Self::callee`] for the call that comes after one to the node `latest`.
    #[inline(always)]
    fn callee_after(&mut self, latest: u32, caller: u32, routine: RoutineId) -> u32 {
        let call = Call::new(caller, routine);
        match self.sequels.get(latest as usize) {
            Some(&(sequel, node)) if sequel == call => node,
            _ => {
                let Some(&node) = self.edges.get_in_bulk(call) else {
                    return self.add_callee(caller, routine);
                };
                self.sequels.resize(self.nodes.len(), (call, node));
                self.sequels[latest as usize] = (call, node);
                node
            }
        }
    }

    /// A call folds into an ancestor only if that leaves the same set of functions on the path,
    /// so `a b a b` becomes `a b`, and inclusive costs stay exact.
    #[cold]
    fn add_callee(&mut self, caller: u32, routine: RoutineId) -> u32 {
        let (root, cut) = (self.root(), self.room.cut);
        let (mut depth, mut can_fold, mut is_outermost, mut at) = (0, true, true, caller);
        let mut fits = self.room.edges.load(Relaxed) < MOST_EDGES;
        while at != root && fits {
            let node = &self.nodes[at as usize];
            if node.routine == routine && can_fold {
                return self.link(caller, routine, at);
            }
            is_outermost &= node.routine != routine;
            can_fold &= !node.is_outermost;
            (depth, at) = (depth + 1, node.parent);
            fits = depth < DEEPEST_PATH && (node.routine != cut || depth == 1);
        }
        if fits {
            return self.add(caller, routine, is_outermost);
        }
        [cut, routine].into_iter().fold(root, |parent, routine| {
            match self.edges.get(Call::new(parent, routine)) {
                Some(&node) => node,
                None if parent != root && routine == cut => parent,
                None => self.add(parent, routine, true),
            }
        })
    }

    fn add(&mut self, parent: u32, routine: RoutineId, is_outermost: bool) -> u32 {
        self.nodes.push(Node { routine, parent, is_outermost, ..Node::default() });
        self.link(parent, routine, self.nodes.len() as u32 - 1)
    }

    fn link(&mut self, caller: u32, routine: RoutineId, callee: u32) -> u32 {
        self.room.edges.fetch_add(1, Relaxed);
        self.edges.insert(Call::new(caller, routine), callee);
        callee
    }

    /// Turns the root into a node for `routine`, under a new root.
    fn reveal(&mut self, routine: RoutineId) -> u32 {
        let (old, new) = (self.root(), self.nodes.len() as u32);
        self.nodes.push(Node::default());
        self.roots.push(new);
        let node = &mut self.nodes[old as usize];
        (node.routine, node.parent, node.is_outermost) = (routine, new, true);
        old
    }

    /// Adds all of `other`, with its root at the node `under`. Gives the node that each went to.
    fn graft(&mut self, under: u32, other: &Tree<'_>) -> Vec<u32> {
        const NONE: u32 = u32::MAX;
        let mut twins = vec![NONE; other.nodes.len()];
        twins[other.root() as usize] = under;
        let mut latest = under;
        // Parents come before their children, but for the roots.
        let roots = other.roots.iter().rev().map(|&root| root as usize);
        for index in roots.chain(0..other.nodes.len()) {
            let node = &other.nodes[index];
            if twins[index] == NONE {
                latest = self.callee_after(latest, twins[node.parent as usize], node.routine);
                twins[index] = latest;
            }
        }
        for (node, &twin) in other.nodes.iter().zip(&twins) {
            let twin = &mut self.nodes[twin as usize];
            twin.own += node.own;
            twin.calls += node.calls;
        }
        twins
    }
}

/// Follows one stack. Its calls stay in a tree of their own while callers can still be revealed.
///
/// That starts as a draft, with a node for every call and no edges. Where stacks are often
/// forgotten, most calls are new to their tree, and a draft spares them a failed look-up.
pub(super) struct Grower<'a, 'r> {
    tree: Tree<'r>,
    /// How many nodes the tree has room for as a draft, or zero if it is none.
    draft: usize,
    /// The node of the innermost frame, and those of its callers.
    node: u32,
    callers: Vec<u32>,
    /// What to put its stacks under.
    pub thread: Option<RoutineId>,
    /// Whether what runs now counts.
    pub is_selected: bool,
    finished: &'a Mutex<Tree<'r>>,
}

impl<'a, 'r> Grower<'a, 'r> {
    pub fn new(room: &'r Room, finished: &'a Mutex<Tree<'r>>) -> Self {
        room.drafted.fetch_add(1, Relaxed);
        Self {
            tree: Tree::new(room),
            draft: 1,
            node: 0,
            callers: Vec::new(),
            thread: None,
            is_selected: true,
            finished,
        }
    }

    #[inline(always)]
    fn enter(&mut self, routine: RoutineId) -> u32 {
        let nodes = &mut self.tree.nodes;
        if self.draft == 0 {
            self.tree.callee(self.node, routine)
        } else if nodes.len() < self.draft {
            push_in_place(nodes, || Node { routine, parent: self.node, ..Node::default() });
            nodes.len() as u32 - 1
        } else {
            self.enter_full_draft(routine)
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_full_draft(&mut self, routine: RoutineId) -> u32 {
        if self.draft < LARGEST_DRAFT && self.tree.room.drafted.load(Relaxed) < MOST_DRAFTED {
            self.set_draft(2 * self.draft);
        } else {
            self.condense();
        }
        self.enter(routine)
    }

    fn set_draft(&mut self, nodes: usize) {
        let change = nodes.wrapping_sub(replace(&mut self.draft, nodes));
        self.tree.room.drafted.fetch_add(change, Relaxed);
    }

    /// Copies the tree, which joins equal calls and folds recursion.
    fn condense(&mut self) {
        let fresh = Tree::new(self.tree.room);
        let long = replace(&mut self.tree, fresh);
        let twins = self.tree.graft(0, &long);
        for node in self.callers.iter_mut().chain([&mut self.node]) {
            *node = twins[*node as usize];
        }
        self.set_draft(0);
    }

    #[inline(never)]
    fn reveal(&mut self, routine: RoutineId) {
        if self.tree.roots.len() == DEEPEST_PATH {
            // These are returns from a deep recursion.
            self.condense();
        }
        self.node = self.tree.reveal(routine);
        self.callers.push(self.tree.root());
        if self.draft == 0 {
            self.tree.link(self.tree.root(), routine, self.node);
        }
    }

    #[inline(never)]
    fn finish(&mut self) {
        let finished = &mut *lock(self.finished);
        let under = self.thread.map_or(0, |thread| finished.callee(0, thread));
        finished.graft(under, &self.tree);
        if self.draft != 0 && self.tree.room.drafted.load(Relaxed) < MOST_DRAFTED {
            let Tree { nodes, roots, .. } = &mut self.tree;
            nodes.truncate(1);
            roots.truncate(1);
            (nodes[0], roots[0]) = Default::default();
        } else {
            self.tree = Tree::new(self.tree.room);
            self.set_draft(1);
        }
        self.node = 0;
    }
}

impl Observer for Grower<'_, '_> {
    const TAKES_NESTS: bool = true;

    fn nest(&mut self, nest: Nest<'_>) {
        self.change(Change::Spend(nest.activations[Nest::BASE].own.into()));
        // The node of each activation goes among the callers, where condensing will find it.
        let (first, mut done) = (self.callers.len() - 1, Nest::BASE + 1);
        self.callers.resize(first + nest.activations.len(), self.node);
        loop {
            if self.draft == 0 && self.is_selected {
                done = self.tree.repeat(nest.activations, done, &mut self.callers[first..]);
            }
            let Some(next) = nest.activations.get(done) else { break };
            self.node = self.callers[first + usize::from(next.caller)];
            let node = self.enter(next.routine);
            if self.is_selected {
                self.tree.nodes[node as usize].add(next);
            }
            self.callers[first + done] = node;
            done += 1;
        }
        for (frame, at) in nest.frames.iter().zip(first + Nest::BASE..) {
            self.callers[at] = self.callers[first + frame.activation];
        }
        self.callers.truncate(first + Nest::BASE + nest.frames.len());
        self.node = self.callers.pop().unwrap_or_default();
    }

    #[inline(always)]
    fn change(&mut self, change: Change) {
        match change {
            Change::Spend(cost) if self.is_selected => {
                self.tree.nodes[self.node as usize].own += cost
            }
            Change::Enter { routine, is_call } => {
                self.callers.push(self.node);
                self.node = self.enter(routine);
                self.tree.nodes[self.node as usize].calls += u64::from(is_call & self.is_selected);
            }
            Change::Leave => self.node = self.callers.pop().unwrap_or_default(),
            Change::Reveal(routine) => self.reveal(routine),
            Change::Forget => self.finish(),
            Change::Spend(_) | Change::Gap(_) | Change::GapEnd => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_are_too_deep_keep_their_own_counts_under_the_cut() {
        let (cut, last) = (RoutineId(0), DEEPEST_PATH as u32 + 10);
        let room = Room::new(cut);
        let mut tree = Tree::new(&room);
        let path: Vec<_> = (1..=last)
            .scan(0, |node, routine| {
                *node = tree.callee(*node, RoutineId(routine));
                Some(*node as usize)
            })
            .collect();
        let is_cut = |node: &&usize| {
            tree.nodes[**node].parent != 0
                && tree.nodes[tree.nodes[**node].parent as usize].routine == cut
        };
        assert_eq!(path.iter().filter(is_cut).count(), 10);
        assert!(path.iter().zip(1..).all(|(&node, id)| tree.nodes[node].routine == RoutineId(id)));
        drop(tree);
        assert_eq!(room.edges.load(Relaxed), 0);
    }
}
