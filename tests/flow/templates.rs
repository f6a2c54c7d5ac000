//! Templates, expressions and inputs, and the variables that processes get.

use std::fs::File;

use serde_json::json;

use crate::support::*;

#[test]
fn values_render_as_plain_text_once() {
    let project = Project::new();
    project
        .write("notes/data.txt", "from the commit")
        .commit()
        .write("notes/data.txt", "uncommitted");
    project
        .write("wf/parts/one.md", "{{inputs.text}} {{> ./two.md}}")
        .write("wf/parts/two.md", "[{{run.branch}}]");
    let workflow = r#"
inputs:
  text: {}
  list:
    type: array
    default:
      - name: a
        tags: [1, 2]
      - name: b
  none:
    default: null
phases:
  show:
    run: cat
    stdin: |
      x{{> ./parts/one.md}}
      {{#each inputs.list as |e|}}{{@index}}:{{name}}{{e.tags}}/{{len inputs.list}}{{#if tags}}!{{/if}} {{/each}}
      {{inputs.list.[1]}}|{{inputs.none}}|\{{literal}}|{{file "notes/data.txt"}}
"#;
    project.write("wf/w.yaml", workflow);
    let run = project
        .flow(&["run", "wf/w.yaml", "text=<b> & {{run.id}}", "--json"])
        .exits(0)
        .json();
    let id = run["id"].as_str().unwrap();
    let expected = format!(
        "x<b> & {{{{run.id}}}} [flow/{id}]\n0:a[1,2]/2! 1:b/2 \n{{\"name\":\"b\"}}||{{{{literal}}}}|from the commit"
    );
    assert_eq!(run["phases"]["show"]["output"], expected);
}

#[test]
fn a_reply_reaches_a_command_as_text() {
    let project = Project::new();
    let reply = r#"it's "$(touch $NOTES/hacked)" `touch $NOTES/hacked`; {{run.id}} * \n"#;
    project
        .write("reply", reply)
        .commit()
        .agent("talker", "cat reply");
    let workflow = r#"
phases:
  a:
    agent: talker
    prompt: x
  env:
    needs: a
    env:
      R: "{{phases.a.output}}"
    run: 'printf %s "$R"'
  stdin:
    needs: a
    stdin: "{{phases.a.output}}"
    run: cat
  argv:
    needs: a
    run: [printf, "%s", "{{phases.a.output}}"]
  braces:
    run: "echo '{{.Id}} {{index .Config 0}}'"
"#;
    let run = project.run(workflow, 0);
    for way in ["env", "stdin", "argv"] {
        assert_eq!(run["phases"][way]["output"], reply);
    }
    assert_eq!(
        run["phases"]["braces"]["output"],
        "{{.Id}} {{index .Config 0}}"
    );
    assert!(!project.notes.join("hacked").exists());
}

#[test]
fn inputs_are_typed_and_can_come_from_files() {
    let project = Project::new();
    project.write("goal.txt", "from a file");
    project.write("piped.json", r#"{"k": [1]}"#);
    let workflow = json!({
        "inputs": {
            "goal": {},
            "at": {},
            "n": { "type": "integer" },
            "on": { "type": "boolean" },
            "map": { "type": "object" },
        },
        "phases": { "a": { "run": "true" } },
        "outputs": {
            "all": "[inputs.goal, inputs.at, inputs.n + 1, !inputs.on, inputs.map.k[0] * 2]",
        },
    });
    project.write(".flow/workflows/typed.json", workflow.to_string());
    let mut command = project.command(FLOW);
    command.args([
        "run",
        "typed",
        "goal=@goal.txt",
        "at=@@me",
        "n=2",
        "on=true",
        "map=@-",
        "--json",
    ]);
    let run = Running::start(command.stdin(File::open(project.dir.join("piped.json")).unwrap()))
        .finish()
        .exits(0)
        .json();
    assert_eq!(run["workflow"], "typed");
    assert_eq!(
        run["outputs"]["all"],
        json!(["from a file", "@me", 3, false, 2])
    );
}

#[test]
fn file_reads_nothing_outside_the_worktree() {
    let project = Project::new();
    std::fs::write(project.notes.join("secret"), "secret").unwrap();
    let workflow = r#"
phases:
  make:
    run: "mkdir out; echo built > out/f; ln -s $NOTES/secret out/link"
  ignored:
    needs: make
    run: cat
    stdin: '{{file "out/f"}}'
  link:
    needs: make
    run: cat
    stdin: '{{file "out/link"}}'
  up:
    run: cat
    stdin: '{{file "../../../notes/secret"}}'
"#;
    let run = project
        .write(".gitignore", "out/\n")
        .commit()
        .run(workflow, 1);
    assert_eq!(
        statuses(&run),
        "make=succeeded ignored=succeeded link=failed up=failed"
    );
    assert_eq!(run["phases"]["ignored"]["output"], "built");
}

#[test]
fn processes_get_flows_variables_and_layered_env() {
    let project = Project::new();
    project.agent(
        "teller",
        r#"echo "$FLOW_RUN $FLOW_PHASE $FLOW_ROLE $FLOW_ROUND $FLOW_MODEL $FLOW_WORKFLOW_DIR $A $B $C""#,
    );
    let workflow = r#"
env:
  A: top
  B: top
  C: 1.10
phases:
  group:
    env:
      B: group
    phases:
      inner:
        agent: "teller:big:high"
        prompt: x
    outputs:
      said: phases.inner.output
  one:
    run: "note one; await two; echo $FLOW_SLOT"
  two:
    run: "note two; await one; echo $FLOW_SLOT"
"#;
    let run = project.run(workflow, 0);
    let expected = format!(
        "{} group/inner agent 1 teller:big:high {} top group 1.10",
        run["id"].as_str().unwrap(),
        project.dir.display()
    );
    assert_eq!(run["phases"]["group"]["output"]["said"], expected);
    assert_ne!(
        run["phases"]["one"]["output"],
        run["phases"]["two"]["output"]
    );
}

#[test]
fn numbers_and_nulls_behave_alike_whatever_their_value() {
    let workflow = r#"
inputs:
  x:
    type: number
    default: 3
phases:
  skipped:
    if: false
    run: x
    output_schema:
      properties:
        ok: {}
  versions:
    for_each: [3.9, 3.10]
    run: [echo, "{{item}}"]
outputs:
  all: "[inputs.x / 2.0, has(phases.skipped.output.ok), has(inputs.x), phases.versions.output]"
"#;
    let run = Project::new().run(workflow, 0);
    assert_eq!(
        run["outputs"]["all"],
        json!([1.5, false, true, ["3.9", "3.10"]])
    );
}
