//! The fast ways, which take whole runs on many threads, against going range by range on one.

use std::collections::BTreeMap;
use std::fs;

use cstrace::analysis::Totals;
use cstrace::analysis::counts::Counted;
use cstrace::analysis::ordered::{Filter, Order, Ordered, TimeWindow};
use cstrace::analysis::report::Report;
use cstrace::analysis::stacks::{Profile, Scope};
use cstrace::encode::containers::perf::{Attribution, Sinks, System, TraceIds};
use cstrace::encode::containers::save;
use cstrace::encode::etm4::Config;
use cstrace::{Capture, Check, DecodeOptions, Error, Event, OpenOptions, Sink};
use tempfile::TempDir;

use crate::properties::random_capture;
use crate::story::Story;

/// Threads and segment sizes.
const SPLITS: [(usize, usize); 3] = [(1, 1 << 20), (3, 97), (2, 1500)];

/// Threads move to another CPU at every turn, so the order recorded is not theirs.
fn random_system(seed: u32) -> (TempDir, Capture) {
    let pick = |salt: u32, choices: u32| (seed.wrapping_mul(2_654_435_761) >> salt) % choices;
    let attributions = [Attribution::ContextId, Attribution::Switches, Attribution::Vmid];
    record(System {
        cpus: 3 + pick(3, 2),
        threads: 4 + pick(7, 3),
        drains: 1 + pick(11, 3),
        turns: 2 + pick(15, 6),
        ranges: [40, 900][pick(19, 2) as usize],
        sinks: [Sinks::Shared(4), Sinks::Shared(1), Sinks::Trbe, Sinks::Mixed][seed as usize % 4],
        ids: TraceIds::PerSink,
        attribution: attributions[seed as usize % 3],
        version: 2,
        exec: pick(23, 2) == 0,
        ..System::SMALL
    })
}

fn record(system: System) -> (TempDir, Capture) {
    let (recording, folder) = (system.record(), tempfile::tempdir().unwrap());
    save(folder.path(), &recording.files).unwrap();
    let path = folder.path().join("perf.data");
    fs::write(&path, recording.data.finish()).unwrap();
    let open = OpenOptions { symfs: Some(folder.path().into()), ..OpenOptions::default() };
    (folder, Capture::open(path, &open).unwrap())
}

/// No filter, and one of each kind that selects something of `capture`.
fn filters(capture: &Capture, seed: usize) -> Vec<Filter> {
    let (none, mut ranges) = (Filter::default(), Vec::new());
    let ordered = Ordered::new(capture, &DecodeOptions::default(), &none, Order::Time).unwrap();
    let listed = ordered.run(|slice| {
        for entry in slice.entries() {
            if let Event::Range(range) = entry.event {
                ranges.push((slice.origin, entry.time, range));
            }
        }
        Ok::<_, Error>(())
    });
    listed.unwrap();
    let Some(&(origin, start, range)) = ranges.get(ranges.len() * (seed % 5) / 7) else {
        return vec![none];
    };
    let end = ranges[ranges.len() * (seed % 5 + 2) / 7].1;
    let time = (start != 0).then_some(TimeWindow(start..=end));
    let file = range.image.map(|image| capture.locate(image, range.start).0);
    let files = Vec::from_iter(file.map(|file| capture.image(file).name().to_owned()));
    let mut filters = vec![
        Filter { cpus: Vec::from_iter(origin.cpu.map(|cpu| cpu..=cpu + 1)), ..none.clone() },
        Filter { tids: Vec::from_iter(origin.thread.map(|it| it.tid)), ..none.clone() },
        Filter { files: files.clone(), ..none.clone() },
        Filter { time: time.clone(), ..none.clone() },
        Filter { pids: Vec::from_iter(origin.thread.and_then(|it| it.pid)), time, files, ..none },
    ];
    filters.retain(|filter| !filter.is_empty());
    filters.push(Filter::default());
    filters
}

