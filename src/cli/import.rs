//! `flow import`.

use std::path::PathBuf;

use super::{Exit, locate};
use crate::compile::{Bindings, compile, read};
use crate::error::{Error, OnPath, Result};
use crate::machine::create_file;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::files::Files;
use crate::workflow::paths::short_name;
use crate::{import, ui};

#[derive(clap::Args)]
pub struct Args {
    /// An oompa config, a chorus template or a gsd-2 step workflow
    file: PathBuf,
    /// Write the workflow to this file, which must not exist [default: standard output]
    #[arg(long, short, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub fn main(args: &Args) -> Result<Exit> {
    let (mut diagnostics, project) = (Diagnostics::default(), locate::project()?);
    let source = read(&args.file, &mut Files::default(), &mut diagnostics);
    let workflow = source.and_then(|source| import::convert(&source, &project, &mut diagnostics));
    let workflow = workflow.filter(|_| !diagnostics.has_errors());
    ui::diagnostics::show(&diagnostics.into_sorted());
    let Some(workflow) = workflow else {
        return Ok(Exit::Usage);
    };
    let path = args
        .output
        .clone()
        .unwrap_or_else(|| "imported.yaml".into());
    let path = std::path::absolute(&path)
        .on("find", &path)?
        .components()
        .collect::<PathBuf>();
    match &args.output {
        None => _ = ui::out(workflow.trim_end()),
        Some(_) if create_file(&path, workflow.as_bytes()).on("write", &path)? => {
            ui::say(format!("Wrote {}.", short_name(&path)))
        }
        Some(_) => {
            return Err(
                Error::usage(format!("{} is already there", short_name(&path)))
                    .help("flow overwrites nothing: name another file"),
            );
        }
    }
    // What the other tool allowed, flow may not.
    let (plan, diagnostics) = compile(
        &path,
        None,
        Bindings::default(),
        &mut Files::from_copy([(path.clone(), workflow)].into()),
    );
    ui::diagnostics::show(&diagnostics);
    if plan.is_none() {
        ui::say("The workflow needs the above mended before it will run.");
        return Ok(Exit::Failed);
    }
    Ok(Exit::Success)
}
