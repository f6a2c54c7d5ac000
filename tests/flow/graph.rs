//! How phases are scheduled: needs, conditions, items, loops, retries and caps.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_diamond_runs_side_by_side_and_joins() {
    let project = Project::new();
    let workflow = r#"
phases:
  top:
    run: touch top
  left:
    needs: top
    run: "note l; await r; touch left"
  right:
    needs: top
    run: "note r; await l; touch right"
  bottom:
    needs: [left, right]
    run: "echo *t top"
outputs:
  seen: "phases.bottom.output.split(' ')"
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["outputs"], json!({ "seen": ["left", "right", "top"] }));
    assert_eq!(
        run["branch"],
        format!("flow/{}", run["id"].as_str().unwrap())
    );
    assert_eq!(project.files(&run["branch"]), ["left", "right", "top"]);
    assert_eq!(run["phases"]["left"]["changed"], json!(["left"]));
    assert_eq!(
        project.git(&["status", "--porcelain", "--branch"]),
        "## main\n?? flow.yaml"
    );
    assert!(project.worktrees().is_empty());
}

#[test]
fn one_failed_branch_fails_the_run_and_the_other_lands() {
    let project = Project::new();
    let workflow = r#"
phases:
  good:
    run: "await failed; touch good"
  bad:
    run: "touch half; echo partial; echo why >&2; note failed; exit 7"
  after:
    needs: bad
    run: touch never
  rescue:
    needs: bad
    if_needs: failed
    run: touch rescue
  idle:
    needs: good
    if_needs: failed
    run: touch never
  always:
    needs: [after]
    if_needs: ended
    run: "test ! -e half"
"#;
    let run = project.run(workflow, 1);
    assert_eq!(
        statuses(&run),
        "good=succeeded bad=failed after=blocked rescue=succeeded idle=skipped always=succeeded"
    );
    let bad = &run["phases"]["bad"];
    assert_eq!(bad["exit_code"], 7);
    assert_eq!(bad["output"], "partial");
    assert_eq!(bad["stderr"], "why\n");
    assert_eq!(project.files(&run["branch"]), ["good", "rescue"]);
    assert!(project.keeps("half"));
    project
        .flow(&["view"])
        .says("bad failed: the command exited with code 7: why")
        .says("kept at refs/flow/")
        .says("flow resume");
}

#[test]
fn skipped_and_allowed_phases_hold_nothing_up() {
    let workflow = r#"
phases:
  a:
    run: "false | true"
    allow_failure: true
  b:
    needs: a
    if: phases.a.status == "succeeded"
    run: "false"
  c:
    needs: b
    run: true
"#;
    let run = Project::new().run(workflow, 0);
    assert_eq!(statuses(&run), "a=failed b=skipped c=succeeded");
    assert_eq!(run["branch"], Value::Null);
    assert_eq!(run["cost_usd"], Value::Null);
    assert_eq!(run["calls"], 0);
}

#[test]
fn a_conflict_fails_the_join_by_name_and_loses_nothing() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: echo a > README
  b:
    run: echo b > README; touch b
  c:
    needs: [a, b]
    run: 'true'
"#;
    let run = project.run(workflow, 1);
    assert_has(
        &run["phases"]["c"]["error"],
        "conflicts with the others in README",
    );
    assert_eq!(project.show(&run["branch"], "README"), "a");
    assert!(project.keeps("b"));
}

#[test]
fn items_keep_their_order_and_succeeded_ones_flow_on() {
    let project = Project::new();
    let workflow = r#"
phases:
  list:
    run: "echo '[\"a\", \"b\", \"skip\", \"c\"]'"
    output_schema:
      type: array
  each:
    needs: list
    for_each: phases.list.output
    as: name
    if: name != "skip"
    env:
      N: "{{name}}"
      I: "{{index}}"
    run: 'touch $N; note ran; [ $N != a ] || await c; note $N; echo "$FLOW_PHASE $I"; [ $N != b ]'
  none:
    for_each: "null"
    run: "false"
"#;
    let run = project.run(workflow, 1);
    let each = &run["phases"]["each"];
    assert_eq!(
        each["output"],
        json!(["each/each[0] 0", "each/each[1] 1", null, "each/each[3] 3"])
    );
    assert_eq!(each["items"][1]["item"], "b");
    assert_eq!(each["items"][1]["status"], "failed");
    assert_eq!(each["items"][2]["status"], "skipped");
    assert_eq!(project.files(&run["branch"]), ["a", "c"]);
    assert_eq!(run["phases"]["none"]["status"], "succeeded");
    assert_eq!(run["phases"]["none"]["output"], json!([]));
}

