//! `flow demo`: a whole run on a scratch repository, by default with scripts in place of agents.

use std::path::Path;

use super::{Exit, run};
use crate::base::error::{OnPath, Result};
use crate::base::text;
use crate::frontend::terminal;
use crate::git::{self, Repo};
use crate::service::start::StartRequest;
use crate::view;

/// Gives the name and the text of each of these files in templates/demo/.
macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../templates/demo/", $name)))),*] };
}

const PROJECT: [(&str, &str); 3] = files!["flow.yaml", "duration.sh", "test.sh"];
/// The scripted agents. They are left out when a real agent is used, since it could read the
/// answers in them.
const SCRIPTS: [(&str, &str); 2] = files!["scripted-coder.sh", "scripted-reviewer.sh"];

#[derive(clap::Args)]
pub struct Args {
    /// Use a real agent, such as claude or codex, as coder and reviewer. This costs what its calls
    /// cost
    #[arg(long, value_name = "MODEL")]
    agent: Option<String>,
}

pub async fn main(args: Args) -> Result<Exit> {
    git::version().await?;
    let scratch = tempfile::Builder::new().prefix("flow-demo-").tempdir();
    let mut scratch = scratch.on("make a folder in", &std::env::temp_dir())?;
    let dir = scratch.path().to_owned();
    let mut files = PROJECT.to_vec();
    let mut request = StartRequest::default();
    match &args.agent {
        None => files.extend(SCRIPTS),
        Some(model) => {
            request.agents.push(("coder".to_owned(), model.clone()));
            request.agents.push(("reviewer".to_owned(), model.clone()));
        }
    }
    for (name, text) in files {
        std::fs::write(dir.join(name), text).on("write in", &dir)?;
    }
    Repo::create(&dir, "Add a duration formatter, with a test that fails").await?;
    std::env::set_current_dir(&dir).on("enter", &dir)?;

    introduce(&dir, args.agent.as_deref());
    let exit = run::start(&request, &run::Options::default()).await?;
    // The repository is kept for the user to look around in, unless nothing was run.
    if exit != Exit::Usage {
        scratch.disable_cleanup(true);
        let dir = dir.to_string_lossy();
        let dir = text::shell_word(&dir);
        terminal::out(format!("Run these in the scratch repository: cd {dir}"));
    }
    Ok(exit)
}

fn introduce(dir: &Path, real_agent: Option<&str>) {
    let dir = dir.display();
    terminal::say(format!(
        "This is a scratch repository with a failing test: {dir}"
    ));
    match real_agent {
        Some(model) => terminal::say(format!(
            "The coder and the reviewer are both {}, for real.",
            text::printable(model)
        )),
        None => terminal::say(
            "Its agents are scripted, so no model is called and nothing is spent. \
             The engine, git and the test are real.",
        ),
    }
    let (_, workflow) = PROJECT[0];
    let phases = &workflow[workflow.find("phases:").unwrap_or(0)..];
    let phases = view::indent(phases, "    ");
    terminal::say(format!("Its flow.yaml has these phases:\n\n{phases}\n"));
}
