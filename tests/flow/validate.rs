use serde_json::{Value, json};

use crate::support::*;

fn diagnostics(project: &Project, file: &str) -> Vec<Value> {
    project.flow(&["validate", "--json", file]).json()["diagnostics"]
        .as_array()
        .unwrap()
        .clone()
}

fn place(diagnostic: &Value) -> String {
    format!(
        "{}:{}:{}",
        diagnostic["file"].as_str().unwrap(),
        diagnostic["line"],
        diagnostic["column"]
    )
}

/// Each workflow has one mistake, at the `§`. It must give one diagnostic, there, with these words.
#[test]
fn each_mistake_gives_one_diagnostic_at_its_place() {
    let project = Project::without_git();
    project.write("real.md", "Hello").write("blank.md", "\n");
    for (marked, words) in [
        ("phases:\n  a:\n    prompt: §{{inputs.x}}", "quote it"),
        ("phases:\n  a:\n    prompt: {{x}} §and more", "quote it"),
        (
            "phases:\n  a:\n    prompt: Fix this§: now",
            "quote the value",
        ),
        ("phases:\n  a:\n    run: x\n§\tb: 1", "spaces"),
        (
            "phases:\n  a: {run: x}\n  §a: {run: y}",
            "already on line 2",
        ),
        ("§```yaml\nphases: {a: {run: x}}\n```", "Markdown fence"),
        (
            "phases:\n  a:\n    agent:\u{a0}x\n    prompt§: y",
            "no-break space",
        ),
        ("phases: {a: {prompt_file: §blank.md}}", "empty"),
        (
            "phases: {a: {§workers: [{}]}}",
            "nothing gives this swarm any tasks",
        ),
        (
            "phases: {a: {workers: [{§cuont: 2}], queue: {tasks: [x]}}}",
            "`count`",
        ),
        (
            "phases: {a: {prompt: x, §queue: {tasks: [x]}}}",
            "belongs under a worker",
        ),
        (
            "phases: {a: {queue: {tasks: [{summary: x, priority: §soon}]}}}",
            "write a number",
        ),
        (
            "phases: {a: {queue: {tasks: [{id: a, summary: x}, {id: §a, summary: y}]}}}",
            "two tasks",
        ),
        (
            "phases: {a: {planner: {prompt: '{{§task.id}}'}}}",
            "only for a swarm's workers",
        ),
        (
            "phases: {a: {queue: {tasks: [x]}}, b: {needs: a, run: x, if: phases.a.output.§merge > 0}}",
            "`merged`",
        ),
        (
            "workspace: {isolation: none}\nphases: {a: {§queue: {tasks: [x]}}}",
            "needs worktrees",
        ),
        (
            "workspace: {include_uncommitted: true}\nland: §merge\nphases: {a: {run: x}}",
            "commit them first",
        ),
        (
            "land: {via: pr, into: '{{phases.§a.output}}'}\nphases: {a: {run: x}}",
            "no phase has run",
        ),
        ("phases:\n  a:\n    run: §! grep x y", "quote the value"),
        (
            "inputs: {b: {type: boolean}}\nphases:\n  a:\n    run: x\n    if: §!inputs.b",
            "as a tag",
        ),
        (
            "phases: {a: {run: x}, b: {needs: a, run: x, if: phases.a.status == '§success'}}",
            "`succeeded`",
        ),
        (
            "phases: {a: {prompt: x, check: [§make test, make lint]}}",
            "one program",
        ),
        (
            "phases: {a: {run: x, output_schema: {type: object, §propertes: {}}}}",
            "`properties`",
        ),
        (
            "phases: {a: {run: x, for_each: [§'{{run.id}}']}}",
            "not templates",
        ),
        (
            "phases: {a: {run: x}, c: {run: x}, b: {run: x, needs: §'a, c'}}",
            "[a, c]",
        ),
        (
            "phases: {g: {phases: {x: {run: x}}}, b: {needs: g, prompt: '{{phases.§x.output}}'}}",
            "inside `g`",
        ),
        (
            "phases: {a: {prompt: '§{{#if run.id > 1}}x{{/if}}'}}",
            "(gt inputs.n 1)",
        ),
        ("phases: {a: {prompt: x, §model: opus}}", "`agent`"),
        (
            "harnesses: {h: {command: [§./gone.sh]}}\nphases: {a: {run: x}}",
            "beside this file",
        ),
        ("phases: {a: {§promt: x}}", "`prompt`"),
        ("§phasse: {a: {run: x}}", "`phases`"),
        (
            "phases: {a: {run: x}, b: {run: y, §depends_on: a}}",
            "`needs`",
        ),
        ("phases: {§a: {description: x}}", "no action"),
        ("phases: {a: {prompt: x, §run: y}}", "two actions"),
        ("phases: {a: {run: x, §review: {}}}", "does not belong"),
        ("phases: {a: {run: x, §as: y}}", "`for_each`"),
        ("phases: {a: {run: x, retries: §many}}", "whole number"),
        ("phases: {a: {run: x, timeout: §5 parsecs}}", "90s"),
        (
            "phases: {a: {run: x, if_needs: §faild, needs: b}, b: {run: x}}",
            "`failed`",
        ),
        (
            "phases: {§9a: {run: x}, b: {run: x, needs: 9a}}",
            "not a valid name",
        ),
        ("version: §2\nphases: {a: {run: x}}", "version"),
        (
            "phases: {build: {run: x}, b: {needs: [§biuld], prompt: '{{phases.build.output}}'}}",
            "`build`",
        ),
        (
            "phases: {a: {run: x, needs: [§c]}, b: {run: x, needs: a}, c: {run: x, needs: b}}",
            "a -> c -> b -> a",
        ),
        (
            "agents: {coder: claude}\nphases: {a: {prompt: x, agent: §codr}}",
            "`coder`",
        ),
        (
            "agents: {coder: [codex, §claud:opus]}\nphases: {a: {prompt: x, agent: coder}, b: {prompt: x, agent: coder}}",
            "`claude`",
        ),
        (
            "agents: {a: §a}\nphases: {p: {prompt: x, agent: a}}",
            "defined by itself",
        ),
        (
            "harnesses: {h: {extends: §codx}}\nphases: {a: {prompt: x, agent: h}}",
            "`codex`",
        ),
        (
            "concurrency: {per_harness: {§gemni: 1}}\nphases: {a: {run: x}}",
            "`gemini`",
        ),
        (
            "inputs: {goal: {}}\nphases: {a: {prompt: \"日本語 {{inputs.§gaol}}\"}}",
            "`goal`",
        ),
        (
            "inputs: {goal: {}}\nphases:\n  a:\n    prompt: |\n      {{inputs.goal}}\n      {{#if inputs.§gaol}}x{{/if}}",
            "`goal`",
        ),
        (
            "inputs: {n: {type: integer, default: §x}}\nphases: {a: {run: x}}",
            "integer",
        ),
        ("phases: {a: {prompt_file: §rael.md}}", "`real.md`"),
        (
            "phases: {a: {prompt: 'x {{> §./gone.md}}'}}",
            "no such file",
        ),
        ("phases: {a: {prompt: 'x §{{#if run.id}}'}}", "never closed"),
        ("phases: {a: {prompt: '{{§item}}'}}", "for_each"),
        ("phases: {a: {prompt: '{{§env.HOME}}'}}", "not visible"),
        (
            "phases: {a: {run: x}, b: {prompt: '{{phases.§a.output}}'}}",
            "add `a` to the `needs` of `b`",
        ),
        (
            "phases: {a: {run: x}, b: {run: x, if: 'phases.§a.output == \"\"'}}",
            "not an ancestor",
        ),
        (
            "phases: {a: {run: x}, b: {needs: a, prompt: '{{phases.a.§ouptut}}'}}",
            "`output`",
        ),
        (
            "phases: {a: {run: x}, b: {needs: a, prompt: '{{phases.a.output.§n}}'}}",
            "output_schema",
        ),
        (
            "phases:\n  a: {run: x, output_schema: {properties: {list: {type: array, items: {properties: {name: {}}}}}}}\n  b: {needs: a, prompt: '{{#each phases.a.output.list}}{{§nmae}}{{/each}}'}",
            "`name`",
        ),
        (
            "phases:\n  a: {run: x, output_schema: {type: array, items: {properties: {ok: {}}}}}\n  b: {needs: a, run: x, if: 'phases.a.output.all(x, x.§okk)'}",
            "`ok`",
        ),
        (
            "phases: {a: {run: x, output_schema: {type: §objct}}}",
            "`object`",
        ),
        (
            "phases: {run-all-tests: {run: x}, b: {needs: run-all-tests, run: x, if: phases.§run-all-tests.output == ''}}",
            r#"phases[\"run-all-tests\"]"#,
        ),
        ("phases: {a: {run: x, if: '§len([]) > 0'}}", "`size`"),
        (
            "phases: {a: {run: x, if: §'{{inputs.x}}'}}",
            "leave out the braces",
        ),
        (
            "inputs: {goal: {}}\nphases: {a: {run: \"docker inspect -f '{{.Id}}' §{{inputs.goal}}\"}}",
            "`env",
        ),
        (
            "phases: {a: {prompt: x, check: 'test §{{ run.id }}'}}",
            "never templated",
        ),
        (
            "phases: {a: {prompt: x, review: {quorum: §3, candidates: [claude, codex]}}}",
            "cannot be met",
        ),
        (
            "phases: {a: {run: x}, b: {needs: a, prompt: x, continue: §a}}",
            "no conversation",
        ),
        ("phases: {a: {prompt: x, continue: §a}}", "repeat"),
        (
            "phases: {a: {prompt: x, max_rounds: §'{{run.id}}'}}",
            "lone tag",
        ),
        (
            "workspace: {copy: [§../secret]}\nphases: {a: {run: x}}",
            "inside the project",
        ),
        (
            "x-base: &base {§promt: x}\nphases: {a: *base, b: {<<: *base}}",
            "`prompt`",
        ),
        (
            "{\"phases\": {\"a\": {\"run\": \"x\", §\"neds\": []}}}",
            "`needs`",
        ),
    ] {
        let (before, _) = marked.split_once('§').unwrap();
        let expected = format!(
            "flow.yaml:{}:{}",
            before.split('\n').count(),
            before.rsplit('\n').next().unwrap().chars().count() + 1
        );
        let found = diagnostics(project.workflow(&marked.replace('§', "")), "flow.yaml");
        assert_eq!(
            found.iter().map(place).collect::<Vec<_>>(),
            [expected],
            "{marked}\n{found:#?}"
        );
        assert_has(&found[0], words);
    }
}