fn compare(capture: &Capture, filter: &Filter, case: &str) {
    let scope = |options| Scope::new(capture, options, filter.clone());
    let slow = Profile::run_slowly(&scope(DecodeOptions::default())).unwrap();
    let (mut totals, mut runs) = (Totals::default(), BTreeMap::<_, u64>::new());
    let ordered = Ordered::new(capture, &DecodeOptions::default(), filter, Order::Time).unwrap();
    let listed = ordered.run(|slice| {
        for entry in slice.entries() {
            totals.event(entry.offset, entry.event);
            if let Event::Range(range) = entry.event {
                let (file, start) = capture.locate(range.image.unwrap(), range.start);
                *runs.entry((capture.image(file).name(), start)).or_default() += 1;
            }
        }
        Ok::<_, Error>(())
    });
    listed.unwrap();
    let runs_by_start = |runs: Vec<(u64, u64)>| {
        let mut sums = BTreeMap::<u64, u64>::new();
        runs.into_iter().for_each(|(start, runs)| *sums.entry(start).or_default() += runs);
        sums
    };
    let runs = runs_by_start(runs.into_iter().map(|((_, start), runs)| (start, runs)).collect());
    let sizes = |profile: &Profile| -> BTreeMap<_, _> {
        let losses = profile.losses.iter();
        losses.map(|it| ((it.cause, it.file.clone()), (it.count, it.bytes))).collect()
    };

    let mut first = None;
    for (threads, segment_bytes) in SPLITS {
        let case = format!("{case}, {filter:?}, {threads} threads");
        let options = DecodeOptions { threads, segment_bytes, ..DecodeOptions::default() };
        let report = Report::run(scope(options)).unwrap();
        for fast in [&report.profile, &Profile::run(&scope(options)).unwrap()] {
            assert_eq!(fast.total, slow.total, "{case}");
            assert!(fast.functions == slow.functions && fast.paths == slow.paths, "{case}");
            assert_eq!(sizes(fast), sizes(&slow), "{case}");
        }
        assert_eq!(
            Check::run_filtered(capture, &options, filter).unwrap().totals,
            totals,
            "{case}"
        );

        let counted = Counted::run(capture, &options, filter).unwrap();
        let binaries = || counted.counts.binaries().values();
        let blocks = binaries().flat_map(|binary| &binary.blocks);
        assert!(runs_by_start(blocks.map(|it| (it.start, it.runs)).collect()) == runs, "{case}");
        let branches = report.branches(usize::MAX);
        let taken = binaries().flat_map(|binary| binary.branches()).map(|branch| branch.taken);
        assert_eq!(branches.iter().map(|it| it.taken).sum::<u64>(), taken.sum::<u64>(), "{case}");
        let results = (counted, branches, report.profile.losses);
        assert!(*first.get_or_insert_with(|| results.clone()) == results, "{case}");
    }
}

fn compare_story(story: &Story, case: &str) {
    let elfs = vec![story.0.path().join("program").to_str().unwrap().parse().unwrap()];
    let open = OpenOptions { elfs, ..OpenOptions::default() };
    let capture = Capture::open(story.0.path().join("trace"), &open).unwrap();
    compare(&capture, &Filter::default(), case);
}

#[test]
fn long_series_of_calls_with_odd_moves_and_many_cycles_among_them() {
    for seed in 0..8u32 {
        let (mut stack, mut story) = (vec!["main"], String::new());
        for step in 0..6000u32 {
            let noise = (step ^ step >> 3 ^ seed << 20).wrapping_mul(2_654_435_761) >> 12;
            let (function, top) = (["f", "g", "h", "k"][noise as usize % 4], stack.len() - 1);
            story += &match noise / 4 % 200 {
                0 if top > 2 => {
                    stack.truncate(top - 1);
                    format!("~{}.pad ", stack[top - 2])
                }
                1..=30 if seed % 2 == 0 => format!("c={} ", noise | 1),
                1..=40 => {
                    stack[top] = function;
                    format!("~{function} ")
                }
                41..=120 if top > 0 => {
                    stack.pop();
                    format!("<{} ", stack[top - 1])
                }
                _ => {
                    stack.push(function);
                    format!(">{function} ")
                }
            };
        }
        compare_story(&Story::new(&story), &format!("seed {seed}"));
    }
}

#[test]
fn a_stack_that_only_grows_is_forgotten_at_the_same_call() {
    compare_story(&Story::new(&">f >g <f >h ".repeat(34_000)), "runaway");
}

#[test]
fn threads_that_move_between_cpus_keep_their_stacks() {
    for seed in 0..12 {
        let (_folder, capture) = random_system(seed);
        for filter in filters(&capture, seed as usize) {
            compare(&capture, &filter, &format!("seed {seed}"));
        }
    }
}

#[test]
fn a_window_far_into_long_streams_is_exact() {
    let system =
        System { cpus: 2, drains: 1, turns: 60, ranges: 4000, version: 2, ..System::SMALL };
    let (_folder, capture) = record(system);
    let timed = filters(&capture, 4).into_iter().find(|filter| filter.time.is_some());
    compare(&capture, &timed.unwrap(), "long streams");
}

#[test]
fn random_programs_give_the_same_answers_under_every_filter() {
    let mut timed = 0;
    for seed in 0..40 {
        let (_folder, capture) = random_capture(seed);
        for filter in filters(&capture, seed as usize) {
            compare(&capture, &filter, &format!("seed {seed}"));
            timed += usize::from(filter.time.is_some());
        }
    }
    assert!(timed >= 5);
}

#[test]
fn a_thread_that_comes_back_to_its_cpu_has_been_elsewhere_meanwhile() {
    let stories = [
        "@1 on:main t=10 >f >g ~g.pad t=20 off on:h.pad t=50 <f <main >k ~k.pad t=60",
        "@1 on:g.pad t=30 <f >h ~h.pad t=40 off @2 on:s t=45 >t ~t.pad t=70",
    ];
    let story = Story::on(Config::ETM4, &stories, str::to_owned);
    compare_story(&story, "story");
    let (folded, _) = story.run("export --to folded -o -");
    assert!(folded.contains("main;f;h ") && folded.contains("main;k "), "{folded}");
}
