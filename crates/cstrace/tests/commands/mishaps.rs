//! Full disks, signals, closed pipes, and inputs that shrink or are no files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::{Shell, cstrace};

const WRITERS: &[&str] = &[
    "pack demo -o out",
    "report demo --html out",
    "export demo --to autofdo -o out/new",
    "export demo --to llvm -o out",
    "export demo --to bolt -o out",
    "export demo --to perf --itrace=b -o out",
    "export demo --to perfetto -o out",
    "export demo --to folded -o out",
    #[cfg(all(feature = "parquet", target_endian = "little"))]
    "export demo --to parquet -o out",
];

const PRINTERS: &[&str] = &[
    "check demo",
    "script demo",
    "calls demo",
    "report demo",
    "report demo --html -",
    "export demo --to folded -o -",
    "lister -ss_dir demo -decode -logstdout",
    "packets demo",
    "info demo",
];

const TRACE: &str = "demo/trace_0.bin";
const CODE: &str = "demo/memory_0_0.bin";

/// A background job starts with SIGINT ignored, or SIGHUP under `nohup`, and its children inherit that.
#[allow(unsafe_code)]
fn heed_ctrl_c(command: &mut Command) {
    // SAFETY: `signal` can be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            [libc::SIGINT, libc::SIGHUP]
                .into_iter()
                .for_each(|it| _ = libc::signal(it, libc::SIG_DFL));
            Ok(())
        })
    };
}

impl Shell {
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[track_caller]
    fn assert_untouched(&self, words: &str) {
        assert_eq!(self.names("."), ["demo"], "{words}");
    }

    /// Starts a command that stops at its first warning, until the other end is read.
    fn start_stalled(&self, words: &str) -> (Child, UnixStream) {
        let (mut theirs, ours) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        while theirs.write(&[b' '; 1024]).is_ok() {}
        theirs.set_nonblocking(false).unwrap();
        let mut command = self.command(cstrace(), words);
        heed_ctrl_c(&mut command);
        (command.stdout(Stdio::null()).stderr(OwnedFd::from(theirs)).spawn().unwrap(), ours)
    }
}

fn wait_until(child: &mut Child, is_ready: impl Fn() -> bool) {
    while !is_ready() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn signal(child: &Child, number: i32) {
    let kill = format!("kill -{number} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

fn closed_pipe() -> Stdio {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    writer.into()
}

fn text(mut from: impl Read) -> String {
    let mut text = String::new();
    from.read_to_string(&mut text).unwrap();
    text.trim().to_owned()
}

/// A limit on the size of files fails a write just where a full disk would.
#[test]
fn a_full_disk_leaves_nothing() {
    let shell = Shell::new();
    for words in WRITERS.iter().chain(&["demo out"]) {
        let mut command = shell.command(Path::new("sh"), "-c");
        command.arg(format!("ulimit -f 0; exec \"$0\" {words}")).arg(cstrace());
        let output = command.output().unwrap();
        let said = text(&output.stderr[..]);
        let last = said.lines().last().unwrap_or_default();
        assert!(last.starts_with("cstrace: out") && last.contains("too large"), "{words}: {said}");
        assert_eq!(output.status.code(), Some(1));
        shell.assert_untouched(words);
    }
}

#[test]
fn full_standard_output_is_an_error_and_a_closed_one_is_not() {
    let shell = Shell::new();
    for words in PRINTERS {
        let run = |out: Stdio| {
            let output = shell.command(cstrace(), words).stdout(out).output().unwrap();
            (output.status.code().unwrap(), text(&output.stderr[..]))
        };
        let (status, said) = run(File::options().write(true).open("/dev/full").unwrap().into());
        assert!(status == 1 && said.contains("standard output: No space"), "{words}: {said}");
        assert_eq!(run(closed_pipe()), (0, String::new()), "{words}");
    }
    shell.assert_untouched("printing");
}

#[test]
fn a_closed_pipe_that_is_named_as_the_output_is_no_error_either() {
    let shell = Shell::new();
    for words in [
        "pack demo -o",
        "report demo --html",
        "export demo --to perfetto --by-instructions -o",
        "export demo --to folded -o",
        "lister -ss_dir demo -decode -logfilename",
    ] {
        // Unlike a FIFO, a pipe with no name can be opened when it has no reader.
        let mut command = shell.command(cstrace(), &format!("{words} /dev/stdout"));
        let output = command.stdout(closed_pipe()).output().unwrap();
        assert_eq!((output.status.code(), &*text(&output.stderr[..])), (Some(0), ""), "{words}");
    }
}

#[test]
fn a_link_that_is_named_as_the_output_stays() {
    let shell = Shell::new();
    let expected = shell.run("export demo --to folded -o -").out;
    let (nameless, link) = (tempfile::tempfile().unwrap(), shell.path("demo/link"));
    for target in ["../new", "/proc/self/fd/1"] {
        std::os::unix::fs::symlink(target, &link).unwrap();
        let mut command = shell.command(cstrace(), "export demo --to folded -o demo/link");
        assert!(command.stdout(nameless.try_clone().unwrap()).status().unwrap().success());
        assert!(link.is_symlink(), "{target}");
        fs::remove_file(&link).unwrap();
    }
    assert_eq!(
        [text(File::open(shell.path("new")).unwrap()), text(nameless)],
        [expected.trim(); 2]
    );
}

#[test]
fn an_interrupted_command_says_so() {
    let shell = Shell::new();
    for words in WRITERS.iter().chain(PRINTERS).filter(|words| !words.starts_with("lister")) {
        let mut command = shell.command(cstrace(), &words.replace("demo", "-"));
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so the command has started to read.
        let mut input = child.stdin.take().unwrap();
        input.write_all(&b"PERFILE2".repeat(1 << 17)).unwrap();
        signal(&child, libc::SIGTERM);
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM), "{words}");
        assert_eq!(text(child.stderr.unwrap()), "cstrace: interrupted", "{words}");
        shell.assert_untouched(words);
    }
}

#[test]
fn a_signal_removes_the_unfinished_file() {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let (shell, words) = (Shell::new(), "export demo --to perf --itrace=b -o out");
        // The gap is warned of while the file is open.
        shell.edit(TRACE, |trace| [&trace[..], &[1; 3]].concat());
        let (mut child, _unread) = shell.start_stalled(words);
        wait_until(&mut child, || shell.names(".").len() == 2);
        signal(&child, number);
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        shell.assert_untouched(words);
    }
}

