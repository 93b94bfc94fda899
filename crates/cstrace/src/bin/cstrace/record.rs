//! `cstrace record`

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use cstrace::Check;
use cstrace::analysis::printable;
use cstrace::record::{self, Backend, CpuList, Emulator, Place, Security, Strobe, Wishes};
use cstrace::verdict::Empty;

use crate::input::Input;
use crate::text::{self, counted};
use crate::{Failure, verdict};

#[derive(clap::Args)]
#[command(after_help = "A PLACE is FUNCTION, 0xADDRESS or 0xLOW-0xHIGH, each with an optional \
    @FILE; or a whole FILE, such as libc.so.6 or ./a.out.")]
pub struct Args {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Where to write. What is there is kept as .old [default: perf.data, or snapshot for sysfs]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Print what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Show this machine's sources, sinks and abilities
    #[arg(long, conflicts_with_all = ["command", "emulate"])]
    list: bool,

    /// Trace a running process
    #[arg(short, long, help_heading = WHAT)]
    pid: Option<u32>,
    /// Trace every process, until the command ends or Ctrl-C
    #[arg(short, long, help_heading = WHAT)]
    all: bool,
    /// Trace on these CPUs, as in 0,2-3. A command is kept on them
    #[arg(short = 'C', long, value_name = "LIST", help_heading = WHAT)]
    cpu: Option<CpuList>,
    /// Trace user space [default, unless --kernel]
    #[arg(long, help_heading = WHAT)]
    user: bool,
    /// Trace the kernel
    #[arg(long, help_heading = WHAT)]
    kernel: bool,
    /// Trace nothing but this code; may be repeated
    #[arg(long, value_name = "PLACE", help_heading = WHAT)]
    only: Vec<Place>,
    /// Leave this code out; may be repeated
    #[arg(long, value_name = "PLACE", help_heading = WHAT)]
    exclude: Vec<Place>,
    /// Start tracing whenever execution gets here
    #[arg(long, value_name = "PLACE", help_heading = WHAT)]
    start_at: Option<Place>,
    /// Stop tracing here, and keep the trace that leads up to it
    #[arg(long, value_name = "PLACE", help_heading = WHAT)]
    stop_at: Option<Place>,
    /// The Security state to trace
    #[arg(long, value_name = "STATE", default_value = "non-secure", help_heading = WHAT)]
    security: State,
    /// Trace one virtual machine
    #[arg(long, help_heading = WHAT)]
    vmid: Option<u32>,

    /// Count cycles, and report them once THRESHOLD have passed [default: 256]
    #[arg(long, value_name = "THRESHOLD", require_equals = true, help_heading = DETAIL)]
    cycles: Option<Option<u32>>,
    /// on, off, or the cycles between timestamps [default: on, where they exist]
    #[arg(long, value_name = "RATE", require_equals = true, num_args = 0..=1,
        default_missing_value = "on", value_parser = rate, help_heading = DETAIL)]
    timestamps: Option<(bool, Option<u32>)>,
    /// Trace the running thread's ID: on or off [default: on, where it exists]
    #[arg(long, value_name = "SWITCH", require_equals = true, num_args = 0..=1,
        default_missing_value = "on", value_parser = clap::builder::BoolishValueParser::new(),
        hide_possible_values = true, help_heading = DETAIL)]
    context_id: Option<bool>,
    /// Bytes of trace between synchronization points [default: 4096]
    #[arg(long, value_name = "BYTES", value_parser = size::<u32>, help_heading = DETAIL)]
    sync_period: Option<u32>,
    /// Trace the target of every taken branch
    #[arg(long, help_heading = DETAIL)]
    branch_broadcast: bool,
    /// Trace the target of every return
    #[arg(long, help_heading = DETAIL)]
    no_return_stack: bool,

    /// The sink to write to, as --list names it
    #[arg(long, value_name = "NAME", help_heading = BUFFER)]
    sink: Option<String>,
    /// The size of the trace buffer, as in 64M
    #[arg(long, value_name = "BYTES", value_parser = size::<u64>, help_heading = BUFFER)]
    buffer_size: Option<u64>,
    /// Keep only the latest buffer of trace, at the end and at each SIGUSR2
    #[arg(long, help_heading = BUFFER)]
    snapshot: bool,
    /// Trace short windows, for AutoFDO. Presets 1 to 9 go from dense to sparse
    #[arg(long, value_name = "PRESET", require_equals = true, help_heading = BUFFER)]
    autofdo: Option<Option<u8>>,
    /// Where to keep copies of the traced code [default: ~/.debug]
    #[arg(long, value_name = "FOLDER", help_heading = BUFFER)]
    buildid_dir: Option<PathBuf>,

    /// How to reach the hardware
    #[arg(long, default_value = "perf", conflicts_with = "emulate", help_heading = HOW)]
    backend: Hardware,
    /// The perf program
    #[arg(long, value_name = "PROGRAM", default_value = "perf", conflicts_with = "emulate", help_heading = HOW)]
    perf: PathBuf,
    /// The folder that holds the machine's sys, dev and proc
    #[arg(long, value_name = "FOLDER", default_value = "/", conflicts_with = "emulate", help_heading = HOW)]
    root: PathBuf,
    /// Run an Arm Linux program under QEMU, and write the trace that a core would
    #[arg(long, value_name = "UNIT", require_equals = true, num_args = 0..=1,
        default_missing_value = "etm4", help_heading = HOW)]
    emulate: Option<Unit>,
    /// The folder that holds the emulated program's loader and libraries
    #[arg(long, value_name = "FOLDER", requires = "emulate", help_heading = HOW)]
    sysroot: Option<PathBuf>,
    /// The QEMU program [default: qemu-aarch64 or qemu-arm]
    #[arg(long, value_name = "PROGRAM", requires = "emulate", help_heading = HOW)]
    qemu: Option<PathBuf>,
}

