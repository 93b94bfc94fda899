//! Writes a large system-wide recording, for measuring: `FOLDER/perf.data` and `FOLDER/symfs`.
//!
//! Usage: `busy_system FOLDER CPUS DRAINS TURNS RANGES [switches] [threads=N]`. Each CPU has a sink that is
//! drained `DRAINS` times, and between two drains runs `TURNS` threads for `RANGES` ranges each.
//! With `switches`, the trace has no context IDs.

use std::error::Error;
use std::fs;
use std::path::Path;

use cstrace_encode::containers::perf::{Attribution, Sinks, System, TraceIds};
use cstrace_encode::containers::save;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, cpus, drains, turns, ranges, rest @ ..] = &arguments[..] else {
        return Err(
            "usage: busy_system FOLDER CPUS DRAINS TURNS RANGES [switches] [threads=N]".into()
        );
    };
    let (folder, cpus) = (Path::new(folder), cpus.parse()?);
    let threads = rest.iter().find_map(|word| word.strip_prefix("threads="));
    let has_switches = rest.iter().any(|word| word == "switches");
    let system = System {
        cpus,
        threads: threads.map_or(Ok(8.max(4 * cpus)), str::parse)?,
        drains: drains.parse()?,
        turns: turns.parse()?,
        ranges: ranges.parse()?,
        sinks: Sinks::Shared(1),
        ids: TraceIds::PerSink,
        attribution: if has_switches { Attribution::Switches } else { Attribution::ContextId },
        version: 2,
        ..System::SMALL
    };
    let recording = system.record();
    save(folder.join("symfs"), &recording.files)?;
    fs::write(folder.join("perf.data"), recording.data.finish())?;
    let ranges = recording.turns.iter().flat_map(|turn| recording.ranges(turn));
    println!("{} instructions", ranges.map(|range| u64::from(range.instructions)).sum::<u64>());
    Ok(())
}
