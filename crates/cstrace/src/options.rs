//! What the options of the command mean, for any program that offers the same ones.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use crate::capture::Layout;
use crate::decode::frames::Framing;
use crate::{DecodeOptions, Error, OpenOptions};

/// A thread keeps a cache of its own, and more than this cannot be fed.
const MOST_THREADS: usize = 256;

/// Checks the paths that a user gave, and adds what the environment offers: perf's cache in
/// `~/.debug`, and the servers in `DEBUGINFOD_URLS`.
pub fn complete(given: OpenOptions) -> Result<OpenOptions, Error> {
    for (folder, option) in [(&given.symfs, "--symfs"), (&given.buildid_dir, "--buildid-dir")] {
        if let Some(folder) = folder.as_deref().filter(|folder| !folder.is_dir()) {
            return Err(Error::new(folder, format!("is not a folder, which {option} needs")));
        }
    }
    if let Some(vmlinux) = given.vmlinux.as_deref().filter(|vmlinux| !vmlinux.is_file()) {
        return Err(Error::new(vmlinux, "is not a file, which --vmlinux needs"));
    }
    let own_cache = || Some(std::env::home_dir()?.join(".debug"));
    Ok(OpenOptions {
        buildid_dir: given.buildid_dir.or_else(own_cache),
        #[cfg(feature = "debuginfod")]
        debuginfod: given.debuginfod.or_else(crate::capture::Debuginfod::from_environment),
        ..given
    })
}

/// Decodes on at most so many `threads`, or on one for each core.
pub fn with_threads(threads: Option<NonZeroUsize>) -> DecodeOptions {
    let options = DecodeOptions::default();
    let threads = threads.map_or(options.threads, usize::from).min(MOST_THREADS);
    DecodeOptions { threads, ..options }
}

/// Parses a CPU, or a range of them such as `4-7`.
pub fn cpus(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write a number, or a range such as 4-7"),
    }
}

/// How raw trace is packed.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Packing {
    /// One source, with no formatter frames
    None,
    /// Frames with no sync, from which bytes may be missing
    Swo,
    /// Frames from the first byte, as in an ETB, ETF or ETR
    Memory,
    /// Frames with sync packets, from a parallel trace port
    Port,
    /// A trace port as a DSTREAM probe stores it
    Dstream,
}

impl std::str::FromStr for Packing {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        clap::ValueEnum::from_str(name, true)
            .or(Err("the kinds are none, swo, memory, port and dstream"))
    }
}

/// The layout of raw trace, as far as the user gave it. `first_frame` implies frames with no sync.
pub fn layout(packing: Option<Packing>, first_frame: Option<u8>) -> Option<Layout> {
    Some(match packing.or(first_frame.map(|_| Packing::Swo))? {
        Packing::None => Layout::Raw,
        Packing::Swo => Layout::Framed(Framing::Unsynced { first: first_frame }),
        Packing::Memory => Layout::Framed(Framing::Memory),
        Packing::Port => Layout::Framed(Framing::Port),
        Packing::Dstream => Layout::Framed(Framing::Dstream),
    })
}
