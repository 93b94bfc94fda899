//! Call stacks, and the commands that show them.

mod agreement;
#[path = "../common/mod.rs"]
mod common;
mod consumers;
mod outputs;
mod properties;
mod rules;
mod story;

use std::path::Path;
use std::process::Command;

/// Runs a program that must succeed, and gives its standard output and standard error.
fn succeed(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{command:?}: {err}");
    (out, err)
}

fn cstrace(folder: &Path, words: &str) -> Command {
    let mut command = common::command_in(folder, env!("CARGO_BIN_EXE_cstrace"));
    command.args(words.split_whitespace());
    command
}
