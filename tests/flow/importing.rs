//! `flow import`. Each result is run with `flow test`, to check that it keeps its source's order,
//! chains and quorum.

use crate::support::*;

/// Imports a file as flow.yaml, and runs these tests of it.
#[track_caller]
fn import(project: &Project, file: &str, text: &str, tests: &str) -> Ran {
    let imported = project
        .write(file, text)
        .flow(&["import", file, "-o", "flow.yaml"])
        .exits(0);
    project
        .write("flow.test.yaml", tests)
        .flow(&["test"])
        .exits(0);
    imported
}

#[test]
fn an_oompa_config_becomes_a_swarm_whose_reviewers_are_one_chain() {
    let project = Project::new();
    project.write("prompts/rules.md", "Keep {{braces}} and {others}.");
    project.write(
        "prompts/worker.md",
        "#oompa_directive:include_file \"rules.md\"\n{complete_count} are done.\nCLAIM(id), then COMPLETE_AND_READY_FOR_MERGE",
    );
    let config = r#"{
      "workers": [{"model": "spark", "prompt": "prompts/worker.md", "iterations": 1, "can_plan": false,
                   "reviewers": ["gemini:pro", "claude:opus"], "colour": "red"}],
      "review_models": ["claude:opus", {"model": "codex:big:high"}]
    }"#;
    let tests = r#"
tests:
  - name: one task is taken, and one approval at the end of the chain merges it
    files:
      tasks/pending/a.edn: '{:summary "First" :priority 1}'
      tasks/pending/b.json: '{"summary": "Second"}'
    replies:
      - role: worker
        files:
          work: done
      - model: "codex:big:high"
        reply: "VERDICT: APPROVED"
      - fail: unknown
    expect:
      phases:
        swarm:
          models: ["codex:spark", "gemini:pro", "claude:opus", "codex:big:high"]
          prompt_contains: ["Keep {{braces}} and {others}.", 0 are done.]
          prompt_omits: [CLAIM(, COMPLETE_AND, oompa_directive]
      files:
        work: done
"#;
    import(&project, "oompa/oompa.json", config, tests)
        .says("left out: `colour`")
        .says("claim tasks");
    assert_has(project.read("flow.yaml"), "land: merge");
}

#[test]
fn a_chorus_template_keeps_its_order_chains_and_quorum() {
    let template = r#"
id: pair
yoloDefault: true
fallback:
  doer:
    - lineage: moonshot
ship:
  enabled: true
  baseBranch: dev
  branchPattern: 'pair/{chatId}'
phases:
  - id: draft
    title: 'Draft {{it}}'
    doer:
      lineage: anthropic
      models: [opus, sonnet]
  - id: final-build
    doer:
      lineage: openai
    inputs:
      include: [draft]
    iterate:
      maxRounds: 1
      onDisagreement: escalate
      shareSessionAcrossRounds: true
    reviewer:
      require: 2
      candidates:
        - lineage: google
          persona: sentinel
        - lineage: moonshot
        - lineage: anthropic
"#;
    let tests = r#"
tests:
  - name: two of three approve
    inputs:
      goal: A shed
    replies:
      - phase: draft
        model: 'claude*'
        fail: unknown
      - phase: draft
        reply: The draft
      - role: agent
        files:
          shed: built
      - model: gemini
        reply: 'VERDICT: NEEDS_CHANGES'
      - reply: 'VERDICT: APPROVED'
    expect:
      phases:
        draft:
          models: ['claude:opus', 'claude:sonnet', kimi]
          prompt_contains: ['Draft {{it}}', A shed]
        final-build:
          rounds: 1
          prompt_contains: [The draft, ecurity]
  - name: one of three is for a person to settle
    inputs:
      goal: A shed
    replies:
      - role: agent
        files:
          shed: built
      - model: gemini
        reply: 'VERDICT: APPROVED'
      - reply: 'VERDICT: NEEDS_CHANGES'
    expect:
      status: waiting
"#;
    let project = Project::new();
    import(&project, "pair.yaml", template, tests)
        .says("`yoloDefault`")
        .says("`shareSessionAcrossRounds`");
    assert_has(
        project.read("flow.yaml"),
        "land:\n  via: pr\n  into: dev\n  branch: pair/{{run.id}}\n",
    );
}

