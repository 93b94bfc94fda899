//! Our recordings in perf's hands, and simpleperf's in ours.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;

use cstrace_capture::{BufferId, Item};
use cstrace_encode::containers::perf::{Attribution, System, TraceIds};

use super::*;

/// Checks that `perf` finds what ran, in the right threads. It drops some at the end of frames.
fn assert_perf_agrees(perf: &Path, name: &str, recording: &Recording, file: &[u8], more: &str) {
    let machine = Machine::of(recording);
    let path = machine.put("perf.data", file);
    // With `--release`, Cargo's library path would give the peer our library for OpenCSD.
    let output = Command::new(perf)
        .env_remove("LD_LIBRARY_PATH")
        .args(["script", &format!("--itrace={more}i1i"), "-F", "pid,tid,ip", "-f", "--symfs"])
        .args([machine.root(), Path::new("-i"), &path])
        .env("HOME", machine.root())
        .env_remove("DEBUGINFOD_URLS")
        .output()
        .unwrap();
    let mut left = BTreeMap::<String, i64>::new();
    for ran in truth(recording) {
        for address in (ran.start..).step_by(4).take(ran.instructions as usize) {
            *left
                .entry(format!("{}/{} {address:x}", ran.pid.unwrap(), ran.tid.unwrap()))
                .or_default() += 1;
        }
    }
    let all: i64 = left.values().sum();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        *left.entry(line.split_whitespace().collect::<Vec<_>>().join(" ")).or_default() -= 1;
    }
    let dropped: i64 = left.values().filter(|&&count| count > 0).sum();
    let invented: i64 = -left.values().filter(|&&count| count < 0).sum::<i64>();
    let errors = String::from_utf8_lossy(&output.stderr);
    let result = format!("{name}: of {all}, {dropped} dropped and {invented} invented");
    assert!(invented == 0 && dropped < all / 8, "{}, {result}. {errors}", perf.display());
}

/// perf 6.1 invents execution when the CPUs of one sink run different code at one address,
/// where 7.2 does not. So it gets a process and its fork.
fn for_old_perf(system: System) -> System {
    let (cpus, threads) = (system.cpus.min(2), system.threads.min(2));
    System { cpus, threads, turns: 1, ranges: 1000, ..system }
}

#[test]
#[ignore = "needs perf 6.1, and perf 7.2 in NEWEST_PEERS"]
fn perf_decodes_our_recordings() {
    let newest = Path::new(&env::var_os("NEWEST_PEERS").unwrap()).join("bin/perf");
    for (name, system) in containers::systems() {
        // perf takes one ring of a thread at most, and then only without time.
        let is_per_thread = system.attribution == Attribution::PerThread;
        let (system, more) =
            if is_per_thread { (System { threads: 1, ..system }, "Z") } else { (system, "") };
        let recording = system.record();
        assert_perf_agrees(&newest, name, &recording, &recording.data.finish(), more);
        if system.ids == TraceIds::Legacy {
            let recording = for_old_perf(system).record();
            assert_perf_agrees(Path::new("perf"), name, &recording, &recording.data.finish(), more);
        }
    }
    let recording = for_old_perf(System::SMALL).record();
    let compressed = recording.data.compressed(containers::zstd_stream(), <[u8]>::to_vec);
    assert_perf_agrees(Path::new("perf"), "compressed", &recording, &compressed.finish(), "");
}

#[test]
#[ignore = "needs the public captures in SHARED"]
fn recordings_from_phones_are_read() {
    let folder = Path::new(&env::var_os("SHARED").unwrap()).join("captures/simpleperf");
    // The first three counts are those of `perf report -D`, which cannot list the others.
    let cases = [
        ("header_v0", 351_907, 0),
        ("kernel", 23_609, 0),
        ("with_recording_process", 19_389, 0),
        ("with_missing_aux_data", 0, 1_535_344),
        ("with_unformatted_trace", 21, 0),
    ];
    for (name, packets, unsaved) in cases {
        let machine = Machine::new();
        let capture =
            Capture::open(folder.join(format!("perf_{name}.data")), &machine.options()).unwrap();
        let mut counted = 0;
        for buffer in (0..capture.buffers().len()).map(BufferId) {
            let count = |listed: cstrace_capture::Listed<'_>| {
                counted += u64::from(matches!(listed.item, Item::Packet(_)));
                Ok::<(), Error>(())
            };
            capture.list_packets(buffer, count).unwrap();
        }
        let lacking: u64 = capture.buffers().iter().map(|buffer| buffer.unsaved).sum();
        assert_eq!((counted, lacking), (packets, unsaved), "{name}");
        assert!(capture.notes().is_empty() && decode(&capture).ran.is_empty(), "{name}");
    }
}
