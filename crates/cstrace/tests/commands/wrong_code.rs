//! Code that is not what ran is refused. A patch or some damage is only a gap.

use std::fs;

use cstrace_encode::Context;
use cstrace_encode::containers::save;
use cstrace_encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace_encode::etm4::{Config, Writer};

use crate::Shell;

const FUNCTIONS: u64 = 60;
const PROGRAM: u64 = 0x40_0000;
const LIBRARY: u64 = 0x80_0000;

/// An A-sync, a Trace Info and a reserved header.
const BAD_PACKET: [u8; 15] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 0, 0x84];

/// Functions of four words. The trace says that the second is a branch that was not taken, which
/// in the first `wrong` of them cannot be.
fn code(wrong: u64) -> Vec<u8> {
    let (nop, cbz, ret) = (0xd503_201fu32, 0xb400_0040, 0xd65f_03c0);
    let function = |at| [nop, if at < wrong { ret } else { cbz }, nop, ret];
    (0..FUNCTIONS).flat_map(function).flat_map(u32::to_le_bytes).collect()
}

/// Writes a snapshot that calls each function of a sound library and of `program`, `rounds` times.
fn write(shell: &Shell, name: &str, program: (u64, Vec<u8>), rounds: usize, damage: &[u8]) {
    let (config, mut bytes) = (Config::ETE, Vec::new());
    for _ in 0..rounds {
        let mut trace = Writer::new(&config);
        trace.a_sync().trace_info();
        for address in (0..FUNCTIONS).flat_map(|at| [program.0 + 16 * at, LIBRARY + 16 * at]) {
            trace.trace_on().address_with_context(address, Context::AARCH64).atoms("NE");
        }
        bytes.extend(trace.take_bytes().iter().chain(damage));
    }
    let dumps = [Dump::new(program.0, program.1), Dump::new(LIBRARY, code(0))];
    let buffer =
        Buffer { format: Format::SourceData, bytes, cores: vec![Core::etm4(&config, dumps)] };
    save(shell.path(name), &snapshot::files(&[buffer])).unwrap();
}

#[test]
fn nothing_is_counted_from_a_file_that_the_trace_discredits() {
    let shell = Shell::new();
    write(&shell, "wrong", (PROGRAM, code(FUNCTIONS)), 400, &[]);
    let formats = ["autofdo", "llvm", "bolt", "perf", "perfetto", "folded", "lcov"];
    let exports = formats.map(|format| format!("export wrong --to {format} -o out"));
    let others =
        ["report wrong", "report wrong --html out", "report wrong --threads 3", "calls wrong"];
    for words in exports.iter().map(String::as_str).chain(others) {
        let ran = shell.run(words);
        assert!(ran.err.contains("contradicts memory_0_0.bin 24,000 times"), "{words}: {ran:?}");
        assert!(ran.status == 1 && ran.out.is_empty() && !shell.path("out").exists(), "{words}");
    }
    let ran = shell.run("check wrong --json");
    assert!(ran.status == 1 && ran.out.contains(r#""discredits": true"#), "{ran:?}");
    assert_eq!(shell.run("report wrong --dso memory_0_1.bin").status, 0);
    assert_eq!(shell.run("pack wrong").status, 0);

    let ran = shell.run("export wrong demo --to autofdo -o out");
    assert!(ran.status == 0 && ran.err.contains("wrong is left out"), "{ran:?}");
    assert_eq!(fs::read_dir(shell.path("out")).unwrap().count(), 1);
}

#[test]
fn patches_and_damage_discredit_nothing() {
    let shell = Shell::new();
    write(&shell, "patched", (PROGRAM, code(20)), 100, &[]);
    write(&shell, "kernel", (0xffff_8000_0000_0000, code(FUNCTIONS)), 100, &[]);
    write(&shell, "once", (PROGRAM, code(FUNCTIONS)), 1, &[]);
    write(&shell, "damaged", (PROGRAM, code(45)), 100, &[&BAD_PACKET[..]; 2].concat());
    for name in ["patched", "kernel", "once", "damaged"] {
        let ran = shell.run(&format!("report {name}"));
        assert!(ran.status == 0 && ran.err.contains("wrong-image"), "{name}: {ran:?}");
    }
}
