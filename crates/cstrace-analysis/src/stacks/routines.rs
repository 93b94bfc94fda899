//! Numbers the things that a frame can stand for, and finds the one at an address.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use cstrace_capture::{Capture, FileId};
use cstrace_decode::{ImageId, Vector};
use rustc_hash::FxHashMap;

use super::lock;
use super::unwind_table::UnwindTable;
use crate::symbols::Symbolizer;

/// What a frame stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// A function. Where nothing gives its bounds, it starts where execution came into it.
    Function {
        /// The file that holds it.
        file: Option<FileId>,
        /// The file offset of its start, or the address if there is no file.
        offset: u64,
    },
    /// An exception, from when it is taken until it returns.
    Exception(Vector),
    /// A signal, from its delivery until the code that it interrupted goes on.
    Signal,
    /// A callee that a filter left out, or whose code is missing.
    Untraced,
    /// A PE that was asleep when its PC was sampled.
    Asleep,
    /// The callers that a profile had no room for.
    Cut,
    /// All threads with this name.
    Thread(Arc<str>),
}

/// The number of a [`Routine`]. It differs from run to run, so no output may be ordered by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RoutineId(pub(super) u32);

/// How much is known of the function at a [`Place`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Extent {
    /// A symbol covers it.
    Named,
    /// The unwind table gives its bounds. It can be the cold part of another function.
    Nameless,
    /// It is the entry point of its file, which nothing calls.
    ProgramStart,
    /// Any jump in it could lead to another function.
    #[default]
    Unknown,
}

/// What the stack needs to know of an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub routine: RoutineId,
    /// The low bits of the file's number, which are enough to tell files apart.
    pub file: u16,
    pub extent: Extent,
    /// Whether it is known to be a function's first instruction.
    pub is_entry: bool,
}

impl Place {
    /// Whether nothing says that `other` is in another function.
    #[inline(always)]
    pub fn adjoins(self, other: Self) -> bool {
        self.routine == other.routine || self.family() == other.family()
    }

    /// A number that it shares with the places that it adjoins.
    #[inline(always)]
    pub fn family(self) -> u32 {
        if self.extent == Extent::Unknown { !u32::from(self.file) } else { self.routine.0 }
    }

    /// Whether a jump to it from another function counts as a call.
    #[inline(always)]
    pub fn may_be_entry(self) -> bool {
        self.is_entry | (self.extent == Extent::Unknown)
    }
}

/// Where a function is loaded. No two overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Bounds {
    start: u64,
    size: u64,
    pub image: Option<ImageId>,
}

impl Bounds {
    #[inline(always)]
    pub fn holds(self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }
}

/// A [`Place`], and the addresses around it that are in the same function.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub place: Place,
    pub bounds: Bounds,
}

/// The offset of the function with each name. `None` if several have it, as static ones can.
type Starts = FxHashMap<Box<str>, Option<u64>>;

/// The routines of a capture. Any number of threads can share it.
pub struct Routines<'a> {
    symbols: Symbolizer<'a>,
    unwind_tables: Vec<OnceLock<UnwindTable>>,
    by_name: Vec<OnceLock<Starts>>,
    numbered: Mutex<(Vec<Routine>, FxHashMap<Routine, RoutineId>)>,
}

impl<'a> Routines<'a> {
    /// Reads nothing yet.
    pub fn new(capture: &'a Capture) -> Self {
        let unwind_tables = capture.images().iter().map(|_| OnceLock::new()).collect();
        let by_name = capture.images().iter().map(|_| OnceLock::new()).collect();
        Self {
            symbols: Symbolizer::new(capture),
            unwind_tables,
            by_name,
            numbered: Mutex::default(),
        }
    }

