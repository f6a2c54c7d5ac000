//! An agent does random, ordinary things with git and files, under random git settings.
//!
//! Either its phase fails, or a fresh clone of its commit passes the check and undoes no earlier
//! work. No commit is lost.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::support::Project;
use crate::untidy_agents::with_coder;

/// The shell function `uses PATH`, which writes a file and makes the check depend on what it wrote.
/// `$N` differs for each operation.
const USES: &str = r#"uses() { mkdir -p "$(dirname $1)"; echo $N >$1; echo "grep -qx $N $1" >"checks/$(echo $1 | tr / _)"; }"#;

const OPERATIONS: &[&str] = &[
    "uses plain",
    "uses src/tracked",
    "uses src/new$N",
    "uses ignored/file",
    "uses build.log",
    "mkdir -p empty; echo 'test -d empty' >checks/empty",
    "chmod +x tool; echo 'test -x tool' >checks/tool",
    "ln -sf README link; echo 'test -L link' >checks/link",
    "rm -f doomed; echo 'test ! -e doomed' >checks/doomed",
    r"printf 'a\r\n' >crlf; echo '[ $(wc -c <crlf) = 3 ]' >checks/crlf",
    "echo $N >contested",
    "echo $N >>.gitignore; echo plain >>.gitignore",
    "chmod 555 src",
    "git add -A",
    "git add -f ignored",
    "git add -N .",
    "git add -A; git commit -m commit$N",
    "git add -A; git commit -m commit$N",
    "git commit -am commit$N",
    "git commit -a --amend -m amend$N",
    "git rm --cached src/tracked",
    "git mv doomed moved",
    "git update-index --assume-unchanged src/tracked",
    "git update-index --skip-worktree src/tracked",
    "git sparse-checkout set checks",
    "git stash",
    "git stash -u",
    "git stash pop",
    "git clean -fd",
    "git reset --hard",
    "git reset --hard HEAD~1",
    "git reset --soft HEAD~1",
    "git reset HEAD~1",
    "git reset $START",
    "git checkout -b work$N",
    "git checkout -b work$N main",
    "git checkout --detach other",
    "git checkout -",
    "git checkout --orphan orphan$N",
    "git merge --no-edit other",
    "git rebase other",
    "git rebase --continue",
    "git rebase --skip",
    "git rebase --abort",
    "git cherry-pick other",
];

const SETTINGS: &[(&str, &str)] = &[
    ("core.ignoreStat", "true"),
    ("core.fileMode", "false"),
    ("core.trustCtime", "false"),
    ("core.checkStat", "minimal"),
    ("core.autocrlf", "input"),
    ("core.untrackedCache", "true"),
    ("core.splitIndex", "true"),
    ("core.ignoreCase", "true"),
    ("core.logAllRefUpdates", "false"),
    ("status.showUntrackedFiles", "no"),
    ("merge.conflictStyle", "diff3"),
    ("rebase.autoStash", "true"),
    ("index.version", "4"),
];

const CHECK: &str = "for check in checks/*; do sh -e $check || exit 1; done";

fn workflow() -> String {
    format!(
        r#"
phases:
  earlier:
    run: echo earlier >earlier; echo earlier >README; echo earlier >contested
  work:
    needs: earlier
    agent: coder
    prompt: Work.
    check: '{CHECK}'
    max_rounds: 2
"#
    )
}

/// The agent's script: its first turn does `first`, and any later one does `later`. Each commit
/// that HEAD visits is noted.
fn script(first: &[&str], later: &[&str]) -> String {
    let steps = |operations: &[&str]| -> String {
        let step = |(index, operation)| {
            format!(
                "N=${{turn}}{index}
        {{ {operation}; }} >/dev/null 2>&1
        note visited $(git rev-parse -q --verify HEAD)\n"
            )
        };
        operations.iter().enumerate().map(step).collect()
    };
    let prelude = "export GIT_EDITOR=true
        START=$(git rev-parse HEAD)
        turn=$(wc -l <$NOTES/turns | tr -d ' ')";
    format!(
        "{USES}\n{prelude}\nif [ $turn = 1 ]; then\n{}else\n:\n{}fi",
        steps(first),
        steps(later)
    )
}

fn operations(most: usize) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(OPERATIONS), 1..most)
}

/// Sixty fixed cases, unless `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a wider search.
fn config() -> Config {
    let mut config = Config {
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 60;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(3);
    }
    config
}

/// Commits the files that the operations work on, and a branch `other` that edits `contested`.
fn prepare_repository(project: &Project) {
    project
        .write(".gitignore", "ignored/\n*.log\n")
        .write("checks/start", "true");
    for path in ["src/tracked", "tool", "doomed", "contested"] {
        project.write(path, "old\n");
    }
    project.commit().git(&["switch", "-qc", "other"]);
    project
        .write("contested", "other\n")
        .write("foreign", "")
        .commit()
        .git(&["switch", "-q", "main"]);
}

/// The refs of flow's, and the branches of the user's, that lead to `commit`.
fn refs_containing(project: &Project, commit: &str) -> String {
    project.git(&[
        "for-each-ref",
        "--contains",
        commit,
        "refs/flow",
        "refs/heads/main",
        "refs/heads/other",
    ])
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_pass_holds_in_a_fresh_clone_and_no_commit_is_lost(
        first in operations(10),
        later in operations(4),
        settings in subsequence(SETTINGS, 0..5),
    ) {
        let project = with_coder(&script(&first, &later));
        prepare_repository(&project);
        for (key, value) in settings {
            project.git(&["config", key, value]);
        }

        let ran = project.workflow(&workflow()).flow(&["run", "--json"]);
        let said = &ran.stderr;
        prop_assert!(matches!(ran.code, Some(0 | 1)), "{said}");
        for commit in project.lines("visited").iter().filter(|commit| !commit.is_empty()) {
            prop_assert!(
                !refs_containing(&project, commit).is_empty(),
                "{} is lost\n{said}",
                project.git(&["log", "-1", "--oneline", commit])
            );
        }
        if ran.code == Some(0) {
            let run = ran.json();
            prop_assert_eq!(&run["caveats"], &json!([]), "{}", said);
            let branch = run["branch"].as_str().unwrap();
            project.git(&["clone", "-q", "--branch", branch, ".", "../clone"]);
            let clone = project.root.join("clone");
            let mut check = project.command("sh");
            let check = check.args(["-c", CHECK]).current_dir(&clone).output().unwrap();
            prop_assert!(check.status.success(), "the check fails in a clone\n{said}");
            let read = |path: &str| std::fs::read_to_string(clone.join(path)).unwrap_or_default();
            prop_assert_eq!(read("earlier"), "earlier\n", "{}", said);
            prop_assert_eq!(read("README"), "earlier\n", "{}", said);
            prop_assert!(!read("contested").contains("<<<<<<<"), "{said}");
            prop_assert!(read("contested") != "old\n", "{said}");
        }
    }
}
