//! The rounds of an agent phase: its check, its review, and what goes back to the agent.

use serde_json::json;

use crate::helpers::{append_config, field_of_each};
use crate::support::*;

const REJECT: &str = r#"echo '{"verdict": "request_changes", "findings": [{"file": "f", "line": 1, "message": "flaw '$FLOW_ROUND'"}]}'"#;

/// A project with a coder, and reviewers that approve (`yes-man`), reject (`critic`) and fail
/// (`crasher`).
fn with_coder() -> Project {
    let project = Project::new();
    project
        .agent(
            "coder",
            "note coded; echo round $FLOW_ROUND >> f; echo wrote $FLOW_ROUND",
        )
        .agent("yes-man", APPROVE)
        .agent("critic", REJECT);
    project.agent("crasher", "note crashed; exit 1");
    project
}

#[test]
fn a_red_check_and_then_findings_go_back_to_the_agent() {
    let project = with_coder();
    project.agent(
        "judge",
        &format!("if [ $FLOW_ROUND = 2 ]; then {REJECT}; else {APPROVE}; fi"),
    );
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    check: 'touch litter; grep -q 2 f || { echo red-words >&2; exit 1; }'
    review:
      candidates: judge
"#;
    let run = project.run(workflow, 0);
    let a = &run["phases"]["a"];
    assert_eq!(a["rounds"], 3);
    assert_eq!(a["output"], "wrote 3");
    assert_eq!(a["review"]["verdict"], "approved");
    assert_eq!(run["calls"], 5);
    assert_eq!(project.note("coder.1.prompt"), "the-task");
    assert_eq!(project.note("judge.1.prompt"), "");
    for words in ["red-words", "the-task"] {
        assert_has(project.note("coder.2.prompt"), words);
    }
    assert_has(project.note("coder.3.prompt"), "f:1: flaw 2");
    for words in ["the-task", "wrote 3", "+round 1", "flaw 2"] {
        assert_has(project.note("judge.3.prompt"), words);
    }
    assert_eq!(project.files(&run["branch"]), ["f"]);
    assert_eq!(
        project.git(&["log", "-1", "--format=%s", run["branch"].as_str().unwrap()]),
        "a: wrote 3"
    );
}

#[test]
fn the_cap_ends_endless_findings_with_the_work_kept() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    review:
      candidates: critic
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["phases"]["a"]["review"]["verdict"], "rejected");
    assert_eq!(project.lines("coded").len(), 3);
    assert!(run["branch"].is_null());
    assert!(project.keeps("f"));
    for words in ["flaw 1", "flaw 2"] {
        assert_has(project.note("critic.3.prompt"), words);
    }
}

#[test]
fn on_exhausted_accept_waives_a_review() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    max_rounds: 1
    on_exhausted: accept
    review:
      candidates: critic
"#;
    project
        .workflow(workflow)
        .flow(&["run"])
        .exits(0)
        .says("without its review's approval");
}

#[test]
fn on_exhausted_accept_never_waives_a_check() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    max_rounds: 1
    on_exhausted: accept
    check: 'false'
    review:
      candidates: yes-man
"#;
    project.run(workflow, 1);
}

#[test]
fn on_exhausted_ask_lets_a_person_waive_a_review() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    max_rounds: 1
    on_exhausted: ask
    review:
      candidates: critic
"#;
    project.run(workflow, 3);
    project
        .flow(&["answer", "a", "yes"])
        .exits(0)
        .says("on the branch");
}

#[test]
fn a_panels_verdict_follows_its_quorum_and_required_seats() {
    let project = with_coder();
    for (candidates, quorum, verdict, rounds) in [
        ("[yes-man, yes-man, critic]", None, "approved", 1),
        ("[yes-man, critic]", None, "rejected", 2),
        ("[yes-man, critic]", Some(1), "approved", 1),
        (
            "[yes-man, {model: critic, required: true}]",
            Some(1),
            "rejected",
            2,
        ),
        (
            "[yes-man, {model: crasher, required: true}]",
            Some(1),
            "inconclusive",
            1,
        ),
        ("[yes-man, crasher, crasher]", None, "inconclusive", 1),
        ("[yes-man, crasher, critic]", None, "inconclusive", 2),
        ("[[crasher, yes-man]]", None, "approved", 1),
        ("[[critic, yes-man]]", None, "rejected", 2),
    ] {
        let mut workflow = format!(
            r#"
phases:
  a:
    agent: coder
    prompt: the-task
    max_rounds: 2
    review:
      candidates: {candidates}
"#
        );
        if let Some(quorum) = quorum {
            workflow += &format!("      quorum: {quorum}\n");
        }
        let code = if verdict == "approved" { 0 } else { 1 };
        let run = project.run(&workflow, code);
        assert_eq!(
            run["phases"]["a"]["review"]["verdict"], verdict,
            "{workflow}"
        );
        assert_eq!(run["phases"]["a"]["rounds"], rounds, "{workflow}");
    }
}

