//! `flow resume --only`.

use crate::support::*;

/// Every agent fails until the sign `mended`.
fn failed_run() -> Project {
    let project = Project::new();
    let script = r#"
name=${FLOW_TASK:-$FLOW_PHASE}
[ -e "$NOTES/mended" ] || exit 1
note calls "$name"; touch "$(echo "$name" | tr -cd a-z0-9)"; echo done"#;
    project.agent("bot", script);
    let workflow = "
defaults: { agent: bot }
phases:
  port:
    for_each: [a, b, c]
    phases:
      edit: { prompt: x, retries: 1 }
      then: { needs: edit, run: note calls then }
  build:
    queue: { tasks: [{ id: left, summary: x }, { id: right, summary: x }], max_attempts: 1 }
  fine: { run: 'true' }
";
    project.run(workflow, 1);
    project.sign("mended");
    project
}

#[test]
fn one_item_is_tried_again_with_what_it_blocked() {
    let project = failed_run();
    let resumed = project.flow(&["resume", "--only", "port/each[1]", "--json"]);
    let run = resumed.exits(1).says("trying again: port/each[1]\n").json();
    assert_eq!(project.lines("calls"), ["port/each[1]/edit", "then"]);
    assert_has(&run["phases"]["port"]["error"], "2 of 3 items failed");

    // A path without an index stands for every item that still fails.
    project.flow(&["resume", "--only", "port/edit"]).exits(1);
    assert_eq!(project.lines("calls").len(), 6);
    assert_eq!(
        statuses(&project.view()),
        "port=succeeded build=failed fine=succeeded"
    );
}

#[test]
fn one_task_is_tried_again_in_a_detached_run() {
    let project = failed_run();
    project
        .flow(&["resume", "--only", "build/task[right]", "--detach"])
        .exits(0);
    let run = project.await_status("failed");
    assert_eq!(project.lines("calls"), ["right"]);
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "left=failed right=complete"
    );
    project
        .flow(&["resume", "--only", "build", "--only", "port"])
        .exits(0);
}

#[test]
fn a_path_that_has_not_failed_is_refused() {
    let project = failed_run();
    let refused = project.flow(&["resume", "--only", "fine"]).exits(2);
    refused
        .says("`fine` has no failure to try again")
        .says("build/task[left]");
    project
        .flow(&["resume", "--only", "prot"])
        .exits(2)
        .says("did you mean `port`?");
    assert!(project.lines("calls").is_empty());
}
