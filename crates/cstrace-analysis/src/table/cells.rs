//! Columns that are worked out for a few distinct things, and then spread over many rows.

use std::iter::repeat_n;
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::buffers::{Buffers, Word};
use super::{Column, Type};

/// A value for each of some things.
#[derive(Debug, Default)]
pub(crate) struct Cells {
    /// Numbers, or indices into `names`.
    pub values: Vec<Option<u64>>,
    pub names: Vec<String>,
}

/// Which thing each row is about.
#[derive(Clone, Copy)]
pub(super) enum Spread<'r> {
    /// Its index.
    Rows(&'r [u32]),
    /// Each thing in turn has so many rows.
    Runs(&'r [usize]),
}

/// Things that each hold for consecutive rows.
pub(super) struct Runs<T> {
    /// Each with its first row.
    runs: Vec<(usize, T)>,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self { runs: Vec::new() }
    }
}

impl<T: Copy + PartialEq> Runs<T> {
    /// `thing` holds from `row` on.
    pub fn set(&mut self, row: usize, thing: T) {
        self.runs.pop_if(|(first, _)| *first == row);
        if self.runs.last().is_none_or(|(_, latest)| *latest != thing) {
            self.runs.push((row, thing));
        }
    }

    /// Takes out the things of the first `rows`, and how many rows each has. The latest stays.
    pub fn take(&mut self, rows: usize) -> (Vec<T>, Vec<usize>) {
        let ends = self.runs.iter().skip(1).map(|&(row, _)| row).chain([rows]);
        let runs = self.runs.iter().zip(ends).map(|(&(row, thing), end)| (thing, end - row));
        let taken = runs.filter(|&(_, rows)| rows != 0).unzip();
        self.runs = Vec::from_iter(self.runs.last().map(|&(_, thing)| (0, thing)));
        taken
    }
}

impl Cells {
    pub(super) fn numbers<N: Into<u64>>(numbers: impl Iterator<Item = Option<N>>) -> Self {
        Self { values: numbers.map(|number| number.map(Into::into)).collect(), names: Vec::new() }
    }

    pub(super) fn texts<'t>(texts: impl Iterator<Item = Option<&'t str>>) -> Self {
        let (mut names, mut indices) = (Vec::new(), FxHashMap::default());
        let mut latest = None;
        let mut index = |text: &'t str| match latest {
            // Neighbours mostly have the same text.
            Some((same, index)) if std::ptr::eq(same, text) => index,
            _ => {
                let index = *indices.entry(text).or_insert_with(|| {
                    names.push(text.to_owned());
                    names.len() as u64 - 1
                });
                latest = Some((text, index));
                index
            }
        };
        Self { values: texts.map(|text| text.map(&mut index)).collect(), names }
    }

    pub(super) fn spread(self, kind: Type, spread: Spread<'_>, buffers: &Buffers) -> Column {
        let values: Vec<_> = self.values.iter().map(|value| value.unwrap_or(0)).collect();
        let values = match kind {
            Type::Bool => spread.bits(&values, buffers),
            Type::U8 | Type::Word => spread.words::<u8>(&values, buffers),
            Type::U32 | Type::Text => spread.words::<u32>(&values, buffers),
            Type::U64 | Type::I64 => spread.words::<u64>(&values, buffers),
        };
        let validity = self.values.contains(&None).then(|| {
            let known: Vec<_> = self.values.iter().map(|value| value.is_some().into()).collect();
            spread.bits(&known, buffers)
        });
        Column { values, validity, names: self.names.into() }
    }
}

impl Spread<'_> {
    fn rows(self) -> usize {
        match self {
            Self::Rows(rows) => rows.len(),
            Self::Runs(runs) => runs.iter().sum(),
        }
    }

    fn words<T: Word>(self, values: &[u64], buffers: &Buffers) -> Bytes {
        if values.iter().all(|&value| value == values[0]) {
            return buffers.constant::<T>(values[0], self.rows());
        }
        let mut words = buffers.take();
        match self {
            Self::Rows(rows) => {
                words.extend(rows.iter().map(|&thing| T::truncate(values[thing as usize])));
            }
            Self::Runs(runs) => {
                for (&value, &rows) in values.iter().zip(runs) {
                    words.extend(repeat_n(T::truncate(value), rows));
                }
            }
        }
        buffers.lend(words)
    }

    fn bits(self, flags: &[u64], buffers: &Buffers) -> Bytes {
        match flags.contains(&1) {
            true => buffers.bits(&self.words::<u8>(flags, buffers), 0),
            false => buffers.constant::<u8>(0, self.rows().div_ceil(8)),
        }
    }
}

impl Column {
    /// A column with no null and no text.
    pub(super) fn plain(values: Bytes) -> Self {
        Self { values, validity: None, names: Arc::default() }
    }
}
