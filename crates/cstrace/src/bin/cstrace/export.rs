//! `cstrace export`

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::PathBuf;

use cstrace::analysis::counts::{BinaryId, Counted, Counts};
use cstrace::analysis::export::lcov::Coverage;
use cstrace::analysis::export::{self, Profile, SymbolsById};
use cstrace::analysis::samples::Itrace;
use cstrace::analysis::stacks::{self, Pruning, Scope, Timeline};
use cstrace::analysis::symbols::Symbolizer;
use cstrace::capture::FileId;
use cstrace::output::Inputs;
use cstrace::profiles::Vmlinux;
use cstrace::{Capture, Error};

use crate::filters::Filters;
use crate::input::Input;
use crate::{Failure, output, report, text, verdict};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A folder with a profile for each binary, for create_llvm_prof and create_gcov
    Autofdo,
    /// The same for llvm-profgen
    Llvm,
    /// The same for perf2bolt
    Bolt,
    /// A perf.data file of samples, as from `perf inject --itrace --strip`
    Perf,
    /// A timeline of calls, for ui.perfetto.dev
    Perfetto,
    /// Folded stacks, for FlameGraph, inferno and speedscope
    Folded,
    /// Line, function and branch coverage, for genhtml
    Lcov,
    /// A folder with ranges.parquet and edges.parquet
    #[cfg(feature = "parquet")]
    Parquet,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// The file or folder to write; - is standard output, for a file of text
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    input: Input,
    /// More captures to add up, with binaries matched by build ID
    #[arg(value_name = "MORE")]
    more: Vec<PathBuf>,
    /// For --to perf, the samples to make, as in `script` [default: i100000il]
    #[arg(long, value_name = "LETTERS")]
    itrace: Option<Itrace>,
    /// For --to perfetto, leave out calls shorter than this [default: what keeps 500,000]
    #[arg(long, value_name = "N")]
    min_duration: Option<u64>,
    /// For --to perfetto, measure in instructions, even if the trace has time or cycles
    #[arg(long)]
    by_instructions: bool,
    /// Fail, and write nothing, if anything was lost
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: &Args, stdout: &mut dyn Write) -> Result<(), Failure> {
    if args.itrace.is_some() && args.to != Format::Perf {
        return Err(Failure::Usage(
            "--itrace is for --to perf: the other formats are exact".into(),
        ));
    }
    if (args.min_duration.is_some() || args.by_instructions) && args.to != Format::Perfetto {
        return Err(Failure::Usage(
            "--min-duration and --by-instructions are for --to perfetto".into(),
        ));
    }
    match args.to {
        Format::Autofdo => profiles(args, Profile::AutoFdo),
        Format::Llvm => profiles(args, Profile::Llvm),
        Format::Bolt => profiles(args, Profile::Bolt),
        Format::Perf => perf(args),
        Format::Perfetto => perfetto(args),
        Format::Folded => folded(args, stdout),
        Format::Lcov => lcov(args, stdout),
        #[cfg(feature = "parquet")]
        Format::Parquet => parquet(args),
    }
}

impl Args {
    /// Refuses more captures, for a format that follows one execution.
    fn only_one_capture(&self) -> Result<(), Failure> {
        match self.more.is_empty() {
            true => Ok(()),
            false => Err(Failure::Usage("this format takes one capture".into())),
        }
    }
}

/// The sum of all the captures.
#[derive(Default)]
struct Sum {
    counts: Counts,
    inputs: Inputs,
    /// The captures that brought a new binary, with their files for those.
    holders: Vec<(Capture, BTreeMap<BinaryId, FileId>)>,
}

impl Sum {
    /// Without `for_symbols`, no capture stays open.
    fn of(args: &Args, for_symbols: bool) -> Result<Self, Failure> {
        let (mut sum, open) = (Self::default(), args.input.open_options()?);
        let (options, filter) = (args.input.decode_options(), args.filters.filter());
        let paths = [args.input.path()].into_iter().chain(args.more.iter().map(PathBuf::as_path));
        let mut vmlinux = Vmlinux::new(open.vmlinux.as_deref().filter(|_| !for_symbols));
        for path in paths {
            let capture = args.input.open_at(path, &open)?;
            let mut counted = Counted::run(&capture, &options, &filter)?;
            vmlinux.relink(&mut counted, &capture, &mut sum.inputs)?;
            let Counted { counts, mut files, losses } = counted;
            let empty = counts.binaries().is_empty().then(|| args.filters.why_empty());
            // Among many captures, one that is empty or lossy is named, and the rest still count.
            let is_many = !args.more.is_empty();
            sum.inputs.add_capture(&capture);
            match verdict::give(&capture, &losses, empty, args.strict || is_many) {
                Err(failure) if is_many && !args.strict => text::warn(failure),
                verdict => verdict?,
            }
            if losses.iter().any(|loss| loss.discredits) {
                text::warn(format!("{} is left out", path.display()));
                continue;
            }
            files.retain(|id, _| for_symbols && !sum.counts.binaries().contains_key(id));
            sum.counts.merge(counts);
            sum.holders.extend((!files.is_empty()).then_some((capture, files)));
        }
        if sum.counts.binaries().is_empty() {
            return Err(Error::new(
                &args.output,
                "was not written: every capture is empty or left out",
            )
            .into());
        }
        Ok(sum)
    }

    fn verify_images(&self) -> Result<(), Error> {
        self.holders.iter().try_for_each(|(capture, _)| capture.verify_images())
    }

