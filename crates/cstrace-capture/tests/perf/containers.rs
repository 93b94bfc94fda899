use std::io::Write;

use cstrace_capture::Container;
use cstrace_encode::containers::perf::{AUX_COLLISION, AUX_OVERWRITE, AUX_RAW, AUX_TRUNCATED};
use cstrace_encode::containers::perf::{Attribution, Sinks, System, TraceIds};
use cstrace_encode::frames;

use super::*;

const NEW: System = System { version: 2, ids: TraceIds::PerSink, ..System::SMALL };

/// Each way of recording that perf can decode too.
pub fn systems() -> Vec<(&'static str, System)> {
    let old = System::SMALL;
    vec![
        ("version 0", System { version: 0, ..old }),
        ("shared sink", old),
        ("a sink each", System { sinks: Sinks::Shared(1), ..old }),
        ("TRBE", System { sinks: Sinks::Trbe, ..old }),
        ("VMID", System { attribution: Attribution::Vmid, ..old }),
        ("snapshot", System { is_snapshot: true, ..old }),
        (
            "per thread",
            System { attribution: Attribution::PerThread, cpus: 1, turns: 1, drains: 12, ..old },
        ),
        ("dynamic IDs", System { ids: TraceIds::Dynamic, ..NEW }),
        ("IDs that clash across sinks", System { sinks: Sinks::Shared(2), ..NEW }),
        ("mixed sinks", System { sinks: Sinks::Mixed, ..NEW }),
    ]
}

#[test]
fn every_way_of_recording_gives_what_ran() {
    let beyond_perf = [
        ("exec", System { exec: true, ..NEW }),
        ("switches", System { attribution: Attribution::Switches, exec: true, ..NEW }),
        (
            "64 CPUs",
            System { cpus: 64, threads: 80, drains: 2, ranges: 9, sinks: Sinks::Shared(8), ..NEW },
        ),
    ];
    for (name, system) in systems().into_iter().chain(beyond_perf) {
        println!("{name}");
        let recording = system.record();
        assert_exact(&Machine::of(&recording).open(&recording.data.finish()), &truth(&recording));
    }
}

pub fn zstd_stream() -> impl FnMut(&[u8]) -> Vec<u8> {
    let mut stream = zstd::Encoder::new(Vec::new(), 1).unwrap();
    move |bytes| {
        stream.write_all(bytes).and_then(|()| stream.flush()).unwrap();
        std::mem::take(stream.get_mut())
    }
}

#[test]
fn piped_and_compressed_recordings_decode() {
    let recording = NEW.record();
    let (machine, truth) = (Machine::of(&recording), truth(&recording));
    let compressed = recording.data.compressed(zstd_stream(), <[u8]>::to_vec);
    for file in [recording.data.finish_piped(), compressed.finish(), compressed.finish_piped()] {
        let capture = machine.open(&file);
        assert_exact(&capture, &truth);
        assert!(capture.notes().is_empty());
    }
    let mut android =
        recording.data.compressed(zstd_stream(), |trace| zstd::encode_all(trace, 1).unwrap());
    let capture = machine.open(&android.feature(129, b"clockid\0monotonic\0").finish());
    assert_eq!(capture.container(), Container::Simpleperf);
    assert_exact(&capture, &truth);
}

#[test]
fn a_killed_recorder_leaves_what_it_wrote() {
    let recording = System { cpus: 1, ..NEW }.record();
    let (machine, truth, file) =
        (Machine::of(&recording), truth(&recording), recording.data.finish_killed());
    assert_exact(&machine.open(&file), &truth);
    let capture = machine.open(&file[..file.len() - 100]);
    assert!(capture.notes()[0].contains("cut short"));
    assert_eq!(capture.buffers().last().unwrap().unsaved, 100);
    let ran = decode(&capture).ran;
    assert!(ran.len() >= truth.len() * 3 / 4 && ran.len() < truth.len() && truth.starts_with(&ran));
}

#[test]
fn damaged_files_give_errors_and_no_panic() {
    let recording = System { cpus: 2, drains: 2, ranges: 5, exec: true, ..NEW }.record();
    let machine = Machine::of(&recording);
    let compressed = recording.data.compressed(zstd_stream(), <[u8]>::to_vec);
    let mut opened = 0;
    for file in [recording.data.finish(), compressed.finish_piped()] {
        for at in (0..file.len() - 8).step_by(12) {
            let mut damaged = file.clone();
            damaged[at..at + 8].fill(if at % 24 == 0 { 0xff } else { 0 });
            for capture in
                [&file[..at], &damaged].map(|file| machine.open_with(file, machine.options()))
            {
                let sink = |_| |_, _| {};
                let decode = |capture: Capture| {
                    capture.decode(&DecodeOptions::default(), sink, |_, _| Ok(()))
                };
                opened += usize::from(capture.and_then(decode).is_ok());
            }
        }
    }
    assert!(opened > 100);
}

#[test]
fn other_recordings_say_what_they_hold() {
    let mut data = recording(&CONFIG, 1);
    data.record(at(0), 70, 0, &4u64.to_le_bytes());
    let error = Machine::new().open_with(&data.finish(), OpenOptions::default()).unwrap_err();
    assert!(error.cause.starts_with("holds no CoreSight trace, but Arm SPE"), "{error}");
}

