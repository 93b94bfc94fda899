//! `pack`, and reading its bundles.

use std::fs;
use std::process::Command;

use cstrace::encode::containers::elf::Elf;
use cstrace::encode::containers::perf::{AUX_RAW, Cpu, Mode, Origin, PerfData};
use cstrace::encode::etm4::{Config, Writer};
use cstrace::encode::program::Assembler;
use cstrace::encode::{Context, Isa};

use crate::Shell;

/// An ELF file with `count` instructions at 0x1078.
fn elf(count: usize) -> Vec<u8> {
    let mut code = Assembler::new(0, Isa::A64);
    code.filler(count - 1).ret();
    Elf::new(0x1078, &code.finish().bytes).finish()
}

/// Writes a recording that maps /bin/used and /bin/idle, with those files under `root`.
fn record(shell: &Shell) {
    let (config, process) = (Config::ETE, Origin::process(7));
    let mut trace = Writer::new(&config);
    trace.start(0x1078, Context::AARCH64).atoms("E").address(0x9078).atoms("E");
    let mut data = PerfData::new(Mode::PerThread, &[Cpu::etm4(0, &config)]);
    data.comm(process, "used").mmap2(process, 0x1000..0x2000, Elf::FIRST_PAGE, "/bin/used");
    data.mmap2(process, 0x3000..0x4000, Elf::FIRST_PAGE, "/bin/idle").trace(
        process,
        trace.bytes(),
        AUX_RAW,
    );
    fs::write(shell.path("perf.data"), data.finish()).unwrap();
    fs::create_dir_all(shell.path("root/bin")).unwrap();
    for (name, count) in [("root/bin/used", 3), ("root/bin/idle", 4), ("extra", 5)] {
        fs::write(shell.path(name), elf(count)).unwrap();
    }
}

fn members(shell: &Shell, bundle: &str) -> Vec<String> {
    let listed = Command::new("tar").arg("-tf").arg(shell.path(bundle)).output().unwrap();
    String::from_utf8(listed.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn a_recording_decodes_from_its_bundle_alone() {
    let shell = Shell::new();
    record(&shell);
    let options = "--symfs root --elf extra@0x9078 --elf root/bin/idle@0x20000";
    let expected = shell.run(&format!("check --json {options}")).out;
    assert!(expected.contains("\"instructions\": 8,"), "{expected}");
    assert_eq!(shell.run(&format!("pack {options} -o b.tar")).status, 0);
    assert_eq!(
        members(&shell, "b.tar"),
        ["cstrace-bundle.json", "capture/perf.data", "elf/1/extra", "symfs/bin/used"]
    );

    let elsewhere = Shell::new();
    fs::rename(shell.path("b.tar"), elsewhere.path("b")).unwrap();
    drop(shell);
    assert_eq!(elsewhere.run("check --json b").out, expected);
    for command in ["info", "packets", "script"] {
        assert_eq!(elsewhere.run(&format!("{command} b")).status, 0, "{command}");
    }
}

#[test]
fn a_bundle_of_raw_trace_remembers_its_description() {
    let shell = Shell::new();
    let mut trace = Writer::new(&Config::ETM4);
    trace.start(0x1078, Context::AARCH64).atoms("E");
    fs::write(shell.path("trace.bin"), cstrace::encode::frames::format(0x10, trace.bytes()))
        .unwrap();
    fs::write(shell.path("app.elf"), elf(3)).unwrap();
    let described = "trace.bin --elf app.elf --core cortex-a53 --protocol 0x10=etm4 --reg 0x10:TRCIDR8=0 --framing memory";
    let expected = shell.run(&format!("check --json {described}"));
    assert!(expected.out.contains("\"instructions\": 3,"), "{expected:?}");
    assert_eq!(shell.run(&format!("pack {described} -o b.tar")).status, 0);
    assert_eq!(shell.run("check --json b.tar").out, expected.out);
}

#[test]
fn symfs_supplies_what_a_bundle_lacks() {
    let shell = Shell::new();
    record(&shell);
    assert!(shell.run("pack --elf extra@0x9078 -o b.tar").err.contains("missing-code"));
    assert_eq!(shell.run("check --strict b.tar").status, 1);
    assert_eq!(shell.run("check --strict b.tar --symfs root").status, 0);
}

#[test]
fn a_snapshot_packs_without_its_stray_files() {
    let shell = Shell::new();
    fs::write(shell.path("demo/notes.txt"), "private").unwrap();
    assert_eq!(shell.run("pack demo -o b.tar").status, 0);
    assert!(!members(&shell, "b.tar").iter().any(|member| member.contains("notes")));
    assert_eq!(shell.run("check b.tar").out, shell.run("check demo").out);
    assert_eq!(
        shell.run("lister -ss_dir b.tar -decode").out,
        shell.run("lister -ss_dir demo -decode").out
    );
    assert!(shell.run("pack demo -o -").status == 2 && !shell.path("-").exists());
    assert!(shell.run("pack demo -o demo/trace_0.bin").err.contains("demo/trace_0.bin"));
    assert_eq!(shell.run("check demo").status, 0);
}

#[test]
fn a_bundled_snapshot_reads_nothing_outside_the_bundle() {
    let shell = Shell::new();
    let code = shell.path("demo/memory_0_0.bin");
    let absolute = code.to_str().unwrap();
    shell.edit("demo/cpu_0.ini", |ini| {
        String::from_utf8(ini).unwrap().replace("memory_0_0.bin", absolute).into()
    });
    assert_eq!(shell.run(&format!("pack {} -o b.tar", shell.path("demo").display())).status, 0);
    let expected = shell.run("check demo").out;
    fs::write(&code, "not the code").unwrap();
    assert_eq!(shell.run("check b.tar").out, expected);
}

/// Bundles that users have stored must keep opening, so this one is never made again.
#[test]
fn version_1_opens() {
    let shell = Shell::new();
    fs::write(shell.path("b.tar"), include_bytes!("bundle-version-1.tar")).unwrap();
    assert!(shell.run("check --json --strict b.tar").out.contains("\"instructions\": 8,"));
}

#[test]
fn a_bad_bundle_is_refused_with_its_cause() {
    let shell = Shell::new();
    let bundle = include_bytes!("bundle-version-1.tar");
    let with = |old: &str, new: &str| {
        let at = bundle.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        [&bundle[..at], new.as_bytes(), &bundle[at + old.len()..]].concat()
    };
    for (bytes, cause) in [
        (with("\"version\": 1", "\"version\": 2"), "needs a newer cstrace"),
        (with("\"capture/perf.data", "\"../demo/trace.ini"), "names a file outside it"),
        (with("\"elf/1/extra", "\"/etc/passwd"), "names a file outside it"),
        (bundle[..1600].to_vec(), "cut short"),
    ] {
        fs::write(shell.path("b.tar"), bytes).unwrap();
        let ran = shell.run("check b.tar");
        assert!(
            ran.status == 1 && ran.err.contains("b.tar: ") && ran.err.contains(cause),
            "{ran:?}"
        );
    }
}
