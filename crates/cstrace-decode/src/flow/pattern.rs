//! Numbers the sequences of atoms that packets hold, so that they can index a table.

use super::Atoms;

/// Every sequence of up to five atoms, and then each longer run of E with one more atom. Any
/// part of one is therefore among them too.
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

    /// That of some consecutive atoms of a packet.
    #[inline(always)]
    pub fn of_part(atoms: Atoms) -> Self {
        Self::of(atoms).expect("every part of a pattern is one")
    }

    /// The oldest atoms that are a pattern, and the others. Those of one packet are all a pattern.
    #[inline(always)]
    pub fn split_off(atoms: Atoms) -> (Self, Atoms) {
        Self::of(atoms).map(|all| (all, Atoms::NONE)).unwrap_or_else(|| {
            let (oldest, others) = atoms.split_at(5);
            (Self::of_part(oldest), others)
        })
    }

    /// Its oldest `count` atoms, with the newest of those inverted if `inverts`.
    #[inline(always)]
    pub fn start(self, count: u32, inverts: bool) -> Self {
        Self::of_part(Atoms::new(count, self.atoms().bits() ^ (u32::from(inverts) << count >> 1)))
    }

    /// `None` for a sequence that no packet holds.
    #[inline(always)]
    pub const fn of(atoms: Atoms) -> Option<Self> {
        if atoms.bits() < 64 {
            return Some(Self(atoms.bits() as u8));
        }
        let (len, bits) = (atoms.len(), atoms.bits());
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
    fn every_pattern_and_every_part_of_one_has_its_number() {
        for pattern in (1..PATTERNS as u8).map(Pattern) {
            let atoms = pattern.atoms();
            assert_eq!(Pattern::of(atoms), Some(pattern));
            for tail in (0..=atoms.len()).map(|count| atoms.split_at(count).1) {
                assert_eq!(Pattern::of(tail).map(Pattern::atoms), Some(tail));
            }
            for count in 1..=atoms.len() {
                let start = atoms.split_at(count).0;
                assert_eq!(pattern.start(count, false).atoms(), start);
                assert_eq!(
                    pattern.start(count, true).atoms().bits(),
                    start.bits() ^ 1 << (count - 1)
                );
            }
        }
    }
}