/// Opens a recording of a three-instruction program, whose trace `write` stores.
fn with_trace(write: impl FnOnce(&mut PerfData, &[u8])) -> (Capture, Decoded) {
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, 1));
    machine.put("app", &program(3).finish());
    map(&mut data, 2, "/app");
    write(&mut data, &calls(&CONFIG, USER, &[(TEXT, 5)]));
    let capture = machine.open(&data.finish());
    let decoded = decode(&capture);
    (capture, decoded)
}

#[test]
fn wrapped_truncated_and_collided_buffers_are_gaps() {
    let cases = [
        (AUX_TRUNCATED, (true, false)),
        (AUX_RAW | AUX_TRUNCATED, (false, true)),
        (AUX_RAW | AUX_COLLISION, (false, true)),
    ];
    for (flags, sides) in cases {
        let (capture, decoded) = with_trace(|data, raw| {
            let framed = frames::format(CONFIG.trace_id, raw);
            data.trace(at(9), if flags & AUX_RAW == 0 { &framed } else { raw }, flags);
        });
        let buffer = &capture.buffers()[0];
        assert_eq!((buffer.lost_before, buffer.lost_after), sides);
        assert_eq!(
            (decoded.lengths(), decoded.gaps),
            (vec![3], vec![(Cause::BufferFull, String::new())])
        );
    }
    let (_, decoded) = with_trace(|data, _| _ = data.aux(at(9), 0, 0, AUX_RAW | AUX_TRUNCATED));
    assert_eq!(decoded.gaps, [(Cause::BufferFull, String::new())]);
}

#[test]
fn snapshots_give_their_tail_and_count_nothing_twice() {
    let (_, decoded) = with_trace(|data, raw| {
        let len = raw.len() as u64;
        data.aux(at(9), 4096 + len, 4096 + len, AUX_RAW | AUX_OVERWRITE).auxtrace(at(9), 4096, raw);
        data.aux(at(19), 4096 + 2 * len, len, AUX_RAW | AUX_OVERWRITE);
        data.auxtrace(at(19), 4096, &raw.repeat(2));
    });
    assert_eq!(
        (decoded.lengths(), decoded.gaps),
        (vec![3, 3], vec![(Cause::BufferFull, String::new())])
    );
}

#[test]
fn runs_and_copies_need_not_match() {
    let (capture, decoded) = with_trace(|data, raw| {
        let len = raw.len() as u64;
        // One run in two copies, one with no AUX record, and one that was not saved.
        data.auxtrace(at(9), 0, &raw[..16]).aux(at(9), 0, len, AUX_RAW);
        data.auxtrace(at(9), 16, &[&raw[16..], raw].concat()).aux(at(19), 2 * len, 512, AUX_RAW);
    });
    assert_eq!((decoded.lengths(), decoded.gaps), (vec![3, 3], vec![]));
    assert_eq!(capture.buffers().iter().map(|buffer| buffer.unsaved).sum::<u64>(), 512);
    assert_eq!(capture.buffers()[0].window, Some(0..=9));
}

#[test]
fn raw_trace_needs_no_trace_id() {
    let (_, decoded) = with_trace(|data, raw| {
        data.hardware_id(Origin { cpu: 1, ..at(3) }, 2, Some(7)).trace(at(9), raw, AUX_RAW);
    });
    assert_eq!((decoded.lengths(), decoded.gaps), (vec![3], vec![]));
}

#[test]
fn bytes_under_an_unknown_id_are_reported() {
    let (_, decoded) = with_trace(|data, raw| {
        data.hardware_id(at(3), 2, None).trace(at(9), &frames::format(CONFIG.trace_id, raw), 0);
    });
    assert!(decoded.ran.is_empty());
    assert_eq!(Vec::from_iter(decoded.undecoded.unknown_ids.into_keys()), [CONFIG.trace_id]);
}

#[test]
fn frames_that_lack_a_byte_lose_only_what_is_near_it() {
    let (_, decoded) = with_trace(|data, raw| {
        let mut framed = frames::format(CONFIG.trace_id, &raw.repeat(100));
        // The kernel still reports whole frames.
        framed.remove(framed.len() / 2);
        framed.push(0);
        data.trace(at(9), &framed, 0);
    });
    assert!((99..=100).contains(&decoded.ran.len()), "{}", decoded.ran.len());
    assert!(decoded.gaps.contains(&(Cause::BadFrame, String::new())));
}

#[test]
fn header_sections_cannot_claim_all_of_a_large_file() {
    const EVENTS_SIZE: usize = 32;
    const SPARE: u8 = 200;
    let (machine, mut data) = (Machine::new(), NEW.record().data);
    let file = data.feature(SPARE, &[7; 4321]).finish();
    let spare_size = file.windows(8).rposition(|it| it == 4321u64.to_le_bytes()).unwrap();
    let open = |size_at: usize, size: u64| {
        let claim = [&file[..size_at], &size.to_le_bytes(), &file[size_at + 8..]].concat();
        let path = machine.put("perf.data", &claim);
        // The file is sparse, and does hold that much.
        fs::File::options().write(true).open(&path).unwrap().set_len(600 << 20).unwrap();
        Capture::open(path, &machine.options())
    };
    let has_spare = |it: Capture| it.perf_header().unwrap().features.contains_key(&SPARE.into());
    assert!(has_spare(open(spare_size, 1 << 20).unwrap()));
    assert!(!has_spare(open(spare_size, 513 << 20).unwrap()));
    assert!(open(EVENTS_SIZE, 513 << 20).unwrap_err().cause.contains("header"));
}
