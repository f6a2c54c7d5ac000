//! The tools for writing workflows: init, the built-ins, graph, help, docs and completions.

use serde_json::json;

use crate::support::*;

fn built_ins() -> Vec<String> {
    let files = std::fs::read_dir(format!("{ROOT}/workflows"))
        .unwrap()
        .map(|file| file.unwrap().file_name());
    files
        .filter_map(|name| Some(name.to_str()?.strip_suffix(".yaml")?.to_owned()))
        .filter(|name| !name.contains('.'))
        .collect()
}

#[test]
fn init_fits_the_project_and_the_installed_agents_without_running_them() {
    let project = Project::new();
    project
        .program("codex", "note ran codex")
        .program("gemini", "note ran gemini");
    project
        .write("package.json", r#"{"scripts": {"test": "jest"}}"#)
        .write("package-lock.json", "{}");
    project.flow(&["init"]).exits(0).says("npm test");
    for words in [
        "check: npm test",
        "setup: npm ci",
        "coder: [codex, gemini]",
        "reviewer: [gemini, codex]",
    ] {
        assert_has(project.read("flow.yaml"), words);
    }
    assert_eq!(
        project.read(".flow/workflow.schema.json"),
        project.flow(&["schema"]).stdout
    );
    project.flow(&["run", "goal=x", "--dry-run"]).exits(0);
    assert_eq!(project.note("ran"), "");
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::without_git();
    project
        .write("flow.yml", "mine")
        .write(".flow/workflow.schema.json", "mine");
    project
        .flow(&["init"])
        .exits(2)
        .says("flow.yml is already there");
    std::fs::remove_file(project.dir.join("flow.yml")).unwrap();
    project
        .flow(&["init", "bugfx"])
        .exits(2)
        .says("did you mean `bugfix`?");
    project
        .flow(&["init"])
        .exits(0)
        .says("No test command")
        .says("left as it was");
    project.flow(&["validate"]).exits(0);
    let written = project.read("flow.yaml");
    project.flow(&["init", "task"]).exits(2);
    assert_eq!(
        [
            project.read("flow.yaml"),
            project.read(".flow/workflow.schema.json")
        ],
        [written, "mine".to_owned()]
    );
}

#[test]
fn every_built_in_passes_its_tests_is_documented_and_can_be_copied() {
    let project = Project::new();
    project.write("Cargo.toml", "");
    let page = project.flow(&["docs", "workflows"]).exits(0).stdout;
    assert_eq!(built_ins().len(), 6);
    for name in built_ins() {
        project
            .flow(&["test", &format!("{ROOT}/workflows/{name}.test.yaml")])
            .exits(0)
            .says(" 0 failed");
        let row = page
            .lines()
            .find(|line| line.starts_with(&format!("| `{name}` |")))
            .unwrap();
        let help = project.flow(&["run", &name, "--help"]).exits(0).stdout;
        let inputs = help
            .lines()
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        inputs
            .filter(|input| *input != "goal")
            .for_each(|input| assert_has(row, &format!("`{input}`")));
        assert_has(
            &help,
            if name == "review" {
                "review [OPTIONS]"
            } else {
                " goal=… [OPTIONS]"
            },
        );

        project.flow(&["init", &name]).exits(0);
        assert_eq!(
            project.read("flow.yaml").contains("default: cargo test"),
            name != "review"
        );
        project.flow(&["validate"]).exits(0).omits("⚠");
        std::fs::remove_file(project.dir.join("flow.yaml")).unwrap();
    }
}

#[test]
fn every_built_in_runs_with_one_agent_and_only_a_goal() {
    let project = Project::new();
    project.agent(
        "only",
        r#"case $FLOW_ROLE:$FLOW_PHASE in
             reviewer:*) echo 'VERDICT: APPROVED' ;;
             planner:*) [ -e work ] && echo '{"tasks": []}' || echo '{"tasks": ["Work"]}' ;;
             *:judge) echo '{"best": 1}' ;;
             *:reproduce*) touch a.test; echo '{"command": "test -e work"}' ;;
             *) touch work; echo Done. ;;
           esac"#,
    );
    project.write(
        "../state/config.yaml",
        project.read("../state/config.yaml") + "auto: [claude, codex, only]\n",
    );
    for name in built_ins().iter().filter(|name| *name != "review") {
        let run = project
            .flow(&["run", name, "goal=Work", "--yes", "--json"])
            .exits(0)
            .json();
        assert!(
            project.files(&run["branch"]).contains(&"work".to_owned()),
            "{name}"
        );
    }
    project.git(&["switch", "-qc", "topic"]);
    let report = project
        .write("new", "A new line")
        .commit()
        .flow(&["run", "review", "--json"])
        .exits(0)
        .stdout;
    project
        .write("review.json", report)
        .flow(&["run", "review"])
        .exits(0);
    project
        .flow(&["run", "task", "goal= "])
        .exits(2)
        .says("`goal` is empty");
    project
        .flow(&["run", "best-of", "goal=x", "count=-1"])
        .exits(2)
        .says("from 1 to");
    assert_has(project.note("only.1.prompt"), "+A new line");
}

