//! `cstrace demo`

use std::io::Write;
use std::path::PathBuf;

use cstrace::{Capture, Check, DecodeOptions, Error, OpenOptions};

use crate::{Failure, check, output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the capture
    #[arg(default_value = "cstrace-demo")]
    folder: PathBuf,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<(), Failure> {
    output::watch_signals();
    cstrace::demo::write(&args.folder)?;
    let folder = args.folder.display();
    writeln!(
        out,
        "{folder} holds the ETMv4 trace of a loop that an interrupt breaks into. It decodes to:\n"
    )?;

    let capture = Capture::open(&args.folder, &OpenOptions::default())?;
    let (options, mut events) = (DecodeOptions::default(), Vec::new());
    let keep = |_, part: Vec<_>| {
        events.extend(part);
        Ok::<(), Error>(())
    };
    capture.decode(&options, |_| Vec::new(), keep)?;
    events.iter().try_for_each(|(_, event)| writeln!(out, "  {event}"))?;
    writeln!(out)?;

    let check = Check::run(&capture, &options)?;
    check::write(&check, out)?;
    if check.totals.instructions != cstrace::demo::INSTRUCTIONS {
        return Err(
            Error::new(&args.folder, "did not decode to what ran: this build is faulty").into()
        );
    }
    Ok(writeln!(out, "\nNext, try `cstrace info {folder}` and `cstrace packets {folder}`.")?)
}
