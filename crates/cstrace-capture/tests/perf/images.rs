use cstrace_capture::{ElfOption, Image};
use cstrace_encode::Location;
use cstrace_encode::containers::perf::AUX_RAW;

use super::*;

pub const ID: [u8; 16] = [0xab; 16];
const IN_CACHE: &str = ".build-id/ab/ababababababababababababababab";

pub fn image<'a>(capture: &'a Capture, name: &str) -> &'a Image {
    capture.images().iter().find(|image| image.name() == name).unwrap()
}

/// One call of a file with build ID [`ID`].
pub fn call_of(path: &str) -> Vec<u8> {
    let mut data = recording(&CONFIG, 1);
    data.mmap2_with_id(at(2), program(1).pages(), Elf::FIRST_PAGE, path, &ID);
    data.trace(at(9), &calls(&CONFIG, USER, &[(TEXT, 5)]), AUX_RAW).finish()
}

/// Decodes a call before and after `/b` takes the place of `/a` at time 20.
fn replaced(time_source: i64, is_exec: bool, is_drained_between: bool) -> Decoded {
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, time_source));
    machine.put("a", &program(3).finish());
    machine.put("b", &program(5).finish());
    map(&mut data, 2, "/a");
    if is_exec {
        data.comm(at(20), "next");
    }
    map(&mut data, 20, "/b");
    if is_drained_between {
        for time in [10, 25, 30] {
            data.trace(at(time), &calls(&CONFIG, USER, &[(TEXT, time)]), AUX_RAW);
        }
    } else {
        data.trace(at(40), &calls(&CONFIG, USER, &[(TEXT, 10), (TEXT, 30)]), AUX_RAW);
    }
    decode(&machine.open(&data.finish()))
}

#[test]
fn code_that_exec_or_dlclose_replaced_decodes_as_it_was() {
    for is_exec in [false, true] {
        let dated = replaced(1, is_exec, false);
        assert_eq!((dated.lengths(), dated.gaps), (vec![3, 5], vec![]));
        // Without a clock, only the buffer that spans the change is in doubt.
        let undated = replaced(-1, is_exec, true);
        assert_eq!(
            (undated.lengths(), undated.gaps),
            (vec![3, 5], vec![missing("[replaced code]")])
        );
    }
}

#[test]
fn the_unused_end_of_a_mapping_is_no_rival() {
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, -1));
    machine.put("a", &program(3).finish());
    machine.put("b", &program(5).finish());
    data.mmap2(at(2), TEXT - 0x8000..TEXT + 0x8000, Elf::FIRST_PAGE, "/a");
    map(&mut data, 3, "/b");
    data.trace(at(9), &calls(&CONFIG, USER, &[(TEXT - 0x8000, 5), (TEXT, 6)]), AUX_RAW);
    assert_eq!(decode(&machine.open(&data.finish())).lengths(), [3, 5]);
}

#[test]
fn a_file_ends_with_its_mapping() {
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, 1));
    machine.put("long", &program(2000).finish());
    machine.put("next", &program(5).finish());
    map(&mut data, 2, "/long");
    data.mmap2(at(3), TEXT + 4096..TEXT + 8192, Elf::FIRST_PAGE, "/next");
    data.trace(at(9), &calls(&CONFIG, USER, &[(TEXT + 4088, 5)]), AUX_RAW);
    assert_eq!(decode(&machine.open(&data.finish())).lengths(), [2 + 5]);
}

#[test]
fn a_missing_vdso_loses_only_itself() {
    const VDSO: u64 = 0xffff_0000_0000;
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, 1));
    machine.put("app", &program(3).finish());
    map(&mut data, 2, "/app");
    data.mmap2(at(3), VDSO..VDSO + 8192, 0, "[vdso]").build_id("[vdso]", &ID);
    let mut trace = Writer::new(&CONFIG);
    trace.start(TEXT, USER).atoms("E").address(VDSO + 4096).atoms("E").address(TEXT).atoms("E");
    let file = data.trace(at(9), trace.bytes(), AUX_RAW).finish();
    let without = decode(&machine.open(&file));
    assert_eq!((without.lengths(), without.gaps), (vec![3, 3], vec![missing("[vdso]")]));
    machine.put(format!(".debug/{IN_CACHE}/vdso"), &program(7).with_id(&ID).finish());
    assert_eq!(decode(&machine.open(&file)).lengths(), [3, 7, 3]);
}

