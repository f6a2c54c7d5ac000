//! Worktrees, `workspace`, and the commits that flow makes of a call's work.

use serde_json::{Value, json};

use crate::helpers::{add_submodule, branch_tree, flow_in, set_git_identity};
use crate::support::*;

/// The start of a command with which an agent commits in a project that has no git identity.
const COMMIT: &str = "git -c user.name=Agent -c user.email=agent@example.com commit -q";

#[test]
fn two_runs_make_eight_worktrees_at_once() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    for_each: [1, 2, 3, 4]
    env:
      N: '{{item}}'
    run: 'note in $PWD; until [ $(wc -l < $NOTES/in) -eq 8 ]; do sleep 0.02; done; touch $N'
"#;
    project.workflow(workflow);
    for running in [
        project.spawn(&["run", "--json"]),
        project.spawn(&["run", "--json"]),
    ] {
        assert_eq!(
            project.files(&running.finish().exits(0).json()["branch"]),
            ["1", "2", "3", "4"]
        );
    }
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_worktree_that_loses_its_git_file_is_rebuilt() {
    let mut project = Project::new();
    // The worst case: the user's checkout lies around the worktree.
    project.state = project.dir.join("state");
    project.write(".gitignore", "state\nflow.yaml\n").commit();
    let workflow = r#"
phases:
  lose:
    run: "rm .git; touch one; ! git add -A"
  prune:
    needs: lose
    run: "rm -r $(git rev-parse --git-dir) .git; touch two"
  replace:
    needs: prune
    run: "rm .git; git init -q; touch three"
  after:
    needs: replace
    run: "git status --porcelain; git log --oneline | wc -l | tr -d ' '"
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        project.files(&run["branch"]),
        [".gitignore", "one", "three", "two"]
    );
    assert_eq!(run["phases"]["after"]["output"], "5");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_branch_that_the_agent_switches_to_never_moves() {
    let project = Project::new();
    project.git(&["branch", "mine"]);
    let before = project.git(&["rev-parse", "mine"]);
    project
        .agent("coder", "git switch -q mine; touch work; echo ok")
        .agent("judge", &format!("git switch -q mine; {APPROVE}"));
    let workflow = r#"
phases:
  a:
    agent: coder
    prompt: x
    check: git switch mine
    review:
      candidates: judge
  b:
    needs: a
    run: touch more
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.git(&["rev-parse", "mine"]), before);
    assert_eq!(project.files(&run["branch"]), ["more", "work"]);
}

/// A project in which signing a commit and every git hook would hang, after noting `hung`.
fn with_hanging_hooks_and_signing() -> Project {
    let project = Project::new();
    project
        .program("hang", "note hung; await never")
        .git(&["config", "commit.gpgSign", "true"]);
    project.git(&["config", "gpg.program", "hang"]);
    std::fs::create_dir_all(project.dir.join(".git/hooks")).unwrap();
    for hook in ["pre-commit", "post-checkout", "reference-transaction"] {
        std::fs::copy(
            project.root.join("bin/hang"),
            project.dir.join(".git/hooks").join(hook),
        )
        .unwrap();
    }
    project
}

fn last_author(project: &Project, run: &Value) -> String {
    project.git(&["log", "-1", "--format=%an", run["branch"].as_str().unwrap()])
}

#[test]
fn signing_hooks_and_a_missing_identity_stop_nothing() {
    let project = with_hanging_hooks_and_signing();
    let workflow = r#"
phases:
  a:
    run: touch a
  b:
    run: touch b
"#;
    let run = project.run(workflow, 0);
    assert_eq!(last_author(&project, &run), "flow");
    assert_eq!(project.note("hung"), "");
}

#[test]
fn flow_commits_under_the_configured_identity() {
    let project = with_hanging_hooks_and_signing();
    project.git(&["config", "user.name", "Configured"]);
    project.git(&["config", "user.email", "configured@example.com"]);
    let workflow = r#"
phases:
  a:
    run: touch a
"#;
    let run = project.run(workflow, 0);
    assert_eq!(last_author(&project, &run), "Configured");
    assert_eq!(project.note("hung"), "");
}

