//! The `cstrace` command. Each subcommand has a file of its own.

mod calls;
mod check;
mod demo;
mod export;
mod failure;
mod filters;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
mod heap;
mod help;
mod info;
mod input;
mod lister;
mod output;
mod pack;
mod packets;
mod raw;
mod record;
mod report;
mod script;
#[cfg(unix)]
#[allow(unsafe_code)]
mod signals;
mod text;
mod verdict;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use failure::Failure;

/// Decodes Arm CoreSight trace, exactly and fast.
#[derive(Parser)]
#[command(name = "cstrace", version)]
enum Command {
    /// Write a small built-in capture and show it decoded
    Demo(demo::Args),
    /// Record trace, on Arm hardware or under QEMU
    Record(Box<record::Args>),
    /// Show a capture's sources, buffers and images, without decoding
    Info(info::Args),
    /// Decode everything, and give totals and every loss by cause
    Check(check::Args),
    /// Print branches or instructions, as `perf script` does
    Script(script::Args),
    /// Write profiles for compilers and BOLT, coverage, or files for other tools
    Export(export::Args),
    /// Print the tree of calls, with durations
    Calls(calls::Args),
    /// Show the hot functions, lines and branches, as text or as a page
    Report(report::Args),
    /// List frames and packets
    Packets(packets::Args),
    /// Put a capture and the code that it needs in one file, to decode on another machine
    Pack(pack::Args),
    /// List a snapshot with the flags and text of OpenCSD's trc_pkt_lister
    #[command(disable_help_flag = true)]
    Lister(lister::Args),
    /// Print a shell's completions for cstrace
    Completions(help::CompletionsArgs),
    /// Write the manual pages
    Man(help::ManArgs),
}

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::tune();
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let command = match Path::new(&program).file_stem() {
        Some(name) if name == "trc_pkt_lister" => {
            Command::Lister(lister::Args { flags: words.collect() })
        }
        _ => Command::parse(),
    };
    #[cfg(unix)]
    {
        signals::survive_size_limit();
        // A recorder passes signals on to its program.
        if !matches!(command, Command::Record(_)) {
            signals::announce();
        }
    }
    let out = &mut BufWriter::with_capacity(1 << 16, io::stdout());
    let result = match command {
        Command::Demo(args) => demo::run(&args, out),
        Command::Record(args) => record::run(*args, out),
        Command::Info(args) => info::run(&args, out),
        Command::Check(args) => check::run(&args, out),
        Command::Script(args) => script::run(&args, out),
        Command::Export(args) => export::run(&args, out),
        Command::Calls(args) => calls::run(&args, out),
        Command::Report(args) => report::run(&args, out),
        Command::Packets(args) => packets::run(&args, out),
        Command::Pack(args) => pack::run(&args, out),
        Command::Lister(args) => lister::run(args, out),
        Command::Completions(args) => help::completions(&args, out),
        Command::Man(args) => help::man(&args),
    };
    let flushed = out.flush().map_err(Failure::from);
    result.and(flushed).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
