//! Ranges and edges with their symbols, as Parquet tables.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::SymbolsById;
use crate::counts::Counts;
use crate::table::{Cells, Counted, Field, Type};

/// Writes a row for each block: instructions that ran one after another.
pub fn ranges(
    counts: &Counts,
    symbols: &SymbolsById<'_, '_>,
    out: impl Write + Send,
) -> io::Result<()> {
    write(Counted::Blocks, counts, symbols, out)
}

/// Writes a row for each taken branch or exception, and each place that it led to.
pub fn edges(
    counts: &Counts,
    symbols: &SymbolsById<'_, '_>,
    out: impl Write + Send,
) -> io::Result<()> {
    write(Counted::Edges, counts, symbols, out)
}

fn declaration(Field { name, kind }: &Field) -> String {
    match kind {
        Type::Word | Type::Text => format!("optional binary {name} (STRING);"),
        Type::U64 => format!("optional int64 {name} (INTEGER(64,false));"),
        _ => format!("optional int64 {name};"),
    }
}

fn write(
    table: Counted,
    counts: &Counts,
    symbols: &SymbolsById<'_, '_>,
    out: impl Write + Send,
) -> io::Result<()> {
    // The library writes numbers in the host's order, and no reader would take the file.
    if cfg!(target_endian = "big") {
        let cause = "Parquet cannot be written on a big-endian host: export on another";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    let fields = table.fields();
    let all = || {
        let schema: String = fields.iter().map(declaration).collect();
        let schema = Arc::new(parse_message_type(&format!("message table {{ {schema} }}"))?);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut file = SerializedFileWriter::new(out, schema, Arc::new(properties))?;
        table.cells(counts, symbols, |columns| {
            let mut group = file.next_row_group()?;
            for (Cells { values, names }, field) in columns.into_iter().zip(&fields) {
                if let Type::Word | Type::Text = field.kind {
                    let names = Vec::from_iter(names.into_iter().map(|it| it.into_bytes().into()));
                    let text = |index| ByteArray::clone(&names[index as usize]);
                    column::<ByteArrayType>(&mut group, &values, text)?;
                } else {
                    column::<Int64Type>(&mut group, &values, u64::cast_signed)?;
                }
            }
            group.close().map(drop)
        })?;
        file.close().map(drop)
    };
    all().map_err(|error| match error {
        ParquetError::External(cause) => io::Error::other(cause),
        _ => io::Error::other(error),
    })
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    cells: &[Option<u64>],
    value: impl Fn(u64) -> T::T,
) -> Result<(), ParquetError> {
    let levels: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
    let values: Vec<_> = cells.iter().flatten().copied().map(value).collect();
    let mut column = group.next_column()?.expect("the schema has every column");
    column.typed::<T>().write_batch(&values, Some(&levels), None)?;
    column.close()
}
