//! Files and pipes that hold nothing but trace, as a probe delivers it.
//!
//! [`options`] has what the user says, [`cores`] what follows from the core, and [`survey`] finds
//! the rest from the [`evidence`] in the first bytes.

mod cores;
mod evidence;
mod live;
mod options;
mod survey;

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cstrace_decode::frames;

pub(crate) use live::Live;
pub use options::{ProtocolOption, RawOptions, RegisterOption, Unit};

use crate::code::{CodeMap, Images, Selector};
use crate::error::{Error, InFile, Result};
use crate::file::{DataFile, Extent};
use crate::{Buffer, Capture, Container, Layout, OpenOptions, Source, SourceId, perf};
use cores::Units;
use survey::{LAYOUT_SAMPLE, Plan, Survey, list};

/// How much of a file is searched for its sources.
const FILE_SAMPLE: u64 = 2 << 20;
/// How much of a pipe is held back, at most, while its content is in doubt.
const LIVE_SAMPLE: usize = 64 << 10;

const PERF_MAGICS: [&[u8]; 2] = [b"PERFILE2", b"2ELIFREP"];

/// Opens a file as a perf recording if it starts as one does, and otherwise as raw trace.
pub(crate) fn open_file(file: Arc<DataFile>, options: &OpenOptions) -> Result<Capture> {
    let start = |most: u64| {
        let mut bytes = vec![0; file.len.min(most) as usize];
        file.read_at(0, &mut bytes).map(|()| bytes)
    };
    if file.len == 0 || PERF_MAGICS.contains(&&start(8)?[..]) {
        return perf::open(&file, None, options);
    }
    let (options, path) = (&options.raw, file.path.clone());
    let units = Units::new(options).in_file(&path)?;
    let start = &start(FILE_SAMPLE)?;
    // What comes later may have slipped.
    let can_be_memory = frames::is_memory(&start[..start.len().min(LAYOUT_SAMPLE)]);
    let survey = Survey { options, units: &units, start, is_all: true, can_be_memory };
    let plan = survey.plan().in_file(&path)?.ok_or_else(|| Error::new(&path, "is too short"))?;
    capture(&path, plan, &units, options, vec![Extent::whole(file)])
}

/// Opens a pipe, and reads only as much raw trace as it takes to tell what it is.
pub(crate) fn open_live(
    path: &Path,
    mut pipe: impl Read + Send + 'static,
    options: &OpenOptions,
) -> Result<Capture> {
    let units = Units::new(&options.raw).in_file(path)?;
    let (mut start, mut piece) = (Vec::new(), vec![0; LIVE_SAMPLE]);
    let plan = loop {
        let read = live::read_some(&mut pipe, &mut piece).in_file(path)?;
        start.extend(read);
        if read.is_empty() || PERF_MAGICS.iter().any(|magic| start.starts_with(magic)) {
            // A terminal or a FIFO can go on after an end of file.
            let rest = pipe.take(if read.is_empty() { 0 } else { u64::MAX });
            return open_file(DataFile::copy_of(path, start.chain(rest))?, options);
        }
        let is_all = start.len() >= LIVE_SAMPLE;
        let survey = Survey {
            options: &options.raw,
            units: &units,
            start: &start,
            is_all,
            can_be_memory: false,
        };
        if !PERF_MAGICS.iter().any(|magic| magic.starts_with(&start))
            && let Some(plan) = survey.plan().in_file(path)?
        {
            break plan;
        }
    };
    let mut capture = capture(path, plan, &units, &options.raw, Vec::new())?;
    capture.buffers[0].live = Some(Arc::new(Live::new(path, Cursor::new(start).chain(pipe))));
    Ok(capture)
}

fn capture(
    path: &Path,
    Plan { layout, units: planned }: Plan,
    units: &Units<'_>,
    options: &RawOptions,
    extents: Vec<Extent>,
) -> Result<Capture> {
    if layout == Layout::Raw && options.protocols.iter().any(|it| it.trace_id.is_some()) {
        return Err(Error::new(path, "has no trace IDs without frames: write --protocol NAME"));
    }
    let (mut sources, mut used) = (Vec::new(), Vec::new());
    for (&id, unit) in &planned {
        let trace_id = (layout != Layout::Raw).then_some(id);
        let (protocol, registers) = units.protocol(unit, trace_id)?;
        let is_etm = unit.traces_instructions();
        let name = if is_etm { "ETM".to_owned() } else { unit.to_string().to_uppercase() };
        let name = trace_id.map_or(name.clone(), |id| format!("{name}_{id}"));
        let cpu = is_etm.then(|| sources.iter().filter(|it: &&Source| it.cpu.is_some()).count());
        let (cpu, core) = (cpu.map(|cpu| cpu as u32), options.core.clone());
        sources.push(Source { name, cpu, core, trace_id, protocol });
        used.extend(registers);
    }
    if let Some((_, unused)) =
        options.registers.iter().enumerate().find(|(at, _)| !used.contains(at))
    {
        let units = list(sources.iter().map(|source| &source.name), "or");
        return Err(Error::new(path, format!("decoding {units} uses no register {}", unused.name)));
    }
    let ids = (0..sources.len()).map(SourceId).collect();
    Ok(Capture {
        path: PathBuf::new(),
        container: Container::Raw,
        sources,
        buffers: vec![Buffer::new("trace".into(), layout, ids, extents)],
        code: CodeMap::new(Images::default(), Vec::new(), Selector::Uniform),
        notes: Vec::new(),
    })
}
