//! `flow lock`.

use serde_json::{Value, json};

use super::{Exit, locate};
use crate::compile::Bindings;
use crate::error::Result;
use crate::library::{Fetching, Library, LockFile};
use crate::machine::Home;
use crate::workflow::files::Files;
use crate::{testing, text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, names or git addresses [default: flow.yaml, and all in workflows/ and .flow/workflows/]
    #[arg(value_name = "WORKFLOW")]
    workflows: Vec<String>,
    /// Move their pins to where each tag or branch now is
    #[arg(long, conflicts_with_all = ["locked", "offline"])]
    update: bool,
    /// Remove the pins that they do not use
    #[arg(long, conflicts_with = "locked")]
    prune: bool,
    #[command(flatten)]
    fetching: Fetching,
    /// Print their pins as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let project = locate::project()?;
    let (mut library, lock) = (
        Library::new(&Home::locate()?, &project, args.fetching),
        LockFile::of(&project),
    );
    library.updates = args.update;
    let before = lock.read()?;
    let mut paths = if args.workflows.is_empty() {
        locate::project_workflows(&project)
    } else {
        Vec::new()
    };
    for written in &args.workflows {
        paths.extend(locate::workflows(Some(written), &mut library).await?);
    }
    paths.retain(|path| testing::subject_of(path).is_none());
    let mut errors = 0;
    for path in &paths {
        let (_, diagnostics) = library
            .compile(path, Bindings::default(), &mut Files::default())
            .await;
        ui::diagnostics::show(&diagnostics);
        errors += ui::diagnostics::errors_in(&diagnostics);
    }
    if errors > 0 {
        ui::say(format!(
            "flow.lock is unchanged: {} to fix first.",
            text::count(errors, "error")
        ));
        return Ok(Exit::Usage);
    }
    library.save().await?;
    if args.prune {
        lock.change(|pins| pins.retain(|name, _| library.pins.contains_key(name)))
            .await?;
    }
    if args.json {
        let pin = |(name, commit): (&String, &String)| json!({ "name": name, "commit": commit, "was": before.get(name) });
        ui::out_json(&library.pins.iter().map(pin).collect::<Value>());
        return Ok(Exit::Success);
    }
    let row = |name: &str, commit: &str, note: String| {
        vec![
            text::headline(name, 300),
            text::head(commit, 12).to_owned(),
            note,
        ]
    };
    let used = library
        .pins
        .iter()
        .map(|(name, commit)| match before.get(name) {
            None => row(name, commit, "new".to_owned()),
            Some(was) if was != commit => {
                row(name, commit, format!("moved from {}", text::head(was, 12)))
            }
            Some(_) => row(name, commit, String::new()),
        });
    let fate = if args.prune {
        "removed"
    } else {
        "left as it is: these workflows do not use it"
    };
    let others = before
        .iter()
        .filter(|(name, _)| !library.pins.contains_key(*name));
    let rows: Vec<_> = used
        .chain(others.map(|(name, commit)| row(name, commit, fate.to_owned())))
        .collect();
    ui::out(if rows.is_empty() {
        "No workflow here uses a git address, so there is nothing to pin.".to_owned()
    } else {
        ui::table(&rows)
    });
    Ok(Exit::Success)
}
