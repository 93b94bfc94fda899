//! The options that every command has for its capture.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use cstrace::capture::ElfOption;
use cstrace::{Capture, DecodeOptions, Error, OpenOptions, options};

use crate::raw::Raw;
use crate::text;

#[derive(clap::Args, Default)]
pub struct Input {
    /// A perf.data file or folder, a snapshot folder, a bundle, raw trace, or - for standard input [default: perf.data]
    capture: Option<PathBuf>,
    /// The capture, as perf names it
    #[arg(short, long, value_name = "CAPTURE", conflicts_with = "capture")]
    input: Option<PathBuf>,
    /// Look for the traced machine's files under this folder
    #[arg(long, value_name = "FOLDER")]
    symfs: Option<PathBuf>,
    /// perf's cache of files by build ID [default: ~/.debug]
    #[arg(long, value_name = "FOLDER")]
    buildid_dir: Option<PathBuf>,
    /// The traced kernel, for a recording made without --kcore
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// The kernel of a guest, with the address of its _text if KASLR moved it
    #[arg(long, alias = "guestvmlinux", value_name = "FILE[@ADDRESS]")]
    guest_vmlinux: Option<ElfOption>,
    /// Take trace timestamps for the kernel's counter, even if the recording does not say so
    #[arg(long)]
    pub trust_timestamps: bool,
    /// Add an ELF file's code, at its link address or with its lowest segment at ADDRESS
    #[arg(long, value_name = "FILE[@ADDRESS]")]
    elf: Vec<ElfOption>,
    /// Decode on at most this many threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    raw: Raw,
}

impl Input {
    /// A capture that another command has just written.
    pub fn of(capture: &Path, buildid_dir: Option<PathBuf>) -> Self {
        Self { capture: Some(capture.to_owned()), buildid_dir, ..Self::default() }
    }

    pub fn open(&self) -> Result<Capture, Error> {
        self.open_with(self.open_options()?)
    }

    pub fn open_options(&self) -> Result<OpenOptions, Error> {
        options::complete(OpenOptions {
            symfs: self.symfs.clone(),
            elfs: self.elf.clone(),
            buildid_dir: self.buildid_dir.clone(),
            vmlinux: self.vmlinux.clone(),
            guest_vmlinux: self.guest_vmlinux.clone(),
            trust_timestamps: self.trust_timestamps,
            raw: self.raw.options(),
            ..OpenOptions::default()
        })
    }

    pub fn open_with(&self, options: OpenOptions) -> Result<Capture, Error> {
        self.open_at(self.path(), &options)
    }

    pub fn path(&self) -> &Path {
        self.capture.as_deref().or(self.input.as_deref()).unwrap_or(Path::new("perf.data"))
    }

    pub fn open_at(&self, path: &Path, options: &OpenOptions) -> Result<Capture, Error> {
        let capture = Capture::open(path, options)?;
        capture.notes().iter().for_each(|note| text::warn(format!("{}: {note}", path.display())));
        Ok(capture)
    }

    pub fn decode_options(&self) -> DecodeOptions {
        options::with_threads(self.threads)
    }
}
