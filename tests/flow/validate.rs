//! `flow validate`, the schemas, and whatever else is refused or shown before a run starts.

use serde_json::{Value, json};

use crate::helpers::{diagnostic_location, marked_position};
use crate::support::*;

fn diagnostics(project: &Project, file: &str) -> Vec<Value> {
    let report = project.flow(&["validate", "--json", file]).json();
    report["diagnostics"].as_array().unwrap().clone()
}

fn locations(diagnostics: &[Value]) -> Vec<String> {
    diagnostics.iter().map(diagnostic_location).collect()
}

/// Each workflow has one mistake, at the `§`. It must give one diagnostic, there, with these words.
#[track_caller]
fn assert_each_is_pointed_out(cases: &[(&str, &str)]) {
    let project = Project::without_git();
    project.write("real.md", "Hello").write("blank.md", "\n");
    for (marked, words) in cases {
        let expected = format!("flow.yaml:{}", marked_position(marked));
        project.workflow(&marked.replace('§', ""));
        let found = diagnostics(&project, "flow.yaml");
        assert_eq!(locations(&found), [expected], "{marked}\n{found:#?}");
        assert_has(&found[0], words);
    }
}

#[test]
fn a_mistake_in_yaml_syntax_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    prompt: §{{inputs.x}}
"#,
            "quote it",
        ),
        (
            r#"
phases:
  a:
    prompt: {{x}} §and more
"#,
            "quote it",
        ),
        (
            r#"
phases:
  a:
    prompt: Fix this§: now
"#,
            "quote the value",
        ),
        ("phases:\n  a:\n    run: x\n§\tb: 1", "spaces"),
        (
            r#"
phases:
  a:
    run: x
  §a:
    run: y
"#,
            "already on line 3",
        ),
        ("§```yaml\nphases:\n  a:\n    run: x\n```", "Markdown fence"),
        (
            "phases:\n  a:\n    agent:\u{a0}x\n    prompt§: y",
            "no-break space",
        ),
        (
            r#"
phases:
  a:
    run: §! grep x y
"#,
            "quote the value",
        ),
        (
            r#"
inputs:
  b:
    type: boolean
phases:
  a:
    run: x
    if: §!inputs.b
"#,
            "as a tag",
        ),
    ]);
}

#[test]
fn a_mistake_in_a_key_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    §promt: x
"#,
            "`prompt`",
        ),
        (
            r#"
§phasse:
  a:
    run: x
"#,
            "`phases`",
        ),
        (
            r#"
phases:
  a:
    run: x
  b:
    run: y
    §depends_on: a
"#,
            "`needs`",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    §model: opus
"#,
            "`agent`",
        ),
        (
            r#"
phases:
  §a:
    description: x
"#,
            "no action",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    §run: y
"#,
            "two actions",
        ),
        (
            r#"
phases:
  a:
    run: x
    §review: {}
"#,
            "does not belong",
        ),
        (
            r#"
phases:
  a:
    run: x
    §as: y
"#,
            "`for_each`",
        ),
        (
            r#"
x-base: &base
  §promt: x
phases:
  a: *base
  b:
    <<: *base
"#,
            "`prompt`",
        ),
    ]);
}

#[test]
fn a_mistake_in_a_value_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    run: x
    retries: §many
"#,
            "whole number",
        ),
        (
            r#"
phases:
  a:
    run: x
    timeout: §5 parsecs
"#,
            "90s",
        ),
        (
            r#"
phases:
  a:
    run: x
    if_needs: §faild
    needs: b
  b:
    run: x
"#,
            "`failed`",
        ),
        (
            r#"
phases:
  §9a:
    run: x
  b:
    run: x
    needs: 9a
"#,
            "not a valid name",
        ),
        (
            r#"
version: §2
phases:
  a:
    run: x
"#,
            "version",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    check: [§make test, make lint]
"#,
            "one program",
        ),
        (
            r#"
phases:
  a:
    run: x
    output_schema:
      type: object
      §propertes: {}
"#,
            "`properties`",
        ),
        (
            r#"
phases:
  a:
    run: x
    for_each: [§'{{run.id}}']
"#,
            "not templates",
        ),
        (
            r#"
inputs:
  n:
    type: integer
    default: §x
phases:
  a:
    run: x
"#,
            "integer",
        ),
        (
            r#"
phases:
  a:
    run: x
    output_schema:
      type: §objct
"#,
            "`object`",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    max_rounds: §'{{run.id}}'
"#,
            "lone tag",
        ),
        (
            r#"
workspace:
  copy: [§../secret]
phases:
  a:
    run: x
"#,
            "inside the project",
        ),
        (
            r#"
workspace:
  include_uncommitted: true
land: §merge
phases:
  a:
    run: x
"#,
            "commit them first",
        ),
    ]);
}

