//! Arm's trace snapshot format (ARM-ECM-0611873).

mod device;
mod dumps;
mod folder;
mod ini;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cstrace_decode::frames::Framing;

pub(crate) use dumps::Views;
pub(crate) use ini::number;

use crate::error::{Error, Result};
use crate::file::{self, DataFile, Extent};
use crate::{Buffer, Capture, Container, Layout, Source, SourceId};
use device::Device;
use folder::Folder;
use ini::{Allowance, Ini, Section};

const INDEX: &str = "snapshot.ini";

/// Several times the cores and trace units of the largest machine. Matching them up takes time
/// with the square of their number.
const MOST_DEVICES: usize = 4096;
const MOST_BUFFERS: usize = 1024;

/// The index of the snapshot that `folder` is, if it is one.
pub(crate) fn index_in(folder: &Path) -> Option<PathBuf> {
    Some(Folder(folder).file(INDEX)).filter(|index| file::is_file(index))
}

pub(crate) fn open(index: &Path) -> Result<Capture> {
    let folder = Folder(index.parent().unwrap_or(index));
    let allowance = &mut Allowance::default();
    let index = Ini::read(index, allowance)?;
    let header = index.require("snapshot")?;
    if let Some(version) = header.get("version")?.filter(|version| !matches!(*version, "1" | "1.0"))
    {
        return Err(header.error(format!("version {version} is unknown: only 1.0 is defined")));
    }
    let list = index.require("device_list")?;
    if index.entries("device_list").count() > MOST_DEVICES {
        return Err(list.error(format!("has over {MOST_DEVICES} devices")));
    }
    let devices =
        index.entries("device_list").map(|(_, file)| Device::read(&folder.file(file), allowance));
    let devices = devices.collect::<Result<Vec<_>>>()?;
    let trace = Ini::read(&folder.file(index.require("trace")?.require("metadata")?), allowance)?;

    let (mut sources, mut cores) = (Vec::new(), Vec::new());
    for unit in devices.iter().filter(|device| device.is_trace_source) {
        let core_name =
            trace.entries("core_trace_sources").find(|(_, source)| unit.is_called(source));
        let core =
            core_name.and_then(|(name, _)| devices.iter().position(|core| core.is_called(name)));
        let cpu = core.map(|core| {
            devices[..core].iter().filter(|device| !device.is_trace_source).count() as u32
        });
        sources.push(unit.source(core.map(|core| &devices[core]), cpu)?);
        cores.push(core);
    }
    let buffers = buffers(folder, &trace, &sources)?;
    let (code, notes) = dumps::map(folder, &devices, &cores)?;
    Ok(Capture {
        path: PathBuf::new(),
        container: Container::Snapshot,
        sources,
        buffers,
        code,
        notes,
    })
}

/// The snapshot's `.ini` files.
pub(crate) fn descriptions(index: &Path) -> Result<Vec<PathBuf>> {
    let (folder, ini) =
        (Folder(index.parent().unwrap_or(index)), Ini::read(index, &mut Allowance::default())?);
    let names = ini
        .entries("device_list")
        .map(|(_, name)| name)
        .chain([ini.require("trace")?.require("metadata")?]);
    Ok(names.map(|name| folder.file(name)).chain([index.to_owned()]).collect())
}

fn buffers(folder: Folder<'_>, trace: &Ini, sources: &[Source]) -> Result<Vec<Buffer>> {
    let list = trace.require("trace_buffers")?;
    let mut ids: Vec<_> = ini::list(list.require("buffers")?).take(MOST_BUFFERS + 1).collect();
    if ids.len() > MOST_BUFFERS {
        return Err(list.error(format!("has over {MOST_BUFFERS} buffers")));
    }
    // The first buffer is the first described, as it is for OpenCSD.
    ids.sort_by_cached_key(|id| {
        trace.sections.iter().position(|section| section.name.eq_ignore_ascii_case(id))
    });
    let (mut buffers, units) = (Vec::new(), units_by_buffer(trace));
    let has_all = ids.len() == 1 && trace.entries("source_buffers").next().is_none();
    let mut has_buffer = vec![false; sources.len()];
    for id in &ids {
        let section = trace.require(id)?;
        let name = section.get("name")?.unwrap_or(id);
        let units = units.get(&name.to_ascii_lowercase());
        let writes_here = |source: &Source| {
            has_all || units.is_some_and(|units| units.contains(&source.name.to_ascii_lowercase()))
        };
        let writers: Vec<_> =
            (0..sources.len()).filter(|&at| writes_here(&sources[at])).map(SourceId).collect();
        let files = ini::list(section.require("file")?)
            .map(|file| DataFile::open(&folder.file(file)).map(Extent::whole));
        let mut buffer =
            Buffer::new(name.into(), Layout::Raw, writers.into(), files.collect::<Result<_>>()?);
        buffer.layout = layout(section, &buffer)?;
        check_sources(section, &buffer, sources)?;
        let is_repeat = |source: &SourceId| std::mem::replace(&mut has_buffer[source.0], true);
        buffer.replicated = buffer.sources.iter().copied().filter(is_repeat).collect();
        buffers.push(buffer);
    }
    if !has_buffer.contains(&true) {
        let sources = Vec::from_iter(sources.iter().map(|source| &*source.name)).join(", ");
        let buffers = Vec::from_iter(buffers.iter().map(|buffer| &*buffer.name)).join(", ");
        let cause =
            format!("[source_buffers] puts no source ({sources}) in any buffer ({buffers})");
        return Err(Error::new(&trace.path, cause));
    }
    Ok(buffers)
}

/// The names of the trace units that write to each buffer, all in lower case.
fn units_by_buffer(trace: &Ini) -> HashMap<String, HashSet<String>> {
    let mut units = HashMap::<_, HashSet<_>>::new();
    for (key, buffers) in trace.entries("source_buffers") {
        // Stream 1 is an ETMv4 unit's data trace.
        let (unit, stream) = ini::split_remark(key);
        for buffer in ini::list(buffers).filter(|_| !stream.ends_with('1')) {
            units.entry(buffer.to_ascii_lowercase()).or_default().insert(unit.to_ascii_lowercase());
        }
    }
    units
}

fn layout(section: &Section, buffer: &Buffer) -> Result<Layout> {
    match &*section.require("format")?.to_ascii_lowercase() {
        "source_data" => Ok(Layout::Raw),
        "coresight" => framing(buffer).map(Layout::Framed),
        "dstream_coresight" => Ok(Layout::Framed(Framing::Dstream)),
        other => Err(section.error(format!(
            "format {other} is none of coresight, source_data and dstream_coresight"
        ))),
    }
}

/// The format has no name for a trace port's frames.
fn framing(buffer: &Buffer) -> Result<Framing> {
    Ok(Framing::detect(buffer.read_at(0, &mut [0; 16 << 10])?))
}

/// Refuses a buffer whose bytes could belong to either of two sources.
fn check_sources(section: &Section, buffer: &Buffer, sources: &[Source]) -> Result<(), Error> {
    let writers = || buffer.sources.iter().map(|id| &sources[id.0]);
    for (at, first) in writers().enumerate() {
        let clashes = |other: &&Source| {
            buffer.layout == Layout::Raw
                || first.trace_id.is_some() && first.trace_id == other.trace_id
        };
        if let Some(second) = writers().skip(at + 1).find(clashes) {
            let why =
                if buffer.layout == Layout::Raw { "has no frames" } else { "sees one trace ID" };
            return Err(section.error(format!("{why} to tell {} from {}", first.name, second.name)));
        }
    }
    Ok(())
}
