//! The memory dumps of a snapshot, arranged into address spaces.

use std::collections::{HashMap, HashSet};

use cstrace_decode::{Context, MemorySpace, Profile, View};

use super::Folder;
use super::device::Device;
use super::ini::Section;
use crate::code::{CodeMap, Image, Images, Kind, Mapping, Selector, Space};
use crate::{Result, SourceId};

/// Each source's view of each memory space.
#[derive(Debug)]
pub(crate) struct Views(Vec<[View; MemorySpace::ALL.len()]>);

impl Views {
    pub fn select(&self, source: SourceId, context: &Context) -> View {
        // A source that was attached later has no dumps.
        self.0.get(source.0).map_or(View(u64::MAX), |views| views[context.memory_space() as usize])
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Dump {
    mapping: Mapping,
    spaces: &'static [MemorySpace],
    found: bool,
}

/// Builds the code that each source sees. `cores` gives each source's place in `devices`.
pub(super) fn map(
    folder: Folder<'_>,
    devices: &[Device],
    cores: &[Option<usize>],
) -> Result<(CodeMap, Vec<String>)> {
    let (mut images, mut notes) = (Images::default(), Vec::new());
    let mut dumps = Vec::new();
    for device in devices {
        let sections = device
            .ini
            .sections
            .iter()
            .filter(|section| section.name.to_ascii_lowercase().starts_with("dump"));
        let own = sections.map(|section| dump(folder, section, &mut images, &mut notes));
        dumps.push(own.collect::<Result<Vec<_>>>()?);
    }

    let mut spaces: HashMap<Space, View> = HashMap::new();
    let views = cores.iter().map(|&core| {
        // Tools often attach shared memory to one core only. A core of another profile is part
        // of another system, with other code at the same addresses.
        let profile = |device: usize| Profile::of_core(&devices[device].kind);
        let is_kin =
            |&other: &usize| core.and_then(profile).zip(profile(other)).is_none_or(|(a, b)| a == b);
        let mut seen = HashSet::new();
        let mut visible: Vec<&Dump> = (core.into_iter().chain((0..devices.len()).filter(is_kin)))
            .flat_map(|device| &dumps[device])
            .filter(|&dump| seen.insert(dump))
            .collect();
        visible.sort_by_key(|dump| !dump.found);
        MemorySpace::ALL.map(|memory_space| {
            let mut space = Space::default();
            let within = visible.iter().filter(|dump| dump.spaces.contains(&memory_space));
            within.rev().for_each(|dump| space.map(dump.mapping));
            let unused = View(spaces.len() as u64);
            *spaces.entry(space).or_insert(unused)
        })
    });
    let selector = Selector::Snapshot(Views(views.collect()));
    let mut spaces: Vec<_> = spaces.into_iter().collect();
    spaces.sort_by_key(|(_, view)| view.0);
    notes.dedup();
    Ok((
        CodeMap::new(images, spaces.into_iter().map(|(space, _)| space).collect(), selector),
        notes,
    ))
}

fn dump(
    folder: Folder<'_>,
    section: &Section,
    images: &mut Images,
    notes: &mut Vec<String>,
) -> Result<Dump> {
    let name = section.require("file")?;
    let file = images.intern(name, || Image::new(name, folder.file(name), Kind::Dump));
    let image = &images.files[file.0];
    // Snapshots often come without their dumps. One that is there and of no use is a surprise.
    if let Err(why) = image.bytes()
        && image.path().exists()
    {
        notes.push(format!("{name}: {why}"));
    }
    let size = image.bytes().ok().map(|bytes| bytes.len() as u64);
    let (start, offset) =
        (section.require_number("address")?, section.number("offset")?.unwrap_or(0));
    let available = size.map(|size| size.saturating_sub(offset));
    let len = match (section.number("length")?.filter(|&len| len != 0), available) {
        (Some(wanted), Some(available)) if wanted > available => {
            notes.push(format!("{name} holds only {available:#x} of the {wanted:#x} bytes listed"));
            available
        }
        (wanted, available) => wanted.or(available).unwrap_or(0),
    };
    let mapping =
        Mapping { start, end: start.saturating_add(len), image: images.place(file, start, offset) };
    Ok(Dump { mapping, spaces: spaces(section)?, found: size.is_some() })
}

fn spaces(section: &Section) -> Result<&'static [MemorySpace]> {
    use MemorySpace::*;
    Ok(match &*section.get("space")?.unwrap_or("ANY").to_ascii_uppercase() {
        "ANY" => &MemorySpace::ALL,
        "S" => &[El1Secure, El2Secure, El3],
        "N" => &[El1NonSecure, El2NonSecure],
        "R" => &[El1Realm, El2Realm],
        "P" => &[El1Secure, El1NonSecure],
        "EL1S" | "SP" => &[El1Secure],
        "EL1N" | "NP" => &[El1NonSecure],
        "EL1R" => &[El1Realm],
        "EL2S" => &[El2Secure],
        "EL2" | "EL2N" | "H" => &[El2NonSecure],
        "EL2R" => &[El2Realm],
        "EL3" => &[El3],
        "ROOT" => &[Root],
        other => {
            return Err(
                section.error(format!("space {other} is unknown: try N, S, EL1N, EL2 or EL3"))
            );
        }
    })
}