#[test]
fn flow_commits_on_top_of_the_agents_own_commits() {
    let project = Project::new();
    project.agent(
        "coder",
        &format!("touch one; git add one; {COMMIT} -m own; touch two; echo ok"),
    );
    let workflow = r#"
land:
  branch: 'work/{{run.id}}'
phases:
  a:
    agent: coder
    prompt: x
    message: '-m on {{run.branch}}'
"#;
    let run = project.run(workflow, 0);
    let branch = format!("work/{}", run["id"].as_str().unwrap());
    assert_eq!(
        project.git(&["log", "--format=%s", &format!("main..{branch}")]),
        format!("-m on {branch}\nown")
    );
}

#[test]
fn a_branch_of_the_users_is_never_overwritten() {
    let project = Project::new();
    let workflow = r#"
land:
  branch: main
phases:
  a:
    run: touch a
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["branch"], "main-2");
    assert!(project.files(&json!("main")).is_empty());
}

#[test]
fn read_access_leaves_no_changes() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    agent:
      model: bot
      access: read
    prompt: x
  b:
    needs: a
    run: ls
"#;
    let run = project
        .agent("bot", "touch sneaked; echo ok")
        .run(workflow, 0);
    assert_eq!(run["phases"]["b"]["output"], "README");
    assert_eq!(run["branch"], Value::Null);
}

#[test]
fn a_failed_setup_fails_the_phase_before_any_agent_is_called() {
    let project = Project::new();
    let workflow = r#"
workspace:
  setup: echo no-network; exit 1
phases:
  a:
    agent: bot
    prompt: x
"#;
    let run = project.agent("bot", "note called").run(workflow, 1);
    for words in ["setup", "no-network"] {
        assert_has(&run["phases"]["a"]["error"], words);
    }
    assert_eq!(run["calls"], 0);
    assert_eq!(project.note("called"), "");
}

#[test]
fn setup_runs_again_only_when_a_watched_file_changes_and_caches_stay_warm() {
    let project = Project::new();
    let workflow = r#"
workspace:
  setup: "note order $FLOW_ROLE; touch cache"
phases:
  look:
    agent:
      model: reader
      access: read
    prompt: x
  a:
    needs: look
    run: "note order a; touch other"
  b:
    needs: a
    run: "note order b; test -e cache; echo {} > package.json"
  c:
    needs: b
    run: "note order c"
"#;
    project
        .write(".gitignore", "cache\n")
        .commit()
        .agent("reader", "note order read; echo ok")
        .run(workflow, 0);
    assert_eq!(
        project.lines("order"),
        ["read", "setup", "a", "b", "setup", "c"]
    );
}

#[test]
fn copied_files_are_never_committed() {
    let project = Project::new();
    project
        .write(".gitignore", ".env\nkeys/\n")
        .commit()
        .write(".env", "SECRET")
        .write("keys/a", "KEY");
    let workflow = format!(
        r#"
workspace:
  copy: [.env, keys]
phases:
  a:
    run: "cat .env keys/a; rm .gitignore; touch work"
  b:
    needs: a
    run: "touch more; git add -A; {COMMIT} -m all"
  c:
    needs: b
    run: "cat .env"
"#
    );
    let run = project.run(&workflow, 0);
    assert_eq!(run["phases"]["a"]["output"], "SECRETKEY");
    assert_eq!(run["phases"]["c"]["output"], "SECRET");
    assert_eq!(project.files(&run["branch"]), ["more", "work"]);
    assert_eq!(
        project.git(&["log", "--all", "--format=%h", "--", ".env", "keys"]),
        ""
    );
}

/// A project with an edited, a staged and an untracked file, whose workflow shows what it sees.
fn with_uncommitted_work() -> Project {
    let project = Project::new();
    project
        .write("README", "edited\n")
        .write("staged", "")
        .git(&["add", "staged"]);
    let workflow = r#"
phases:
  a:
    run: cat README; ls
"#;
    project.write("untracked", "").workflow(workflow);
    project
}

