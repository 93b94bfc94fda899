//! `cstrace pack`

use std::io::Write;
use std::path::PathBuf;

use cstrace::Check;
use cstrace::analysis::printable;
use cstrace::output::{Inputs, OutputFile};

use crate::input::Input;
use crate::{Failure, output, verdict};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The archive to write
    #[arg(short, long, value_name = "FILE", default_value = "capture.cstrace.tar")]
    output: PathBuf,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<(), Failure> {
    output::refuse_stdout(&args.output, "a file")?;
    let options = args.input.open_options()?;
    let capture = args.input.open_with(options.clone())?;
    // Decoding is what shows which code is needed.
    let check = Check::run(&capture, &args.input.decode_options())?;
    let packed = capture.pack(&options)?;

    let (path, mut inputs) = (&args.output, Inputs::of(&capture));
    packed.members.values().for_each(|member| inputs.add(member));
    let fill = |file: &mut OutputFile| {
        file.keep_private()?;
        Ok(packed.write(path, file)?)
    };
    output::prepare(path, &inputs, fill)?.publish()?;

    writeln!(out, "{} holds:", path.display())?;
    for original in packed.members.values() {
        writeln!(out, "  {}", printable(&original.to_string_lossy()))?;
    }
    out.flush()?;
    verdict::give_for_copy(&capture, &check.gaps, None)
}
