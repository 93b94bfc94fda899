//! What the targets for containers share.

use std::error::Error;
use std::fs;
use std::io::{self, Cursor};
use std::path::PathBuf;

use cstrace_analysis::counts::Counted;
use cstrace_analysis::export::{self, Profile};
use cstrace_analysis::ordered::Filter;
use cstrace_analysis::report::Report;
use cstrace_analysis::stacks::{self, Pruning, Scope, Timeline};
use cstrace_analysis::{Check, script};
use cstrace_capture::{BufferId, Capture, DecodeOptions, OpenOptions};

/// Parts an input into files.
const SEPARATOR: &[u8] = b"\xfenext\xfe";

pub fn join<T: AsRef<[u8]>>(files: impl IntoIterator<Item = T>) -> Vec<u8> {
    Vec::from_iter(files.into_iter().map(|file| file.as_ref().to_vec())).join(SEPARATOR)
}

/// The files of `input`, and then empty ones for ever.
pub fn split(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::repeat_with(move || {
        let len = memchr::memmem::find(input, SEPARATOR).unwrap_or(input.len());
        let (file, rest) = input.split_at(len);
        input = rest.strip_prefix(SEPARATOR).unwrap_or_default();
        file
    })
}

/// The only folder that a capture may read from. It stands for the traced machine's root.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap().keep())
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        let path = self.0.join(name);
        if fs::write(&path, bytes).is_err() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }

    pub fn open(&self, name: &str) -> Option<Capture> {
        let options = OpenOptions { symfs: Some(self.0.clone()), ..OpenOptions::default() };
        Capture::open(self.0.join(name), &options).ok()
    }
}

fn options(segment_bytes: usize) -> DecodeOptions {
    DecodeOptions { threads: 1, segment_bytes, ..DecodeOptions::default() }
}

/// Decodes `capture` whole and in small segments, which must agree.
pub fn check(capture: &Capture) {
    let check = |segment_bytes| {
        let mut check = Check::run(capture, &options(segment_bytes)).ok()?;
        // Sources have no order among themselves, so any can have a cause's first gap.
        for loss in check.gaps.iter_mut().filter(|loss| loss.by_source.len() > 1) {
            (loss.source, loss.offset, loss.address) = (None, None, None);
            loss.advice.clear();
        }
        Some(check)
    };
    assert_eq!(check(1 << 18), check(61));
}

type Failure = Box<dyn Error + Send + Sync>;

/// Does the work of one command on `capture`. None of them reads source files.
pub fn analyse(capture: &Capture, command: u8) -> Result<(), Failure> {
    let (options, filter, out) = (options(300), Filter::default(), &mut io::sink());
    let scope = || Scope::new(capture, options, Filter::default());
    match command % 8 {
        0 => check(capture),
        1 => (0..capture.buffers().len())
            .try_for_each(|at| capture.list_packets(BufferId(at), |_| Ok::<_, Failure>(())))?,
        2 => {
            let counts = Counted::run(capture, &options, &filter)?.counts;
            for (id, _) in export::file_names(&counts) {
                let formats = [Profile::AutoFdo, Profile::Llvm, Profile::Bolt];
                formats.into_iter().try_for_each(|format| format.write(&counts, id, out))?;
            }
        }
        3 => {
            let report = Report::run(scope())?;
            _ = (report.hot_lines(5), report.branches(5));
            stacks::write_folded(&report.profile, out)?;
        }
        4 => {
            let timeline = Timeline::new(scope(), false)?;
            stacks::write_perfetto::<Failure>(&timeline, &Pruning::default(), out)?;
        }
        5 => {
            let (itrace, out) = ("i20il".parse()?, &mut Cursor::new(Vec::new()));
            export::perf::write::<Failure>(capture, &options, &filter, &itrace, out)?;
        }
        other => {
            let mut fields = script::Fields::usual(true);
            fields.edit("+srcline,+flags,+callindent,+ipc")?;
            let how = script::Options {
                itrace: ["be", "i10ig", "cr", "i1usl"][usize::from(command / 8 % 4)].parse()?,
                fields,
                json: other == 7,
                nanoseconds: true,
                inline: true,
                full_source_path: false,
                mmap_events: true,
                task_events: true,
                messages: script::Messages::default(),
            };
            script::print::<Failure>(capture, &options, &filter, &how, out)?;
        }
    }
    Ok(())
}
