//! Reads the fields of a packet.

use std::hint::select_unpredictable;

use crate::parse::{WINDOW, Window};

/// A position in a window.
pub(crate) struct Reader<'a> {
    pub window: &'a Window,
    pub len: usize,
    pub overlong: bool,
}

impl<'a> Reader<'a> {
    /// Starts after the header.
    #[inline(always)]
    pub fn new(window: &'a Window) -> Self {
        Self { window, len: 1, overlong: false }
    }

    /// The next eight bytes. No field that long starts so late that the window is too short.
    #[inline(always)]
    pub fn peek_word(&self) -> u64 {
        self.window
            .get(self.len..)
            .and_then(<[u8]>::first_chunk)
            .map_or(0, |word| u64::from_le_bytes(*word))
    }

    #[inline(always)]
    pub fn byte(&mut self) -> u8 {
        self.len += 1;
        self.window[(self.len - 1) % WINDOW]
    }

    pub fn little_endian(&mut self, bytes: usize) -> u64 {
        let value = self.peek_word() & u64::MAX >> (64 - 8 * bytes);
        self.len += bytes;
        value
    }

    /// A number in at most `bytes` groups of seven bits, each but the last with bit 7 set.
    #[inline(always)]
    pub fn number(&mut self, bytes: u32) -> u32 {
        let mut value = 0;
        for group in 0..bytes {
            let byte = self.byte();
            value |= u32::from(byte & 0x7f) << (7 * group);
            if byte < 0x80 {
                return value;
            }
        }
        self.overlong = true;
        value
    }

    /// [`Self::number`] if there `is_one`, and else zero. It has no branch for a small number.
    #[inline(always)]
    pub fn number_if(&mut self, is_one: bool, bytes: u32) -> u32 {
        match select_unpredictable(is_one, self.window[self.len % WINDOW], 0) {
            0x80.. => self.number(bytes),
            small => {
                self.len += usize::from(is_one);
                small.into()
            }
        }
    }

    /// Whether every number ended where it must.
    #[inline(always)]
    pub fn is_sound(&self) -> bool {
        !self.overlong
    }
}
