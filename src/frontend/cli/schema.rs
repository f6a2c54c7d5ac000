//! `flow schema`.

use super::Exit;
use crate::frontend::terminal;
use crate::language::workflow::actions;
use crate::loading::schema;
use crate::model::task;

#[derive(clap::Args)]
pub struct Args {
    /// The kind of file
    #[arg(default_value = "workflow")]
    kind: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Workflow,
    Project,
    Task,
    Config,
    Test,
    Mock,
    Eval,
}

pub fn main(args: &Args) -> Exit {
    terminal::out_json(&match args.kind {
        Kind::Workflow => actions::schema_for_editors(),
        Kind::Project => schema::of::<crate::language::workflow::project::ProjectFile>(),
        Kind::Task => task::schema(),
        Kind::Config => schema::of::<crate::language::workflow::config::Config>(),
        Kind::Test => schema::of::<crate::service::testing::Suite>(),
        Kind::Mock => schema::of::<crate::exec::MockScript>(),
        Kind::Eval => schema::of::<crate::service::eval::TaskFile>(),
    });
    Exit::Success
}
