//! The library as C programs see it, alone and beside OpenCSD.

#![cfg(target_os = "linux")]

mod building;
mod elements;
mod perf;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A fresh installation of the library under test, and a place to work.
struct Prefix(TempDir);

impl Prefix {
    fn new() -> Self {
        let prefix = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let built = env::current_exe().unwrap().with_file_name("");
        run(Command::new(source("install.sh")).arg(prefix.0.path()).arg(built));
        prefix
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A compiler that finds our headers and libraries first.
    fn cc(&self) -> Command {
        let mut cc = cc();
        cc.arg("-I").arg(self.path("include")).arg("-L").arg(self.path("lib"));
        cc
    }

    /// Builds `tests/c/programs/NAME.c`.
    fn build(&self, mut cc: Command, name: &str, libraries: &[&str]) -> PathBuf {
        let file = source(&format!("tests/c/programs/{name}.c"));
        run(cc.arg(file).arg("-o").arg(self.path(name)).args(libraries));
        self.path(name)
    }

    /// `program` on our library.
    fn ours(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.theirs(program);
        command.env("LD_LIBRARY_PATH", self.path("lib"));
        command
    }

    /// `program` on the library that came with it.
    fn theirs(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("HOME", self.0.path());
        command.env_remove("LD_LIBRARY_PATH").env_remove("DEBUGINFOD_URLS");
        command
    }
}

fn cc() -> Command {
    let mut cc = Command::new(env::var_os("TARGET_CC").unwrap_or("cc".into()));
    cc.args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-pthread"]);
    cc
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn outside(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

/// The standard output of a command that must succeed.
fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Where two outputs first differ.
fn difference(theirs: &str, ours: &str) -> Option<String> {
    let lines = |text| str::lines(text).map(Some).chain([None]);
    let mut pairs = lines(theirs).zip(lines(ours)).enumerate();
    let (number, (theirs, ours)) = pairs.find(|(_, (theirs, ours))| theirs != ours)?;
    Some(format!("line {number}:\n  theirs {theirs:?}\n  ours   {ours:?}"))
}

const C_TESTS: [&str; 4] = ["memory", "trees", "custom", "fields"];

#[test]
fn the_c_tests_pass() {
    let prefix = Prefix::new();
    for name in C_TESTS {
        run(&mut prefix.ours(prefix.build(prefix.cc(), name, &["-lopencsd_c_api"])));
    }
}

#[test]
#[ignore = "needs valgrind"]
fn the_c_tests_are_clean_under_valgrind() {
    let prefix = Prefix::new();
    for name in C_TESTS {
        let program = prefix.build(prefix.cc(), name, &["-lopencsd_c_api"]);
        run(prefix
            .ours("valgrind")
            .args(["-q", "--error-exitcode=9", "--leak-check=full"])
            .arg(program));
    }
}
