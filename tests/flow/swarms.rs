//! Workers, the planner and the merge queue.

use serde_json::{Value, json};

use crate::helpers::{find_by, lines_starting_with, timestamp, wrap_git};
use crate::support::*;

/// A project whose agent `bot` is a worker that runs `script`.
fn with_worker(script: &str) -> Project {
    let project = Project::new();
    add_worker(&project, "bot", script);
    project
}

/// Adds an agent that notes its call and its model, keeps its prompt by task, and then runs
/// `script`.
fn add_worker(project: &Project, name: &str, script: &str) {
    let notes = r#"note calls "$FLOW_TASK $FLOW_ROUND"; note models "$FLOW_TASK $FLOW_MODEL"
        printf '%s\n' "$prompt" >>"$NOTES/prompt.$FLOW_TASK.$FLOW_ROUND""#;
    project.agent(name, &format!("{notes}\n{script}"));
}

/// A worker's script that writes a file named after its task.
const WRITE_TASK_FILE: &str = r#"echo "$FLOW_TASK" >"$FLOW_TASK"; echo done"#;

/// The task with this id, in the result of the swarm `build`.
fn task<'a>(run: &'a Value, id: &str) -> &'a Value {
    find_by(&run["phases"]["build"]["output"]["tasks"], "id", id)
}

#[test]
fn each_task_goes_to_one_worker_and_merges_once() {
    let project = with_worker(&format!(
        "note roles $FLOW_ROLE $FLOW_PHASE; {WRITE_TASK_FILE}"
    ));
    project.agent("judge", &format!("note reviewed $FLOW_TASK; {APPROVE}"));
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 4
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
        - id: c
          summary: Do c
        - id: d
          summary: Do d
        - id: e
          summary: Do e
        - id: f
          summary: Do f
    review:
      candidates: judge
"#;
    let ran = project
        .workflow(workflow)
        .flow(&["run", "--json"])
        .exits(0)
        .says("REVIEW ROUNDS")
        .says("6 complete");
    let run = ran.json();
    let mut calls = project.lines("calls");
    calls.sort();
    assert_eq!(calls, ["a 1", "b 1", "c 1", "d 1", "e 1", "f 1"]);
    assert_eq!(project.lines("reviewed").len(), 6);
    assert_eq!(project.lines("roles")[0], "worker build");
    assert_eq!(
        project.files(&run["branch"]),
        ["a", "b", "c", "d", "e", "f"]
    );
    let output = &run["phases"]["build"]["output"];
    assert_eq!(output["merged"], 6);
    assert_eq!(output["failed"], 0);
    assert_eq!(output["workers"][3]["id"], "w3");
    assert_eq!(project.show(&task(&run, "c")["commit"], "c"), "c");
    assert!(project.worktrees().is_empty());
    let trash = project.state.join("trash");
    wait_until("the trash to be emptied", || {
        trash.read_dir().unwrap().next().is_none()
    });
    project.flow(&["view"]).says("w3").says("Do f");
    project
        .flow(&["diff", "--phase", "build/task[c]"])
        .exits(0)
        .says("+c")
        .omits("+a");
    project
        .flow(&["logs", "--phase", "build/task[c]"])
        .exits(0)
        .says("VERDICT");
}

#[test]
fn workers_are_told_their_task_the_context_and_not_to_stash() {
    let project = with_worker(WRITE_TASK_FILE);
    project
        .write("lately.txt", "")
        .commit()
        .write("rules.md", "Keep to the house rules.");
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - prompt_file: rules.md
    queue:
      tasks:
        - id: a
          summary: Paint it
          acceptance: It is red
          targets: [fence]
          hue: 7
        - Mow the lawn
"#;
    let run = project.run(workflow, 0);
    let prompt = project.note("prompt.a.1");
    let head = project.git(&["rev-parse", "HEAD"]);
    let branch = run["branch"].as_str().unwrap();
    for words in [
        "house rules",
        "Paint it",
        "It is red",
        "fence",
        "hue: 7",
        "t1: Mow the lawn",
        "lately.txt",
        &head,
        branch,
    ] {
        assert_has(&prompt, words);
    }
    assert_has(&prompt, "Never use `git stash`");
}

