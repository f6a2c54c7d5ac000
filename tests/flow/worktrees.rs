use serde_json::json;

use crate::support::*;

const COMMIT: &str = "git -c user.name=Agent -c user.email=agent@example.com commit -q";

#[test]
fn two_runs_make_eight_worktrees_at_once() {
    let project = Project::new();
    project.workflow(
        "phases: {a: {for_each: [1, 2, 3, 4], env: {N: '{{item}}'}, run: 'note in $PWD; until [ $(wc -l < $NOTES/in) -eq 8 ]; do sleep 0.02; done; touch $N'}}",
    );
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
    let run = project.run(
        r#"
phases:
  lose: { run: "rm .git; touch one; ! git add -A" }
  prune: { needs: lose, run: "rm -r $(git rev-parse --git-dir) .git; touch two" }
  replace: { needs: prune, run: "rm .git; git init -q; touch three" }
  after: { needs: replace, run: "git status --porcelain; git log --oneline | wc -l | tr -d ' '" }
"#,
        0,
    );
    assert_eq!(
        project.files(&run["branch"]),
        [".gitignore", "one", "three", "two"]
    );
    assert_eq!(
        (
            &run["phases"]["after"]["output"],
            project.git(&["status", "--porcelain"])
        ),
        (&json!("5"), String::new())
    );
}

#[test]
fn a_branch_that_the_agent_switches_to_never_moves() {
    let project = Project::new();
    project.git(&["branch", "mine"]);
    let before = project.git(&["rev-parse", "mine"]);
    project
        .agent("coder", "git switch -q mine; touch work; echo ok")
        .agent("judge", &format!("git switch -q mine; {APPROVE}"));
    let run = project.run("phases: {a: {agent: coder, prompt: x, check: git switch mine, review: {candidates: judge}}, b: {needs: a, run: touch more}}", 0);
    assert_eq!(project.git(&["rev-parse", "mine"]), before);
    assert_eq!(project.files(&run["branch"]), ["more", "work"]);
}

#[test]
fn signing_hooks_and_a_missing_identity_stop_nothing() {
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
    let author = |run: serde_json::Value| {
        project.git(&["log", "-1", "--format=%an", run["branch"].as_str().unwrap()])
    };
    assert_eq!(
        author(project.run("phases: {a: {run: touch a}, b: {run: touch b}}", 0)),
        "flow"
    );
    project.git(&["config", "user.name", "Configured"]);
    project.git(&["config", "user.email", "configured@example.com"]);
    assert_eq!(
        author(project.run("phases: {a: {run: touch a}}", 0)),
        "Configured"
    );
    assert_eq!(project.note("hung"), "");
}

#[test]
fn flow_commits_on_top_of_the_agents_own_commits() {
    let project = Project::new();
    project.agent(
        "coder",
        &format!("touch one; git add one; {COMMIT} -m own; touch two; echo ok"),
    );
    let run = project.run(
        "land: {branch: 'work/{{run.id}}'}\nphases: {a: {agent: coder, prompt: x, message: '-m on {{run.branch}}'}}",
        0,
    );
    let branch = format!("work/{}", run["id"].as_str().unwrap());
    assert_eq!(
        project.git(&["log", "--format=%s", &format!("main..{branch}")]),
        format!("-m on {branch}\nown")
    );
}

#[test]
fn a_branch_of_the_users_is_never_overwritten() {
    let project = Project::new();
    let run = project.run("land: {branch: main}\nphases: {a: {run: touch a}}", 0);
    assert_eq!(
        (&run["branch"], project.files(&json!("main"))),
        (&json!("main-2"), vec![])
    );
}

#[test]
fn read_access_leaves_no_changes() {
    let project = Project::new();
    let run = project.agent("bot", "touch sneaked; echo ok").run(
        "phases: {a: {agent: {model: bot, access: read}, prompt: x}, b: {needs: a, run: ls}}",
        0,
    );
    assert_eq!(
        (&run["phases"]["b"]["output"], &run["branch"]),
        (&json!("README"), &json!(null))
    );
}