#[test]
fn sequential_items_build_on_each_other_until_one_fails() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    for_each: [1, 2, 3, 4]
    sequential: true
    env:
      N: '{{item}}'
    run: 'echo $N >> log; [ $N != 3 ]'
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["phases"]["a"]["items"][3]["status"], "blocked");
    assert_eq!(project.show(&run["branch"], "log"), "1\n2");
}

/// Runs a workflow whose agent `worker` or program `work` does the work, and gives the most copies
/// of it that ran at once.
fn most_at_once(workflow: &str) -> i32 {
    let project = Project::new();
    // Each stays until a second has arrived, so that a cap of 2 is also seen to be reached.
    let work = "note log +
        until [ $(grep -c + $NOTES/log) -ge 2 ]; do sleep 0.01; done
        note log -
        echo ok";
    project.agent("worker", work).program("work", work);
    project.run(workflow, 0);
    let mut running = 0;
    let mut most = 0;
    for line in project.lines("log") {
        running += if line == "+" { 1 } else { -1 };
        most = most.max(running);
    }
    most
}

#[test]
fn the_total_cap_bounds_the_agents_that_run_at_once() {
    let workflow = r#"
concurrency:
  total: 2
phases:
  a:
    for_each: [1, 2, 3, 4, 5, 6]
    agent: worker
    prompt: x
"#;
    assert_eq!(most_at_once(workflow), 2);
}

#[test]
fn the_cap_of_a_harness_bounds_its_agents_that_run_at_once() {
    let workflow = r#"
concurrency:
  per_harness:
    worker: 2
phases:
  a:
    for_each: [1, 2, 3, 4, 5, 6]
    agent: worker
    prompt: x
"#;
    assert_eq!(most_at_once(workflow), 2);
}

#[test]
fn the_cap_on_commands_bounds_those_that_run_at_once() {
    let workflow = r#"
concurrency:
  commands: 2
phases:
  a:
    for_each: [1, 2, 3, 4, 5, 6]
    run: work
"#;
    assert_eq!(most_at_once(workflow), 2);
}

#[test]
fn max_parallel_bounds_the_items_that_run_at_once() {
    let workflow = r#"
phases:
  a:
    for_each: [1, 2, 3, 4, 5, 6]
    run: work
    max_parallel: 2
"#;
    assert_eq!(most_at_once(workflow), 2);
}

#[test]
fn nested_fan_outs_finish_under_a_cap_of_one_with_few_worktrees() {
    let project = Project::new();
    let script = "mkdir $NOTES/alone || exit 1
        note dirs $PWD
        rmdir $NOTES/alone
        echo 'VERDICT: APPROVED'";
    project.agent("worker", script);
    let workflow = r#"
concurrency:
  total: 1
phases:
  outer:
    for_each: [1, 2, 3]
    phases:
      inner:
        for_each: [1, 2, 3]
        agent: worker
        prompt: x
        check: "true"
        review:
          candidates: [worker]
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["calls"], 18);
    let worktrees: std::collections::HashSet<_> = project.lines("dirs").into_iter().collect();
    assert!(worktrees.len() <= 8);
}

/// A loop whose condition holds after its third pass.
fn loop_of_three_passes(max: u32) -> String {
    format!(
        r#"
phases:
  loop:
    repeat:
      until: phases.test.status == "succeeded"
      max: {max}
    outputs:
      count: int(phases.add.output.trim())
    phases:
      add:
        env:
          LINE: "{{{{iteration}}}} after {{{{previous.output.count}}}}"
        run: 'echo "$LINE" >> log; wc -l < log'
      test:
        needs: add
        allow_failure: true
        run: "grep -q '^3' log"
"#
    )
}

#[test]
fn a_loop_runs_from_its_last_commit_until_its_condition_holds() {
    let project = Project::new();
    let run = project.run(&loop_of_three_passes(5), 0);
    assert_eq!(run["phases"]["loop"]["output"], json!({ "count": 3 }));
    assert_eq!(
        project.show(&run["branch"], "log"),
        "1 after \n2 after 1\n3 after 2"
    );
}

#[test]
fn a_loop_fails_when_its_condition_does_not_hold_after_max_passes() {
    let project = Project::new();
    let run = project.run(&loop_of_three_passes(2), 1);
    assert_has(
        &run["phases"]["loop"]["error"],
        "did not hold after 2 passes",
    );
}

/// A loop whose command fails in the first pass, and succeeds in the second.
fn loop_that_fails_once(until: &str) -> String {
    format!(
        r#"
phases:
  a:
    run: 'echo >> n; echo x; [ $(wc -l < n) -eq 2 ]'
    repeat:
      until: '{until}'
      max: 3
"#
    )
}