#[test]
fn a_workers_own_prompt_can_name_its_task_which_is_then_not_repeated() {
    let project = with_worker(WRITE_TASK_FILE);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - prompt: 'Only {{task.summary}}, of {{len queue.pending}} more'
    queue:
      tasks:
        - id: b
          summary: Dig
        - Weed
"#;
    project.run(workflow, 0);
    assert_has(project.note("prompt.b.1"), "Only Dig, of 1 more");
    assert_eq!(project.note("prompt.b.1").matches("Dig").count(), 1);
}

#[test]
fn tasks_start_by_priority_and_from_the_work_that_they_depend_on() {
    let project = with_worker(&format!(
        "note saw $FLOW_TASK: $(ls | grep -v README); {WRITE_TASK_FILE}"
    ));
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    queue:
      tasks:
        - id: none
          summary: x
        - id: last
          summary: x
          priority: 0
          dependsOn: parts
        - id: p2
          summary: x
          priority: P2
          group: parts
        - id: p1
          summary: x
          priority: '1'
          group: parts
"#;
    project
        .workflow(workflow)
        .flow(&["run"])
        .exits(0)
        .says("Groups: parts 2/2");
    assert_eq!(
        project.lines("saw"),
        ["p1:", "p2: p1", "last: p1 p2", "none: last p1 p2"]
    );
}

#[test]
fn sixteen_tasks_that_append_to_one_file_all_merge_and_each_conflict_is_paid_for_once() {
    let project = with_worker(&format!(
        "if grep -qs '<<<' shared; then {RESOLVE}; else echo $FLOW_TASK >>shared; fi; echo ok"
    ));
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 16
    max_rounds: 1
    queue:
      tasks: "lists.range(16).map(n, 'Task ' + string(n))"
      max_attempts: 1
"#;
    let run = project.cap(16).run(workflow, 0);
    assert_eq!(project.show(&run["branch"], "shared").lines().count(), 16);
    assert_eq!(run["calls"], 31);
    let history = project.git(&["log", "-p", "-m", run["branch"].as_str().unwrap()]);
    assert!(
        !history.contains("<<<<<<<"),
        "a commit with markers is in the history"
    );
}

#[test]
fn a_conflict_is_unresolved_while_any_marker_remains() {
    let leaves_one = "if grep -qs '===' shared; then
          grep -v '^[<>]' shared >s; mv s shared
        else
          echo $FLOW_TASK >shared
        fi
        echo ok";
    let project = with_worker(leaves_one);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 2
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
      max_attempts: 1
"#;
    let run = project.run(workflow, 1);
    let failed = find_by(
        &run["phases"]["build"]["output"]["tasks"],
        "status",
        "failed",
    );
    assert_eq!(failed["outcome"], "merge_failed");
    assert_has(
        &failed["error"],
        "conflict markers remain in shared after 4 rounds",
    );
    assert_eq!(project.show(&run["branch"], "shared").len(), 1);
}

#[test]
fn a_task_that_always_fails_stops_at_max_attempts_and_blocks_only_its_dependants() {
    let script = format!(
        "[ $FLOW_TASK != bad ] || [ -e $NOTES/mended ] || {{ touch half; exit 1; }}
        {WRITE_TASK_FILE}"
    );
    let project = with_worker(&script);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - agent: 'bot:one'
      - agent: 'bot:two'
    queue:
      max_attempts: 3
      tasks:
        - id: bad
          summary: x
        - id: good
          summary: x
        - id: after
          summary: x
          depends_on: bad
"#;
    let ran = project
        .workflow(workflow)
        .flow(&["run", "--json"])
        .exits(1)
        .says("Task after is blocked: it depends on `bad`, which failed")
        .says("Its work is kept at refs/flow/");
    let run = ran.json();
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "bad=failed good=complete after=blocked"
    );
    assert_eq!(task(&run, "bad")["attempts"], 3);
    assert_eq!(project.files(&run["branch"]), ["good"]);
    let tried = lines_starting_with(&project, "models", "bad");
    assert_eq!(tried[..2], ["bad bot:one", "bad bot:two"]);
    assert_has(
        project.note("prompt.bad.1"),
        "This task has been tried before",
    );

    project.sign("mended");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(
        project.files(&run["branch"]),
        ["after", "bad", "good", "half"]
    );
    assert_eq!(lines_starting_with(&project, "calls", "good").len(), 1);
}

