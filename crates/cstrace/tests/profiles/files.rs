//! What `export` leaves on the disk.

use std::fs;

use cstrace_encode::program::Options;

use crate::Folder;
use crate::counts::Case;

fn with_demo() -> Folder {
    let folder = Folder::new();
    cstrace::demo::write(&folder.path("demo")).unwrap();
    folder
}

#[test]
fn captures_of_one_binary_add_up() {
    let folder = with_demo();
    folder.run("cp -r demo copy; $CSTRACE export --to autofdo demo -o one");
    folder.run("$CSTRACE export --to autofdo demo copy demo -o three");
    assert_eq!(folder.list("one"), folder.list("three"));
    for name in folder.list("one") {
        let tripled = |line: &str| match line.split_once(':') {
            Some((place, count)) => format!("{place}:{}\n", 3 * count.parse::<u64>().unwrap()),
            None => format!("{line}\n"),
        };
        let expected: String = folder.text(&format!("one/{name}")).lines().map(tripled).collect();
        assert_eq!(folder.text(&format!("three/{name}")), expected);
    }
}

#[test]
fn different_binaries_of_one_name_get_a_file_each() {
    let [a, b] = [1, 2].map(|seed| Case::new(seed, Options::random(seed), &[]));
    let (folder, a, b) = (Folder::new(), a.folder.path().display(), b.folder.path().display());
    folder.run(&format!(
        "$CSTRACE export --to bolt {a} {b} -o ab; $CSTRACE export --to bolt {b} {a} -o ba"
    ));
    let names = folder.list("ab");
    assert_eq!(names.iter().filter(|name| name.starts_with("memory_0_0.bin-xxh3-")).count(), 2);
    folder.run("diff -r ab ba");
}

#[test]
fn an_empty_capture_is_named_and_spoils_only_a_strict_export() {
    let folder = with_demo();
    folder.run("cp -r demo empty; : > empty/trace_0.bin");
    assert!(
        folder.run("$CSTRACE export --to llvm demo empty -o out").contains("empty: holds no trace")
    );
    folder.fails("$CSTRACE export --to llvm --strict demo empty -o strict");
    folder.fails("$CSTRACE export --to llvm empty empty -o none");
    assert!(folder.fails("$CSTRACE export --to lcov demo -o cov.info").contains("-g"));
    assert!(
        folder
            .fails("$CSTRACE export --to perf --itrace=i demo -o few.data")
            .contains("no samples")
    );
    let unselected = folder.fails("$CSTRACE export --to perf --time 5,6 demo -o none.data");
    assert!(unselected.contains("no execution passes the filters"), "{unselected}");
    assert_eq!(folder.list("."), ["demo", "empty", "out"]);
}

#[test]
fn a_pipe_gets_no_part_of_a_perf_data() {
    let text = with_demo().fails("$CSTRACE export --to perf --itrace=b demo -o /dev/stdout");
    assert!(text.starts_with("cstrace: /dev/stdout: is not a file"), "{text}");
}

#[test]
fn the_debug_file_of_an_added_elf_is_an_input() {
    use cstrace::encode::containers::elf::Elf;

    let folder = with_demo();
    let code = std::fs::read(folder.path("demo/memory_0_0.bin")).unwrap();
    let mut elf = Elf::new(0x40_0000, &code).with_id(&[1; 20]);
    elf.sections.push((".gnu_debuglink", b"app.dbg\0\0\0\0\0".to_vec()));
    for name in ["app", "app.dbg"] {
        std::fs::write(folder.path(name), elf.finish()).unwrap();
    }
    let text = folder.fails("$CSTRACE export --to folded demo --elf app -o app.dbg");
    assert!(text.contains("is an input"), "{text}");
}

#[test]
fn no_input_is_replaced() {
    let folder = with_demo();
    folder.run("cp -r demo before; ln -s demo/trace_0.bin link");
    let inputs = folder.list("demo").into_iter().map(|name| format!("demo/../demo/{name}"));
    for input in inputs.chain(["link".to_owned()]) {
        let said = folder.fails(&format!("$CSTRACE export --to perf --itrace=b demo -o {input}"));
        assert!(said.contains("is an input"), "{said}");
    }
    folder.run("diff -r demo before");
    // An earlier output is no input, wherever it lies.
    folder.run("for i in 1 2; do $CSTRACE export --to perf --itrace=b demo -o demo/out.data; done");
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let folder = with_demo();
    fs::write(folder.path("out.data"), "old").unwrap();
    let said =
        folder.fails("ulimit -f 8; $CSTRACE export --to perf --itrace=i1il demo -o out.data");
    assert!(said.contains("out.data: File too large"), "{said}");
    assert_eq!(
        (folder.list("."), &*folder.text("out.data")),
        (vec!["demo".into(), "out.data".into()], "old")
    );
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_no_file() {
    use std::os::unix::process::ExitStatusExt;

    let (folder, case) = (Folder::new(), Case::new(1, Options::random(1), &[]));
    let export = format!(
        "exec $CSTRACE export --to llvm {} -o out 2>/dev/null",
        case.folder.path().display()
    );
    // The export stops at the last file, a pipe that nobody reads, with the others unfinished.
    folder.run(&export);
    let counts = case.count(1, usize::MAX, &Default::default()).counts;
    let names = cstrace::analysis::export::file_names(&counts);
    let [_, .., (_, last)] = &names[..] else { panic!("the case has one binary") };
    folder.run(&format!("rm out/*; mkfifo out/{last}"));
    let mut child = folder.command(&export).spawn().unwrap();
    while folder.list("out").len() < names.len() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    folder.run(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert_eq!(folder.list("out"), [&**last]);
}
