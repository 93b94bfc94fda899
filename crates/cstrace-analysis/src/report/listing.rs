//! Source and disassembly with counts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use cstrace_decode::isa::{self, ItState, Location};
use serde::Serialize;

use super::Report;
use super::code::{Code, Ran, opcode};
use crate::symbols::{Line, Sources};
use crate::{disassemble, printable};

/// The hottest functions get a listing, until either limit is reached.
const MOST_FUNCTIONS: usize = 200;
const MOST_INSTRUCTIONS: usize = 30_000;

/// Lines that are shown on each side of one that ran.
const CONTEXT: u32 = 3;

/// Debug information can name any file, and pages get passed on. So only these are quoted.
const SOURCE_EXTENSIONS: [&str; 25] = [
    "adb", "ads", "asm", "c", "c++", "cc", "cpp", "cxx", "d", "f", "f90", "go", "h", "hh", "hpp",
    "hxx", "inc", "inl", "m", "mm", "rs", "s", "swift", "tcc", "zig",
];

#[derive(Default, Serialize)]
pub(super) struct Listing {
    /// The hottest first.
    pub sources: Vec<Excerpt>,
    instructions: Vec<Row>,
    /// How many of the coldest instructions did not fit.
    omitted: usize,
}

#[derive(Serialize)]
pub(super) struct Excerpt {
    pub path: String,
    /// Number, count and text.
    pub lines: Vec<(u32, u64, Option<String>)>,
}

#[derive(Serialize)]
struct Row {
    address: String,
    count: u64,
    text: String,
    /// Whether code that did not run lies before it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    skips: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken: Option<u64>,
    /// Its excerpt, and its line there.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<(usize, u32)>,
}

/// Whether `path` has the name of a file that a page can quote.
pub fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    SOURCE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The text of `line`, if it may be quoted.
pub(super) fn quote(sources: Option<&Sources>, line: &Line) -> Option<String> {
    let text = sources.filter(|_| is_source(Path::new(&*line.file)))?.text(line)?;
    Some(printable(&text.chars().take(400).collect::<String>().replace('\t', "    ")).into_owned())
}

impl Report<'_> {
    /// Listings for the first functions of the profile.
    pub(super) fn listings(&self, sources: Option<&Sources>) -> Vec<Listing> {
        let mut functions =
            vec![(None, Vec::new()); self.profile.functions.len().min(MOST_FUNCTIONS)];
        for code in &self.code {
            for &ran in &code.instructions {
                let function = self.function_at(code.file, ran.offset);
                if let Some((its_code, instructions)) =
                    function.and_then(|at| functions.get_mut(at))
                {
                    *its_code = Some(code);
                    instructions.push(ran);
                }
            }
        }
        let mut room = MOST_INSTRUCTIONS;
        let listing = |(code, mut instructions): (Option<&Code>, Vec<Ran>)| {
            let omitted = instructions.len().saturating_sub(room);
            instructions.sort_by_key(|ran| std::cmp::Reverse(ran.count));
            instructions.truncate(room);
            instructions.sort_by_key(|ran| ran.offset);
            let listing = code.map(|code| self.listing(code, &instructions, sources));
            let had_room = room != 0;
            room -= instructions.len();
            had_room.then(|| Listing { omitted, ..listing.unwrap_or_default() })
        };
        functions.into_iter().map_while(listing).collect()
    }

    fn listing(&self, code: &Code, instructions: &[Ran], sources: Option<&Sources>) -> Listing {
        let symbols = self.scope.routines.symbols().file(code.file);
        let lines: Vec<_> = instructions
            .iter()
            .map(|ran| symbols.line(ran.offset).filter(|line| line.number != 0))
            .collect();
        let mut files = BTreeMap::<Arc<str>, BTreeMap<u32, u64>>::new();
        for (line, ran) in lines.iter().zip(instructions) {
            if let Some(Line { file, number }) = line {
                *files.entry(file.clone()).or_default().entry(*number).or_default() += ran.count;
            }
        }
        let mut files: Vec<_> = files.into_iter().collect();
        files.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.values().sum::<u64>()));
        let mut end = None;
        let row = |(ran, line): (&Ran, Option<Line>)| {
            let bytes = opcode(self.scope.capture(), code.file, ran.offset, ran.isa);
            let at = Location {
                address: symbols.link_address(ran.offset).unwrap_or(ran.offset),
                isa: ran.isa,
            };
            let mut text = disassemble(bytes, at).unwrap_or_else(|| format!("{bytes:02x?}"));
            let target = isa::classify(bytes, at, &mut ItState::default()).and_then(|it| it.target);
            let target = target.and_then(|target| symbols.file_offset(target.address));
            if let Some(callee) =
                target.and_then(|to| symbols.function(to).filter(|it| it.offset == to))
            {
                text = format!("{text} <{}>", printable(callee.name()));
            }
            let branch = code.branches.binary_search_by_key(&ran.offset, |branch| branch.offset);
            Row {
                address: format!("{:x}", at.address),
                count: ran.count,
                text,
                skips: end
                    .replace(ran.offset + bytes.len() as u64)
                    .is_some_and(|end| end != ran.offset),
                taken: branch.ok().map(|found| code.branches[found].taken),
                line: line.and_then(|line| {
                    Some((files.iter().position(|(file, _)| *file == line.file)?, line.number))
                }),
            }
        };
        let instructions = instructions.iter().zip(lines).map(row).collect();
        let sources = files.iter().map(|(file, counts)| excerpt(file, counts, sources)).collect();
        Listing { sources, instructions, omitted: 0 }
    }
}

fn excerpt(file: &Arc<str>, counts: &BTreeMap<u32, u64>, sources: Option<&Sources>) -> Excerpt {
    let near = |&number: &u32| number.saturating_sub(CONTEXT)..=number.saturating_add(CONTEXT);
    let numbers: BTreeSet<_> = counts.keys().flat_map(near).collect();
    let line = |number| {
        let (count, text) =
            (counts.get(&number), quote(sources, &Line { file: file.clone(), number }));
        (count.is_some() || text.is_some()).then(|| (number, count.copied().unwrap_or(0), text))
    };
    Excerpt {
        path: printable(file).into_owned(),
        lines: numbers.into_iter().filter_map(line).collect(),
    }
}
