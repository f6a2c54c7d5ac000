use serde_json::json;

use crate::support::*;

/// An agent that notes its phase, and fails in the phase that the note `broken` names.
fn with_bot() -> Project {
    let project = Project::new();
    project.agent("bot", r#"note calls $FLOW_PHASE; ! grep -qxF "$FLOW_PHASE" $NOTES/broken 2>/dev/null || exit 1; echo "$prompt" > "$(echo $FLOW_PHASE | tr / -)"; echo "$prompt""#);
    project
}

fn breaks(project: &Project, phases: &str) {
    std::fs::write(project.notes.join("broken"), phases.replace(' ', "\n")).unwrap();
}

fn calls_of(project: &Project, args: &[&str], code: i32) -> Vec<String> {
    std::fs::write(project.notes.join("calls"), "").unwrap();
    project.flow(args).exits(code);
    let mut calls = project.lines("calls");
    calls.sort();
    calls
}

const CHAIN: &str = "defaults: {agent: bot}\nphases:\n  a: {prompt: one}\n  b: {needs: a, prompt: two}\n  c: {needs: b, prompt: three}\n  side: {prompt: four}\n";

#[test]
fn only_what_failed_the_run_is_tried_again() {
    let project = with_bot();
    breaks(&project, "optional fan/each[1]/inner");
    project.run(
        r#"
defaults: { agent: bot }
phases:
  optional: { prompt: x, allow_failure: true }
  fan: { needs: optional, for_each: [a, b, c], phases: { first: { prompt: x }, inner: { needs: first, prompt: x } } }
  last: { needs: fan, prompt: x }
  handler: { needs: fan, if_needs: failed, run: touch handled }
"#,
        1,
    );
    breaks(&project, "");
    assert_eq!(
        calls_of(&project, &["resume"], 0),
        ["fan/each[1]/inner", "last"]
    );
    let run = project.view();
    assert_eq!(
        statuses(&run),
        "optional=failed fan=succeeded last=succeeded handler=skipped"
    );
    assert_eq!(
        (project.files(&run["branch"]).len(), &run["calls"]),
        (7, &json!(9))
    );
    assert!(calls_of(&project, &["resume"], 0).is_empty());
}

#[test]
fn exhausted_rounds_go_on_from_their_last_commit() {
    let project = Project::new();
    project.agent("coder", "echo line >> f; echo ok");
    project
        .run("phases: {a: {agent: coder, prompt: x, max_rounds: 2, check: 'echo too-few; [ $(wc -l < f) -eq 4 ]'}}", 1);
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
    project.run(
        "phases: {a: {run: 'note passes; echo x >> f', repeat: {until: iteration == 3, max: 2}}}",
        1,
    );
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(
        (
            project.lines("passes").len(),
            project.show(&run["branch"], "f")
        ),
        (3, "x\nx\nx".to_owned())
    );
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
    project
        .flow(&["resume", "--from", "sid"])
        .exits(2)
        .says("did you mean `side`?");
    assert_eq!(
        project.git(&["branch", "--list", "flow/*"]).lines().count(),
        1
    );

    project.run("defaults: {agent: bot}\nphases: {g: {for_each: [1, 2], phases: {x: {prompt: p}, y: {needs: x, prompt: p}}}, z: {needs: g, prompt: p}}", 0);
    assert_eq!(
        calls_of(&project, &["resume", "--from", "g/each[1]/y"], 0),
        ["g/each[1]/y", "z"]
    );
}

#[test]
fn a_run_keeps_its_own_copy_until_reloaded() {
    let project = with_bot();
    breaks(&project, "c");
    project
        .write("b.md", "two")
        .run(&CHAIN.replace("prompt: two", "prompt_file: b.md"), 1);
    project.write("b.md", "edited");
    project
        .flow(&["resume"])
        .exits(1)
        .says("--reload takes the edits");
    breaks(&project, "");
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["b", "c"]);
    assert_eq!(project.show(&project.view()["branch"], "b"), "edited");

    project
        .workflow("phases: {a: {promt: x}}")
        .flow(&["resume", "--reload"])
        .exits(2)
        .says("promt");
    assert_eq!(project.view()["status"], "succeeded");
}

#[test]
fn reloading_pays_only_for_calls_that_changed() {
    let project = with_bot();
    project.run(
        "phases: {a: {agent: bot, prompt: x, check: 'false', max_rounds: 1}}",
        1,
    );
    project.workflow(
        "phases: {a: {agent: bot, prompt: x, check: 'true', timeout: 5m}, new: {needs: a, agent: bot, prompt: y}}",
    );
    assert_eq!(calls_of(&project, &["resume", "--reload"], 0), ["new"]);
}

#[test]
fn another_agent_takes_over_without_repaying() {
    let project = with_bot();
    breaks(&project, "b");
    project
        .agent("spare", "note calls spare-$FLOW_PHASE; echo ok")
        .run(
            &format!(
                "agents: {{coder: bot}}\n{}",
                CHAIN.replace("agent: bot", "agent: coder")
            ),
            1,
        );
    assert_eq!(
        calls_of(&project, &["resume", "--agent", "coder=spare"], 0),
        ["spare-b", "spare-c"]
    );
}

