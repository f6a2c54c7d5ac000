//! Digests that are stored outside the journal, where a newer flow must find what an older one left.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::scenes::*;
use crate::support::*;

/// Scratch folders have random names, so the digest of a path cannot be a literal.
fn sha256_in_hex(path: &Path) -> String {
    let bytes = Sha256::digest(path.as_os_str().as_encoded_bytes());
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_worktree_records_the_digest_of_its_setup() {
    let project = project_with_fixed_commits();
    project.write("package.json", "{}\n").commit();
    let run = project.run(
        r#"
workspace:
  setup: "true"
phases:
  read:
    run: cat "$(git rev-parse --git-dir)/flow-setup"
"#,
        0,
    );
    assert_eq!(run["phases"]["read"]["output"], "8af3dc601a38f40bf57a3496");
}

#[test]
fn a_cool_down_is_named_by_the_digest_of_its_harness() {
    let project = Project::new();
    project.agent(
        "limited",
        "echo 'usage limit reached, reset in 3 days' >&2; exit 1",
    );
    project.run(
        "
phases:
  build:
    agent: limited
    prompt: Build it.
",
        1,
    );
    assert_eq!(
        names_in(&project.state.join("cool-downs")),
        ["ce9e9f0cdc4373c7ee12b556.json"]
    );
}

#[test]
fn worktrees_outside_the_state_folder_are_named_by_the_digest_of_its_path() {
    let project = Project::new();
    project.workflow(
        "
phases:
  locate:
    run: pwd
",
    );
    // Worktrees move out of the default state folder when its path has a space.
    let state = match cfg!(target_os = "macos") {
        true => project.root.join("Library/Application Support/flow"),
        false => project.root.join("my state/flow"),
    };
    let mut command = project.command(FLOW);
    command
        .env_remove("FLOW_HOME")
        .env("XDG_STATE_HOME", state.parent().unwrap());
    let run = Running::start(command.args(["run", "--json"]))
        .finish()
        .exits(0)
        .json();
    assert_has(
        &run["phases"]["locate"]["output"],
        &format!("/.flow-worktrees/{}/", &sha256_in_hex(&state)[..8]),
    );
}

#[test]
fn the_files_of_a_call_in_tmux_are_named_by_the_digest_of_its_folder() {
    let mut project = Project::new();
    // A socket's path is short, so under a long state folder it goes elsewhere.
    project.state = project.root.join("long".repeat(25));
    stand_in_for_claude(&project, "echo Unused.");
    project.program(
        "tmux",
        r#"note tmux "$* $FLOW_ANSWER_FILE"; printf 'Done.\n## DONE\n' >"$FLOW_ANSWER_FILE""#,
    );
    let run = project.run(
        "
phases:
  build:
    agent:
      model: claude
      transport: tmux
    prompt: Build it.
",
        0,
    );
    let digest = sha256_in_hex(
        &project
            .state
            .join("runs")
            .join(run["id"].as_str().unwrap())
            .join("calls/1"),
    );
    assert_has(
        project.note("tmux"),
        &format!("-S /tmp/flow-{} ", &digest[..24]),
    );
    assert_has(
        project.note("tmux"),
        &format!("/.flow-{}/answer.md", &digest[..8]),
    );
}
