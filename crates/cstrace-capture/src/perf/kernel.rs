//! Builds the address spaces of the host's kernel and of its guests'.

use std::collections::HashMap;
use std::path::Path;

use super::record::Poke;
use super::side_band::{Mmap, SideBandKind};
use super::spaces::{Builder, unavailable};
use crate::code::{History, Kcore, Kind, Mapping, Span, address_in_kallsyms};
use crate::{ElfOption, Result};

const KERNEL: &str = "[kernel.kallsyms]";
const GUEST_KERNEL: &str = "[guest.kernel.kallsyms]";
const MISC_KERNEL: u16 = 1;
const MISC_GUEST_KERNEL: u16 = 4;

/// Some kernels have their entry code and vectors below `_stext`, where the mapping starts.
const BEFORE_STEXT: u64 = 2 << 20;

const NO_GUEST: &str = "a guest's kernel ran. Supply it with --guest-vmlinux";
const GENERATED: &str = "the kernel made this code at run time. Record with --kcore";

#[derive(Debug)]
pub(super) struct Kernels {
    pub host: Span,
    /// By the process that runs the guest.
    pub guests: HashMap<u32, Span>,
    pub other_guests: Span,
}

impl<'a> Builder<'a> {
    /// `folder` is the recording's, if it is one.
    pub fn kernels(&mut self, folder: Option<&Path>, guest: Option<&ElfOption>) -> Result<Kernels> {
        let host = self.host(folder);
        let mut guests = HashMap::new();
        for (pid, core) in Kcore::of_guests(&self.search, folder, &mut self.notes) {
            let mappings = core.mappings(GUEST_KERNEL, 0..u64::MAX, &mut self.images);
            guests.insert(pid, self.unchanging(mappings));
        }
        let mappings = match guest {
            Some(guest) => {
                let mut recorded = self.mappings(MISC_GUEST_KERNEL);
                let text =
                    recorded.find(|mmap| mmap.name.ends_with("]_text")).map(|mmap| mmap.offset);
                let address = guest.address.or(text.filter(|&address| address != 0));
                ElfOption { path: guest.path.clone(), address }
                    .load(&self.search, &mut self.images)?
            }
            None => {
                let image = unavailable(&mut self.images, GUEST_KERNEL, NO_GUEST);
                vec![Mapping { start: 0, end: u64::MAX, image }]
            }
        };
        Ok(Kernels { host, guests, other_guests: self.unchanging(mappings) })
    }

    fn unchanging(&mut self, mappings: Vec<Mapping>) -> Span {
        let mut history = History::default();
        mappings.into_iter().for_each(|mapping| self.timeline.set(&mut history, mapping));
        self.timeline.finish(history)
    }

    fn mappings(&self, mode: u16) -> impl Iterator<Item = &'a Mmap> + use<'a> {
        self.records.side_band.iter().filter_map(move |record| match &record.kind {
            SideBandKind::Mmap(mmap) if record.misc & 7 == mode => Some(mmap),
            _ => None,
        })
    }

    fn host(&mut self, folder: Option<&Path>) -> Span {
        let (kernel, modules): (Vec<_>, Vec<_>) =
            self.mappings(MISC_KERNEL).partition(|mmap| mmap.name.starts_with(KERNEL));
        let kernel = kernel.first().copied();
        let anchor = kernel.and_then(|mmap| self.anchor(mmap));
        let id = kernel.and_then(Mmap::build_id).or(self.build_ids.get(KERNEL).map(Vec::as_slice));
        let core = Kcore::of_host(&self.search, folder, id, anchor, &mut self.notes);

        let mut mappings = Vec::new();
        if let Some(core) = &core {
            mappings = core.mappings(KERNEL, 0..u64::MAX, &mut self.images);
        } else if let Some(mmap) = kernel {
            let file = self.file(mmap, KERNEL, Kind::Kernel, anchor.map(|(symbol, _)| symbol));
            let image = self.images.place(file, anchor.map_or(0, |(_, address)| address), 0);
            // A recorder that may not see the kernel's addresses gives no length.
            let end = if mmap.len == 0 { u64::MAX } else { mmap.end() };
            mappings.push(Mapping { start: mmap.start.saturating_sub(BEFORE_STEXT), end, image });
        }
        for mmap in modules {
            let (start, end) = (mmap.start, mmap.end());
            let live = core
                .iter()
                .flat_map(|core| core.mappings(&mmap.name, start..end, &mut self.images));
            let mut live: Vec<_> = live.collect();
            if live.is_empty() {
                let file = self.file(mmap, &mmap.name, Kind::Module, None);
                live.push(Mapping { start, end, image: self.images.place(file, start, 0) });
            }
            mappings.append(&mut live);
        }
        let mut history = History::default();
        mappings.into_iter().for_each(|mapping| self.timeline.set(&mut history, mapping));
        self.patch(&mut history);
        self.timeline.finish(history)
    }

    /// A symbol and its address in the running kernel, which tell how far KASLR moved it.
    fn anchor(&self, mmap: &'a Mmap) -> Option<(&'a str, u64)> {
        let symbol = &mmap.name[KERNEL.len()..];
        // perf puts the address in the offset, and simpleperf starts the mapping there.
        let address = [mmap.offset, mmap.start].into_iter().find(|&address| address != 0);
        let recorded = address.filter(|_| !symbol.is_empty()).map(|address| (symbol, address));
        recorded
            .or_else(|| Some(("_stext", address_in_kallsyms(&self.records.kallsyms, "_stext")?)))
    }

    /// Applies the TEXT_POKE records, which must be in order.
    fn patch(&mut self, history: &mut History) {
        let records = self.records;
        // Whenever the image was copied, each address began with the bytes that its first poke found.
        for Poke { address, old, .. } in records.pokes.iter().rev() {
            let mapping = self.poked(history, *address, old);
            mapping.into_iter().for_each(|mapping| self.timeline.set(history, mapping));
        }
        for Poke { stamp, address, new, .. } in &records.pokes {
            if let Some(mapping) = self.poked(history, *address, new) {
                self.timeline.map(history, records.ticks.of(*stamp), mapping);
            }
        }
    }

    fn poked(&mut self, history: &History, start: u64, bytes: &[u8]) -> Option<Mapping> {
        let end = start.checked_add(bytes.len() as u64).filter(|_| !bytes.is_empty())?;
        let beneath = match self.timeline.within(history, start, start + 1).first() {
            Some(mapping) => mapping.image,
            None => unavailable(&mut self.images, "[kernel.generated]", GENERATED),
        };
        Some(Mapping { start, end, image: self.images.patch(beneath, start, bytes) })
    }
}
