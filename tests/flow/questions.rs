//! `ask` phases and `flow answer`.

use crate::support::*;

#[test]
fn without_a_terminal_the_run_does_all_else_and_exits_3() {
    let project = Project::new();
    let workflow = r#"
phases:
  pick:
    ask: Which?
    options: [red, green]
  say:
    needs: pick
    ask: "Why {{phases.pick.output}}?"
    free_text: true
  other:
    run: note other
  broken:
    run: "note broken; false"
outputs:
  said: "phases.pick.output + phases.say.output"
"#;
    let run = project.run(workflow, 3);
    assert_eq!(run["status"], "waiting");
    assert_eq!(
        statuses(&run),
        "pick=waiting say=pending other=succeeded broken=failed"
    );
    project
        .flow(&["answer", "pick", "blue"])
        .exits(2)
        .says("red, green");
    project
        .flow(&["answer", "pikc", "red"])
        .exits(2)
        .says("did you mean `pick`?");
    project
        .flow(&["answer", "pick", "green"])
        .exits(3)
        .says("Why green?")
        .says("flow answer say");
    let answered = project
        .flow(&["answer", "say", "-it is", "--json"])
        .exits(1)
        .json();
    assert_eq!(answered["outputs"]["said"], "green-it is");
    assert_eq!(project.lines("other").len(), 1);
    assert_eq!(project.lines("broken").len(), 1);
}

#[test]
fn no_fails_the_phase_and_a_resume_asks_again() {
    let project = Project::new();
    let workflow = r#"
defaults:
  retries: 2
phases:
  q:
    ask: Sure?
  a:
    needs: q
    run: 'true'
"#;
    project.run(workflow, 3);
    let run = project
        .flow(&["answer", "q", "no", "--json"])
        .exits(1)
        .json();
    assert_eq!(statuses(&run), "q=failed a=blocked");
    assert_eq!(run["phases"]["q"]["output"], false);
    project.flow(&["resume"]).exits(3);
    project.flow(&["answer", "q", "yes"]).exits(0);
}

#[test]
fn yes_answers_only_yes_or_no_questions() {
    let project = Project::new();
    let workflow = r#"
phases:
  q:
    ask: Sure?
  pick:
    ask: Which?
    options: [yes, no]
"#;
    project.workflow(workflow);
    assert_eq!(
        statuses(&project.flow(&["run", "--yes", "--json"]).exits(3).json()),
        "q=succeeded pick=waiting"
    );
}

#[test]
fn a_detached_run_stays_for_answers_to_nested_questions() {
    let project = Project::new();
    let workflow = r#"
notify: cat >> $NOTES/events
phases:
  release:
    for_each: [a, b]
    phases:
      confirm:
        ask: 'Ship {{item}}?'
"#;
    project.workflow(workflow);
    project.flow(&["run", "--detach"]).exits(0);
    assert!(project.await_status("waiting")["pid"].is_number());
    project.await_lines("events", 1);
    project
        .flow(&["answer", "release/each[1]/confirm", "yes"])
        .exits(0)
        .says("goes on");
    project.flow(&["view"]).says("Ship a?").omits("Ship b?");
    project
        .flow(&["answer", "release/each[0]/confirm", "y"])
        .exits(0);
    project.await_status("succeeded");
}

#[test]
fn an_answer_reaches_a_run_that_is_still_busy() {
    let project = Project::new();
    let workflow = r#"
phases:
  q:
    ask: Sure?
  then:
    needs: q
    run: note go
  busy:
    run: note in; await go
"#;
    project.workflow(workflow);
    let running = project.spawn(&["run"]);
    project.await_lines("in", 1);
    project.flow(&["answer", "q", "yes"]).exits(0);
    running.finish().exits(0);
}

#[test]
fn a_question_stays_open_while_another_phase_waits_to_try_again() {
    let project = Project::new();
    let workflow = r#"
phases:
  q:
    ask: Sure?
  then:
    needs: q
    run: note go
  busy:
    retries: 1
    run: 'note tries; [ $(wc -l < $NOTES/tries) -eq 2 ]; await go'
"#;
    project.workflow(workflow);
    let running = project.spawn(&["run"]);
    project.await_lines("tries", 2);
    project.flow(&["answer", "q", "yes"]).exits(0);
    running.finish().exits(0);
}

#[test]
fn the_question_whether_to_accept_unapproved_work_holds_every_objection() {
    let project = Project::new();
    let prose = "printf 'Mostly fine.\\n\\nBut it logs the password.\\nVERDICT: NEEDS_CHANGES\\n'";
    let findings =
        (1..=25).map(|number| serde_json::json!({ "message": format!("Flaw {number}") }));
    let listed = serde_json::json!({
        "verdict": "request_changes",
        "summary": "The migration cannot be undone.",
        "findings": Vec::from_iter(findings),
    });
    project
        .agent("bot", "echo x >file; echo Done.")
        .agent("talker", prose)
        .agent("lister", &format!("echo '{listed}'"));
    let workflow = r#"
phases:
  work:
    agent: bot
    prompt: x
    max_rounds: 1
    on_exhausted: ask
    review: { candidates: [talker, lister] }
"#;
    project.run(workflow, 3);
    let events = project.flow(&["events"]).exits(0).stdout;
    let question = events
        .lines()
        .find(|line| line.contains("Accept it as it is?"));
    for objection in ["But it logs the password.", "cannot be undone", "Flaw 25"] {
        assert_has(question.unwrap(), objection);
    }
}
