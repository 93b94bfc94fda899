//! Several C fields in one word, on a host of either byte order.
//!
//! This crate keeps the first field of a word lowest, as a little-endian C compiler does. A
//! big-endian one puts it highest, so there the fields move whenever a structure crosses over.

/// Which way a structure crosses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From this crate's order to that of a big-endian compiler.
    ToC,
    /// The inverse.
    FromC,
}

/// A structure with words that hold several fields.
pub trait Packed: Copy {
    /// Moves the fields of every such word.
    fn reorder(&mut self, way: Way);

    /// Lends `client` the structure as C expects it.
    #[inline(always)]
    fn lend<T>(&self, client: impl FnOnce(*const ()) -> T) -> T {
        if cfg!(target_endian = "little") {
            return client(std::ptr::from_ref(self).cast());
        }
        let mut copy = *self;
        copy.reorder(Way::ToC);
        client((&raw const copy).cast())
    }

    /// Takes over a structure that C has filled.
    #[must_use]
    fn adopt(mut self) -> Self {
        if cfg!(target_endian = "big") {
            self.reorder(Way::FromC);
        }
        self
    }
}

impl Way {
    /// Moves the fields of `word`: some of these `widths`, and then single bits.
    pub(crate) fn reorder(self, word: &mut u32, widths: &[u32]) {
        let (mut low, mut moved) = (0, 0);
        let mut widths = widths.iter().copied();
        while low < u32::BITS {
            let width = widths.next().unwrap_or(1);
            let high = u32::BITS - low - width;
            let (from, to) = if self == Self::ToC { (low, high) } else { (high, low) };
            moved |= (*word >> from & u32::MAX >> (u32::BITS - width)) << to;
            low += width;
        }
        *word = moved;
    }

    /// Moves a value of `bits` to the first bytes of its word, where C looks for a narrower type.
    pub(crate) fn reorder_value(self, value: &mut u64, bits: u32) {
        let unused = u64::BITS - bits.next_multiple_of(8).clamp(8, u64::BITS);
        *value = if self == Self::ToC { *value << unused } else { *value >> unused };
    }
}
