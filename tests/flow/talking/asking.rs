//! `can_ask`: agents and workers that put a question to the person.

use super::{claude, prompts};
use crate::helpers::json_lines;
use crate::support::*;

/// Asks which database if its prompt begins with `unclear`, and writes down the answer.
const ASKER: &str = r#"
name=${FLOW_TASK:-work}
case $prompt in
  *'<answer>'*) echo "$prompt" | grep -A1 '<answer>' | sed 1d >"$name.answer" ;;
  unclear*)
    touch "$name.begun"
    reply='{\"status\": \"question\", \"question\": \"Which database?\", \"options\": [\"sqlite\", \"postgres\"]}' ;;
  *) touch "$name" ;;
esac"#;

#[test]
fn the_answer_is_the_agents_next_turn_and_reaches_its_reviewers() {
    let project = Project::new();
    claude(&project, ASKER);
    project.agent("reviewer", APPROVE);
    let workflow = "
notify: cat >>$NOTES/events
phases:
  build:
    agent: claude
    prompt: unclear
    can_ask: true
    max_rounds: 1
    review: { candidates: [reviewer] }
";
    project.workflow(workflow);
    project.flow(&["run", "--dry-run"]).says("can_ask: true");
    // `--yes` is no answer to an agent.
    let waiting = project.flow(&["run", "--yes"]).exits(3);
    waiting.says("flow answer build <sqlite|postgres|TEXT>");
    let events = json_lines(&project.note("events"));
    assert_eq!(events[0]["questions"][0]["text"], "Which database?");

    project.flow(&["answer", "build", " "]).exits(2);
    let answered = project.flow(&["answer", "build", "Neither: use files.", "--json"]);
    let run = answered.exits(0).json();
    assert_eq!(project.lines("calls"), ["build new", "build resumed"]);
    assert_eq!(project.files(&run["branch"]), ["work.answer", "work.begun"]);
    assert_eq!(
        project.show(&run["branch"], "work.answer"),
        "Neither: use files."
    );
    let review = project.note("reviewer.1.prompt");
    assert_has(
        review,
        "They were asked: Which database?\nThey answered: Neither: use files.",
    );
}

#[test]
fn without_can_ask_the_agent_is_not_offered_it_and_the_run_does_not_wait() {
    let project = Project::new();
    claude(&project, ASKER);
    project.run("phases: { build: { agent: claude, prompt: unclear } }", 0);
    assert_eq!(prompts(&project)[0].trim(), "unclear");
}

#[test]
fn items_that_wait_leave_room_for_the_others() {
    let project = Project::new();
    claude(&project, ASKER);
    let workflow = "
concurrency: { total: 1 }
phases:
  port:
    for_each: [unclear, unclear, unclear, clear]
    agent: claude
    prompt: '{{item}}'
    can_ask: true
";
    project
        .workflow(workflow)
        .flow(&["run", "--detach"])
        .exits(0);
    project.await_lines("calls", 4);
    project.await_status("waiting");
    for item in ["port/each[0]", "port/each[1]", "port/each[2]"] {
        project.flow(&["answer", item, "SQLITE"]).exits(0);
    }
    let run = project.await_status("succeeded");
    assert_eq!(project.show(&run["branch"], "work.answer"), "sqlite");
}

#[test]
fn a_worker_takes_other_tasks_while_its_question_waits() {
    let project = Project::new();
    claude(&project, ASKER);
    let workflow = "
phases:
  build:
    workers: [{ agent: claude, can_ask: true, prompt: '{{task.summary}}' }]
    queue:
      tasks: [{ id: a, summary: unclear }, { id: b, summary: clear }]
";
    project
        .workflow(workflow)
        .flow(&["run", "--detach"])
        .exits(0);
    project.await_lines("calls", 2);
    project
        .flow(&[
            "answer",
            "build/task[a]",
            "postgres",
            "--note",
            "Version 16.",
        ])
        .exits(0);
    let run = project.await_status("succeeded");
    assert_eq!(project.files(&run["branch"]), ["a.answer", "a.begun", "b"]);
    assert_has(&prompts(&project)[2], "<note>\nVersion 16.");
    assert!(!prompts(&project)[0].contains("Nobody is there"));
}

#[test]
fn a_test_file_answers_the_agent_of_a_built_in_workflow() {
    let project = Project::new();
    let tests = r#"
workflow: task
tests:
  - name: it asks
    inputs: { goal: Add a store, can_ask: true }
    answers: { task: postgres }
    replies:
      - { role: reviewer, reply: "VERDICT: APPROVED" }
      - { when: <answer>, files: { store: postgres } }
      - { reply: { status: question, question: Which database? } }
    expect:
      phases:
        task: { prompt_contains: Which database?, rounds: 1 }
      files: { store: postgres }
"#;
    project.write("a.test.yaml", tests).flow(&["test"]).exits(0);
}
