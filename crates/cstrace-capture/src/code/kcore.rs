//! The copy of a live kernel's code that `perf record --kcore` makes.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::layout::Piece;
use super::search::{Candidate, Found, hex};
use super::{Image, Images, Mapping, Search, Symbol, UsedFile, elf};
use crate::file::entries;

const HOST: &str = "kcore_dir";
const GUEST: &str = "kcore_dir__";

#[derive(Debug)]
pub(crate) struct Kcore {
    pub(super) code: Found,
    kallsyms: Option<Found>,
    segments: Vec<Piece>,
    /// Functions, by address.
    functions: OnceLock<Vec<(u64, String)>>,
}

impl Kcore {
    /// `None` if `folder` has no kcore. A copy would go in `relative` under a symfs folder.
    fn open(folder: &Path, relative: &str, notes: &mut Vec<String>) -> Option<Arc<Self>> {
        let open = |name: &str| {
            let relative = Some(Path::new(relative).join(name));
            Candidate { path: folder.join(name), relative }.open().ok()
        };
        let code = open("kcore")?;
        let file = elf::parse(&code.bytes);
        let file = file.map_err(|why| notes.push(format!("{}: {why}", code.path.display())));
        let segments = Piece::segments(&file.ok()?, 0);
        Some(Arc::new(Self {
            code,
            kallsyms: open("kallsyms"),
            segments,
            functions: OnceLock::new(),
        }))
    }

    /// The host's. One from outside the recording's `folder` could be of another boot, so it
    /// must have the `anchor` symbol at the recorded address.
    pub fn of_host(
        search: &Search,
        folder: Option<&Path>,
        id: Option<&[u8]>,
        anchor: Option<(&str, u64)>,
        notes: &mut Vec<String>,
    ) -> Option<Arc<Self>> {
        if let Some(own) = folder.and_then(|folder| Self::open(&folder.join(HOST), HOST, notes)) {
            return Some(own);
        }
        let (anchor, address) = anchor?;
        let cached = search.caches.iter().zip(std::iter::repeat(id)).flat_map(|(cache, id)| {
            let dates = id.map(|id| entries(&cache.join("[kernel.kcore]").join(hex(id))));
            dates.unwrap_or_default().into_iter().rev()
        });
        let is_same_boot =
            |core: &Arc<Self>| address_in_kallsyms(core.kallsyms(), anchor) == Some(address);
        let folders = [search.root.join(HOST)].into_iter().chain(cached);
        folders.filter_map(|folder| Self::open(&folder, HOST, notes)).find(is_same_boot)
    }

    /// Each guest's, with the ID of the process that ran it.
    pub fn of_guests(
        search: &Search,
        folder: Option<&Path>,
        notes: &mut Vec<String>,
    ) -> Vec<(u32, Arc<Self>)> {
        let open = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            Some((name.strip_prefix(GUEST)?.parse().ok()?, Self::open(&path, name, notes)?))
        };
        entries(folder.unwrap_or(&search.root)).into_iter().filter_map(open).collect()
    }

    /// Shows what it holds of `addresses` as an image called `name`.
    pub fn mappings(
        self: &Arc<Self>,
        name: &str,
        addresses: Range<u64>,
        images: &mut Images,
    ) -> Vec<Mapping> {
        let held = |segment: &Piece| {
            let end = segment.position.saturating_add(segment.len).min(addresses.end);
            Some((segment.position.max(addresses.start), end, *segment)).filter(|it| it.0 < it.1)
        };
        let held: Vec<_> = self.segments.iter().filter_map(held).collect();
        if held.is_empty() {
            return Vec::new();
        }
        let file = images.add(Image::in_core(name, self, addresses));
        let mapping = |(start, end, segment): (u64, u64, Piece)| Mapping {
            start,
            end,
            image: images.place(file, segment.position, segment.offset),
        };
        held.into_iter().map(mapping).collect()
    }

    /// The functions at `addresses`. Each runs up to the next.
    pub(super) fn symbols(&self, addresses: &Range<u64>) -> Vec<Symbol> {
        let all = self.functions.get_or_init(|| {
            let code = lines(self.kallsyms()).filter(|(_, kind, _)| "tTwW".contains(kind));
            let mut all: Vec<_> = code.map(|(at, _, name)| (at, name.to_owned())).collect();
            // Markers such as `_stext` give way to a function at the same address.
            all.sort_by_key(|(at, name)| (*at, name.len() - name.trim_start_matches('_').len()));
            all.dedup_by_key(|(at, _)| *at);
            all
        });
        let from = |address: u64| all.partition_point(|(at, _)| *at < address);
        let symbol = |index: usize| {
            let (at, name) = &all[index];
            let (segment, offset) =
                self.segments.iter().find_map(|it| Some((it, it.offset_of(*at)?)))?;
            let next = all.get(index + 1).map_or(u64::MAX, |(next, _)| *next).min(addresses.end);
            let size = (next - at).min(segment.len - (offset - segment.offset));
            Some(Symbol { offset, size, name: name.clone() })
        };
        let mut symbols: Vec<_> =
            (from(addresses.start)..from(addresses.end)).filter_map(symbol).collect();
        symbols.sort_by_key(|symbol| symbol.offset);
        symbols
    }

    pub(super) fn files_used(&self) -> Vec<UsedFile> {
        [&self.code].into_iter().chain(&self.kallsyms).filter_map(Found::used).collect()
    }

    pub(super) fn verify(&self) -> crate::Result<()> {
        [&self.code].into_iter().chain(&self.kallsyms).try_for_each(|file| file.verify(false))
    }

    fn kallsyms(&self) -> &[u8] {
        self.kallsyms.as_ref().map_or(&[], |file| &file.bytes)
    }
}

/// The address, type and name on each line of kallsyms.
fn lines(kallsyms: &[u8]) -> impl Iterator<Item = (u64, &str, &str)> {
    kallsyms.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        Some((u64::from_str_radix(words.next()?, 16).ok()?, words.next()?, words.next()?))
    })
}

/// `None` also if the kernel hid its addresses.
pub(crate) fn address_in_kallsyms(kallsyms: &[u8], symbol: &str) -> Option<u64> {
    lines(kallsyms).find(|(address, _, name)| *name == symbol && *address != 0).map(|line| line.0)
}
