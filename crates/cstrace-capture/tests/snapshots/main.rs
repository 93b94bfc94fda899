//! Snapshot folders, and the parallel driver on them.

#[cfg(unix)]
mod changing;
mod files;
mod memory;
mod recovery;
mod threads;

use std::collections::BTreeMap;
use std::fs;

use cstrace_capture::{Capture, DecodeOptions, Error, OpenOptions, Stream, Undecoded};
use cstrace_decode::Event;
use cstrace_encode::containers::snapshot::{self, Buffer};
use tempfile::TempDir;

type Streams = BTreeMap<Stream, Vec<(u64, Event)>>;

struct Folder(TempDir);

impl Folder {
    fn new(buffers: &[Buffer]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        snapshot::files(buffers).into_iter().for_each(|(name, bytes)| folder.write(&name, bytes));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.text(name);
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, text.replace(old, new));
    }

    fn open(&self) -> Result<Capture, Error> {
        Capture::open(self.0.path(), &OpenOptions::default())
    }

    fn paths(&self) -> Vec<String> {
        paths(&self.open().unwrap())
    }
}

fn decode(capture: &Capture, options: &DecodeOptions) -> (Streams, Undecoded) {
    let mut streams = Streams::new();
    let merge = |stream, mut part| {
        streams.entry(stream).or_default().append(&mut part);
        Ok::<(), Error>(())
    };
    let undecoded = capture.decode(options, |_| Vec::new(), merge).unwrap();
    (streams, undecoded)
}

/// Every range, gap and trigger, as text.
fn paths(capture: &Capture) -> Vec<String> {
    let events = decode(capture, &DecodeOptions::default()).0.into_values().flatten();
    let shown = events
        .filter(|(_, event)| matches!(event, Event::Range(_) | Event::Gap(_) | Event::Trigger));
    shown.map(|(_, event)| event.to_string()).collect()
}
