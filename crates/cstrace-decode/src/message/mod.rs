//! What STM, ITM and DWT report: software's own messages, and what hardware watched for.

pub(crate) mod automaton;
pub(crate) mod decoder;
pub(crate) mod trail;

use std::fmt;

use crate::ImageId;

/// One write to a stimulus port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// Where it was written.
    pub origin: Origin,
    /// What was written.
    pub data: u64,
    /// The width of the write: 4, 8, 16, 32 or 64. An STM flag has none.
    pub bits: u8,
    /// Whether it is an STM flag or marked data. Software uses these to delimit its records.
    pub marked: bool,
}

impl Message {
    /// Its bytes, in the order that they had in little-endian memory.
    pub fn bytes(&self) -> impl Iterator<Item = u8> + use<> {
        self.data.to_le_bytes().into_iter().take(self.bits.div_ceil(8).into())
    }
}

/// A stimulus port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    /// One of an ITM.
    Port(u8),
    /// One of an STM.
    Channel {
        /// The bus master that wrote.
        master: u8,
        /// The channel that it wrote to.
        channel: u16,
    },
}

/// A periodic sample of the program counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    /// The PE was running.
    At {
        /// The address of the instruction.
        address: u64,
        /// The image that holds it.
        image: Option<ImageId>,
    },
    /// The PE was asleep.
    Asleep,
    /// The PE was in code that may not be traced.
    Prohibited,
}

/// What the PE did with an exception, as the DWT tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandlerStep {
    /// It entered the handler. Straight after an exit, this is tail-chaining.
    Entered,
    /// It left the handler.
    Exited,
    /// It went back to a handler that had been preempted, or to Thread mode, which is number 0.
    Resumed,
}

/// A match of a DWT comparator, with whatever it was programmed to report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watchpoint {
    /// The comparator, 0 to 3.
    pub comparator: u8,
    /// The address of the instruction. Bytes left out are those of the comparator's address.
    pub pc: Option<LowBytes>,
    /// The image that holds that instruction, if its address is whole.
    pub image: Option<ImageId>,
    /// The address of the data. Bytes left out are those of the comparator's address.
    pub address: Option<LowBytes>,
    /// The data.
    pub value: Option<LowBytes>,
    /// Whether that data was written rather than read.
    pub is_write: bool,
}

/// The low 1, 2 or 4 bytes of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LowBytes {
    /// Their value.
    pub value: u32,
    /// How many there are.
    pub size: u8,
}

/// Counters that wrapped, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counters {
    /// The DWT's. From bit 0: CPI, exception overhead, sleep, load-store, folded instructions,
    /// and the tap on the cycle counter. The first five wrap at 256.
    Dwt(u8),
    /// The low bytes of the PMU's event counters.
    Pmu(u8),
}

/// How many events of each kind some packets gave, for sinks that
/// [take totals](crate::Sink::takes_totals).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Writes to stimulus ports.
    pub messages: u32,
    /// Timestamps, local ones included.
    pub timestamps: u32,
    /// Samples of the program counter, where there is no image to look them up in.
    pub samples: u32,
    /// Handlers entered. Those left or resumed are not counted.
    pub handler_entries: u32,
    /// Matches of comparators.
    pub watchpoints: u32,
    /// Reports that counters wrapped.
    pub counter_wraps: u32,
}

/// How late an ITM local timestamp is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    /// The timestamp was taken some time after the packet that it dates.
    pub timestamp: bool,
    /// That packet was sent some time after its event.
    pub packet: bool,
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin, data, bits, marked } = *self;
        if bits == 0 {
            return write!(f, "{origin} flag");
        }
        let digits = usize::from(bits / 4);
        write!(f, "{origin} 0x{data:0digits$x}{}", if marked { " marked" } else { "" })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port {port}"),
            Self::Channel { master, channel } => write!(f, "master {master} channel {channel}"),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At { address, .. } => write!(f, "sample {address:#010x}"),
            Self::Asleep => f.write_str("sample asleep"),
            Self::Prohibited => f.write_str("sample prohibited"),
        }
    }
}

impl fmt::Display for HandlerStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Entered => "enter",
            Self::Exited => "exit",
            Self::Resumed => "resume",
        })
    }
}

impl fmt::Display for Watchpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "watchpoint {}", self.comparator)?;
        let access = if self.is_write { "write" } else { "read" };
        [(access, self.value), ("address", self.address), ("pc", self.pc)]
            .into_iter()
            .try_for_each(|(name, field)| field.map_or(Ok(()), |it| write!(f, " {name} {it}")))
    }
}

impl fmt::Display for LowBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:01$x}", self.value, 2 * usize::from(self.size))
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("counter wrap")?;
        let (Self::Dwt(bits) | Self::Pmu(bits)) = *self;
        (0..8).filter(|at| bits >> at & 1 != 0).try_for_each(|at| {
            match (self, ["CPI", "EXC", "SLEEP", "LSU", "FOLD", "CYC"].get(at)) {
                (Self::Dwt(_), Some(name)) => write!(f, " {name}"),
                (Self::Dwt(_), None) => Ok(()),
                (Self::Pmu(_), _) => write!(f, " PMU{at}"),
            }
        })
    }
}

/// Nothing, or a remark that starts with a space.
impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.timestamp, self.packet) {
            (false, false) => "",
            (true, false) => " (timestamp delayed)",
            (false, true) => " (packet delayed)",
            (true, true) => " (packet and timestamp delayed)",
        })
    }
}
