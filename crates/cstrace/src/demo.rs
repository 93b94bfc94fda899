//! A small capture that needs no hardware.

use std::fs;
use std::io::Write;
use std::path::Path;

use cstrace_encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace_encode::etm4::{Config, Writer};
use cstrace_encode::program::Assembler;
use cstrace_encode::{Context, Isa, frames};

use crate::Error;
use crate::output::{Inputs, OutputFile, OutputFolder};

/// How many instructions ran.
pub const INSTRUCTIONS: u64 = 38;

/// Writes the demo as a snapshot in the new or empty folder `path`, or finds it already there.
///
/// It is the ETMv4 trace of a loop that calls a function three times, with one interrupt.
pub fn write(path: &Path) -> Result<(), Error> {
    let files = files();
    let is_there = |(name, bytes): &(String, Vec<u8>)| {
        fs::read(path.join(name)).is_ok_and(|old| old == *bytes)
    };
    if files.iter().all(is_there) {
        return Ok(());
    }
    if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::new(path, "holds other files: name a new folder for the demo"));
    }
    let folder = OutputFolder::create(path)?;
    let write = |(name, bytes): &(String, Vec<u8>)| {
        let mut file = OutputFile::create(&path.join(name), &Inputs::default())?;
        file.write_all(bytes).map_err(|error| file.blame(error))?;
        file.close()
    };
    folder.publish(files.iter().map(write).collect::<Result<Vec<_>, _>>()?)
}

pub(crate) fn files() -> Vec<(String, Vec<u8>)> {
    const IRQ: u16 = 14;
    let mut code = Assembler::new(0x40_0000, Isa::A64);
    code.label("main").filler(2);
    code.label("loop").filler(1).bl("work").label("back").filler(1).b_cond("loop");
    code.filler(1).ret();
    code.label("work").filler(2).label("interrupted").filler(3).ret();
    code.label("handler").filler(3).eret();
    let program = code.finish();

    let config = Config { timestamps: true, ..Config::ETM4 };
    let (user, kernel) = (Context::AARCH64, Context { exception_level: 1, ..Context::AARCH64 });
    let mut trace = Writer::new(&config);
    trace.start(program.at("main"), user).timestamp(1000);
    trace.atoms("EE").address(program.at("back")).atoms("EE");
    trace.exception(IRQ, program.at("interrupted"));
    trace.address_with_context(program.at("handler"), kernel).timestamp(1012);
    trace.atoms("E").exception_return().address_with_context(program.at("interrupted"), user);
    trace.atoms("E").address(program.at("back"));
    trace.atoms("EEE").address(program.at("back")).atoms("NE").timestamp(1031);

    let bytes = frames::format(config.trace_id, &trace.take_bytes());
    let cores = vec![Core::etm4(&config, [Dump::new(program.address, program.bytes)])];
    snapshot::files(&[Buffer { format: Format::Coresight, bytes, cores }])
}
