//! `check.clean`: a check is confirmed on the commit alone.

use serde_json::json;

use crate::helpers::caveat_kinds;
use crate::support::*;

/// Writes an ignored file and uses it.
const USES_AN_IGNORED_FILE: &str =
    "mkdir -p lib; echo true >lib/util.sh; echo '. lib/util.sh' >main.sh";
const ADDS_IT_WHEN_TOLD: &str = "case $prompt in *'- lib/'*) git add -f lib ;; esac";

/// A project whose coder runs `script`. The check runs `main.sh`, which starts as `main_at_start`.
fn with_check(main_at_start: &str, script: &str) -> Project {
    let project = Project::new();
    project
        .write(".gitignore", "lib/\ndeps/\n.env\n")
        .write("main.sh", main_at_start)
        .commit();
    project.agent(
        "coder",
        &format!("note turns $FLOW_ROUND\n{script}\necho done"),
    );
    project.agent("judge", &format!("note reviews x; {APPROVE}"));
    project
}

/// A workflow of one agent phase, `work`, whose check has this value for `clean`.
fn checked_phase(clean: &str) -> String {
    format!(
        r#"
phases:
  work:
    agent: coder
    prompt: Work.
    check:
      run: note checks $PWD; sh -e main.sh
      clean: {clean}
    review:
      candidates: [judge]
    max_rounds: 2
"#
    )
}

/// A workflow of one swarm, `work`, with the same check and review as [`checked_phase`].
const SWARM_OF_ONE_TASK: &str = r#"
phases:
  work:
    workers:
      - agent: coder
    queue:
      tasks:
        - id: a
          summary: A.
      max_attempts: 1
    check:
      run: note checks $PWD; sh -e main.sh
      clean: auto
    review:
      candidates: [judge]
    max_rounds: 2
"#;

#[test]
fn work_that_needs_an_ignored_file_is_red_before_any_review() {
    let project = with_check("true", USES_AN_IGNORED_FILE);
    let by_default = checked_phase("auto").replace("      clean: auto\n", "");
    assert!(!by_default.contains("clean"));
    let run = project.run(&by_default, 1);
    assert_has(&run["phases"]["work"]["error"], "lib/");
    assert_eq!(project.lines("turns"), ["1", "2"]);
    assert_eq!(project.note("reviews"), "");
}

#[test]
fn the_agent_is_told_which_files_are_not_in_its_commit() {
    let project = with_check(
        "true",
        &format!("{USES_AN_IGNORED_FILE}; {ADDS_IT_WHEN_TOLD}"),
    );
    let run = project.run(&checked_phase("auto"), 0);
    assert_eq!(
        project.files(&run["commit"]),
        [".gitignore", "lib/util.sh", "main.sh"]
    );
    assert_eq!(run["phases"]["work"]["rounds"], 2);
    assert_eq!(run["caveats"], json!([]));
}

#[test]
fn work_that_needs_an_empty_folder_is_red() {
    with_check("true", "mkdir -p out; echo 'test -d out' >main.sh").run(&checked_phase("auto"), 1);
}

#[test]
fn work_that_needs_line_endings_which_git_converts_is_red() {
    let project = with_check(
        "true",
        r"printf 'a\r\n' >file; echo '[ $(wc -c <file) = 3 ]' >main.sh",
    );
    project.git(&["config", "core.autocrlf", "input"]);
    project.run(&checked_phase("auto"), 1);
}

#[test]
fn where_the_start_fails_too_the_agent_gets_a_turn_that_costs_no_round() {
    let project = with_check(
        "false",
        &format!("{USES_AN_IGNORED_FILE}; {ADDS_IT_WHEN_TOLD}"),
    );
    let run = project.run(
        &checked_phase("auto").replace("max_rounds: 2", "max_rounds: 1"),
        0,
    );
    assert_eq!(project.lines("turns"), ["1", "1"]);
    assert_eq!(run["phases"]["work"]["rounds"], 1);
    assert_eq!(run["caveats"], json!([]));
}

#[test]
fn where_the_start_fails_too_and_the_turn_does_not_help_the_work_passes_as_unconfirmed() {
    let project = with_check("test -e deps/tool", "mkdir -p deps; touch deps/tool work");
    let ran = project
        .workflow(&checked_phase("auto"))
        .flow(&["run", "--json"])
        .exits(0)
        .says("Caveat, unconfirmed");
    assert_eq!(caveat_kinds(&ran.json()), ["unconfirmed"]);
    assert_has(&ran.json()["caveats"][0]["message"], "deps/");
    assert_has(&ran.json()["caveats"][0]["message"], "workspace.setup");
    assert_eq!(project.lines("turns"), ["1", "1"]);
    assert_has(project.note("judge.1.prompt"), "not in a clean one");
}

#[test]
fn a_project_with_no_ignored_files_runs_its_check_once_in_one_worktree() {
    let project = with_check(
        "true",
        "note worked $PWD; mkdir src; touch src/work; ln -s src link; git add -A",
    );
    project.run(&checked_phase("auto"), 0);
    assert_eq!(project.lines("checks"), project.lines("worked"));
}

