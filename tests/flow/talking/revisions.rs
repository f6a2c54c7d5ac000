//! `answer --note`, `revise`, and `wait` with `default`.

use super::{claude, prompts};
use crate::support::*;

pub const DESIGN_THEN_BUILD: &str = r#"
defaults: { agent: claude }
phases:
  design: { prompt: Design it. }
  approve:
    needs: design
    ask: "Build {{phases.design.output}}?"
    revise: design
  build:
    needs: [design, approve]
    prompt: "Build {{phases.design.output}}. {{phases.approve.note}}"
"#;

/// Its design is plan A, and plan B once it has been told so.
pub const DESIGNER: &str = r#"
case $prompt in *'Try B'*) reply='plan B' ;; *) reply='plan A' ;; esac
[ $FLOW_PHASE != design ] || echo "$reply" >design.md"#;

#[test]
fn a_no_with_a_note_revises_the_ancestor_and_asks_again() {
    let project = Project::new();
    claude(&project, DESIGNER);
    project.workflow(DESIGN_THEN_BUILD);
    project.flow(&["run", "--dry-run"]).says("revise: design");
    project
        .flow(&["run"])
        .exits(3)
        .says("flow answer approve no --note TEXT");

    // The same design comes back, and the question is asked again all the same.
    let same = project.flow(&["answer", "approve", "no", "--note", "Think again."]);
    same.exits(3).says("Build plan A?");
    let revised = project.flow(&["answer", "approve", "no", "--note", "Try B."]);
    revised.exits(3).says("Build plan B?");
    let approved = project.flow(&["answer", "approve", "yes", "--note", "Be quick.", "--json"]);

    let run = approved.exits(0).json();
    let calls = [
        "design new",
        "design resumed",
        "design resumed",
        "build new",
    ];
    assert_eq!(project.lines("calls"), calls);
    assert_eq!(run["phases"]["design"]["output"], "plan B");
    assert_eq!(run["phases"]["approve"]["note"], "Be quick.");
    assert_eq!(project.show(&run["branch"], "design.md"), "plan B");
    assert_eq!(prompts(&project)[3].trim(), "Build plan B. Be quick.");
}

#[test]
fn a_live_engine_revises_while_other_work_goes_on() {
    let project = Project::new();
    claude(&project, DESIGNER);
    let workflow = format!("{DESIGN_THEN_BUILD}  other: {{ run: await go }}\n");
    let running = project.workflow(&workflow).spawn(&["run"]);
    wait_until("the question", || {
        running.stderr().contains("Build plan A?")
    });
    project
        .flow(&["answer", "approve", "no", "--note", "Try B."])
        .exits(0);
    wait_until("the question again", || {
        running.stderr().contains("Build plan B?")
    });
    project.flow(&["answer", "approve", "yes"]).exits(0);
    project.sign("go");
    running.finish().exits(0);
}

#[test]
fn a_no_without_a_note_still_fails() {
    let project = Project::new();
    claude(&project, DESIGNER);
    project.run(DESIGN_THEN_BUILD, 3);
    project
        .flow(&["answer", "approve", "no", "--note", " "])
        .exits(2);
    let run = project
        .flow(&["answer", "approve", "no", "--json"])
        .exits(1)
        .json();
    assert_eq!(
        statuses(&run),
        "design=succeeded approve=failed build=blocked"
    );
}

#[test]
fn a_note_that_nothing_reads_is_kept_and_the_person_is_told() {
    let project = Project::new();
    project.run("phases: { q: { ask: Sure? } }", 3);
    let answered = project.flow(&["answer", "q", "no", "--note", "Not on Friday.", "--json"]);
    let run = answered.exits(1).says("no phase reads the note").json();
    assert_eq!(run["phases"]["q"]["note"], "Not on Friday.");
}

