//! `flow completions`.

use clap::CommandFactory;

use super::{Cli, Exit};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print a script for
    shell: clap_complete::Shell,
}

pub fn main(args: &Args) -> Exit {
    // The generator would offer flow's hidden commands too.
    let shown = Cli::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned()
        .collect::<Vec<_>>();
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut clap::Command::new("flow")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(shown),
        "flow",
        &mut script,
    );
    ui::out(String::from_utf8_lossy(&script).trim_end());
    Exit::Success
}
