//! What each function and each path of calls cost.

use std::sync::Mutex;

use cstrace_capture::Error;
use rustc_hash::FxHashMap;

use super::routines::{Routine, RoutineId, Routines};
use super::threads::{Client, Track};
use super::tree::{Grower, Node, Room, Tree};
use super::walk::{Detail, Scope};
use super::{Cost, lock};
use crate::Loss;
use crate::counts::{Counted, Counter};

/// The cost of every function and of every path of calls.
///
/// Recursion is folded: `a b a b` counts as `a b`. No function's cost changes by that.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Everything that a frame stood for, by falling instructions of its own.
    pub functions: Vec<FunctionCost>,
    /// The tree of calls, each path before those that go on from it. Callees are in order of name.
    pub paths: Vec<PathCost>,
    /// The cost of everything.
    pub total: Cost,
    /// The part of that whose callers the tree had no room for. It is under [`Routine::Cut`], and
    /// missing from those callers' inclusive costs.
    pub cut: Cost,
    /// Every loss, the largest first.
    pub losses: Vec<Loss>,
}

/// The cost of a function, whatever called it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionCost {
    /// Which it is.
    pub routine: Routine,
    /// What to call it. This is text from a file: see [`printable`](crate::printable).
    pub name: String,
    /// What ran in it.
    pub own: Cost,
    /// What ran while it was on the stack.
    pub inclusive: Cost,
    /// How often it was seen to be called, tail calls included.
    pub calls: u64,
}

/// The cost of a function when one path of calls led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathCost {
    /// Its position in [`Profile::functions`].
    pub function: usize,
    /// How many callers the path has.
    pub depth: usize,
    /// What ran in it.
    pub own: Cost,
    /// What ran in it and in the paths that go on from it.
    pub inclusive: Cost,
    /// How often it was called.
    pub calls: u64,
}

struct Profiler<'a, 't, 'r> {
    routines: &'t Routines<'a>,
    room: &'r Room,
    finished: &'t Mutex<Tree<'r>>,
    /// The thread name of each stack.
    names: Vec<Option<&'a str>>,
}

impl<'a, 't, 'r> Client<'a> for Profiler<'a, 't, 'r> {
    type Observer = Grower<'t, 'r>;
    type Error = Error;

    fn new_observer(&mut self) -> Self::Observer {
        self.names.push(None);
        Grower::new(self.room, self.finished)
    }

    fn before(
        &mut self,
        stack: usize,
        grower: &mut Self::Observer,
        track: Track<'a>,
        is_selected: bool,
    ) {
        grower.is_selected = is_selected;
        let name = track.thread.and_then(|thread| thread.comm);
        if std::mem::replace(&mut self.names[stack], name) != name {
            grower.thread = name.map(|name| self.routines.id(Routine::Thread(name.into())));
        }
    }
}

impl Profile {
    /// Decodes the capture.
    pub fn run(scope: &Scope<'_>) -> Result<Self, Error> {
        Self::grow(scope, |profiler| scope.walk(profiler, Detail::Threads))
    }

    /// [`Self::run`], range by range on one thread. It is there to check the fast way against.
    #[doc(hidden)]
    pub fn run_slowly(scope: &Scope<'_>) -> Result<Self, Error> {
        Self::grow(scope, |profiler| scope.walk(profiler, Detail::Time))
    }

    /// [`Self::run`], which counts blocks, but no edges, in the same pass.
    pub(crate) fn run_counting(scope: &Scope<'_>) -> Result<(Self, Counted), Error> {
        let sifter = scope.sifter()?;
        let counter = Counter::new(scope.capture(), &sifter.criteria);
        let profile =
            Self::grow(scope, |profiler| scope.walk_counting(profiler, &sifter, &counter))?;
        Ok((profile, counter.finish(Vec::new())))
    }

