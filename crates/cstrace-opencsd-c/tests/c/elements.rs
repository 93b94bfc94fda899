//! One C client, built against Debian's headers, on our library and on OpenCSD.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use cstrace_capture::{Buffer, Capture, Layout, OpenOptions};
use cstrace_decode::frames::Framing;
use cstrace_decode::{Config, Profile};
use cstrace_encode::containers::save;
use cstrace_encode::containers::snapshot::{self, Core, Dump, Format};
use cstrace_encode::program::{Execution, Machine, Options};
use cstrace_encode::{etm4, frames};

use super::*;

/// The snapshots that OpenCSD 1.3.3 gets wrong. `cstrace lister` is held to 1.8.0 on them.
const WRONG_IN_DEBIAN: [(&str, &str); 7] = [
    ("armv8_1m_branches", "it lacks the loop instructions of Armv8.1-M"),
    ("ete-ite-instr", "it lacks instrumentation packets"),
    ("feat_cmpbr", "it lacks FEAT_CMPBR"),
    ("maxspec78_commopt0", "it ignores the commits in Cycle Count packets"),
    ("pauth_lr", "it lacks FEAT_PAuth_LR"),
    ("stm_only", "it keeps the master after a VERSION packet"),
    ("texit-poe2", "it lacks TEXIT"),
];

/// `theirs` without what OpenCSD invents when an exception comes while the address is unknown:
/// a range or missing code that has the exception's index, where we give the exception alone.
fn without_stale_walks(theirs: &str, ours: &str) -> String {
    let mut ours = ours.lines().peekable();
    let is_real = |line: &&str| {
        let index = line.rsplit(' ').next();
        let is_walk = line.contains(" elem_type=5 ") || line.contains(" elem_type=7 ");
        let is_it =
            |next: &&str| next.contains(" elem_type=9 ") && next.rsplit(' ').next() == index;
        ours.next_if(|next| !(is_walk && is_it(next))).is_some() || ours.peek().is_none()
    };
    Vec::from_iter(theirs.lines().filter(is_real)).join("\n")
}

/// Evens out when a source reports what it has held back, relative to other sources: its first
/// `NO_SYNC` moves to the front, and `by_source` is for ETMv3, which holds each last instruction.
fn in_order(text: &str, by_source: bool) -> String {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_by_key(|line| match line.split_once(' ') {
        Some((source, rest)) if by_source || rest.ends_with("unsync_eot_info=1") => Ok(source),
        _ => Err(()),
    });
    lines.join("\n")
}

/// The arguments of `ocsd_dt_create_decoder`, unless OpenCSD 1.3.3 lacks the protocol.
fn decoder(config: &Config, id: u32) -> Option<(&'static str, Vec<u32>)> {
    let code = |profile| if profile == Profile::M { 1 } else { 3 };
    Some(match config {
        Config::Etm4(config) => {
            let (it, profile) = (config.registers(), code(config.profile()));
            let ids = [it.idr0, it.idr1, it.idr2, it.idr8];
            match config.is_ete() {
                true => ("ETE", [&ids[..], &[it.devarch, it.configr, id, 0x864, profile]].concat()),
                false => {
                    ("ETMV4I", [&ids[..], &[0; 5], &[it.configr, id, 0x800, profile]].concat())
                }
            }
        }
        Config::Etm3(config) => {
            let (it, name) = (config.registers(), if config.is_ptm() { "PTM" } else { "ETMV3" });
            (name, vec![it.idr, it.cr, it.ccer, id, 0x700, code(config.profile())])
        }
        Config::Stm(_) => ("STM", vec![id << 16, 0x1_0000, 0xff, 0, 0, 0]),
        _ => return None,
    })
}

/// The `code` lines for the dumps in a snapshot, less those that overlap an earlier one.
fn code_lines(folder: &Path) -> String {
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|it| it == "ini"));
    files.sort();
    let text = String::from_iter(
        files.iter().map(|it| String::from_utf8_lossy(&fs::read(it).unwrap()).into_owned() + "\n"),
    );
    let (mut lines, mut taken) = (String::new(), Vec::new());
    for section in text.split("\n[").filter(|section| section.starts_with("dump")) {
        let pairs = section.lines().filter_map(|line| line.split_once('='));
        let values = BTreeMap::from_iter(pairs.map(|(key, value)| (key.trim(), value.trim())));
        let number = |key| match values.get(key).unwrap_or(&"0").split_once(['x', 'X']) {
            Some((_, digits)) => u64::from_str_radix(digits, 16).unwrap(),
            None => values.get(key).map_or(0, |digits| digits.parse().unwrap()),
        };
        let (path, address, offset) =
            (folder.join(values["file"]), number("address"), number("offset"));
        let rest = path.metadata().map_or(0, |it| it.len().saturating_sub(offset));
        let size = if number("length") == 0 { rest } else { rest.min(number("length")) } & !1;
        if size != 0 && taken.iter().all(|&(start, end)| address >= end || start >= address + size)
        {
            taken.push((address, address + size));
            writeln!(lines, "code {address:x} {offset:x} {size:x} {}", path.display()).unwrap();
        }
    }
    lines
}

