//! Counts of random programs are those of what ran, however they are decoded and merged.

use std::collections::BTreeMap;

use cstrace::analysis::counts::{Counted, Counts, EdgeKind};
use cstrace::analysis::ordered::Filter;
use cstrace::{Capture, DecodeOptions, OpenOptions};
use cstrace_encode::containers::save;
use cstrace_encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace_encode::etm4::{self, Config};
use cstrace_encode::program::{Execution, Options, Truth};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

/// A random run as a snapshot.
pub struct Case {
    pub run: Execution,
    pub folder: TempDir,
}

impl Case {
    pub fn new(seed: u64, options: Options, damage: &[(Index, u8)]) -> Self {
        let options = Options { processes: 1, instructions: 20_000, ..options };
        let run = Execution::random(seed, &options);
        let mut config = Config::random(seed, &options);
        if !seed.is_multiple_of(4) {
            // Only a core that does not speculate gets the fastest path.
            (config.max_speculation, config.commits_in_cycle_counts) = (0, false);
        }
        let mut bytes = etm4::encode(&config, &run.steps, Some(seed));
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let dumps = run.images.iter().map(|image| Dump::new(image.address, image.bytes.clone()));
        let buffer =
            Buffer { format: Format::SourceData, bytes, cores: vec![Core::etm4(&config, dumps)] };
        let folder = tempfile::tempdir().unwrap();
        save(folder.path(), &snapshot::files(&[buffer])).unwrap();
        Self { run, folder }
    }

    fn open(&self) -> Capture {
        Capture::open(self.folder.path(), &OpenOptions::default()).unwrap()
    }

    pub fn count(&self, threads: usize, segment_bytes: usize, filter: &Filter) -> Counted {
        let options = DecodeOptions { threads, segment_bytes, ..DecodeOptions::default() };
        Counted::run(&self.open(), &options, filter).unwrap()
    }

    fn counts(&self) -> Counts {
        self.count(1, usize::MAX, &Filter::default()).counts
    }
}

/// By address: each block's runs and times taken, and each edge's count.
#[derive(Debug, Default, PartialEq)]
struct Sums {
    blocks: BTreeMap<(u64, u64), (u64, u64)>,
    /// By the end of the branch, and the target.
    branches: BTreeMap<(u64, u64), u64>,
    exceptions: BTreeMap<(u64, Option<u64>), u64>,
}

fn ran(run: &Execution) -> Sums {
    let mut sums = Sums::default();
    let flow = run.truth.iter().filter(|it| !matches!(it, Truth::Timestamp(_) | Truth::Event(_)));
    let flow: Vec<_> = flow.collect();
    for (index, truth) in flow.iter().enumerate() {
        let next = flow.get(index + 1).and_then(|next| match next {
            Truth::Range(range) => Some(range.start),
            Truth::Exception { return_address, .. } => *return_address,
            _ => None,
        });
        match truth {
            Truth::Range(range) => {
                let (runs, taken) = sums.blocks.entry((range.start, range.end)).or_default();
                (*runs, *taken) = (*runs + 1, *taken + u64::from(range.taken_branch));
                if let (true, Some(target)) = (range.taken_branch, next) {
                    *sums.branches.entry((range.end, target)).or_default() += 1;
                }
            }
            Truth::Exception { return_address: Some(from), .. } => {
                *sums.exceptions.entry((*from, next)).or_default() += 1;
            }
            _ => {}
        }
    }
    sums
}

fn counted(case: &Case, counted: &Counted) -> Sums {
    let capture = case.open();
    let base = |id| {
        let bytes = capture.image(counted.files[id]).bytes().unwrap();
        case.run.images.iter().find(|image| image.bytes == bytes).unwrap().address
    };
    let mut sums = Sums::default();
    for (id, binary) in counted.counts.binaries() {
        let here = base(id);
        for block in &binary.blocks {
            let sum = sums.blocks.entry((here + block.start, here + block.end)).or_default();
            *sum = (sum.0 + block.runs, sum.1 + block.taken);
        }
        for edge in &binary.edges {
            let to = edge.to.as_ref().map(|to| base(&to.binary) + to.offset);
            *if edge.kind == EdgeKind::Exception {
                sums.exceptions.entry((here + edge.from, to)).or_default()
            } else {
                let block = binary.blocks.iter().find(|block| block.last == edge.from).unwrap();
                sums.branches.entry((here + block.end, to.unwrap())).or_default()
            } += edge.count;
        }
    }
    sums
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn counts_are_those_of_what_ran(seed: u64, threads in 1..5usize, segment_bytes in 100..9000usize) {
        let case = Case::new(seed, Options { q_elements: false, ..Options::random(seed) }, &[]);
        let got = counted(&case, &case.count(threads, segment_bytes, &Filter::default()));
        let expected = ran(&case.run);
        prop_assert_eq!(got.blocks, expected.blocks);
        prop_assert_eq!(got.branches, expected.branches);
        prop_assert_eq!(got.exceptions, expected.exceptions);
    }

    /// Short segments and damage make workers guess wrongly. A filter takes range after range.
    #[test]
    fn tallies_on_many_threads_equal_ranges_on_one(
        seed: u64,
        threads in 2..8usize,
        segment_bytes in 100..4000usize,
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 0..4),
    ) {
        let case = Case::new(seed, Options::random(seed), &damage);
        let every_cpu = Filter { cpus: vec![0..=u32::MAX], ..Filter::default() };
        let tallied = case.count(threads, segment_bytes, &Filter::default());
        let ranges = case.count(1, usize::MAX, &every_cpu);
        prop_assert_eq!(tallied, ranges);
    }
}

#[test]
fn merging_adds_up_in_any_order_and_survives_serialising() {
    let [a, b] = [1, 2].map(|seed| Case::new(seed, Options::random(seed), &[]).counts());
    let sum = |parts: [&Counts; 3]| {
        let mut sum = Counts::default();
        parts.into_iter().for_each(|part| sum.merge(part.clone()));
        sum
    };
    let all = sum([&a, &a, &b]);
    assert_eq!(all, sum([&a, &b, &a]));
    assert_eq!(all, sum([&b, &a, &a]));
    assert_eq!(all.instructions(), 2 * a.instructions() + b.instructions());
    // Both snapshots give their dumps the same names.
    assert_eq!(all.binaries().len(), a.binaries().len() + b.binaries().len());
    let text = serde_json::to_string(&all).unwrap();
    assert_eq!(serde_json::from_str::<Counts>(&text).unwrap(), all);
}
