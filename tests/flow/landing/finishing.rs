//! `land.sign`, `land.signoff` and `land.hooks`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::history::{log, project};
use crate::helpers::set_git_identity;
use crate::support::*;

const TWO_PHASES: &str = "
defaults: { agent: bot }
phases: { left: { prompt: x }, right: { prompt: x } }
";

/// A project whose git signs with a new SSH key, and trusts that key.
fn project_with_key(passphrase: &str) -> Project {
    let project = project();
    set_git_identity(&project);
    project.real_tool("ssh-keygen");
    let key = project.root.join("key");
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", passphrase, "-f"]);
    assert!(keygen.arg(&key).status().unwrap().success());
    project.write("../signers", format!("* {}", project.read("../key.pub")));
    let signers = project.root.join("signers");
    project.git(&["config", "gpg.format", "ssh"]);
    project.git(&["config", "user.signingKey", key.to_str().unwrap()]);
    project.git(&[
        "config",
        "gpg.ssh.allowedSignersFile",
        signers.to_str().unwrap(),
    ]);
    project
}

fn add_hook(project: &Project, name: &str, script: &str) {
    let path = format!(".git/hooks/{name}");
    project.write(&path, format!("#!/bin/sh\nset -e\n{script}\n"));
    fs::set_permissions(project.dir.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
#[ignore = "needs ssh-keygen"]
fn every_commit_that_lands_is_signed_whatever_the_history() {
    for history in ["rounds", "squash", "tidy"] {
        let project = project_with_key("");
        let land = format!("land: {{ history: {history}, sign: true, signoff: true }}");
        project.run(&format!("{TWO_PHASES}{land}"), 0);
        let run = project
            .flow(&["continue", "More.", "--json"])
            .exits(0)
            .json();
        let commits = log(&project, &run, "%H");
        assert!(commits.len() >= 2);
        for commit in &commits {
            project.git(&["verify-commit", commit]);
        }
        for signoffs in log(&project, &run, "%(trailers:key=Signed-off-by)") {
            assert_eq!(signoffs.lines().count(), 1, "{history}: {signoffs}");
        }
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn the_merge_with_a_branch_that_has_moved_on_is_signed_too() {
    let project = project_with_key("");
    let moves_main = format!(
        "touch work; git -C {} commit -q --allow-empty -m Newer",
        project.dir.display()
    );
    project.program("work", &moves_main);
    project.run(
        "phases: { a: { run: work } }\nland: { via: merge, sign: true }",
        0,
    );
    project.git(&["verify-commit", "main", "main^2"]);
    assert_eq!(
        project.git(&["log", "-1", "--format=%s %G?", "main^1"]),
        "Newer N"
    );
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_key_with_a_passphrase_is_refused_before_any_call() {
    let project = project_with_key("a passphrase");
    project.workflow(&format!("{TWO_PHASES}land: {{ sign: true }}"));
    project.flow(&["run"]).exits(2).says("ssh-agent");
    assert!(!project.notes.join("bot.1.prompt").exists());
}

#[test]
fn a_user_whose_git_signs_is_warned_and_signing_off_needs_a_name() {
    let project = project();
    project.workflow(&format!("{TWO_PHASES}land: {{ signoff: true }}"));
    project.flow(&["run"]).exits(2).says("user.name");
    project
        .workflow(TWO_PHASES)
        .git(&["config", "commit.gpgSign", "yes"]);
    project.flow(&["run"]).exits(0).says("will not be signed");
}

#[test]
fn hooks_see_each_commit_staged_and_may_edit_its_message() {
    let project = project();
    let staged = project.notes.join("staged");
    let notes_files = format!("git diff --cached --name-only >>{}", staged.display());
    add_hook(&project, "pre-commit", &notes_files);
    add_hook(&project, "commit-msg", r#"echo "Change-Id: I1" >>"$1""#);
    let run = project.run(
        &format!("{TWO_PHASES}land: {{ history: tidy, hooks: true }}"),
        0,
    );
    assert_eq!(project.note("staged").trim(), "left\nright");
    assert_eq!(log(&project, &run, "%s"), ["Add left", "Add right"]);
    assert_eq!(
        log(&project, &run, "%(trailers:key=Change-Id)"),
        ["Change-Id: I1"; 2]
    );
}

#[test]
fn a_hook_that_refuses_or_edits_keeps_the_branch_and_a_resume_lands_it() {
    for (script, words) in [
        ("echo not like that; exit 1", "not like that"),
        ("echo formatted >left; git add left", "would land unchecked"),
    ] {
        let project = project();
        add_hook(&project, "pre-commit", script);
        let land = "land: { via: merge, history: tidy, hooks: true }";
        let run = project.run(&format!("{TWO_PHASES}{land}"), 1);
        assert_has(run["reason"].to_string(), words);
        assert_eq!(log(&project, &run, "%s"), ["Add left", "Add right"]);

        add_hook(&project, "pre-commit", "true");
        let resumed = project.flow(&["resume", "--json"]).exits(0).json();
        assert_eq!(resumed["phases"], run["phases"]);
        assert_eq!(project.read("left"), "round 1\n");
    }
}

#[test]
fn a_workflows_tests_need_no_key() {
    let project = Project::without_git();
    project.workflow("phases: { a: { run: touch work } }\nland: { sign: true, signoff: true }");
    project.write(
        "flow.test.yaml",
        "tests: [{ name: it works, expect: { files: { work: true } } }]",
    );
    project.flow(&["test"]).exits(0);
}
