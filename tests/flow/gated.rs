//! A run that a test can hold half way, to stop it, crash it or look at it there.

use crate::support::*;

/// Three agent phases in a row, with these `defaults`.
pub fn gated_workflow_with(defaults: &str) -> String {
    let phases = r#"
phases:
  first:
    prompt: x
  slow:
    needs: first
    prompt: x
  last:
    needs: slow
    prompt: x
"#;
    format!("{defaults}{phases}")
}

/// A project whose phase `slow` does part of its work, and then waits for the sign `go`.
pub fn gated() -> Project {
    let project = Project::new();
    let script = "touch $FLOW_PHASE; note calls $FLOW_PHASE
        [ $FLOW_PHASE != slow ] || { echo halfway >&2; await go; }
        echo done";
    project.agent("bot", script);
    let defaults = r#"
defaults:
  agent: bot
"#;
    project.workflow(&gated_workflow_with(defaults));
    project
}

/// Starts the run, and returns once `slow` has been called.
pub fn start_gated(project: &Project) -> Running {
    let running = project.spawn(&["run"]);
    project.await_lines("calls", 2);
    running
}
