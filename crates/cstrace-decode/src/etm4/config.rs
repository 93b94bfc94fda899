//! What a trace unit's registers say about its trace.

use std::fmt;

use crate::Profile;
use crate::flow::{Rules, Waypoints};
use crate::isa::Class;
use crate::register::{bit, field};

/// The registers that decoding depends on. Those that a capture lacks are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// TRCCONFIGR: the options that were on.
    pub configr: u32,
    /// TRCIDR0: the features of the trace unit.
    pub idr0: u32,
    /// TRCIDR1: the ETMv4 version.
    pub idr1: u32,
    /// TRCIDR2: field sizes.
    pub idr2: u32,
    /// TRCIDR8: the greatest speculation depth.
    pub idr8: u32,
    /// TRCDEVARCH: the architecture and its revision, which is how ETE is told from ETMv4.
    pub devarch: u32,
}

/// A configuration that cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// Loads and stores are P0 elements.
    #[error(
        "tracing loads and stores as P0 elements is not supported (TRCCONFIGR.INSTP0, bits 2:1)"
    )]
    LoadsAndStores,
    /// Conditional non-branch instructions are traced.
    #[error("conditional instruction tracing is not supported (TRCCONFIGR.COND, bits 10:8)")]
    ConditionalInstructions,
    /// The addresses of data transfers are traced.
    #[error("ETMv4 data address tracing is not supported (TRCCONFIGR.DA, bit 16)")]
    DataAddresses,
    /// The values of data transfers are traced.
    #[error("ETMv4 data value tracing is not supported (TRCCONFIGR.DV, bit 17)")]
    DataValues,
}

/// A checked configuration of an ETMv4 or ETE trace unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    registers: Registers,
    profile: Profile,
}

impl Config {
    /// The configuration of a trace unit attached to the core named `core`.
    ///
    /// The name can be anything, or empty. If its family is unknown, the registers decide.
    pub fn new(registers: Registers, core: &str) -> Result<Self, ConfigError> {
        // Only M profile has 32-bit addresses and neither context ID nor VMID.
        let looks_like_m = field(registers.idr2, 14, 0) == 4;
        let guess = if looks_like_m { Profile::M } else { Profile::A };
        let config = Self { registers, profile: Profile::of_core(core).unwrap_or(guess) };
        if bit(registers.configr, 16) {
            return Err(ConfigError::DataAddresses);
        }
        if bit(registers.configr, 17) {
            return Err(ConfigError::DataValues);
        }
        if field(registers.configr, 2, 1) != 0 {
            return Err(ConfigError::LoadsAndStores);
        }
        if field(registers.configr, 10, 8) != 0 {
            return Err(ConfigError::ConditionalInstructions);
        }
        Ok(config)
    }

    /// The registers that it was made from.
    pub fn registers(&self) -> Registers {
        self.registers
    }

    /// The profile of the traced PE.
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// Whether the protocol is ETE.
    pub fn is_ete(&self) -> bool {
        self.version().0 >= 5
    }

    /// The major and minor version. ETE follows ETMv4 as major version 5.
    pub fn version(&self) -> (u32, u32) {
        let Registers { idr1, devarch, .. } = self.registers;
        if field(devarch, 15, 0) == 0x5a13 || field(idr1, 11, 8) == 0xf {
            (5, field(devarch, 19, 16))
        } else {
            (4, field(idr1, 7, 4))
        }
    }

    /// Whether instructions of this class get an atom.
    pub fn is_waypoint(&self, class: Class) -> bool {
        self.rules().waypoints.include(class)
    }

    /// Whether cycles are counted.
    pub fn counts_cycles(&self) -> bool {
        bit(self.registers.configr, 4)
    }

    /// Whether timestamps are on.
    pub fn has_timestamps(&self) -> bool {
        bit(self.registers.configr, 11)
    }

    /// The names of the options that were on.
    pub fn options(&self) -> impl Iterator<Item = &'static str> + use<> {
        let configr = self.registers.configr;
        [
            (1 << 3, "branch broadcast"),
            (1 << 4, "cycle counts"),
            (1 << 6, "context ID"),
            (1 << 7, "VMID"),
            (1 << 11, "timestamps"),
            (1 << 12, "return stack"),
            (3 << 13, "Q elements"),
            (1 << 18, "instrumentation"),
        ]
        .into_iter()
        .filter_map(move |(bits, name)| (configr & bits != 0).then_some(name))
    }

    /// What is set, in a few words each, for people to read.
    pub fn settings(&self) -> Vec<String> {
        let depth = self.max_speculation();
        std::iter::once(format!("{:?} profile", self.profile))
            .chain(self.options().map(str::to_owned))
            .chain((depth != 0).then(|| format!("speculation depth {depth}")))
            .collect()
    }

    /// Where the last sync point in `bytes` starts.
    pub fn last_sync_point(&self, bytes: &[u8]) -> Option<usize> {
        crate::scan::last_sync(bytes, &super::ASYNC)
    }

    /// How many P0 elements can be uncommitted at once.
    pub fn max_speculation(&self) -> u32 {
        self.registers.idr8
    }

    pub(super) fn has_q_elements(&self) -> bool {
        field(self.registers.idr0, 16, 15) != 0
    }

    pub(super) fn has_timestamp_markers(&self) -> bool {
        self.version() >= (4, 6) && bit(self.registers.idr0, 23)
    }

    pub(super) fn cycle_counts_commit(&self) -> bool {
        !bit(self.registers.idr0, 29)
    }

    pub(super) fn transaction_start_is_p0(&self) -> bool {
        !bit(self.registers.idr0, 30)
    }

    pub(super) fn has_aarch64(&self) -> bool {
        field(self.registers.idr2, 4, 0) == 8
    }

    pub(super) fn context_id_bytes(&self) -> usize {
        if field(self.registers.idr2, 9, 5) == 4 { 4 } else { 0 }
    }

    pub(super) fn vmid_bytes(&self) -> usize {
        match field(self.registers.idr2, 14, 10) {
            bytes @ (1 | 2 | 4) => bytes as usize,
            _ => 0,
        }
    }

    pub(super) fn rules(&self) -> Rules {
        Rules {
            waypoints: Waypoints {
                waits: self.version() >= (4, 3) && bit(self.registers.idr2, 31),
                transaction_starts: self.is_ete(),
                ..Waypoints::default()
            },
            return_stack: bit(self.registers.configr, 12),
            implicit_exception_return: self.is_ete(),
            traces_data: false,
            traces_context_id: bit(self.registers.configr, 6),
            traces_vmid: bit(self.registers.configr, 7),
            tail_chains: self.profile == Profile::M,
        }
    }
}

/// The protocol and its version, such as `ETMv4.2`.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minor = self.version().1;
        if self.is_ete() { write!(f, "ETEv1.{minor}") } else { write!(f, "ETMv4.{minor}") }
    }
}
