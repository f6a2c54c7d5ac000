//! Workflows that call other workflows.

use serde_json::json;

use crate::support::*;

const ECHO: &str = "
inputs:
  word: {}
  list: { type: array, default: [] }
  n: { type: integer, default: 1 }
agents: { writer: claude }
phases: { say: { run: [echo, '{{inputs.word}}'] } }
outputs: { said: phases.say.output, list: inputs.list, next: inputs.n + 1 }
";

#[test]
fn arguments_go_in_with_their_types_and_outputs_come_back() {
    let project = Project::new();
    project.write("lib/echo.yaml", ECHO);
    let run = project.run(
        "phases:
           find: { run: [echo, '{\"list\": [1, 2], \"n\": 4}'], output_schema: { type: object } }
           call:
             needs: find
             for_each: [a, b]
             uses: ./lib/echo.yaml
             with: { word: '{{item}}!', list: '{{phases.find.output.list}}', n: '{{phases.find.output.n}}' }
           plain: { uses: lib/echo.yaml, with: { word: 7 } }",
        0,
    );
    assert_eq!(
        run["phases"]["call"]["output"][1],
        json!({ "said": "b!", "list": [1, 2], "next": 5 })
    );
    assert_eq!(
        run["phases"]["plain"]["output"],
        json!({ "said": "7", "list": [], "next": 2 })
    );
}

#[test]
fn an_argument_that_turns_out_not_to_fit_fails_the_phase() {
    let project = Project::new();
    project.write("echo.yaml", ECHO);
    let run = project.run(
        "phases:
           find: { run: echo many }
           call: { needs: find, uses: ./echo.yaml, with: { word: x, n: '{{phases.find.output}}' } }",
        1,
    );
    assert_has(
        &run["phases"]["call"]["error"],
        "the input `n` must be an integer",
    );
}

#[test]
fn a_called_workflow_has_its_own_folder_harnesses_and_defaults_and_the_callers_env() {
    let project = Project::new();
    project
        .program("outer", "cat >/dev/null; echo outer")
        .program("inner", r#"echo "inner $(cat) $A $B""#);
    project.write("lib/prompt.md", "beside").write(
        "lib/flow.yaml",
        "{harnesses: {mine: {command: [inner]}}, defaults: {agent: mine}, env: {B: own},
          phases: {ask: {prompt_file: prompt.md}, where: {run: echo $FLOW_WORKFLOW_DIR; touch made}},
          outputs: {reply: phases.ask.output, dir: phases.where.output}}",
    );
    let run = project.run(
        "{harnesses: {mine: {command: [outer]}}, env: {A: callers, B: callers},
          phases: {call: {uses: ./lib/flow.yaml}, after: {needs: call, agent: mine, prompt: x}}}",
        0,
    );
    let expected = json!({ "reply": "inner beside callers own", "dir": project.dir.join("lib") });
    assert_eq!(
        (
            &run["phases"]["call"]["output"],
            &run["phases"]["after"]["output"]
        ),
        (&expected, &json!("outer"))
    );
    assert_eq!(project.files(&run["branch"]), ["made"]);
}

#[test]
fn the_caller_rebinds_agents_and_the_command_line_goes_before_it() {
    let project = Project::new();
    project
        .agent("one", "echo one; touch work")
        .agent("two", "echo two; touch work")
        .agent("critic", APPROVE);
    let yaml =
        "phases: {do: {uses: task, with: {goal: Work}, agents: {coder: one, reviewer: critic}}}";
    assert_eq!(
        project.run(yaml, 0)["phases"]["do"]["output"]["summary"],
        "one"
    );
    let run = project
        .flow(&["run", "--agent", "coder=two", "--json"])
        .exits(0)
        .json();
    assert_eq!(run["phases"]["do"]["output"]["summary"], "two");
}

#[test]
fn a_resume_goes_on_inside_the_called_workflow_as_it_was_until_it_is_reloaded() {
    let project = Project::new();
    let inner =
        "phases: {a: {run: note ran a}, ok: {needs: a, ask: Go?}, b: {needs: ok, run: note ran b}}";
    project
        .write("inner.yaml", inner)
        .run("phases: {call: {uses: ./inner.yaml}}", 3);
    project.write("inner.yaml", inner.replace("ran b", "ran edited"));
    project.flow(&["answer", "call/ok", "yes"]).exits(0);
    assert_eq!(project.lines("ran"), ["a", "b"]);
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.lines("ran"), ["a", "b", "edited"]);
}

