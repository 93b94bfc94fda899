//! Threads and segments change nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use cstrace_capture::{DecodeOptions, Error};
use cstrace_encode::containers::snapshot::{Buffer, Core, Dump, Format};
use cstrace_encode::etm4::{self, Config};
use cstrace_encode::program::{Execution, Options};
use cstrace_encode::{etm3, frames};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::{Folder, decode};

/// A core that ran a random program, and its trace.
fn core(
    seed: u64,
    trace_id: u8,
    instructions: usize,
    adjust: impl Fn(Config) -> Config,
) -> (Core, Vec<u8>) {
    let options = Options { processes: 1, instructions, ..Options::random(seed) };
    let run = Execution::random(seed, &options);
    let config = adjust(Config { trace_id, ..Config::random(seed, &options) });
    let dumps = run.images.into_iter().map(|image| Dump::new(image.address, image.bytes));
    (Core::etm4(&config, dumps), etm4::encode(&config, &run.steps, Some(seed)))
}

/// The same with an ETMv3, which may trace data, or a PTM.
fn etm3_core(seed: u64, trace_id: u8, instructions: usize, sync_period: usize) -> (Core, Vec<u8>) {
    let data = seed.is_multiple_of(4);
    let options = Options { processes: 1, instructions, data, ..Options::random(seed).for_etm3() };
    let run = Execution::random(seed, &options);
    let sync_period = Some(sync_period);
    let config = etm3::Config { trace_id, sync_period, ..etm3::Config::random(seed, &options) };
    let dumps = run.images.into_iter().map(|image| Dump::new(image.address, image.bytes));
    (Core::etm3(&config, dumps), etm3::encode(&config, &run.steps, Some(seed)))
}

fn on(threads: usize, segment_bytes: usize) -> DecodeOptions {
    DecodeOptions { threads, segment_bytes, ..DecodeOptions::default() }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 120,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn many_threads_give_the_events_of_one(
        seed: u64,
        sources in 1..4u8,
        threads in 2..8usize,
        segment_bytes in 100..4000usize,
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 0..3),
    ) {
        let (cores, streams): (Vec<_>, Vec<_>) =
            (1..=sources).map(|id| match seed ^ u64::from(id) {
                seed if seed % 3 == 0 => etm3_core(seed, id, 10_000, 300),
                seed => core(seed, id, 20_000, |config| config),
            }).unzip();
        let streams: Vec<_> = (1..).zip(streams.iter().map(Vec::as_slice)).collect();
        let mut bytes = frames::interleave(seed, &streams);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let folder = Folder::new(&[Buffer { format: Format::Coresight, bytes, cores }]);
        let capture = folder.open().unwrap();
        let whole = decode(&capture, &on(1, usize::MAX));
        prop_assert!(!damage.is_empty() || whole.0.values().flatten().count() > 1000);
        prop_assert!(decode(&capture, &on(threads, segment_bytes)) == whole);
    }
}

fn long_trace(seed: u64) -> Folder {
    let (core, bytes) = match seed {
        ..12 => core(seed, 1, 300_000, |config| Config { sync_period: Some(1024), ..config }),
        _ => etm3_core(seed, 1, 100_000, 1024),
    };
    Folder::new(&[Buffer { format: Format::SourceData, bytes, cores: vec![core] }])
}

/// A wrong guess costs only time, so only counting the sinks can show one.
#[test]
fn a_worker_that_starts_in_mid_stream_nearly_always_guesses_right() {
    let (made, mut merged) = (AtomicUsize::new(0), 0);
    for seed in 0..20 {
        let new_sink = |_| {
            made.fetch_add(1, Ordering::Relaxed);
            // Gives the next worker time to start before this one is merged.
            std::thread::sleep(std::time::Duration::from_millis(1));
            |_, _| {}
        };
        let count = |_, _| {
            merged += 1;
            Ok::<(), Error>(())
        };
        long_trace(seed).open().unwrap().decode(&on(4, 8192), new_sink, count).unwrap();
    }
    let repeated = made.into_inner() - merged;
    assert!(merged > 50 && repeated * 20 < merged, "{repeated} of {merged} were decoded twice");
}

#[test]
fn a_failed_merge_stops_every_worker() {
    let (folder, mut calls) = (long_trace(1), 0);
    let fail = |_, _: Vec<_>| {
        calls += 1;
        Err(Error::new("sink".as_ref(), "is full"))
    };
    let error = folder.open().unwrap().decode(&on(4, 512), |_| Vec::new(), fail).unwrap_err();
    assert_eq!((error.to_string(), calls), ("sink: is full".to_owned(), 1));
}

#[test]
fn a_file_that_shrinks_is_an_error() {
    let folder = long_trace(1);
    let capture = folder.open().unwrap();
    folder.write("trace_0.bin", [0; 5000]);
    let result = capture.decode(&on(3, 512), |_| Vec::new(), |_, _| Ok::<(), Error>(()));
    assert!(result.unwrap_err().to_string().ends_with("trace_0.bin: shrank while being read"));
}

#[test]
fn a_stop_ends_the_decodes_that_it_covers() {
    let (core, bytes) = core(1, 0x10, 50_000, |config| config);
    let segments = bytes.len() / 100;
    let bytes = frames::format(0x10, &bytes);
    let folder = Folder::new(&[Buffer { format: Format::Coresight, bytes, cores: vec![core] }]);
    let capture = folder.open().unwrap();
    for threads in [1, 3] {
        let (stop, mut merged) = (cstrace_capture::Stop::default(), 0);
        let merge = |_, _| {
            merged += 1;
            stop.request();
            Ok::<_, Error>(())
        };
        let stopped = stop.during(|| capture.decode(&on(threads, 100), |_| Vec::new(), merge));
        assert_eq!(stopped.unwrap_err().cause, "decoding was stopped");
        assert!(merged <= 16 && segments > 32, "{merged} of {segments}");
        assert!(!decode(&capture, &on(threads, 100)).0.is_empty());
    }
}