/// A project in which the tasks `a` and `b` each pass `test-all` alone, but fail it together until
/// a second round.
fn with_tasks_that_clash() -> Project {
    let project = with_worker(&format!(
        "[ $FLOW_ROUND = 1 ] || touch peace; {WRITE_TASK_FILE}"
    ));
    project.program(
        "test-all",
        "[ ! -e a ] || [ ! -e b ] || [ -e peace ] || { echo they clash; exit 1; }",
    );
    project
}

#[test]
fn of_two_tasks_that_fail_only_together_the_second_goes_back_and_the_swarm_stays_green() {
    let project = with_tasks_that_clash();
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 2
    check: test-all
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.files(&run["branch"]), ["a", "b", "peace"]);
    assert_has(
        project.note("prompt.a.2") + &project.note("prompt.b.2"),
        "they clash",
    );
    let branch = run["branch"].as_str().unwrap();
    for commit in project.git(&["rev-list", "--first-parent", branch]).lines() {
        assert_ne!(project.files(&commit.into()), ["a", "b"]);
    }
}

#[test]
fn a_task_that_fails_only_together_with_another_fails_when_it_has_no_round_left() {
    let project = with_tasks_that_clash();
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 2
    check: test-all
    max_rounds: 1
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
      max_attempts: 1
"#;
    project
        .workflow(workflow)
        .flow(&["run"])
        .exits(1)
        .says("merge_failed")
        .says("it passes alone, but not with");
}

#[test]
fn a_red_batch_is_split_until_its_culprit_is_found() {
    // `first` merges alone. The check on `slow` holds the queue while four more gather behind it.
    let script =
        "case $FLOW_TASK in first) ;; slow) await first-is-in ;; *) await checking ;; esac";
    let project = with_worker(&format!(
        "{script}; [ $FLOW_ROUND = 1 ] || touch peace; {WRITE_TASK_FILE}"
    ));
    project.program(
        "test-all",
        r#"[ -n "$FLOW_TASK" ] || [ ! -e slow ] || { note checking $(ls); await gathered; }
        [ ! -e slow ] || [ ! -e c ] || [ -e peace ]"#,
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 6
    check: test-all
    queue:
      tasks:
        - id: first
          summary: Do first
        - id: slow
          summary: Do slow
        - id: a
          summary: Do a
        - id: b
          summary: Do b
        - id: c
          summary: Do c
        - id: d
          summary: Do d
"#;
    let running = project.cap(6).workflow(workflow).spawn(&["run", "--json"]);
    let count = |kind: &str| {
        let events = project.flow(&["events"]).stdout;
        events.matches(&format!("{{\"{kind}\":")).count()
    };
    wait_until("the first batch", || count("batch_ended") == 1);
    project.sign("first-is-in");
    wait_until("all to be approved", || count("submitted") == 6);
    project.sign("gathered");
    let run = running
        .finish()
        .exits(0)
        .says("together, so they are split")
        .json();
    assert_eq!(project.lines("checking")[1], "README a b c d first slow");
    let mut second_rounds = project.lines("calls");
    second_rounds.retain(|call| call.ends_with('2'));
    assert_eq!(second_rounds, ["c 2"]);
    assert_eq!(run["phases"]["build"]["output"]["merged"], 6);
}

#[test]
fn a_starting_commit_that_fails_the_check_is_told_before_any_call() {
    let project = with_worker("touch mended; echo done");
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    check: 'test -e mended || { echo no such thing; exit 1; }'
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
"#;
    let said = project.workflow(workflow).flow(&["run"]).exits(0).stderr;
    let warned_at = said.find("already fails on the starting commit").unwrap();
    let first_call_at = said.find("takes it").unwrap();
    assert!(warned_at < first_call_at);
    assert_has(project.note("prompt.a.1"), "already fails on this commit");
    assert!(!project.note("prompt.b.1").contains("already fails"));
    assert_eq!(task(&project.view(), "b")["outcome"], "no_changes");
}

#[test]
fn a_check_that_cannot_be_started_fails_the_swarm_before_any_call() {
    let project = with_worker("touch mended; echo done");
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    check: [no-such-tool]
    queue:
      tasks:
        - id: a
          summary: Do a
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["calls"], 0);
}

