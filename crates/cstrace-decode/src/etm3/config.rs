//! What the registers of an ETMv3 or PTM trace unit say about its trace.

use std::fmt;

use crate::Profile;
use crate::flow::{Rules, Waypoints};
use crate::isa::Class;
use crate::register::{bit, field};

/// The registers that decoding depends on. Those that a capture lacks are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// ETMCR: the options that were on.
    pub cr: u32,
    /// ETMIDR: the architecture, its version and the branch encoding.
    pub idr: u32,
    /// ETMCCER: the features of the trace unit.
    pub ccer: u32,
}

/// The configuration of an ETMv3 or PTM trace unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    registers: Registers,
    profile: Profile,
    is_ptm: bool,
}

impl Config {
    /// The configuration of whichever ETMIDR names, attached to the core named `core`.
    pub fn new(registers: Registers, core: &str) -> Self {
        Self { is_ptm: field(registers.idr, 11, 8) == 3, ..Self::etm3(registers, core) }
    }

    /// That of an ETMv3. A core whose family is unknown counts as A profile.
    pub fn etm3(registers: Registers, core: &str) -> Self {
        Self { registers, profile: Profile::of_core(core).unwrap_or(Profile::A), is_ptm: false }
    }

    /// That of a PTM.
    pub fn ptm(registers: Registers, core: &str) -> Self {
        Self { is_ptm: true, ..Self::etm3(registers, core) }
    }

    /// The registers that it was made from.
    pub fn registers(&self) -> Registers {
        self.registers
    }

    /// The profile of the traced PE.
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// Whether the protocol is a PTM's.
    #[inline]
    pub fn is_ptm(&self) -> bool {
        self.is_ptm
    }

    /// Whether instructions of this class are branches, or barriers that a PTM would trace.
    pub fn is_waypoint(&self, class: Class) -> bool {
        Waypoints { all: false, ..self.rules().waypoints }.include(class)
    }

    /// Whether the trace is cycle-accurate.
    #[inline]
    pub fn counts_cycles(&self) -> bool {
        bit(self.registers.cr, 12)
    }

    /// Whether data addresses, data values or coprocessor transfers are traced.
    pub fn traces_data(&self) -> bool {
        !self.is_ptm && field(self.registers.cr, 3, 1) != 0
    }

    /// What is set, in a few words each, for people to read.
    pub fn settings(&self) -> Vec<String> {
        let cr = self.registers.cr;
        let options = [
            (!self.is_ptm && self.has_alternative_branches(), "alternative branch encoding"),
            (bit(cr, 8), "branch broadcast"),
            (self.counts_cycles(), "cycle counts"),
            (self.context_id_bytes() != 0, "context ID"),
            (bit(cr, 30), "VMID"),
            (bit(cr, 28), "timestamps"),
            (self.rules().return_stack, "return stack"),
            (self.traces_data_addresses(), "data addresses"),
            (self.traces_data_values(), "data values"),
            (self.traces_data() && bit(cr, 1), "coprocessor transfers"),
            (self.is_data_only(), "data only"),
        ];
        std::iter::once(format!("{:?} profile", self.profile))
            .chain(options.into_iter().filter(|(on, _)| *on).map(|(_, name)| name.to_owned()))
            .collect()
    }

    /// Where the last sync point in `bytes` starts.
    pub fn last_sync_point(&self, bytes: &[u8]) -> Option<usize> {
        let last = crate::scan::last_sync(bytes, &super::ASYNC)?;
        // ETMv3 spreads its I-sync, timestamp and full data address over the sync period.
        crate::scan::last_sync(&bytes[..last], &super::ASYNC).or(Some(last))
    }

    fn minor_version(&self) -> u32 {
        field(self.registers.idr, 7, 4)
    }

    #[inline]
    pub(super) fn has_alternative_branches(&self) -> bool {
        self.is_ptm || self.minor_version() >= 4 && bit(self.registers.idr, 20)
    }

    pub(super) fn has_thumb_ee(&self) -> bool {
        self.is_ptm || self.minor_version() >= 3
    }

    pub(super) fn has_hyp_mode(&self) -> bool {
        bit(self.registers.ccer, 26)
    }

    pub(super) fn context_id_bytes(&self) -> usize {
        [0, 1, 2, 4][field(self.registers.cr, 15, 14) as usize]
    }

    pub(super) fn timestamp_bits(&self) -> u32 {
        if bit(self.registers.ccer, 29) { 64 } else { 48 }
    }

    pub(super) fn has_gray_timestamps(&self) -> bool {
        bit(self.registers.ccer, 22) && !bit(self.registers.ccer, 28)
    }

    pub(super) fn traces_data_values(&self) -> bool {
        !self.is_ptm && bit(self.registers.cr, 2)
    }

    pub(super) fn traces_data_addresses(&self) -> bool {
        !self.is_ptm && bit(self.registers.cr, 3)
    }

    pub(super) fn is_data_only(&self) -> bool {
        !self.is_ptm && bit(self.registers.cr, 20)
    }

    pub(super) fn rules(&self) -> Rules {
        let Registers { cr, ccer, .. } = self.registers;
        let has_return_packet =
            self.profile == Profile::M || self.minor_version() >= if self.is_ptm { 1 } else { 5 };
        Rules {
            waypoints: Waypoints {
                all: !self.is_ptm,
                data_barriers: self.is_ptm && bit(ccer, 24),
                ..Waypoints::default()
            },
            return_stack: self.is_ptm && bit(cr, 29) && bit(ccer, 23),
            implicit_exception_return: !has_return_packet,
            // An exception takes its return address from the path, so this needs no rule.
            tail_chains: false,
            traces_data: self.traces_data(),
            traces_context_id: self.context_id_bytes() != 0,
            traces_vmid: bit(cr, 30),
        }
    }
}

/// The protocol and its version, such as `ETMv3.5`.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", if self.is_ptm { "PTMv1" } else { "ETMv3" }, self.minor_version())
    }
}
