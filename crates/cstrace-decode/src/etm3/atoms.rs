//! What each header of the form `0b1xxxxxx0` holds: ETMv3's P-headers, and PTM's Atom packets.

use super::Config;
use crate::Atoms;
use crate::flow::Pattern;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub pattern: Pattern,
    /// Its W atoms, in cycle-accurate ETMv3.
    pub cycles: u8,
}

/// By header byte. `None` for other packets and for reserved encodings.
pub(super) type Headers = [Option<Header>; 256];

#[derive(Clone, Copy)]
enum Mode {
    Etm,
    CycleAccurateEtm,
    Ptm,
    CycleAccuratePtm,
}

/// By [`Mode`].
pub(super) static TABLES: [Headers; 4] = [
    table(Mode::Etm),
    table(Mode::CycleAccurateEtm),
    table(Mode::Ptm),
    table(Mode::CycleAccuratePtm),
];

#[inline]
pub(super) fn headers(config: &Config) -> &'static Headers {
    &TABLES[2 * usize::from(config.is_ptm()) + usize::from(config.counts_cycles())]
}

const fn table(mode: Mode) -> Headers {
    let mut table = [None; 256];
    let mut header = 0x80;
    while header < 256 {
        if let Some((atoms, cycles)) = read(mode, header) {
            let pattern = Pattern::of(atoms).expect("patterns cover every packet");
            table[header as usize] = Some(Header { pattern, cycles: cycles as u8 });
        }
        header += 2;
    }
    table
}

/// A set bit stands for an N atom, and the oldest is the highest.
const fn failures(count: u32, bits: u32) -> Atoms {
    Atoms::new(count, !bits.reverse_bits() >> (32 - count))
}

const fn read(mode: Mode, header: u32) -> Option<(Atoms, u32)> {
    let (run, last) = (header >> 2 & 0xf, header >> 6 & 1);
    let run_then_failure = Atoms::new(run + last, (1 << run) - 1);
    Some(match (mode, header & 0x32) {
        (Mode::Etm, _) if header & 2 == 0 => (run_then_failure, 0),
        (Mode::Etm, 0x02) if last == 0 => (failures(2, run), 0),
        // ETMv3.0 gave one W the header that format 1 has no use for.
        (Mode::CycleAccurateEtm, _) if header == 0x80 => (Atoms::NONE, 1),
        (Mode::CycleAccurateEtm, 0x00 | 0x10) => (run_then_failure, run + last),
        (Mode::CycleAccurateEtm, 0x02) if last == 0 => (failures(2, run), 1),
        (Mode::CycleAccurateEtm, 0x12) if last == 0 => (failures(1, run), 0),
        (Mode::CycleAccurateEtm, 0x20 | 0x30) => (Atoms::new(last, 1), (run & 7) + 1),
        // The highest set bit below bit 7 marks where the atoms start.
        (Mode::Ptm, _) => (failures((header >> 1 & 0x3f | 2).ilog2(), header >> 1), 0),
        (Mode::CycleAccuratePtm, _) => (failures(1, header >> 1), 0),
        _ => return None,
    })
}
