//! Caveats: whatever weakens a success is reported wherever that success is.

use serde_json::json;

use crate::helpers::caveat_kinds;
use crate::support::*;

const REJECT: &str = r#"echo '{"verdict": "request_changes", "summary": "It leaks, @everyone."}'"#;

/// A project with a coder, a reviewer `kind` that approves, and a reviewer `strict` that rejects.
fn with_reviewers() -> Project {
    let project = Project::new();
    project.agent("coder", r#"echo work >>"work$FLOW_TASK"; echo done"#);
    project.agent("kind", APPROVE).agent("strict", REJECT);
    project
}

#[test]
fn a_clean_pass_has_no_caveats() {
    let workflow = r#"
phases:
  fix:
    agent: coder
    prompt: Fix.
    review:
      candidates: [kind]
"#;
    let run = with_reviewers().run(workflow, 0);
    assert_eq!(run["caveats"], json!([]));
    assert_eq!(run["phases"]["fix"]["caveats"], json!([]));
}

#[test]
fn a_waiver_by_yes_is_in_the_summary_the_view_the_json_and_the_pull_request() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  fix:
    agent: coder
    prompt: Fix.
    review:
      candidates: [strict]
    max_rounds: 1
    on_exhausted: ask
land:
  via: pr
  body: A body of my own.
"#;
    project.on_github().workflow(workflow);
    let caveat = "`fix`: it was accepted without its review's approval, by `--yes`; \
        after 1 round, the review rejected it (0 of 1 approval needed): It leaks, @everyone.";
    let ran = project
        .flow(&["run", "--yes", "--json"])
        .exits(0)
        .says(&format!("Caveat, waived: {caveat}"));
    assert_eq!(
        ran.json()["caveats"],
        json!([{ "kind": "waived", "message": caveat }])
    );
    assert_eq!(caveat_kinds(&ran.json()["phases"]["fix"]), ["waived"]);
    project.flow(&["view"]).says("1 caveat").says(caveat);
    let in_body = format!(
        "A body of my own.\n\nCaveats:\n\n- waived: `{}`",
        caveat.replace('`', "")
    );
    assert_has(project.note("gh.create"), &in_body);
}

#[test]
fn an_outvoted_objection_is_a_caveat_of_its_item_its_group_and_the_run() {
    let workflow = r#"
phases:
  group:
    phases:
      fix:
        for_each: [one]
        agent: coder
        prompt: Fix.
        review:
          candidates: [kind, strict]
          quorum: 1
outputs:
  kind: phases.group.caveats[0].kind
"#;
    let run = with_reviewers().run(workflow, 0);
    let objection = "strict asked for changes, and was outvoted: It leaks, @everyone.";
    let dissent =
        |part: &str| json!([{ "kind": "dissent", "message": format!("`{part}`: {objection}") }]);
    assert_eq!(run["phases"]["group"]["caveats"], dissent("fix/each[0]"));
    assert_eq!(run["caveats"], dissent("group/fix/each[0]"));
    assert_eq!(run["outputs"]["kind"], "dissent");
}

#[test]
fn a_phase_that_only_reviews_reports_its_dissent() {
    let workflow = r#"
phases:
  judge:
    review:
      candidates: [kind, strict]
      quorum: 1
      subject: x
"#;
    let run = with_reviewers().run(workflow, 0);
    assert_eq!(caveat_kinds(&run), ["dissent"]);
}

#[test]
fn a_waived_task_is_a_caveat_of_its_swarm() {
    let workflow = r#"
phases:
  build:
    workers:
      - agent: coder
    queue:
      tasks:
        - id: a
          summary: Do it.
    review:
      candidates: [strict]
    max_rounds: 1
    on_exhausted: accept
"#;
    let run = with_reviewers().run(workflow, 0);
    assert_eq!(caveat_kinds(&run), ["waived"]);
    assert_has(
        &run["caveats"][0]["message"],
        "`build/task[a]`: it was accepted",
    );
    assert_has(
        &run["phases"]["build"]["caveats"][0]["message"],
        "`task[a]`: it was accepted",
    );
}

#[test]
fn a_waiver_in_an_earlier_pass_of_a_group_is_not_forgotten() {
    let project = with_reviewers();
    project.agent(
        "mellowing",
        &format!("note seen x; [ $(wc -l <$NOTES/seen) = 1 ] && {REJECT} || {APPROVE}"),
    );
    let workflow = r#"
phases:
  loop:
    repeat:
      until: iteration == 2
      max: 2
    phases:
      fix:
        agent: coder
        prompt: Fix.
        review:
          candidates: [mellowing]
        max_rounds: 1
        on_exhausted: accept
"#;
    let run = project.run(workflow, 0);
    assert_eq!(caveat_kinds(&run), ["waived"]);
}

#[test]
fn a_workflows_test_can_expect_caveats() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  fix:
    prompt: Fix.
    review: {}
    max_rounds: 1
    on_exhausted: accept
"#;
    project.workflow(workflow);
    let tests = r#"
tests:
  - name: right
    replies: &replies
      - role: agent
      - role: reviewer
        reply: "VERDICT: NEEDS_CHANGES"
    expect:
      caveats: [waived]
      phases:
        fix:
          caveats: [waived]
  - name: wrong
    replies: *replies
    expect:
      caveats: []
"#;
    project.write("flow.test.yaml", tests);
    let tests = project.flow(&["test", "--json"]).exits(1).json()["tests"].clone();
    assert_eq!(tests[0]["failures"], json!([]));
    assert_eq!(
        tests[1]["failures"],
        json!(["the caveats are [waived], not []"])
    );
}

/// Two items that each pass the check, though nothing checks their merged work.
const CHECKED_APART: &str = r#"
phases:
  parts:
    for_each: [a, b]
    env:
      FILE: '{{item}}'
    agent: writer
    prompt: Write.
    check: 'true'
"#;

#[test]
fn parts_that_were_only_checked_apart_are_an_unchecked_merge() {
    let project = Project::new();
    project
        .agent("writer", "touch $FILE; echo done")
        .on_github();
    let workflow = format!(
        r#"
{CHECKED_APART}
land: pr
"#
    );
    let run = project.run(&workflow, 0);
    assert_eq!(caveat_kinds(&run), ["unchecked_merge"]);
    assert_has(project.note("gh.create"), "- unchecked_merge: ");
}

#[test]
fn a_later_command_covers_the_joined_parts() {
    let project = Project::new();
    project.agent("writer", "touch $FILE; echo done");
    let workflow = format!(
        r#"
{CHECKED_APART}
  test:
    needs: parts
    run: 'true'
"#
    );
    let run = project.run(&workflow, 0);
    assert_eq!(run["caveats"], json!([]));
}

#[test]
fn a_land_check_covers_the_joined_parts() {
    let project = Project::new();
    project.agent("writer", "touch $FILE; echo done");
    let workflow = format!(
        r#"
{CHECKED_APART}
land:
  check: 'true'
"#
    );
    let run = project.run(&workflow, 0);
    assert_eq!(run["caveats"], json!([]));
}
