//! T32 firmware, from a snapshot that has no code and an ELF file.

use cstrace_encode::containers::save;
use cstrace_encode::containers::snapshot::{self, Buffer, Core, Format};
use cstrace_encode::etm4::Config;

use crate::Folder;

const EXPORT: &str = "$CSTRACE export snapshot --elf firmware --strict";

/// `programs/firmware.s` at 0x8000, run until it has halted once.
fn firmware() -> Folder {
    let folder = Folder::new();
    folder.run(
        "cp $PROGRAMS/firmware.s .
         $LLVM_MC -g -triple thumbv7m-none-eabi -filetype obj firmware.s -o firmware.o
         aarch64-linux-gnu-ld -m armelf -e reset -Ttext 0x8000 firmware.o -o firmware",
    );
    let (taken, not_taken) = (0xf7, 0xf6);
    let mut bytes = vec![0; 11];
    bytes.extend([0x80, 0x01, 0x00, 0x04]); // A-sync, Trace Info, Trace On
    bytes.extend([0x83, 0x00, 0x80, 0x00, 0x00, 0x00]); // T32 at 0x8000, with a context
    for again in [taken, taken, not_taken] {
        bytes.extend([taken, not_taken, taken, 0x96, 0x03, again]); // returns to 0x8006
    }
    bytes.push(taken);
    let cores = vec![Core::etm4(&Config::CORTEX_M, [])];
    save(
        folder.path("snapshot"),
        &snapshot::files(&[Buffer { format: Format::SourceData, bytes, cores }]),
    )
    .unwrap();
    folder
}

#[test]
#[ignore = "needs llvm-mc and binutils-aarch64-linux-gnu"]
fn coverage_knows_it_blocks_and_literal_pools() {
    let coverage = firmware().run(&format!("{EXPORT} --to lcov -o -"));
    let records = |kind| {
        Vec::from_iter(coverage.lines().filter_map(|line| line.strip_prefix(kind))).join(" ")
    };
    assert_eq!(records("FNDA:"), "1,reset 3,tick 0,unused");
    assert_eq!(records("BRDA:"), "8,0,0,1 8,0,1,2 18,0,0,3 18,0,1,0 24,0,0,- 24,0,1,-");
    assert_eq!(records("DA:"), "5,1 6,3 7,3 8,3 9,1 10,1 16,3 17,3 18,3 19,3 20,3 24,0 25,0 26,0");
}

#[test]
#[ignore = "needs llvm-mc, binutils-aarch64-linux-gnu and perf"]
fn profiles_and_samples_have_each_consumers_addresses() {
    let folder = firmware();
    folder.run(&format!("for to in autofdo llvm bolt; do {EXPORT} --to $to -o $to; done"));
    // The call is a 4-byte instruction and the branch back a 2-byte one.
    let expected = "6\n0-2:1\n2-2:2\n6-8:3\na-c:1\n14-18:3\n1a-1e:3\n3\n2->14:3\n8->2:2\n1e->6:3\n";
    assert_eq!(folder.text("llvm/firmware.txt"), expected);
    assert!(folder.text("bolt/firmware.txt").contains("F 8014 801e 3\n"));
    assert!(folder.text("bolt/firmware.txt").contains("f 8006 8008 2\nf 8006 800c 1\n"));
    let text = folder.run("aarch64-linux-gnu-objdump -h firmware | awk '/.text/ { print $6 }'");
    let offset = u64::from_str_radix(text.trim(), 16).unwrap();
    let call = format!("\n{:x}->{:x}:3\n", offset + 2, offset + 0x14);
    assert!(folder.text("autofdo/firmware.txt").contains(&call));

    folder.run(&format!("{EXPORT} --to perf --itrace=i1i -o perf.data"));
    let samples = folder.run("perf script -F ip,sym");
    assert_eq!((samples.matches("tick").count(), samples.matches("reset").count()), (15, 12));
}