    fn with_symbols<T>(&self, make: impl FnOnce(&SymbolsById<'_, '_>, &Inputs) -> T) -> T {
        let symbolizers: Vec<_> =
            self.holders.iter().map(|(capture, _)| Symbolizer::new(capture)).collect();
        let (mut symbols, mut inputs) = (SymbolsById::new(), self.inputs.clone());
        for ((capture, files), symbolizer) in self.holders.iter().zip(&symbolizers) {
            for (id, &file) in files {
                symbols.insert(id, symbolizer.file(file));
                // A debug file is known as an input once it has been found.
                capture.image(file).debug_bytes();
            }
            inputs.add_capture(capture);
        }
        make(&symbols, &inputs)
    }
}

fn profiles(args: &Args, format: Profile) -> Result<(), Failure> {
    output::refuse_stdout(&args.output, "a folder")?;
    let Sum { counts, inputs, .. } = Sum::of(args, false)?;
    output::watch_signals();
    let written = cstrace::profiles::write(&counts, format, &args.output, &inputs)?;
    written.into_iter().filter_map(|file| file.warning).for_each(text::warn);
    Ok(())
}

fn lcov(args: &Args, stdout: &mut dyn Write) -> Result<(), Failure> {
    let sum = Sum::of(args, true)?;
    sum.with_symbols(|symbols, inputs| {
        let coverage = Coverage::new(&sum.counts, symbols);
        sum.verify_images()?;
        if coverage.is_empty() {
            let why = "none of the code that ran has a line table. Build it with -g, and supply the ELF file with --symfs or --elf";
            return Err(Error::new(args.input.path(), why).into());
        }
        output::write(&args.output, inputs, stdout, |out| Ok(coverage.write(out)?))
    })
}

#[cfg(feature = "parquet")]
fn parquet(args: &Args) -> Result<(), Failure> {
    use export::parquet::{edges, ranges};

    output::refuse_stdout(&args.output, "a folder")?;
    let sum = Sum::of(args, true)?;
    let folder = output::folder(&args.output)?;
    sum.with_symbols(|symbols, inputs| {
        let path = |name| args.output.join(name);
        let files = [
            output::prepare(&path("ranges.parquet"), inputs, |out| {
                Ok(ranges(&sum.counts, symbols, out)?)
            })?,
            output::prepare(&path("edges.parquet"), inputs, |out| {
                Ok(edges(&sum.counts, symbols, out)?)
            })?,
        ];
        sum.verify_images()?;
        Ok(folder.publish(files)?)
    })
}

fn perf(args: &Args) -> Result<(), Failure> {
    args.only_one_capture()?;
    output::refuse_stdout(&args.output, "a file")?;
    let usual = || "i100000il".parse().map_err(Failure::Usage);
    let itrace = args.itrace.clone().map_or_else(usual, Ok)?;
    let mut open = args.input.open_options()?;
    open.trust_timestamps |= itrace.trust_timestamps;
    let capture = args.input.open_with(open)?;
    let file = output::prepare(&args.output, &Inputs::of(&capture), |out| {
        // The header is written last.
        if out.stream_position().is_err() {
            return Err(Error::new(&args.output, "is not a file, which this format needs").into());
        }
        // As perf does, since the file tells where the kernel and every program were loaded.
        out.keep_private()?;
        let (options, filter) = (args.input.decode_options(), args.filters.filter());
        let written = export::perf::write::<Failure>(&capture, &options, &filter, &itrace, out)?;
        // Decoding is what finds the code.
        Inputs::of(&capture).spare(&args.output)?;
        let empty = (!written.has_execution).then(|| args.filters.why_empty());
        verdict::give(&capture, &written.losses, empty, args.strict)?;
        match written.samples {
            0 => Err(Error::new(capture.path(), "no samples: less was decoded than one period. Give a shorter one, as in --itrace=i100il").into()),
            _ => Ok(()),
        }
    })?;
    Ok(file.publish()?)
}

fn perfetto(args: &Args) -> Result<(), Failure> {
    /// Perfetto's viewer opens this many slices in a few seconds.
    const MOST_CALLS: u64 = 500_000;

    args.only_one_capture()?;
    output::refuse_stdout(&args.output, "a file")?;
    let capture = args.input.open()?;
    let scope = Scope::new(&capture, args.input.decode_options(), args.filters.filter());
    let timeline = Timeline::new(scope, args.by_instructions)?;
    let empty = (timeline.total().instructions == 0).then(|| args.filters.why_empty());
    verdict::give(&capture, timeline.losses(), empty, args.strict)?;
    let shortest = args.min_duration.unwrap_or_else(|| timeline.shortest_to_leave(MOST_CALLS));
    let (pruning, axis) = (Pruning { shortest, ..Pruning::default() }, timeline.axis());
    if axis != stacks::Axis::Nanoseconds && !args.by_instructions {
        text::warn(format!(
            "the trace gives too little real time, so 1 ns stands for 1 {}",
            axis.unit()
        ));
    }
    let file = output::prepare(&args.output, &Inputs::of(&capture), |out| {
        let replayed = stacks::write_perfetto::<Failure>(&timeline, &pruning, out)?;
        for omission in replayed.omissions(&pruning, axis) {
            text::warn(format!("{omission}; --min-duration and the filters choose what stays"));
        }
        Ok(capture.verify_images()?)
    })?;
    Ok(file.publish()?)
}

fn folded(args: &Args, stdout: &mut dyn Write) -> Result<(), Failure> {
    args.only_one_capture()?;
    let capture = args.input.open()?;
    let scope = Scope::new(&capture, args.input.decode_options(), args.filters.filter());
    let profile = cstrace::analysis::report::profile(&scope)?;
    let empty = (profile.total.instructions == 0).then(|| args.filters.why_empty());
    verdict::give(&capture, &profile.losses, empty, args.strict)?;
    report::warn_of_cut(&profile);
    output::write(&args.output, &Inputs::of(&capture), stdout, |out| {
        Ok(stacks::write_folded(&profile, out)?)
    })
}