#[test]
fn a_failed_setup_fails_the_phase_before_any_agent_is_called() {
    let project = Project::new();
    let run = project.agent("bot", "note called").run(
        "workspace: {setup: echo no-network; exit 1}\nphases: {a: {agent: bot, prompt: x}}",
        1,
    );
    ["setup", "no-network"]
        .into_iter()
        .for_each(|words| assert_has(&run["phases"]["a"]["error"], words));
    assert_eq!(
        (&run["calls"], project.note("called")),
        (&json!(0), String::new())
    );
}

#[test]
fn setup_runs_again_only_when_a_watched_file_changes_and_caches_stay_warm() {
    let project = Project::new();
    project
        .write(".gitignore", "cache\n")
        .commit()
        .agent("reader", "note order read; echo ok")
        .run(
            r#"
workspace: { setup: "note order $FLOW_ROLE; touch cache" }
phases:
  look: { agent: { model: reader, access: read }, prompt: x }
  a: { needs: look, run: "note order a; touch other" }
  b: { needs: a, run: "note order b; test -e cache; echo {} > package.json" }
  c: { needs: b, run: "note order c" }
"#,
            0,
        );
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
    let run = project.run(
        &format!(
            r#"
workspace: {{ copy: [.env, keys] }}
phases:
  a: {{ run: "cat .env keys/a; rm .gitignore; touch work" }}
  b: {{ needs: a, run: "touch more; git add -A; {COMMIT} -m all" }}
  c: {{ needs: b, run: "cat .env" }}
"#
        ),
        0,
    );
    assert_eq!(
        (&run["phases"]["a"]["output"], &run["phases"]["c"]["output"]),
        (&json!("SECRETKEY"), &json!("SECRET"))
    );
    assert_eq!(project.files(&run["branch"]), ["more", "work"]);
    assert_eq!(
        project.git(&["log", "--all", "--format=%h", "--", ".env", "keys"]),
        ""
    );
}

#[test]
fn uncommitted_work_is_left_out_with_a_warning_or_taken_as_a_snapshot() {
    let project = Project::new();
    project
        .write("README", "edited\n")
        .write("staged", "")
        .git(&["add", "staged"]);
    project
        .write("untracked", "")
        .workflow("phases: {a: {run: cat README; ls}}");
    let before = project.git(&["status", "--porcelain"]);
    assert_eq!(
        project
            .flow(&["run", "--json"])
            .says("uncommitted changes")
            .json()["phases"]["a"]["output"],
        "hello\nREADME"
    );
    let run = project
        .flow(&["run", "--json", "--include-uncommitted"])
        .exits(0)
        .json();
    assert_eq!(
        run["phases"]["a"]["output"],
        "edited\nREADME\nflow.yaml\nstaged\nuntracked"
    );
    assert_eq!(
        (
            project.git(&["status", "--porcelain"]),
            project.git(&["stash", "list"])
        ),
        (before, String::new())
    );
}

#[test]
fn the_command_offered_for_taking_the_work_succeeds_after_a_snapshot() {
    let project = Project::new();
    project
        .write("README", "edited\n")
        .workflow("phases: {a: {run: echo more >>README}}");
    project.git(&["config", "user.name", "Test"]);
    project.git(&["config", "user.email", "test@example.com"]);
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
    project.workflow(
        "phases: {a: {run: note paid}, b: {needs: a, start_from: phases.a.commit, run: 'true'}}",
    );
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
    let run = project.run(
        &format!("workspace: {{copy: .env}}\nphases:\n  a:\n    run: {script}"),
        0,
    );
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
    let run = Project::new().run(
        "phases: {a: {run: touch ok; mkdir git~1; touch git~1/work}}",
        1,
    );
    assert_has(&run["phases"]["a"]["error"], "git~1/work");
}

