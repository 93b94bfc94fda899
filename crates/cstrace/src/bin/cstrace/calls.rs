//! `cstrace calls`

use std::collections::HashMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;

use cstrace::Error;
use cstrace::analysis::printable;
use cstrace::analysis::stacks::{Axis, Call, Mark, Pruning, Scope, Subject, Timeline};

use crate::filters::Filters;
use crate::input::Input;
use crate::text::{self, grouped};
use crate::{Failure, verdict};

/// Indenting a deep recursion any further would make the output grow with its square.
const MOST_INDENTS: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Show only this many levels
    #[arg(long, value_name = "N")]
    depth: Option<NonZeroUsize>,
    /// Show only the calls of this function, and what they call
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Leave out calls shorter than this, in the unit of the first column
    #[arg(long, value_name = "N", default_value_t = 0)]
    min_duration: u64,
    /// Measure in instructions, even if the trace has time or cycles
    #[arg(long)]
    by_instructions: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: &Args, out: &mut (dyn Write + Send)) -> Result<(), Failure> {
    let capture = args.input.open()?;
    let scope = Scope::new(&capture, args.input.decode_options(), args.filters.filter());
    let timeline = Timeline::new(scope, args.by_instructions)?;
    cstrace::verdict::refuse_wrong_code(&capture, timeline.losses())?;
    let pruning = Pruning {
        shortest: args.min_duration,
        depth: args.depth.map(usize::from),
        functions: args.function.clone(),
    };
    let mut printer = Printer { timeline: &timeline, out, track: None, names: HashMap::new() };
    let replayed = timeline.replay(&pruning, |mark| printer.mark(mark).map_err(Failure::from))?;
    printer.out.flush()?;
    replayed.omissions(&pruning, timeline.axis()).for_each(text::warn);
    let empty = (timeline.total().instructions == 0).then(|| args.filters.why_empty());
    verdict::give(&capture, timeline.losses(), empty, false)?;
    match replayed.given {
        0 => Err(Error::new(capture.path(), "no call passes --function and --min-duration").into()),
        _ => Ok(()),
    }
}

struct Printer<'t, 'a, W> {
    timeline: &'t Timeline<'a>,
    out: W,
    track: Option<usize>,
    names: HashMap<Subject, String>,
}

impl<W: Write> Printer<'_, '_, W> {
    fn mark(&mut self, mark: Mark) -> io::Result<()> {
        match mark {
            Mark::Begin(call) => {
                let after = if call.began_earlier { " { began earlier" } else { " {" };
                self.line(call, ["", ""], "", after)
            }
            Mark::End { call, is_leaf, end, cost } => {
                let cells = [end - call.start, cost.instructions].map(grouped);
                self.line(call, [&cells[0], &cells[1]], if is_leaf { "" } else { "} " }, "")
            }
        }
    }

    fn line(&mut self, call: Call, cells: [&str; 2], before: &str, after: &str) -> io::Result<()> {
        let scope = self.timeline.scope();
        if self.track.is_none() {
            self.cells([&format!("{}s", self.timeline.axis().unit()), "instructions"])?;
            writeln!(self.out, "function")?;
        }
        if self.track.replace(call.track) != Some(call.track) {
            let name = self.timeline.tracks()[call.track].name(scope.capture());
            writeln!(self.out, "-- {}", printable(&name))?;
        }
        self.cells(cells)?;
        let name = (self.names.entry(call.subject))
            .or_insert_with(|| printable(&call.subject.name(&scope.routines)).into_owned());
        write!(self.out, "{:1$}", "", 2 * call.depth.min(MOST_INDENTS))?;
        if call.depth > MOST_INDENTS {
            write!(self.out, "({}) ", call.depth)?;
        }
        writeln!(self.out, "{before}{name}{after}")
    }

    fn cells(&mut self, [duration, instructions]: [&str; 2]) -> io::Result<()> {
        if self.timeline.axis() != Axis::Instructions {
            write!(self.out, "{duration:>15}")?;
        }
        write!(self.out, "{instructions:>15}  ")
    }
}
