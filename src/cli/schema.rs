//! `flow schema`.

use super::Exit;
use crate::ui;
use crate::workflow::{schema, task};

#[derive(clap::Args)]
pub struct Args {
    /// The kind of file
    #[arg(default_value = "workflow")]
    kind: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Workflow,
    Task,
    Config,
    Test,
    Mock,
}

pub fn main(args: &Args) -> Exit {
    ui::out_json(&match args.kind {
        Kind::Workflow => schema::for_editors(),
        Kind::Task => task::schema(),
        Kind::Config => schema::of::<crate::workflow::config::Config>(),
        Kind::Test => schema::of::<crate::testing::Suite>(),
        Kind::Mock => schema::of::<crate::runner::MockScript>(),
    });
    Exit::Success
}