#[test]
fn mistakes_of_every_kind_are_drawn_in_one_pass_and_nothing_runs() {
    let project = Project::new();
    project.write("p.md", "Title\n\n{{inputs.nope}}\n").workflow(
        "phases:\n  first: {run: note ran x}\n  a: {promt: x}\n  b: {run: x, needs: zz, retries: -1}\n  c: {prompt_file: p.md}\n",
    );
    let places: Vec<_> = diagnostics(&project, "flow.yaml")
        .iter()
        .map(place)
        .collect();
    assert_eq!(
        places,
        [
            "flow.yaml:3:7",
            "flow.yaml:4:22",
            "flow.yaml:4:35",
            "p.md:3:10"
        ]
    );
    project
        .flow(&["validate"])
        .exits(2)
        .says("flow.yaml:3:7")
        .says("did you mean `prompt`?")
        .says("4 errors");
    project.flow(&["run"]).exits(2).says("p.md:3:10");
    assert_eq!(project.note("ran"), "");
}

#[test]
fn the_committed_schemas_are_the_printed_ones_and_describe_every_key() {
    fn assert_described(schema: &Value) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            assert!(
                *property == false || property["description"].is_string(),
                "`{key}` has no description"
            );
        }
        schema
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .chain(schema.as_array().into_iter().flatten())
            .for_each(assert_described);
    }
    for kind in ["workflow", "config", "task", "test", "mock"] {
        let printed = Project::without_git().flow(&["schema", kind]).exits(0);
        let committed =
            std::fs::read_to_string(format!("{ROOT}/schemas/{kind}.schema.json")).unwrap();
        assert!(
            printed.stdout == committed,
            "run `cargo run -- schema {kind} > schemas/{kind}.schema.json`"
        );
        assert_described(&printed.json());
    }
}