#[test]
fn what_setup_and_copy_made_needs_no_confirmation_while_it_is_untouched() {
    for (script, checks) in [
        ("touch work", 1),
        ("echo 2 >>deps/tool", 2),
        ("echo 2 >>.env", 2),
    ] {
        let project = with_check("test -e deps/tool; test -e .env", script);
        project.write(".env", "1");
        let workflow = format!(
            r#"
workspace:
  setup: mkdir deps; echo 1 >deps/tool
  copy: .env
{}
"#,
            checked_phase("auto")
        );
        project.run(&workflow, 0);
        assert_eq!(project.lines("checks").len(), checks, "{script}");
    }
}

#[test]
fn with_clean_true_the_check_runs_once_where_no_agent_has() {
    let project = with_check(
        "false",
        &format!("note worked $PWD; {USES_AN_IGNORED_FILE}; {ADDS_IT_WHEN_TOLD}"),
    );
    let run = project.run(&checked_phase("true"), 0);
    assert_eq!(run["phases"]["work"]["rounds"], 2);
    assert_eq!(project.lines("checks").len(), 2);
    let agents_folders = project.lines("worked");
    for folder in project.lines("checks") {
        assert!(!agents_folders.contains(&folder), "{folder}");
    }
}

#[test]
fn with_clean_false_only_the_agents_worktree_counts() {
    let project = with_check("true", USES_AN_IGNORED_FILE);
    let run = project.run(&checked_phase("false"), 0);
    assert_eq!(run["caveats"], json!([]));
    assert_eq!(project.lines("checks").len(), 1);
}

#[test]
fn clean_true_without_isolation_is_unconfirmed() {
    let workflow = format!(
        r#"
workspace:
  isolation: none
{}
"#,
        checked_phase("true")
    );
    let run = with_check("true", "touch work").run(&workflow, 0);
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
}

#[test]
fn a_resumed_run_never_gives_a_clean_worktree_to_an_agent() {
    let project = with_check(
        "true",
        "note worked $PWD; mkdir -p lib; touch lib/$FLOW_PHASE",
    );
    let workflow = format!(
        r#"
{}
  pause:
    needs: work
    ask: Go on?
  more:
    needs: pause
    for_each: [1, 2, 3]
    agent: coder
    prompt: More.
"#,
        checked_phase("true")
    );
    project.run(&workflow, 3);
    project.flow(&["answer", "pause", "yes"]).exits(0);
    let clean_worktree = &project.lines("checks")[0];
    assert!(!project.lines("worked").contains(clean_worktree));
}

#[test]
fn a_mocked_check_is_not_run_a_second_time() {
    let project = with_check("true", "");
    project.workflow(&checked_phase("auto"));
    let mock = r#"
replies:
  - role: agent
    files:
      lib/util.sh: x
  - role: check
    times: 1
  - reply: 'VERDICT: APPROVED'
"#;
    project.write("mock.yaml", mock);
    project.flow(&["run", "--mock", "mock.yaml"]).exits(0);
    assert_eq!(project.note("checks"), "");
}

#[test]
fn in_a_swarm_the_merge_queue_confirms_and_names_the_files() {
    let project = with_check(
        "true",
        &format!("{USES_AN_IGNORED_FILE}; {ADDS_IT_WHEN_TOLD}"),
    );
    let run = project.run(SWARM_OF_ONE_TASK, 0);
    assert_eq!(
        project.files(&run["commit"]),
        [".gitignore", "lib/util.sh", "main.sh"]
    );
    assert_eq!(run["caveats"], json!([]));
}

#[test]
fn in_a_swarm_work_that_needs_an_ignored_file_never_merges() {
    let run = with_check("true", USES_AN_IGNORED_FILE).run(SWARM_OF_ONE_TASK, 1);
    assert_eq!(task_statuses(&run["phases"]["work"]), "a=failed");
}

#[test]
fn in_a_swarm_a_task_pays_for_no_check_but_its_own_and_the_queues() {
    let project = with_check("true", "mkdir -p lib; touch lib/cache work");
    project.run(SWARM_OF_ONE_TASK, 0);
    assert_eq!(
        project.lines("checks").len(),
        3,
        "one on the start, one by the worker and one by the queue"
    );
}

#[test]
fn a_swarm_whose_check_needs_what_its_workers_install_merges_as_unconfirmed() {
    let project = with_check(
        "test -e deps/tool",
        "mkdir -p deps; touch deps/tool $FLOW_TASK",
    );
    let workflow = r#"
phases:
  work:
    workers:
      - agent: coder
    queue:
      tasks:
        - id: a
          summary: A.
        - id: b
          summary: B.
          depends_on: a
      max_attempts: 1
    check:
      run: note checks $PWD; sh -e main.sh
      clean: auto
    review:
      candidates: [judge]
    max_rounds: 1
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        task_statuses(&run["phases"]["work"]),
        "a=complete b=complete"
    );
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
}

#[test]
fn a_task_whose_only_work_is_ignored_is_not_complete_in_silence() {
    let run = with_check("test -e lib/util.sh", "mkdir -p lib; touch lib/util.sh")
        .run(SWARM_OF_ONE_TASK, 0);
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
}

#[test]
fn an_unknown_value_of_clean_is_refused() {
    let project = with_check("true", "");
    project
        .workflow(&checked_phase("always"))
        .flow(&["validate"])
        .exits(2)
        .says("`auto`");
}

#[test]
fn a_dry_run_shows_that_a_check_is_clean() {
    let project = with_check("true", "");
    project
        .workflow(&checked_phase("true"))
        .flow(&["run", "--dry-run"])
        .exits(0)
        .says("in a clean worktree");
}
