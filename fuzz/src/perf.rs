//! Recordings by perf, and the files of code that they name.

use std::io::Write;

use cstrace_encode::containers::elf::Elf;
use cstrace_encode::containers::perf::{
    AUX_RAW, Attribution, Cpu, Mode, Origin, PerfData, Sinks, System, TraceIds,
};
use cstrace_encode::etm4::{Config, Writer};
use cstrace_encode::program::Assembler;
use cstrace_encode::{Context, Isa};

use crate::Target;
use crate::captures::{Folder, analyse, join, split};

const PID: u32 = 42;
const TEXT: u64 = 0x40_0000;
const KERNEL: u64 = 0xffff_8000_0800_0000;
const MODULE: u64 = KERNEL + 0x1000;
const CONFIG: Config = Config { timestamps: true, context_id: true, ..Config::ETE };

const SYSTEM: System = System {
    cpus: 2,
    threads: 4,
    drains: 2,
    turns: 1,
    ranges: 8,
    version: 2,
    ids: TraceIds::PerSink,
    ..System::SMALL
};

/// An input is a command, a perf.data, and the files that [`Self::FILES`] names.
pub struct Recording(Folder);

impl Recording {
    const FILES: [&str; 5] =
        ["out/data", "app", "net.ko", "out/kcore_dir/kcore", "out/kcore_dir/kallsyms"];

    pub fn new() -> Self {
        let folder = Folder::new();
        SYSTEM.record().files.iter().for_each(|(name, bytes)| folder.put(name, bytes));
        folder.put("vmlinux", &elf(KERNEL, "_text").finish());
        Self(folder)
    }
}

impl Target for Recording {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let systems = [
            SYSTEM,
            System { version: 0, ids: TraceIds::Legacy, is_snapshot: true, ..SYSTEM },
            System { sinks: Sinks::Trbe, attribution: Attribution::Vmid, ..SYSTEM },
            System { attribution: Attribution::Switches, exec: true, ..SYSTEM },
            System { attribution: Attribution::PerThread, cpus: 1, ..SYSTEM },
        ];
        let mut seeds = Vec::from_iter(systems.map(|system| system.record().data.finish()));

        let mut data = calls(&[TEXT, KERNEL, MODULE, KERNEL]);
        data.mmap2(at(2), TEXT..TEXT + 4096, Elf::FIRST_PAGE, "/app").os_release("6.1.0");
        data.kernel_mmap(KERNEL..MODULE, "[kernel.kallsyms]_text").build_id("/app", &[7; 20]);
        data.kernel_mmap(MODULE..MODULE + 4096, "/net.ko").rename(at(25), "other");
        data.text_poke(at(30), KERNEL, &function()[..4], &function()[8..]).exit(at(99));
        let app = elf(TEXT, "_Z4mainv").with_id(&[7; 20]).finish();
        let module = Elf { unlinked_calls: vec![4], ..elf(0, "send") }.finish();
        let kallsyms = format!("{KERNEL:x} T _text\n{MODULE:x} t send\t[net]\n").into_bytes();
        seeds.push(join([data.finish(), app, module]));
        seeds.push(join([data.finish(), vec![], vec![], elf(KERNEL, "_text").finish(), kallsyms]));

        let mut stream = zstd::Encoder::new(Vec::new(), 1).unwrap();
        let records = |bytes: &[u8]| {
            stream.write_all(bytes).and_then(|()| stream.flush()).unwrap();
            std::mem::take(stream.get_mut())
        };
        let mut android = data.compressed(records, |trace| zstd::encode_all(trace, 1).unwrap());
        seeds.push(android.feature(129, b"clockid\0monotonic\0").finish());
        seeds.extend([data.finish_piped(), data.finish_killed()]);
        seeds.iter().flat_map(|seed| with_commands(seed)).collect()
    }

    fn run(&self, input: &[u8]) {
        let [command, files @ ..] = input else { return };
        Self::FILES.iter().zip(split(files)).for_each(|(name, bytes)| self.0.put(name, bytes));
        self.0.open("out").map(|capture| analyse(&capture, *command));
    }
}

/// An input is a command and a jitdump.
pub struct Jitdump(Folder);

impl Jitdump {
    pub fn new() -> Self {
        let (folder, mut data) = (Folder::new(), calls(&[TEXT, TEXT, TEXT + 64, TEXT + 512]));
        data.mmap2(at(2), 0x1000..0x2000, 0, "/jit-42.dump");
        data.mmap2(at(3), TEXT..TEXT + 4096, 0, "//anon");
        folder.put("perf.data", &data.finish());
        Self(folder)
    }
}

impl Target for Jitdump {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
        let record = |kind: u64, time, body: Vec<u8>| {
            [words(&[kind | (16 + body.len() as u64) << 32, time]), body].concat()
        };
        let load = |time, name: &[u8]| {
            record(0, time, [words(&[0, TEXT, TEXT, 12, time]), name.into(), function()].concat())
        };
        let dump = |flags| {
            let moved = record(1, 25, words(&[0, TEXT + 64, TEXT, TEXT + 64, 12, 15]));
            let header = words(&[0x1_4a69_5444, 40, 0, 0, flags]);
            [header, load(5, b"first\0"), load(15, b"second\0"), moved].concat()
        };
        [0, 1].into_iter().flat_map(|flags| with_commands(&dump(flags))).collect()
    }

    fn run(&self, input: &[u8]) {
        let [command, dump @ ..] = input else { return };
        self.0.put("jit-42.dump", dump);
        self.0.open("perf.data").map(|capture| analyse(&capture, *command));
    }
}

pub fn with_commands(seed: &[u8]) -> Vec<Vec<u8>> {
    (0..8).map(|command| [&[command], seed].concat()).collect()
}

fn at(time: u64) -> Origin {
    Origin { time, ..Origin::process(PID) }
}

fn function() -> Vec<u8> {
    Assembler::new(0, Isa::A64).filler(2).ret().finish().bytes
}

pub fn elf(address: u64, name: &str) -> Elf {
    Elf { symbols: vec![(name.into(), address..address + 12)], ..Elf::new(address, &function()) }
}

/// A recording in which [`function`] runs at each address, ten nanoseconds apart.
pub fn calls(addresses: &[u64]) -> PerfData {
    let mut trace = Writer::new(&CONFIG);
    trace.a_sync().trace_info();
    for (&address, time) in addresses.iter().zip((10..).step_by(10)) {
        let exception_level = (address >= KERNEL).into();
        let context = Context { context_id: PID, exception_level, ..Context::AARCH64 };
        trace.trace_on().address_with_context(address, context).atoms("E").timestamp(time);
    }
    let mut data = PerfData::new(Mode::PerCpu, &[Cpu::etm4(0, &CONFIG).with_time_source(1)]);
    data.time_conv(0, 1).comm(at(1), "app").trace(at(90), trace.bytes(), AUX_RAW);
    data
}
