//! Trace units that have traced something: the stuff of every seed.

use cstrace_decode::{Config, etm3, etm4, itm, stm};
use cstrace_encode as encode;
use cstrace_encode::containers::snapshot::{Core, Dump};
use cstrace_encode::program::{Execution, Options};

pub const TRACE_ID: u8 = 0x10;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Etm4,
    Etm3,
    Ptm,
    Stm,
    Itm,
}

pub struct Unit {
    pub protocol: Protocol,
    /// With the unit's registers, and the code that ran.
    pub core: Core,
    pub stream: Vec<u8>,
}

impl Protocol {
    pub const ALL: [Self; 5] = [Self::Etm4, Self::Etm3, Self::Ptm, Self::Stm, Self::Itm];
}

/// Only a long stream reaches the path that counts packets.
fn messages_in(seed: u64) -> usize {
    if seed % 4 == 3 { 600 } else { 90 }
}

impl Unit {
    /// Always the same ones, so that an input can choose one by its number.
    pub fn all(protocol: Protocol) -> Vec<Self> {
        (0..).filter_map(|seed| Self::random(protocol, seed)).take(32).collect()
    }

    fn random(protocol: Protocol, seed: u64) -> Option<Self> {
        let options = Options { instructions: 600, processes: 1, ..Options::random(seed) };
        let dumps = |run: &Execution| {
            Vec::from_iter(run.images.iter().map(|image| Dump::new(image.address, &*image.bytes)))
        };
        let messages = |kind: &str, register| Core {
            kind: "Cortex-M7".into(),
            source_kind: kind.into(),
            registers: vec![(register, u32::from(TRACE_ID) << 16)],
            dumps: vec![Dump::new(0x800_0000, [0; 256])],
        };
        let (core, stream) = match protocol {
            Protocol::Etm4 => {
                let run = Execution::random(seed, &options);
                let mut config = encode::etm4::Config::random(seed, &options);
                config.trace_id = TRACE_ID;
                let stream = encode::etm4::encode(&config, &run.steps, Some(seed));
                (Core::etm4(&config, dumps(&run)), stream)
            }
            Protocol::Etm3 | Protocol::Ptm => {
                let options = Options { data: seed.is_multiple_of(4), ..options.for_etm3() };
                let mut config = encode::etm3::Config::random(seed, &options);
                config.trace_id = TRACE_ID;
                let is_ptm = matches!(config.version, encode::etm3::Version::Ptm(_));
                if is_ptm != (protocol == Protocol::Ptm) {
                    return None;
                }
                let run = Execution::random(seed, &options);
                let stream = encode::etm3::encode(&config, &run.steps, Some(seed));
                (Core::etm3(&config, dumps(&run)), stream)
            }
            Protocol::Stm => {
                let items = encode::stm::random(seed, messages_in(seed));
                let stream = encode::stm::encode(&Default::default(), &items, Some(seed));
                (messages("STM", "STMTCSR"), stream)
            }
            Protocol::Itm => {
                let items = encode::itm::random(seed, messages_in(seed), 0x800_0000..0x800_0100);
                let period = seed.is_multiple_of(2).then_some(100);
                (messages("ITM", "ITMTCR"), encode::itm::encode(&items, period))
            }
        };
        Some(Self { protocol, core, stream })
    }

    /// The register called `name`, with bits changed by `flips`: pairs of a register and a bit.
    pub fn register(&self, name: &str, flips: &[u8]) -> u32 {
        let registers = &self.core.registers;
        let Some(at) = registers.iter().position(|(other, _)| *other == name) else { return 0 };
        let own = flips.iter().filter(|&&flip| flip != 0 && usize::from(flip >> 5) == at);
        own.fold(registers[at].1, |value, flip| value ^ 1 << (flip & 31))
    }

    /// `None` if the decoder refuses the registers as `flips` leave them.
    pub fn config(&self, flips: &[u8]) -> Option<Config> {
        let (register, core) = (|name| self.register(name, flips), &self.core.kind);
        let v3 = || {
            let [cr, idr, ccer] = ["ETMCR", "ETMIDR", "ETMCCER"].map(register);
            etm3::Registers { cr, idr, ccer }
        };
        Some(match self.protocol {
            Protocol::Etm4 => {
                let [configr, idr0, idr1, idr2, idr8, devarch] =
                    ["TRCCONFIGR", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8", "TRCDEVARCH"]
                        .map(register);
                let registers = etm4::Registers { configr, idr0, idr1, idr2, idr8, devarch };
                etm4::Config::new(registers, core).ok()?.into()
            }
            Protocol::Etm3 => etm3::Config::etm3(v3(), core).into(),
            Protocol::Ptm => etm3::Config::ptm(v3(), core).into(),
            Protocol::Stm => stm::Config.into(),
            Protocol::Itm => {
                let starts_aligned = flips.iter().any(|&flip| flip >= 0x80);
                itm::Config { tcr: register("ITMTCR"), starts_aligned }.into()
            }
        })
    }
}