#[test]
fn a_mistake_in_needs_or_continue_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    run: x
  c:
    run: x
  b:
    run: x
    needs: §'a, c'
"#,
            "[a, c]",
        ),
        (
            r#"
phases:
  build:
    run: x
  b:
    needs: [§biuld]
    prompt: '{{phases.build.output}}'
"#,
            "`build`",
        ),
        (
            r#"
phases:
  a:
    run: x
    needs: [§c]
  b:
    run: x
    needs: a
  c:
    run: x
    needs: b
"#,
            "a -> c -> b -> a",
        ),
        (
            r#"
phases:
  a:
    run: x
  b:
    needs: a
    prompt: x
    continue: §a
"#,
            "no conversation",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    continue: §a
"#,
            "repeat",
        ),
    ]);
}

#[test]
fn a_mistake_in_an_agent_a_harness_or_a_panel_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
agents:
  coder: claude
phases:
  a:
    prompt: x
    agent: §codr
"#,
            "`coder`",
        ),
        (
            r#"
agents:
  coder: [codex, §claud:opus]
phases:
  a:
    prompt: x
    agent: coder
  b:
    prompt: x
    agent: coder
"#,
            "`claude`",
        ),
        (
            r#"
agents:
  a: §a
phases:
  p:
    prompt: x
    agent: a
"#,
            "defined by itself",
        ),
        (
            r#"
harnesses:
  h:
    extends: §codx
phases:
  a:
    prompt: x
    agent: h
"#,
            "`codex`",
        ),
        (
            r#"
concurrency:
  per_harness:
    §gemni: 1
phases:
  a:
    run: x
"#,
            "`gemini`",
        ),
        (
            r#"
harnesses:
  h:
    command: [§./gone.sh]
phases:
  a:
    run: x
"#,
            "beside this file",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    review:
      quorum: §3
      candidates: [claude, codex]
"#,
            "cannot be met",
        ),
    ]);
}

#[test]
fn a_mistake_in_a_swarm_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    §workers:
      - {}
"#,
            "nothing gives this swarm any tasks",
        ),
        (
            r#"
phases:
  a:
    workers:
      - §cuont: 2
    queue:
      tasks: [x]
"#,
            "`count`",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    §queue:
      tasks: [x]
"#,
            "belongs under a worker",
        ),
        (
            r#"
phases:
  a:
    queue:
      tasks:
        - summary: x
          priority: §soon
"#,
            "write a number",
        ),
        (
            r#"
phases:
  a:
    queue:
      tasks:
        - id: a
          summary: x
        - id: §a
          summary: y
"#,
            "two tasks",
        ),
        (
            r#"
phases:
  a:
    planner:
      prompt: '{{§task.id}}'
"#,
            "only for a swarm's workers",
        ),
        (
            r#"
phases:
  a:
    queue:
      tasks: [x]
  b:
    needs: a
    run: x
    if: phases.a.output.§merge > 0
"#,
            "`merged`",
        ),
        (
            r#"
workspace:
  isolation: none
phases:
  a:
    §queue:
      tasks: [x]
"#,
            "needs worktrees",
        ),
    ]);
}

#[test]
fn a_mistake_in_the_name_of_a_file_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    prompt_file: §blank.md
"#,
            "empty",
        ),
        (
            r#"
phases:
  a:
    prompt_file: §rael.md
"#,
            "`real.md`",
        ),
        (
            r#"
phases:
  a:
    prompt: 'x {{> §./gone.md}}'
"#,
            "no such file",
        ),
    ]);
}

