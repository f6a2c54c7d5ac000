//! Agents that use git as people do, and leave their worktree in any state.

use serde_json::{Value, json};

use crate::support::*;

pub const ONE_AGENT: &str = r#"
phases:
  work:
    agent: coder
    prompt: Work.
"#;
const AFTER_EARLIER_WORK: &str = r#"
phases:
  earlier:
    run: echo earlier >earlier; echo earlier >README
  work:
    needs: earlier
    agent: coder
    prompt: Work.
"#;
/// A script that commits twice, and leaves a rebase of those commits stopped on a conflict in
/// README.
const STOPS_A_REBASE: &str = "
start=$(git rev-parse HEAD)
echo theirs >README; git commit -qam theirs; theirs=$(git rev-parse HEAD); git checkout -q $start
echo mine >README; git commit -qam first; touch second; git add second; git commit -qm second
git rebase $theirs >/dev/null 2>&1";

/// A project whose agent `coder` has a git identity, notes each turn and runs `script`.
pub fn with_coder(script: &str) -> Project {
    let project = Project::new();
    project.git(&["config", "--global", "user.name", "Agent"]);
    project.git(&["config", "--global", "user.email", "agent@example.com"]);
    project
        .real_tool("chmod")
        .agent("coder", &format!("note turns x\n{script}\necho done"));
    project
}

/// Commits one file on a new branch `other`, and switches back to `main`.
fn commit_on_other_branch(project: &Project, path: &str, text: &str) {
    project.git(&["switch", "-qc", "other"]);
    project.write(path, text).commit();
    project.git(&["switch", "-q", "main"]);
}

/// The subjects of the commits that flow's refs lead to.
fn kept_subjects(project: &Project) -> Vec<String> {
    project
        .git(&["log", "--glob=refs/flow/*", "--format=%s"])
        .lines()
        .map(str::to_owned)
        .collect()
}

fn error(run: &Value) -> &Value {
    &run["phases"]["work"]["error"]
}

#[test]
fn no_setting_or_index_flag_hides_an_edit() {
    for hide in [
        "git update-index --assume-unchanged README",
        "git update-index --skip-worktree README",
        "git config core.ignoreStat true; rm README; git checkout README",
    ] {
        let project = with_coder(&format!("{hide}; echo edited >README"));
        let run = project.run(ONE_AGENT, 0);
        assert_eq!(project.show(&run["commit"], "README"), "edited", "{hide}");
    }
}

#[test]
fn no_setting_of_the_users_hides_a_change() {
    let project = with_coder("echo edited >README; chmod +x script; mv name NAME");
    project.write("script", "").write("name", "").commit();
    for (key, value) in [
        ("core.ignoreStat", "true"),
        ("core.fileMode", "false"),
        ("core.ignoreCase", "true"),
    ] {
        project.git(&["config", key, value]);
    }
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.show(&run["commit"], "README"), "edited");
    assert_eq!(project.files(&run["commit"]), ["NAME", "script"]);
    assert_has(
        project.git(&["ls-tree", run["commit"].as_str().unwrap(), "script"]),
        "100755",
    );
}

#[test]
fn an_edit_that_a_reader_hides_does_not_reach_the_next_phase() {
    let project = with_coder("git update-index --skip-worktree README; echo edited >README");
    let workflow = r#"
phases:
  look:
    agent:
      model: coder
      access: read
    prompt: Look.
  next:
    needs: look
    run: cat README
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["next"]["output"], "hello");
}

#[test]
fn a_worktree_is_whole_although_the_users_checkout_is_sparse() {
    let project =
        with_coder("git reset -q --hard; cat outside/file >seen; echo edited >outside/file");
    project
        .write("inside/file", "in")
        .write("outside/file", "out")
        .commit();
    project.git(&["sparse-checkout", "set", "inside"]);
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.show(&run["commit"], "seen"), "out");
    assert_eq!(project.show(&run["commit"], "outside/file"), "edited");
    assert!(!project.dir.join("outside").exists());
}

#[test]
fn an_agent_that_makes_its_worktree_sparse_deletes_nothing() {
    let project = with_coder("git sparse-checkout set inside; echo edited >inside/file");
    project
        .write("inside/file", "in")
        .write("outside/file", "out")
        .commit();
    let workflow = r#"
phases:
  work:
    agent: coder
    prompt: Work.
    check: test -e outside/file
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["work"]["changed"], json!(["inside/file"]));
}