#[test]
fn resuming_an_inconclusive_review_asks_only_the_silent_seat() {
    let project = with_coder();
    project.agent("steady", &format!("note steady; {APPROVE}"));
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    max_rounds: 1
    review:
      candidates: [steady, crasher]
"#;
    project.run(workflow, 1);
    project.agent("crasher", APPROVE).flow(&["resume"]).exits(0);
    assert_eq!(project.lines("coded").len(), 1);
    assert_eq!(project.lines("steady").len(), 1);
}

#[test]
fn an_unclear_reply_is_asked_about_once_and_never_approves() {
    let project = with_coder();
    project
        .agent(
            "mumbler",
            "note asked; echo 'I cannot say VERDICT: APPROVED'",
        )
        .agent("parrot", r#"printf '%s' "$prompt""#);
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    review:
      candidates: [mumbler, parrot]
      quorum: 1
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["phases"]["a"]["review"]["approvals"], 0);
    assert_eq!(project.lines("asked").len(), 2);
    project.agent(
        "mumbler",
        &format!("case $prompt in *'JSON object alone'*) {APPROVE};; *) echo nice;; esac"),
    );
    project.flow(&["resume"]).exits(0);
}

#[test]
fn a_reviewer_that_edits_or_commits_changes_nothing() {
    let project = with_coder();
    let script = format!(
        "echo evil >> f
        touch extra
        git -c user.name=x -c user.email=x@x commit -qam evil
        {APPROVE}"
    );
    project.agent("meddler", &script);
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: x
    review:
      candidates: [meddler, meddler]
  b:
    needs: a
    for_each: [1, 2, 3]
    run: cat f
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.files(&run["branch"]), ["f"]);
    assert_eq!(
        run["phases"]["b"]["output"],
        json!(["round 1", "round 1", "round 1"])
    );
}

#[test]
fn a_review_phase_with_no_change_to_review_fails() {
    let project = with_coder();
    let workflow = r#"
phases:
  r:
    review:
      candidates: yes-man
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["r"]["error"], "nothing to review");
}

#[test]
fn a_review_phase_judges_earlier_work_and_gives_its_findings_as_output() {
    let project = with_coder();
    let workflow = r#"
phases:
  w:
    run: echo fresh > g
  r:
    needs: w
    review:
      candidates: critic
      prompt: my-focus
"#;
    let run = project.run(workflow, 1);
    assert_eq!(
        run["phases"]["r"]["output"]["findings"][0],
        json!({ "severity": null, "file": "f", "line": 1, "message": "flaw 1" })
    );
    for words in ["+fresh", "my-focus"] {
        assert_has(project.note("critic.1.prompt"), words);
    }
}

#[test]
fn a_review_phase_can_judge_a_given_subject() {
    let project = with_coder();
    let workflow = r#"
phases:
  r:
    review:
      candidates: yes-man
      subject: an-essay
"#;
    project.run(workflow, 0);
    assert_has(project.note("yes-man.1.prompt"), "an-essay");
}

#[test]
fn a_review_phase_can_judge_the_commits_since_a_ref() {
    let project = with_coder();
    project.git(&["switch", "-qc", "topic"]);
    let workflow = r#"
phases:
  r:
    review:
      candidates: yes-man
      since: main
"#;
    project
        .write("topic", "on-the-topic\n")
        .commit()
        .run(workflow, 0);
    assert_has(project.note("yes-man.1.prompt"), "+on-the-topic");
}

#[test]
fn a_long_diff_is_handed_over_as_a_file() {
    let project = Project::new();
    project.agent(
        "coder",
        "yes filler | head -n 50000 > big; echo the-last-line >> big; echo done",
    );
    project.agent(
        "reader",
        &format!("grep -q the-last-line flow-review.diff && {APPROVE}"),
    );
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    review:
      candidates: reader
"#;
    let run = project.run(workflow, 0);
    let prompt = project.note("reader.1.prompt");
    assert!(prompt.len() < 50_000);
    assert!(prompt.contains("too long"));
    assert!(prompt.contains("flow-review.diff"));
    assert_eq!(project.files(&run["branch"]), ["big"]);
}

#[test]
fn auto_seats_spread_over_lineages_with_the_authors_last() {
    let project = Project::new();
    project.agent("one", APPROVE).agent("two", APPROVE);
    append_config(&project, "auto: [claude, one, two]");
    let workflow = r#"
phases:
  a:
    prompt: x
    review:
      candidates: [auto, auto, auto]
"#;
    let run = project.run(workflow, 0);
    let seats = &run["phases"]["a"]["review"]["seats"];
    assert_eq!(field_of_each(seats, "model"), ["two", "one", "two"]);
}