const WHAT: &str = "What to trace";
const DETAIL: &str = "Detail";
const BUFFER: &str = "What to keep";
const HOW: &str = "Back end";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Hardware {
    Perf,
    Sysfs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Unit {
    Etm4,
    Ete,
}

#[derive(Clone, Copy, ValueEnum)]
enum State {
    NonSecure,
    Secure,
    Both,
}

fn rate(text: &str) -> Result<(bool, Option<u32>), &'static str> {
    match text {
        "on" | "off" => Ok((text == "on", None)),
        _ => Ok((true, Some(text.parse().map_err(|_| "expected on, off or a number of cycles")?))),
    }
}

fn size<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit =
        ["", "K", "M", "G"].iter().position(|it| it.eq_ignore_ascii_case(&text[digits.len()..]));
    let bytes =
        digits.parse::<u64>().ok().zip(unit).and_then(|(n, unit)| n.checked_mul(1 << (10 * unit)));
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("expected a size, as in 4096, 64K or 16M")
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<(), Failure> {
    let mut print = |lines: Vec<String>| {
        Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?)
    };
    if args.list {
        return print(record::list(&args.root)?);
    }
    let default = if args.backend == Hardware::Sysfs { "snapshot" } else { "perf.data" };
    let (output, dry_run) = (args.output.clone().unwrap_or(default.into()), args.dry_run);
    let (wishes, backend) = args.into_wishes();
    let recorder = record::prepare(&wishes, &backend)?;
    recorder.notes().iter().for_each(text::warn);
    if dry_run {
        return print(recorder.describe(&output)?);
    }
    let outcome = recorder.record(&output)?;
    #[cfg(unix)]
    crate::signals::announce();
    outcome.warnings.iter().for_each(text::warn);
    let verdict = summarize(&output, wishes.buildid_dir);
    if outcome.exit_code == 0 {
        return verdict;
    }
    verdict.unwrap_or_else(text::warn);
    Err(Failure::Command(outcome.exit_code))
}

/// Gives the size and the loss on standard error, since standard output is the command's.
fn summarize(output: &Path, buildid_dir: Option<PathBuf>) -> Result<(), Failure> {
    let input = Input::of(output, buildid_dir.filter(|folder| folder.is_dir()));
    let capture = input.open()?;
    let check = Check::run(&capture, &input.decode_options())?;
    text::warn(format!(
        "{}: {} in {} of trace; {}",
        output.display(),
        counted(check.totals.instructions, "instruction"),
        counted(check.trace_bytes, "byte"),
        if check.gaps.is_empty() { "it has no gaps" } else { "`cstrace check` explains its gaps" },
    ));
    let empty = (check.totals.instructions == 0).then_some(Empty::NoExecution);
    verdict::give_for_copy(&capture, &check.gaps, empty)
}

impl Args {
    fn into_wishes(self) -> (Wishes, Backend) {
        let Self { root, sysroot, qemu, .. } = self;
        let backend = match (self.emulate, self.backend) {
            (Some(unit), _) => {
                Backend::Emulator(Emulator { ete: unit == Unit::Ete, sysroot, qemu })
            }
            (None, Hardware::Perf) => Backend::Perf { root, program: self.perf },
            (None, Hardware::Sysfs) => Backend::Sysfs { root },
        };
        let wishes = Wishes {
            command: self.command,
            pid: self.pid,
            all: self.all,
            cpus: self.cpu,
            user: self.user,
            kernel: self.kernel,
            only: self.only,
            exclude: self.exclude,
            start_at: self.start_at,
            stop_at: self.stop_at,
            cycle_threshold: self.cycles.map(|it| it.unwrap_or(Wishes::DEFAULT_CYCLE_THRESHOLD)),
            timestamps: self.timestamps.map(|(on, _)| on),
            timestamp_period: self.timestamps.and_then(|(_, period)| period),
            context_id: self.context_id,
            sync_period: self.sync_period,
            branch_broadcast: self.branch_broadcast,
            no_return_stack: self.no_return_stack,
            security: match self.security {
                State::NonSecure => Security::NonSecure,
                State::Secure => Security::Secure,
                State::Both => Security::Both,
            },
            vmid: self.vmid,
            sink: self.sink,
            buffer_size: self.buffer_size,
            snapshot: self.snapshot,
            strobe: self.autofdo.map(|preset| Strobe(preset.unwrap_or(0))),
            buildid_dir: self.buildid_dir,
        };
        (wishes, backend)
    }
}