#[test]
fn another_build_is_refused_and_the_cache_has_the_right_one() {
    let (machine, file) = (Machine::new(), call_of("/bin/app"));
    machine.put("bin/app", &program(3).with_id(&[0xcd; 16]).finish());
    let capture = machine.open(&file);
    assert_eq!(decode(&capture).gaps, [missing("/bin/app")]);
    let why = image(&capture, "/bin/app").bytes().unwrap_err();
    assert_eq!(
        why,
        format!("has build ID {}, but {} was recorded", "cd".repeat(16), "ab".repeat(16))
    );

    machine.put(format!("cache/{IN_CACHE}/elf"), &program(5).with_id(&ID).finish());
    let options =
        OpenOptions { buildid_dir: Some(machine.root().join("cache")), ..machine.options() };
    assert_eq!(decode(&machine.open_with(&file, options).unwrap()).lengths(), [5]);
}

#[test]
fn a_recorded_path_cannot_leave_the_symfs() {
    let machine = Machine::new();
    machine.put("root/bin/other", b"");
    machine.put("secret", &program(3).with_id(&ID).finish());
    let options =
        OpenOptions { symfs: Some(machine.root().join("root")), ..OpenOptions::default() };
    let capture = machine.open_with(&call_of("/bin/../../secret"), options).unwrap();
    assert!(decode(&capture).ran.is_empty() && capture.files_used().is_empty());
}

#[test]
fn copies_of_the_files_used_serve_on_another_machine() {
    let (machine, file) = (Machine::new(), call_of("/bin/app"));
    let debug =
        Elf { sections: vec![(".debug_info", vec![1])], ..program(3).with_id(&ID) }.finish();
    machine.put("bin/app", &program(3).with_id(&ID).finish());
    machine.put("usr/lib/debug/bin/app.debug", &program(3).with_id(&[1; 16]).finish());
    machine.put(format!("usr/lib/debug/{IN_CACHE}.debug"), &debug);
    let check = |capture: &Capture| {
        assert_eq!(decode(capture).lengths(), [3]);
        assert_eq!(image(capture, "/bin/app").debug_bytes(), Some(&debug[..]));
    };
    let capture = machine.open(&file);
    check(&capture);
    check(&copy_of_files(&capture).open(&file));
}

pub fn copy_of_files(capture: &Capture) -> Machine {
    let other = Machine::new();
    for file in capture.files_used() {
        other.put(file.relative, &fs::read(file.path).unwrap());
    }
    other
}

#[test]
fn a_debug_link_is_checked_by_its_sum() {
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, 1));
    let debug = program(4).finish();
    let link = [&b"app.dbg\0"[..], &crc32fast::hash(&debug).to_le_bytes()].concat();
    machine.put("app", &Elf { sections: vec![(".gnu_debuglink", link)], ..program(3) }.finish());
    machine.put("app.dbg", &program(5).finish());
    machine.put(".debug/app.dbg", &debug);
    map(&mut data, 2, "/app");
    assert_eq!(image(&machine.open(&data.finish()), "/app").debug_bytes(), Some(&debug[..]));
}

#[test]
fn the_debug_file_of_an_added_elf_is_found_and_packed() {
    let debug =
        Elf { sections: vec![(".debug_info", vec![1])], ..program(3).with_id(&ID) }.finish();
    let linked = |name: &[u8; 4]| {
        let link = [*name, crc32fast::hash(&debug).to_le_bytes()].concat();
        Elf { sections: vec![(".gnu_debuglink", link)], ..program(3) }
    };
    let with_id = program(3).with_id(&ID);
    for (elf, at, debug_at) in [
        (&with_id, "work/app", &*format!("root/usr/lib/debug/{IN_CACHE}.debug")),
        (&with_id, "work/app", &format!("cache/{IN_CACHE}/debug")),
        (&with_id, "root/bin/app", "root/usr/lib/debug/bin/app"),
        (&linked(b"dbg\0"), "root/bin/app", "root/usr/lib/debug/bin/app.debug"),
        (&linked(b"dbg\0"), "work/app", "work/dbg"),
        (&linked(b"app\0"), "work/../work/app", "work/.debug/app"),
        (&linked(b"app\0").with_id(&ID), "work/../work/app", &format!("cache/{IN_CACHE}/debug")),
    ] {
        let machine = Machine::new();
        machine.put(debug_at, &debug);
        let options = OpenOptions {
            symfs: Some(machine.root().join("root")),
            buildid_dir: Some(machine.root().join("cache")),
            elfs: vec![ElfOption { path: machine.put(at, &elf.finish()), address: None }],
            ..OpenOptions::default()
        };
        let check = |capture: &Capture| {
            assert_eq!(decode(capture).lengths(), [3]);
            assert!(capture.images().last().unwrap().debug_bytes() == Some(&debug), "{debug_at}");
        };
        let capture = machine.open_with(&call_of("/other"), options.clone()).unwrap();
        check(&capture);
        let mut bundle = Vec::new();
        capture.pack(&options).unwrap().write(Path::new("bundle"), &mut bundle).unwrap();
        drop(machine);
        check(&Machine::new().open(&bundle));
    }
}

