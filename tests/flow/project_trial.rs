//! `flow doctor --project`.

use serde_json::json;

use crate::support::{Project, Ran, assert_has};

fn doctor(project: &Project) -> Ran {
    project.flow(&["doctor", "--project"])
}

fn with_project_file(yaml: &str) -> Project {
    let project = Project::new();
    project.project_file(yaml);
    project
}

#[test]
fn the_setup_and_the_check_run_on_head_in_a_worktree_that_is_then_removed() {
    let project = with_project_file(
        r#"
env: { FROM_PROJECT: a }
check:
  run: note seen $(cat README built/tool .env) $FROM_PROJECT $FROM_CHECK
  env: { FROM_CHECK: b }
workspace:
  setup: mkdir built; echo installed >built/tool
  copy: [.env]
"#,
    );
    project.program("claude", "note agent ran");
    project.write(".gitignore", "built\n.env\n").commit();
    project.write(".env", "copied\n");
    project.write("README", "uncommitted\n");
    let refs = project.git(&["for-each-ref"]);
    let ran = doctor(&project).exits(0).says("ready for agents");
    ran.says("uncommitted changes are not tried (README); commit them first")
        .omits("does not ignore");
    assert_eq!(project.lines("seen"), ["hello installed copied a b"]);
    assert_eq!(project.note("agent"), "");
    assert!(!project.dir.join("built").exists());
    assert_eq!(project.git(&["for-each-ref"]), refs);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
    assert!(project.worktrees().is_empty());
    assert_eq!(project.flow(&["list", "--json"]).exits(0).json(), json!([]));
}

#[test]
fn a_failed_setup_is_shown_with_its_output_and_the_check_does_not_run() {
    let project = with_project_file("check: note check ran\nworkspace: { setup: uv sync }");
    let ran = doctor(&project).exits(1).says("uv: command not found");
    ran.says("✗  setup").says("Likely fix: install `uv`");
    assert_eq!(project.note("check"), "");
}

#[test]
fn each_kind_of_failed_check_gets_its_likely_fix() {
    let no_module = "echo 'No module named six'; false";
    for (project_file, fix) in [
        (
            "check: pytest",
            "set `workspace.setup` in .flow/project.yaml to `uv sync --locked",
        ),
        (
            "{check: pytest, workspace: {setup: 'true'}}",
            "to [.venv/bin]",
        ),
        (
            "{check: pytest, workspace: {setup: 'true', path: [bin]}}",
            "install `pytest`",
        ),
        (
            &format!("{{check: \"{no_module}\", workspace: {{setup: 'true', path: [bin]}}}}"),
            "install the missing module",
        ),
        ("check: cat .env", "add `copy: [.env]`"),
        (
            "{check: 'false', workspace: {copy: [.env]}}",
            "a file that is not committed",
        ),
        (
            "check: { run: sleep 600, timeout: 1s }",
            "raise `check.timeout`",
        ),
        ("check: { clean: true }", "such as `python -m pytest -q`"),
    ] {
        let project = with_project_file(project_file);
        project.write("uv.lock", "").write(".gitignore", ".env");
        project.write(".env", "").commit();
        let trial = project.flow(&["doctor", "--project", "--json"]);
        let problem = &trial.exits(1).json()["problem"];
        assert_eq!(problem["step"], "check");
        assert_has(&problem["fix"], fix);
    }
}

#[test]
fn files_that_would_end_up_in_agents_commits_are_named() {
    let project = with_project_file("check: touch cache; echo more >>README");
    let ran = doctor(&project).exits(0);
    ran.says("git does not ignore (README, cache)")
        .omits("ready");
}

#[test]
fn a_run_whose_setup_makes_such_files_warns_of_them_in_its_summary() {
    let project = with_project_file("workspace: { setup: mkdir modules; touch modules/a }");
    let ran = project
        .workflow("phases: {a: {run: 'true'}}")
        .flow(&["run"]);
    assert_has(ran.exits(0).stdout, "git does not ignore (modules/)");
}

#[test]
fn a_secret_in_the_output_is_masked() {
    let project = with_project_file("check: cat .env; false\nworkspace: { copy: [.env] }");
    project.write(".env", "API_KEY=0123456789abcdefghijklmn\n");
    let ran = doctor(&project).exits(1);
    ran.says("[masked:API_KEY]").omits("0123456789");
}

#[test]
fn ctrl_c_ends_the_check_and_leaves_nothing() {
    let project = with_project_file("check: note check started; sleep 600");
    let running = project.spawn(&["doctor", "--project"]);
    project.await_lines("check", 1);
    running.signal(libc::SIGINT).exits(130);
    project.await_no_processes();
    assert!(project.worktrees().is_empty());
}

#[test]
fn it_needs_a_valid_project_file_and_a_commit() {
    let project = Project::without_git();
    doctor(&project).exits(2).says("flow init --project");
    project.project_file("chek: x");
    doctor(&project).exits(2).says("did you mean `check`?");
    project.project_file("check: note check ran");
    doctor(&project).exits(2).says("no commit");
    assert_eq!(project.note("check"), "");
}

#[test]
fn a_project_whose_runs_include_uncommitted_changes_is_told_that_those_are_not_tried() {
    let project = with_project_file("check: \"true\"\nworkspace: { include_uncommitted: true }");
    project.write("README", "uncommitted\n");
    doctor(&project)
        .exits(0)
        .says("uncommitted changes are not tried (README)");
}
