//! The device files of a snapshot: cores and trace sources.

use std::path::Path;

use super::ini::{Allowance, Ini};
use crate::registers::Registers;
use crate::{Protocol, Result, Source};

/// The register that holds each protocol's trace ID, and the ID's lowest bit.
const TRACE_ID_FIELDS: [(&str, u32); 4] =
    [("TRCTRACEIDR", 0), ("ETMTRACEIDR", 0), ("STMTCSR", 16), ("ITMTCR", 16)];

pub(super) struct Device {
    pub name: String,
    /// The kind of core, or the protocol.
    pub kind: String,
    pub is_trace_source: bool,
    pub ini: Ini,
    location: Option<String>,
}

impl Device {
    pub fn read(path: &Path, allowance: &mut Allowance) -> Result<Self> {
        let ini = Ini::read(path, allowance)?;
        let device = ini.require("device")?;
        Ok(Self {
            name: device.require("name")?.to_owned(),
            kind: device.get("type")?.unwrap_or_default().to_owned(),
            is_trace_source: device
                .get("class")?
                .is_some_and(|class| class.eq_ignore_ascii_case("trace_source")),
            location: device.get("location")?.map(str::to_owned),
            ini,
        })
    }

    /// Whether `reference` is its name, or `@` and its location.
    pub fn is_called(&self, reference: &str) -> bool {
        match reference.strip_prefix('@') {
            Some(location) => {
                self.location.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(location))
            }
            None => self.name.eq_ignore_ascii_case(reference),
        }
    }

    pub fn source(&self, core: Option<&Self>, cpu: Option<u32>) -> Result<Source> {
        let core = core.map(|core| core.kind.clone());
        let protocol = Protocol::of_unit(&self.kind, core.as_deref().unwrap_or_default(), self)?;
        let mut trace_id = None;
        if let Some(registers) = self.ini.section("regs") {
            for (register, shift) in TRACE_ID_FIELDS {
                trace_id =
                    trace_id.or(registers.number(register)?.map(|id| (id >> shift) as u8 & 0x7f));
            }
        }
        Ok(Source { name: self.name.clone(), cpu, core, trace_id, protocol })
    }
}

impl Registers for Device {
    fn optional(&self, name: &'static str) -> Result<Option<u32>> {
        let value = self.ini.section("regs").map_or(Ok(None), |regs| regs.number(name))?;
        Ok(value.map(|value| value as u32))
    }

    fn required(&self, name: &'static str) -> Result<u32> {
        Ok(self.ini.require("regs")?.require_number(name)? as u32)
    }
}
