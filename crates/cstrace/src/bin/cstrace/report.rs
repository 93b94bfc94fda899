//! `cstrace report`

use std::io::{self, Write};
use std::path::PathBuf;

use cstrace::analysis::report::{PageOptions, Report, Unit, is_source};
use cstrace::analysis::stacks::{FunctionCost, Profile, Routine, Scope};
use cstrace::analysis::symbols::Line;
use cstrace::output::Inputs;

use crate::filters::Filters;
use crate::input::Input;
use crate::text::{self, counted, grouped};
use crate::{Failure, output, verdict};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    /// What ran in the function itself
    #[value(name = "self")]
    Own,
    /// What ran in it and in what it called
    Total,
    /// How often it was called
    Calls,
    /// Cycles in the function itself
    Cycles,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Write one offline page instead, with a flame graph, source and disassembly
    #[arg(long, value_name = "FILE", conflicts_with_all = ["top", "sort"])]
    html: Option<PathBuf>,
    /// Keep the text of source files out of the page
    #[arg(long, requires = "html")]
    no_source: bool,
    /// Show this many rows of each table
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// The order of functions
    #[arg(long, value_name = "KEY", default_value = "self")]
    sort: Sort,
    /// Fail if anything was lost
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<(), Failure> {
    let capture = args.input.open()?;
    let report =
        Report::run(Scope::new(&capture, args.input.decode_options(), args.filters.filter()))?;
    let empty = (report.profile.total.instructions == 0).then(|| args.filters.why_empty());
    verdict::give(&capture, &report.profile.losses, empty, args.strict)?;
    warn_of_cut(&report.profile);
    let Some(path) = &args.html else {
        write(&report, args, out)?;
        return Ok(capture.verify_images()?);
    };
    let mut inputs = Inputs::of(&capture);
    if is_source(path) {
        inputs.add(path);
    }
    output::write(path, &inputs, out, |out| {
        let written = report.write_page(PageOptions { quotes_source: !args.no_source }, out)?;
        capture.verify_images()?;
        if written.source_files != 0 {
            let files = counted(written.source_files as u64, "source file");
            text::warn(format!("the page quotes {files}; --no-source leaves source out"));
        }
        Ok(())
    })
}

pub fn warn_of_cut(profile: &Profile) {
    if profile.cut.instructions != 0 {
        let cut = counted(profile.cut.instructions, "instruction");
        text::warn(format!(
            "{cut} ran too deep or in too many paths, and count under [callers cut] rather than their callers"
        ));
    }
}

fn write(report: &Report<'_>, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    let Profile { functions, total, .. } = &report.profile;
    write!(out, "{}", counted(total.instructions, report.unit.noun()))?;
    if total.cycles != 0 {
        write!(out, " and {}", counted(total.cycles, "cycle"))?;
    }
    let is_code = |function: &&FunctionCost| matches!(function.routine, Routine::Function { .. });
    writeln!(
        out,
        " in {}\n",
        counted(functions.iter().filter(is_code).count() as u64, "function")
    )?;
    write_functions(report, args, out)?;

    let place = |line: &Line| {
        format!("{}:{}", line.file.rsplit('/').next().unwrap_or_default(), line.number)
    };
    let lines = report.hot_lines(args.top);
    if !lines.is_empty() {
        writeln!(out)?;
        let rows = lines.iter().map(|hot| {
            let function = hot.function.map_or("", |function| &functions[function].name);
            [
                percent(hot.count, total.instructions),
                grouped(hot.count),
                place(&hot.line),
                function.to_owned(),
            ]
        });
        text::table(
            out,
            ["share>", &format!("{}s>", report.unit.noun()), "line", "function"],
            rows,
        )?;
    }
    let branches = report.branches(args.top);
    if !branches.is_empty() {
        writeln!(out)?;
        let rows = branches.into_iter().map(|bias| {
            let line =
                bias.line.as_ref().map(|line| format!(" at {}", place(line))).unwrap_or_default();
            [grouped(bias.runs), percent(bias.taken, bias.runs), bias.place + &line]
        });
        text::table(out, ["runs>", "taken>", "branch"], rows)?;
    }
    Ok(())
}

fn write_functions(report: &Report<'_>, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    let Profile { functions, total, .. } = &report.profile;
    let mut functions: Vec<_> =
        functions.iter().filter(|it| !matches!(it.routine, Routine::Thread(_))).collect();
    functions.sort_by_key(|function| {
        std::cmp::Reverse(match args.sort {
            Sort::Own => function.own.instructions,
            Sort::Total => function.inclusive.instructions,
            Sort::Calls => function.calls,
            Sort::Cycles => function.own.cycles,
        })
    });
    let rows = functions.into_iter().take(args.top).map(|function| {
        let FunctionCost { routine, name, own, inclusive, calls } = function;
        let share = |count| percent(count, total.instructions);
        [
            share(own.instructions),
            grouped(own.instructions),
            share(inclusive.instructions),
            grouped(inclusive.instructions),
            grouped(own.cycles),
            grouped(inclusive.cycles),
            grouped(*calls),
            report.file_name(routine).to_owned(),
            name.clone(),
        ]
    });
    match (report.unit, total.cycles) {
        (Unit::Samples, _) => {
            let rows = rows.map(|[share, own, .., file, name]| [share, own, file, name]);
            text::table(out, ["share>", "samples>", "file", "function"], rows)
        }
        (_, 0) => {
            let rows =
                rows.map(|[a, b, c, d, _, _, calls, file, name]| [a, b, c, d, calls, file, name]);
            text::table(
                out,
                ["self %>", "self>", "total %>", "total>", "calls>", "file", "function"],
                rows,
            )
        }
        _ => {
            let headings = [
                "self %>",
                "self>",
                "total %>",
                "total>",
                "self cycles>",
                "total cycles>",
                "calls>",
                "file",
                "function",
            ];
            text::table(out, headings, rows)
        }
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}
