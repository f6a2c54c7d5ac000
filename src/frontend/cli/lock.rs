//! `flow lock`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::Exit;
use super::flags::FetchingFlags;
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::{current_project, terminal};
use crate::machine::Home;
use crate::model::lock_file::Pins;
use crate::service::library::{Library, LockFile};
use crate::service::{Project, testing};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, names or git addresses [default: flow.yaml, and all in workflows/ and
    /// .flow/workflows/]
    #[arg(value_name = "WORKFLOW")]
    workflows: Vec<String>,
    /// Move their pins to where each tag or branch now is
    #[arg(long, conflicts_with_all = ["locked", "offline"])]
    update: bool,
    /// Remove the pins that they do not use
    #[arg(long, conflicts_with = "locked")]
    prune: bool,
    #[command(flatten)]
    fetching: FetchingFlags,
    /// Print their pins as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let project = current_project()?;
    let mut library = Library::new(&Home::locate()?, &project.root, args.fetching.into());
    library.updates = args.update;
    let lock_file = LockFile::of(&project.root);
    let old_pins = lock_file.read()?;
    // Compiling a workflow is what makes the library pin the repositories that it uses.
    let mut errors = 0;
    for path in chosen_workflows(&project, &args.workflows, &mut library).await? {
        let (_, diagnostics) = library.compile_without_inputs(&path).await;
        terminal::diagnostics::show(&diagnostics);
        errors += terminal::diagnostics::errors_in(&diagnostics);
    }
    if errors > 0 {
        let errors = text::count(errors, "error");
        terminal::say(format!("flow.lock is unchanged: {errors} to fix first."));
        return Ok(Exit::Usage);
    }
    library.save().await?;
    let used_pins = &library.pins;
    if args.prune {
        lock_file
            .change(|pins| pins.retain(|name, _| used_pins.contains_key(name)))
            .await?;
    }
    if args.json {
        let pins = used_pins.iter().map(
            |(name, commit)| json!({ "name": name, "commit": commit, "was": old_pins.get(name) }),
        );
        terminal::out_json(&pins.collect::<Value>());
    } else {
        print_pins(&old_pins, used_pins, args.prune);
    }
    Ok(Exit::Success)
}

async fn chosen_workflows(
    project: &Project,
    arguments: &[String],
    library: &mut Library,
) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if arguments.is_empty() {
        paths = project.all_workflows();
    }
    for written in arguments {
        paths.extend(project.find_workflows(Some(written), library).await?);
    }
    paths.retain(|path| testing::subject_of(path).is_none());
    Ok(paths)
}

fn print_pins(old_pins: &Pins, used_pins: &Pins, were_others_pruned: bool) {
    let short = |commit: &str| text::head(commit, 12).to_owned();
    let mut rows = Vec::new();
    for (name, commit) in used_pins {
        let note = match old_pins.get(name) {
            None => "new".to_owned(),
            Some(old) if old != commit => format!("moved from {}", short(old)),
            Some(_) => String::new(),
        };
        rows.push(vec![text::headline(name, 300), short(commit), note]);
    }
    let note_for_unused = if were_others_pruned {
        "removed"
    } else {
        "left as it is: these workflows do not use it"
    };
    for (name, commit) in old_pins {
        if !used_pins.contains_key(name) {
            let note = note_for_unused.to_owned();
            rows.push(vec![text::headline(name, 300), short(commit), note]);
        }
    }
    if rows.is_empty() {
        terminal::out("No workflow here uses a git address, so there is nothing to pin.");
    } else {
        terminal::out(view::table(&rows));
    }
}
