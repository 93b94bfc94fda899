//! What the tests of the command share.

use std::path::Path;
use std::process::Command;

/// `program`, to run in `home` with nothing from the developer's own caches and servers.
pub fn command_in(home: &Path, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(home).env("HOME", home).env_remove("DEBUGINFOD_URLS");
    // With `--release`, Cargo's library path would give the peer our library for OpenCSD.
    command.env_remove("LD_LIBRARY_PATH");
    command
}

/// The lines of `text`, with single spaces between their words.
pub fn squeezed(text: &str) -> Vec<String> {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}
