//! `flow resume`: what is tried again, what is kept, and what `--from`, `--reload` and `--agent`
//! redo.

use crate::support::*;

/// A project whose agent notes its phase, and fails in each phase that [`break_phases`] names.
fn with_bot() -> Project {
    let project = Project::new();
    let script = r#"note calls $FLOW_PHASE
        ! grep -qxF "$FLOW_PHASE" $NOTES/broken 2>/dev/null || exit 1
        echo "$prompt" > "$(echo $FLOW_PHASE | tr / -)"; echo "$prompt""#;
    project.agent("bot", script);
    project
}

/// Makes the agent fail in these phases, separated by spaces, and in no others.
fn break_phases(project: &Project, phases: &str) {
    std::fs::write(project.notes.join("broken"), phases.replace(' ', "\n")).unwrap();
}

/// Runs flow, and gives the phases in which that command called the agent, sorted.
fn calls_of(project: &Project, args: &[&str], code: i32) -> Vec<String> {
    std::fs::write(project.notes.join("calls"), "").unwrap();
    project.flow(args).exits(code);
    let mut calls = project.lines("calls");
    calls.sort();
    calls
}

const CHAIN: &str = r#"
defaults:
  agent: bot
phases:
  a:
    prompt: one
  b:
    needs: a
    prompt: two
  c:
    needs: b
    prompt: three
  side:
    prompt: four
"#;

#[test]
fn only_what_failed_the_run_is_tried_again() {
    let project = with_bot();
    break_phases(&project, "optional fan/each[1]/inner");
    let workflow = r#"
defaults:
  agent: bot
phases:
  optional:
    prompt: x
    allow_failure: true
  fan:
    needs: optional
    for_each: [a, b, c]
    phases:
      first:
        prompt: x
      inner:
        needs: first
        prompt: x
  last:
    needs: fan
    prompt: x
  handler:
    needs: fan
    if_needs: failed
    run: touch handled
"#;
    project.run(workflow, 1);
    break_phases(&project, "");
    assert_eq!(
        calls_of(&project, &["resume"], 0),
        ["fan/each[1]/inner", "last"]
    );
    let run = project.view();
    assert_eq!(
        statuses(&run),
        "optional=failed fan=succeeded last=succeeded handler=skipped"
    );
    assert_eq!(project.files(&run["branch"]).len(), 7);
    assert_eq!(run["calls"], 9);
    assert!(calls_of(&project, &["resume"], 0).is_empty());
}

#[test]
fn exhausted_rounds_go_on_from_their_last_commit() {
    let project = Project::new();
    project.agent("coder", "echo line >> f; echo ok");
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: x
    max_rounds: 2
    check: 'echo too-few; [ $(wc -l < f) -eq 4 ]'
"#;
    project.run(workflow, 1);
    let run = project
        .flow(&["resume", "--json"])
        .exits(0)
        .says("trying again: a")
        .json();
    assert_eq!(run["calls"], 4);
    assert_has(project.note("coder.3.prompt"), "too-few");
}

#[test]
fn a_loop_that_ran_out_gets_more_passes() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: 'note passes; echo x >> f'
    repeat:
      until: iteration == 3
      max: 2
"#;
    project.run(workflow, 1);
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.lines("passes").len(), 3);
    assert_eq!(project.show(&run["branch"], "f"), "x\nx\nx");
}

#[test]
fn from_redoes_a_phase_and_all_after_it() {
    let project = with_bot();
    project.run(CHAIN, 0);
    assert_eq!(
        calls_of(&project, &["resume", "--from", "b"], 0),
        ["b", "c"]
    );
    project
        .flow(&["resume", "--from", "c"])
        .says("keeping a, b, side")
        .says("redoing c");
    assert_eq!(
        project.git(&["branch", "--list", "flow/*"]).lines().count(),
        1
    );
}

#[test]
fn from_a_misspelt_phase_suggests_the_nearest() {
    let project = with_bot();
    project.run(CHAIN, 0);
    project
        .flow(&["resume", "--from", "sid"])
        .exits(2)
        .says("did you mean `side`?");
}