#[test]
fn a_note_with_the_refusal_of_a_waiver_gives_the_agent_another_turn() {
    let project = Project::new();
    claude(&project, "case $prompt in *'Use tabs'*) touch tabs ;; esac");
    let verdict =
        "if [ -e tabs ]; then echo 'VERDICT: APPROVED'; else echo 'VERDICT: NEEDS_CHANGES'; fi";
    project.agent("reviewer", verdict);
    let workflow = "
phases:
  build:
    agent: claude
    prompt: Build it.
    review: { candidates: [reviewer] }
    max_rounds: 1
    on_exhausted: ask
";
    project.run(workflow, 3);
    let answered = project.flow(&["answer", "build", "no", "--note", "Use tabs.", "--json"]);
    assert_eq!(answered.exits(0).json()["caveats"], serde_json::json!([]));
}

#[test]
fn validate_refuses_a_revision_that_cannot_work() {
    let cases = [
        (
            "  early: { needs: design, run: ls }\n",
            "add `approve` to the `needs` of `early`",
        ),
        (
            "  b: { needs: build, ask: x, revise: nobody }\n",
            "unknown phase `nobody`",
        ),
        (
            "  b: { ask: x, revise: build }\n",
            "`build` is not an ancestor of `b`",
        ),
        (
            "  b: { needs: approve, ask: x, revise: approve }\n",
            "not one agent's conversation",
        ),
        (
            "  b: { needs: build, ask: x, revise: build, free_text: true }\n",
            "answered yes or no",
        ),
        (
            "  b: { needs: build, phases: { q: { ask: x, revise: build } } }\n",
            "outside this group",
        ),
        (
            "  b: { ask: x, wait: 1h }\n",
            "`wait` means nothing without `default`",
        ),
        (
            "  b: { ask: x, wait: 1h, default: maybe }\n",
            "answer yes or no",
        ),
    ];
    let project = Project::new();
    for (phase, message) in cases {
        project.workflow(&format!("{DESIGN_THEN_BUILD}{phase}"));
        project.flow(&["validate"]).exits(2).says(message);
    }
}

#[test]
fn the_engine_stays_for_a_default_and_takes_an_answer_before_it() {
    let project = Project::new();
    let workflow = "
phases:
  quick: { ask: Which?, options: [red, green], wait: 0.1s, default: green }
  slow: { needs: quick, ask: Sure?, wait: 8h, default: no }
";
    let running = project.workflow(workflow).spawn(&["run", "--json"]);
    wait_until("the second question", || running.stderr().contains("Sure?"));
    project.flow(&["view"]).says("it takes: no");
    project.flow(&["answer", "slow", "yes"]).exits(0);
    let ended = running
        .finish()
        .exits(0)
        .says("nobody answered `quick` in time");
    assert_eq!(ended.json()["phases"]["quick"]["output"], "green");
}

#[test]
fn a_test_file_gives_notes_and_answers_in_order() {
    let project = Project::new();
    let tests = r#"
tests:
  - name: a design is revised
    answers:
      approve: [{ answer: "no", note: Try B. }, { answer: "yes", note: Be quick. }]
    notes:
      - { text: From the start. }
      - { text: On the way., phase: build, during: build }
    replies:
      - { when: Try B., reply: plan B }
      - { reply: plan A }
    expect:
      phases:
        design: { output: plan B, prompt_contains: From the start., prompt_omits: On the way. }
        approve: { note: Be quick. }
        build: { prompt_contains: [Build plan B., On the way.], models: [claude, claude] }
  - name: a note comes too late
    answers: { approve: "yes" }
    notes: [{ text: Late., phase: design, during: build }]
    replies: [{}]
"#;
    project
        .workflow(DESIGN_THEN_BUILD)
        .write("flow.test.yaml", tests);
    let results = project.flow(&["test", "--json"]).exits(1).json();
    assert_eq!(results["tests"][0]["failures"], serde_json::json!([]));
    assert_eq!(
        results["tests"][1]["failures"][0],
        "no agent can get the note `Late.`"
    );
}

#[test]
fn a_note_for_work_that_awaits_approval_is_pointed_to_the_answer() {
    let project = Project::new();
    claude(&project, "");
    let workflow = "
phases:
  design: { agent: claude, prompt: Design it. }
  approve: { needs: design, ask: Build it?, revise: design }
";
    project.run(workflow, 3);
    let refused = project
        .flow(&["tell", "Smaller.", "--phase", "design"])
        .exits(2);
    refused.says("flow answer approve no --note Smaller.");
}
