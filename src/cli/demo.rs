//! `flow demo`.

use super::{Exit, run};
use crate::error::{OnPath, Result};
use crate::git::{self, Repo};
use crate::ui;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../templates/demo/", $name)))),*] };
}

const PROJECT: [(&str, &str); 3] = files!["flow.yaml", "duration.sh", "test.sh"];
/// Left out for a real agent, which could read the answers in them.
const SCRIPTS: [(&str, &str); 2] = files!["scripted-coder.sh", "scripted-reviewer.sh"];

#[derive(clap::Args)]
pub struct Args {
    /// Use a real agent, such as claude or codex, as coder and reviewer. This costs what its calls cost
    #[arg(long, value_name = "MODEL")]
    agent: Option<String>,
}

pub async fn main(args: Args) -> Result<Exit> {
    git::version().await?;
    let mut scratch = tempfile::Builder::new()
        .prefix("flow-demo-")
        .tempdir()
        .on("make a folder in", &std::env::temp_dir())?;
    let dir = scratch.path().to_owned();
    for (name, text) in PROJECT
        .iter()
        .chain(SCRIPTS.iter().filter(|_| args.agent.is_none()))
    {
        std::fs::write(dir.join(name), text).on("write in", &dir)?;
    }
    Repo::create(&dir, "Add a duration formatter, with a test that fails").await?;
    std::env::set_current_dir(&dir).on("enter", &dir)?;

    ui::say(format!(
        "This is a scratch repository with a failing test: {}",
        dir.display()
    ));
    ui::say(match &args.agent {
        Some(model) => format!("The coder and the reviewer are both {}, for real.", crate::text::printable(model)),
        None => "Its agents are scripted, so no model is called and nothing is spent. The engine, git and the test are real.".to_owned(),
    });
    let (_, workflow) = PROJECT[0];
    let phases = workflow
        .find("phases:")
        .map_or(workflow, |start| &workflow[start..]);
    ui::say(format!(
        "Its flow.yaml has these phases:\n\n{}\n",
        ui::indent(phases, "    ")
    ));
    let agents = args
        .agent
        .iter()
        .flat_map(|model| ["coder", "reviewer"].map(|name| (name.to_owned(), model.clone())))
        .collect();
    let exit = run::main(run::Args {
        agents,
        ..run::Args::default()
    })
    .await?;
    scratch.disable_cleanup(exit != Exit::Usage);
    if exit != Exit::Usage {
        ui::out(format!(
            "Run these in the scratch repository: cd {}",
            crate::text::shell_word(&dir.to_string_lossy())
        ));
    }
    Ok(exit)
}
