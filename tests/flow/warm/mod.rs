//! `workspace.keep_warm`: what is kept between runs, and how it is listed and removed.

mod faults;
mod same_result;
// Only Linux tells which files a command has read.
#[cfg(target_os = "linux")]
mod setup_that_builds;

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::helpers::run_id;
use crate::support::*;

/// It installs one file in `deps/` for each word in the lock file, and removes none.
const SETTINGS: &str = r#"
workspace:
  keep_warm: 1
  copy: [.env, private]
  setup: note setups $PWD; mkdir -p deps; for name in $(cat Cargo.lock); do touch deps/$name; done
"#;

const CHECKED: &str = r#"
inputs: { goal: { default: "echo $FLOW_RUN >work" }, test: { default: "true" } }
phases:
  work:
    agent: coder
    prompt: "eval: {{inputs.goal}}"
    max_rounds: 1
    check:
      run: note checks $PWD; mkdir -p build; echo x >>build/checks; eval "$TEST"
      env: { TEST: "{{inputs.test}}" }
"#;

/// A project whose coder runs its goal as a script.
fn warm_project() -> Project {
    let project = Project::new();
    project.write(".gitignore", "deps/\nbuild/\n.env\nprivate/\n");
    project
        .write(".env", "MODE=first\n")
        .write("private/a/key", "x");
    project.write("Cargo.lock", "left\n").project_file(SETTINGS);
    project.workflow(CHECKED).commit();
    let script =
        r#"note agents $PWD; eval "$(echo "$prompt" | sed -n 's/^eval: //p')"; echo Done."#;
    project.agent("coder", script);
    project
}

fn run(project: &Project, inputs: &[&str], code: i32) -> Value {
    project
        .flow(&[&["run", "--json"], inputs].concat())
        .exits(code)
        .json()
}

/// The warm worktrees that no run has now: the agents' ones, and then the clean ones.
fn warm_folders(project: &Project) -> Vec<PathBuf> {
    let listed = project.flow(&["worktrees", "--json"]).exits(0).json();
    let warm = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["is_warm"] == true);
    warm.map(|it| it["path"].as_str().unwrap().into()).collect()
}

#[test]
fn a_second_run_has_the_same_paths_its_builds_and_no_setup() {
    let project = warm_project();
    run(
        &project,
        &["goal=mkdir build; touch build/agents; echo 1 >work"],
        0,
    );
    let [agents, clean] = &warm_folders(&project)[..] else {
        panic!("there should be one of each kind");
    };
    let modified_at = || clean.join("README").metadata().unwrap().modified().unwrap();
    let first_checkout = modified_at();
    for folder in [agents, clean] {
        assert!(!folder.join(".env").exists() && !folder.join("private").exists());
    }

    let goal = "goal=ls build/agents >work; grep -c first .env >mode";
    let test = "test=[ $(wc -l <build/checks) = 2 ] && [ ! -e build/agents ] && grep first .env";
    // The first run's file is on this branch, so that nothing has been removed since.
    project.write("work", "1\n").commit();
    let second = run(&project, &[goal, test], 0);
    assert_eq!(
        project.show(&second["commit"], "work").trim(),
        "build/agents"
    );
    assert_eq!(project.show(&second["commit"], "mode").trim(), "1");
    assert_eq!(project.lines("agents"), [agents.to_str().unwrap(); 2]);
    assert_eq!(project.lines("checks"), [clean.to_str().unwrap(); 2]);
    assert_eq!(project.lines("setups").len(), 2);
    assert_eq!(modified_at(), first_checkout);
    project
        .flow(&["run"])
        .exits(0)
        .omits("leftover")
        .omits("found work");
}

#[test]
fn the_clean_worktree_is_set_up_while_the_agent_works() {
    let project = warm_project();
    let goal = "goal=until [ $(wc -l <$NOTES/setups) = 2 ]; do sleep 0.02; done; echo x >work";
    run(&project, &[goal], 0);
    assert_eq!(project.lines("setups").len(), 2);
}

#[test]
fn reviews_mocks_and_runs_that_keep_their_worktrees_share_none() {
    let project = warm_project();
    project.agent("judge", APPROVE);
    project.write("mock.yaml", "replies: [{ reply: Done. }]");
    project.write(
        "only.yaml",
        "phases: { a: { review: { candidates: [judge], subject: x } } }",
    );
    project.commit().git(&["checkout", "-qb", "change"]);
    project.write("changed", "x").commit();
    project
        .flow(&["review", "--base", "main", "--reviewer", "judge"])
        .exits(0);
    project.flow(&["run", "only.yaml"]).exits(0);
    project.flow(&["run", "--mock", "mock.yaml"]).exits(0);
    project.flow(&["run", "--keep-worktrees"]).exits(0);
    assert_eq!(warm_folders(&project), [] as [PathBuf; 0]);
}

#[test]
fn they_are_listed_and_only_cleanup_warm_removes_them() {
    let project = warm_project();
    let id = run_id(&run(&project, &[], 0));
    project
        .flow(&["worktrees"])
        .exits(0)
        .says("warm")
        .says("cleanup --warm");
    for args in [
        &["cleanup"][..],
        &["cleanup", &id],
        &["cleanup", "--warm", "--dry-run"],
    ] {
        project.flow(args).exits(0);
        assert_eq!(warm_folders(&project).len(), 2, "{args:?}");
    }
    let agents = warm_folders(&project).remove(0);
    std::fs::write(agents.join("by-hand"), "mine").unwrap();
    project
        .flow(&["cleanup", "--warm"])
        .exits(0)
        .says("only copy");
    assert_eq!(warm_folders(&project), [agents]);
    project.flow(&["cleanup", "--warm", "--force"]).exits(0);
    assert_eq!(project.worktrees(), [] as [PathBuf; 0]);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn one_that_is_unused_for_two_weeks_goes_with_any_run() {
    let project = warm_project();
    run(&project, &[], 0);
    let other = Project::new();
    other.workflow("phases: { a: { run: 'true' } }");
    for (days, kept) in [(13, 2), (15, 0)] {
        for record in project.state.join("warm").read_dir().unwrap() {
            let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
            File::open(record.unwrap().path())
                .unwrap()
                .set_modified(then)
                .unwrap();
        }
        let mut flow = other.command(FLOW);
        Running::start(flow.env("FLOW_HOME", &project.state).arg("run"))
            .finish()
            .exits(0);
        assert_eq!(warm_folders(&project).len(), kept);
    }
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn an_edit_by_hand_between_runs_is_saved_and_is_not_in_the_next_result() {
    let project = warm_project();
    run(&project, &[], 0);
    std::fs::write(warm_folders(&project)[0].join("by-hand"), "mine").unwrap();
    let second = project
        .flow(&["run", "--json"])
        .exits(0)
        .says("found work")
        .json();
    assert!(
        !project
            .files(&second["commit"])
            .contains(&"by-hand".to_owned())
    );
    assert!(project.keeps("by-hand"));
}
