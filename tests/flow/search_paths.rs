//! Where a call looks for programs and for Python modules: `workspace.path`, and editable installs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::helpers::{flow_with_env, state_contains};
use crate::support::*;

/// Commits a program in the project's folder `tools`, which notes who ran it.
fn commit_tool(project: &Project, name: &str) {
    let path = format!("tools/{name}");
    project.write(&path, format!("#!/bin/sh\nnote tools {name} $FLOW_ROLE\n"));
    let executable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(project.dir.join(path), executable).unwrap();
    project.commit();
}

#[test]
fn all_but_reviewers_find_the_worktrees_programs() {
    let project = Project::new();
    commit_tool(&project, "lint");
    project.agent("bot", &format!("lint; touch work; {APPROVE}"));
    let workflow = r#"
workspace: { path: tools, setup: lint }
phases:
  a:
    agent: bot
    prompt: x
    check: [lint]
    review: { candidates: [bot] }
"#;
    project.run(workflow, 0);
    let expected = ["lint setup", "lint agent", "lint check"];
    assert_eq!(project.lines("tools"), expected);
}

#[test]
fn neither_a_harness_nor_git_is_taken_from_the_worktree() {
    let project = Project::new();
    commit_tool(&project, "git");
    commit_tool(&project, "bot");
    project.agent("bot", "touch work; echo Done.");
    let workflow = r#"
workspace: { path: tools }
phases:
  a: { agent: bot, prompt: x }
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.note("tools"), "");
    assert_eq!(run["phases"]["a"]["changed"][0], "work");
}

#[test]
fn the_inherited_path_is_not_stored_and_the_active_virtualenv_is_left_alone() {
    let project = Project::new();
    project.workflow(
        r#"
workspace: { path: .venv/bin }
phases:
  a: { run: 'note active "[$VIRTUAL_ENV]"' }
"#,
    );
    flow_with_env(&project, "VIRTUAL_ENV", "/somewhere", &["run"]).exits(0);
    assert_eq!(project.lines("active"), ["[]"]);
    let inherited = format!(":{}", project.root.join("bin").display());
    assert!(!state_contains(&project, &inherited));
}

#[test]
fn path_in_env_gets_a_warning_that_points_to_workspace_path() {
    let project = Project::new();
    project.workflow("env: { PATH: '.venv/bin:$PATH' }\nphases: { a: { run: pytest } }");
    let checked = project.flow(&["validate"]).exits(0);
    checked.says("`workspace.path`");
}

#[test]
fn workspace_path_takes_only_folders_of_the_project() {
    let project = Project::new();
    for folder in ["/usr/bin", "../bin", ".venv/bin:$PATH"] {
        project.project_file(&format!("workspace: {{ path: ['{folder}'] }}"));
        let checked = project.flow(&["validate"]).exits(2);
        checked.says("is not one folder inside the project");
    }
}

/// A project with the folder `src`, and a run that notes its PYTHONPATH. The scratch folder stands
/// for an active virtualenv, since its `bin` is on the PATH. `installed` are the files of its
/// `site-packages`, in which CHECKOUT stands for the project's folder.
fn with_installed(installed: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.write("src/shop/__init__.py", "").commit();
    for (name, text) in installed {
        let text = text.replace("CHECKOUT", project.dir.to_str().unwrap());
        project.write(&format!("../lib/python3.12/site-packages/{name}"), text);
    }
    project.agent("bot", "note calls bot; echo Done.");
    project.workflow(
        r#"
phases:
  a:
    agent: bot
    prompt: x
    check: note python_path "${PYTHONPATH//$PWD/WORKTREE}"
"#,
    );
    project
}

const EDITABLE: (&str, &str) = (
    "shop-1.0.dist-info/direct_url.json",
    r#"{"url": "file://CHECKOUT", "dir_info": {"editable": true}}"#,
);

#[test]
fn an_editable_install_of_the_checkout_is_overridden_by_the_worktree() {
    let finder = "MAPPING: dict[str, str] = {'shop': 'CHECKOUT/src/shop'}";
    for file in [
        ("_shop.pth", "CHECKOUT/src\n"),
        ("__editable___shop_1_0_finder.py", finder),
    ] {
        let project = with_installed(&[EDITABLE, file]);
        let ran = project.flow(&["run"]).exits(0);
        ran.says("editable install of your checkout");
        assert_eq!(project.lines("python_path"), ["WORKTREE/src"]);
    }
}

#[test]
fn an_editable_install_that_cannot_be_overridden_is_refused_with_the_fix() {
    let project = with_installed(&[EDITABLE, ("shop.pth", "import _shop_loader\n")]);
    let ran = project.flow(&["run"]).exits(2);
    ran.says("flow init --project");
    assert_eq!(project.note("calls"), "");
}

#[test]
fn an_editable_install_of_another_project_changes_nothing() {
    let project = with_installed(&[("other.pth", "/usr\n")]);
    project.flow(&["run"]).exits(0).omits("editable");
    assert_eq!(project.lines("python_path"), [""]);
}

#[test]
fn a_folder_of_the_checkout_on_pythonpath_comes_after_the_worktrees() {
    let project = with_installed(&[]);
    let source = project.dir.join("src").display().to_string();
    flow_with_env(&project, "PYTHONPATH", &source, &["run"]).exits(0);
    let expected = format!("WORKTREE/src:{source}");
    assert_eq!(project.lines("python_path"), [expected]);
}
