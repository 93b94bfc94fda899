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

    let profile = |device: usize| Profile::of_core(&devices[device].kind);
    let (mut spaces, mut systems) = (Spaces::default(), HashMap::new());
    let views = cores.iter().map(|&core| {
        // Tools often attach shared memory to one core only. A core of another profile is part
        // of another system, with other code at the same addresses.
        let own_profile = core.and_then(profile);
        let system = systems.entry(own_profile).or_insert_with(|| {
            let is_kin =
                |&other: &usize| own_profile.zip(profile(other)).is_none_or(|(a, b)| a == b);
            let all = Vec::from_iter((0..devices.len()).filter(is_kin).flat_map(|it| &dumps[it]));
            MemorySpace::ALL.map(|within| spaces.shared(&all, within))
        });
        let own = Vec::from_iter(core.into_iter().flat_map(|core| &dumps[core]));
        system.each_ref().map(|shared| spaces.with_own(shared, &own))
    });
    let selector = Selector::Snapshot(Views(views.collect()));
    notes.dedup();
    Ok((CodeMap::new(images, spaces.by_view, selector), notes))
}

/// Address spaces, of which equal ones share a view and so the code that a decoder has cached.
#[derive(Default)]
struct Spaces {
    by_view: Vec<Space>,
    shared: HashMap<Space, View>,
    changed: HashMap<(View, Vec<Mapping>), View>,
}

/// What all the cores of a system see in one memory space.
struct Shared {
    within: MemorySpace,
    view: View,
    /// Only the dumps whose files are there.
    found: Space,
}

impl Spaces {
    fn shared(&mut self, dumps: &[&Dump], within: MemorySpace) -> Shared {
        let (space, found) = arrange(dumps, within);
        let view = *self.shared.entry(space).or_insert_with_key(|space| {
            self.by_view.push(space.clone());
            View(self.by_view.len() as u64 - 1)
        });
        Shared { within, view, found }
    }

    /// The view of a core whose `own` dumps go before the others, unless only theirs are there.
    fn with_own(&mut self, shared: &Shared, own: &[&Dump]) -> View {
        let (mut own, found) = arrange(own, shared.within);
        for part in Vec::from_iter(own.within(0, u64::MAX)) {
            if found.around(part.start).image.is_none() {
                shared.found.within(part.start, part.end).for_each(|theirs| own.map(theirs));
            }
        }
        let base = &self.by_view[shared.view.0 as usize];
        let differs =
            |own: &Mapping| base.within(own.start, own.end).any(|it| it.image != own.image);
        let changes = Vec::from_iter(own.within(0, u64::MAX).filter(differs));
        if changes.is_empty() {
            return shared.view;
        }
        *self.changed.entry((shared.view, changes)).or_insert_with_key(|(base, changes)| {
            let mut space = self.by_view[base.0 as usize].clone();
            changes.iter().for_each(|&mapping| space.map(mapping));
            self.by_view.push(space);
            View(self.by_view.len() as u64 - 1)
        })
    }
}

/// What `dumps` show `within` a memory space, and the part of that whose files are there. Those go
/// before the others, and otherwise the first goes first.
fn arrange(dumps: &[&Dump], within: MemorySpace) -> (Space, Space) {
    let mut seen = HashSet::new();
    let visible = dumps.iter().filter(|dump| dump.spaces.contains(&within) && seen.insert(*dump));
    let mut visible = Vec::from_iter(visible);
    visible.sort_by_key(|dump| !dump.found);
    let (mut all, mut found) = (Space::default(), Space::default());
    for dump in visible.into_iter().rev() {
        all.map(dump.mapping);
        if dump.found {
            found.map(dump.mapping);
        }
    }
    (all, found)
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
