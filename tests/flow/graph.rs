use serde_json::json;

use crate::support::*;

#[test]
fn a_diamond_runs_side_by_side_and_joins() {
    let project = Project::new();
    let run = project.run(
        r#"
phases:
  top: { run: touch top }
  left: { needs: top, run: "note l; await r; touch left" }
  right: { needs: top, run: "note r; await l; touch right" }
  bottom: { needs: [left, right], run: "echo *t top" }
outputs: { seen: "phases.bottom.output.split(' ')" }
"#,
        0,
    );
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
    let run = project.run(
        r#"
phases:
  good: { run: "await failed; touch good" }
  bad: { run: "touch half; echo partial; echo why >&2; note failed; exit 7" }
  after: { needs: bad, run: touch never }
  rescue: { needs: bad, if_needs: failed, run: touch rescue }
  idle: { needs: good, if_needs: failed, run: touch never }
  always: { needs: [after], if_needs: ended, run: "test ! -e half" }
"#,
        1,
    );
    assert_eq!(
        statuses(&run),
        "good=succeeded bad=failed after=blocked rescue=succeeded idle=skipped always=succeeded"
    );
    let bad = &run["phases"]["bad"];
    assert_eq!(
        (&bad["exit_code"], &bad["output"], &bad["stderr"]),
        (&json!(7), &json!("partial"), &json!("why\n"))
    );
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
    let run = Project::new().run(
        r#"
phases:
  a: { run: "false | true", allow_failure: true }
  b: { needs: a, if: phases.a.status == "succeeded", run: "false" }
  c: { needs: b, run: true }
"#,
        0,
    );
    assert_eq!(statuses(&run), "a=failed b=skipped c=succeeded");
    assert_eq!(
        (&run["branch"], &run["cost_usd"], &run["calls"]),
        (&json!(null), &json!(null), &json!(0))
    );
}

#[test]
fn a_conflict_fails_the_join_by_name_and_loses_nothing() {
    let project = Project::new();
    let run = project.run(
        "phases: {a: {run: echo a > README}, b: {run: echo b > README; touch b}, c: {needs: [a, b], run: 'true'}}",
        1,
    );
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
    let run = project.run(
        r#"
phases:
  list: { run: "echo '[\"a\", \"b\", \"skip\", \"c\"]'", output_schema: { type: array } }
  each:
    needs: list
    for_each: phases.list.output
    as: name
    if: name != "skip"
    env: { N: "{{name}}", I: "{{index}}" }
    run: 'touch $N; note ran; [ $N != a ] || await c; note $N; echo "$FLOW_PHASE $I"; [ $N != b ]'
  none: { for_each: "null", run: "false" }
"#,
        1,
    );
    let each = &run["phases"]["each"];
    assert_eq!(
        each["output"],
        json!(["each/each[0] 0", "each/each[1] 1", null, "each/each[3] 3"])
    );
    assert_eq!(
        (
            &each["items"][1]["item"],
            &each["items"][1]["status"],
            &each["items"][2]["status"]
        ),
        (&json!("b"), &json!("failed"), &json!("skipped"))
    );
    assert_eq!(project.files(&run["branch"]), ["a", "c"]);
    assert_eq!(
        (
            &run["phases"]["none"]["status"],
            &run["phases"]["none"]["output"]
        ),
        (&json!("succeeded"), &json!([]))
    );
}

#[test]
fn sequential_items_build_on_each_other_until_one_fails() {
    let project = Project::new();
    let run = project.run(
        "phases: {a: {for_each: [1, 2, 3, 4], sequential: true, env: {N: '{{item}}'}, run: 'echo $N >> log; [ $N != 3 ]'}}",
        1,
    );
    assert_eq!(run["phases"]["a"]["items"][3]["status"], "blocked");
    assert_eq!(project.show(&run["branch"], "log"), "1\n2");
}

#[test]
fn caps_bound_what_runs_at_once() {
    let most_at_once = |settings: &str, action: &str| {
        let project = Project::new();
        // Each stays until a second has arrived, so that a cap of 2 is also seen to be reached.
        let work = "note log +; until [ $(grep -c + $NOTES/log) -ge 2 ]; do sleep 0.01; done; note log -; echo ok";
        project.agent("worker", work).program("work", work);
        project.run(
            &format!("{settings}\nphases: {{a: {{for_each: [1, 2, 3, 4, 5, 6], {action}}}}}"),
            0,
        );
        let levels = project.lines("log").into_iter().scan(0, |level, line| {
            *level += if line == "+" { 1 } else { -1 };
            Some(*level)
        });
        levels.max().unwrap()
    };
    assert_eq!(
        most_at_once("concurrency: {total: 2}", "agent: worker, prompt: x"),
        2
    );
    assert_eq!(
        most_at_once(
            "concurrency: {per_harness: {worker: 2}}",
            "agent: worker, prompt: x"
        ),
        2
    );
    assert_eq!(most_at_once("concurrency: {commands: 2}", "run: work"), 2);
    assert_eq!(most_at_once("", "run: work, max_parallel: 2"), 2);
}

#[test]
fn nested_fan_outs_finish_under_a_cap_of_one_with_few_worktrees() {
    let project = Project::new();
    project
        .agent("worker", "mkdir $NOTES/alone || exit 1; note dirs $PWD; rmdir $NOTES/alone; echo 'VERDICT: APPROVED'");
    let run = project.run(
        r#"
concurrency: { total: 1 }
phases:
  outer:
    for_each: [1, 2, 3]
    phases:
      inner: { for_each: [1, 2, 3], agent: worker, prompt: x, check: "true", review: { candidates: [worker] } }
"#,
        0,
    );
    assert_eq!(run["calls"], 18);
    assert!(
        project
            .lines("dirs")
            .into_iter()
            .collect::<std::collections::HashSet<_>>()
            .len()
            <= 8
    );
}