#[test]
fn an_input_that_shrinks_is_named_and_nothing_is_written() {
    let decoders = PRINTERS.iter().take_while(|words| !words.starts_with("lister"));
    for words in WRITERS.iter().chain(decoders) {
        for (name, len) in [(TRACE, 16), (CODE, 0), (CODE, 8)] {
            let shell = Shell::new();
            // This is warned of once the capture is open.
            shell.edit("demo/cpu_0.ini", |ini| {
                text(&ini[..]).replace("length=0x", "length=0x1000").into()
            });
            let (mut child, stderr) = shell.start_stalled(words);
            let maps = format!("/proc/{}/maps", child.id());
            wait_until(&mut child, || fs::read_to_string(&maps).unwrap().contains(CODE));
            File::options().write(true).open(shell.path(name)).unwrap().set_len(len).unwrap();
            let said = text(stderr);
            assert!(said.ends_with(&format!("{name}: shrank while being read")), "{words}: {said}");
            assert_eq!(child.wait().unwrap().code(), Some(1));
            shell.assert_untouched(words);
        }
    }
}

/// Makes a listing far longer than a pipe holds, and returns the words for it.
fn long_listing(shell: &Shell, old: Option<&str>) -> &'static str {
    shell.edit(TRACE, |trace| trace.repeat(4000));
    old.inspect(|old| fs::write(shell.path("log"), old).unwrap());
    "lister -ss_dir demo -decode -logstdout -logfilename log"
}

#[test]
fn a_lister_that_fails_leaves_its_log_as_it_was() {
    type Mishap = fn(&Shell, &mut Child);
    let mishaps: [(Mishap, &str); 4] = [
        (|_, child| signal(child, libc::SIGINT), "interrupted"),
        (|shell, _| drop(File::create(shell.path(TRACE))), "shrank"),
        (|shell, _| drop(File::create(shell.path(CODE))), "shrank"),
        (|_, child| child.stdout = None, ""),
    ];
    for old in [None, Some("an earlier listing\n")] {
        let log = |shell: &Shell| fs::read_to_string(shell.path("log")).ok();
        for (mishap, message) in mishaps {
            let shell = Shell::new();
            let mut command = shell.command(cstrace(), long_listing(&shell, old));
            heed_ctrl_c(&mut command);
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            wait_until(&mut child, || log(&shell).is_some_and(|log| log.len() > 1000));
            mishap(&shell, &mut child);
            // Reading would let it race the signal to the end.
            if message == "interrupted" {
                child.wait().unwrap();
            }
            let said = text(&child.wait_with_output().unwrap().stderr[..]);
            assert!(said.contains(message) && log(&shell).as_deref() == old, "{message}: {said}");
        }
        let shell = Shell::new();
        let limited = format!("ulimit -f 9; exec \"$0\" {}", long_listing(&shell, old));
        let output = shell.command(Path::new("sh"), "-c").arg(limited).arg(cstrace()).output();
        assert!(text(&output.unwrap().stderr[..]).contains("log: File too large"));
        assert_eq!(log(&shell).as_deref(), old);
    }
}

#[test]
fn a_lister_that_fails_spares_what_others_added_to_its_log() {
    let shell = Shell::new();
    let mut command = shell.command(cstrace(), long_listing(&shell, Some("")));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    wait_until(&mut child, || shell.path("log").metadata().unwrap().len() != 0);
    File::options().append(true).open(shell.path("log")).unwrap().write_all(b"<other>").unwrap();
    child.stdout = None;
    child.wait().unwrap();
    assert!(fs::read_to_string(shell.path("log")).unwrap().contains("<other>"));
}

#[test]
fn a_pipe_or_device_in_a_capture_is_refused_unopened() {
    for name in [TRACE, CODE, "demo/cpu_0.ini"] {
        for (make, what) in [("mkfifo", "a pipe"), ("ln -s /dev/zero", "a device")] {
            let shell = Shell::new();
            fs::remove_file(shell.path(name)).unwrap();
            let (program, words) = make.split_once(' ').unwrap_or((make, ""));
            assert_eq!(shell.run_as(Path::new(program), &format!("{words} {name}")).status, 0);
            let cause = format!("{}: is {what}, not a regular file", &name["demo/".len()..]);
            // Without its code a capture can still be packed, to be decoded where the code is.
            let writers = WRITERS.iter().skip((name == CODE).into());
            for words in writers.chain(&PRINTERS[..4]) {
                let ran = shell.run(words);
                assert!(ran.err.contains(&cause), "{words}: {ran:?}");
                if name != CODE {
                    assert_eq!(ran.status, 1);
                    shell.assert_untouched(words);
                }
            }
            cstrace::demo::write(&shell.path("sound")).unwrap();
            for words in ["check", "check sound --elf"] {
                let given = shell.run(&format!("{words} {name}"));
                assert!(given.status == 1 && given.err.contains(&cause), "{given:?}");
            }
        }
    }
}