#[test]
fn what_depended_on_a_rerun_seat_is_worked_out_again() {
    let project = Project::new();
    project
        .agent("steady", APPROVE)
        .agent("flaky", "exit 1")
        .run(
            r#"
phases:
  gate: { review: { candidates: [steady, flaky], subject: x } }
  report: { needs: gate, if_needs: ended, run: [echo, "{{phases.gate.output.approvals}}"] }
"#,
            1,
        );
    assert_eq!(project.view()["phases"]["report"]["output"], "1");
    assert_eq!(
        project
            .agent("flaky", APPROVE)
            .flow(&["resume", "--json"])
            .exits(0)
            .json()["phases"]["report"]["output"],
        "2"
    );
}

#[test]
fn a_branch_that_the_user_has_taken_is_left_alone() {
    let project = with_bot();
    breaks(&project, "c");
    let first = project.run(CHAIN, 1);
    project.git(&["switch", "-q", first["branch"].as_str().unwrap()]);
    breaks(&project, "");
    let second = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.git(&["rev-parse", "HEAD"]), first["commit"]);
    assert_eq!(project.files(&second["branch"]), ["a", "b", "c", "side"]);
}

#[test]
fn without_isolation_what_follows_a_redone_phase_is_really_redone() {
    let project = with_bot();
    let yaml = "workspace: {isolation: none}\ndefaults: {agent: bot, max_rounds: 1}\nphases: {a: {prompt: good}, b: {needs: a, prompt: x, check: grep good a}}";
    project.run(yaml, 0);
    assert_eq!(
        calls_of(
            project.workflow(&yaml.replace("prompt: good", "prompt: broken")),
            &["resume", "--reload"],
            1
        ),
        ["a", "b"]
    );
}

#[test]
fn another_reviewer_does_not_reopen_a_finished_round() {
    let project = Project::new();
    project
        .agent("coder", "note coded; echo $FLOW_ROUND > f; echo ok")
        .agent("critic", "echo 'VERDICT: NEEDS_CHANGES'");
    project.agent("down", "exit 1").agent("spare", APPROVE);
    project.workflow("phases: {a: {agent: coder, prompt: x, check: '[ $FLOW_ROUND = 1 ] || { note in; await go; }', review: {candidates: [critic, down], quorum: 1}}}");
    let running = project.spawn(&["run"]);
    project.await_lines("in", 1);
    running.signal(libc::SIGTERM).exits(4);
    project.sign("go");
    let run = project
        .flow(&["resume", "--agent", "down=spare", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        (
            project.show(&run["branch"], "f"),
            project.lines("coded").len()
        ),
        ("2".to_owned(), 2)
    );
}

#[test]
fn a_phase_that_follows_a_retried_one_is_not_paid_for_again() {
    let project = with_bot();
    project.run("phases: {lint: {run: 'false'}, b: {needs: lint, if_needs: ended, agent: bot, prompt: x, check: 'echo $$; [ $FLOW_ROUND = 2 ]'}}", 1);
    assert!(calls_of(&project, &["resume"], 1).is_empty());
}

#[test]
fn an_edit_to_a_phase_that_was_retried_keeps_its_rounds() {
    let project = with_bot();
    let yaml = "phases: {a: {agent: bot, prompt: x, max_rounds: 1, check: '[ $FLOW_ROUND = 3 ]'}}";
    project.run(yaml, 1);
    project.flow(&["resume"]).exits(1);
    assert_eq!(
        calls_of(
            project.workflow(&yaml.replace("max_rounds: 1", "max_rounds: 5")),
            &["resume", "--reload"],
            0
        ),
        ["a"]
    );
    // The work that a new check must pass is already there.
    assert!(
        calls_of(
            project.workflow(&yaml.replace("[ $FLOW_ROUND = 3 ]", "test -e a")),
            &["resume", "--reload"],
            0
        )
        .is_empty()
    );
}

#[test]
fn reloading_sees_a_new_continuation_and_a_changed_access() {
    let project = with_bot();
    let yaml = "agents: {it: {model: bot, access: read}}\nphases:\n  a: {agent: it, prompt: first-words}\n";
    project.run(yaml, 0);
    let yaml = format!("{yaml}  b: {{needs: a, continue: a, prompt: x}}");
    assert_eq!(
        calls_of(project.workflow(&yaml), &["resume", "--reload"], 0),
        ["b"]
    );
    assert_has(project.note("bot.1.prompt"), "first-words");
    assert_eq!(
        calls_of(
            project.workflow(&yaml.replace("read", "write")),
            &["resume", "--reload"],
            0
        ),
        ["a", "b"]
    );
}

#[test]
fn a_model_that_is_not_installed_is_refused_and_does_not_stick() {
    let project = Project::new();
    project.agent("bot", "test -e $NOTES/mended && echo done");
    project.run("phases: {a: {agent: bot, prompt: x}}", 1);
    project
        .flow(&["resume", "--agent", "bot=codex"])
        .exits(2)
        .says("codex");
    project.sign("mended");
    project.flow(&["resume"]).exits(0);
}
