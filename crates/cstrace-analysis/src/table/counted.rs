//! A row for each block or edge of some counts.

use cstrace_capture::{FileId, ImageKind};

use super::buffers::Buffers;
use super::cells::{Cells, Spread};
use super::site::{self, Site};
use super::{Batch, Field, ROWS, Type, fields};
use crate::counts::{BinaryId, Block, Counts, Edge, EdgeKind};
use crate::events::isa_name;
use crate::export::SymbolsById;
use crate::symbols::Symbolizer;

const BLOCK: &[(&str, Type)] = &[
    ("bytes", Type::I64),
    ("instructions", Type::I64),
    ("isa", Type::Word),
    ("branch", Type::Word),
    ("runs", Type::I64),
    ("taken", Type::I64),
];
const EDGE: &[(&str, Type)] = &[("kind", Type::Word), ("count", Type::I64)];

/// A table of counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// A row for each block: instructions that ran one after another.
    Blocks,
    /// A row for each taken branch or exception, and each place that it led to.
    Edges,
}

impl Counted {
    /// Its columns.
    pub fn fields(self) -> Vec<Field> {
        match self {
            Self::Blocks => fields("", &[site::FIELDS, BLOCK].concat()),
            Self::Edges => {
                [fields("from_", site::FIELDS), fields("to_", site::FIELDS), fields("", EDGE)]
                    .concat()
            }
        }
    }

    /// Gives `each` its rows. Functions and lines are null for a binary that `symbols` lacks.
    pub fn run<E>(
        self,
        counts: &Counts,
        symbols: &SymbolsById<'_, '_>,
        mut each: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let (fields, buffers) = (self.fields(), Buffers::default());
        self.cells(counts, symbols, |cells| {
            let rows = Vec::from_iter(0..cells[0].values.len() as u32);
            let column = |(cells, field): (Cells, &Field)| {
                cells.spread(field.kind, Spread::Rows(&rows), &buffers)
            };
            let columns = cells.into_iter().zip(&fields).map(column).collect();
            each(Batch { rows: rows.len(), columns })
        })
    }

    /// Gives `each` the columns of a batch of rows at a time.
    pub(crate) fn cells<E>(
        self,
        counts: &Counts,
        symbols: &SymbolsById<'_, '_>,
        mut each: impl FnMut(Vec<Cells>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (names, binaries) = (Names { counts, symbols }, counts.binaries().iter());
        match self {
            Self::Blocks => {
                let rows = binaries.flat_map(|(id, it)| it.blocks.iter().map(move |row| (id, row)));
                groups(rows).try_for_each(|rows| each(names.blocks(&rows)))
            }
            Self::Edges => {
                let rows = binaries.flat_map(|(id, it)| it.edges.iter().map(move |row| (id, row)));
                groups(rows).try_for_each(|rows| each(names.edges(&rows)))
            }
        }
    }
}

/// Finds the symbols of each binary in `counts` among the files of some captures, by its ID.
pub fn find_symbols<'s, 'a>(
    counts: &'s Counts,
    captures: impl IntoIterator<Item = &'s Symbolizer<'a>>,
) -> SymbolsById<'s, 'a> {
    let mut found = SymbolsById::new();
    for symbols in captures {
        for (index, image) in symbols.capture().images().iter().enumerate() {
            // Opening a file can mean a download, and most files of a recording never run.
            let recorded = image.recorded_build_id().map(|id| BinaryId::of_file(Some(id), &[]));
            let is_other =
                recorded.is_some_and(|id| id.is_build_id() && !counts.binaries().contains_key(&id));
            if (image.kind() == ImageKind::KernelCore || !is_other)
                && image.bytes().is_ok()
                && let Some((id, _)) = counts.binaries().get_key_value(&BinaryId::of(image))
            {
                found.entry(id).or_insert_with(|| symbols.file(FileId(index)));
            }
        }
    }
    found
}

fn groups<R>(mut rows: impl Iterator<Item = R>) -> impl Iterator<Item = Vec<R>> {
    std::iter::repeat_with(move || Vec::from_iter(rows.by_ref().take(ROWS)))
        .take_while(|rows| !rows.is_empty())
}

#[derive(Clone, Copy)]
struct Names<'s, 'a> {
    counts: &'s Counts,
    symbols: &'s SymbolsById<'s, 'a>,
}

impl<'s, 'a> Names<'s, 'a> {
    fn site(self, id: &'s BinaryId, offset: u64) -> Site<'s, 'a> {
        let binary = self.counts.binaries().get(id);
        let linked = binary.filter(|binary| !binary.segments.is_empty());
        Site {
            image: binary.map(|binary| binary.name.as_str()),
            id: Some(id),
            offset: Some(offset),
            address: linked.and_then(|binary| binary.link_address(offset)),
            symbols: self.symbols.get(id).copied(),
            ..Site::default()
        }
    }

    fn blocks(self, rows: &[(&'s BinaryId, &Block)]) -> Vec<Cells> {
        let blocks = || rows.iter().map(|(_, block)| block);
        let mut cells = site_cells(rows.iter().map(|(id, block)| self.site(id, block.start)));
        cells.extend([
            Cells::numbers(blocks().map(|block| Some(block.end - block.start))),
            Cells::numbers(blocks().map(|block| Some(block.instructions))),
            Cells::texts(blocks().map(|block| Some(isa_name(block.isa)))),
            Cells::texts(blocks().map(|block| block.branch.map(EdgeKind::name))),
            Cells::numbers(blocks().map(|block| Some(block.runs))),
            Cells::numbers(blocks().map(|block| Some(block.taken))),
        ]);
        cells
    }

    fn edges(self, rows: &[(&'s BinaryId, &'s Edge)]) -> Vec<Cells> {
        let edges = || rows.iter().map(|(_, edge)| *edge);
        let target = |edge: &'s Edge| edge.to.as_ref().map(|to| self.site(&to.binary, to.offset));
        let mut cells = site_cells(rows.iter().map(|(id, edge)| self.site(id, edge.from)));
        cells.extend(site_cells(edges().map(|edge| target(edge).unwrap_or_default())));
        cells.push(Cells::texts(edges().map(|edge| Some(edge.kind.name()))));
        cells.push(Cells::numbers(edges().map(|edge| Some(edge.count))));
        cells
    }
}

fn site_cells<'s, 'a: 's>(sites: impl Iterator<Item = Site<'s, 'a>>) -> Vec<Cells> {
    let sites = Vec::from_iter(sites);
    site::FIELDS.iter().map(|(name, _)| site::cells(name, &sites)).collect()
}
