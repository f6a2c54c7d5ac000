//! `flow tell`.

use serde_json::json;

use super::{claude, prompts};
use crate::support::*;

const REVIEWED: &str = "
phases:
  build:
    agent: claude
    prompt: Build it.
    check: note checks
    max_rounds: 1
    review: { candidates: [reviewer] }
";

/// Without a note it writes `draft` and waits for the sign `go`. With one it writes `noted`.
const WAITS_WITHOUT_NOTE: &str = r#"
case $prompt in *'<note>'*) touch noted ;; *) touch draft; note waits; await go ;; esac"#;

fn reviewed_project() -> Project {
    let project = Project::new();
    claude(&project, WAITS_WITHOUT_NOTE);
    project.agent("reviewer", &format!("note reviews; {APPROVE}"));
    project.workflow(REVIEWED);
    project
}

#[test]
fn an_agent_at_work_gets_a_note_as_another_turn_that_costs_no_round() {
    let project = reviewed_project();
    let running = project.spawn(&["run", "--json"]);
    project.await_lines("waits", 1);
    let told = project.flow(&["tell", "Use", "tabs."]).exits(0);
    told.says("Before the work can pass: build.");
    project.sign("go");

    let run = running.finish().exits(0).json();
    assert_eq!(project.lines("calls"), ["build new", "build resumed"]);
    assert_has(&prompts(&project)[1], "<note>\nUse tabs.\n</note>");
    assert_eq!(project.files(&run["branch"]), ["draft", "noted"]);
    assert_eq!(run["phases"]["build"]["rounds"], 1);
    assert_eq!(run["notes"][0]["read_by"], json!(["build"]));
    // The draft was neither checked nor reviewed.
    assert_eq!(project.lines("checks").len(), 1);
    assert_eq!(project.lines("reviews").len(), 1);
    assert_has(project.note("reviewer.1.prompt"), "Use tabs.");
    project
        .flow(&["view"])
        .says("Note 1, for all: Use tabs. (read by build)");
}

#[test]
fn now_ends_the_call_and_keeps_its_files_and_session() {
    let project = reviewed_project();
    let running = project.spawn(&["run", "--json"]);
    project.await_lines("waits", 1);
    project.flow(&["tell", "--now", "Use tabs."]).exits(0);

    let run = running.finish().exits(0).json();
    assert_eq!(project.lines("calls"), ["build new", "build resumed"]);
    assert_eq!(project.files(&run["branch"]), ["draft", "noted"]);
    project
        .flow(&["view"])
        .says("it was ended to give its agent a note");
}

#[test]
fn a_note_for_a_crashed_run_waits_and_then_ends_the_adopted_call() {
    let project = reviewed_project();
    let running = project.spawn(&["run"]);
    project.await_lines("waits", 1);
    running.signal(libc::SIGKILL);
    let told = project.flow(&["tell", "--now", "Use tabs."]).exits(0);
    told.says("The run is not live").says("flow resume");

    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["draft", "noted"]);
}

#[test]
fn work_that_is_approved_meanwhile_does_not_pass_without_the_note() {
    let project = reviewed_project();
    project.sign("go");
    project.agent(
        "reviewer",
        &format!("note reviews; await approve; {APPROVE}"),
    );
    let running = project.spawn(&["run", "--json"]);
    project.await_lines("reviews", 1);
    project.flow(&["tell", "Use tabs."]).exits(0);
    project.sign("approve");

    let run = running.finish().exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["draft", "noted"]);
    assert_eq!(project.lines("reviews").len(), 2);
}

#[test]
fn finished_work_is_not_redone_and_later_work_has_the_note_in_its_prompt() {
    let project = Project::new();
    claude(&project, "touch $FLOW_PHASE");
    let workflow = "
defaults: { agent: claude }
phases:
  first: { prompt: One. }
  gate: { needs: first, ask: Go on? }
  second: { needs: gate, prompt: Two. }
  third: { needs: second, continue: second, prompt: Three. }
  never: { needs: third, if: 'false', prompt: Four. }
";
    project.run(workflow, 3);
    let refused = project
        .flow(&["tell", "--phase", "first", "Too late."])
        .exits(2);
    refused
        .says("nobody would get the note")
        .says("flow continue 'Too late.'");
    project
        .flow(&["tell", "--phase", "secnd", "x"])
        .exits(2)
        .says("did you mean `second`?");
    project
        .flow(&["tell", " "])
        .exits(2)
        .says("the note is empty");
    let told = project.flow(&["tell", "Use tabs."]).exits(0);
    told.says("On starting: second, third.")
        .says("Only if it comes to run: never.");
    project
        .flow(&["tell", "--phase", "never", "Unread."])
        .exits(0);

    let ended = project.flow(&["answer", "gate", "yes"]).exits(0);
    ended.says("No agent came to read this. Note 2, for never: Unread.");
    let has_note: Vec<_> = prompts(&project)
        .iter()
        .map(|it| it.contains("Use tabs."))
        .collect();
    // The third goes on with a conversation that has had the note.
    assert_eq!(has_note, [false, true, false]);
    project
        .flow(&["tell", "More."])
        .exits(2)
        .says("flow continue More.");
}

#[test]
fn a_hint_for_failed_items_is_not_paid_for_by_the_others() {
    let project = Project::new();
    claude(
        &project,
        r#"case $prompt in *'<note>'*|*easy*) touch ok ;; esac"#,
    );
    let workflow = "
phases:
  port:
    for_each: [easy, hard]
    agent: claude
    prompt: 'Port {{item}}.'
    check: '[ -e ok ]'
    max_rounds: 1
";
    project.run(workflow, 1);
    let told = project.flow(&["tell", "--json", "--phase", "port", "A hint."]);
    let recipients = json!([{ "phase": "port/each[1]", "when": "on_retry" }]);
    assert_eq!(told.exits(0).json()["recipients"], recipients);
    project.flow(&["resume"]).exits(0);
    assert_eq!(project.lines("calls")[2..], ["port/each[1] resumed"]);
}

#[test]
fn a_panel_that_only_reviews_is_asked_again_with_a_note() {
    let project = Project::new();
    let verdict = r#"case $prompt in *'It is meant so.'*) echo 'VERDICT: APPROVED' ;; *) echo 'VERDICT: NEEDS_CHANGES' ;; esac"#;
    project.agent("reviewer", verdict);
    let workflow = "
phases:
  look:
    review: { candidates: [reviewer], subject: A plan. }
";
    project.run(workflow, 1);
    project.flow(&["resume"]).exits(1);
    project
        .flow(&["tell", "It is meant so."])
        .exits(0)
        .says("the reviewers of look");
    project.flow(&["resume"]).exits(0);
}

#[test]
fn a_runs_own_agents_and_checks_cannot_speak_for_the_person() {
    let project = Project::new();
    let tries = format!(
        "for command in 'tell x' 'answer gate yes' 'continue x' open; do \
         {FLOW} $command 2>>$NOTES/refusals || note codes $?; done"
    );
    project.agent(
        "bot",
        &format!("cd {}; {tries}; echo done", project.dir.display()),
    );
    let workflow = format!(
        "
phases:
  gate: {{ ask: Go on? }}
  build:
    agent: bot
    prompt: x
    check: {FLOW} answer gate yes --run $FLOW_RUN || note codes $?
"
    );
    let run = project.run(&workflow, 3);
    assert_eq!(project.lines("codes"), ["2"; 5]);
    assert_has(project.note("refusals"), "`flow tell` is for a person");
    assert_eq!(run["notes"], json!([]));
}
