//! Captures of over 4 GiB, in files that are nearly all hole.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use cstrace::encode::Context;
use cstrace::encode::containers::perf::{AUX_RAW, Cpu, Mode, Origin, PerfData};
use cstrace::encode::etm4::{Config, Writer};
use serde_json::Value;

use crate::{Shell, cstrace};

const HOLE: u64 = (4 << 30) + 4096;

/// Three instructions of the demo's code, and then a jump to where there is none.
fn trace() -> Vec<u8> {
    let mut trace = Writer::new(&Config::ETM4);
    trace.start(0x40_0004, Context::AARCH64).atoms("E");
    trace.trace_on().address_with_context(0x9000, Context::AARCH64).atoms("E");
    trace.take_bytes()
}

fn write_with_hole(path: &Path, before: &[u8], hole: u64, after: &[u8]) {
    fs::write(path, before).unwrap();
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(after, before.len() as u64 + hole).unwrap();
}

/// Runs `check` in 1 GiB of anonymous memory.
fn check(shell: &Shell, program: &Path, capture: &str) -> Value {
    let script = format!("ulimit -d 1048576; exec \"$0\" check --json --threads 1 {capture}");
    let output = shell.command(Path::new("sh"), "-c").arg(script).arg(program).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
#[ignore = "needs a release build, and a file system with holes"]
fn offsets_in_a_stream_go_past_4_gib() {
    let shell = Shell::new();
    let raw = |ini| String::from_utf8(ini).unwrap().replace("=coresight", "=source_data").into();
    shell.edit("demo/trace.ini", raw);
    write_with_hole(&shell.path("demo/trace_0.bin"), &[], HOLE, &trace());
    // A test build takes over half a minute to read so much.
    let release = cstrace().parent().unwrap().with_file_name("release/cstrace");
    let check = check(&shell, &release, "demo");
    assert_eq!(check["instructions"], 3);
    assert_eq!(check["trace_bytes"], HOLE + trace().len() as u64);
    let mut gaps = check["gaps"].as_array().unwrap().iter();
    let gap = gaps.find(|gap| gap["cause"] == "missing-code").unwrap();
    assert_eq!(gap["offset"], HOLE + trace().len() as u64 - 1);
}

#[test]
#[ignore = "needs a file system with holes"]
fn offsets_in_a_recording_go_past_4_gib() {
    const TRACING_DATA: u64 = 66;
    let (shell, process) = (Shell::new(), Origin::process(7));
    let mut data = PerfData::new(Mode::PerThread, &[Cpu::etm4(0, &Config::ETM4)]);
    let file = data.comm(process, "app").trace(process, &trace(), AUX_RAW).finish_piped();
    fs::write(shell.path("small.data"), &file).unwrap();

    // After the header, two records with data that is skipped.
    let skip = [16 << 48 | TRACING_DATA, HOLE / 2].map(u64::to_le_bytes).concat();
    let (path, (header, records)) = (shell.path("large.data"), file.split_at(16));
    write_with_hole(&path, &[header, &skip].concat(), HOLE + 16, records);
    File::options().write(true).open(path).unwrap().write_all_at(&skip, 32 + HOLE / 2).unwrap();
    let small = check(&shell, cstrace(), "small.data");
    assert_eq!(small["gaps"][0]["cause"], "missing-code");
    assert_eq!(check(&shell, cstrace(), "large.data"), small);
}
