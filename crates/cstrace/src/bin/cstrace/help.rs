//! `cstrace man` and `cstrace completions`, which are made from the definitions of the commands.

use std::io::Write;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_mangen::Man;
use cstrace::output::Inputs;

use crate::{Command, Failure, output};

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to write them, such as ~/.local/share/man/man1
    folder: PathBuf,
}

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that is to read them
    shell: clap_complete::Shell,
}

pub fn man(args: &ManArgs) -> Result<(), Failure> {
    let folder = output::folder(&args.folder)?;
    // The lister parses its own flags, so clap does not know them.
    let mut main = Command::command()
        .disable_help_subcommand(true)
        .mut_subcommand("lister", |lister| lister.after_help(cstrace_opencsd::lister::HELP));
    main.build();
    let write = |command: &clap::Command| {
        let page = Man::new(command.clone()).source(concat!("cstrace ", env!("CARGO_PKG_VERSION")));
        let path = args.folder.join(page.get_filename());
        output::prepare(&path, &Inputs::default(), |file| Ok(page.render(file)?))
    };
    let pages = main.get_subcommands().chain([&main]).map(write);
    Ok(folder.publish(pages.collect::<Result<Vec<_>, _>>()?)?)
}

pub fn completions(args: &CompletionsArgs, out: &mut dyn Write) -> Result<(), Failure> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "cstrace", &mut script);
    Ok(out.write_all(&script)?)
}