#[test]
fn a_worker_that_branches_from_main_undoes_no_merged_task() {
    let project = with_coder(
        "[ $FLOW_TASK != third ] || git checkout -q -b work main
         touch $FLOW_TASK; git add -A; git commit -qm $FLOW_TASK",
    );
    let swarm = r#"
phases:
  build:
    workers:
      - agent: coder
    queue:
      tasks:
        - id: first
          summary: One.
        - id: second
          summary: Two.
          depends_on: first
        - id: third
          summary: Three.
          depends_on: second
"#;
    let ran = project
        .workflow(swarm)
        .flow(&["run", "--json"])
        .exits(0)
        .says("committed on the branch `work`");
    assert_eq!(
        project.files(&ran.json()["commit"]),
        ["first", "second", "third"]
    );
}

#[test]
fn only_the_agents_own_change_is_taken_from_another_branch() {
    let project = with_coder("git checkout -q other; touch own");
    commit_on_other_branch(&project, "foreign", "");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert_eq!(project.files(&run["commit"]), ["earlier", "own"]);
}

#[test]
fn a_hard_reset_undoes_no_earlier_phase() {
    let project = with_coder("git reset -q --hard HEAD~1; touch own");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert_eq!(project.files(&run["commit"]), ["earlier", "own"]);
}

#[test]
fn a_change_on_an_older_commit_that_conflicts_with_earlier_work_fails() {
    let project = with_coder("git checkout -q HEAD~1; echo own >README");
    let run = project.run(AFTER_EARLIER_WORK, 1);
    assert_has(
        error(&run),
        "conflicts with the work that it started from, in README",
    );
    assert_has(project.git(&["log", "--glob=refs/flow/*", "-p"]), "+own");
}

#[test]
fn an_agent_may_amend_the_commit_that_it_starts_from() {
    let project = with_coder("echo amended >README; git commit -qa --amend --no-edit");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert_eq!(project.show(&run["commit"], "README"), "amended");
}

#[test]
fn an_agent_may_drop_its_own_earlier_round() {
    let project = with_coder(
        "if [ $FLOW_ROUND = 1 ]; then touch bad; else git reset -q --hard HEAD~1; touch good; fi",
    );
    let workflow = r#"
phases:
  work:
    agent: coder
    prompt: Work.
    check: test ! -e bad
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.files(&run["commit"]), ["good"]);
}

#[test]
fn an_agent_may_squash_earlier_work_together_with_its_own() {
    let project =
        with_coder("echo edited >earlier; git reset -q --soft main; git commit -qam squashed");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert_eq!(project.show(&run["commit"], "earlier"), "edited");
}

#[test]
fn a_clean_rebase_keeps_the_agents_edits_and_deletions_and_brings_nothing_in() {
    let project = with_coder(
        "git rm -q earlier; echo edited >README; git commit -qam own; git rebase -q other",
    );
    commit_on_other_branch(&project, "foreign", "");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert!(project.files(&run["commit"]).is_empty());
    assert_eq!(project.show(&run["commit"], "README"), "edited");
}

#[test]
fn an_agent_may_look_at_an_older_commit_come_back_and_revert() {
    let project =
        with_coder("git checkout -q HEAD~1; git checkout -q -; git revert --no-edit HEAD");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert!(project.files(&run["phases"]["work"]["commit"]).is_empty());
}

#[test]
fn commits_that_the_agent_made_before_it_looked_at_an_older_one_are_taken() {
    let project =
        with_coder("touch own; git add own; git commit -qm own; git checkout -q --detach main");
    let run = project.run(AFTER_EARLIER_WORK, 0);
    assert_eq!(project.files(&run["commit"]), ["earlier", "own"]);
}

