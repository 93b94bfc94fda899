//! The text of source lines.

use std::fs;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::Line;
use crate::lock;

/// A path comes from debug information, and can name anything.
const LARGEST: u64 = 64 << 20;

/// Source files, each read when first needed. Any number of threads can share it.
#[derive(Default)]
pub struct Sources(Mutex<FxHashMap<Arc<str>, Vec<Box<str>>>>);

impl Sources {
    /// The text of `line`, if its file is on this machine at the path that it was compiled from.
    pub fn text(&self, line: &Line) -> Option<String> {
        let mut files = lock(&self.0);
        let lines = files.entry(line.file.clone()).or_insert_with(|| read(&line.file));
        lines.get(line.number.checked_sub(1)? as usize).map(|text| text.to_string())
    }
}

fn read(path: &str) -> Vec<Box<str>> {
    // The files under /proc have no size.
    let is_source = |file: fs::Metadata| file.is_file() && (1..=LARGEST).contains(&file.len());
    let bytes = fs::metadata(path).is_ok_and(is_source).then(|| fs::read(path).ok()).flatten();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).lines().map(Into::into).collect()
}
