//! `flow validate`.

use super::{Exit, locate};
use crate::compile::{Bindings, compile};
use crate::error::Result;
use crate::machine::Home;
use crate::workflow::source::{Files, short_name};
use crate::{text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files, or names in workflows/ or .flow/workflows/ [default: flow.yaml]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Print the diagnostics as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let home = Home::locate().ok();
    let written: Vec<_> =
        if args.files.is_empty() { vec![None] } else { args.files.iter().map(|file| Some(&**file)).collect() };
    let mut all = Vec::new();
    for written in written {
        let path = match locate::workflow(written) {
            Ok(path) => path,
            Err(_) if args.json || args.files.len() > 1 => written.unwrap_or("flow.yaml").into(),
            Err(error) => return Err(error),
        };
        let (plan, diagnostics) =
            compile(&path, home.as_ref().and_then(Home::config), Bindings::default(), &mut Files::default());
        if !args.json {
            ui::diagnostics::show(&diagnostics);
            let name = text::printable(&short_name(&path)).into_owned();
            match plan {
                Some(plan) => {
                    _ = ui::out(format!("{name} is valid: {}", text::count(plan.graph.walk().len(), "phase")))
                }
                None => {
                    ui::say(format!("{name} has {}", text::count(ui::diagnostics::errors_in(&diagnostics), "error")))
                }
            }
        }
        all.extend(diagnostics);
    }
    if args.json {
        ui::out_json(&ui::diagnostics::to_json(&all));
    }
    Ok(if ui::diagnostics::errors_in(&all) == 0 { Exit::Success } else { Exit::Usage })
}
