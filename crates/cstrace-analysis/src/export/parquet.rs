//! Ranges and edges with their symbols, as Parquet tables.

use std::io::{self, Write};
use std::sync::Arc;

use cstrace_decode::isa::Isa;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::SymbolsById;
use crate::counts::{BinaryId, Counts};
use crate::symbols::Line;

const ROWS_PER_GROUP: usize = 1 << 16;

/// Writes a row for each block: instructions that ran one after another.
pub fn ranges(
    counts: &Counts,
    symbols: &SymbolsById<'_, '_>,
    out: impl Write + Send,
) -> io::Result<()> {
    let names = Names { counts, symbols };
    let schema = Site::schema("")
        + "optional int64 bytes; optional int64 instructions; optional binary isa (STRING);
           optional binary branch (STRING); optional int64 runs; optional int64 taken;";
    let rows = counts.binaries().iter().flat_map(|(id, binary)| {
        binary.blocks.iter().map(move |block| (names.site(id, block.start), block))
    });
    write(&schema, rows, out, |group, rows| {
        group.site(rows.iter().map(|(site, _)| site))?;
        let blocks = || rows.iter().map(|(_, block)| block);
        group.numbers(blocks().map(|block| Some(block.end - block.start)))?;
        group.numbers(blocks().map(|block| Some(block.instructions.into())))?;
        group.texts(blocks().map(|block| Some(isa_name(block.isa))))?;
        group.texts(blocks().map(|block| block.branch.map(|kind| kind.name())))?;
        group.numbers(blocks().map(|block| Some(block.runs)))?;
        group.numbers(blocks().map(|block| Some(block.taken)))
    })
}

/// Writes a row for each taken branch or exception, and each place that it led to.
pub fn edges(
    counts: &Counts,
    symbols: &SymbolsById<'_, '_>,
    out: impl Write + Send,
) -> io::Result<()> {
    let names = Names { counts, symbols };
    let schema = Site::schema("from_")
        + &Site::schema("to_")
        + "optional binary kind (STRING); optional int64 count;";
    let rows = counts.binaries().iter().flat_map(|(id, binary)| {
        binary.edges.iter().map(move |edge| {
            let to = edge.to.as_ref().map(|to| names.site(&to.binary, to.offset));
            (names.site(id, edge.from), to.unwrap_or_default(), edge)
        })
    });
    write(&schema, rows, out, |group, rows| {
        group.site(rows.iter().map(|(from, ..)| from))?;
        group.site(rows.iter().map(|(_, to, _)| to))?;
        group.texts(rows.iter().map(|(.., edge)| Some(edge.kind.name())))?;
        group.numbers(rows.iter().map(|(.., edge)| Some(edge.count)))
    })
}

fn isa_name(isa: Isa) -> &'static str {
    match isa {
        Isa::A64 => "A64",
        Isa::A32 => "A32",
        Isa::T32 => "T32",
    }
}

/// All that is known of one instruction.
#[derive(Default)]
struct Site<'s> {
    binary: Option<&'s str>,
    id: Option<&'s str>,
    offset: Option<u64>,
    address: Option<u64>,
    function: Option<(&'s str, u64)>,
    line: Option<Line>,
}

impl Site<'_> {
    fn schema(prefix: &str) -> String {
        format!(
            "optional binary {prefix}image (STRING); optional binary {prefix}build_id (STRING);
             optional int64 {prefix}file_offset (INTEGER(64,false));
             optional int64 {prefix}address (INTEGER(64,false));
             optional binary {prefix}function (STRING); optional int64 {prefix}function_offset;
             optional binary {prefix}file (STRING); optional int64 {prefix}line;"
        )
    }
}

#[derive(Clone, Copy)]
struct Names<'s, 'a> {
    counts: &'s Counts,
    symbols: &'s SymbolsById<'s, 'a>,
}

impl<'s> Names<'s, '_> {
    fn site(self, id: &'s BinaryId, offset: u64) -> Site<'s> {
        let (binary, symbols) = (self.counts.binaries().get(id), self.symbols.get(id));
        let function = symbols.and_then(|symbols| symbols.function(offset));
        Site {
            binary: binary.map(|binary| binary.name.as_str()),
            id: Some(id.as_str()),
            offset: Some(offset),
            address: symbols.and_then(|symbols| symbols.link_address(offset)),
            function: function.map(|function| (function.name(), offset - function.offset)),
            line: symbols.and_then(|symbols| symbols.line(offset)),
        }
    }
}

/// Writes `rows` a group at a time. `columns` must fill each of the `schema`, in order.
fn write<R, W: Write + Send>(
    schema: &str,
    mut rows: impl Iterator<Item = R>,
    out: W,
    columns: impl Fn(&mut Group<'_, W>, &[R]) -> Result<(), ParquetError>,
) -> io::Result<()> {
    // The library writes numbers in the host's order, and no reader would take the file.
    if cfg!(target_endian = "big") {
        let cause = "Parquet cannot be written on a big-endian host: export on another";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    let all = || {
        let schema = Arc::new(parse_message_type(&format!("message table {{ {schema} }}"))?);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut file = SerializedFileWriter::new(out, schema, Arc::new(properties))?;
        loop {
            let rows: Vec<_> = rows.by_ref().take(ROWS_PER_GROUP).collect();
            if rows.is_empty() {
                return file.close().map(drop);
            }
            let mut group = Group(file.next_row_group()?);
            columns(&mut group, &rows)?;
            group.0.close()?;
        }
    };
    all().map_err(|error| match error {
        ParquetError::External(cause) => io::Error::other(cause),
        _ => io::Error::other(error),
    })
}

struct Group<'a, W: Write + Send>(SerializedRowGroupWriter<'a, W>);

impl<W: Write + Send> Group<'_, W> {
    fn site<'s>(
        &mut self,
        sites: impl Iterator<Item = &'s Site<'s>> + Clone,
    ) -> Result<(), ParquetError> {
        self.texts(sites.clone().map(|site| site.binary))?;
        self.texts(sites.clone().map(|site| site.id))?;
        self.numbers(sites.clone().map(|site| site.offset))?;
        self.numbers(sites.clone().map(|site| site.address))?;
        self.texts(sites.clone().map(|site| Some(site.function?.0)))?;
        self.numbers(sites.clone().map(|site| Some(site.function?.1)))?;
        self.texts(sites.clone().map(|site| Some(&*site.line.as_ref()?.file)))?;
        self.numbers(sites.map(|site| Some(site.line.as_ref()?.number.into())))
    }

    fn numbers(&mut self, cells: impl Iterator<Item = Option<u64>>) -> Result<(), ParquetError> {
        self.column::<Int64Type>(cells.map(|cell| cell.map(u64::cast_signed)))
    }

    fn texts<'s>(
        &mut self,
        cells: impl Iterator<Item = Option<&'s str>>,
    ) -> Result<(), ParquetError> {
        // Neighbours mostly have the same text, and then share one copy.
        let mut latest = ByteArray::from("");
        self.column::<ByteArrayType>(cells.map(|cell| {
            if cell?.as_bytes() != latest.data() {
                latest = cell?.into();
            }
            Some(latest.clone())
        }))
    }

    fn column<T: DataType>(
        &mut self,
        cells: impl Iterator<Item = Option<T::T>>,
    ) -> Result<(), ParquetError> {
        let mut levels = Vec::new();
        let values: Vec<_> =
            cells.inspect(|cell| levels.push(cell.is_some().into())).flatten().collect();
        let mut column = self.0.next_column()?.expect("the schema has every column");
        column.typed::<T>().write_batch(&values, Some(&levels), None)?;
        column.close()
    }
}