#[test]
fn no_code_comes_from_a_bundle_that_took_the_place_of_the_open_one() {
    let mut data = recording(&CONFIG, 1);
    map(&mut data, 2, "/app");
    let file = data.trace(at(9), &calls(&CONFIG, USER, &[(TEXT, 5)]), AUX_RAW).finish();
    let [old, new] = [3, 300].map(|instructions| {
        let (machine, mut bundle) = (Machine::new(), Vec::new());
        machine.put("app", &program(instructions).finish());
        let capture = machine.open(&file);
        assert_eq!(decode(&capture).lengths(), [instructions as u32]);
        capture.pack(&machine.options()).unwrap().write(Path::new("bundle"), &mut bundle).unwrap();
        bundle
    });
    let machine = Machine::new();
    let capture = machine.open(&old);
    fs::rename(machine.put("new", &new), capture.path()).unwrap();
    assert_eq!(decode(&capture).gaps, [missing("/app")]);
    assert_eq!(image(&capture, "/app").bytes(), Err("changed while being read"));
}

#[test]
fn a_32_bit_process_has_its_own_vdso() {
    let (machine, mut data) = (Machine::new(), recording(&CONFIG, 1));
    let thumb = Assembler::new(0, Isa::T32).narrow_filler(5).ret().finish().bytes;
    machine.put(format!(".debug/{IN_CACHE}/vdso"), &Elf::new(0, &thumb).with_id(&ID).finish());
    data.mmap2(at(3), 0xf700_0000..0xf700_2000, 0, "[vdso]");
    data.build_id("[vdso]", &[1; 20]).build_id("[vdso32]", &ID);
    let mut trace = Writer::new(&CONFIG);
    trace
        .start(Location::new(0xf700_1000, Isa::T32), Context { aarch64: false, ..USER })
        .atoms("E");
    assert_eq!(
        decode(&machine.open(&data.trace(at(9), trace.bytes(), AUX_RAW).finish())).lengths(),
        [6]
    );
}

#[test]
fn jit_code_is_that_of_its_time() {
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let record = |kind: u64, time, body: Vec<u8>| {
        [words(&[kind | (16 + body.len() as u64) << 32, time]), body].concat()
    };
    let load = |time, address, name: &[u8], code: Vec<u8>| {
        record(
            0,
            time,
            [words(&[0, address, address, code.len() as u64, time]), name.to_vec(), code].concat(),
        )
    };
    let run = |has_counter_times: bool| {
        let dump = [
            words(&[0x1_4a69_5444, 40, 0, 0, has_counter_times.into()]),
            load(5, TEXT, b"first\0", function(3)),
            load(20, TEXT, b"second\0", function(5)),
            record(1, 35, words(&[0, TEXT + 64, TEXT, TEXT + 64, 20, 20])),
        ];
        let (machine, mut data) = (Machine::new(), recording(&CONFIG, 1));
        machine.put("tmp/jit-42.dump", &dump.concat());
        data.mmap2(at(2), 0x1000..0x2000, 0, "/tmp/jit-42.dump");
        [3, 25].into_iter().for_each(|time| map(&mut data, time, "//anon"));
        let trace =
            calls(&CONFIG, USER, &[(TEXT, 10), (TEXT, 30), (TEXT + 64, 40), (TEXT + 512, 45)]);
        let capture = machine.open(&data.trace(at(50), &trace, AUX_RAW).finish());
        let symbols = image(&capture, "/tmp/jit-42.dump").extra_symbols();
        assert_eq!(
            Vec::from_iter(symbols.iter().map(|it| (&*it.name, it.size))),
            [("first", 12), ("second", 20)]
        );
        decode(&capture)
    };
    let (dated, undated) = (run(true), run(false));
    assert_eq!((dated.lengths(), dated.gaps), (vec![3, 5, 5], vec![missing("//anon")]));
    assert_eq!((undated.lengths(), &undated.gaps[0]), (vec![5], &missing("[replaced code]")));
}