    /// The symbols that it goes by.
    pub fn symbols(&self) -> &Symbolizer<'a> {
        &self.symbols
    }

    /// The number of `routine`.
    pub fn id(&self, routine: Routine) -> RoutineId {
        let (list, ids) = &mut *lock(&self.numbered);
        *ids.entry(routine).or_insert_with_key(|routine| {
            list.push(routine.clone());
            RoutineId(list.len() as u32 - 1)
        })
    }

    /// What `id` stands for.
    pub fn get(&self, id: RoutineId) -> Routine {
        lock(&self.numbered).0[id.0 as usize].clone()
    }

    /// What to call `id`. This is text from a file: see [`printable`](crate::printable).
    pub fn name(&self, id: RoutineId) -> String {
        match self.get(id) {
            Routine::Function { file: Some(file), offset } => {
                let function = self.symbols.file(file).function(offset);
                function.map_or_else(|| self.address_name(file, offset), |it| it.name().to_owned())
            }
            Routine::Function { file: None, offset } => format!("{offset:#x}"),
            Routine::Exception(Vector::Call) => "[system call]".to_owned(),
            Routine::Exception(vector) => format!("[{vector}]"),
            Routine::Signal => "[signal]".to_owned(),
            Routine::Untraced => "[untraced]".to_owned(),
            Routine::Asleep => "[asleep]".to_owned(),
            Routine::Cut => "[callers cut]".to_owned(),
            Routine::Thread(name) => name.to_string(),
        }
    }

    /// The name of `file` without its folders.
    pub fn file_name(&self, file: FileId) -> &'a str {
        let name = self.symbols.capture().image(file).name();
        name.rsplit('/').next().unwrap_or(name)
    }

    /// A name for code with no symbol: its file, and the address that it was linked for.
    pub fn address_name(&self, file: FileId, offset: u64) -> String {
        let address = self.symbols.file(file).link_address(offset).unwrap_or(offset);
        format!("{}+{address:#x}", self.file_name(file))
    }

    /// The start of the function that holds `offset`, or `offset` itself if that is unknown.
    pub fn start(&self, file: FileId, offset: u64) -> u64 {
        self.bounds(file, offset).1
    }

    pub(super) fn span(&self, image: Option<ImageId>, address: u64) -> Span {
        let Some(image) = image else {
            let routine = self.id(Routine::Function { file: None, offset: address });
            let place = Place { routine, file: u16::MAX, ..Place::default() };
            return Span { place, bounds: Bounds { start: 0, size: u64::MAX, image } };
        };
        let capture = self.symbols.capture();
        let ((file, offset), piece) =
            (capture.locate(image, address), capture.piece(image, address));
        let (offsets, place) = self.place(file, offset);
        let before = offset.saturating_sub(offsets.start.max(piece.start));
        let from = offsets.end.min(piece.end).saturating_sub(offset).max(1);
        let (start, size) = (address.wrapping_sub(before), before.saturating_add(from));
        Span { place, bounds: Bounds { start, size, image: Some(image) } }
    }

    fn unwind_table(&self, file: FileId) -> &UnwindTable {
        let bytes = || self.symbols.capture().image(file).bytes().unwrap_or_default();
        self.unwind_tables[file.0]
            .get_or_init(|| UnwindTable::new(bytes(), self.symbols.file(file)))
    }

    /// The piece of a function that holds `offset`, and the start of that function.
    fn bounds(&self, file: FileId, offset: u64) -> (Range<u64>, u64, Extent) {
        let named = around(self.symbols.file(file).functions(), offset, |function| {
            function.offset..function.offset.saturating_add(function.size)
        });
        match named {
            Ok(bounds) => (bounds.clone(), self.owner(file, bounds.start), Extent::Named),
            Err(hole) => {
                let clip = |found: Range<u64>| found.start.max(hole.start)..found.end.min(hole.end);
                match around(&self.unwind_table(file).functions, offset, Range::clone)
                    .map(clip)
                    .map_err(clip)
                {
                    Ok(bounds) => (bounds.clone(), bounds.start, Extent::Nameless),
                    Err(bounds) => (bounds, offset, Extent::Unknown),
                }
            }
        }
    }

    fn place(&self, file: FileId, offset: u64) -> (Range<u64>, Place) {
        let (bounds, start, extent) = self.bounds(file, offset);
        let is_program_start =
            self.unwind_table(file).entry == Some(start) && extent != Extent::Unknown;
        let place = Place {
            routine: self.id(Routine::Function { file: Some(file), offset: start }),
            file: file.0 as u16,
            extent: if is_program_start { Extent::ProgramStart } else { extent },
            is_entry: offset == start && extent != Extent::Unknown,
        };
        (bounds, place)
    }

    /// The start of the function that the symbol at `start` is part of: `f.cold` belongs to `f`.
    fn owner(&self, file: FileId, start: u64) -> u64 {
        let symbols = self.symbols.file(file);
        let name = symbols.function(start).and_then(|it| it.linkage_name().split_once(".cold"));
        let Some((name, _)) = name else { return start };
        let owners = self.by_name[file.0].get_or_init(|| {
            let mut starts = Starts::default();
            for function in symbols.functions() {
                let start = starts.entry(function.linkage_name().into());
                start.and_modify(|start| *start = None).or_insert(Some(function.offset));
            }
            starts
        });
        owners.get(name).copied().flatten().unwrap_or(start)
    }
}

/// The bounds of the item that holds `offset`, or else of the hole between items.
fn around<T>(
    items: &[T],
    offset: u64,
    bounds: impl Fn(&T) -> Range<u64>,
) -> Result<Range<u64>, Range<u64>> {
    let after = items.partition_point(|item| bounds(item).start <= offset);
    match items[..after].last().map_or(0..0, &bounds) {
        before if offset < before.end => Ok(before),
        before => Err(before.end..items.get(after).map_or(u64::MAX, |item| bounds(item).start)),
    }
}

impl Routine {
    /// Orders routines that have the same name.
    pub(super) fn order(&self) -> impl Ord + use<> {
        match *self {
            Self::Function { file, offset } => (2, file, offset),
            Self::Thread(_) => (1, None, 0),
            _ => (0, None, 0),
        }
    }
}
