//! `cstrace script`, and what it stands on: symbols, the order of time and the filters.

mod edges;
mod filters;
mod formats;
mod peers;
mod random;
mod symbols;
mod time;

use std::fs;

use cstrace::encode::containers::perf::{AUX_RAW, Cpu, Mode, Origin, PerfData};
use cstrace::encode::containers::save;
use cstrace::encode::containers::snapshot::{self, Buffer, Core, Dump, Format};
use cstrace::encode::etm4::{Config, Writer};
use cstrace::encode::program::{Assembler, Program};
use cstrace::encode::{Context, Isa, frames};

use crate::Shell;
use crate::common::squeezed;

const CONFIG: Config = Config { timestamps: true, context_id: true, ..Config::ETM4 };
const CALL: u16 = 2;
const IRQ: u16 = 14;

/// `main` is at 1000, `work` at 1018, `spin` at 1028 and `handler` at 1030.
fn program() -> Program {
    let mut code = Assembler::new(0x1000, Isa::A64);
    code.label("main").filler(1).b_cond("main").label("on").bl("work");
    code.label("back").svc().label("after").filler(1).br();
    code.label("work").filler(1).label("inside").filler(2).ret();
    code.label("spin").filler(1).b("spin");
    code.label("handler").filler(1).eret();
    code.finish()
}

trait Spin {
    /// `count` branches that are taken.
    fn taken(&mut self, count: usize) -> &mut Self;
}

impl Spin for Writer {
    fn taken(&mut self, count: usize) -> &mut Self {
        (0..count)
            .step_by(20)
            .fold(self, |trace, done| trace.atoms(&*"E".repeat(20.min(count - done))))
    }
}

fn thread(tid: u32) -> Context {
    Context { context_id: tid, ..Context::AARCH64 }
}

fn kernel(tid: u32) -> Context {
    Context { exception_level: 1, ..thread(tid) }
}

/// The trace that `write` gives after a start at `label` in thread `tid`.
fn trace(
    config: &Config,
    label: &str,
    tid: u32,
    write: impl FnOnce(&mut Writer, &Program),
) -> Vec<u8> {
    let (mut writer, program) = (Writer::new(config), program());
    writer.start(program.at(label), thread(tid));
    write(&mut writer, &program);
    writer.take_bytes()
}

/// A big-endian ELF file with [`program`] at file offset 0x100, and a symbol for each function.
fn elf(main: &str) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x02\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let put = |to: &mut Vec<u8>, fields: &[(usize, u64)]| {
        fields.iter().for_each(|(size, value)| to.extend(&value.to_be_bytes()[8 - size..]));
    };
    let (code, mut symbols, mut names) = (program().bytes, vec![0; 24], vec![0]);
    for (name, address) in [(main, 0x1000), ("_ZN4demo4workEv", 0x1018), ("spin", 0x1028)] {
        let size = if name == "spin" { 8 } else { 0 };
        put(&mut symbols, &[(4, names.len() as u64), (2, 0x1200), (2, 1), (8, address), (8, size)]);
        names.extend(name.bytes().chain([0]));
    }
    let size = code.len() as u64;
    put(&mut file, &[(2, 2), (2, 183), (4, 1), (8, 0), (8, 64), (8, 0x400), (4, 0)]);
    put(&mut file, &[(2, 64), (2, 56), (2, 1), (2, 64), (2, 4), (2, 3)]);
    put(
        &mut file,
        &[(4, 1), (4, 5), (8, 0x100), (8, 0x1000), (8, 0), (8, size), (8, size), (8, 4)],
    );
    let mut headers = vec![0; 64];
    for (at, kind, flags, address, link, bytes) in
        [(0x100, 1, 6, 0x1000, 0, code), (0x200, 2, 0, 0, 3, symbols), (0x300, 3, 0, 0, 0, names)]
    {
        put(&mut headers, &[(8, kind), (8, flags), (8, address), (8, at), (8, bytes.len() as u64)]);
        put(&mut headers, &[(4, link), (4, 0), (8, 1), (8, 24)]);
        file.resize(at as usize, 0);
        file.extend(bytes);
    }
    file.resize(0x400, 0);
    [file, headers].concat()
}

impl Shell {
    /// Writes the snapshot `s`, in which each stream is a core's and all share one buffer.
    fn snapshot(&self, config: &Config, streams: &[Vec<u8>], dumps: &[Dump]) {
        let ids = (0x10..).take(streams.len());
        let core = |trace_id| Core::etm4(&Config { trace_id, ..*config }, dumps.iter().cloned());
        let sources: Vec<_> = ids.clone().zip(streams.iter().map(Vec::as_slice)).collect();
        let bytes = frames::interleave(1, &sources);
        let buffer = Buffer { format: Format::Coresight, bytes, cores: ids.map(core).collect() };
        save(self.path("s"), &snapshot::files(&[buffer])).unwrap();
    }

    /// A shell with the snapshot `s` of [`program`], and its ELF file as `app`.
    fn with_streams(config: &Config, streams: &[Vec<u8>]) -> Self {
        let shell = Self::new();
        shell.snapshot(config, streams, &[Dump::new(0x1000, program().bytes)]);
        fs::write(shell.path("app"), elf("main")).unwrap();
        shell
    }

    /// A shell with a perf.data of two CPUs, whose counter ticks every 10 ns. Each run of trace
    /// comes with its CPU. Process 7 runs `/app`, and process 8 runs `/other`.
    fn with_recording(runs: &[(u32, Vec<u8>)]) -> Self {
        let shell = Self::new();
        let cpus =
            [0, 1].map(|cpu| Cpu::etm4(cpu, &Config { trace_id: 0x10 + 2 * cpu as u8, ..CONFIG }));
        let mut file = PerfData::new(Mode::PerCpu, &cpus);
        let time_conv = [0u64, 10, 0].map(u64::to_le_bytes).concat();
        file.record(Origin::default(), 79, 0, &time_conv);
        for (pid, name) in [(7, "app"), (8, "other")] {
            fs::write(shell.path(name), elf("main")).unwrap();
            let origin = Origin { time: pid.into(), ..Origin::process(pid) };
            file.comm(origin, name).mmap2(origin, 0x1000..0x2000, 0x100, &format!("/{name}"));
        }
        for ((cpu, bytes), time) in runs.iter().zip(1_000_000..) {
            file.trace(Origin { cpu: *cpu, time, ..Origin::process(7) }, bytes, AUX_RAW);
        }
        fs::write(shell.path("perf.data"), file.finish()).unwrap();
        shell
    }

    /// The lines of a `script` that succeeds, with single spaces between their words.
    fn script(&self, words: &str) -> Vec<String> {
        let ran = self.run(&format!("script --symfs . {words}"));
        assert_eq!(ran.status, 0, "{ran:?}");
        squeezed(&ran.out)
    }

    fn refusal(&self, words: &str) -> String {
        let ran = self.run(words);
        assert!(ran.status != 0 && ran.out.is_empty(), "{ran:?}");
        ran.err
    }
}
