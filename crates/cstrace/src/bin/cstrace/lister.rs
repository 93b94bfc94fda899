//! `cstrace lister`

use std::ffi::OsString;
use std::io::Write;

use cstrace_opencsd::lister::{self, Error, Flags};

use crate::{Failure, output};

#[derive(clap::Args)]
pub struct Args {
    /// The flags of trc_pkt_lister; -help lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub flags: Vec<OsString>,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<(), Failure> {
    let flags = Flags::parse(args.flags).map_err(Failure::Usage)?;
    if flags.help {
        return Ok(out.write_all(lister::HELP.as_bytes())?);
    }
    if flags.has_log_file() {
        output::watch_signals();
    }
    lister::list(&flags, out).map_err(|error| match error {
        Error::Capture(error) => error.into(),
        Error::Output(error) => error.into(),
    })
}
