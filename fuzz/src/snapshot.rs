//! Snapshots. An input is a command, and the files that [`FILES`] names.

use cstrace_encode::containers::snapshot::{self, Buffer, Format};
use cstrace_encode::frames;

use crate::Target;
use crate::captures::{Folder, analyse, join, split};
use crate::perf::with_commands;
use crate::units::{Protocol, TRACE_ID, Unit};

pub const FILES: [&str; 6] =
    ["snapshot.ini", "trace.ini", "cpu_0.ini", "source_0.ini", "trace_0.bin", "memory_0_0.bin"];

pub struct Snapshot(Folder);

impl Snapshot {
    pub fn new() -> Self {
        Self(Folder::new())
    }
}

/// A snapshot of each protocol, in the order of [`FILES`].
pub fn samples() -> impl Iterator<Item = [Vec<u8>; 6]> {
    Protocol::ALL.into_iter().enumerate().map(|(at, protocol)| {
        let size = |unit: &Unit| unit.core.dumps[0].bytes.len();
        let Unit { mut core, mut stream, .. } =
            Unit::all(protocol).into_iter().min_by_key(size).unwrap();
        core.dumps.truncate(1);
        stream.truncate(300);
        (core.dumps[0].space, core.dumps[0].offset) = ((at == 1).then_some("N"), 4 * at);
        let (format, bytes) = match at % 2 {
            0 => (Format::Coresight, frames::format(TRACE_ID, &stream)),
            _ => (Format::SourceData, stream),
        };
        let files = snapshot::files(&[Buffer { format, bytes, cores: vec![core] }]);
        FILES.map(|name| files.iter().find(|file| file.0 == name).unwrap().1.clone())
    })
}

impl Target for Snapshot {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let as_on_windows = |mut files: [Vec<u8>; 6]| {
            let text = format!("\u{feff}; saved\n{}", String::from_utf8_lossy(&files[1]));
            files[1] =
                text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
            files
        };
        let samples = samples().chain(samples().take(1).map(as_on_windows));
        samples.flat_map(|files| with_commands(&join(files))).collect()
    }

    fn run(&self, input: &[u8]) {
        let [command, files @ ..] = input else { return };
        for (name, bytes) in FILES.iter().zip(split(files)) {
            // A snapshot may name any file, and a fuzzer's must stay in its folder.
            let is_kept = |byte: &u8| !name.ends_with(".ini") || !b"/\\".contains(byte);
            self.0.put(name, &Vec::from_iter(bytes.iter().copied().filter(is_kept)));
        }
        self.0.open("").map(|capture| analyse(&capture, *command));
    }
}