#[test]
fn a_run_starts_from_its_base_wherever_it_is_started() {
    let project = Project::new();
    project
        .write("sub/later", "")
        .commit()
        .workflow("phases: {a: {run: ls}}");
    let ran = Running::start(
        project
            .command(FLOW)
            .current_dir(project.dir.join("sub"))
            .args(["run", "--base", "HEAD~1", "--json", "--keep-worktrees"]),
    );
    let run = ran.finish().exits(0).json();
    assert_eq!(
        (&run["phases"]["a"]["output"], &run["base"]),
        (
            &json!("README"),
            &json!(project.git(&["rev-parse", "HEAD~1"]))
        )
    );
    assert_eq!(project.worktrees().len(), 1);
}

#[test]
fn submodules_are_checked_out_and_a_change_inside_one_fails_by_name() {
    let (project, library) = (Project::new(), Project::new());
    project.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        library.dir.to_str().unwrap(),
        "vendor",
    ]);
    project.commit();
    drop(library);
    assert_eq!(
        project.run("phases: {a: {run: cat vendor/README}}", 0)["phases"]["a"]["output"],
        "hello"
    );

    let run = project.run(
        "phases: {a: {run: 'echo edit > vendor/README; touch outside'}}",
        1,
    );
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
        let run = project.run(&format!("phases: {{a: {{run: 'test ! -e $NOTES/mended || exit 0; git init -q inner; (cd inner; touch f; git add f; {COMMIT} -m x); {then}'}}}}"), 1);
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
    let run = project
        .run("workspace: {isolation: none}\nphases: {a: {agent: coder, prompt: x, review: {candidates: judge}}}", 0);
    ["+fresh", "did-it"]
        .into_iter()
        .for_each(|words| assert_has(project.note("judge.1.prompt"), words));
    assert!(run["commit"].is_null() && project.git(&["status", "--porcelain"]).contains("?? new"));

    let (plain, unborn) = (Project::without_git(), Project::without_git());
    unborn.git(&["init", "-q"]);
    for project in [plain, unborn] {
        project
            .workflow("phases: {a: {run: touch made}}")
            .flow(&["run"])
            .exits(0)
            .says("make no commits");
        assert!(project.dir.join("made").exists());
    }
}

#[test]
fn what_setup_leaves_unignored_is_pointed_out() {
    Project::new()
        .workflow("workspace: {setup: touch generated}\nphases: {a: {run: 'true'}}")
        .flow(&["run"])
        .exits(0)
        .says("`workspace.setup` changed files");
}

#[test]
fn every_kind_of_change_is_committed() {
    let project = Project::new();
    [
        "edited",
        "deleted",
        "was-file",
        "was-folder/inside",
        "untracked",
        "was-real/inside",
    ]
    .iter()
    .for_each(|path| _ = project.write(path, "old"));
    project.commit();
    for change in [
        "echo new >edited; rm deleted; mkdir -p 'a b/c'; touch 'a b/c/-x*' ':(glob)' \"$(printf 'two\\nlines')\"",
        "rm was-file; mkdir was-file; touch was-file/inside",
        "rm -r was-folder; touch was-folder",
        "mv was-real moved; ln -s moved was-real",
        "echo untracked >.gitignore; git rm -q --cached untracked",
        "touch \"$(printf 'caf\\351')\" 2>/dev/null || touch refused",
    ] {
        // What git's own `add` makes of it, in an index of the test's.
        let expected = "export GIT_INDEX_FILE=$NOTES/index; cat \"$index\" >$GIT_INDEX_FILE; git add -A; git write-tree";
        let script = format!("{change}; index=$(git rev-parse --git-path index); {expected}");
        let run = project.run(
            &json!({ "phases": { "a": { "run": script } } }).to_string(),
            0,
        );
        let tree = project.git(&[
            "rev-parse",
            &format!("{}^{{tree}}", run["branch"].as_str().unwrap()),
        ]);
        assert_eq!(run["phases"]["a"]["output"], tree, "{change}");
    }
}