    fn grow<'a>(
        scope: &Scope<'a>,
        walk: impl FnOnce(&mut Profiler<'a, '_, '_>) -> Result<Vec<Loss>, Error>,
    ) -> Result<Self, Error> {
        let routines = &*scope.routines;
        let cut = routines.id(Routine::Cut);
        let (growing, settled) = (Room::new(cut), Room::new(cut));
        let finished = Mutex::new(Tree::new(&settled));
        let mut profiler =
            Profiler { routines, room: &growing, finished: &finished, names: Vec::new() };
        let losses = walk(&mut profiler)?;
        let nodes = &lock(&finished).nodes;
        Ok(Self { losses, ..Self::of_nodes(nodes, routines) })
    }

    /// A profile with no callers.
    pub fn flat(
        costs: impl IntoIterator<Item = (RoutineId, Cost)>,
        routines: &Routines<'_>,
    ) -> Self {
        let node = |(routine, own)| Node { routine, own, is_outermost: true, ..Node::default() };
        let nodes: Vec<_> =
            [Node::default()].into_iter().chain(costs.into_iter().map(node)).collect();
        Self::of_nodes(&nodes, routines)
    }

    /// The first node is the root, and each comes after its parent.
    fn of_nodes(nodes: &[Node], routines: &Routines<'_>) -> Self {
        let mut inclusive: Vec<_> = nodes.iter().map(|node| node.own).collect();
        let mut is_kept: Vec<_> =
            nodes.iter().map(|node| node.calls != 0 || node.own != Cost::default()).collect();
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            let cost = inclusive[index];
            inclusive[node.parent as usize] += cost;
            is_kept[node.parent as usize] |= is_kept[index];
        }
        let mut kept: Vec<_> = (1..nodes.len()).filter(|&index| is_kept[index]).collect();

        let mut sums = FxHashMap::<RoutineId, FunctionCost>::default();
        for &index in &kept {
            let Node { routine: id, own, calls, is_outermost, .. } = nodes[index];
            let sum = sums.entry(id).or_insert_with(|| {
                let (routine, name, zero) = (routines.get(id), routines.name(id), Cost::default());
                FunctionCost { routine, name, own: zero, inclusive: zero, calls: 0 }
            });
            sum.own += own;
            sum.inclusive += if is_outermost { inclusive[index] } else { Cost::default() };
            sum.calls += calls;
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        let positions = |sums: &[(RoutineId, FunctionCost)]| -> FxHashMap<_, _> {
            sums.iter().enumerate().map(|(position, (id, _))| (*id, position)).collect()
        };
        sums.sort_by(|(_, a), (_, b)| {
            (&a.name, a.routine.order()).cmp(&(&b.name, b.routine.order()))
        });
        let by_name = positions(&sums);
        sums.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.own.instructions));
        let by_cost = positions(&sums);

        kept.sort_by_cached_key(|&index| (nodes[index].parent, by_name[&nodes[index].routine]));
        let mut children = vec![0..0; nodes.len()];
        let mut from = 0;
        for family in kept.chunk_by(|&a, &b| nodes[a].parent == nodes[b].parent) {
            children[nodes[family[0]].parent as usize] = from..from + family.len();
            from += family.len();
        }
        let (mut paths, mut open) = (Vec::with_capacity(kept.len()), vec![children[0].clone()]);
        while let Some(siblings) = open.last_mut() {
            let Some(index) = siblings.next().map(|position| kept[position]) else {
                open.pop();
                continue;
            };
            let Node { routine, own, calls, .. } = nodes[index];
            let (function, depth) = (by_cost[&routine], open.len() - 1);
            paths.push(PathCost { function, depth, own, inclusive: inclusive[index], calls });
            open.push(children[index].clone());
        }
        let functions: Vec<_> = sums.into_iter().map(|(_, sum)| sum).collect();
        let cut = functions.iter().find(|function| function.routine == Routine::Cut);
        let cut = cut.map(|cut| cut.inclusive).unwrap_or_default();
        Self { functions, paths, total: inclusive[0], cut, losses: Vec::new() }
    }
}
