//! The options that describe a raw file.

use cstrace::capture::{ProtocolOption, RawOptions, RegisterOption};
use cstrace::options::{self, Packing};

const HEADING: &str = "Raw trace";

#[derive(clap::Args, Default)]
pub struct Raw {
    /// The traced core, such as cortex-m7, which gives the protocol and default registers
    #[arg(help_heading = HEADING, long, value_name = "NAME")]
    core: Option<String>,
    /// etm3, ptm, etm4, ete, itm or stm, for one trace ID or for any; can be repeated
    #[arg(help_heading = HEADING, long, value_name = "[ID=]NAME")]
    protocol: Vec<ProtocolOption>,
    /// A register that differs from the default, such as ETMCR=0x1000; can be repeated
    #[arg(help_heading = HEADING, long = "reg", value_name = "[ID:]NAME=VALUE")]
    registers: Vec<RegisterOption>,
    /// How the trace is packed [default: found from the content]
    #[arg(help_heading = HEADING, long, value_name = "KIND")]
    framing: Option<Packing>,
    /// The byte at which the first whole frame starts, in frames without sync
    #[arg(help_heading = HEADING, long, value_name = "N", conflicts_with = "framing")]
    first_frame: Option<u8>,
    /// ITM trace starts with a whole packet
    #[arg(help_heading = HEADING, long)]
    aligned: bool,
}

impl Raw {
    pub fn options(&self) -> RawOptions {
        RawOptions {
            core: self.core.clone(),
            protocols: self.protocol.clone(),
            registers: self.registers.clone(),
            layout: options::layout(self.framing, self.first_frame),
            starts_aligned: self.aligned,
        }
    }
}
