//! Writes a snapshot for each hard shape of instruction trace: `shapes FOLDER [MEGABYTES [CAPTURE]]`.
//!
//! Most shapes trace one path in different ways. It is that of `CAPTURE`, or else of a random
//! program.

mod aarch32;
mod paths;

use std::error::Error;
use std::mem::take;
use std::path::PathBuf;

use aarch32::Port;
use cstrace::encode::containers::save;
use cstrace::encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace::encode::etm4::{self, Config};
use cstrace::encode::frames::{self, Formatter};
use cstrace::encode::{Isa, etm3};
use paths::Path;

const PLAIN: Config = Config { sync_waits_for_atom: true, ..Config::ETM4 };
const RETURN_STACK: Config = Config { return_stack: true, ..PLAIN };

/// What a source adds to a shared buffer before the next has its turn.
const BURST: usize = 32;

/// The most that share one buffer.
const SOURCES: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().ok_or("name a folder")?);
    let bytes = arguments.next().map_or(Ok(32), |text| text.parse::<usize>())? << 20;
    let path = arguments.next().map_or_else(|| Ok(Path::random()), Path::of_capture)?;

    let write_seeded = |name: &str, path: &Path, config: Config, cpus: usize, seed: Option<u64>| {
        let once = etm4::encode(&config, &path.steps, seed);
        let stream: Vec<u8> = once.into_iter().cycle().take(bytes).collect();
        let parts = Vec::from_iter(stream.chunks_exact(stream.len() / cpus));
        // Every core sees the first one's memory.
        let mut code = path.code.clone();
        let buffers = parts.chunks(SOURCES).map(|parts| share(parts, take(&mut code), config));
        save(folder.join(name), &snapshot::files(&Vec::from_iter(buffers)))
    };
    let write = |name, path: &Path, config, cpus| write_seeded(name, path, config, cpus, None);
    let speculating = Config { max_speculation: 78, ..PLAIN };
    let timed = Config { timestamps: true, cycle_threshold: Some(256), ..PLAIN };
    write("plain", &path, PLAIN, 1)?;
    write("return-stack", &path, RETURN_STACK, 1)?;
    write("cycle-accurate", &path, Config { cycle_threshold: Some(4), ..PLAIN }, 1)?;
    write("branch-broadcast", &path, Config { branch_broadcast: true, ..PLAIN }, 1)?;
    write("deep-speculation", &path, speculating, 1)?;
    // With a seed, a trace unit guesses wrong at one branch in eight.
    write_seeded("wrong-guesses", &path, speculating, 1, Some(1))?;
    write("dense-timestamps", &path.with_timestamps(64), timed, 1)?;
    let (mut calls, identified) =
        (path.with_system_calls(300, 1), Config { context_id: true, ..PLAIN });
    write("system-calls", &calls, identified, 1)?;
    calls.code.pop();
    write("missing-kernel", &calls, identified, 1)?;
    let half = path.with_code(|page| page % 2 == 0);
    write("missing-half", &half, PLAIN, 1)?;
    write("missing-half-return-stack", &half, RETURN_STACK, 1)?;
    write("missing-half-speculation", &half, speculating, 1)?;
    write("missing-all", &path.with_code(|page| page == 0), PLAIN, 1)?;
    write("3000-processes", &path.with_system_calls(1000, 3000), identified, 1)?;
    write("filtered", &path.with_filter(300), PLAIN, 1)?;
    write("128-cpus", &path, PLAIN, 128)?;
    write("million-blocks", &Path::million_blocks(false), PLAIN, 1)?;
    write("million-skewed", &Path::million_blocks(true), PLAIN, 1)?;
    write("deep-recursion", &Path::recursion(10_000), RETURN_STACK, 1)?;
    if !path.is_a64() {
        return Ok(());
    }

    let (a32, t32) = (Port::new(&path, Isa::A32), Port::new(&path, Isa::T32));
    write("a32", &a32.path, PLAIN, 1)?;
    write("t32", &t32.path, PLAIN, 1)?;
    for (protocol, plain) in [("etm3", etm3::Config::ETM3), ("ptm", etm3::Config::PTM)] {
        let write = |shape: &str, port: &Port, code: &Path, config: etm3::Config| {
            let once = port.trace(&config);
            let stream: Vec<u8> = once.into_iter().cycle().take(bytes).collect();
            let (bytes, core) =
                (frames::format(config.trace_id, &stream), Core::etm3(&config, code.code.clone()));
            let buffer = Buffer { format: Format::Coresight, bytes, cores: vec![core] };
            save(folder.join(format!("{protocol}-{shape}")), &snapshot::files(&[buffer]))
        };
        write("a32", &a32, &a32.path, etm3::Config { return_stack: plain.is_ptm(), ..plain })?;
        write("t32", &t32, &t32.path, plain)?;
        write("cycle-accurate", &t32, &t32.path, etm3::Config { cycle_accurate: true, ..plain })?;
        write("missing-half", &t32, &t32.path.with_code(|page| page % 2 == 0), plain)?;
        write("missing-all", &t32, &t32.path.with_code(|page| page == 0), plain)?;
    }
    Ok(())
}

/// A buffer with a source for each of `parts`, of which the first has `code`.
fn share(parts: &[&[u8]], mut code: Vec<Dump>, config: Config) -> Buffer {
    const ASYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
    let sync_points = |part: &[u8]| -> Vec<usize> {
        part.windows(ASYNC.len()).enumerate().filter(|it| it.1 == ASYNC).map(|it| it.0).collect()
    };
    let whole_periods = |part| match sync_points(part)[..] {
        [first, .., last] => first..last,
        _ => 0..0,
    };
    let mut bursts: Vec<_> =
        parts.iter().map(|part| part[whole_periods(part)].chunks(BURST)).collect();
    let mut formatter = Formatter::new();
    while bursts.iter().any(|bursts| bursts.len() > 0) {
        for (bursts, id) in bursts.iter_mut().zip(config.trace_id..) {
            formatter.push(id, bursts.next().unwrap_or_default());
        }
    }
    let core = |trace_id| Core::etm4(&Config { trace_id, ..config }, take(&mut code));
    let cores = (config.trace_id..).take(parts.len()).map(core).collect();
    Buffer { format: Format::Coresight, bytes: formatter.finish(), cores }
}