#[test]
fn from_a_phase_inside_one_item_redoes_only_that_item_and_what_follows() {
    let project = with_bot();
    let workflow = r#"
defaults:
  agent: bot
phases:
  g:
    for_each: [1, 2]
    phases:
      x:
        prompt: p
      y:
        needs: x
        prompt: p
  z:
    needs: g
    prompt: p
"#;
    project.run(workflow, 0);
    assert_eq!(
        calls_of(&project, &["resume", "--from", "g/each[1]/y"], 0),
        ["g/each[1]/y", "z"]
    );
}

#[test]
fn a_run_keeps_its_own_copy_until_reloaded() {
    let project = with_bot();
    break_phases(&project, "c");
    project
        .write("b.md", "two")
        .run(&CHAIN.replace("prompt: two", "prompt_file: b.md"), 1);
    project.write("b.md", "edited");
    project
        .flow(&["resume"])
        .exits(1)
        .says("--reload takes the edits");
    break_phases(&project, "");
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["b", "c"]);
    assert_eq!(project.show(&project.view()["branch"], "b"), "edited");

    let workflow = r#"
phases:
  a:
    promt: x
"#;
    project
        .workflow(workflow)
        .flow(&["resume", "--reload"])
        .exits(2)
        .says("promt");
    assert_eq!(project.view()["status"], "succeeded");
}

#[test]
fn reloading_pays_only_for_calls_that_changed() {
    let project = with_bot();
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
    check: 'false'
    max_rounds: 1
"#;
    project.run(workflow, 1);
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
    check: 'true'
    timeout: 5m
  new:
    needs: a
    agent: bot
    prompt: y
"#;
    project.workflow(workflow);
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["new"]);
}

#[test]
fn another_agent_takes_over_without_repaying() {
    let project = with_bot();
    break_phases(&project, "b");
    project.agent("spare", "note calls spare-$FLOW_PHASE; echo ok");
    let through_a_name = CHAIN.replace("agent: bot", "agent: coder");
    let workflow = format!(
        r#"
agents:
  coder: bot
{through_a_name}
"#
    );
    project.run(&workflow, 1);
    assert_eq!(
        calls_of(&project, &["resume", "--agent", "coder=spare"], 0),
        ["spare-b", "spare-c"]
    );
}

#[test]
fn what_depended_on_a_rerun_seat_is_worked_out_again() {
    let project = Project::new();
    let workflow = r#"
phases:
  gate:
    review:
      candidates: [steady, flaky]
      subject: x
  report:
    needs: gate
    if_needs: ended
    run: [echo, "{{phases.gate.output.approvals}}"]
"#;
    project
        .agent("steady", APPROVE)
        .agent("flaky", "exit 1")
        .run(workflow, 1);
    assert_eq!(project.view()["phases"]["report"]["output"], "1");
    project.agent("flaky", APPROVE);
    let resumed = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(resumed["phases"]["report"]["output"], "2");
}

#[test]
fn a_branch_that_the_user_has_taken_is_left_alone() {
    let project = with_bot();
    break_phases(&project, "c");
    let first = project.run(CHAIN, 1);
    project.git(&["switch", "-q", first["branch"].as_str().unwrap()]);
    break_phases(&project, "");
    let second = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.git(&["rev-parse", "HEAD"]), first["commit"]);
    assert_eq!(project.files(&second["branch"]), ["a", "b", "c", "side"]);
}

#[test]
fn without_isolation_what_follows_a_redone_phase_is_really_redone() {
    let project = with_bot();
    let workflow = r#"
workspace:
  isolation: none
defaults:
  agent: bot
  max_rounds: 1
phases:
  a:
    prompt: good
  b:
    needs: a
    prompt: x
    check: grep good a
"#;
    project.run(workflow, 0);
    project.workflow(&workflow.replace("prompt: good", "prompt: broken"));
    assert_eq!(calls_of(&project, &["resume", "--reload"], 1), ["a", "b"]);
}