/// Each pair of files has one mistake, at the `§`.
#[test]
fn each_mistake_is_shown_once_in_the_file_that_has_it() {
    let project = Project::without_git();
    let call = |rest: &str| format!("phases: {{a: {{uses: ./inner.yaml, {rest}}}}}");
    for (outer, inner, words) in [
        (call("with: {§wrod: x}"), ECHO, "did you mean `word`?"),
        (call("§with: {n: 1}"), ECHO, "needs the input `word`"),
        (
            call("with: {word: x, n: §many}"),
            ECHO,
            "must be an integer",
        ),
        (
            call("with: {word: x, §n: ['{{run.id}}']}"),
            ECHO,
            "must be an integer",
        ),
        (call("with: {word: '{{inputs.§gone}}'}"), ECHO, "`gone`"),
        (
            call("with: {word: x}, agents: {§writre: codex}"),
            ECHO,
            "did you mean `writer`?",
        ),
        (
            call("with: {word: x}, agents: {writer: §codx}"),
            ECHO,
            "did you mean `codex`?",
        ),
        (
            call("with: {word: x}}, b: {needs: a, run: x, if: phases.a.output.§siad"),
            ECHO,
            "`said`",
        ),
        (
            call("retries: 1}, b: {uses: ./inner.yaml"),
            "phases:\n  b: {§promt: x}",
            "`prompt`",
        ),
        (
            call("needs: z}, z: {run: x"),
            "phases: {b: {prompt: '{{phases.§z.output}}'}}",
            "`z`",
        ),
        (
            call(""),
            "phases: {b: {uses: §./flow.yaml}}",
            "flow.yaml -> inner.yaml -> flow.yaml",
        ),
        (
            call("needs: z, with: {n: §'{{phases.z.output}}'}}, z: {run: x"),
            "inputs: {n: {type: integer}}\nphases: {b: {run: x, for_each: [1], max_parallel: '{{inputs.n}}'}}",
            "before the run",
        ),
        (
            "phases: {a: {uses: §./iner.yaml}}".to_owned(),
            ECHO,
            "did you mean `inner.yaml`?",
        ),
        (
            "phases: {a: {uses: §bugfx}}".to_owned(),
            ECHO,
            "did you mean `bugfix`?",
        ),
        (
            "phases: {a: {uses: §.//inner.yaml}}".to_owned(),
            ECHO,
            "no `@`",
        ),
        (
            "phases: {a: {uses: §'github:o/r/a.yaml'}}".to_owned(),
            ECHO,
            "no `@`",
        ),
    ] {
        let (file, marked) = if outer.contains('§') {
            ("flow.yaml", &*outer)
        } else {
            ("inner.yaml", inner)
        };
        let before = marked.split_once('§').unwrap().0;
        let (line, column) = (
            before.split('\n').count(),
            before.rsplit('\n').next().unwrap().chars().count() + 1,
        );
        project
            .workflow(&outer.replace('§', ""))
            .write("inner.yaml", inner.replace('§', ""));
        let found = project
            .flow(&["validate", "--json", "--offline"])
            .exits(2)
            .json()["diagnostics"]
            .take();
        assert_eq!(found.as_array().unwrap().len(), 1, "{marked}\n{found:#}");
        assert_eq!(
            json!([found[0]["file"], found[0]["line"], found[0]["column"]]),
            json!([file, line, column]),
            "{marked}"
        );
        assert_has(&found, words);
    }
}

#[test]
fn calls_that_go_too_deep_or_multiply_are_refused() {
    let project = Project::without_git();
    let write_chain = |depth: usize, width: usize| {
        for level in 0..depth {
            let phases: String = (0..width)
                .map(|n| format!("  p{n}: {{uses: ./w{}.yaml}}\n", level + 1))
                .collect();
            project.write(&format!("w{level}.yaml"), format!("phases:\n{phases}"));
        }
        project.write(&format!("w{depth}.yaml"), "phases: {a: {run: 'true'}}");
    };
    write_chain(16, 1);
    project.flow(&["run", "w0.yaml"]).exits(0);
    write_chain(17, 1);
    project
        .flow(&["run", "w0.yaml"])
        .exits(2)
        .says("limit of 16 levels");
    write_chain(12, 10);
    project.flow(&["run", "w0.yaml"]).exits(2).says("20,000");
}