#[test]
fn commits_that_the_agent_left_behind_bring_in_no_markers_and_no_copied_file() {
    for unfit in [
        "git merge other; git commit -qam merged",
        "git add -f .env; git commit -qm key",
    ] {
        let project = with_coder(&format!("{unfit}; git checkout -q --detach main"));
        project
            .write(".gitignore", ".env\n")
            .commit()
            .write(".env", "SECRET");
        commit_on_other_branch(&project, "README", "theirs\n");
        let workflow = format!(
            r#"
workspace:
  copy: .env
{AFTER_EARLIER_WORK}
"#
        );
        let run = project.run(&workflow, 1);
        assert_has(error(&run), "switched away from commits");
        assert!(!project.keeps(".env"));
    }
}

#[test]
fn work_that_is_left_on_a_side_branch_is_no_success() {
    let script = "git switch -qC side
        touch own
        git add own
        git commit -qm own
        git checkout -q --detach main";
    let project = with_coder(script);
    project
        .workflow(ONE_AGENT)
        .flow(&["run"])
        .exits(1)
        .says("switched away")
        .says("the branch `side`");
}

#[test]
fn commits_that_the_agent_brings_in_are_named_in_the_summary() {
    let project = with_coder("git checkout -q --detach other; touch own");
    commit_on_other_branch(&project, "foreign", "");
    let ran = project
        .workflow(ONE_AGENT)
        .flow(&["run"])
        .exits(0)
        .omits("note: warning");
    assert_has(
        ran.stdout,
        "Warning: `work` brought in 1 commit that it did not make",
    );
}

#[test]
fn setup_runs_again_when_an_agent_has_removed_what_it_made() {
    let project = with_coder("git clean -qfdx; touch own");
    project.write(".gitignore", "deps\n").commit();
    let workflow = r#"
workspace:
  setup: touch deps
phases:
  work:
    agent: coder
    prompt: Work.
    check: test -e deps
    max_rounds: 1
"#;
    project.run(workflow, 0);
}

#[test]
fn a_stopped_rebase_fails_with_every_commit_under_a_ref() {
    let project = with_coder(STOPS_A_REBASE);
    let run = project.run(ONE_AGENT, 1);
    assert_has(error(&run), "a rebase unfinished");
    assert_eq!(project.lines("turns").len(), 2);
    assert!(run["branch"].is_null());
    let kept = kept_subjects(&project);
    for subject in ["theirs", "first", "second"] {
        assert!(kept.contains(&subject.to_owned()), "{kept:?}");
    }
}

#[test]
fn an_agent_that_is_sent_back_from_a_stopped_rebase_can_finish() {
    let project = with_coder(&format!(
        "case $prompt in *'a rebase unfinished'*) cat README >finished ;; *) {STOPS_A_REBASE} ;; esac"
    ));
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.show(&run["commit"], "finished"), "hello");
}

#[test]
fn conflict_markers_are_refused_however_git_made_them() {
    let other_side = "echo theirs >README
        git commit -qam theirs
        theirs=$(git rev-parse HEAD)
        git reset -q --hard HEAD~1
        echo mine >README; git commit -qam mine";
    for conflict in [
        format!("{other_side}; git merge $theirs"),
        format!("{other_side}; git merge $theirs; git commit -qam merged"),
        format!("{other_side}; git merge $theirs; git reset"),
        format!("{other_side}; git cherry-pick $theirs; git add -A"),
        "echo stashed >README
        git stash -q
        echo mine >README
        git commit -qam mine
        git stash pop"
            .to_owned(),
    ] {
        let run = with_coder(&conflict).run(ONE_AGENT, 1);
        assert_has(error(&run), "README");
    }
}

#[test]
fn a_conflict_that_was_resolved_in_the_file_and_a_file_that_only_holds_markers_are_taken() {
    let script = r"echo stashed >README
          git stash -q
          echo mine >README
          git commit -qam mine
          git stash pop
          echo both >README
          printf '<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n' >fixture; git add fixture";
    let project = with_coder(script);
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.show(&run["commit"], "README"), "both");
    assert_eq!(project.files(&run["commit"]), ["fixture"]);
}

const MERGES_A_CONFLICT: &str = r#"
phases:
  merge:
    run: git merge other || true
"#;

fn with_a_conflicting_branch(script: &str) -> Project {
    let project = with_coder(script);
    commit_on_other_branch(&project, "README", "theirs\n");
    project.write("README", "ours\n").commit();
    project
}