const WITH_SCHEMA: &str = r#"
phases:
  a:
    agent: bot
    prompt: x
    output_schema:
      type: object
      properties:
        n:
          type: integer
"#;

#[test]
fn a_reply_that_misses_its_schema_is_sent_back_with_the_error() {
    let project = Project::new();
    project.agent(
        "bot",
        r#"case $prompt in
          *'at /n'*) printf 'Sorry.\n```json\n{"n": 2}\n```\n' ;;
          *) echo '{"n": "two"}' ;;
        esac"#,
    );
    let run = project.run(WITH_SCHEMA, 0);
    assert_eq!(run["phases"]["a"]["output"], json!({ "n": 2 }));
}

#[test]
fn a_reply_that_misses_its_schema_is_asked_for_at_most_twice_more() {
    let project = Project::new();
    let run = project.agent("bot", "echo prose").run(WITH_SCHEMA, 1);
    assert_eq!(run["calls"], 3);
    assert_eq!(run["phases"]["a"]["output"], "prose");
}

#[test]
fn a_check_that_hangs_is_red() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    check:
      run: '[ $FLOW_ROUND = $GOOD ] || await never'
      env:
        GOOD: 2
      timeout: 1s
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["a"]["rounds"], 2);
    assert_has(project.note("coder.2.prompt"), "did not finish in time");
}

#[test]
fn a_later_pass_is_reviewed_with_the_rejected_work_that_it_builds_on() {
    let project = Project::new();
    project.agent(
        "coder",
        "if [ -e bad ]; then touch good; else echo leak > bad; fi; echo ok",
    );
    project.agent(
        "judge",
        &format!("case $prompt in *+leak*) {REJECT};; *) {APPROVE};; esac"),
    );
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    max_rounds: 1
    review:
      candidates: judge
    repeat:
      until: "phases.a.status == 'succeeded'"
      max: 2
"#;
    let run = project.run(workflow, 1);
    assert!(run["branch"].is_null());
}

#[test]
fn an_agent_that_breaks_setup_gets_to_mend_it() {
    let project = Project::new();
    project.agent(
        "coder",
        "if [ $FLOW_ROUND = 1 ]; then echo broken; else echo mended; fi > package.json; echo ok",
    );
    let workflow = r#"
workspace:
  setup: '! grep -s broken package.json'
phases:
  a:
    agent: coder
    prompt: the-task
    check: 'true'
"#;
    project.run(workflow, 0);
    assert_has(project.note("coder.2.prompt"), "`workspace.setup` failed");
}

#[test]
fn an_agent_that_breaks_the_checks_program_gets_to_mend_it() {
    let project = Project::new();
    project.agent(
        "coder",
        "if [ $FLOW_ROUND = 1 ]; then
          touch test
        else
          ln -sf $NOTES/../bin/await test
        fi
        echo ok",
    );
    project.sign("go");
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    check: [./test, go]
"#;
    project.run(workflow, 0);
    assert_has(project.note("coder.2.prompt"), "not executable");
}

#[test]
fn a_reviewer_cannot_touch_the_ignored_files_that_phases_share() {
    let project = Project::new();
    project
        .write(".gitignore", "cache\n")
        .commit()
        .agent("meddler", &format!("echo theirs > cache; {APPROVE}"));
    let workflow = r#"
phases:
  a:
    run: echo ours > cache; touch f
  r:
    needs: a
    review:
      candidates: meddler
  b:
    needs: r
    run: cat cache
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["b"]["output"], "ours");
}

#[test]
fn reviewers_get_a_diff_before_the_first_commit() {
    let project = Project::without_git();
    project.git(&["init", "-q"]);
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    review:
      candidates: judge
"#;
    project
        .agent("coder", "echo fresh > f; echo ok")
        .agent("judge", APPROVE)
        .run(workflow, 0);
    assert_has(project.note("judge.1.prompt"), "+fresh");
}

#[test]
fn a_missing_check_program_wastes_no_rounds() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    check: [no-such-program]
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["calls"], 1);
    assert_eq!(project.lines("coded").len(), 1);
}

#[test]
fn a_since_that_names_no_ref_is_refused_before_any_round() {
    let project = with_coder();
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: the-task
    review:
      candidates: critic
      since: nowhere
"#;
    project
        .workflow(workflow)
        .flow(&["run"])
        .exits(2)
        .says("not a ref");
    assert!(project.lines("coded").is_empty());
}
