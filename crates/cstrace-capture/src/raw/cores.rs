//! The trace unit of each core, and what its registers usually hold.

use std::cell::RefCell;

use cstrace_decode::{Config, Profile, itm};

use super::{RawOptions, Unit};
use crate::registers::Registers;
use crate::{Protocol, Result};

type Defaults = [(&'static str, u32); 5];

/// Cycle counts, timestamps and the return stack: trace without them decodes the same.
const ETM4_OPTIONS: u32 = 1 << 4 | 1 << 11 | 1 << 12;
/// Timestamps and the return stack, for the same reason.
const ETM3_OPTIONS: u32 = 1 << 28 | 1 << 29;

const fn etm3(idr: u32, ccer: u32) -> Defaults {
    [("ETMCR", ETM3_OPTIONS), ("ETMIDR", idr), ("ETMCCER", ccer), ("", 0), ("", 0)]
}

const fn etm4(idr0: u32, idr1: u32, idr2: u32) -> Defaults {
    speculating_etm4(idr0, idr1, idr2, 0)
}

const fn speculating_etm4(idr0: u32, idr1: u32, idr2: u32, idr8: u32) -> Defaults {
    let options = ("TRCCONFIGR", ETM4_OPTIONS);
    [options, ("TRCIDR0", idr0), ("TRCIDR1", idr1), ("TRCIDR2", idr2), ("TRCIDR8", idr8)]
}

/// Models, with their unit. The first row of each unit also serves when no core is named.
const CORES: [(&str, Unit, Defaults); 12] = [
    ("a5 a7", Unit::Etm3, etm3(0x410c_f250, 0x3440_08f2)),
    ("a8 r4 r4f r5 r5f", Unit::Etm3, etm3(0x4104_f230, 0)),
    ("m3 m4 m4f m23", Unit::Etm3, etm3(0x4114_f250, 0x1854_1800)),
    ("a12 a15 a17", Unit::Ptm, etm3(0x411c_f312, 0x34c0_1ac2)),
    ("a9", Unit::Ptm, etm3(0x411c_f301, 0x00c0_08ea)),
    (
        "a55 a65 a75 a76 a77 a78 x1 e1 n1 v1 r82",
        Unit::Etm4,
        etm4(0x2800_0ea1, 0x4100_f423, 0x2000_1088),
    ),
    ("a32 a34 a35 a53 a57 a72 a73", Unit::Etm4, etm4(0x2800_0ea1, 0x4100_f403, 0x488)),
    ("r7 r8 r52", Unit::Etm4, etm4(0x0800_0ea1, 0x4100_f403, 0x484)),
    ("m7", Unit::Etm4, speculating_etm4(0x0800_06e1, 0x4100_f401, 4, 1)),
    ("m33 m35p mc1", Unit::Etm4, etm4(0x2800_06e1, 0x4100_f421, 4)),
    ("m52 m55 m85", Unit::Etm4, etm4(0x2800_06e1, 0x4100_f454, 4)),
    (
        "a320 a510 a520 a710 a715 a720 a725 x2 x3 x4 x925 n2 n3 v2 v3",
        Unit::Ete,
        etm4(0x2800_0ea1, 0x4100_fff0, 0xc000_1088),
    ),
];

/// Makes protocols from the options.
pub(super) struct Units<'a> {
    options: &'a RawOptions,
    /// The row of the core.
    core: Option<(Unit, Defaults)>,
    /// The core's name, in a form that gives its profile.
    name: String,
}

impl<'a> Units<'a> {
    pub fn new(options: &'a RawOptions) -> Result<Self, String> {
        let given = options.core.as_deref().unwrap_or_default();
        let lower = given.to_ascii_lowercase().replace("cortex", "-");
        let model = lower.rsplit(['-', '_', ' ']).next().unwrap_or_default();
        let model = model.trim_end_matches('+').trim_end_matches("ae").trim_end_matches("plus");
        if matches!(model, "m0" | "m1") {
            return Err(format!("{given} has neither an ETM nor an ITM"));
        }
        let row = CORES.into_iter().find(|(models, ..)| models.split(' ').any(|it| it == model));
        if row.is_none() && options.core.is_some() && options.protocols.is_empty() {
            return Err(format!(
                "the trace unit of {given} is unknown: name it with --protocol, or give a core \
                 such as cortex-m4"
            ));
        }
        let is_bare = row.is_some() && Profile::of_core(given).is_none();
        let name = if is_bare { format!("cortex-{model}") } else { given.to_owned() };
        Ok(Self { options, core: row.map(|(_, unit, defaults)| (unit, defaults)), name })
    }

    pub fn is_microcontroller(&self) -> bool {
        Profile::of_core(&self.name) == Some(Profile::M)
    }

    /// What a stream can be if no option names its trace ID, the likeliest first.
    pub fn candidates(&self) -> Vec<Unit> {
        let named = self.options.protocols.iter().filter(|option| option.trace_id.is_none());
        let named: Vec<_> = named.map(|option| option.unit.clone()).collect();
        match &self.core {
            _ if !named.is_empty() => named,
            Some((unit, _)) => vec![unit.clone(), Unit::Itm, Unit::Stm],
            None => vec![Unit::Etm3, Unit::Ptm, Unit::Etm4, Unit::Ete, Unit::Itm, Unit::Stm],
        }
    }

    /// The protocol of `unit` at `trace_id`, and the positions of the register options it used.
    pub fn protocol(&self, unit: &Unit, trace_id: Option<u8>) -> Result<(Protocol, Vec<usize>)> {
        if let Unit::Configured(config) = unit {
            return Ok((Protocol::Supported(config.clone()), Vec::new()));
        }
        let own = self.core.clone().filter(|(own, _)| own == unit).map(|(_, defaults)| defaults);
        let usual = || CORES.into_iter().find(|row| row.1 == *unit).map(|(.., defaults)| defaults);
        let defaults = own.or_else(usual).unwrap_or_default();
        let lookup = Lookup { options: self.options, trace_id, defaults, used: RefCell::default() };
        let mut protocol = Protocol::of_unit(&unit.to_string(), &self.name, &lookup)?;
        if let Protocol::Supported(Config::Itm(itm::Config { starts_aligned, .. })) = &mut protocol
        {
            *starts_aligned = self.options.starts_aligned;
        }
        Ok((protocol, lookup.used.take()))
    }
}

struct Lookup<'a> {
    options: &'a RawOptions,
    trace_id: Option<u8>,
    defaults: Defaults,
    used: RefCell<Vec<usize>>,
}

impl Registers for Lookup<'_> {
    fn optional(&self, name: &'static str) -> Result<Option<u32>> {
        let given = self.options.registers.iter().enumerate().filter(|(_, option)| {
            option.name == name && option.trace_id.is_none_or(|id| Some(id) == self.trace_id)
        });
        self.used.borrow_mut().extend(given.clone().map(|(at, _)| at));
        let given = given.max_by_key(|(_, option)| option.trace_id.is_some());
        let default =
            || self.defaults.iter().find(|(own, _)| *own == name).map(|&(_, value)| value);
        Ok(given.map(|(_, option)| option.value).or_else(default))
    }

    fn required(&self, name: &'static str) -> Result<u32> {
        Ok(self.optional(name)?.unwrap_or(0))
    }
}