#[test]
fn a_mistake_in_a_template_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
land:
  via: pr
  into: '{{phases.§a.output}}'
phases:
  a:
    run: x
"#,
            "no phase has run",
        ),
        (
            r#"
phases:
  g:
    phases:
      x:
        run: x
  b:
    needs: g
    prompt: '{{phases.§x.output}}'
"#,
            "inside `g`",
        ),
        (
            r#"
phases:
  a:
    prompt: '§{{#if run.id > 1}}x{{/if}}'
"#,
            "(gt inputs.n 1)",
        ),
        (
            r#"
inputs:
  goal: {}
phases:
  a:
    prompt: "日本語 {{inputs.§gaol}}"
"#,
            "`goal`",
        ),
        (
            r#"
inputs:
  goal: {}
phases:
  a:
    prompt: |
      {{inputs.goal}}
      {{#if inputs.§gaol}}x{{/if}}
"#,
            "`goal`",
        ),
        (
            r#"
phases:
  a:
    prompt: 'x §{{#if run.id}}'
"#,
            "never closed",
        ),
        (
            r#"
phases:
  a:
    prompt: '{{§item}}'
"#,
            "for_each",
        ),
        (
            r#"
phases:
  a:
    prompt: '{{§env.HOME}}'
"#,
            "not visible",
        ),
        (
            r#"
phases:
  a:
    run: x
  b:
    prompt: '{{phases.§a.output}}'
"#,
            "add `a` to the `needs` of `b`",
        ),
        (
            r#"
phases:
  a:
    run: x
  b:
    needs: a
    prompt: '{{phases.a.§ouptut}}'
"#,
            "`output`",
        ),
        (
            r#"
phases:
  a:
    run: x
  b:
    needs: a
    prompt: '{{phases.a.output.§n}}'
"#,
            "output_schema",
        ),
        (
            r#"
phases:
  a:
    run: x
    output_schema:
      properties:
        list:
          type: array
          items:
            properties:
              name: {}
  b:
    needs: a
    prompt: '{{#each phases.a.output.list}}{{§nmae}}{{/each}}'
"#,
            "`name`",
        ),
        (
            r#"
inputs:
  goal: {}
phases:
  a:
    run: "docker inspect -f '{{.Id}}' §{{inputs.goal}}"
"#,
            "`env",
        ),
        (
            r#"
phases:
  a:
    prompt: x
    check: 'test §{{ run.id }}'
"#,
            "never templated",
        ),
    ]);
}

#[test]
fn a_mistake_in_an_expression_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        (
            r#"
phases:
  a:
    run: x
  b:
    needs: a
    run: x
    if: phases.a.status == '§success'
"#,
            "`succeeded`",
        ),
        (
            r#"
phases:
  a:
    run: x
  b:
    run: x
    if: 'phases.§a.output == ""'
"#,
            "not an ancestor",
        ),
        (
            r#"
phases:
  a:
    run: x
    output_schema:
      type: array
      items:
        properties:
          ok: {}
  b:
    needs: a
    run: x
    if: 'phases.a.output.all(x, x.§okk)'
"#,
            "`ok`",
        ),
        (
            r#"
phases:
  run-all-tests:
    run: x
  b:
    needs: run-all-tests
    run: x
    if: phases.§run-all-tests.output == ''
"#,
            r#"phases[\"run-all-tests\"]"#,
        ),
        (
            r#"
phases:
  a:
    run: x
    if: '§len([]) > 0'
"#,
            "`size`",
        ),
        (
            r#"
phases:
  a:
    run: x
    if: §'{{inputs.x}}'
"#,
            "leave out the braces",
        ),
    ]);
}

