//! Writes the snapshots `stm` and `itm`, of random packets of every kind, for timing decoders.
//!
//! Usage: `messages FOLDER MEGABYTES`

use std::path::Path;

use cstrace_encode::containers::save;
use cstrace_encode::containers::snapshot::{self, Buffer, Core, Format};
use cstrace_encode::{frames, itm, stm};

const TRACE_ID: u8 = 0x20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<_> = std::env::args().collect();
    let [_, folder, megabytes] = &words[..] else {
        return Err("usage: messages FOLDER MEGABYTES".into());
    };
    let bytes = megabytes.parse::<usize>()? << 20;
    let stm = stm::encode(&stm::Options::default(), &stm::random(1, 1 << 18), None);
    let itm = itm::encode(&itm::random(1, 1 << 18, 0x800_0000..0x801_0000), Some(4096));
    for (kind, register, stream) in [("STM", "STMTCSR", stm), ("ITM", "ITMTCR", itm)] {
        let core = Core {
            kind: "Cortex-M7".into(),
            source_kind: kind.into(),
            registers: vec![(register, u32::from(TRACE_ID) << 16)],
            dumps: Vec::new(),
        };
        let bytes = frames::format(TRACE_ID, &stream.repeat(bytes.div_ceil(stream.len())));
        let folder = Path::new(folder).join(kind.to_lowercase());
        let buffer = Buffer { format: Format::Coresight, bytes, cores: vec![core] };
        save(folder, &snapshot::files(&[buffer]))?;
    }
    Ok(())
}
