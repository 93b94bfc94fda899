//! Random programs, whose branches follow no convention.

use std::fs;

use cstrace::analysis::ordered::Filter;
use cstrace::analysis::stacks::{Mark, Profile, Pruning, Scope, Timeline};
use cstrace::encode::containers::elf::Elf;
use cstrace::encode::containers::save;
use cstrace::encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace::encode::etm4::{self, Config};
use cstrace::encode::frames;
use cstrace::encode::program::{Execution, Options};
use cstrace::{Capture, Check, DecodeOptions, Error, OpenOptions};
use tempfile::TempDir;

/// The code is cut into functions at arbitrary places, with some left nameless.
pub fn random_capture(seed: u64) -> (TempDir, Capture) {
    let options = Options::random(seed);
    let (execution, config) = (Execution::random(seed, &options), Config::random(seed, &options));
    let bytes =
        frames::format(config.trace_id, &etm4::encode(&config, &execution.steps, Some(seed)));
    let folder = tempfile::tempdir().unwrap();
    let mut open = OpenOptions::default();
    for (number, image) in execution.images.iter().enumerate().filter(|_| !seed.is_multiple_of(4)) {
        let starts = (image.address..image.address + image.bytes.len() as u64).step_by(48);
        let symbols = starts
            .filter(|start| start % 5 != 0)
            .map(|start| (format!("f{start:x}"), start..start + 48));
        let elf = Elf { symbols: symbols.collect(), ..Elf::new(image.address, &image.bytes) };
        let path = folder.path().join(format!("{number}.elf"));
        fs::write(&path, elf.finish()).unwrap();
        open.elfs.push(path.to_str().unwrap().parse().unwrap());
    }
    let dumps = execution.images.iter().map(|image| Dump::new(image.address, image.bytes.clone()));
    let cores = vec![Core::etm4(&config, dumps)];
    save(folder.path(), &snapshot::files(&[Buffer { format: Format::Coresight, bytes, cores }]))
        .unwrap();
    let capture = Capture::open(folder.path(), &open).unwrap();
    (folder, capture)
}

#[test]
fn a_profile_holds_every_instruction_however_the_work_is_split() {
    for seed in 0..60 {
        let (_folder, capture) = random_capture(seed);
        let profile = |threads, segment_bytes| {
            let options = DecodeOptions { threads, segment_bytes, ..DecodeOptions::default() };
            Profile::run(&Scope::new(&capture, options, Filter::default())).unwrap()
        };
        let whole = profile(1, 1 << 20);
        let totals = Check::run(&capture, &DecodeOptions::default()).unwrap().totals;
        assert_eq!(
            (whole.total.instructions, whole.total.cycles),
            (totals.instructions, totals.cycles),
            "seed {seed}"
        );
        assert!(whole.functions.iter().all(|it| {
            (it.own.instructions..=totals.instructions).contains(&it.inclusive.instructions)
        }));
        let other = profile(3, 97);
        assert!((other.functions, other.paths) == (whole.functions, whole.paths), "seed {seed}");
    }
}

#[test]
fn a_timeline_nests_and_never_runs_backwards() {
    for seed in 0..60 {
        let (_folder, capture) = random_capture(seed);
        let timeline =
            Timeline::new(Scope::new(&capture, DecodeOptions::default(), Filter::default()), false)
                .unwrap();
        let pruning = Pruning { shortest: seed % 3 * 10, ..Pruning::default() };
        let (mut tracks, mut instructions) = (vec![(0, Vec::new()); timeline.tracks().len()], 0);
        let check = |mark| {
            let (Mark::Begin(call) | Mark::End { call, .. }) = mark;
            let (now, open) = &mut tracks[call.track];
            if !matches!(mark, Mark::End { is_leaf: false, .. }) {
                assert!(call.start >= *now && call.depth == open.len(), "seed {seed}");
                *now = call.start;
                open.push(call);
            }
            if let Mark::End { end, cost, .. } = mark {
                assert!(end >= *now && open.pop() == Some(call), "seed {seed}");
                *now = end;
                instructions += if open.is_empty() { cost.instructions } else { 0 };
            }
            Ok::<_, Error>(())
        };
        timeline.replay(&pruning, check).unwrap();
        assert!(tracks.iter().all(|(_, open)| open.is_empty()), "seed {seed}");
        assert!(
            pruning.shortest != 0 || instructions == timeline.total().instructions,
            "seed {seed}"
        );
    }
}
