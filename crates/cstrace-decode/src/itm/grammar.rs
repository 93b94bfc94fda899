//! The encoding of each packet.

use super::{Damage, Packet, SYNC};
use crate::{Delay, LowBytes};

pub(super) const OVERFLOW: u8 = 0x70;

/// The packet at the start of `bytes`, which are little-endian, and its length.
///
/// Six zeros, which a longer sync packet starts with, give [`Packet::Unsynchronised`].
#[inline(always)]
pub(super) fn packet(bytes: u64) -> (Packet, usize) {
    let (header, rest) = (bytes as u8, bytes >> 8);
    // Each arm has a constant length, so a predicted branch finds the next header with no wait.
    match header & 7 {
        1 => (Packet::Software { port: header >> 3, payload: payload(rest, 1) }, 2),
        2 => (Packet::Software { port: header >> 3, payload: payload(rest, 2) }, 3),
        3 => (Packet::Software { port: header >> 3, payload: payload(rest, 4) }, 5),
        5 => (Packet::Hardware { source: header >> 3, payload: payload(rest, 1) }, 2),
        6 => (Packet::Hardware { source: header >> 3, payload: payload(rest, 2) }, 3),
        7 => (Packet::Hardware { source: header >> 3, payload: payload(rest, 4) }, 5),
        _ => protocol_packet(header, rest),
    }
}

#[inline(always)]
fn payload(rest: u64, size: u8) -> LowBytes {
    LowBytes { value: rest as u32 & u32::MAX >> (32 - 8 * size), size }
}

#[inline(always)]
fn protocol_packet(header: u8, rest: u64) -> (Packet, usize) {
    let small = header >> 4 & 7;
    if header & 0xcf == 0xc0 {
        let delay = Delay { timestamp: small & 1 != 0, packet: small & 2 != 0 };
        return continued(rest, 4, |ticks, _| Packet::LocalTimestamp {
            ticks: ticks as u32,
            delay,
        });
    }
    match (header, header & 0x8f) {
        (0x00, _) => match 1 + rest.trailing_zeros() as usize / 8 {
            SYNC_ZEROS if (rest >> 32) as u8 == 0x80 => (Packet::Sync, SYNC.len()),
            zeros @ ..=SYNC_ZEROS => (Packet::Damaged(Damage::BadPayload), zeros + 1),
            _ => (Packet::Unsynchronised { bytes: SYNC.len() as u64 }, SYNC.len()),
        },
        (OVERFLOW, _) => (Packet::Overflow, 1),
        (0x94, _) => continued(rest, 4, |value, len| Packet::GlobalLow {
            value: value as u32 & 0x3ff_ffff,
            bits: (7 * len as u8).min(26),
            wrapped: value >> 27 & 1 != 0,
            clock_changed: value >> 26 & 1 != 0,
        }),
        (0xb4, _) => continued(rest, 6, |value, _| Packet::GlobalHigh(value)),
        (_, 0x00) => (Packet::LocalTimestamp { ticks: small.into(), delay: Delay::default() }, 1),
        (_, 0x08) => (Packet::Page(small), 1),
        (_, 0x0c) => (Packet::Extension { hardware: true, value: small.into() }, 1),
        (_, 0x88 | 0x8c) => continued(rest, 4, |value, _| Packet::Extension {
            hardware: header & 4 != 0,
            value: (value as u32) << 3 | u32::from(small),
        }),
        _ => (Packet::Damaged(Damage::ReservedHeader), 1),
    }
}

const SYNC_ZEROS: usize = SYNC.len() - 1;

/// A packet with up to `most` bytes of payload, seven bits in each. Bit 7 says that more follow.
#[inline(always)]
fn continued(rest: u64, most: usize, new: impl FnOnce(u64, usize) -> Packet) -> (Packet, usize) {
    let last_bytes = !rest & 0x8080_8080_8080_8080;
    let len = last_bytes.trailing_zeros() as usize / 8 + 1;
    if len > most {
        return (Packet::Damaged(Damage::BadPayload), most + 1);
    }
    let payload = rest & (last_bytes ^ (last_bytes - 1));
    let value = (0..most).fold(0, |value, at| value | payload >> at & 0x7f << (7 * at));
    (new(value, len), len + 1)
}

/// [`packet`] for the start of a slice, as if zeros followed it.
pub(super) fn packet_in(bytes: &[u8]) -> (Packet, usize) {
    packet(bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
}
