//! The command, run as users run it.

mod check;
#[path = "../common/mod.rs"]
mod common;
mod etm3;
mod firmware;
#[cfg(target_os = "linux")]
mod large;
mod listings;
#[cfg(target_os = "linux")]
mod mishaps;
mod pack;
mod recordings;
mod script;
mod wrong_code;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// A folder to run in, which holds the demo as `demo`.
struct Shell(TempDir);

#[derive(Debug)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        cstrace::demo::write(&shell.path("demo")).unwrap();
        shell
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn edit(&self, name: &str, edit: impl FnOnce(Vec<u8>) -> Vec<u8>) {
        fs::write(self.path(name), edit(fs::read(self.path(name)).unwrap())).unwrap();
    }

    fn command(&self, program: &Path, words: &str) -> Command {
        let mut command = common::command_in(self.0.path(), program);
        command.args(words.split_whitespace());
        command
    }

    fn run_as(&self, program: &Path, words: &str) -> Ran {
        let output = self.command(program, words).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            status: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    fn run(&self, words: &str) -> Ran {
        self.run_as(cstrace(), words)
    }
}

fn cstrace() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_cstrace"))
}

#[test]
fn the_demo_runs_twice_and_spares_other_files() {
    let shell = Shell::new();
    for _ in 0..2 {
        let ran = shell.run("demo");
        assert_eq!((ran.status, &*ran.err), (0, ""));
        assert!(
            ran.out.contains("from 0x400028 to 0x400038") && ran.out.contains("Nothing was lost")
        );
    }
    assert_eq!(shell.run("demo new/folder").status, 0);
    fs::write(shell.path("cstrace-demo/trace.ini"), "mine").unwrap();
    assert!(shell.run("demo").err.contains("cstrace-demo: holds other files"));
    assert_eq!(fs::read(shell.path("cstrace-demo/trace.ini")).unwrap(), b"mine");
}

#[test]
#[ignore = "needs valgrind"]
fn the_command_is_clean_under_valgrind() {
    let shell = Shell::new();
    for words in ["check demo --threads 2", "script demo --threads 2"] {
        let mut valgrind = shell.command(Path::new("valgrind"), "-q --error-exitcode=9");
        let output = valgrind.arg(cstrace()).args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(output.stdout, shell.run(words).out.as_bytes());
    }
}
