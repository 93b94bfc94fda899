//! The command's options, from dictionaries.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use cstrace::analysis::ordered::Filter;
use cstrace::capture::{ElfOption, RawOptions};
use cstrace::{DecodeOptions, OpenOptions, options};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::raise;

/// How to open a capture.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Open {
    symfs: Option<PathBuf>,
    buildid_dir: Option<PathBuf>,
    vmlinux: Option<PathBuf>,
    guest_vmlinux: Option<String>,
    trust_timestamps: bool,
    elf: Vec<String>,
    core: Option<String>,
    protocol: Vec<String>,
    reg: Vec<String>,
    framing: Option<String>,
    first_frame: Option<u8>,
    aligned: bool,
}

impl Open {
    pub fn options(self) -> PyResult<OpenOptions> {
        if self.framing.is_some() && self.first_frame.is_some() {
            return Err(PyValueError::new_err("first_frame implies a framing: give only one"));
        }
        let raw = RawOptions {
            core: self.core,
            protocols: parse_all("protocol", self.protocol)?,
            registers: parse_all("reg", self.reg)?,
            layout: options::layout(parse_all("framing", self.framing)?.pop(), self.first_frame),
            starts_aligned: self.aligned,
        };
        let given = OpenOptions {
            symfs: self.symfs,
            elfs: parse_all::<ElfOption>("elf", self.elf)?,
            buildid_dir: self.buildid_dir,
            vmlinux: self.vmlinux,
            guest_vmlinux: parse_all("guest_vmlinux", self.guest_vmlinux)?.pop(),
            trust_timestamps: self.trust_timestamps,
            raw,
            ..OpenOptions::default()
        };
        options::complete(given).map_err(raise)
    }
}

/// What to decode of it, and how.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Scope {
    threads: Option<NonZeroUsize>,
    strict: bool,
    cpu: Vec<String>,
    pid: Vec<u32>,
    tid: Vec<u32>,
    time: Option<String>,
    dso: Vec<String>,
}

/// A [`Scope`], checked.
#[derive(Clone)]
pub struct Selection {
    pub options: DecodeOptions,
    pub filter: Filter,
    pub strict: bool,
}

impl Scope {
    pub fn selection(self) -> PyResult<Selection> {
        let cpus = |text: &String| options::cpus(text).map_err(|why| refuse("cpu", text, why));
        let filter = Filter {
            cpus: self.cpu.iter().map(cpus).collect::<PyResult<_>>()?,
            pids: self.pid,
            tids: self.tid,
            time: parse_all("time", self.time)?.pop(),
            files: self.dso,
        };
        Ok(Selection { options: options::with_threads(self.threads), filter, strict: self.strict })
    }
}

fn parse_all<T: FromStr<Err: Display>>(
    option: &str,
    texts: impl IntoIterator<Item = String>,
) -> PyResult<Vec<T>> {
    texts.into_iter().map(|text| text.parse().map_err(|why| refuse(option, &text, why))).collect()
}

fn refuse(option: &str, text: &str, why: impl Display) -> PyErr {
    PyValueError::new_err(format!("{option}={text:?}: {why}"))
}
