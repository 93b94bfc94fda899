//! Damaged trace decodes as clean trace does from the next sync point on.

use cstrace_capture::DecodeOptions;
use cstrace_decode::{Event, Range};
use cstrace_encode::containers::snapshot::{Buffer, Core, Dump, Format};
use cstrace_encode::program::{Execution, Machine, Options};
use cstrace_encode::{etm3, etm4, frames};
use fastrand::Rng;

use crate::{Folder, decode};

const ID: u8 = 0x10;
const FRAME: usize = 16;

struct Case {
    core: Core,
    stream: Vec<u8>,
    sync: &'static [u8],
}

impl Case {
    /// A random program, under a random configuration of a random protocol.
    fn new(seed: u64) -> Self {
        let options = Options { processes: 1, instructions: 6000, ..Options::random(seed) };
        let dumps =
            |run: Execution| run.images.into_iter().map(|it| Dump::new(it.address, it.bytes));
        if seed.is_multiple_of(2) {
            let (run, mut config) =
                (Execution::random(seed, &options), etm4::Config::random(seed, &options));
            (config.sync_period, config.trace_id) = (Some(256), ID);
            let stream = etm4::encode(&config, &run.steps, Some(seed));
            return Self {
                core: Core::etm4(&config, dumps(run)),
                stream,
                sync: &cstrace_decode::etm4::ASYNC,
            };
        }
        let machine = if seed % 4 == 1 { Machine::AArch32 } else { options.machine };
        let options = Options { machine, ..options }.for_etm3();
        let (run, mut config) =
            (Execution::random(seed, &options), etm3::Config::random(seed, &options));
        (config.sync_period, config.trace_id) = (Some(256), ID);
        let stream = etm3::encode(&config, &run.steps, Some(seed));
        Self { core: Core::etm3(&config, dumps(run)), stream, sync: &cstrace_decode::etm3::ASYNC }
    }

    fn folder(&self, format: Format) -> Folder {
        Folder::new(&[Buffer { format, bytes: Vec::new(), cores: vec![self.core.clone()] }])
    }

    fn next_sync(&self, from: usize) -> Option<usize> {
        Some(
            from + self
                .stream
                .get(from..)?
                .windows(self.sync.len())
                .position(|it| it == self.sync)?,
        )
    }
}

fn ranges(folder: &Folder, buffer: &[u8]) -> Vec<Range> {
    folder.write("trace_0.bin", buffer);
    let options = DecodeOptions { threads: 1, ..DecodeOptions::default() };
    let events = decode(&folder.open().unwrap(), &options).0.into_values().flatten();
    events
        .filter_map(|(_, it)| if let Event::Range(range) = it { Some(range) } else { None })
        .collect()
}

/// `frame` makes a buffer of a stream, and `unit` is the least that such a buffer can lose.
fn assert_recovers(format: Format, unit: usize, frame: fn(&[u8]) -> Vec<u8>) {
    let (mut kinds, mut failures) = (std::collections::BTreeSet::new(), Vec::new());
    // Seeds 27, 28, 40 and 88 once lost the sync point, kept a false ID, and miscounted speculation.
    for seed in (16..42).chain([88]) {
        let (case, mut rng) = (Case::new(seed), Rng::with_seed(seed));
        let (folder, unframed) = (case.folder(format), case.folder(Format::SourceData));
        let clean = ranges(&unframed, &case.stream);
        for trial in 0..12 {
            let Some(sync) = case.next_sync(rng.usize(100..case.stream.len().max(101))) else {
                continue;
            };
            let after = ranges(&unframed, &case.stream[sync..]);
            assert!(clean.ends_with(&after), "seed {seed}: a decoder that starts at {sync}");

            // Half of the damage is right before the sync point, where it can swallow that.
            let mut before = frame(&case.stream[..sync]);
            let at = before.len() - 1 - rng.usize(..if trial % 2 == 0 { 8 } else { 90 });
            let start = at - at % unit;
            match trial % 3 {
                0 => before[at] ^= 1 << rng.u8(..8),
                1 => _ = before.drain(start..start + unit),
                _ => before.truncate(start),
            }
            let cut = ranges(&folder, &before);
            // ETMv3 can cancel an instruction with the packet after it.
            let kept =
                &cut[..cut.len().saturating_sub(case.core.source_kind.starts_with("ETM3").into())];
            let ran = ranges(&folder, &[before, frame(&case.stream[sync..])].concat());
            if !ran.ends_with(&after) || trial % 3 == 2 && !clean.starts_with(kept) {
                failures.push((seed, trial, case.core.source_kind.clone()));
            }
            kinds.insert(case.core.source_kind.split('.').next().unwrap().to_owned());
        }
    }
    assert_eq!(failures, []);
    assert_eq!(Vec::from_iter(kinds), ["ETE", "ETM3", "ETM4", "PTM1"]);
}

#[test]
fn a_bare_stream_recovers() {
    assert_recovers(Format::SourceData, 1, <[u8]>::to_vec);
}

#[test]
fn frames_in_memory_recover() {
    assert_recovers(Format::Coresight, FRAME, |stream| frames::format(ID, stream));
}

#[test]
fn frames_from_a_port_recover() {
    assert_recovers(Format::Coresight, 1, |stream| {
        frames::trace_port(&frames::format(ID, stream), 2, |_| false)
    });
}

#[test]
fn frames_that_lack_bytes_recover() {
    for (case, lost) in (0..15).map(Case::new).zip(1..) {
        let stream = case.stream.repeat(4096usize.div_ceil(case.stream.len()) * 2);
        let (folder, framed) = (case.folder(Format::Coresight), frames::format(ID, &stream));
        let half = stream.len() / 2;
        let after = ranges(&case.folder(Format::SourceData), &stream[half..]);
        let sync = frames::format(ID, &stream[..half]).len() - FRAME;
        for before in [0, 5, 40, 150] {
            let mut slipped = framed.clone();
            slipped.drain(sync - before - lost..sync - before);
            assert!(ranges(&folder, &slipped).ends_with(&after), "{lost} lost, {before} before");

            // A dump of a sink's whole memory has the same size whatever is missing.
            slipped.resize(framed.len() + 64 * before * FRAME, 0);
            assert!(ranges(&folder, &slipped).ends_with(&after), "{lost} lost from a dump");
        }
        let mut port = frames::trace_port(&framed, usize::MAX, |_| false);
        port.drain(sync - 40 - lost..sync - 40);
        port.extend([0xff, 0xff, 0xff, 0x7f]);
        assert!(ranges(&folder, &port).ends_with(&after), "{lost} lost on a port");
    }
}