#[test]
fn a_merge_that_fails_names_the_ref_with_the_work_and_a_resume_finishes_it() {
    let project = with_worker(&format!("{WRITE_TASK_FILE}; touch $NOTES/broken"));
    let refuses = r#"case "$*" in *update-ref*batch-*)
          [ ! -e "$NOTES/broken" ] || { echo no room for refs >&2; exit 1; } ;;
        esac"#;
    wrap_git(&project, refuses);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    queue:
      tasks:
        - id: a
          summary: Do a
"#;
    let run = project.run(workflow, 1);
    let reason = run["reason"].as_str().unwrap();
    let (_, kept) = reason.rsplit_once("the approved work is at ").unwrap();
    assert_eq!(project.show(&kept.into(), "a"), "a");

    std::fs::remove_file(project.notes.join("broken")).unwrap();
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["a"]);
    assert_eq!(run["calls"], 1);
}

#[test]
fn continue_resumes_a_worker_and_stuck_ends_its_attempt() {
    let project = with_worker(
        r#"echo more >>$FLOW_TASK
        case $FLOW_TASK-$prompt in
          stuck-*) echo 'There is no database.'; echo '{"status": "stuck"}' ;;
          long-*'wrap up'*) echo '{"status": "done"}' ;;
          *) echo '{"status": "continue"}' ;;
        esac"#,
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - max_resumes: 2
    queue:
      tasks:
        - id: long
          summary: Do long
        - id: endless
          summary: Do endless
        - id: stuck
          summary: Do stuck
      max_attempts: 1
"#;
    let run = project.run(workflow, 1);
    assert_eq!(project.files(&run["branch"]).len(), 1);
    assert_eq!(project.show(&run["branch"], "long"), "more\nmore\nmore");
    assert_eq!(task(&run, "endless")["outcome"], "stuck");
    assert_eq!(task(&run, "stuck")["outcome"], "stuck");
    assert_has(&task(&run, "stuck")["error"], "There is no database.");
    assert_eq!(run["calls"], 7);
}

#[test]
fn roles_own_reviews_and_max_tasks_belong_to_each_kind_of_worker() {
    let project = with_worker(WRITE_TASK_FILE);
    project.agent(
        "judge",
        &format!("note reviews $FLOW_TASK $FLOW_MODEL; {APPROVE}"),
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - agent: 'bot:ui'
        roles: ui
        max_tasks: 1
        review:
          candidates: 'judge:own'
      - agent: 'bot:any'
    queue:
      tasks:
        - id: a
          summary: x
          role: nobodys
        - id: b
          summary: x
          role_hint: ui
        - id: c
          summary: x
          role: ui
    review:
      candidates: 'judge:phase'
"#;
    project
        .workflow(workflow)
        .flow(&["run"])
        .exits(0)
        .says("Left pending: c");
    let mut seen = [project.lines("models"), project.lines("reviews")].concat();
    seen.sort();
    assert_eq!(
        seen,
        ["a bot:any", "a judge:phase", "b bot:ui", "b judge:own"]
    );
}

#[test]
fn a_worker_rests_between_tasks() {
    let project = with_worker(WRITE_TASK_FILE);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - wait_between: 0.5
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
"#;
    project.run(workflow, 0);
    let calls = project.flow(&["logs", "--json"]).json();
    let first_ended = timestamp(&calls[0]["ended_at"]);
    let second_started = timestamp(&calls[1]["started_at"]);
    assert!(second_started.duration_since(first_ended).as_millis() >= 500);
}

#[test]
fn a_worker_that_cannot_log_in_retires_and_costs_no_task_an_attempt() {
    let project = with_worker(WRITE_TASK_FILE);
    project.program("claude", "echo 'Invalid API key' >&2; exit 1");
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - agent: claude
      - agent: bot
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
        - id: c
          summary: Do c
      max_attempts: 1
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.files(&run["branch"]).len(), 3);
    assert_eq!(run["calls"], 4);
}

