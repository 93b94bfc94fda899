//! Packets as C sees them, and their text.

mod etm3;
mod etm4;
mod etm4_text;
mod messages;

use std::fmt;

use cstrace_decode::etm4::Damage;
use cstrace_decode::{Atoms, Config, Packet, Parsed, etm3 as v3, etm4 as v4, itm, stm};

use crate::packed::Packed;

pub use etm3::{Etm3Packet, PtmPacket};
pub use etm4::Etm4Packet;
pub use messages::{ItmPacket, StmPacket};

/// `ocsd_pkt_vaddr`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Address {
    is_wide: u32,
    value: u64,
    given_bits: u8,
    known_bits: u8,
}

/// `ocsd_pkt_atom`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct AtomBits {
    taken: u32,
    count: u8,
}

impl From<Atoms> for AtomBits {
    fn from(mut atoms: Atoms) -> Self {
        let mut bits = Self::default();
        while let Some((taken, rest)) = atoms.split_first() {
            bits.taken |= u32::from(taken) << bits.count;
            (bits.count, atoms) = (bits.count + 1, rest);
        }
        bits
    }
}

impl fmt::Display for AtomBits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = |at| if self.taken >> at & 1 != 0 { "E" } else { "N" };
        (0..self.count.min(32)).try_for_each(|at| f.write_str(letter(at)))
    }
}

/// A source's latest packet. Some fields last from one to the next, so it must see them all.
#[derive(Clone, Debug)]
pub struct Latest(Structure);

#[derive(Clone, Debug)]
enum Structure {
    Etm3(Etm3Packet, cstrace_decode::etm3::Config),
    Ptm(PtmPacket, cstrace_decode::etm3::Config),
    Etm4(Etm4Packet, etm4::Earlier),
    Stm(StmPacket, stm::State),
    Itm(ItmPacket),
    Custom,
}

impl Latest {
    /// The state before the first packet.
    pub fn new(config: &Config) -> Self {
        Self(match config {
            Config::Etm3(config) if config.is_ptm() => {
                Structure::Ptm(PtmPacket::default(), *config)
            }
            Config::Etm3(config) => Structure::Etm3(Etm3Packet::default(), *config),
            Config::Etm4(config) => Structure::Etm4(Etm4Packet::new(config), Default::default()),
            Config::Stm(_) => Structure::Stm(StmPacket::default(), stm::State::default()),
            Config::Itm(_) => Structure::Itm(ItmPacket::default()),
            Config::Custom(_) => Structure::Custom,
        })
    }

    /// Takes the next packet.
    pub fn set(&mut self, parsed: &Parsed) {
        match (&mut self.0, parsed.packet) {
            (Structure::Etm3(to, config), Packet::Etm3(packet)) => {
                to.set(packet, parsed.bytes(), config)
            }
            (Structure::Ptm(to, config), Packet::Etm3(packet)) => {
                to.set(packet, parsed.bytes(), config)
            }
            (Structure::Etm4(to, earlier), Packet::Etm4(packet)) => {
                to.set(packet, parsed.bytes(), earlier);
            }
            (Structure::Stm(to, state), Packet::Stm(packet)) => to.set(packet, state),
            (Structure::Itm(to), Packet::Itm(packet)) => to.set(packet, parsed.bytes()),
            _ => {}
        }
    }

    /// Lends `client` its C structure.
    pub fn lend<T>(&self, client: impl FnOnce(*const ()) -> T) -> T {
        match &self.0 {
            Structure::Etm3(packet, _) => packet.lend(client),
            Structure::Ptm(packet, _) => packet.lend(client),
            Structure::Etm4(packet, _) => packet.lend(client),
            Structure::Stm(packet, _) => packet.lend(client),
            Structure::Itm(packet) => packet.lend(client),
            Structure::Custom => client(std::ptr::null()),
        }
    }

    /// Its name and its description, given the packet that it was set from.
    pub fn text(&self, parsed: &Parsed) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let name = match &self.0 {
                Structure::Etm4(packet, _) => return write!(f, "{packet}"),
                Structure::Etm3(packet, _) => packet.name(),
                Structure::Ptm(packet, _) => packet.name(),
                Structure::Stm(packet, _) => return write!(f, "{packet}"),
                Structure::Itm(packet) => packet.name(),
                Structure::Custom => "CUSTOM",
            };
            write!(f, "{name} : {}", parsed.packet)
        })
    }
}

/// A packet's line in a listing, which can show its `bytes`.
pub fn line(
    index: u64,
    id: u8,
    bytes: Option<&[u8]>,
    text: impl fmt::Display,
) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write!(f, "Idx:{index}; ID:{id:x};")?;
        if let Some(bytes) = bytes {
            f.write_str(" [")?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:#04x} "))?;
            f.write_str("];")?;
        }
        write!(f, "\t{text}")
    })
}

/// What makes `packet` a bad one. One that the end of the trace cuts short is not.
pub fn fault(packet: &Packet) -> Option<Damage> {
    match *packet {
        Packet::Etm3(v3::Packet::Damaged(damage))
        | Packet::Etm4(v4::Packet::Damaged(damage))
        | Packet::Stm(stm::Packet::Damaged(damage))
        | Packet::Itm(itm::Packet::Damaged(damage)) => {
            (damage != Damage::CutShort).then_some(damage)
        }
        _ => None,
    }
}

/// How many bytes the search for a sync point skipped.
pub(crate) fn skipped(packet: &Packet) -> u64 {
    match *packet {
        Packet::Etm3(v3::Packet::Unsynchronised { bytes, .. })
        | Packet::Etm4(v4::Packet::Unsynchronised { bytes, .. })
        | Packet::Stm(stm::Packet::Unsynchronised { bytes })
        | Packet::Itm(itm::Packet::Unsynchronised { bytes }) => bytes,
        _ => 0,
    }
}
