//! Unmodified perf, on our library and on its own.

use std::fs;
use std::iter::successors;

use cstrace_encode::containers::perf::{Attribution, Sinks, System, TraceIds};
use cstrace_encode::containers::save;

use super::*;

/// How much of each workload's trace is kept, so that whole outputs can be compared in seconds.
const EXCERPT: usize = 128 << 10;

const COMMANDS: [&str; 4] =
    ["script --itrace=b", "script --itrace=i1000il", "report --stdio --itrace=i100i", "report -D"];

fn perfs() -> [PathBuf; 2] {
    ["perf".into(), outside("NEWEST_PEERS").join("bin/perf")]
}

/// Only what `report -D` says of packets, less what OpenCSD's versions disagree on, and the
/// bytes before a sync point, which we list as one packet.
fn packets(dump: &str) -> String {
    let lines = dump.lines().filter(|line| line.contains("ID:") && !line.contains("NOT_SYNC"));
    // OpenCSD starts the first A-sync at any zeros that happen to come before it.
    let lines = lines.skip(1);
    Vec::from_iter(lines.map(|line| line.split("; INFO=").next().unwrap_or(line))).join("\n")
}

/// Runs each command on the `perf.data` and `symfs` in `folder`.
fn compare(prefix: &Prefix, perf: &Path, folder: &Path) {
    for command in COMMANDS {
        let output = |mut perf: Command| {
            perf.args(command.split(' ')).args(["-f", "-i"]).arg(folder.join("perf.data"));
            let text = run(perf.arg("--symfs").arg(folder.join("symfs")));
            let text = text.split("# (Tip").next().unwrap_or_default();
            if command.contains("-D") { packets(text) } else { text.to_owned() }
        };
        let (theirs, ours) = (output(prefix.theirs(perf)), output(prefix.ours(perf)));
        let case = format!("{} {command} in {}", perf.display(), folder.display());
        assert!(
            theirs.lines().filter(|line| !line.starts_with('#')).count() > 2,
            "{case}: {theirs}"
        );
        if let Some(difference) = difference(&theirs, &ours) {
            panic!("{case}, {difference}");
        }
    }
}

/// Keeps only the end of the one buffer in a workload's perf.data.
fn excerpt(mut file: Vec<u8>) -> Vec<u8> {
    const AUX: u8 = 11;
    const AUXTRACE: u8 = 71;
    let word = |file: &[u8], at| u64::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    let next = |&at: &usize| Some(at + (word(&file, at) >> 48));
    let find = |kind| successors(Some(word(&file, 40)), next).find(|&at| file[at] == kind).unwrap();
    let (aux, auxtrace) = (find(AUX), find(AUXTRACE));
    let (trace, dropped) = (next(&auxtrace).unwrap(), word(&file, auxtrace + 8) - EXCERPT);
    // The features stay where their table says that they are.
    file.copy_within(trace + dropped.., trace);
    for size in [48, aux + 16, auxtrace + 8] {
        let smaller = (word(&file, size) - dropped) as u64;
        file[size..size + 8].copy_from_slice(&smaller.to_le_bytes());
    }
    file
}

/// Without this, a loader that ignored the path, or that found our library with none, would
/// make every comparison pass.
fn assert_loads_each(prefix: &Prefix, perf: &Path) {
    let loads = |mut perf: Command| {
        let log = perf.arg("--version").env("LD_DEBUG", "libs").output().unwrap().stderr;
        let log = String::from_utf8_lossy(&log);
        let has =
            |name| log.lines().any(|line| line.contains("calling init") && line.contains(name));
        // Only OpenCSD has its C API on top of a second library.
        (has(prefix.path("lib").to_str().unwrap()), has("libopencsd.so"))
    };
    assert!(loads(prefix.ours(perf)).0, "{}", perf.display());
    assert_eq!(loads(prefix.theirs(perf)), (false, true), "{}", perf.display());
}

#[test]
#[ignore = "needs perf 6.1, perf 7.2 in NEWEST_PEERS, and WORKLOADS"]
fn perf_prints_the_same_for_the_workloads() {
    let prefix = Prefix::new();
    perfs().iter().for_each(|perf| assert_loads_each(&prefix, perf));
    for name in ["sqlite", "lua", "gzip", "cc1"] {
        let (whole, folder) = (outside("WORKLOADS").join(name), prefix.path(name));
        fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(whole.join("symfs"), folder.join("symfs")).unwrap();
        let data = excerpt(fs::read(whole.join("perf.data")).unwrap());
        fs::write(folder.join("perf.data"), data).unwrap();
        perfs().iter().for_each(|perf| compare(&prefix, perf, &folder));
    }
}

#[test]
#[ignore = "needs perf 6.1, and perf 7.2 in NEWEST_PEERS"]
fn perf_prints_the_same_for_many_processes_and_cpus() {
    let prefix = Prefix::new();
    let base = System { cpus: 4, threads: 8, ids: TraceIds::Legacy, ..System::SMALL };
    let [old, new] = perfs();
    // OpenCSD 1.3.3 shows one CPU of a sink the code that it cached for another.
    let forked = System { cpus: 2, threads: 2, ..base };
    let systems = [
        ("shared", System { sinks: Sinks::Shared(4), ..base }, vec![&new]),
        ("forked", System { sinks: Sinks::Shared(2), ..forked }, vec![&old]),
        ("private", System { sinks: Sinks::Shared(1), ..base }, vec![&old, &new]),
        (
            "trbe",
            System { sinks: Sinks::Trbe, attribution: Attribution::Vmid, ..base },
            vec![&old, &new],
        ),
        // perf decodes the old program against the new, and 7.2 then prints the library's errors.
        ("exec", System { sinks: Sinks::Shared(1), exec: true, ..base }, vec![&old]),
    ];
    for (name, system, perfs) in systems {
        let (recording, folder) = (system.record(), prefix.path(name));
        save(folder.join("symfs"), &recording.files).unwrap();
        fs::write(folder.join("perf.data"), recording.data.finish()).unwrap();
        perfs.iter().for_each(|perf| compare(&prefix, perf, &folder));
    }
}
