//! Where in its file an image's code is.

use std::ops::Range;

use object::{Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol};
use object::{RelocationFlags, SectionKind, elf};

use super::Kind;

/// `len` bytes from `position` in memory are at `offset` in the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub position: u64,
    pub offset: u64,
    pub len: u64,
}

impl Piece {
    pub fn offset_of(&self, position: u64) -> Option<u64> {
        let within = position.wrapping_sub(self.position);
        self.offset.checked_add(within).filter(|_| within < self.len)
    }

    /// The loaded segments of `file`, with positions that count from the address `origin`.
    pub fn segments(file: &object::File<'_>, origin: u64) -> Vec<Self> {
        let piece = |segment: object::Segment<'_, '_>| {
            let (offset, len) = segment.file_range();
            Self { position: segment.address().wrapping_sub(origin), offset, len }
        };
        file.segments().map(piece).collect()
    }
}

#[derive(Debug)]
pub(super) struct Layout {
    pieces: Vec<Piece>,
    /// The offsets that hold code, if the file tells.
    executable: Option<Vec<Range<u64>>>,
    /// The ascending offsets of branches whose targets only the module loader knew.
    unlinked: Vec<u64>,
}

impl Layout {
    /// Fails if `bytes` are not the code of a `kind` of image.
    pub fn of(bytes: &[u8], kind: Kind, anchor: Option<&str>) -> Result<Self, String> {
        let whole = Piece { position: 0, offset: 0, len: u64::MAX };
        let mut layout = Self { pieces: vec![whole], executable: None, unlinked: Vec::new() };
        if !matches!(kind, Kind::Elf | Kind::Kernel | Kind::Module) {
            return Ok(layout);
        }
        let file = super::elf::parse(bytes)?;
        if file.section_by_name(".text").is_some_and(|text| text.file_range().is_none()) {
            return Err("has debug information but no code".to_owned());
        }
        match (kind, anchor) {
            (Kind::Kernel, None) => layout.pieces = Piece::segments(&file, 0),
            (Kind::Kernel, Some(anchor)) => {
                let symbol = file.symbol_by_name(anchor).ok_or_else(|| {
                    format!("lacks the symbol {anchor}, which tells where the kernel was loaded")
                })?;
                layout.pieces = Piece::segments(&file, symbol.address());
            }
            (Kind::Module, _) => layout.load_module(&file)?,
            _ => {
                let code = file.segments().filter(super::elf::is_executable);
                let code = code.map(|segment| segment.file_range());
                layout.executable =
                    Some(code.map(|(at, len)| at..at.saturating_add(len)).collect());
            }
        }
        Ok(layout)
    }

    /// Places the sections of code one after another, as Linux does.
    fn load_module(&mut self, file: &object::File<'_>) -> Result<(), String> {
        self.pieces.clear();
        let mut position = 0u64;
        for section in file.sections() {
            let name = section.name().unwrap_or_default();
            // The loader chooses the size of these, so the place of what follows is unknown.
            if matches!(name, ".plt" | ".text.ftrace_trampoline") {
                break;
            }
            let is_resident = section.kind() == SectionKind::Text && !name.starts_with(".init");
            let Some((offset, len)) = section.file_range().filter(|_| is_resident) else {
                continue;
            };
            position =
                position.checked_next_multiple_of(section.align().max(1)).unwrap_or(u64::MAX);
            self.pieces.push(Piece { position, offset, len });
            position = position.saturating_add(len);
            let branches = section.relocations().filter(|(_, it)| is_branch(file, it.flags()));
            self.unlinked.extend(branches.map(|(at, _)| offset.saturating_add(at)));
        }
        self.unlinked.sort_unstable();
        if self.pieces.is_empty() {
            return Err("does not tell where its code was loaded".to_owned());
        }
        Ok(())
    }

    pub fn offset(&self, position: u64) -> Option<u64> {
        self.pieces.iter().find_map(|piece| piece.offset_of(position))
    }

    /// The offsets of the piece that holds `position`.
    pub fn piece(&self, position: u64) -> Option<Range<u64>> {
        let piece = self.pieces.iter().find(|piece| piece.offset_of(position).is_some())?;
        Some(piece.offset..piece.offset.saturating_add(piece.len))
    }

    /// The part of the file's `bytes` that is in memory from `position` on.
    pub fn code<'a>(&self, bytes: &'a [u8], position: u64) -> &'a [u8] {
        let found = self.pieces.iter().find_map(|piece| Some((piece, piece.offset_of(position)?)));
        let Some((piece, start)) = found else { return &[] };
        let passed = self.unlinked.partition_point(|&branch| branch.saturating_add(4) <= start);
        let end = piece.offset.saturating_add(piece.len).min(bytes.len() as u64);
        let end = self.unlinked.get(passed).map_or(end, |&branch| branch.min(end));
        &bytes[start.min(end) as usize..end as usize]
    }

    pub fn can_execute(&self, offset: u64) -> bool {
        const PAGE: u64 = 4096;
        let shares_page = |code: &Range<u64>| {
            (code.start / PAGE..code.end.div_ceil(PAGE)).contains(&(offset / PAGE))
        };
        self.executable.as_ref().is_none_or(|code| code.iter().any(shares_page))
    }
}

fn is_branch(file: &object::File<'_>, relocation: RelocationFlags) -> bool {
    let RelocationFlags::Elf { r_type } = relocation else { return false };
    if file.architecture() == Architecture::Arm {
        [elf::R_ARM_PC24, elf::R_ARM_CALL, elf::R_ARM_JUMP24].contains(&r_type)
            || [elf::R_ARM_THM_PC22, elf::R_ARM_THM_JUMP24, elf::R_ARM_THM_JUMP19].contains(&r_type)
    } else {
        [elf::R_AARCH64_CALL26, elf::R_AARCH64_JUMP26].contains(&r_type)
            || [elf::R_AARCH64_CONDBR19, elf::R_AARCH64_TSTBR14].contains(&r_type)
    }
}
