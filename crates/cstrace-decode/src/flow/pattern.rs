//! Numbers the sequences of atoms that packets hold, so that they can index a table.

use super::Atoms;

/// Every sequence of up to five atoms, and then each longer run of E with one more atom. What
/// is left of one after its first atoms is therefore among them too.
pub(super) const PATTERNS: usize = 64 + 2 * (LONGEST as usize - 5);
const LONGEST: u32 = 24;

/// A sequence of atoms, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pattern(pub(super) u8);

impl Pattern {
    pub const EMPTY: Self = Self(1);

    /// One atom.
    #[inline(always)]
    pub(super) fn single(taken: bool) -> Self {
        Self(2 | u8::from(taken))
    }

    /// `None` for a sequence that no packet holds.
    pub const fn of(atoms: Atoms) -> Option<Self> {
        let (len, bits) = (atoms.len(), atoms.bits());
        if len <= 5 {
            return Some(Self(bits as u8));
        }
        if len > LONGEST || bits.trailing_ones() < len - 1 {
            return None;
        }
        Some(Self((64 + 2 * (len - 6) + (bits >> (len - 1) & 1)) as u8))
    }

    #[inline(always)]
    pub const fn atoms(self) -> Atoms {
        static ATOMS: [Atoms; 256] = {
            let mut table = [Atoms::NONE; 256];
            let mut number = 1;
            while number < PATTERNS as u32 {
                table[number as usize] = match number.checked_sub(64) {
                    None => Atoms::new(number.ilog2(), number),
                    Some(run) => Atoms::new(run / 2 + 6, !((!run & 1) << (run / 2 + 5))),
                };
                number += 1;
            }
            table
        };
        ATOMS[self.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_and_every_tail_of_one_has_its_number() {
        for pattern in (1..PATTERNS as u8).map(Pattern) {
            let atoms = pattern.atoms();
            assert_eq!(Pattern::of(atoms), Some(pattern));
            for tail in (0..=atoms.len()).map(|count| atoms.split_at(count).1) {
                assert_eq!(Pattern::of(tail).map(Pattern::atoms), Some(tail));
            }
        }
    }
}