/// Writes the job for one buffer. `None` if there is nothing to decode in it.
fn job(prefix: &Prefix, capture: &Capture, buffer: &Buffer) -> Option<PathBuf> {
    let mut bytes = vec![0; buffer.size() as usize];
    buffer.read_at(0, &mut bytes).unwrap();
    let flags = match buffer.layout {
        Layout::Raw => 0,
        Layout::Framed(Framing::Memory) => 0x24,
        Layout::Framed(Framing::Dstream) => {
            bytes = bytes.chunks_exact(512).flat_map(|block| &block[..504]).copied().collect();
            0x01
        }
        Layout::Framed(_) => 0x01,
    };
    bytes.truncate(if flags == 0 { bytes.len() } else { bytes.len() / 16 * 16 });
    fs::write(prefix.path("trace"), bytes).unwrap();
    let mut text = format!("tree {flags:x}\n");
    let sources = buffer.sources.iter().map(|&id| capture.source(id));
    for (name, words) in
        sources.filter_map(|it| decoder(it.protocol.config()?, it.trace_id?.into()))
    {
        let words = Vec::from_iter(words.iter().map(|word| format!("{word:x}")));
        writeln!(text, "decoder {name} {:x} {}", words.len(), words.join(" ")).unwrap();
    }
    let has_decoder = text.contains("decoder");
    fs::write(prefix.path("job"), text + &code_lines(capture.path()) + "trace trace\n").unwrap();
    has_decoder.then(|| prefix.path("job"))
}

#[test]
fn waits_and_accessors_do_not_change_the_elements() {
    let prefix = Prefix::new();
    let client = prefix.build(prefix.cc(), "client", &["-lopencsd_c_api"]);
    let options = Options { instructions: 200_000, ..Options::new(Machine::AArch64) };
    let execution = Execution::random(1, &options);
    let configs = [0x10, 0x12].map(|trace_id| etm4::Config { trace_id, ..etm4::Config::ETM4 });
    let stream = etm4::encode(&configs[0], &execution.steps, None);
    let bytes = frames::interleave(1, &[(0x10, &stream), (0x12, &stream)]);
    let dumps =
        || execution.images.iter().map(|image| Dump::new(image.address, image.bytes.clone()));
    let cores = configs.iter().map(|config| Core::etm4(config, dumps())).collect();
    save(
        prefix.path("snapshot"),
        &snapshot::files(&[snapshot::Buffer { format: Format::Coresight, bytes, cores }]),
    )
    .unwrap();
    let capture = Capture::open(prefix.path("snapshot"), &OpenOptions::default()).unwrap();
    let job = job(&prefix, &capture, &capture.buffers()[0]).unwrap();
    let [first, others @ ..] =
        ["buffers", "callback", "waits"].map(|mode| run(prefix.ours(&client).arg(&job).arg(mode)));
    others.iter().for_each(|other| assert_eq!(difference(&first, other), None));

    let counts =
        first.split(" num_instr_range=").skip(1).map(|rest| rest.split(' ').next().unwrap());
    let instructions: u32 = counts.map(|count| u32::from_str_radix(count, 16).unwrap()).sum();
    assert_eq!(instructions, 2 * execution.ranges().map(|range| range.instructions).sum::<u32>());
}

#[test]
#[ignore = "needs OpenCSD 1.3.3, and the public captures in SHARED"]
fn a_client_sees_what_opencsd_shows_it() {
    let prefix = Prefix::new();
    let client = prefix.build(cc(), "client", &["-lopencsd_c_api"]);
    let (mut compared, mut differences) = (0, Vec::new());
    for entry in fs::read_dir(outside("SHARED").join("captures/snapshots")).unwrap() {
        let (folder, name) = entry.map(|it| (it.path(), it.file_name())).unwrap();
        if WRONG_IN_DEBIAN.iter().any(|(wrong, _)| name == *wrong) {
            continue;
        }
        let capture = Capture::open(&folder, &OpenOptions::default()).unwrap();
        for buffer in capture.buffers() {
            let Some(job) = job(&prefix, &capture, buffer) else { continue };
            let has_etm3 = fs::read_to_string(&job).unwrap().contains("ETMV3");
            for (their_mode, our_modes) in
                [("buffers", &["buffers", "waits"][..]), ("packets", &["packets"])]
            {
                let theirs = run(prefix.theirs(&client).arg(&job).arg(their_mode));
                for mode in our_modes {
                    let mut ours = run(prefix.ours(&client).arg(&job).arg(mode));
                    // We go on where OpenCSD gives up.
                    let theirs = theirs
                        .strip_suffix("gave up\n")
                        .inspect(|it| ours.truncate(it.len()))
                        .unwrap_or(&theirs);
                    compared += theirs.lines().count();
                    let [theirs, ours] = [theirs, &ours].map(|text| in_order(text, has_etm3));
                    let found = difference(&without_stale_walks(&theirs, &ours), &ours);
                    differences
                        .extend(found.map(|it| format!("{name:?} {} {mode}, {it}", buffer.name)));
                }
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 500_000, "{compared}");
}
