//! The text of an element. C clients can fill one with anything, so no field is trusted.

use std::fmt::{self, Formatter};

use super::generic::{ANY_NON_SECURE, ANY_SECURE, Generic, PeContext, Record};
use super::generic::{flag, kind, software};

/// The name of each [`kind`], after `OCSD_GEN_TRC_ELEM_`.
#[rustfmt::skip]
pub(crate) const KINDS: [&str; 20] = [
    "UNKNOWN", "NO_SYNC", "TRACE_ON", "EO_TRACE", "PE_CONTEXT", "INSTR_RANGE", "I_RANGE_NOPATH",
    "ADDR_NACC", "ADDR_UNKNOWN", "EXCEPTION", "EXCEPTION_RET", "TIMESTAMP", "CYCLE_COUNT", "EVENT",
    "SWTRACE", "SYNC_MARKER", "MEMTRANS", "INSTRUMENTATION", "ITMTRACE", "CUSTOM",
];

#[rustfmt::skip]
const UNSYNC: [&str; 8] = [
    "undefined", "init-decoder", "reset-decoder", "overflow", "discard", "bad-packet",
    "bad-program-image", "end-of-trace",
];

/// `names[number]`, if there is one.
pub(crate) fn pick(names: &[&'static str], number: u32) -> &'static str {
    names.get(number as usize).unwrap_or(&"?")
}

/// `text` if `word` has any of `bits`.
pub(crate) fn when(word: u32, bits: u32, text: &str) -> &str {
    if word & bits != 0 { text } else { "" }
}

pub(crate) fn isa_name(isa: u32) -> &'static str {
    pick(&["A32", "T32", "A64", "TEE", "Jaz", "Cst", "Unk"], isa)
}

impl Record {
    /// Its line in a listing.
    pub fn line(&self, index: u64, id: u8) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "Idx:{index}; ID:{id:x}; {self}"))
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Generic { kind, start, end, time, flags, payload, .. } = self.generic;
        let value = payload[0];
        write!(f, "OCSD_GEN_TRC_ELEM_{}(", pick(&KINDS, kind))?;
        match kind {
            kind::NO_SYNC | kind::EO_TRACE => write!(f, " [{}]", pick(&UNSYNC, value)),
            kind::TRACE_ON => {
                write!(f, " [{}]", pick(&["begin or filter", "overflow", "debug restart"], value))
            }
            kind::PE_CONTEXT => {
                write!(f, "(ISA={}) {}", isa_name(self.generic.isa), self.generic.context)
            }
            kind::INSTR_RANGE => write_range(f, &self.generic),
            kind::I_RANGE_NOPATH => write!(f, "first {start:#x}:[next {end:#x}] num_i({value}) "),
            kind::ADDR_NACC => {
                write!(f, " {start:#x}; Memspace [{value:#x}:{}] ", space_name(value))
            }
            kind::EXCEPTION => {
                if flags & flag::HAS_RETURN_ADDRESS != 0 {
                    let also = when(flags, flag::AT_BRANCH_TARGET, " [addr also prev br tgt]");
                    write!(f, "pref ret addr:{end:#x}{also}; ")?;
                }
                write!(f, "excep num ({value:#04x}) ")
            }
            kind::TIMESTAMP => write!(f, " [ TS={time:#014x}]; "),
            kind::EVENT if value as u16 == 1 => f.write_str(" Trigger; "),
            kind::EVENT if value as u16 == 2 => write!(f, " Numbered:{}; ", value >> 16),
            kind::SWTRACE => write_software(f, self),
            kind::SYNC_MARKER => write!(f, " [Timestamp marker({:#010x})]", payload[1]),
            kind::MEMTRANS => f.write_str(pick(&["Init", "Start", "Commit", "Fail"], value)),
            kind::INSTRUMENTATION => {
                let words = &payload[super::generic::INSTRUMENTATION_VALUE..];
                write!(f, "EL{}; 0x{:08x}{:08x}", value as u8, words[1], words[0])
            }
            kind::ITMTRACE => write_itm(f, payload, time),
            kind::CUSTOM if self.data != 0 => write!(f, "{value}; {:#x}", self.data),
            _ => Ok(()),
        }?;
        if flags & flag::HAS_CYCLES != 0 {
            write!(f, " [CC={}]; ", self.generic.cycles)?;
        }
        f.write_str(")")
    }
}

