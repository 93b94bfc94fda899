//! Exact counts, and the exports that are made from them.

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../common/mod.rs"]
mod common;
mod consumers;
mod counts;
mod files;
mod firmware;
mod formats;
mod kernel;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

/// A folder to run shell commands in. They find the command as `$CSTRACE`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, script: &str) -> Command {
        let mut command = common::command_in(self.0.path(), "sh");
        command.args(["-ec", script]);
        command.env("CSTRACE", env!("CARGO_BIN_EXE_cstrace"));
        command.env("PROGRAMS", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/profiles/programs"));
        command
    }

    /// Standard output and then standard error.
    fn ends(&self, script: &str, succeeds: bool) -> String {
        let Output { status, stdout, stderr } = self.command(script).output().unwrap();
        let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        assert_eq!(status.success(), succeeds, "{script}\n{status}: {text}");
        text
    }

    fn run(&self, script: &str) -> String {
        self.ends(script, true)
    }

    fn fails(&self, script: &str) -> String {
        self.ends(script, false)
    }
}