#[test]
fn uncommitted_work_is_left_out_with_a_warning() {
    let project = with_uncommitted_work();
    let before = project.git(&["status", "--porcelain"]);
    let ran = project.flow(&["run", "--json"]).says("uncommitted changes");
    assert_eq!(ran.json()["phases"]["a"]["output"], "hello\nREADME");
    assert_eq!(project.git(&["status", "--porcelain"]), before);
    assert_eq!(project.git(&["stash", "list"]), "");
}

#[test]
fn uncommitted_work_can_be_taken_as_a_snapshot_that_leaves_the_checkout_alone() {
    let project = with_uncommitted_work();
    let before = project.git(&["status", "--porcelain"]);
    let run = project
        .flow(&["run", "--json", "--include-uncommitted"])
        .exits(0)
        .json();
    assert_eq!(
        run["phases"]["a"]["output"],
        "edited\nREADME\nflow.yaml\nstaged\nuntracked"
    );
    assert_eq!(project.git(&["status", "--porcelain"]), before);
    assert_eq!(project.git(&["stash", "list"]), "");
}

#[test]
fn the_command_offered_for_taking_the_work_succeeds_after_a_snapshot() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: echo more >>README
"#;
    project.write("README", "edited\n").workflow(workflow);
    set_git_identity(&project);
    let said = project
        .flow(&["run", "--include-uncommitted"])
        .exits(0)
        .stdout;
    let offered = said
        .lines()
        .find(|line| line.contains("git merge"))
        .unwrap();
    Running::start(project.command("sh").args(["-c", offered]))
        .finish()
        .exits(0);
    assert_eq!(project.read("README"), "edited\nmore\n");
}

#[test]
fn a_run_that_must_start_from_a_commit_is_refused_where_there_are_none() {
    let project = Project::without_git();
    let workflow = r#"
phases:
  a:
    run: note paid
  b:
    needs: a
    start_from: phases.a.commit
    run: 'true'
"#;
    project.workflow(workflow);
    project
        .flow(&["run"])
        .exits(2)
        .says("`start_from` of `b` needs commits");
    assert_eq!(project.note("paid"), "");
}

#[test]
fn a_signed_commit_does_not_hide_a_copied_file() {
    let project = Project::new();
    project
        .write(".gitignore", ".env\n")
        .commit()
        .write(".env", "SECRET");
    project.program(
        "gpg",
        r#"cat >/dev/null; echo '[GNUPG:] SIG_CREATED ' | sed 's/^/ok\n/' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\n\nx\n-----END PGP SIGNATURE-----\n'"#,
    );
    project.git(&["config", "log.showSignature", "true"]);
    let script = format!("touch work; git add -f .env work; {COMMIT} -S -m all");
    let workflow = format!(
        r#"
workspace:
  copy: .env
phases:
  a:
    run: {script}
"#
    );
    let run = project.run(&workflow, 0);
    assert_eq!(project.files(&run["branch"]), [".gitignore", "work"]);
    assert_eq!(
        project.git(&[
            "log",
            "--all",
            "--no-show-signature",
            "--format=%h",
            "--",
            ".env"
        ]),
        ""
    );
}

#[test]
fn a_file_that_git_will_not_add_is_not_lost_in_silence() {
    let workflow = r#"
phases:
  a:
    run: touch ok; mkdir git~1; touch git~1/work
"#;
    let run = Project::new().run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "git~1/work");
}

#[test]
fn a_run_starts_from_its_base_wherever_it_is_started() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: ls
"#;
    project.write("sub/later", "").commit().workflow(workflow);
    let args = ["run", "--base", "HEAD~1", "--json", "--keep-worktrees"];
    let run = flow_in(&project, &project.dir.join("sub"), &args)
        .exits(0)
        .json();
    assert_eq!(run["phases"]["a"]["output"], "README");
    assert_eq!(run["base"], project.git(&["rev-parse", "HEAD~1"]));
    assert_eq!(project.worktrees().len(), 1);
}

/// A project with the submodule `vendor`, whose source repository is gone.
fn with_submodule() -> Project {
    let project = Project::new();
    let library = Project::new();
    add_submodule(&project, &library.dir, "vendor");
    project.commit();
    drop(library);
    project
}

