//! Raw files: what is found from their content, and what is explained.

use std::fs::File;

use cstrace::encode::containers::elf::Elf;
use cstrace::encode::program::{Execution, Machine, Options};
use cstrace::encode::{etm3, etm4, frames, itm};

use crate::{Shell, cstrace};

/// The ETMv4 trace of a program, its ELF file, and how many instructions ran.
fn program() -> (Vec<u8>, Elf, u64) {
    let options =
        Options { instructions: 20_000, exceptions: false, ..Options::new(Machine::AArch64) };
    let execution = Execution::random(3, &options);
    let image = &execution.images[0];
    let trace = etm4::encode(&etm4::Config::ETM4, &execution.steps, None);
    let instructions = execution.ranges().map(|range| u64::from(range.instructions)).sum();
    (trace, Elf::new(image.address, &image.bytes), instructions)
}

fn shell(trace: &[u8], elf: &Elf) -> Shell {
    let shell = Shell::with_trace(trace);
    std::fs::write(shell.path("a.elf"), elf.finish()).unwrap();
    shell
}

#[test]
fn a_core_and_an_elf_are_enough_in_any_layout() {
    let (trace, elf, instructions) = program();
    let memory = frames::format(0x10, &trace);
    let port = frames::trace_port(&memory, 9, |_| false);
    let late = [&[0; 5], &memory[..]].concat();
    for (at, bytes) in [&trace, &memory, &late, &port, &frames::dstream(&port)].iter().enumerate() {
        let check = shell(bytes, &elf).check_json("--core cortex-a53 --elf a.elf trace.bin");
        assert_eq!(check["instructions"], instructions, "layout {at}: {check}");
    }
}

#[test]
fn the_core_chooses_the_protocol() {
    let options =
        |machine| Options { instructions: 5000, exceptions: false, ..Options::new(machine) };
    let new =
        Execution::random(3, &Options { wait_is_waypoint: true, ..options(Machine::AArch64) });
    let ete = etm4::Config { wait_is_waypoint: true, ..etm4::Config::ETE };
    let old = Execution::random(3, &options(Machine::AArch32).for_etm3());
    for (core, run, trace) in [
        ("neoverse-v2", &new, etm4::encode(&ete, &new.steps, None)),
        ("cortex-a7", &old, etm3::encode(&etm3::Config::ETM3, &old.steps, None)),
        ("cortex-a15", &old, etm3::encode(&etm3::Config::PTM, &old.steps, None)),
    ] {
        let shell = shell(&trace, &Elf::new(run.images[0].address, &run.images[0].bytes));
        let check = shell.check_json(&format!("--core {core} --elf a.elf trace.bin"));
        let instructions: u32 = run.ranges().map(|range| range.instructions).sum();
        assert_eq!(check["instructions"], instructions, "{core}: {check}");
    }
}

#[test]
fn instruction_trace_from_a_pipe_prints_as_from_a_file() {
    let (trace, elf, _) = program();
    let shell = shell(&frames::format(2, &trace), &elf);
    let words = "script --core cortex-a53 --elf a.elf";
    let file = shell.run(&format!("{words} trace.bin")).out;
    let mut command = shell.command(cstrace(), &format!("{words} -"));
    let piped = command.stdin(File::open(shell.path("trace.bin")).unwrap()).output().unwrap();
    assert!(file.lines().count() > 1000 && piped.stdout == file.as_bytes());
}

#[test]
fn a_wrong_load_address_is_explained() {
    let (trace, elf, _) = program();
    let address = elf.address;
    let shell = shell(&trace, &Elf { address: address + 0x800_0000, ..elf });
    let ran = shell.run("script --core cortex-a53 --elf a.elf trace.bin");
    let fix = format!("--elf a.elf@{address:#x}");
    assert!(ran.err.contains("a.elf has its code at") && ran.err.contains(&fix), "{}", ran.err);
}

#[test]
fn stray_samples_are_explained() {
    let trace = itm::encode(&[itm::Item::Sample(Some(0x800_0104))], Some(99));
    let ran = shell(&trace, &Elf::new(0, &[0; 0x200])).run("check --elf a.elf trace.bin");
    assert!(ran.out.contains("--elf a.elf@0x8000000"), "{ran:?}");
}

#[test]
fn doubts_are_answered_with_the_option_that_decides() {
    let (trace, ..) = program();
    let after_sync = &trace[40..600];
    let text = itm::encode(&itm::Item::text(0, &"many words ".repeat(60)), None);
    let two = frames::Formatter::new().push(1, &text).push(9, &[0x04; 50]).finish();
    let cases: [(&[u8], &str, &str); 8] = [
        (&trace, "", "can be etm4 or ete: say which with --core, or as in --protocol etm4"),
        (&frames::format(5, &trace), "", "trace ID 0x05 can be etm4 or ete"),
        (after_sync, "--core cortex-a53 --framing none", "hold no sync point of etm4, itm or stm"),
        (after_sync, "--protocol etm4 --framing none", "shorten the sync period"),
        (&two, "", "name it, as in --protocol 0x09=itm"),
        (&trace, "--core cortex-a53 --reg ETMCR=1", "decoding ETM uses no register ETMCR"),
        (&trace, "--core cortex-m0+", "has neither an ETM nor an ITM"),
        (&trace, "--core kryo", "name it with --protocol"),
    ];
    for (bytes, options, answer) in cases {
        let ran = Shell::with_trace(bytes).run(&format!("check {options} trace.bin"));
        assert!(ran.err.contains(answer) || ran.out.contains(answer), "{options}: {ran:?}");
    }
    assert!(Shell::new().run("check --core cortex-m4 demo").err.contains("describes its own"));
}

#[test]
fn frames_that_fit_several_alignments_name_them() {
    // One ID and an ETMv3 A-sync, with nothing to show which bytes end the frames.
    let parts: [&[u8]; 5] =
        [&[0xf6; 4], &[0x05], &[0; 14], &[0x80, 4, 8, 0], &[0xdc, 0xde, 0xf6, 0xf8].repeat(20)];
    let shell = Shell::with_trace(&parts.concat());
    let ran = shell.run("info --core cortex-m3 --framing swo trace.bin");
    assert!(ran.err.contains("can start at byte 0 or 2: say which with --first-frame"), "{ran:?}");
    assert_eq!(shell.run("info --core cortex-m3 --first-frame 2 trace.bin").status, 0);
}

#[test]
fn options_override_the_core() {
    let shell = Shell::with_trace(&frames::format(7, &program().0));
    let info = shell.run("info --core cortex-m4 --protocol 7=etm3 --reg 7:ETMCR=0x1000 trace.bin");
    assert!(info.out.contains("ETMv3.5") && info.out.contains("cycle counts"), "{info:?}");
    let shell = Shell::with_trace(&[0x0a, 1, 2]);
    assert_eq!(shell.check_json("--protocol itm --aligned trace.bin")["messages"], 1);
}