#[test]
fn when_no_worker_can_log_in_the_swarm_fails_with_its_tasks_pending() {
    let project = with_worker(WRITE_TASK_FILE);
    project.program("claude", "echo 'Invalid API key' >&2; exit 1");
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - agent: claude
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
        - id: c
          summary: Do c
      max_attempts: 1
"#;
    let run = project.run(workflow, 1);
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "a=pending b=pending c=pending"
    );
    assert_has(&run["reason"], "no worker can go on: claude: auth");
}

#[test]
fn rejected_or_unjudged_work_never_merges_and_unjudged_work_is_not_done_again() {
    let project = with_worker(WRITE_TASK_FILE);
    let script = format!(
        "[ $FLOW_TASK != no ] || {{ echo VERDICT: NEEDS_CHANGES; exit; }}
        [ -e $NOTES/back ]&& {APPROVE}"
    );
    project.agent("judge", &script);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    review:
      candidates: judge
    max_rounds: 2
    queue:
      tasks:
        - id: no
          summary: Do no
        - id: silent
          summary: Do silent
"#;
    let run = project.run(workflow, 1);
    assert_eq!(task(&run, "no")["outcome"], "rejected");
    assert_eq!(task(&run, "silent")["outcome"], "error");
    assert!(run["branch"].is_null());
    assert_eq!(
        project.lines("calls"),
        ["no 1", "no 2", "no 1", "no 2", "silent 1"]
    );

    project.sign("back");
    let run = project.flow(&["resume", "--json"]).exits(1).json();
    assert_eq!(project.files(&run["branch"]), ["silent"]);
    assert_eq!(
        project.lines("calls")[5..],
        ["no 3", "no 4", "no 1", "no 2"]
    );
}

#[test]
fn a_question_about_one_task_holds_up_no_other() {
    let project = with_worker(WRITE_TASK_FILE);
    project.agent(
        "judge",
        &format!("[ $FLOW_TASK = a ] && echo VERDICT: NEEDS_CHANGES || {APPROVE}"),
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 2
    review:
      candidates: judge
    max_rounds: 1
    on_exhausted: ask
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
        - id: c
          summary: Do c
"#;
    project.run(workflow, 3);
    project.flow(&["tasks"]).says("2 complete, 1 current");
    project
        .flow(&["answer", "build/task[a]", "yes"])
        .exits(0)
        .says("task[a]`: it was accepted without its review's approval");
    assert_eq!(project.lines("calls").len(), 3);
}

/// A project with the planner `brain`, and a worker that fails the task `hard` unless it has a
/// hint. `script` holds the arms of a shell `case` on the number of the planner's call; by default
/// it plans nothing. The prompt of call N is kept in the note `plan.N`.
fn with_planner(script: &str) -> Project {
    let project = with_worker(&format!(
        "[ $FLOW_TASK != hard ] || echo \"$prompt\" | grep -q hint || exit 1; {WRITE_TASK_FILE}"
    ));
    let count = r#"note plans $FLOW_ROLE $(ls)
        n=$(wc -l <"$NOTES/plans")
        printf %s "$prompt" >"$NOTES/plan.$((n))""#;
    project.agent(
        "brain",
        &format!(
            "{count}; touch scribble\ncase $((n)) in {script} *) echo '{{\"tasks\": []}}' ;; esac"
        ),
    );
    project
}

#[test]
fn the_planner_is_asked_again_with_the_merged_work_and_every_outcome() {
    let project = with_planner(
        r#"1) echo '{"tasks": [{"id": "easy", "summary": "x"}, {"id": "hard", "summary": "y"}]}' ;;
        2) echo '{"tasks": [{"id": "easy", "summary": "x"}, {"id": "hard", "summary": "y", "description": "A hint"}, "Tidy"]}' ;;"#,
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    planner:
      agent: brain
      prompt: Build a shed.
    queue:
      max_attempts: 1
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "easy=complete hard=complete t1=complete"
    );
    assert_eq!(
        project.lines("plans"),
        [
            "planner README",
            "planner README easy",
            "planner README easy hard t1"
        ]
    );
    for words in ["Build a shed.", "merged: done", "hard: y\n  - error: "] {
        assert_has(project.note("plan.2"), words);
    }
    assert_eq!(project.files(&run["branch"]), ["easy", "hard", "t1"]);
}

