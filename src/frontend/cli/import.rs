//! `flow import`.

use std::path::{Path, PathBuf};

use super::Exit;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::create_file;
use crate::base::paths::short_name;
use crate::frontend::{current_project, terminal};
use crate::language::compile::{Bindings, compile, read};
use crate::language::import;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::files::Files;

#[derive(clap::Args)]
pub struct Args {
    /// An oompa config, a chorus template or a gsd-2 step workflow
    file: PathBuf,
    /// Write the workflow to this file, which must not exist [default: standard output]
    #[arg(long, short, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub fn main(args: &Args) -> Result<Exit> {
    let Some(workflow) = convert(&args.file, &current_project()?.root) else {
        return Ok(Exit::Usage);
    };
    // A workflow that is only printed still needs a path, to be checked below.
    let path = args.output.as_deref();
    let path = path.unwrap_or(Path::new("imported.yaml"));
    let absolute = std::path::absolute(path).on("find", path)?;
    let path: PathBuf = absolute.components().collect();
    if args.output.is_some() {
        write_new_file(&path, &workflow)?;
    } else {
        terminal::out(workflow.trim_end());
    }
    // The other tool may allow what flow does not.
    let mut files = Files::from_copy([(path.clone(), workflow)].into());
    let (plan, diagnostics) = compile(&path, None, Bindings::default(), &mut files);
    terminal::diagnostics::show(&diagnostics);
    if plan.is_none() {
        terminal::say("The workflow needs the above mended before it will run.");
        return Ok(Exit::Failed);
    }
    Ok(Exit::Success)
}

/// Gives the text of the workflow, and shows the diagnostics. Gives None if the file has errors.
fn convert(file: &Path, project: &Path) -> Option<String> {
    let mut diagnostics = Diagnostics::default();
    let source = read(file, &mut Files::default(), &mut diagnostics);
    let workflow = source.and_then(|source| import::convert(&source, project, &mut diagnostics));
    let has_errors = diagnostics.has_errors();
    terminal::diagnostics::show(&diagnostics.into_sorted());
    workflow.filter(|_| !has_errors)
}

fn write_new_file(path: &Path, text: &str) -> Result<()> {
    let name = short_name(path);
    if !create_file(path, text.as_bytes()).on("write", path)? {
        return Err(Error::usage(format!("{name} is already there"))
            .help("flow overwrites nothing: name another file"));
    }
    terminal::say(format!("Wrote {name}."));
    Ok(())
}
