//! `flow continue`: which agent makes the change, what it is told, and what judges it.

use super::{claude, prompts};
use crate::helpers::caveat_kinds;
use crate::support::*;

/// Each call adds a file that is named after its phase.
const ADDS_A_FILE: &str = r#"echo work >"$(echo "$FLOW_PHASE" | tr -d '[]/')""#;

const REVIEWED: &str = "
phases:
  build:
    agent: claude
    prompt: Build a parser.
    check: note checks; [ ! -e \"$NOTES/red\" ]
    max_rounds: 1
    review: { candidates: [reviewer] }
  after: { needs: build, run: note commands }
";

fn project() -> Project {
    let project = Project::new();
    claude(&project, ADDS_A_FILE);
    project.agent("reviewer", APPROVE);
    project
}

#[test]
fn the_agent_goes_on_in_its_conversation_and_its_change_is_checked_and_reviewed() {
    let project = project();
    let first = project.workflow(REVIEWED).flow(&["run", "--json"]);
    let first = first.exits(0).json();
    project.flow(&["view"]).says("flow continue TEXT");

    let second = project.flow(&["continue", "Add", "a", "flag.", "--json"]);
    let second = second.exits(0).says("with the agent of build").json();
    assert_eq!(second["id"], first["id"]);
    assert_eq!(second["branch"], first["branch"]);
    assert_eq!(second["phases"]["continue[1]"]["status"], "succeeded");
    let branch = second["branch"].as_str().unwrap();
    assert_eq!(
        project.git(&["rev-parse", &format!("{branch}^")]),
        first["commit"]
    );
    assert_eq!(
        project.git(&["log", "-1", "--format=%s", branch]),
        "Add a flag."
    );

    project
        .flow(&["continue", "And docs."])
        .exits(0)
        .says("continue[2]: done");
    assert_eq!(
        project.lines("calls"),
        ["build new", "continue[1] resumed", "continue[2] resumed"]
    );
    assert_eq!(project.lines("checks").len(), 3);
    assert_eq!(project.lines("commands").len(), 1);
    let review = project.note("reviewer.1.prompt");
    for part in [
        "<task>\nAnd docs.",
        "Build a parser.",
        "Add a flag.",
        "continue2",
    ] {
        assert_has(&review, part);
    }
    project.flow(&["view"]).says("Add a flag.");
    project
        .flow(&["diff", "--phase", "continue[1]"])
        .says("continue1");
    assert!(project.worktrees().is_empty());
}

#[test]
fn a_follow_up_that_fails_leaves_the_branch_and_can_be_told_opened_and_resumed() {
    let project = project();
    let first = project.run(REVIEWED, 0);
    project.sign("red");
    let failed = project.flow(&["continue", "Add a flag."]).exits(1);
    failed.says("has not added continue[1]").says("flow open");
    let branch = first["branch"].as_str().unwrap();
    assert_eq!(project.git(&["rev-parse", branch]), first["commit"]);

    project
        .flow(&["tell", "Use clap."])
        .exits(0)
        .says("continue[1]");
    project
        .flow(&["tell", "Late.", "--phase", "build"])
        .exits(2);
    project
        .flow(&["resume", "--from", "build"])
        .exits(2)
        .says("finished work stands");
    project
        .flow(&["resume"])
        .exits(1)
        .says("trying again: continue[1]");
    assert_has(prompts(&project).last().unwrap(), "Use clap.");

    let dir = project.flow(&["open"]).exits(0).stdout.trim().to_owned();
    std::fs::write(format!("{dir}/mine"), "by hand").unwrap();
    project
        .flow(&["continue", "Other."])
        .exits(2)
        .says("edits by hand");
    std::fs::remove_file(project.notes.join("red")).unwrap();
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(run["branch"], first["branch"]);
    assert_eq!(project.show(&run["branch"], "mine"), "by hand");
    assert_eq!(project.lines("calls").len(), 3);
}

#[test]
fn another_follow_up_takes_the_place_of_one_that_failed() {
    let project = project();
    project.run(REVIEWED, 0);
    project.sign("red");
    project.flow(&["continue", "A bad idea."]).exits(1);
    std::fs::remove_file(project.notes.join("red")).unwrap();

    let again = project
        .flow(&["continue", "A good idea.", "--json"])
        .exits(0);
    let run = again.says("is given up").json();
    assert!(run["phases"].get("continue[1]").is_none());
    project.flow(&["view"]).says("A bad idea. (given up)");
    let files = project.git(&["ls-tree", "--name-only", run["branch"].as_str().unwrap()]);
    assert!(files.contains("continue2") && !files.contains("continue1"));
    assert!(!prompts(&project)[2].contains("bad idea"));
    assert_eq!(project.lines("calls")[2], "continue[2] new");
}

#[test]
fn a_run_that_has_not_succeeded_is_refused_with_the_command_that_works() {
    let project = project();
    project.sign("red");
    project.run(REVIEWED, 1);
    let refused = project.flow(&["continue", "Try harder."]).exits(2);
    refused
        .says("has failed")
        .says("flow resume")
        .says("flow tell 'Try harder.'");
    project.flow(&["continue", " "]).exits(2).says("is empty");
}

#[test]
fn a_second_follow_up_at_once_is_refused_and_can_be_sent_as_a_note() {
    let project = Project::new();
    claude(
        &project,
        &format!("{ADDS_A_FILE}; [ $FLOW_PHASE = build ] || await go"),
    );
    project.run("phases: { build: { agent: claude, prompt: Build. } }", 0);
    let first = project.spawn(&["continue", "First."]);
    project.await_lines("calls", 2);
    project
        .flow(&["continue", "Second."])
        .exits(2)
        .says("flow tell Second.");
    project.flow(&["tell", "Second."]).exits(0);
    project.sign("go");
    first.finish().exits(0);
    assert_has(&prompts(&project)[2], "Second.");
}

#[test]
fn a_phase_with_no_gates_borrows_the_last_ones_with_their_own_data() {
    let project = project();
    let workflow = r#"
phases:
  plan: { agent: claude, prompt: Plan. }
  checked:
    needs: plan
    env: { OUTER: group }
    phases:
      name: { run: printf inner }
      work:
        needs: name
        agent: claude
        prompt: Work.
        check: [sh, -c, 'echo "$OUTER {{phases.name.output}}" >>"$NOTES/checks"']
  panel:
    needs: checked
    review: { candidates: [reviewer], prompt: "Mind {{phases.plan.output}}." }
"#;
    project.run(workflow, 0);
    project
        .flow(&["continue", "More.", "--phase", "plan"])
        .exits(0);
    assert_eq!(project.lines("calls")[2], "continue[1] resumed");
    assert_has(&prompts(&project)[2], "files have changed");
    assert_eq!(project.lines("checks"), ["group inner", "group inner"]);
    let review = project.note("reviewer.1.prompt");
    assert_has(&review, "Mind done.");
    assert_has(&review, "More.");

    project
        .flow(&["continue", "x", "--phase", "panel"])
        .exits(2)
        .says("plan, checked/work");
    project
        .flow(&["continue", "x", "--phase", "plna"])
        .exits(2)
        .says("plan");
}

#[test]
fn a_change_that_the_runs_commands_never_saw_has_a_caveat() {
    let project = project();
    let workflow = "
phases:
  build: { agent: claude, prompt: Build. }
  test: { needs: build, run: 'true' }
";
    project.run(workflow, 0);
    let run = project
        .flow(&["continue", "More.", "--json"])
        .exits(0)
        .json();
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
}

#[test]
fn of_several_items_the_first_agent_begins_afresh_and_is_told_of_all() {
    let project = project();
    let workflow = r#"
phases:
  port:
    for_each: [linux, mac]
    agent: claude
    prompt: Port to {{item}}.
    check: [sh, -c, 'echo {{item}} >>"$NOTES/checks"']
"#;
    project.run(workflow, 0);
    let run = project
        .flow(&["continue", "Tidy.", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.lines("calls")[2], "continue[1] new");
    for part in ["Port to linux.", "- linux (succeeded)", "- mac (succeeded)"] {
        assert_has(&prompts(&project)[2], part);
    }
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);

    project
        .flow(&["continue", "Sign it.", "--phase", "port/each[1]"])
        .exits(0);
    assert_eq!(project.lines("calls")[3], "continue[2] resumed");
    assert_eq!(project.lines("checks")[2..], ["linux", "mac"]);
}

#[test]
fn an_edited_workflow_redoes_no_phase_and_gives_the_follow_up_its_check() {
    let project = project();
    project.run(REVIEWED, 0);
    let edited = REVIEWED.replace("a parser", "a lexer");
    project.workflow(&edited.replace("note checks", "note new_checks"));
    project.flow(&["continue", "More.", "--reload"]).exits(0);
    project
        .flow(&["resume", "--reload"])
        .exits(0)
        .says("already succeeded");
    assert_eq!(project.lines("calls"), ["build new", "continue[1] resumed"]);
    assert_eq!(project.lines("new_checks").len(), 1);
}

#[test]
fn a_run_without_isolation_or_without_a_change_can_be_continued() {
    let project = Project::new();
    claude(&project, "[ $FLOW_PHASE = build ] || echo work >added");
    let workflow = "phases: { build: { agent: claude, prompt: Look. } }";
    assert!(project.run(workflow, 0)["branch"].is_null());
    let run = project
        .flow(&["continue", "Now do it.", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.show(&run["branch"], "added"), "work");

    project.run(&format!("workspace: {{ isolation: none }}\n{workflow}"), 0);
    project.flow(&["continue", "Now do it."]).exits(0);
    assert!(project.dir.join("added").exists());
}

/// A stand-in that plays every part in the built-in workflows.
const EVERY_PART: &str = r#"
case $FLOW_ROLE/$FLOW_PHASE in
  reviewer/*) note reviews "$FLOW_PHASE"; reply='{\"verdict\": \"approve\"}' ;;
  planner/*)
    reply='{\"tasks\": [], \"done\": true}'
    [ -e "$NOTES/planned" ] || reply='{\"tasks\": [{\"id\": \"a\", \"summary\": \"The first task\"}]}'
    touch "$NOTES/planned" ;;
  worker/*) echo work >a; reply='{\"status\": \"done\"}' ;;
  */design) ;;
  */judge) reply='{\"best\": 1}' ;;
  */reproduce/write) echo 'ls fix' >test.sh; reply='{\"command\": \"sh test.sh\"}' ;;
  *) echo work >"$(echo "$FLOW_PHASE" | tr -d '[]/')" ;;