#[test]
fn a_loop_runs_from_its_last_commit_until_its_condition_holds() {
    let project = Project::new();
    let yaml = |max| {
        format!(
            r#"
phases:
  loop:
    repeat: {{ until: phases.test.status == "succeeded", max: {max} }}
    outputs: {{ count: int(phases.add.output.trim()) }}
    phases:
      add: {{ env: {{ LINE: "{{{{iteration}}}} after {{{{previous.output.count}}}}" }}, run: 'echo "$LINE" >> log; wc -l < log' }}
      test: {{ needs: add, allow_failure: true, run: "grep -q '^3' log" }}
"#
        )
    };
    let run = project.run(&yaml(5), 0);
    assert_eq!(run["phases"]["loop"]["output"], json!({ "count": 3 }));
    assert_eq!(
        project.show(&run["branch"], "log"),
        "1 after \n2 after 1\n3 after 2"
    );
    assert_has(
        &project.run(&yaml(2), 1)["phases"]["loop"]["error"],
        "did not hold after 2 passes",
    );
}

#[test]
fn a_failed_pass_ends_a_loop_unless_until_asks_how_it_ended() {
    let project = Project::new();
    let looped = |until: &str| {
        format!(
            "phases: {{a: {{run: 'echo >> n; echo x; [ $(wc -l < n) -eq 2 ]', repeat: {{until: '{until}', max: 3}}}}}}"
        )
    };
    project.run(&looped("phases.a.exit_code == 0"), 0);
    assert_has(
        &project.run(&looped(r#"phases.a.output == "x""#), 1)["phases"]["a"]["error"],
        "exited with code 1",
    );
}

#[test]
fn each_retry_starts_from_the_starting_commit() {
    let project = Project::new();
    let run =
        project.run("phases: {a: {retries: 2, run: 'echo x >> f; note tries; [ $(wc -l < $NOTES/tries) -eq 2 ]'}}", 0);
    assert_eq!(
        (
            project.show(&run["branch"], "f"),
            project.lines("tries").len()
        ),
        ("x".to_owned(), 2)
    );
}

#[test]
fn best_of_n_keeps_only_the_chosen_attempt() {
    let project = Project::new();
    let run = project.run(
        r#"
phases:
  tries: { for_each: [a, b, c], propagate: false, env: { N: "{{item}}" }, run: echo $N > README }
  judge:
    needs: tries
    stdin: "{{#each phases.tries.items}}{{item}}:{{diff}}{{/each}}"
    run: grep -c '^+[abc]$'
    output_schema: { type: integer }
  take: { needs: judge, start_from: "phases.tries.items[phases.judge.output - 2].commit", run: touch taken }
"#,
        0,
    );
    assert_eq!(
        (
            project.show(&run["branch"], "README"),
            project.files(&run["branch"])
        ),
        ("b".to_owned(), vec!["taken".to_owned()])
    );
}

#[test]
fn an_expression_that_cannot_be_worked_out_fails_its_phase() {
    let run = Project::new().run(
        r#"
phases:
  a: { run: "echo {}", output_schema: { type: object } }
  missing: { needs: a, if: phases.a.output.nope, run: "true" }
  text: { if: "'yes'", run: "true" }
  shape: { run: echo 5, output_schema: { type: string } }
  start: { start_from: "'nowhere'", run: "true" }
"#,
        1,
    );
    assert_eq!(
        statuses(&run),
        "a=succeeded missing=failed text=failed shape=failed start=failed"
    );
    assert_has(&run["phases"]["missing"]["error"], "there is no `nope`");
}

#[test]
fn a_mock_stands_in_for_agents_only() {
    let project = Project::new();
    project.write(
        "mock.yaml",
        r#"
replies:
  - { role: reviewer, round: 1, reply: { verdict: request_changes, summary: too short } }
  - { role: reviewer, reply: "VERDICT: APPROVED" }
  - { phase: fix, when: too short, files: { src/f: longer }, cost_usd: 0.5 }
  - { phase: fix, files: { src/f: short }, cost_usd: 0.25 }
"#,
    );
    project.workflow("phases: {fix: {agent: claude, prompt: x, check: test -e src/f, review: {}}, other: {prompt: y}}");
    let run = project
        .flow(&["run", "--mock", "mock.yaml", "--json"])
        .exits(1)
        .json();
    assert_eq!(
        (
            &run["phases"]["fix"]["rounds"],
            &run["cost_usd"],
            &run["unpriced_calls"]
        ),
        (&json!(2), &json!(0.75), &json!(2))
    );
    assert_eq!(project.show(&run["branch"], "src/f"), "longer");
    assert_has(&run["phases"]["other"]["error"], "no mock rule fits");
}

#[test]
fn the_demo_needs_only_git_and_a_shell() {
    let project = Project::without_git();
    for tool in std::fs::read_dir(project.root.join("bin"))
        .unwrap()
        .map(Result::unwrap)
    {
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
    let scratch = std::fs::read_dir(project.root.join("tmp"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let test = || {
        project
            .command("sh")
            .arg("test.sh")
            .current_dir(&scratch)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(!test());
    let scratch_git =
        |args: &[&str]| project.git(&[&["-C", scratch.to_str().unwrap()], args].concat());
    scratch_git(&[
        "switch",
        scratch_git(&["branch", "--list", "flow/*"]).trim(),
    ]);
    assert!(test());
    project
        .flow(&["demo", "--agent", "codex"])
        .exits(2)
        .says("codex is not installed");
}