#[test]
fn validate_takes_a_folder_and_leaves_out_what_is_no_workflow() {
    let project = Project::new();
    project
        .write("ci/good.yml", "phases: {a: {run: x}}")
        .write("ci/deep/bad.json", r#"{"phases": {"a": {}}}"#);
    project.write(
        "ci/good.test.yaml",
        "tests: [{name: x, expect: {staus: failed}}]",
    );
    project
        .write("ci/compose.yaml", "services: {}")
        .write("ci/node_modules/x.yaml", "phases: 1");
    let found = project.flow(&["validate", "ci", "--json"]).exits(2).json();
    let files: Vec<_> = found["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| &found["file"])
        .collect();
    assert_eq!(
        json!(files),
        json!(["ci/deep/bad.json", "ci/good.test.yaml"])
    );
    project
        .write("empty/notes.md", "")
        .flow(&["validate", "empty"])
        .exits(2)
        .says("no workflow in empty");
}

#[test]
fn a_graph_is_drawn_three_ways_and_a_users_text_stays_a_label() {
    let project = Project::without_git();
    project.workflow(
        r#"{name: 'a "graph"', phases: {
              end: {run: x, if: '"]\\" != "<b>"'},
              fix: {needs: end, uses: task, with: {goal: x}},
              node: {needs: [end, fix], for_each: [1], ask: Sure?}}}"#,
    );
    let drawn = ["text", "mermaid", "dot"]
        .map(|format| project.flow(&["graph", "--format", format]).exits(0).stdout);
    insta::assert_snapshot!(drawn.join("\n"));
}

#[test]
fn the_manual_has_every_page() {
    let project = Project::without_git();
    let list = project.flow(&["docs"]).exits(0).stdout;
    for page in std::fs::read_dir(format!("{ROOT}/docs"))
        .unwrap()
        .map(Result::unwrap)
    {
        let Some(topic) = page
            .file_name()
            .to_str()
            .unwrap()
            .strip_suffix(".md")
            .map(str::to_owned)
        else {
            continue;
        };
        assert_has(&list, &format!("  {topic} "));
        assert_eq!(
            project.flow(&["docs", &topic]).exits(0).stdout,
            std::fs::read_to_string(page.path()).unwrap()
        );
    }
    project
        .flow(&["docs", "for_each"])
        .exits(2)
        .says("language");
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::without_git();
    project.write(
        "script",
        project
            .flow(&["completions", "bash"])
            .exits(0)
            .omits("__keeper")
            .stdout,
    );
    let complete = |words: &str| {
        let script = format!(
            r#". ./script; COMP_WORDS=(flow {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _flow flow "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD-1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        Running::start(project.command("bash").args(["-c", &script]))
            .finish()
            .stdout
    };
    assert_eq!(
        [complete("vali"), complete("lock --up")],
        ["validate\n", "--update\n"]
    );
}