#[test]
fn a_loop_goes_on_after_a_failed_pass_if_until_asks_how_it_ended() {
    let project = Project::new();
    project.run(&loop_that_fails_once("phases.a.exit_code == 0"), 0);
}

#[test]
fn a_failed_pass_ends_a_loop_whose_until_does_not_ask_how_it_ended() {
    let project = Project::new();
    let run = project.run(&loop_that_fails_once(r#"phases.a.output == "x""#), 1);
    assert_has(&run["phases"]["a"]["error"], "exited with code 1");
}

#[test]
fn each_retry_starts_from_the_starting_commit() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    retries: 2
    run: 'echo x >> f; note tries; [ $(wc -l < $NOTES/tries) -eq 2 ]'
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.show(&run["branch"], "f"), "x");
    assert_eq!(project.lines("tries").len(), 2);
}

#[test]
fn best_of_n_keeps_only_the_chosen_attempt() {
    let project = Project::new();
    let workflow = r#"
phases:
  tries:
    for_each: [a, b, c]
    propagate: false
    env:
      N: "{{item}}"
    run: echo $N > README
  judge:
    needs: tries
    stdin: "{{#each phases.tries.items}}{{item}}:{{diff}}{{/each}}"
    run: grep -c '^+[abc]$'
    output_schema:
      type: integer
  take:
    needs: judge
    start_from: "phases.tries.items[phases.judge.output - 2].commit"
    run: touch taken
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.show(&run["branch"], "README"), "b");
    assert_eq!(project.files(&run["branch"]), ["taken"]);
}

#[test]
fn an_expression_that_cannot_be_worked_out_fails_its_phase() {
    let workflow = r#"
phases:
  a:
    run: "echo {}"
    output_schema:
      type: object
  missing:
    needs: a
    if: phases.a.output.nope
    run: "true"
  text:
    if: "'yes'"
    run: "true"
  shape:
    run: echo 5
    output_schema:
      type: string
  start:
    start_from: "'nowhere'"
    run: "true"
"#;
    let run = Project::new().run(workflow, 1);
    assert_eq!(
        statuses(&run),
        "a=succeeded missing=failed text=failed shape=failed start=failed"
    );
    assert_has(&run["phases"]["missing"]["error"], "there is no `nope`");
}

#[test]
fn a_mock_stands_in_for_agents_only() {
    let project = Project::new();
    let mock = r#"
replies:
  - role: reviewer
    round: 1
    reply:
      verdict: request_changes
      summary: too short
  - role: reviewer
    reply: "VERDICT: APPROVED"
  - phase: fix
    when: too short
    files:
      src/f: longer
    cost_usd: 0.5
  - phase: fix
    files:
      src/f: short
    cost_usd: 0.25
"#;
    project.write("mock.yaml", mock);
    let workflow = r#"
phases:
  fix:
    agent: claude
    prompt: x
    check: test -e src/f
    review: {}
  other:
    prompt: y
"#;
    project.workflow(workflow);
    let run = project
        .flow(&["run", "--mock", "mock.yaml", "--json"])
        .exits(1)
        .json();
    assert_eq!(run["phases"]["fix"]["rounds"], 2);
    assert_eq!(run["cost_usd"], 0.75);
    assert_eq!(run["unpriced_calls"], 2);
    assert_eq!(project.show(&run["branch"], "src/f"), "longer");
    assert_has(&run["phases"]["other"]["error"], "no mock rule fits");
}

#[test]
fn the_demo_needs_only_git_and_a_shell() {
    let project = Project::without_git();
    for entry in project.root.join("bin").read_dir().unwrap() {
        let tool = entry.unwrap();
        if !["git", "sh"].contains(&tool.file_name().to_str().unwrap()) {
            std::fs::remove_file(tool.path()).unwrap();
        }
    }
    project
        .flow(&["demo"])
        .exits(0)
        .says("scripted")
        .says("rejected")
        .says("approved")
        .says("on the branch flow/");
    let mut temporary_files = project.root.join("tmp").read_dir().unwrap();
    let demo_dir = temporary_files.next().unwrap().unwrap().path();
    let demo_test_passes = || {
        let mut command = project.command("sh");
        command.arg("test.sh").current_dir(&demo_dir);
        command.output().unwrap().status.success()
    };
    assert!(!demo_test_passes());
    let git = |args: &[&str]| project.git(&[&["-C", demo_dir.to_str().unwrap()], args].concat());
    let branch = git(&["branch", "--list", "flow/*"]);
    git(&["switch", branch.trim()]);
    assert!(demo_test_passes());
}

#[test]
fn the_demo_refuses_an_agent_that_is_not_installed() {
    let project = Project::without_git();
    project
        .flow(&["demo", "--agent", "codex"])
        .exits(2)
        .says("codex is not installed");
}
