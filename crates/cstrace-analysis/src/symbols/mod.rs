//! Names and source lines for code.
//!
//! Everything is keyed by file offset, which is what [`Capture::locate`] gives and is the same
//! wherever a file was loaded. Each table is read when it is first needed. A file that is
//! missing, damaged or no ELF simply has no symbols.

mod demangle;
mod discarded;
mod dwarf;
mod functions;
mod layout;
mod plt;
mod source;

use std::sync::{Mutex, MutexGuard, OnceLock};

use cstrace_capture::{Capture, FileId, Image};
use cstrace_decode::ImageId;

use crate::lock;
use dwarf::Dwarf;
pub use dwarf::{Frame, Line, LineRow};
use functions::Table;
pub use functions::{Content, Function};
use layout::Layout;
pub use layout::Segment;
pub use source::Sources;

/// The symbols of every file of a capture. Any number of threads can share it.
pub struct Symbolizer<'a> {
    capture: &'a Capture,
    files: Vec<OnceLock<Symbols<'a>>>,
}

impl<'a> Symbolizer<'a> {
    /// Reads nothing yet.
    pub fn new(capture: &'a Capture) -> Self {
        Self { capture, files: capture.images().iter().map(|_| OnceLock::new()).collect() }
    }

    /// The capture.
    pub fn capture(&self) -> &'a Capture {
        self.capture
    }

    /// The symbols of one file.
    pub fn file(&self, file: FileId) -> &Symbols<'a> {
        self.files[file.0].get_or_init(|| {
            let image = self.capture.image(file);
            Symbols { image: Some(image), ..Symbols::new(image.bytes().unwrap_or_default(), None) }
        })
    }

    /// The function that holds an `address` of `image`, and how far into it that is.
    pub fn function(&self, image: ImageId, address: u64) -> Option<(&Function<'a>, u64)> {
        let (file, offset) = self.capture.locate(image, address);
        self.file(file).function(offset).map(|function| (function, offset - function.offset))
    }
}

/// The symbols and source lines of one file.
pub struct Symbols<'a> {
    code: &'a [u8],
    debug: Option<&'a [u8]>,
    /// Looks for the debug file, which can mean a download, only when it is needed.
    image: Option<&'a Image>,
    layout: Layout,
    table: OnceLock<Table<'a>>,
    dwarf: OnceLock<Option<Mutex<Dwarf<'a>>>>,
}

impl<'a> Symbols<'a> {
    /// The symbols of the ELF file `code`, with those of its separate `debug` file.
    pub fn new(code: &'a [u8], debug: Option<&'a [u8]>) -> Self {
        let layout = object::File::parse(code).map(|file| Layout::new(&file)).unwrap_or_default();
        Self { code, debug, image: None, layout, table: OnceLock::new(), dwarf: OnceLock::new() }
    }

    /// The loadable segments, in the file's order.
    pub fn segments(&self) -> &[Segment] {
        &self.layout.segments
    }

    /// The address that the byte at `offset` was linked for.
    pub fn link_address(&self, offset: u64) -> Option<u64> {
        self.layout.link_address(offset)
    }

    /// The offset of the byte that was linked for `address`.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.layout.file_offset(address)
    }

    /// The file's `size` bytes from `offset` on, or none if it lacks any of them.
    pub fn code(&self, offset: u64, size: u64) -> &'a [u8] {
        let bytes = || self.code.get(offset.try_into().ok()?..)?.get(..size.try_into().ok()?);
        bytes().unwrap_or_default()
    }

    /// Every function and PLT entry, by offset. None overlap, and aliases have one name.
    pub fn functions(&self) -> &[Function<'a>] {
        &self.table().functions
    }

    /// The position in [`Self::functions`] of the one that holds `offset`.
    pub fn function_index(&self, offset: u64) -> Option<usize> {
        self.table().find(offset)
    }

    /// The function that holds `offset`.
    pub fn function(&self, offset: u64) -> Option<&Function<'a>> {
        self.function_index(offset).map(|index| &self.functions()[index])
    }

    /// What lies at `offset`, by the mapping symbols or else by the function's symbol.
    pub fn content(&self, offset: u64) -> Option<Content> {
        self.table().content(offset)
    }

    /// The source line of the instruction at `offset`.
    pub fn line(&self, offset: u64) -> Option<Line> {
        self.dwarf()?.line(self.link_address(offset)?)
    }

    /// The functions that the instruction at `offset` lies in, the most deeply inlined first.
    ///
    /// The first has the instruction's own line, and each other the line of its inlined call.
    /// Without debug information there is only the symbol, if that.
    pub fn frames(&self, offset: u64) -> Vec<Frame> {
        let found = self.dwarf().zip(self.link_address(offset));
        let mut frames = found.map(|(dwarf, address)| dwarf.frames(address)).unwrap_or_default();
        let symbol = || self.function(offset).map(|function| function.name().to_owned());
        match frames.last_mut() {
            Some(outermost) => outermost.function = outermost.function.take().or_else(symbol),
            None => frames.extend(symbol().map(|name| Frame { function: Some(name), line: None })),
        }
        frames
    }

    /// Every row of the line table that has code in the file, by offset.
    pub fn line_rows(&self) -> Vec<LineRow> {
        self.dwarf().map(|dwarf| dwarf.rows(&self.layout)).unwrap_or_default()
    }

    fn table(&self) -> &Table<'a> {
        let extra = || self.image.map_or(&[][..], Image::extra_symbols);
        self.table.get_or_init(|| Table::new(self.code, self.debug(), extra(), &self.layout))
    }

    fn debug(&self) -> Option<&'a [u8]> {
        self.debug.or_else(|| self.image?.debug_bytes())
    }

    /// Locked, because it parses each compilation unit on first use.
    fn dwarf(&self) -> Option<MutexGuard<'_, Dwarf<'a>>> {
        let at_zero = || self.content(self.file_offset(0)?);
        let read = |bytes| Dwarf::new(bytes, || matches!(at_zero(), Some(Content::Code(_))));
        let load = || self.debug().into_iter().chain([self.code]).find_map(read);
        self.dwarf.get_or_init(|| load().map(Mutex::new)).as_ref().map(lock)
    }
}
