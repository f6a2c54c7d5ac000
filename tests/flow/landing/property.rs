//! Up to eight landings at once, against a user who commits, edits and switches branch.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::helpers::with_identity;
use crate::support::*;

const WORKFLOW: &str = r#"
inputs:
  number:
    description: Which run this is
phases:
  change:
    env:
      N: '{{inputs.number}}'
    run: note started; await go; touch added-$N; echo new >edited-$N; rm removed-$N
land:
  via: merge
  into: main
"#;

/// Something that the user does in their checkout.
#[derive(Clone, Copy, Debug)]
enum Act {
    Commit,
    Edit,
    Stage,
    Switch,
}

/// Each act, and whether the user saves it for a moment when a landing is under way.
fn acts() -> impl Strategy<Value = Vec<(Act, bool)>> {
    let act = prop::sample::select(vec![
        Act::Commit,
        Act::Edit,
        Act::Stage,
        Act::Switch,
        Act::Switch,
    ]);
    let few_commits = |acts: &Vec<(Act, bool)>| {
        acts.iter()
            .filter(|(act, _)| matches!(act, Act::Commit))
            .count()
            < 4
    };
    prop::collection::vec((act, any::<bool>()), 4..12)
        .prop_filter("a branch that keeps moving is refused", few_commits)
}

/// The user, and all that they have done.
struct User<'a> {
    project: &'a Project,
    branch: &'static str,
    /// The user's uncommitted changes, as `git status --short` shows them.
    uncommitted: BTreeSet<String>,
    committed: BTreeMap<&'static str, BTreeSet<String>>,
}

impl User<'_> {
    /// Runs git until it succeeds, as a person tries again when git says that something is locked.
    fn git(&self, args: &[&str]) {
        let git = || self.project.command("git").args(args).output().unwrap();
        wait_for(|| {
            let output = git();
            (!output.status.success()).then(|| format!("{output:?}"))
        });
    }

    fn act(&mut self, act: Act, number: usize) {
        match act {
            Act::Edit => {
                self.project.write("draft", number.to_string());
                self.uncommitted.insert(" M draft".to_owned());
            }
            Act::Stage => self.stage(number),
            Act::Commit => {
                self.stage(number);
                self.git(&with_identity(&["commit", "-qm", "Mine"]));
                let staged = self
                    .uncommitted
                    .extract_if(.., |line| line.starts_with('A'));
                self.committed
                    .entry(self.branch)
                    .or_default()
                    .extend(staged.map(|line| line[3..].to_owned()));
            }
            Act::Switch => {
                self.branch = if self.branch == "main" {
                    "other"
                } else {
                    "main"
                };
                self.git(&["switch", "-q", self.branch]);
            }
        }
    }

    fn stage(&mut self, number: usize) {
        let file = format!("mine-{number}");
        self.project.write(&file, &file);
        self.git(&["add", &file]);
        self.uncommitted.insert(format!("A  {file}"));
    }
}

fn lines(text: String) -> BTreeSet<String> {
    text.lines().map(str::to_owned).collect()
}

proptest! {
    #![proptest_config(Config {
        cases: 8,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    })]

    #[test]
    fn the_checkout_holds_only_the_users_changes_and_only_the_target_moves(
        runs in 1..=8_usize,
        acts in acts(),
    ) {
        let project = Project::new();
        for number in 0..runs {
            project.write(&format!("edited-{number}"), "old");
            project.write(&format!("removed-{number}"), number.to_string());
        }
        project.write("draft", "old").write("../flow.yaml", WORKFLOW).commit();
        project.git(&["branch", "other"]);
        let start = project.git(&["rev-parse", "main"]);
        let spawn = |number| project.spawn(&["run", "../flow.yaml", &format!("number={number}")]);
        let running: Vec<_> = (0..runs).map(spawn).collect();
        project.await_lines("started", runs);
        project.sign("go");

        let mut user = User {
            project: &project,
            branch: "main",
            uncommitted: BTreeSet::new(),
            committed: BTreeMap::new(),
        };
        let is_landing = || project.dir.join(".git/index.lock").exists();
        let have_ended = || running.iter().all(|run| !run.stdout().is_empty());
        for (number, (act, waits)) in acts.into_iter().enumerate() {
            if waits {
                wait_until("a landing", || is_landing() || have_ended());
            }
            user.act(act, number);
        }
        for run in running {
            run.finish().exits(0);
        }

        prop_assert_eq!(lines(project.git(&["status", "--short"])), user.uncommitted);
        prop_assert_eq!(project.git(&["branch", "--show-current"]), user.branch);
        let changed_on = |branch| {
            lines(project.git(&["diff", "--name-only", "--no-renames", &start, branch]))
        };
        prop_assert_eq!(changed_on("other"), user.committed.remove("other").unwrap_or_default());
        prop_assert_eq!(project.git(&["rev-list", "--merges", "other"]), "");
        let mut on_main = user.committed.remove("main").unwrap_or_default();
        for number in 0..runs {
            on_main.extend(["added", "edited", "removed"].map(|kind| format!("{kind}-{number}")));
        }
        prop_assert_eq!(changed_on("main"), on_main);
    }
}