#[test]
fn submodules_are_checked_out_without_their_source() {
    let project = with_submodule();
    let workflow = r#"
phases:
  a:
    run: cat vendor/README
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["a"]["output"], "hello");
}

#[test]
fn a_change_inside_a_submodule_fails_by_name_and_is_kept() {
    let project = with_submodule();
    let workflow = r#"
phases:
  a:
    run: 'echo edit > vendor/README; touch outside'
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "`vendor`");
    assert_eq!(
        std::fs::read_to_string(project.worktrees()[0].join("vendor/README")).unwrap(),
        "edit\n"
    );
    assert!(project.keeps("outside"));
}

#[test]
fn a_nested_repository_fails_by_name_and_outlives_resume_and_cleanup() {
    for then in ["true", &format!("git add -A; {COMMIT} -m link")] {
        let project = Project::new();
        let workflow = format!(
            r#"
phases:
  a:
    run: 'test ! -e $NOTES/mended || exit 0; git init -q inner; (cd inner; touch f; git add f; {COMMIT} -m x); {then}'
"#
        );
        let run = project.run(&workflow, 1);
        assert_has(&run["phases"]["a"]["error"], "`inner`");
        project.sign("mended");
        project.flow(&["resume"]).exits(0);
        project.flow(&["cleanup"]).exits(0).says("Kept");
        assert!(project.worktrees()[0].join("inner/f").exists());
    }
}

#[test]
fn without_isolation_work_happens_in_place_and_reviewers_see_it() {
    let project = Project::new();
    project
        .agent("coder", "echo fresh > new; echo did-it")
        .agent("judge", APPROVE);
    let workflow = r#"
workspace:
  isolation: none
phases:
  a:
    agent: coder
    prompt: x
    review:
      candidates: judge
"#;
    let run = project.run(workflow, 0);
    for words in ["+fresh", "did-it"] {
        assert_has(project.note("judge.1.prompt"), words);
    }
    assert!(run["commit"].is_null());
    assert!(project.git(&["status", "--porcelain"]).contains("?? new"));
}

#[test]
fn with_no_repository_or_no_commit_a_run_works_in_place_and_says_so() {
    let plain = Project::without_git();
    let unborn = Project::without_git();
    unborn.git(&["init", "-q"]);
    for project in [plain, unborn] {
        let workflow = r#"
phases:
  a:
    run: touch made
"#;
        project
            .workflow(workflow)
            .flow(&["run"])
            .exits(0)
            .says("make no commits");
        assert!(project.dir.join("made").exists());
    }
}

#[test]
fn what_setup_leaves_unignored_is_pointed_out() {
    let workflow = r#"
workspace:
  setup: touch generated
phases:
  a:
    run: 'true'
"#;
    Project::new()
        .workflow(workflow)
        .flow(&["run"])
        .exits(0)
        .says("`workspace.setup` changed files");
}

#[test]
fn every_kind_of_change_is_committed() {
    let project = Project::new();
    for path in [
        "edited",
        "deleted",
        "was-file",
        "was-folder/inside",
        "untracked",
        "was-real/inside",
    ] {
        project.write(path, "old");
    }
    project.commit();
    for change in [
        "echo new >edited
        rm deleted
        mkdir -p 'a b/c'
        touch 'a b/c/-x*' ':(glob)' \"$(printf 'two\\nlines')\"",
        "rm was-file; mkdir was-file; touch was-file/inside",
        "rm -r was-folder; touch was-folder",
        "mv was-real moved; ln -s moved was-real",
        "echo untracked >.gitignore; git rm -q --cached untracked",
        "touch \"$(printf 'caf\\351')\" 2>/dev/null || touch refused",
    ] {
        // What git's own `add` makes of it, in an index of the test's.
        let expected = "export GIT_INDEX_FILE=$NOTES/index
        cat \"$index\" >$GIT_INDEX_FILE
        git add -A
        git write-tree";
        let script = format!("{change}; index=$(git rev-parse --git-path index); {expected}");
        let run = project.run(
            &json!({ "phases": { "a": { "run": script } } }).to_string(),
            0,
        );
        let tree = branch_tree(&project, &run);
        assert_eq!(run["phases"]["a"]["output"], tree, "{change}");
    }
}