#[test]
fn a_malformed_plan_is_sent_back_with_its_errors() {
    let project = with_planner(
        r#"1) echo '{"tasks": [{"id": "a", "priority": "soon", "summary": "x"}, {"id": "b"}]}' ;;
        2) echo '{"tasks": [{"id": "a", "summary": "x", "depends_on": "b"}, {"id": "b", "summary": "y", "depends_on": ["a"]}]}' ;;
        3) echo '{"tasks": [{"id": "a", "summary": "x", "role": null}]}' ;;
        4|5|6) echo 'I have no idea.' ;;"#,
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    planner:
      agent: brain
      prompt: x
"#;
    let run = project.run(workflow, 1);
    assert_has(
        project.note("plan.2"),
        "tasks[0]: `priority` cannot be \"soon\"",
    );
    assert_has(
        project.note("plan.2"),
        "tasks[1]: the task has no `summary`",
    );
    assert_has(project.note("plan.3"), "cycle through a, b");
    assert_has(&run["reason"], "the planner failed: its plan is malformed");
    assert_eq!(project.files(&run["branch"]), ["a"]);
    project.flow(&["resume"]).exits(0);
}

#[test]
fn the_planner_is_held_to_max_pending_and_max_calls() {
    let project = with_planner(r#"?) echo "{\"tasks\": [\"More $n\"]}" ;;"#);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    planner:
      agent: brain
      prompt: x
      max_pending: 2
      max_calls: 2
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
"#;
    project.run(workflow, 0);
    assert_eq!(
        project.lines("plans"),
        ["planner README a b", "planner README a b t1"]
    );
    assert_eq!(project.lines("calls").len(), 4);
}

/// A project whose worker proposes the task `a` when it has no task, and `b` when it has one.
fn with_a_worker_that_proposes_tasks() -> Project {
    with_worker(&format!(
        r#"if [ -n "$FLOW_TASK" ]; then
          note saw $(ls); {WRITE_TASK_FILE}
          echo '{{"tasks": [{{"id": "b", "summary": "y"}}, 7]}}'
        elif [ ! -e notes ]; then
          touch notes
          echo '{{"status": "done", "tasks": [{{"id": "a", "summary": "x"}}]}}'
        else
          echo Nothing is left.
        fi"#
    ))
}

#[test]
fn a_worker_that_can_plan_is_called_until_it_adds_and_changes_nothing() {
    let project = with_a_worker_that_proposes_tasks();
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - can_plan: true
"#;
    let ran = project.workflow(workflow).flow(&["run", "--json"]).exits(0);
    let run = ran.says("skipping a task that a proposed: tasks[1]").json();
    assert_eq!(project.lines("calls"), [" 1", "a 1", "b 1", " 1"]);
    assert_eq!(project.lines("saw")[0], "README notes");
    assert_eq!(project.files(&run["branch"]), ["a", "b", "notes"]);
}

#[test]
fn a_worker_that_cannot_plan_adds_no_tasks() {
    let project = with_a_worker_that_proposes_tasks();
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    queue:
      tasks:
        - id: c
          summary: Do c
"#;
    let run = project.run(workflow, 0);
    assert_eq!(task_statuses(&run["phases"]["build"]), "c=complete");
}

#[test]
fn tasks_are_added_and_requeued_during_a_run_and_after_it_fails() {
    let script = format!(
        "[ $FLOW_TASK != slow ] || await go
        [ $FLOW_TASK != bad ] || [ -e $NOTES/ok ] || exit 1
        {WRITE_TASK_FILE}"
    );
    let project = with_worker(&script);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 2
    queue:
      tasks:
        - id: slow
          summary: Do slow
        - id: bad
          summary: Do bad
      max_attempts: 1
"#;
    let running = project.workflow(workflow).spawn(&["run"]);
    wait_until("a failure", || {
        project.flow(&["tasks"]).stdout.contains("1 failed")
    });
    project
        .flow(&["tasks", "requeue", "slow"])
        .exits(2)
        .says("has not ended");
    project
        .flow(&["tasks", "requeue", "bda"])
        .exits(2)
        .says("did you mean `bad`?");
    project.flow(&["tasks", "requeue"]).exits(0);
    project
        .flow(&["tasks", "add", "One", "more", "--depends-on", "slow"])
        .exits(0)
        .says("added-1 is pending");
    project
        .flow(&["tasks", "add", "Again", "--id", "slow"])
        .exits(2)
        .says("already has a task `slow`");
    project.await_lines("calls", 3);
    project.sign("go");
    running.finish().exits(1);

    project.sign("ok");
    let tasks = project
        .flow(&["tasks", "add", "Late", "--json"])
        .exits(0)
        .json();
    assert_eq!(tasks[0]["id"], "added-2");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(
        project.files(&run["branch"]),
        ["added-1", "added-2", "bad", "slow"]
    );
    project
        .flow(&["tasks", "add", "Too late"])
        .exits(2)
        .says("has ended");
    let run = project
        .flow(&["resume", "--from", "build", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.files(&run["branch"]).len(), 4);
}

#[test]
fn a_reload_keeps_what_merged_and_from_starts_over() {
    let project = with_worker(&format!(
        "echo \"$prompt\" | grep -q '^Fail' && exit 1; {WRITE_TASK_FILE}"
    ));
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    queue:
      tasks: [One, Fail]
"#;
    project.run(workflow, 1);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - count: 2
    queue:
      tasks: [Zero, One]
"#;
    project.workflow(workflow);
    let run = project
        .flow(&["resume", "--reload", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "t1=complete t3=complete"
    );
    assert_eq!(project.lines("calls"), ["t1 1", "t2 1", "t2 1", "t3 1"]);

    project
        .flow(&["resume", "--from", "build/task[t1]"])
        .exits(2)
        .says("--from build");
    let run = project
        .flow(&["resume", "--from", "build", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.files(&run["branch"]).len(), 2);
    assert_eq!(project.lines("calls").len(), 6);
}

#[test]
fn a_budget_stops_a_swarm_and_a_resume_repeats_nothing() {
    let project = with_worker(WRITE_TASK_FILE);
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    queue:
      tasks:
        - id: a
          summary: Do a
        - id: b
          summary: Do b
        - id: c
          summary: Do c
"#;
    project.workflow(workflow);
    project
        .flow(&["run", "--budget-calls", "2"])
        .exits(4)
        .says("needs at least 3 agent calls");
    project.flow(&["diff"]).says("+a");
    let run = project
        .flow(&["resume", "--budget-calls", "3", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.files(&run["branch"]).len(), 3);
    assert_eq!(project.lines("calls").len(), 3);
}

#[test]
fn a_swarm_is_refused_where_there_are_no_commits() {
    let project = Project::without_git();
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    queue:
      tasks: [x]
"#;
    project.agent("bot", WRITE_TASK_FILE).workflow(workflow);
    project
        .flow(&["run"])
        .exits(2)
        .says("the swarm `build` needs commits");
}

#[test]
fn a_task_never_takes_the_place_of_one_that_its_author_had_not_seen() {
    let project = with_planner(
        r#"1) await added; echo '{"tasks": [{"id": "x", "summary": "Planned"}, {"id": "y", "summary": "After", "depends_on": "x"}]}' ;;"#,
    );
    add_worker(
        &project,
        "bot",
        &format!(
            r#"{WRITE_TASK_FILE}
        [ $FLOW_TASK != x ] || echo '{{"tasks": [{{"id": "y", "summary": "Proposed"}}]}}'"#
        ),
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    planner:
      agent: brain
      prompt: x
    workers:
      - can_plan: true
        max_tasks: 4
"#;
    let running = project.workflow(workflow).spawn(&["run", "--json"]);
    project.await_lines("plans", 1);
    project
        .flow(&["tasks", "add", "Mine", "--id", "x"])
        .exits(0);
    project.sign("added");
    let run = running.finish().exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["x", "x-1", "y", "y-1"]);
    let tasks = project.flow(&["tasks", "--json"]).json();
    assert_eq!(tasks[2]["depends_on"], json!(["x-1"]));
}

#[test]
fn calls_with_no_task_that_keep_failing_fail_the_swarm() {
    let project = with_worker(&format!(
        "[ -n \"$FLOW_TASK\" ] || exit 1; {WRITE_TASK_FILE}"
    ));
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    workers:
      - can_plan: true
    queue:
      tasks:
        - id: a
          summary: Do a
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["reason"], "called with no task kept failing");
    assert_eq!(project.lines("calls"), ["a 1", " 1", " 1"]);
}

#[test]
fn a_check_that_passes_only_for_its_task_lets_nothing_merge() {
    let workflow = r#"
defaults:
  agent: bot
phases:
  build:
    check: '[ -n "$FLOW_TASK" ] || [ ! -e a ]'
    queue:
      tasks:
        - id: a
          summary: Do a
      max_attempts: 1
"#;
    let run = with_worker(WRITE_TASK_FILE).run(workflow, 1);
    assert!(run["branch"].is_null());
}

const CHECKED: &str = r#"
phases:
  build:
    workers:
      - agent: bot
    queue:
      tasks:
        - id: door
          summary: Hang the door
    check: test -e README
"#;

#[test]
fn a_stricter_check_fails_a_finished_swarm_until_a_task_mends_it() {
    let project = with_worker(WRITE_TASK_FILE);
    project.run(CHECKED, 0);
    project.workflow(&CHECKED.replace("README", "handle"));
    project
        .flow(&["resume", "--reload"])
        .exits(1)
        .says("its check fails on the work that has merged");
    project.flow(&["resume"]).exits(1);

    project
        .flow(&["tasks", "add", "Fit a handle", "--id", "handle"])
        .exits(0);
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["door", "handle"]);
    assert_eq!(project.lines("calls"), ["door 1", "handle 1"]);
}

const AFTER_A_COMMAND: &str = r#"
phases:
  prepare:
    run: |
      echo frame >door
      echo oak
    message: Prepare
  build:
    needs: prepare
    workers:
      - agent: bot
        prompt: 'Use {{phases.prepare.output}}.'
    queue:
      dir: tasks
  beside:
    needs: prepare
    run: touch beside
"#;

/// Runs [`AFTER_A_COMMAND`], and reloads it with `old` replaced by `new`.
fn reloaded(old: &str, new: &str) -> (Project, Value) {
    let project = with_worker(WRITE_TASK_FILE);
    project
        .write("tasks/pending/door.md", "Hang the door")
        .run(AFTER_A_COMMAND, 0);
    // With another message the command makes another commit, however quickly it runs again.
    project.workflow(
        &AFTER_A_COMMAND
            .replace(old, new)
            .replace("message: Prepare", "message: Prepare again"),
    );
    let run = project
        .flow(&["resume", "--reload", "--json"])
        .exits(0)
        .json();
    (project, run)
}

#[test]
fn a_comment_in_an_earlier_command_keeps_what_has_merged() {
    let (project, run) = reloaded("echo oak", "echo oak # It lasts.");
    assert_eq!(project.lines("calls"), ["door 1"]);
    assert_eq!(project.show(&run["branch"], "door"), "door");
    assert_eq!(project.files(&run["branch"]), ["beside", "door"]);
    assert_eq!(project.trays(), "complete: door.md");
}

#[test]
fn a_swarm_starts_over_when_an_output_that_it_reads_has_changed() {
    let (project, _) = reloaded("echo oak", "echo pine");
    assert_eq!(project.lines("calls"), ["door 1", "door 1"]);
}

#[test]
fn a_swarm_starts_over_when_its_starting_files_have_changed() {
    let (project, _) = reloaded("echo frame", "echo arch");
    assert_eq!(project.lines("calls"), ["door 1", "door 1"]);
}

#[test]
fn a_swarm_starts_over_from_an_earlier_phase_when_told_to() {
    let project = with_worker(WRITE_TASK_FILE);
    project
        .write("tasks/pending/door.md", "Hang the door")
        .run(AFTER_A_COMMAND, 0);
    project.flow(&["resume", "--from", "prepare"]).exits(0);
    assert_eq!(project.lines("calls"), ["door 1", "door 1"]);
}
