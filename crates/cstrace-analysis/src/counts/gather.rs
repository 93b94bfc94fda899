//! Collects counts by load address, and then sorts them by binary.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::OnceLock;

use cstrace_capture::{Capture, FileId};
use cstrace_decode::isa::{Condition, Isa};
use cstrace_decode::{Outcome, Range, TalliedBlock, Tally};
use rustc_hash::FxHashMap;

use super::links::{Departure, Link, Spot};
use super::{Binary, BinaryId, Block, Counts, Edge, EdgeKind, Place};
use crate::ordered::Criteria;

/// A range, less its context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shape {
    start: Spot,
    size: u32,
    instructions: u32,
    last_size: u8,
    isa: Isa,
    branch: Option<EdgeKind>,
    conditional: bool,
    taken: bool,
}

impl Shape {
    fn of(range: &Range) -> Option<Self> {
        Some(Self {
            start: Spot::start_of(range)?,
            size: range.end.wrapping_sub(range.start) as u32,
            instructions: range.instructions,
            last_size: range.last.size,
            isa: range.isa,
            branch: EdgeKind::of(range.last.class),
            conditional: range.last.condition != Condition::Always,
            taken: range.outcome == Outcome::Taken,
        })
    }

    fn block(self, start: u64, runs: u64, taken: u64) -> Block {
        let Self { instructions, isa, branch, conditional, .. } = self;
        // Code that a kernel patched in where its file has none has the last of all offsets.
        let start = start.min(u64::MAX - u64::from(self.size));
        let end = start + u64::from(self.size);
        let last = end - u64::from(self.last_size);
        Block { start, last, end, instructions, isa, branch, conditional, runs, taken }
    }
}

/// Counts by load address. Sums wrap, since a count can be taken back.
#[derive(Debug, Default)]
pub(super) struct Loaded {
    ranges: FxHashMap<Shape, u64>,
    links: FxHashMap<Link, u64>,
}

impl Loaded {
    pub fn range(&mut self, range: &Range) {
        if let Some(shape) = Shape::of(range) {
            *self.ranges.entry(shape).or_default() += 1;
        }
    }

    pub fn link(&mut self, link: Option<Link>) {
        if let Some(link) = link {
            *self.links.entry(link).or_default() += 1;
        }
    }

    /// Adds `other` so many `times`.
    pub fn add(&mut self, other: Self, times: i64) {
        add(&mut self.ranges, other.ranges, times);
        add(&mut self.links, other.links, times);
    }
}

fn add<K: Eq + Hash>(sums: &mut FxHashMap<K, u64>, more: FxHashMap<K, u64>, times: i64) {
    for (key, count) in more {
        let sum = sums.entry(key).or_default();
        *sum = sum.wrapping_add(count.wrapping_mul(times.cast_unsigned()));
    }
}

/// Turns counts by load address into counts by binary. Threads can share it.
pub(super) struct Sorter<'a> {
    capture: &'a Capture,
    /// Tells which files count.
    criteria: &'a Criteria,
    /// Each file's ID, and a binary with no counts.
    files: Vec<OnceLock<(BinaryId, Binary)>>,
}

/// A binary for each file, unsorted.
type Piles = Vec<Option<Binary>>;

impl<'a> Sorter<'a> {
    pub fn new(capture: &'a Capture, criteria: &'a Criteria) -> Self {
        let files = capture.images().iter().map(|_| OnceLock::new()).collect();
        Self { capture, criteria, files }
    }

    pub fn loaded(&self, loaded: Loaded) -> Counts {
        let mut piles = vec![None; self.files.len()];
        for (shape, runs) in loaded.ranges {
            self.add_block(&mut piles, shape, runs, if shape.taken { runs } else { 0 });
        }
        loaded.links.into_iter().for_each(|(link, count)| self.add_edge(&mut piles, link, count));
        self.sort(piles)
    }

    pub fn tally(&self, tally: Tally) -> Counts {
        let mut piles = vec![None; self.files.len()];
        for &TalliedBlock { range, passed, failed } in &tally.blocks {
            if let Some(shape) = Shape::of(&range) {
                let taken = if shape.taken { passed } else { 0 };
                self.add_block(&mut piles, shape, passed + failed, taken);
            }
        }
        for (from, to, count) in tally.branches {
            let [from, to] = [from, to].map(|block| &tally.blocks[block as usize].range);
            if let (Some(departure), to @ Some(_)) = (Departure::after(from), Spot::start_of(to)) {
                self.add_edge(&mut piles, (departure, to), count);
            }
        }
        self.sort(piles)
    }

    /// A file for each binary that it has seen.
    pub fn into_files(self) -> BTreeMap<BinaryId, FileId> {
        let files = self.files.into_iter().enumerate().rev();
        files.filter_map(|(index, file)| Some((file.into_inner()?.0, FileId(index)))).collect()
    }

    fn add_block(&self, piles: &mut Piles, shape: Shape, runs: u64, taken: u64) {
        if let Some((binary, start)) = self.pile(piles, shape.start) {
            binary.blocks.push(shape.block(start, runs, taken));
        }
    }

    fn add_edge(&self, piles: &mut Piles, (departure, to): Link, count: u64) {
        let to = to.and_then(|to| self.locate(to));
        let to = to.map(|(file, offset)| Place { binary: self.file(file).0.clone(), offset });
        if (to.is_some() || departure.kind == EdgeKind::Exception)
            && let Some((binary, from)) = self.pile(piles, departure.from)
        {
            binary.edges.push(Edge { from, kind: departure.kind, to, count });
        }
    }

    fn pile<'p>(&self, piles: &'p mut Piles, spot: Spot) -> Option<(&'p mut Binary, u64)> {
        let (file, offset) = self.locate(spot)?;
        Some((piles[file.0].get_or_insert_with(|| self.file(file).1.clone()), offset))
    }

    /// The file and offset of `spot`, if that file counts.
    fn locate(&self, spot: Spot) -> Option<(FileId, u64)> {
        let (file, offset) = self.capture.locate(spot.image, spot.address);
        self.criteria.has_file(Some(file)).then_some((file, offset))
    }

    fn file(&self, file: FileId) -> &(BinaryId, Binary) {
        self.files[file.0].get_or_init(|| {
            let image = self.capture.image(file);
            let bytes = image.bytes().unwrap_or_default();
            (BinaryId::of(image), Binary::new(image.name(), image.kind(), bytes))
        })
    }

    fn sort(&self, piles: Piles) -> Counts {
        let mut counts = Counts::default();
        for (index, pile) in piles.into_iter().enumerate() {
            if let Some(mut binary) = pile {
                binary.normalise();
                counts.add(self.file(FileId(index)).0.clone(), binary);
            }
        }
        counts
    }
}