#[test]
fn a_command_may_leave_a_conflict_for_a_later_phase() {
    let project = with_a_conflicting_branch("grep -q '<<<' README && echo both >README");
    let workflow = format!(
        r#"
{MERGES_A_CONFLICT}
  work:
    needs: merge
    agent: coder
    prompt: Resolve.
"#
    );
    let run = project.run(&workflow, 0);
    assert_eq!(project.show(&run["commit"], "README"), "both");
}

#[test]
fn a_commands_conflict_that_nothing_resolves_fails_the_run() {
    let project = with_a_conflicting_branch("");
    let workflow = format!(
        r#"
{MERGES_A_CONFLICT}
land: merge
"#
    );
    let run = project.run(&workflow, 1);
    assert_has(&run["reason"], "`merge` left conflict markers in README");
    assert_eq!(project.read("README"), "ours\n");
}

#[test]
fn commits_that_the_agent_walked_away_from_are_kept() {
    let project = with_coder(
        "touch dropped; git add -A; git commit -qm dropped; git reset -q --hard HEAD~1; touch own",
    );
    project.git(&["config", "core.logAllRefUpdates", "false"]);
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.files(&run["commit"]), ["own"]);
    assert!(kept_subjects(&project).contains(&"dropped".to_owned()));
}

#[test]
fn commits_in_a_repository_that_took_the_worktrees_place_are_kept() {
    let script = "rm .git
        git init -q
        touch dropped
        git add -A
        git commit -qm dropped
        rm dropped
        touch own";
    let project = with_coder(script);
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.files(&run["commit"]), ["own"]);
    assert!(kept_subjects(&project).contains(&"dropped".to_owned()));
}

#[test]
fn a_dropped_commit_is_kept_without_its_copied_files() {
    let script = "touch dropped
        git add -f dropped .env
        git commit -qm dropped
        git reset -q --hard HEAD~1";
    let project = with_coder(script);
    project
        .write(".gitignore", ".env\n")
        .commit()
        .write(".env", "SECRET");
    let workflow = format!(
        r#"
workspace:
  copy: .env
{ONE_AGENT}
"#
    );
    project.run(&workflow, 0);
    assert!(project.keeps("dropped"));
    assert!(!project.keeps(".env"));
}

#[test]
fn a_link_into_the_worktree_by_its_full_path_is_refused() {
    let run = with_coder("ln -s $PWD/README link").run(ONE_AGENT, 1);
    assert_has(error(&run), "link");
}

/// Runs flow so that permissions bind it, as they do any user but root.
#[track_caller]
fn run_as_a_user(project: &Project, workflow: &str) -> Value {
    let mut command = project.workflow(workflow).command(FLOW);
    Running::start(obeying_permissions(&mut command).args(["run", "--json"]))
        .finish()
        .exits(0)
        .json()
}

#[test]
fn a_read_only_folder_that_one_task_leaves_fails_no_other() {
    let script = "set -e
        touch src/$FLOW_TASK
        chmod 555 src
        [ $FLOW_TASK != a ] || echo '{\"status\": \"stuck\"}'";
    let project = with_coder(script);
    project.write("src/old", "").commit();
    let run = run_as_a_user(
        &project,
        r#"
phases:
  build:
    allow_failure: true
    workers:
      - agent: coder
    queue:
      tasks:
        - id: a
          summary: A.
        - id: b
          summary: B.
        - id: c
          summary: C.
      max_attempts: 1
"#,
    );
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "a=failed b=complete c=complete"
    );
    assert_eq!(project.files(&run["commit"]), ["src/b", "src/c", "src/old"]);
}

#[test]
fn work_in_a_folder_that_cannot_be_read_is_committed() {
    let project = with_coder("mkdir closed; touch closed/work; chmod 000 closed");
    assert_eq!(
        project.files(&run_as_a_user(&project, ONE_AGENT)["commit"]),
        ["closed/work"]
    );
}

#[test]
fn a_config_folder_that_git_cannot_read_is_no_obstacle() {
    let project = with_coder("touch work");
    let config = project.root.join(".config");
    std::fs::create_dir(&config).unwrap();
    std::fs::set_permissions(&config, std::os::unix::fs::PermissionsExt::from_mode(0o0)).unwrap();
    assert_eq!(
        project.files(&run_as_a_user(&project, ONE_AGENT)["commit"]),
        ["work"]
    );
}
