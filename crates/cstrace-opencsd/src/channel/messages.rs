//! The elements of STM, ITM and custom protocols.

use cstrace_decode::etm4::Damage;
use cstrace_decode::{Event, Packet, Parsed, itm, stm};

use super::{Cache, Listener, Translate};
use crate::element::message::{ItmKind, ItmTrace, SoftwareKind, SoftwareTrace};
use crate::element::{Element, Unsync};

/// The state of one protocol between packets.
pub(super) trait Meaning: Clone + Send {
    /// The element that `parsed` gives, if any. `Err` if it is damaged.
    fn element(&mut self, parsed: &Parsed) -> Result<Option<Element>, Damage>;
}

pub(super) struct Elements<M> {
    first: M,
    meaning: M,
    /// A loss of sync that is reported with the next packet.
    unsync: Option<Unsync>,
    offset: u64,
}

impl<M: Meaning> Elements<M> {
    pub fn new(first: M, why: Unsync) -> Self {
        Self { meaning: first.clone(), first, unsync: Some(why), offset: 0 }
    }
}

impl<M: Meaning> Translate for Elements<M> {
    fn packet(&mut self, parsed: &Parsed, _: &mut Cache<'_>, to: &mut dyn Listener) {
        self.offset = parsed.offset;
        if let Some(why) = self.unsync.take() {
            to.element(parsed.offset, Element::NoSync(why));
        }
        match self.meaning.element(parsed) {
            Ok(Some(element)) => to.element(parsed.offset, element),
            Ok(None) | Err(Damage::CutShort) => {}
            // OpenCSD gives up here.
            Err(_) => (self.meaning, self.unsync) = (self.first.clone(), Some(Unsync::BadPacket)),
        }
    }

    fn take_unsync(&mut self) -> Option<Unsync> {
        self.unsync.take()
    }

    fn finish(&mut self, last: Option<&Parsed>, cache: &mut Cache<'_>, to: &mut dyn Listener) {
        last.into_iter().for_each(|parsed| self.packet(parsed, cache, to));
        to.element(self.offset, Element::EndOfTrace(Unsync::EndOfTrace));
    }
}

#[derive(Clone, Default)]
pub(super) struct Stm {
    state: stm::State,
    /// OpenCSD names a master only once a packet has.
    has_master: bool,
}

impl Meaning for Stm {
    fn element(&mut self, parsed: &Parsed) -> Result<Option<Element>, Damage> {
        let Packet::Stm(packet) = parsed.packet else { return Ok(None) };
        let time = self.state.apply(&packet);
        let (kind, value, bits) = match packet {
            stm::Packet::Damaged(damage) => return Err(damage),
            stm::Packet::Master(_) => {
                self.has_master = true;
                return Ok(None);
            }
            stm::Packet::Data { value, bits, marked, .. } => {
                (if marked { SoftwareKind::Marked } else { SoftwareKind::Plain }, value, bits)
            }
            stm::Packet::Null(Some(_)) => (SoftwareKind::Plain, 0, 0),
            stm::Packet::Frequency(hertz) => (SoftwareKind::Frequency, hertz.into(), 32),
            stm::Packet::Trigger(cause, _) => (SoftwareKind::Trigger, cause.into(), 8),
            stm::Packet::MasterError(code) => (SoftwareKind::MasterError, code.into(), 8),
            stm::Packet::GlobalError(code) => {
                self.has_master = false;
                (SoftwareKind::GlobalError, code.into(), 8)
            }
            _ => return Ok(None),
        };
        let origin = self.has_master.then_some((self.state.master, self.state.channel));
        Ok(Some(Element::Software(SoftwareTrace { origin, kind, value, bits, time })))
    }
}

#[derive(Clone, Default)]
pub(super) struct Itm {
    prescaler: u64,
    page: u8,
    local_time: u64,
    global_time: u64,
    has_high_bits: bool,
    clock_changed: bool,
    after_overflow: bool,
}

impl Itm {
    pub fn new(config: &itm::Config) -> Self {
        // OpenCSD undoes the prescaler only under ITM_TCR.SWOENA.
        let prescaler = if config.tcr & 0x10 == 0 { 1 } else { config.prescaler().into() };
        Self { prescaler, ..Self::default() }
    }

    fn global_time(&mut self) -> Option<ItmKind> {
        self.has_high_bits.then(|| ItmKind::GlobalTime {
            time: self.global_time,
            clock_changed: std::mem::take(&mut self.clock_changed),
        })
    }
}

impl Meaning for Itm {
    fn element(&mut self, parsed: &Parsed) -> Result<Option<Element>, Damage> {
        let Packet::Itm(packet) = parsed.packet else { return Ok(None) };
        let kind = match packet {
            itm::Packet::Damaged(damage) => return Err(damage),
            itm::Packet::Software { port, payload } => {
                Some(ItmKind::Software { port: self.page << 5 | port, payload })
            }
            itm::Packet::Hardware { source, payload } => {
                Some(ItmKind::Hardware { source, payload })
            }
            itm::Packet::LocalTimestamp { ticks, delay } => {
                self.local_time = self.local_time.wrapping_add(u64::from(ticks) * self.prescaler);
                let size = parsed.bytes().len().saturating_sub(1).max(1) as u8;
                Some(ItmKind::LocalTime { ticks, size, delay, time: self.local_time })
            }
            itm::Packet::GlobalLow { value, bits, wrapped, clock_changed } => {
                self.global_time = self.global_time >> bits << bits | u64::from(value);
                self.has_high_bits &= !wrapped;
                self.clock_changed |= clock_changed;
                self.global_time()
            }
            itm::Packet::GlobalHigh(high) => {
                self.global_time = high << 26 | self.global_time & 0x3ff_ffff;
                self.has_high_bits = true;
                self.global_time()
            }
            itm::Packet::Page(page) => {
                self.page = page;
                None
            }
            itm::Packet::Overflow => {
                (self.local_time, self.after_overflow) = (0, true);
                None
            }
            _ => None,
        };
        Ok(kind.map(|kind| {
            Element::Itm(ItmTrace {
                kind,
                after_overflow: std::mem::take(&mut self.after_overflow),
            })
        }))
    }
}

#[derive(Clone)]
pub(super) struct Custom;

impl Meaning for Custom {
    fn element(&mut self, parsed: &Parsed) -> Result<Option<Element>, Damage> {
        Ok(match parsed.packet {
            Packet::Custom(Event::Timestamp { time, cycles }) => {
                Some(Element::Timestamp { time, cycles })
            }
            Packet::Custom(Event::Custom { kind, value }) => Some(Element::Custom { kind, value }),
            _ => None,
        })
    }
}
