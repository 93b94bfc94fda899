//! Real programs, beside perf and llvm-profgen.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::symbols::{compile, output};
use super::*;

fn folder(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

fn workloads() -> [PathBuf; 4] {
    ["sqlite", "lua", "gzip", "cc1"].map(|name| folder("WORKLOADS").join(name))
}

/// Gives `read` the lines of `program script` on a workload, which are too many to hold.
fn with_lines<T>(
    program: &Path,
    workload: &Path,
    words: &str,
    read: impl FnOnce(&mut dyn Iterator<Item = Vec<u8>>) -> T,
) -> T {
    let mut command = Command::new(program);
    // With `--release`, Cargo's library path would give the peer our library for OpenCSD.
    command.env_remove("LD_LIBRARY_PATH");
    command.args(["script", "--symfs", "symfs"]).args(words.split(' ')).current_dir(workload);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let out = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
    let result = read(&mut out.split(b'\n').map(Result::unwrap));
    child.wait().unwrap();
    result
}

/// Checks that we print each line of perf's, in order, and returns how many more we have.
fn extra_lines(perf: &Path, workload: &Path, words: &str, most: usize) -> usize {
    with_lines(perf, workload, words, |theirs| {
        with_lines(crate::cstrace(), workload, words, |ours| {
            let (mut count, mut extra) = (0, 0);
            for line in theirs.take(most) {
                let mut next = || ours.next().unwrap_or_else(|| panic!("{workload:?} ends early"));
                let skipped = (0..).take_while(|_| next() != line).count();
                (count, extra) = (count + 1, extra + skipped);
                assert!(extra < 20, "{workload:?} lacks {}", String::from_utf8_lossy(&line));
            }
            assert!(count >= most.min(1_000_000), "perf gave {count} lines");
            extra + if count < most { ours.count() } else { 0 }
        })
    })
}

#[test]
#[ignore = "needs perf and the workloads"]
fn every_branch_that_perf_prints_is_there_in_order() {
    for workload in workloads() {
        let extra = extra_lines(Path::new("perf"), &workload, "--itrace=b -F ip,addr", usize::MAX);
        // perf drops a few at the end of each buffer.
        assert!(extra < 20, "{workload:?}: {extra}");
    }
}

#[test]
#[ignore = "needs both perfs and the workloads"]
fn symbols_and_columns_are_perfs() {
    let sqlite = folder("WORKLOADS").join("sqlite");
    let words = "--itrace=b -F comm,pid,tid,period,event,ip,addr,sym,symoff,dso";
    assert_eq!(extra_lines(Path::new("perf"), &sqlite, words, 20_000), 0);
    let newest = folder("NEWEST_PEERS").join("bin/perf");
    let words = "--itrace=i100i -F period,ip,dso,dsoff,insn,insnlen";
    assert_eq!(extra_lines(&newest, &sqlite, words, 20_000), 0);
}

#[test]
#[ignore = "needs the workloads"]
fn every_instruction_is_printed_as_often_as_it_ran() {
    let hex = |word: &str| u64::from_str_radix(word.trim(), 16).unwrap();
    // The other two run over three times as many instructions.
    for workload in ["sqlite", "cc1"].map(|name| folder("WORKLOADS").join(name)) {
        let mut runs = HashMap::<u64, u64>::new();
        for block in fs::read_to_string(workload.join("blocks.txt")).unwrap().lines() {
            let [start, end, count, _] = block.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            for address in (hex(start)..hex(end)).step_by(4) {
                *runs.entry(address).or_default() += count.parse::<u64>().unwrap();
            }
        }
        let mut printed = HashMap::<u64, u64>::new();
        with_lines(crate::cstrace(), &workload, "--itrace=i1i -F ip", |lines| {
            lines.for_each(|line| {
                *printed.entry(hex(str::from_utf8(&line).unwrap())).or_default() += 1
            });
        });
        assert!(printed == runs, "{workload:?}");
    }
}

#[test]
#[ignore = "needs an Arm cross compiler, QEMU, LLVM and the shared folder"]
fn a_traced_program_gives_source_lines_and_a_profile() {
    let shell = Shell::new();
    compile(&shell, "aarch64-linux-gnu-gcc -static");
    let make = folder("SHARED").join("workloads/make-workload");
    output(shell.command(&make, "traced --packages libc6 --").arg(shell.path("inlined")));
    let script = |words| {
        let ran = shell.run(&format!("script traced/perf.data --symfs traced/symfs {words}"));
        assert_eq!((ran.status, &*ran.err), (0, ""));
        ran.out
    };

    let lines = script("--itrace=i1i -F ip,srccode --inline");
    let chain =
        "\n  inlined.c:13 inner (inlined)\n  inlined.c:18 middle (inlined)\n  inlined.c:25 outer\n";
    assert!(lines.contains(&format!("{chain}|13           total += x;\n")), "{lines:.2000}");

    let samples = script("--itrace=i50il16 -F ip,brstack --show-mmap-events");
    fs::write(shell.path("samples"), samples).unwrap();
    let words = "--perfscript=samples --binary=inlined --format=text --output=profile";
    output(&mut shell.command(Path::new("llvm-profgen-19"), words));
    let profile = fs::read_to_string(shell.path("profile")).unwrap();
    let calls = profile.lines().find_map(|line| line.strip_prefix("outer:")?.split(':').nth(1));
    assert!(calls.unwrap().parse::<u64>().unwrap() > 1000, "{profile}");
    assert!(profile.contains(": middle:") && profile.contains(": inner:"), "{profile}");
}