#[test]
fn another_reviewer_does_not_reopen_a_finished_round() {
    let project = Project::new();
    project
        .agent("coder", "note coded; echo $FLOW_ROUND > f; echo ok")
        .agent("critic", "echo 'VERDICT: NEEDS_CHANGES'");
    project.agent("down", "exit 1").agent("spare", APPROVE);
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: x
    check: '[ $FLOW_ROUND = 1 ] || { note in; await go; }'
    review:
      candidates: [critic, down]
      quorum: 1
"#;
    project.workflow(workflow);
    let running = project.spawn(&["run"]);
    project.await_lines("in", 1);
    running.signal(libc::SIGTERM).exits(4);
    project.sign("go");
    let run = project
        .flow(&["resume", "--agent", "down=spare", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.show(&run["branch"], "f"), "2");
    assert_eq!(project.lines("coded").len(), 2);
}

#[test]
fn a_phase_that_follows_a_retried_one_is_not_paid_for_again() {
    let project = with_bot();
    let workflow = r#"
phases:
  lint:
    run: 'false'
  b:
    needs: lint
    if_needs: ended
    agent: bot
    prompt: x
    check: 'echo $$; [ $FLOW_ROUND = 2 ]'
"#;
    project.run(workflow, 1);
    assert!(calls_of(&project, &["resume"], 1).is_empty());
}

#[test]
fn an_edit_to_a_phase_that_was_retried_keeps_its_rounds() {
    let project = with_bot();
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
    max_rounds: 1
    check: '[ $FLOW_ROUND = 3 ]'
"#;
    project.run(workflow, 1);
    project.flow(&["resume"]).exits(1);
    project.workflow(&workflow.replace("max_rounds: 1", "max_rounds: 5"));
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["a"]);
    // The work that a new check must pass is already there.
    project.workflow(&workflow.replace("[ $FLOW_ROUND = 3 ]", "test -e a"));
    assert!(calls_of(&project, &["resume", "--reload"], 0).is_empty());
}

#[test]
fn reloading_sees_a_new_continuation_and_a_changed_access() {
    let project = with_bot();
    let workflow = r#"
agents:
  it:
    model: bot
    access: read
phases:
  a:
    agent: it
    prompt: first-words
"#;
    project.run(workflow, 0);
    let workflow = format!(
        r#"
{workflow}
  b:
    needs: a
    continue: a
    prompt: x
"#
    );
    project.workflow(&workflow);
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["b"]);
    assert_has(project.note("bot.1.prompt"), "first-words");
    project.workflow(&workflow.replace("read", "write"));
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["a", "b"]);
}

#[test]
fn a_model_that_is_not_installed_is_refused_and_does_not_stick() {
    let project = Project::new();
    project.agent("bot", "test -e $NOTES/mended && echo done");
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
"#;
    project.run(workflow, 1);
    project
        .flow(&["resume", "--agent", "bot=codex"])
        .exits(2)
        .says("codex");
    project.sign("mended");
    project.flow(&["resume"]).exits(0);
}

#[test]
fn a_resume_after_a_budget_stop_names_the_failed_items_that_it_tries_again() {
    let project = with_bot();
    break_phases(&project, "fan/each[0] optional/each[0]");
    let workflow = r#"
defaults:
  agent: bot
budget:
  calls: 3
phases:
  optional:
    for_each: [a]
    prompt: x
    allow_failure: true
  fan:
    needs: optional
    for_each: [a, b, c, d]
    max_parallel: 1
    prompt: x
"#;
    project.run(workflow, 4);
    break_phases(&project, "");
    project
        .flow(&["resume", "--budget-calls", "9"])
        .exits(0)
        .says("trying again: fan/each[0]\n");
}

#[test]
fn the_hint_after_a_budget_stop_lets_the_run_go_on() {
    for (key, limit) in [("calls", "1"), ("usd", "0.5"), ("time", "50ms")] {
        let project = Project::new();
        let mock = r#"
replies:
  - cost_usd: 0.5
    delay: 60ms
"#;
        project.write("mock.yaml", mock);
        let workflow = format!(
            r#"
budget:
  {key}: {limit}
phases:
  a:
    prompt: x
  b:
    needs: a
    prompt: y
"#
        );
        project.workflow(&workflow);
        let stopped = project
            .flow(&["run", "--mock", "mock.yaml"])
            .exits(4)
            .stdout;
        let (_, next_steps) = stopped.split_once("Next:\n").unwrap();
        let command = next_steps.split('#').next().unwrap();
        let hint: Vec<_> = command.split_whitespace().skip(1).collect();
        project.flow(&["resume"]).exits(4).says(&format!(
            "a larger one is given with {}",
            hint[2..].join(" ")
        ));
        project.flow(&hint).exits(0);
    }
}
