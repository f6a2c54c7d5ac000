//! An agent whose call was interrupted goes on from its files and its session.

use super::{claude, prompts};
use crate::support::*;

const WORKFLOW: &str = "
phases:
  build:
    agent: claude
    prompt: Build it.
";

/// Writes half of the work and waits, unless it finds that half.
const IN_TWO_HALVES: &str = "
if [ -e first-half ]; then touch second-half; else touch first-half; note waits; await never; fi";

#[test]
fn ctrl_c_costs_only_the_turn_in_progress() {
    let project = Project::new();
    claude(&project, IN_TWO_HALVES);
    let running = project.workflow(WORKFLOW).spawn(&["run"]);
    project.await_lines("waits", 1);
    running.signal(libc::SIGINT).exits(130);

    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["first-half", "second-half"]);
    assert_eq!(project.lines("calls"), ["build new", "build resumed"]);
    assert_has(&prompts(&project)[1], "was cut short");
    assert_has(&prompts(&project)[1], "Build it.");
}

#[test]
fn another_model_goes_on_from_the_files_alone() {
    let project = Project::new();
    claude(&project, IN_TWO_HALVES);
    project.agent("other", "[ -e first-half ] && touch by-other; echo done");
    let running = project.workflow(WORKFLOW).spawn(&["run"]);
    project.await_lines("waits", 1);
    running.signal(libc::SIGINT).exits(130);

    let resumed = project.flow(&["resume", "--json", "--agent", "claude=other"]);
    let run = resumed.exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["by-other", "first-half"]);
}
