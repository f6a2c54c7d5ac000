//! `flow completions`.

use clap::CommandFactory;

use super::{Cli, Exit};
use crate::frontend::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print a script for
    shell: clap_complete::Shell,
}

pub fn main(args: &Args) -> Exit {
    // The generator would offer hidden commands too, so it is given a copy of the command line
    // without them.
    let whole = Cli::command();
    let commands = whole.get_subcommands();
    let mut visible = clap::Command::new("flow")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(commands.filter(|command| !command.is_hide_set()).cloned());
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut visible, "flow", &mut script);
    terminal::out(String::from_utf8_lossy(&script).trim_end());
    Exit::Success
}