esac
"#;

#[test]
fn every_built_in_that_writes_can_be_continued() {
    let cases = [
        ("task", "task", "resumed"),
        ("bugfix", "fix", "resumed"),
        ("best-of", "attempts/each[1]", "resumed"),
        ("swarm", "build", "new"),
        ("feature", "build", "new"),
    ];
    for (name, source, conversation) in cases {
        let project = Project::new();
        claude(&project, EVERY_PART);
        let check = r#"check=echo "$FLOW_PHASE" >>"$NOTES/checks""#;
        project
            .flow(&["run", name, "goal=The goal", check, "--yes"])
            .exits(0);
        let run = project
            .flow(&["continue", "More.", "--json"])
            .exits(0)
            .json();

        assert_eq!(run["follow_ups"][0]["phase"], source, "{name}");
        assert_eq!(project.show(&run["branch"], "continue1"), "work");
        assert!(caveat_kinds(&run).is_empty(), "{name}: {}", run["caveats"]);
        assert_has(
            project.note("calls"),
            &format!("continue[1] {conversation}"),
        );
        assert_has(project.note("checks"), "continue[1]");
        assert_has(project.note("reviews"), "continue[1]");
        assert_has(prompts(&project).last().unwrap(), "The goal");
    }
}

#[test]
fn a_run_that_only_reviews_has_no_agent_to_continue() {
    let project = project();
    let workflow = "phases: { panel: { review: { candidates: [reviewer], subject: A text. } } }";
    project.run(workflow, 0);
    project
        .flow(&["continue", "Fix it."])
        .exits(2)
        .says("flow prompt");
}

#[test]
fn a_follow_up_that_changes_nothing_says_so_and_cannot_be_opened() {
    let project = project();
    project.run(REVIEWED, 0);
    claude(&project, "");
    project
        .flow(&["continue", "More."])
        .exits(0)
        .says("The follow-up changed no file.");
    project
        .flow(&["open"])
        .exits(2)
        .says("finished work stands");
}

#[test]
fn a_change_that_no_panel_could_review_has_a_caveat() {
    let project = project();
    let review = "review: { candidates: [reviewer], subject: A plan. }";
    let workflow =
        format!("phases: {{ build: {{ agent: claude, prompt: x, check: 'true', {review} }} }}");
    project.run(&workflow, 0);
    let run = project
        .flow(&["continue", "More.", "--json"])
        .exits(0)
        .json();
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
    assert_has(&run["caveats"], "nobody reviewed");
}

#[test]
fn an_output_that_cannot_be_worked_out_after_a_follow_up_is_named() {
    let project = project();
    project.run(REVIEWED, 0);
    project.workflow(&format!(
        "{REVIEWED}outputs: {{ size: 'int(phases.build.output)' }}"
    ));
    let continued = project.flow(&["continue", "More.", "--reload"]);
    continued.exits(0).says("`outputs.size`");
}