#[test]
fn a_mistake_in_flow_style_or_json_is_pointed_out_at_its_place() {
    assert_each_is_pointed_out(&[
        ("phases: {a: {§promt: x}}", "`prompt`"),
        (
            "phases: {a: {queue: {tasks: [{id: a, summary: x}, {id: §a, summary: y}]}}}",
            "two tasks",
        ),
        (
            "phases: {build: {run: x}, b: {needs: [§biuld], prompt: '{{phases.build.output}}'}}",
            "`build`",
        ),
        (
            "phases: {a: {run: x}, b: {needs: a, prompt: '{{phases.a.§ouptut}}'}}",
            "`output`",
        ),
        (
            r#"inputs: {goal: {}}
phases: {a: {prompt: "日本語 {{inputs.§gaol}}"}}"#,
            "`goal`",
        ),
        (r#"{"phases": {"a": {"run": "x", §"neds": []}}}"#, "`needs`"),
    ]);
}

#[test]
fn mistakes_of_every_kind_are_drawn_in_one_pass_and_nothing_runs() {
    let project = Project::new();
    project.write("p.md", "Title\n\n{{inputs.nope}}\n");
    let workflow = r#"
phases:
  first:
    run: note ran x
  a:
    promt: x
  b:
    run: x
    needs: zz
    retries: -1
  c:
    prompt_file: p.md
"#;
    project.workflow(workflow);
    assert_eq!(
        locations(&diagnostics(&project, "flow.yaml")),
        [
            "flow.yaml:6:5",
            "flow.yaml:9:12",
            "flow.yaml:10:14",
            "p.md:3:10"
        ]
    );
    project
        .flow(&["validate"])
        .exits(2)
        .says("flow.yaml:6:5")
        .says("did you mean `prompt`?")
        .says("4 errors");
    project.flow(&["run"]).exits(2).says("p.md:3:10");
    assert_eq!(project.note("ran"), "");
}

const SCHEMA_KINDS: [&str; 7] = [
    "workflow", "project", "config", "task", "test", "mock", "eval",
];

/// Checks that every property anywhere in `schema` has a description, unless it is forbidden.
fn assert_described(schema: &Value) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        assert!(
            *property == false || property["description"].is_string(),
            "`{key}` has no description"
        );
    }
    match schema {
        Value::Object(map) => map.values().for_each(assert_described),
        Value::Array(list) => list.iter().for_each(assert_described),
        _ => {}
    }
}

#[test]
fn the_schemas_describe_every_key() {
    let project = Project::without_git();
    for kind in SCHEMA_KINDS {
        assert_described(&project.flow(&["schema", kind]).exits(0).json());
    }
}

#[test]
fn the_committed_schemas_are_the_printed_ones() {
    let project = Project::without_git();
    for kind in SCHEMA_KINDS {
        let printed = project.flow(&["schema", kind]).exits(0);
        let committed =
            std::fs::read_to_string(format!("{ROOT}/schemas/{kind}.schema.json")).unwrap();
        assert!(
            printed.stdout == committed,
            "run `cargo run -- schema {kind} > schemas/{kind}.schema.json`"
        );
    }
}

#[test]
fn the_editors_schema_and_validate_agree_on_which_keys_go_together() {
    let project = Project::without_git();
    let workflow = r#"
phases:
  a:
    run: x
"#;
    project.write("p.md", "x").write("w.yaml", workflow);
    let editor = jsonschema::validator_for(&project.flow(&["schema"]).json()).unwrap();
    // Each of the first ten keys is tried together with every key.
    let keys = json!({
        "prompt": "x",
        "prompt_file": "p.md",
        "run": "x",
        "ask": "x",
        "phases": { "b": { "run": "x" } },
        "review": {},
        "queue": { "tasks": ["x"] },
        "planner": { "prompt": "x" },
        "uses": "./w.yaml",
        "agent": "claude",
        "stdin": "x",
        "options": ["a"],
        "free_text": true,
        "outputs": {},
        "check": "x",
        "max_rounds": 2,
        "on_exhausted": "ask",
        "output_schema": {},
        "message": "x",
        "timeout": 5,
        "idle_timeout": "5m",
        "env": { "A": 1 },
        "for_each": [1],
        "as": "x",
        "max_parallel": 2,
        "sequential": true,
        "if_needs": "ended",
        "retries": 1,
        "with": {},
        "agents": {},
    });
    let keys = keys.as_object().unwrap();
    let mut cases = Vec::new();
    for (action, first) in keys.iter().take(10) {
        for (key, second) in keys {
            let file = format!("{action}-{key}.json");
            let workflow = json!({ "phases": { "a": { action: first, key: second } } });
            project.write(&file, workflow.to_string());
            cases.push((file, editor.is_valid(&workflow)));
        }
    }
    let args: Vec<_> = ["validate", "--json"]
        .into_iter()
        .chain(cases.iter().map(|(file, _)| &**file))
        .collect();
    let found = project.flow(&args).exits(2).json();
    for (file, editor_accepts) in &cases {
        let is_refused = found["diagnostics"]
            .as_array()
            .unwrap()
            .iter()
            .any(|found| found["file"] == **file && found["severity"] == "error");
        assert_eq!(!is_refused, *editor_accepts, "{file}");
    }
    assert!(cases.contains(&("run-on_exhausted.json".to_owned(), false)));
    assert!(cases.contains(&("prompt-check.json".to_owned(), true)));
}