#[test]
fn gsd_steps_keep_their_order_items_and_verification() {
    let steps = r#"
version: 1
params:
  topic: "bees; touch oops"
steps:
  - id: list
    prompt: List {{topic}} and {{unknown}}
    produces: [list.md]
    verify:
      policy: content-heuristic
      minSize: 5
      pattern: '\d'
  - id: write-up
    prompt: Write
    context_from: [list]
    iterate:
      source: list.md
      pattern: '^- ([^\s\d]+)\S$'
    verify:
      policy: shell-command
      command: "echo \"it's\" && grep -q '{{topic}}' page"
  - id: sign
    prompt: Sign
    depends_on: [write-up]
    verify:
      policy: human-review
    retries: 2
  - id: send
    prompt: Send
    requires: [sign]
    verify:
      policy: prompt-verify
      prompt: Was it sent?
"#;
    let tests = r#"
tests:
  - name: each step is verified
    answers:
      sign_approval: "yes"
    replies:
      - phase: list
        round: 1
        files:
          list.md: "- no digit"
      - phase: list
        files:
          list.md: "2 of them:\n- queen\n- drone"
      - phase: "write-up*"
        files:
          page: "bees; touch oops"
      - role: reviewer
        reply: "VERDICT: APPROVED"
      - reply: Done.
    expect:
      phases:
        list:
          rounds: 2
          prompt_contains: "List bees; touch oops and {{unknown}}"
        write-up/each[1]:
          prompt_contains: ["for: dron\n", 2 of them]
        send:
          prompt_contains: Was it sent?
  - name: what a person declines goes no further
    answers:
      sign_approval: "no"
    replies:
      - files:
          list.md: "0 of them"
    expect:
      status: failed
      phases:
        send:
          status: blocked
"#;
    import(&Project::new(), "steps.yaml", steps, tests).says("left out: `retries`");
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let project = Project::without_git();
    for (text, words) in [
        (
            r#"
steps:
  - id: a
    prompt: x
    verify:
      policy: content-heuristic
      minSize: 9
"#,
            "`minSize`",
        ),
        (
            r#"
steps:
  - id: a
    prompt: x
    iterate:
      source: s
      pattern: '\bx'
"#,
            "only JavaScript's",
        ),
        (
            r#"
workers: ['claude:opus']
planner:
  model: a
plan_model: b
"#,
            "left out: `plan_model`",
        ),
        ("workers: ['claude:opus']", "agent: claude:opus"),
        (
            r#"
phases:
  - id: a
    reviewer:
      require: 2
"#,
            "is not reviewed",
        ),
        (
            r#"
phases:
  - id: a
    iterate:
      maxRounds: 4
"#,
            "left out: `iterate`",
        ),
        (
            r#"
phases:
  - id: a
    doer:
      lineage: other
      persona: poet
"#,
            "the persona `poet`",
        ),
    ] {
        project
            .write("in.yaml", text)
            .flow(&["import", "in.yaml"])
            .exits(0)
            .says(words);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_nothing_is_written() {
    let project = Project::without_git();
    project.write("loop.md", "#oompa_directive:include_file \"loop.md\"");
    for (text, words) in [
        ("{", "in.json:1:"),
        ("[]", "no file that flow can import"),
        (
            r#"{"phases": {"a": {"run": "x"}}}"#,
            "a flow workflow already",
        ),
        (
            r#"{"workers": [{"model": "m", "count": "many"}]}"#,
            "in.json:1:38",
        ),
        (
            r#"{"workers": [{"model": "m", "prompt": "gone.md"}]}"#,
            "cannot read `gone.md`",
        ),
        (
            r#"{"workers": [{"model": "m", "prompt": "loop.md"}]}"#,
            "including itself",
        ),
        (r#"{"phases": [{"id": "a"}, {"id": "a"}]}"#, "two phases"),
        (
            r#"{"steps": [{"id": "a", "prompt": "x", "requires": ["b"]}]}"#,
            "no step `b`",
        ),
        (r#"{"steps": [7]}"#, "no `id`"),
    ] {
        project
            .write("in.json", text)
            .flow(&["import", "in.json", "-o", "out.yaml"])
            .exits(2)
            .says(words);
        assert!(!project.dir.join("out.yaml").exists());
    }
}

const ONE_STEP: &str = r#"{"steps": [{"id": "a", "prompt": "x"}]}"#;

#[test]
fn an_existing_output_file_is_not_overwritten() {
    let project = Project::without_git();
    project.write("in.json", ONE_STEP).write("out.yaml", "mine");
    project
        .flow(&["import", "in.json", "-o", "out.yaml"])
        .exits(2)
        .says("already there");
    assert_eq!(project.read("out.yaml"), "mine");
}

#[test]
fn with_no_output_file_the_workflow_is_printed() {
    let project = Project::without_git();
    project.write("in.json", ONE_STEP);
    assert_has(
        project.flow(&["import", "in.json"]).exits(0).stdout,
        "phases:\n  a:\n    prompt: x\n",
    );
}

#[test]
fn a_gsd_parameter_that_begins_a_command_is_run_as_shell_code() {
    for produces in ["", "produces: [page]"] {
        let project = Project::new();
        let steps = format!(
            "version: 1\nparams: {{ test: 'true && false' }}\nsteps:\n  - id: write\n    prompt: Write\n    {produces}\n    \
             verify: {{ policy: shell-command, command: '{{{{test}}}}' }}\n"
        );
        project.write("steps.yaml", steps);
        let imported = project.flow(&["import", "steps.yaml"]).exits(0);
        project.workflow(&imported.stdout);
        project.write("mock.yaml", "replies: [{ files: { page: x } }]");
        let run = |test: &str| project.flow(&["run", "--mock", "mock.yaml", test]);
        run("test=true && false").exits(1).says("true && false");
        run("test=false || test 'a b' = \"a b\"").exits(0);
    }
}
