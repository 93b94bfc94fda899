//! Trace and counts as tables, in batches with the memory layout of Apache Arrow.
//!
//! A [`Table`] streams ranges or branches in bounded memory. [`Counted`] has the blocks or edges
//! of some counts.

mod branches;
mod buffers;
mod cells;
mod counted;
mod ranges;
mod site;
mod stage;
mod who;

use std::sync::Arc;

use bytes::Bytes;
use cstrace_capture::{DecodeOptions, Error};

use crate::Loss;
use crate::ordered::Filter;
use crate::symbols::Symbolizer;
#[cfg(feature = "parquet")]
pub(crate) use cells::Cells;
pub use counted::{Counted, find_symbols};

/// A batch has about this many rows.
const ROWS: usize = 1 << 16;

/// What a column holds. Any cell can be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the numbers are Rust's")]
pub enum Type {
    /// A bit, from the lowest of each byte up.
    Bool,
    U8,
    U32,
    U64,
    I64,
    /// An `i8` index into the column's [names](Column::names).
    Word,
    /// An `i32` index into them.
    Text,
}

/// A column's heading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub kind: Type,
}

fn fields(prefix: &str, list: &[(&str, Type)]) -> Vec<Field> {
    list.iter().map(|&(name, kind)| Field { name: format!("{prefix}{name}"), kind }).collect()
}

/// One column of a batch.
#[derive(Clone, Debug)]
pub struct Column {
    values: Bytes,
    validity: Option<Bytes>,
    names: Arc<[String]>,
}

impl Column {
    /// An aligned value of its [`Type`] for each row, in the host's byte order.
    pub fn values(&self) -> &Bytes {
        &self.values
    }

    /// A bit for each row, which is clear for a null. `None` if there is no null.
    pub fn validity(&self) -> Option<&Bytes> {
        self.validity.as_ref()
    }

    /// Distinct texts, which need not all be used. Each value that is not null is the index of one.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

/// Some consecutive rows, and never none. Clones share its memory.
#[derive(Clone, Debug)]
pub struct Batch {
    rows: usize,
    columns: Vec<Column>,
}

impl Batch {
    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// A column for each of the table's fields.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }
}

/// Takes the batches of a table, in order.
pub type Each<'e> = &'e mut (dyn FnMut(Batch) -> Result<(), Error> + Send);

/// What a row of a [`Table`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    /// A [`Range`](cstrace_decode::Range).
    Range,
    /// A branch [sample](crate::samples::Sample), as `--itrace=b` makes them.
    Branch,
}

/// A choice of columns about what ran.
#[derive(Clone, Debug)]
pub struct Table {
    row: Row,
    fields: Vec<Field>,
}

impl Table {
    /// The columns called `names`, or else the usual ones. `+NAME` adds to those.
    pub fn new(row: Row, names: &[String]) -> Result<Self, String> {
        let (all, usual) = match row {
            Row::Range => (ranges::all_fields(), ranges::USUAL),
            Row::Branch => (branches::all_fields(), branches::USUAL),
        };
        let usual = if names.iter().all(|name| name.starts_with('+')) { usual } else { "" };
        let names = names.iter().map(|name| name.strip_prefix('+').unwrap_or(name));
        let mut fields = Vec::new();
        for name in usual.split_whitespace().chain(names) {
            let field = all.iter().find(|field| field.name == name).ok_or_else(|| {
                let names: Vec<_> = all.iter().map(|field| field.name.as_str()).collect();
                format!("there is no column `{name}`: the columns are {}", names.join(", "))
            })?;
            if !fields.contains(field) {
                fields.push(field.clone());
            }
        }
        Ok(Self { row, fields })
    }

    /// Its columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Decodes the capture of `symbols`, gives `each` the selected rows, and returns the losses.
    ///
    /// With a column of time, rows are in order of time. Otherwise only each source's are in order.
    /// Ranges with no time and no filter are decoded on many threads. Batches never depend on that.
    pub fn run(
        &self,
        symbols: &Symbolizer<'_>,
        options: &DecodeOptions,
        filter: &Filter,
        each: Each<'_>,
    ) -> Result<Vec<Loss>, Error> {
        match self.row {
            Row::Range => ranges::run(&self.fields, symbols, options, filter, each),
            Row::Branch => branches::run(&self.fields, symbols, options, filter, each),
        }
    }
}