impl fmt::Display for PeContext {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [aarch64, has_context_id, has_vmid, has_level] =
            std::array::from_fn(|bit| self.flags >> bit & 1 != 0);
        if has_level && self.level >= 0 {
            write!(f, "EL{}", self.level)?;
        }
        let security = pick(&["S", "N", "Root", "Realm"], self.security);
        write!(f, "{security}; {}-bit; ", if aarch64 { 64 } else { 32 })?;
        if has_vmid {
            write!(f, "VMID={:#x}; ", self.vmid)?;
        }
        if has_context_id {
            write!(f, "CTXTID={:#x}; ", self.context_id)?;
        }
        Ok(())
    }
}

fn space_name(spaces: u32) -> &'static str {
    const NAMES: [&str; 8] = ["EL1S", "EL1N", "EL2N", "EL3", "EL2S", "EL1R", "EL2R", "Root"];
    match spaces {
        ANY_SECURE => "Any S",
        ANY_NON_SECURE => "Any NS",
        _ if spaces.is_power_of_two() => pick(&NAMES, spaces.ilog2()),
        _ => "Any",
    }
}

fn write_range(f: &mut Formatter<'_>, range: &Generic) -> fmt::Result {
    let Generic { start, end, flags, last, .. } = *range;
    write!(
        f,
        "exec range={start:#x}:[{end:#x}] num_i({}) last_sz({}) (ISA={}) {} {}{}{}",
        range.payload[0],
        flags >> 1 & 7,
        isa_name(range.isa),
        if flags & flag::EXECUTED != 0 { 'E' } else { 'N' },
        pick(&["--- ", "BR  ", "iBR ", "ISB ", "DSB.DMB", "WFI.WFE", "TSTART"], last[0]),
        pick(&["", "b+link ", "A64:ret ", "A64:eret ", "V7:impl ret"], last[1]),
        when(flags, flag::CONDITIONAL, " <cond>"),
    )
}

fn write_software(f: &mut Formatter<'_>, record: &Record) -> fmt::Result {
    let [origin, flags, ..] = record.generic.payload;
    if flags & software::GLOBAL_ERROR != 0 {
        return f.write_str("{Global Error.}");
    }
    match flags & software::HAS_ORIGIN {
        0 => f.write_str("(Ma:0x??; Ch:0x??) "),
        _ => write!(f, " (Ma:{:#04x}; Ch:{:#04x}) ", origin as u16, origin >> 16),
    }?;
    if let bits @ 1.. = record.generic.data_bits() {
        write!(f, "0x{:01$x}; ", record.data, bits as usize / 4)?;
    }
    f.write_str(when(flags, software::MARKED, "+Mrk "))?;
    f.write_str(when(flags, software::TRIGGER, "Trig "))?;
    if flags & software::HAS_TIME != 0 {
        write!(f, " [ TS={:#014x}]; ", record.generic.time)?;
    }
    f.write_str(when(flags, software::FREQUENCY, "Freq"))?;
    f.write_str(when(flags, software::MASTER_ERROR, "{Master Error.}"))
}

fn write_itm(f: &mut Formatter<'_>, payload: [u32; 4], time: u64) -> fmt::Result {
    const DELAYS: [&str; 4] = ["TS Sync", "TS Delay", "Packet Delay", "TS and Packet Delay"];
    let [kind, source, value, overflow] = payload;
    let (source, digits) = (source as u8, 2 * usize::from((source >> 8) as u8));
    f.write_str(when(overflow, 0xff, "ITM_OVERFLOW; "))?;
    match kind {
        0 => write!(f, "ITM_SWIT (ch: {source:#x}; Data: 0x{value:0digits$x}) "),
        1 => write!(f, "ITM_DWT (desc: {source:#x}; Data: 0x{value:0digits$x}) "),
        6 => write!(f, "ITM_TS_GLOBAL ( TS: {time:#018x}) "),
        _ => {
            write!(
                f,
                "ITM_TS_LOCAL ( TS delta: {value:#010x}, {{ {}}}; ",
                pick(&DELAYS, kind - 2)
            )?;
            write!(f, "TS cumulative: {time:#018x}) ")
        }
    }
}
