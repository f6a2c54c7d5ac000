//! `flow doctor --project`.

use super::Exit;
use super::doctor::row;
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::terminal::signals::Signals;
use crate::frontend::terminal::{self, run_display::RunDisplay};
use crate::service::start::project_trial::{Step, Trial};
use crate::view;

pub async fn main(prints_json: bool) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(prints_json)?;
    let mut signals = Signals::new()?;
    let trial = match service.try_project(signals.any()).await {
        Ok(Some(trial)) => trial,
        Ok(None) => return Ok(Exit::Interrupted),
        Err(error) => return display.show_refusal(error),
    };
    if prints_json {
        terminal::out_json(&trial);
    } else {
        print(&trial);
    }
    Ok(match trial.problem {
        Some(_) => Exit::Failed,
        None => Exit::Success,
    })
}

fn print(trial: &Trial) {
    for notice in &trial.notices {
        terminal::note(notice);
    }
    terminal::out(view::table(&rows(trial)));
    if !trial.unignored.is_empty() {
        terminal::out(format!(
            "\nThe setup or the check changed files that git does not ignore ({}).\n\
             They would end up in agents' commits, so first add them to .gitignore, or commit them.",
            text::printable(&text::list(&trial.unignored, 5))
        ));
    }
    let Some(problem) = &trial.problem else {
        if trial.unignored.is_empty() {
            terminal::out("\nThe project is ready for agents.");
        }
        return;
    };
    for paragraph in [&problem.output, &problem.message] {
        if !paragraph.is_empty() {
            terminal::out(format!("\n{}", text::printable(paragraph)));
        }
    }
    terminal::out(format!("Likely fix: {}.", text::printable(&problem.fix)));
}

/// One row for each step that was reached.
fn rows(trial: &Trial) -> Vec<Vec<String>> {
    let failed_step = trial.problem.as_ref().map(|problem| problem.step);
    let row_of = |step, name, command: Option<&str>| {
        let lines: Vec<_> = command.unwrap_or("none").lines().collect();
        let command = text::headline(&lines.join("; "), 200);
        row(name, failed_step != Some(step), command)
    };
    let mut rows = vec![row_of(Step::Setup, "setup", trial.setup.as_deref())];
    if failed_step != Some(Step::Setup) {
        rows.push(row_of(Step::Check, "check", trial.check.as_deref()));
    }
    rows
}