#[test]
fn the_editors_schema_and_validate_agree_on_which_keys_go_together() {
    let project = Project::without_git();
    project
        .write("p.md", "x")
        .write("w.yaml", "phases: {a: {run: x}}");
    let editor = jsonschema::validator_for(&project.flow(&["schema"]).json()).unwrap();
    let keys = json!({
        "prompt": "x", "prompt_file": "p.md", "run": "x", "ask": "x", "phases": {"b": {"run": "x"}}, "review": {},
        "queue": {"tasks": ["x"]}, "planner": {"prompt": "x"}, "uses": "./w.yaml",
        "agent": "claude", "stdin": "x", "options": ["a"], "free_text": true, "outputs": {}, "check": "x", "max_rounds": 2,
        "on_exhausted": "ask", "output_schema": {}, "message": "x", "timeout": 5, "idle_timeout": "5m", "env": {"A": 1},
        "for_each": [1], "as": "x", "max_parallel": 2, "sequential": true, "if_needs": "ended", "retries": 1,
        "with": {}, "agents": {},
    });
    let keys = keys.as_object().unwrap();
    let mut cases = Vec::new();
    for (action, first) in keys.iter().take(10) {
        for (key, second) in keys {
            let (file, workflow) = (
                format!("{action}-{key}.json"),
                json!({ "phases": { "a": { action: first, key: second } } }),
            );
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
    assert!(
        cases.contains(&("run-on_exhausted.json".to_owned(), false))
            && cases.contains(&("prompt-check.json".to_owned(), true))
    );
}

#[test]
fn bad_inputs_and_flags_exit_2_before_anything_starts() {
    let project = Project::new();
    project.workflow(
        "inputs:\n  goal: {}\n  n: {type: integer, default: 1}\n  mode: {options: [fast, safe], default: safe}\n\
         phases: {a: {run: note ran x, for_each: [1], max_parallel: '{{inputs.n}}'}}",
    );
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

#[test]
fn a_dry_run_shows_prompts_and_needs_no_agent() {
    let project = Project::new();
    project.workflow(
        "inputs: {goal: {}}\nphases:\n  plan: {agent: claude:opus, prompt: 'Plan {{inputs.goal}}'}\n  \
         do: {needs: plan, for_each: [x, y], prompt: 'Do {{item}} of {{phases.plan.output}}', check: note ran x, review: {}}",
    );
    project
        .flow(&["run", "goal=tea", "--dry-run"])
        .exits(0)
        .says("Plan tea")
        .says("Do x of <phases.plan.output>")
        .says("claude:opus");
    assert_eq!(
        project
            .flow(&["run", "goal=tea", "--dry-run", "--json"])
            .json()["phases"][1]["needs"],
        json!(["plan"])
    );
    assert_eq!(
        (
            project.note("ran"),
            project.git(&["for-each-ref", "refs/flow"])
        ),
        (String::new(), String::new())
    );
    project
        .flow(&["run", "goal=tea"])
        .exits(2)
        .says("claude is not installed")
        .says("npm install");
}
