//! The tools for writing workflows: init, the built-ins, graph, help, docs and completions.

use crate::helpers::{append_config, field_of_each};
use crate::support::*;

/// The names of the built-in workflows: each `NAME.yaml` in `workflows/` that is not a test file.
fn built_ins() -> Vec<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(format!("{ROOT}/workflows")).unwrap() {
        let file_name = entry.unwrap().file_name().into_string().unwrap();
        if let Some((name, "yaml")) = file_name.split_once('.') {
            names.push(name.to_owned());
        }
    }
    names
}

#[test]
fn init_fits_the_project_and_the_installed_agents_without_running_them() {
    let project = Project::new();
    project
        .program("codex", "note ran codex")
        .program("gemini", "note ran gemini");
    project
        .write("package.json", r#"{"scripts": {"test": "jest"}}"#)
        .write(".gitignore", "node_modules\n")
        .write("package-lock.json", "{}");
    project.flow(&["init"]).exits(0).says("npm test");
    assert_has(project.read("flow.yaml"), "coder: [codex, gemini]");
    assert_has(project.read("flow.yaml"), "reviewer: [gemini, codex]");
    insta::assert_snapshot!(project.read(".flow/project.yaml"));
    assert_eq!(
        project.read(".flow/project.schema.json"),
        project.flow(&["schema", "project"]).stdout
    );
    assert_eq!(
        project.read(".flow/workflow.schema.json"),
        project.flow(&["schema"]).stdout
    );
    let dry_run = project.flow(&["run", "goal=x", "--dry-run"]).exits(0);
    dry_run.says("npm test").says("npm ci");
    assert_eq!(project.note("ran"), "");
}

#[test]
fn init_writes_a_valid_project_file_for_each_ecosystem() {
    let package = r#"{"scripts": {"test": "jest"}}"#;
    for (tool, files) in [
        ("uv", &["uv.lock"][..]),
        ("Poetry", &["poetry.lock"]),
        ("pip", &["setup.py"]),
        ("npm", &["package.json"]),
        ("pnpm", &["package.json", "pnpm-lock.yaml"]),
        ("yarn", &["package.json", "yarn.lock"]),
        ("bun", &["package.json", "bun.lock"]),
        ("Cargo", &["Cargo.toml"]),
        ("Go", &["go.mod"]),
    ] {
        let project = Project::without_git();
        for file in files {
            project.write(file, package);
        }
        let written = project.flow(&["init", "--project"]).exits(0);
        written.says(&format!("Wrote .flow/project.yaml for {tool}."));
        assert!(!project.dir.join("flow.yaml").exists());
        project.flow(&["validate"]).exits(0).omits("⚠");
    }
}

#[test]
fn init_copies_an_ignored_env_file_and_protects_the_ci_that_it_finds() {
    let project = Project::new();
    project.write(".gitignore", ".env\n").write(".env", "A=1\n");
    project.write(".gitlab-ci.yml", "").write(".env.test", "");
    let ran = project.commit().flow(&["init"]).exits(0);
    ran.says("Agents get a copy of .env");
    let written = project.read(".flow/project.yaml");
    assert_has(&written, "\n  copy: [.env]\n");
    assert_has(
        &written,
        "protect: [.github/**, .flow/**, /flow.yaml, .gitlab-ci.yml]",
    );
    project.flow(&["validate"]).exits(0).omits("⚠");
}

#[test]
fn the_setup_that_init_writes_keeps_packages_out_of_commits() {
    let project = Project::new();
    project.write("package.json", r#"{"scripts": {"test": "jest"}}"#);
    project.program("npm", "mkdir -p node_modules; touch node_modules/package");
    project.commit().flow(&["init"]).exits(0);
    let trial = project.flow(&["doctor", "--project"]).exits(0);
    trial.says("ready for agents");
}

#[test]
fn the_setup_for_poetry_removes_its_own_lock_file_and_never_a_committed_one() {
    let project = Project::new();
    project.write("pyproject.toml", "[tool.poetry]");
    project.program("poetry", "touch poetry.lock");
    project.program("python", "true");
    project.commit().flow(&["init"]).exits(0);
    let trial = || project.flow(&["doctor", "--project"]).exits(0);
    trial().says("ready for agents");
    project.write("poetry.lock", "").commit();
    trial().says("ready for agents");
}

#[test]
fn init_names_a_manifest_that_it_cannot_parse() {
    let project = Project::without_git();
    project.write("package.json", "{\n\"scripts\": {},\n}");
    project.write("pyproject.toml", "\n[project\n");
    project
        .flow(&["init"])
        .exits(0)
        .says("package.json is not valid JSON: key must be a string at line 3")
        .says("pyproject.toml is not valid: TOML parse error at line 2");
}

#[test]
fn init_leaves_a_project_file_as_it_is() {
    let project = Project::without_git();
    project.write(".flow/project.yml", "check: mine");
    let refused = project.flow(&["init", "--project"]).exits(2);
    refused.says(".flow/project.yml is already there");
    let written = project.flow(&["init"]).exits(0);
    written.says(".flow/project.yml is left as it was");
    assert!(!project.dir.join(".flow/project.yaml").exists());
}

#[test]
fn a_copy_of_the_built_in_review_runs_no_setup() {
    let project = with_one_agent();
    project.project_file("workspace: { setup: note setup ran }");
    project.flow(&["init", "review"]).exits(0);
    project.git(&["switch", "-qc", "topic"]);
    project.commit().flow(&["run"]).exits(0);
    assert_has(project.note("only.1.prompt"), "flow.yaml");
    assert_eq!(project.note("setup"), "");
}

#[test]
fn init_refuses_a_project_that_has_a_workflow() {
    let project = Project::without_git();
    project.write("flow.yml", "mine");
    project
        .flow(&["init"])
        .exits(2)
        .says("flow.yml is already there")
        .says("flow init --project");
    assert!(!project.dir.join(".flow").exists());
    project.flow(&["init", "--project"]).exits(0);
    assert_eq!(project.read("flow.yml"), "mine");
}

#[test]
fn init_suggests_the_nearest_built_in_for_a_misspelt_name() {
    let project = Project::without_git();
    project
        .flow(&["init", "bugfx"])
        .exits(2)
        .says("did you mean `bugfix`?");
}

#[test]
fn init_overwrites_neither_the_schema_nor_its_own_workflow() {
    let project = Project::without_git();
    project.write(".flow/workflow.schema.json", "mine");
    project
        .flow(&["init"])
        .exits(0)
        .says("No test command")
        .says("left as it was");
    project.flow(&["validate"]).exits(0);
    let written = project.read("flow.yaml");
    project.flow(&["init", "task"]).exits(2);
    assert_eq!(project.read("flow.yaml"), written);
    assert_eq!(project.read(".flow/workflow.schema.json"), "mine");
}

#[test]
fn every_built_in_passes_its_tests() {
    let project = Project::new();
    project.write("Cargo.toml", "");
    assert_eq!(built_ins().len(), 6);
    for name in built_ins() {
        project
            .flow(&["test", &format!("{ROOT}/workflows/{name}.test.yaml")])
            .exits(0)
            .says(" 0 failed");
    }
}

#[test]
fn the_manual_lists_the_inputs_that_the_help_of_each_built_in_names() {
    let project = Project::new();
    let page = project.flow(&["docs", "workflows"]).exits(0).stdout;
    for name in built_ins() {
        let row_starts = [format!("| `{name}` |"), format!("| [`{name}`]")];
        let is_row = |line: &&str| row_starts.iter().any(|start| line.starts_with(start));
        let row = page.lines().find(is_row).unwrap();
        let help = project.flow(&["run", &name, "--help"]).exits(0).stdout;
        let inputs = help
            .lines()
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        for input in inputs.filter(|input| *input != "goal") {
            assert_has(row, &format!("`{input}`"));
        }
        let usage = if name == "review" {
            "review [OPTIONS]"
        } else {
            " goal=… [OPTIONS]"
        };
        assert_has(&help, usage);
    }
}

#[test]
fn init_copies_each_built_in_as_a_valid_workflow_with_the_projects_test_command() {
    let project = Project::new();
    project.write("Cargo.toml", "");
    for name in built_ins() {
        project.flow(&["init", &name]).exits(0);
        if name != "review" {
            let dry_run = ["run", "goal=x", "--dry-run", "--json"];
            project.flow(&dry_run).exits(0).says("cargo test'");
        }
        project.flow(&["validate"]).exits(0).omits("⚠");
        std::fs::remove_file(project.dir.join("flow.yaml")).unwrap();
    }
}

/// A project in which `auto` finds one agent, which plays every role.
fn with_one_agent() -> Project {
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
    append_config(&project, "auto: [claude, codex, only]");
    project
}

#[test]
fn every_built_in_runs_with_one_agent_and_only_a_goal() {
    let project = with_one_agent();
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
}

#[test]
fn the_built_in_review_judges_the_current_branch_and_its_saved_report_is_no_obstacle() {
    let project = with_one_agent();
    project.git(&["switch", "-qc", "topic"]);
    project.write("new", "A new line").commit();
    let report = project.flow(&["run", "review", "--json"]).exits(0).stdout;
    project.write("review.json", report);
    project.flow(&["run", "review"]).exits(0);
    assert_has(project.note("only.1.prompt"), "+A new line");
}

#[test]
fn a_built_in_refuses_an_empty_goal() {
    let project = with_one_agent();
    project
        .flow(&["run", "task", "goal= "])
        .exits(2)
        .says("`goal` is empty");
}

#[test]
fn best_of_refuses_a_negative_count() {
    let project = with_one_agent();
    project
        .flow(&["run", "best-of", "goal=x", "count=-1"])
        .exits(2)
        .says("from 1 to");
}

#[test]
fn validate_takes_a_folder_and_leaves_out_what_is_no_workflow() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: x
"#;
    project
        .write("ci/good.yml", workflow)
        .write("ci/deep/bad.json", r#"{"phases": {"a": {}}}"#);
    let tests = r#"
tests:
  - name: x
    expect:
      staus: failed
"#;
    project.write("ci/good.test.yaml", tests);
    project
        .write("ci/compose.yaml", "services: {}")
        .write("ci/node_modules/x.yaml", "phases: 1");
    let found = project.flow(&["validate", "ci", "--json"]).exits(2).json();
    let files = field_of_each(&found["diagnostics"], "file");
    assert_eq!(files, ["ci/deep/bad.json", "ci/good.test.yaml"]);
}

#[test]
fn validate_refuses_a_folder_with_no_workflow() {
    let project = Project::new();
    project
        .write("empty/notes.md", "")
        .flow(&["validate", "empty"])
        .exits(2)
        .says("no workflow in empty");
}

#[test]
fn a_graph_is_drawn_three_ways_and_a_users_text_stays_a_label() {
    let project = Project::without_git();
    let workflow = r#"
name: 'a "graph"'
phases:
  end:
    run: x
    if: '"]\\" != "<b>"'
  fix:
    needs: end
    uses: task
    with:
      goal: x
  node:
    needs: [end, fix]
    for_each: [1]
    ask: Sure?
"#;
    project.workflow(workflow);
    let drawn = ["text", "mermaid", "dot"]
        .map(|format| project.flow(&["graph", "--format", format]).exits(0).stdout);
    insta::assert_snapshot!(drawn.join("\n"));
}

#[test]
fn the_manual_has_every_page() {
    let project = Project::without_git();
    let list = project.flow(&["docs"]).exits(0).stdout;
    for entry in std::fs::read_dir(format!("{ROOT}/docs")).unwrap() {
        let page = entry.unwrap();
        let file_name = page.file_name().into_string().unwrap();
        let Some(topic) = file_name.strip_suffix(".md") else {
            continue;
        };
        assert_has(&list, &format!("  {topic} "));
        assert_eq!(
            project.flow(&["docs", topic]).exits(0).stdout,
            std::fs::read_to_string(page.path()).unwrap()
        );
    }
}

#[test]
fn the_manual_names_the_page_that_covers_a_word_which_is_no_topic() {
    let project = Project::without_git();
    project
        .flow(&["docs", "for_each"])
        .exits(2)
        .says("language");
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::without_git();
    let completions = project
        .flow(&["completions", "bash"])
        .exits(0)
        .omits("__keeper");
    project.write("script", completions.stdout);
    let complete = |words: &str| {
        let script = format!(
            r#". ./script
               COMP_WORDS=(flow {words})
               COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _flow flow "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD-1]}}"
               echo "${{COMPREPLY[@]}}""#
        );
        Running::start(project.command("bash").args(["-c", &script]))
            .finish()
            .stdout
    };
    assert_eq!(complete("vali"), "validate\n");
    assert_eq!(complete("lock --up"), "--update\n");
}
