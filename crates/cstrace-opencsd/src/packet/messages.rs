//! `ocsd_stm_pkt` and `ocsd_itm_pkt`.

use std::fmt::{self, Formatter};

use cstrace_decode::etm4::Damage;
use cstrace_decode::{itm, stm};

use crate::element::{bits, pick, when};
use crate::packed::{Packed, Way};

/// By `ocsd_stm_pkt_type`.
#[rustfmt::skip]
const STM_NAMES: [&str; 21] = [
    "NOTSYNC", "INCOMPLETE_EOT", "NO_ERR_TYPE", "ASYNC", "VERSION", "FREQ", "NULL", "TRIG", "GERR",
    "MERR", "M8", "C8", "C16", "FLAG", "D4", "D8", "D16", "D32", "D64", "BAD_SEQUENCE", "RESERVED",
];

/// By `ocsd_itm_pkt_type`.
#[rustfmt::skip]
const ITM_NAMES: [&str; 13] = [
    "ITM_NOTSYNC", "ITM_INCOMPLETE_EOT", "ITM_NO_ERR_TYPE", "ITM_ASYNC", "ITM_OVERFLOW", "ITM_SWIT",
    "ITM_DWT", "ITM_TS_LOCAL", "ITM_GTS_1", "ITM_GTS_2", "ITM_EXTENSION", "ITM_BAD_SEQUENCE",
    "ITM_RESERVED",
];

const NO_ERROR: u32 = 2;

/// An STM packet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct StmPacket {
    kind: u32,
    master: u8,
    channel: u16,
    time: u64,
    time_bits: u8,
    has_time: u8,
    time_code: u32,
    is_marked: u8,
    value: u64,
    intended_kind: u32,
}

impl StmPacket {
    pub(super) fn set(&mut self, packet: stm::Packet, state: &mut stm::State) {
        use stm::Packet::*;
        let time = state.apply(&packet);
        (self.master, self.channel, self.intended_kind) = (state.master, state.channel, NO_ERROR);
        (self.time, self.has_time) = (time.unwrap_or(self.time), time.is_some().into());
        self.time_bits = packet.time().map_or(0, |update| 4 * update.nibbles);
        self.is_marked = matches!(packet, Data { marked: true, bits: 1.., .. }).into();
        (self.kind, self.value) = match packet {
            Unsynchronised { .. } => (0, 0),
            Damaged(Damage::CutShort) => (1, 0),
            Async => (3, 0),
            Version { gray } => {
                self.time_code = 1 + u32::from(gray);
                (4, 3 + u64::from(gray))
            }
            Frequency(hertz) => (5, hertz.into()),
            Null(_) => (6, 0),
            Trigger(cause, _) => (7, cause.into()),
            GlobalError(code) => (8, code.into()),
            MasterError(code) => (9, code.into()),
            Master(_) => (10, 0),
            Channel8(_) => (11, 0),
            Channel16(_) => (12, 0),
            Data { bits: 0, .. } => (13, 0),
            Data { bits, value, .. } => (12 + bits.ilog2(), value),
            Damaged(Damage::BadPayload) => (19, 0),
            Damaged(_) => (20, 0),
        };
    }
}

impl Packed for StmPacket {
    fn reorder(&mut self, way: Way) {
        let bits = match self.kind {
            16 => 16,
            5 | 17 => 32,
            18 => 64,
            _ => 8,
        };
        way.reorder_value(&mut self.value, bits);
    }
}

impl fmt::Display for StmPacket {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = pick(&STM_NAMES, self.kind);
        let timed = when(bits([self.has_time != 0 && name != "NULL"]), 1, "TS");
        write!(f, "{name}{}{timed} :", when(self.is_marked.into(), 0xff, "M"))?;
        if matches!(self.kind, 9..=18) {
            write!(f, " Master={:#x}; Channel={:#x};", self.master, self.channel)?;
        }
        if matches!(self.kind, 4 | 5 | 7..=9 | 14..=18) {
            write!(f, " Data={:#x};", self.value)?;
        }
        if self.has_time != 0 {
            write!(f, " TS={:#x};", self.time)?;
        }
        Ok(())
    }
}

/// An ITM or DWT packet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ItmPacket {
    kind: u32,
    source: u8,
    value: u32,
    size: u8,
    high_bits: u8,
    intended_kind: u32,
}

impl ItmPacket {
    pub(super) fn name(&self) -> &'static str {
        pick(&ITM_NAMES, self.kind)
    }

    pub(super) fn set(&mut self, packet: itm::Packet, bytes: &[u8]) {
        use itm::Packet::*;
        let payload_bytes = bytes.len().saturating_sub(1) as u8;
        let top_bit = (2 + 7 * u32::from(payload_bytes)).min(31);
        let (kind, source, value): (u32, u32, u64) = match packet {
            Unsynchronised { .. } => (0, 0, 0),
            Damaged(Damage::CutShort) => (1, 0, 0),
            Sync => (3, 0, 0),
            Overflow => (4, 0, 0),
            Software { port, payload } => (5, port.into(), payload.value.into()),
            Hardware { source, payload } => (6, source.into(), payload.value.into()),
            LocalTimestamp { ticks, delay } => {
                (7, bits([delay.timestamp, delay.packet]), ticks.into())
            }
            GlobalLow { value, wrapped, clock_changed, .. } => {
                (8, bits([clock_changed, wrapped]), value.into())
            }
            GlobalHigh(value) => (9, 0, value),
            Page(page) => (10, top_bit, page.into()),
            Extension { hardware, value } => (10, top_bit | u32::from(hardware) << 7, value.into()),
            Damaged(Damage::BadPayload) => (11, 0, 0),
            Damaged(_) => (12, 0, 0),
        };
        let size = match kind {
            5..=9 => payload_bytes.clamp(1, 5),
            10 => 4,
            _ => 0,
        };
        let (source, value, high_bits) = (source as u8, value as u32, (value >> 32) as u8);
        *self = Self { kind, source, value, size, high_bits, intended_kind: NO_ERROR };
    }
}

impl Packed for ItmPacket {
    fn reorder(&mut self, _: Way) {}
}

impl fmt::Display for ItmPacket {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} :", self.name())?;
        let value = u64::from(self.high_bits) << 32 | u64::from(self.value);
        match self.size {
            0 => Ok(()),
            _ => write!(f, " Source={:#x}; Data={value:#x};", self.source),
        }
    }
}