#[test]
fn bad_inputs_and_flags_exit_2_before_anything_starts() {
    let project = Project::new();
    let workflow = r#"
inputs:
  goal: {}
  n:
    type: integer
    default: 1
  mode:
    options: [fast, safe]
    default: safe
phases:
  a:
    run: note ran x
    for_each: [1]
    max_parallel: '{{inputs.n}}'
"#;
    project.workflow(workflow);
    for (args, words) in [
        (&[][..], "goal=VALUE"),
        (&["gaol=x"], "did you mean `goal`?"),
        (&["goal=x", "n=two"], "must be an integer"),
        (&["goal=x", "n=0"], "from 1 to"),
        (&["goal=x", "mode=slow"], "`fast`, `safe`"),
        (&["goal=@gone.txt"], "no such file"),
        (&["goal=x", "stray"], "NAME=VALUE"),
        (&["goal=x", "--base", "nope"], "not a commit"),
        (
            &["goal=x", "--agent", "codr=claude"],
            "unknown agent `codr`",
        ),
        (
            &["goal=x", "--agent", "auto=claud"],
            "did you mean `claude`?",
        ),
        (&["goal=x", "--mock", "gone.yaml"], "no such file"),
        (&["goal=x", "--land", "moon"], "branch"),
        (&["nameless"], "no workflow called"),
    ] {
        project
            .flow(&[&["run"], args].concat())
            .exits(2)
            .says(words);
    }
    assert_eq!(project.note("ran"), "");
    assert_eq!(project.flow(&["list", "--json"]).json(), json!([]));
}

const PLAN_AND_DO: &str = r#"
inputs:
  goal: {}
phases:
  plan:
    agent: claude:opus
    prompt: 'Plan {{inputs.goal}}'
  do:
    needs: plan
    for_each: [x, y]
    prompt: 'Do {{item}} of {{phases.plan.output}}'
    check: note ran x
    review: {}
"#;

#[test]
fn a_dry_run_shows_prompts_and_needs_no_agent() {
    let project = Project::new();
    project.workflow(PLAN_AND_DO);
    project
        .flow(&["run", "goal=tea", "--dry-run"])
        .exits(0)
        .says("Plan tea")
        .says("Do x of <phases.plan.output>")
        .says("claude:opus");
    let plan = project
        .flow(&["run", "goal=tea", "--dry-run", "--json"])
        .json();
    assert_eq!(plan["phases"][1]["needs"], json!(["plan"]));
    assert_eq!(project.note("ran"), "");
    assert_eq!(project.git(&["for-each-ref", "refs/flow"]), "");
}

#[test]
fn a_run_whose_agent_is_not_installed_is_refused_with_a_hint() {
    let project = Project::new();
    project.workflow(PLAN_AND_DO);
    project
        .flow(&["run", "goal=tea"])
        .exits(2)
        .says("claude is not installed")
        .says("npm install");
}

#[test]
fn a_bad_name_is_reported_beside_another_mistake_in_its_phase() {
    let project = Project::new();
    project.workflow(
        r#"
phases:
  first: { prompt: "{{item}}", for_eech: [a], message: "{{goal}}" }
  second: { prompt: Work., retries: many, message: "{{titel}}" }
"#,
    );
    project
        .flow(&["validate"])
        .exits(2)
        .says("unknown name `goal`")
        .says("unknown name `titel`")
        .omits("unknown name `item`");
}
