//! Workers, the planner and the merge queue.

use serde_json::{Value, json};

use crate::support::*;

/// Notes its call and keeps its prompt by task, before the test's own script.
fn with_worker(script: &str) -> Project {
    let project = Project::new();
    add_worker(&project, "bot", script);
    project
}

fn add_worker(project: &Project, name: &str, script: &str) {
    let notes = r#"note calls "$FLOW_TASK $FLOW_ROUND"; note models "$FLOW_TASK $FLOW_MODEL"
        printf '%s\n' "$prompt" >>"$NOTES/prompt.$FLOW_TASK.$FLOW_ROUND""#;
    project.agent(name, &format!("{notes}\n{script}"));
}

const WRITE: &str = r#"echo "$FLOW_TASK" >"$FLOW_TASK"; echo done"#;

/// A workflow of one swarm, `build`, whose keys are given in flow style.
fn swarm(keys: &str) -> String {
    format!("defaults: {{agent: bot}}\nphases:\n  build: {{{keys}}}\n")
}

fn tasks(ids: &str) -> String {
    let tasks: Vec<_> = ids
        .split(' ')
        .map(|id| format!("{{id: {id}, summary: Do {id}}}"))
        .collect();
    format!("tasks: [{}]", tasks.join(", "))
}

fn task<'a>(run: &'a Value, id: &str) -> &'a Value {
    run["phases"]["build"]["output"]["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|task| task["id"] == id)
        .unwrap()
}

#[test]
fn each_task_goes_to_one_worker_and_merges_once() {
    let project = with_worker(&format!("note roles $FLOW_ROLE $FLOW_PHASE; {WRITE}"));
    project.agent("judge", &format!("note reviewed $FLOW_TASK; {APPROVE}"));
    let keys = format!(
        "workers: [{{count: 4}}], queue: {{{}}}, review: {{candidates: judge}}",
        tasks("a b c d e f")
    );
    let ran = project
        .workflow(&swarm(&keys))
        .flow(&["run", "--json"])
        .exits(0)
        .says("REVIEW ROUNDS")
        .says("6 complete");
    let (run, mut calls) = (ran.json(), project.lines("calls"));
    calls.sort();
    assert_eq!(calls, ["a 1", "b 1", "c 1", "d 1", "e 1", "f 1"]);
    assert_eq!(
        (project.lines("reviewed").len(), &*project.lines("roles")[0]),
        (6, "worker build")
    );
    assert_eq!(
        project.files(&run["branch"]),
        ["a", "b", "c", "d", "e", "f"]
    );
    let output = &run["phases"]["build"]["output"];
    assert_eq!(
        [
            &output["merged"],
            &output["failed"],
            &output["workers"][3]["id"]
        ],
        [&json!(6), &json!(0), &json!("w3")]
    );
    assert_eq!(project.show(&task(&run, "c")["commit"], "c"), "c");
    assert!(project.worktrees().is_empty());
    wait_until("the trash to be emptied", || {
        project
            .state
            .join("trash")
            .read_dir()
            .unwrap()
            .next()
            .is_none()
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
    let project = with_worker(WRITE);
    project
        .write("lately.txt", "")
        .commit()
        .write("rules.md", "Keep to the house rules.");
    let queue = "queue: {tasks: [{id: a, summary: Paint it, acceptance: It is red, targets: [fence], hue: 7}, Mow the lawn]}";
    let run = project.run(
        &swarm(&format!("workers: [{{prompt_file: rules.md}}], {queue}")),
        0,
    );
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

    let prompt = "'Only {{task.summary}}, of {{len queue.pending}} more'";
    project.run(
        &swarm(&format!(
            "workers: [{{prompt: {prompt}}}], queue: {{tasks: [{{id: b, summary: Dig}}, Weed]}}"
        )),
        0,
    );
    assert_has(project.note("prompt.b.1"), "Only Dig, of 1 more");
    assert_eq!(project.note("prompt.b.1").matches("Dig").count(), 1);
}

#[test]
fn tasks_start_by_priority_and_from_the_work_that_they_depend_on() {
    let project = with_worker(&format!(
        "note saw $FLOW_TASK: $(ls | grep -v README); {WRITE}"
    ));
    let queue = "queue: {tasks: [{id: none, summary: x}, {id: last, summary: x, priority: 0, dependsOn: parts},
        {id: p2, summary: x, priority: P2, group: parts}, {id: p1, summary: x, priority: '1', group: parts}]}";
    project
        .workflow(&swarm(queue))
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
    let queue = "queue: {tasks: \"lists.range(16).map(n, 'Task ' + string(n))\", max_attempts: 1}";
    let run = project.cap(16).run(
        &swarm(&format!("workers: [{{count: 16}}], max_rounds: 1, {queue}")),
        0,
    );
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
    let leaves_one = "if grep -qs '===' shared; then grep -v '^[<>]' shared >s; mv s shared; else echo $FLOW_TASK >shared; fi; echo ok";
    let project = with_worker(leaves_one);
    let run = project.run(
        &swarm(&format!(
            "workers: [{{count: 2}}], queue: {{{}, max_attempts: 1}}",
            tasks("a b")
        )),
        1,
    );
    let failed = ["a", "b"]
        .map(|id| task(&run, id))
        .into_iter()
        .find(|task| task["status"] == "failed")
        .unwrap();
    assert_eq!(failed["outcome"], "merge_failed");
    assert_has(
        &failed["error"],
        "conflict markers remain in shared after 4 rounds",
    );
    assert_eq!(project.show(&run["branch"], "shared").len(), 1);
}

#[test]
fn a_task_that_always_fails_stops_at_max_attempts_and_blocks_only_its_dependants() {
    let project = with_worker(&format!(
        "[ $FLOW_TASK != bad ] || [ -e $NOTES/mended ] || {{ touch half; exit 1; }}; {WRITE}"
    ));
    let queue = "queue: {max_attempts: 3, tasks: [{id: bad, summary: x}, {id: good, summary: x}, {id: after, summary: x, depends_on: bad}]}";
    let workflow = swarm(&format!(
        "workers: [{{agent: 'bot:one'}}, {{agent: 'bot:two'}}], {queue}"
    ));
    let ran = project
        .workflow(&workflow)
        .flow(&["run", "--json"])
        .exits(1);
    let ran = ran
        .says("Task after is blocked: it depends on `bad`, which failed")
        .says("Its work is kept at refs/flow/");
    let run = ran.json();
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "bad=failed good=complete after=blocked"
    );
    assert_eq!(
        (
            &task(&run, "bad")["attempts"],
            project.files(&run["branch"])
        ),
        (&json!(3), vec!["good".to_owned()])
    );
    let tried: Vec<_> = project
        .lines("models")
        .into_iter()
        .filter(|line| line.starts_with("bad"))
        .collect();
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
    assert_eq!(
        project
            .lines("calls")
            .iter()
            .filter(|call| call.starts_with("good"))
            .count(),
        1
    );
}

#[test]
fn of_two_tasks_that_fail_only_together_the_second_goes_back_and_the_swarm_stays_green() {
    let project = with_worker(&format!("[ $FLOW_ROUND = 1 ] || touch peace; {WRITE}"));
    let check = "check: '[ ! -e a ] || [ ! -e b ] || [ -e peace ] || { echo they clash; exit 1; }'";
    let run = project.run(
        &swarm(&format!(
            "workers: [{{count: 2}}], {check}, queue: {{{}}}",
            tasks("a b")
        )),
        0,
    );
    assert_eq!(project.files(&run["branch"]), ["a", "b", "peace"]);
    assert_has(
        project.note("prompt.a.2") + &project.note("prompt.b.2"),
        "they clash",
    );
    for commit in project
        .git(&[
            "rev-list",
            "--first-parent",
            run["branch"].as_str().unwrap(),
        ])
        .lines()
    {
        assert_ne!(project.files(&commit.into()), ["a", "b"]);
    }

    let keys = format!(
        "workers: [{{count: 2}}], {check}, max_rounds: 1, queue: {{{}, max_attempts: 1}}",
        tasks("a b")
    );
    project
        .workflow(&swarm(&keys))
        .flow(&["run"])
        .exits(1)
        .says("merge_failed")
        .says("it passes alone, but not with");
}

#[test]
fn a_red_batch_is_split_until_its_culprit_is_found() {
    // `first` merges alone. The check on `slow` holds the queue while the other four gather behind it.
    let script =
        "case $FLOW_TASK in first) ;; slow) await first-is-in ;; *) await checking ;; esac";
    let project = with_worker(&format!(
        "{script}; [ $FLOW_ROUND = 1 ] || touch peace; {WRITE}"
    ));
    project.program(
        "test-all",
        r#"[ -n "$FLOW_TASK" ] || [ ! -e slow ] || { note checking $(ls); await gathered; }
        [ ! -e slow ] || [ ! -e c ] || [ -e peace ]"#,
    );
    let keys = format!(
        "workers: [{{count: 6}}], check: test-all, queue: {{{}}}",
        tasks("first slow a b c d")
    );
    let running = project
        .cap(6)
        .workflow(&swarm(&keys))
        .spawn(&["run", "--json"]);
    let count = |kind: &str| {
        project
            .flow(&["events"])
            .stdout
            .matches(&format!("{{\"{kind}\":"))
            .count()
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
    assert_eq!(
        project
            .lines("calls")
            .iter()
            .filter(|call| call.ends_with('2'))
            .collect::<Vec<_>>(),
        ["c 2"]
    );
    assert_eq!(run["phases"]["build"]["output"]["merged"], 6);
}

#[test]
fn a_starting_commit_that_fails_the_check_is_told_before_any_call() {
    let project = with_worker("touch mended; echo done");
    let keys = format!(
        "check: 'test -e mended || {{ echo no such thing; exit 1; }}', queue: {{{}}}",
        tasks("a b")
    );
    let said = project
        .workflow(&swarm(&keys))
        .flow(&["run"])
        .exits(0)
        .stderr;
    assert!(
        said.find("already fails on the starting commit").unwrap() < said.find("takes it").unwrap()
    );
    assert_has(project.note("prompt.a.1"), "already fails on this commit");
    assert!(!project.note("prompt.b.1").contains("already fails"));
    assert_eq!(task(&project.view(), "b")["outcome"], "no_changes");

    let run = project.run(
        &swarm(&format!("check: [no-such-tool], queue: {{{}}}", tasks("a"))),
        1,
    );
    assert_eq!(run["calls"], 0);
}

#[test]
fn a_merge_that_fails_names_the_ref_with_the_work_and_a_resume_finishes_it() {
    let project = with_worker(&format!("{WRITE}; touch $NOTES/broken"));
    let git = std::fs::read_link(project.root.join("bin/git")).unwrap();
    std::fs::remove_file(project.root.join("bin/git")).unwrap();
    let refuses = r#"case "$*" in *update-ref*batch-*) [ ! -e "$NOTES/broken" ] || { echo no room for refs >&2; exit 1; } ;; esac"#;
    project.program("git", &format!("{refuses}\nexec {} \"$@\"", git.display()));
    let run = project.run(&swarm(&format!("queue: {{{}}}", tasks("a"))), 1);
    let kept = run["reason"]
        .as_str()
        .unwrap()
        .rsplit_once("the approved work is at ")
        .unwrap()
        .1;
    assert_eq!(project.show(&kept.into(), "a"), "a");

    std::fs::remove_file(project.notes.join("broken")).unwrap();
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(
        (project.files(&run["branch"]), &run["calls"]),
        (vec!["a".to_owned()], &json!(1))
    );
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
    let keys = format!(
        "workers: [{{max_resumes: 2}}], queue: {{{}, max_attempts: 1}}",
        tasks("long endless stuck")
    );
    let run = project.run(&swarm(&keys), 1);
    assert_eq!(
        (
            project.files(&run["branch"]).len(),
            &*project.show(&run["branch"], "long")
        ),
        (1, "more\nmore\nmore")
    );
    assert_eq!(
        [
            &task(&run, "endless")["outcome"],
            &task(&run, "stuck")["outcome"]
        ],
        ["stuck", "stuck"]
    );
    assert_has(&task(&run, "stuck")["error"], "There is no database.");
    assert_eq!(run["calls"], 7);
}

#[test]
fn roles_own_reviews_and_max_tasks_belong_to_each_kind_of_worker() {
    let project = with_worker(WRITE);
    project.agent(
        "judge",
        &format!("note reviews $FLOW_TASK $FLOW_MODEL; {APPROVE}"),
    );
    let workers = "workers: [{agent: 'bot:ui', roles: ui, max_tasks: 1, review: {candidates: 'judge:own'}}, {agent: 'bot:any'}]";
    let queue = "queue: {tasks: [{id: a, summary: x, role: nobodys}, {id: b, summary: x, role_hint: ui}, {id: c, summary: x, role: ui}]}";
    let workflow = swarm(&format!(
        "{workers}, {queue}, review: {{candidates: 'judge:phase'}}"
    ));
    project
        .workflow(&workflow)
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
    let project = with_worker(WRITE);
    project.run(
        &swarm(&format!(
            "workers: [{{wait_between: 0.5}}], queue: {{{}}}",
            tasks("a b")
        )),
        0,
    );
    let calls = project.flow(&["logs", "--json"]).json();
    let time = |call: usize, key: &str| {
        calls[call][key]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(
        time(1, "started_at")
            .duration_since(time(0, "ended_at"))
            .as_millis()
            >= 500
    );
}

#[test]
fn a_worker_that_cannot_log_in_retires_and_costs_no_task_an_attempt() {
    let project = with_worker(WRITE);
    project.program("claude", "echo 'Invalid API key' >&2; exit 1");
    let queue = format!("queue: {{{}, max_attempts: 1}}", tasks("a b c"));
    let run = project.run(
        &swarm(&format!(
            "workers: [{{agent: claude}}, {{agent: bot}}], {queue}"
        )),
        0,
    );
    assert_eq!(
        (project.files(&run["branch"]).len(), &run["calls"]),
        (3, &json!(4))
    );

    let run = project.run(&swarm(&format!("workers: [{{agent: claude}}], {queue}")), 1);
    assert_eq!(
        task_statuses(&run["phases"]["build"]),
        "a=pending b=pending c=pending"
    );
    assert_has(&run["reason"], "no worker can go on: claude: auth");
}

#[test]
fn rejected_or_unjudged_work_never_merges_and_unjudged_work_is_not_done_again() {
    let project = with_worker(WRITE);
    project.agent(
        "judge",
        &format!("[ $FLOW_TASK != no ] || {{ echo VERDICT: NEEDS_CHANGES; exit; }}; [ -e $NOTES/back ]&& {APPROVE}"),
    );
    let run = project.run(
        &swarm(&format!(
            "review: {{candidates: judge}}, max_rounds: 2, queue: {{{}}}",
            tasks("no silent")
        )),
        1,
    );
    assert_eq!(
        [
            &task(&run, "no")["outcome"],
            &task(&run, "silent")["outcome"],
            &run["branch"]
        ],
        [&json!("rejected"), &json!("error"), &Value::Null]
    );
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
    let project = with_worker(WRITE);
    project.agent(
        "judge",
        &format!("[ $FLOW_TASK = a ] && echo VERDICT: NEEDS_CHANGES || {APPROVE}"),
    );
    let keys =
        "workers: [{count: 2}], review: {candidates: judge}, max_rounds: 1, on_exhausted: ask";
    project.run(&swarm(&format!("{keys}, queue: {{{}}}", tasks("a b c"))), 3);
    project.flow(&["tasks"]).says("2 complete, 1 current");
    project
        .flow(&["answer", "build/task[a]", "yes"])
        .exits(0)
        .says("without the review's approval (`on_exhausted`): a");
    assert_eq!(project.lines("calls").len(), 3);
}

fn with_planner(script: &str) -> Project {
    let project = with_worker(&format!(
        "[ $FLOW_TASK != hard ] || echo \"$prompt\" | grep -q hint || exit 1; {WRITE}"
    ));
    let count = r#"note plans $FLOW_ROLE $(ls); n=$(wc -l <"$NOTES/plans"); printf %s "$prompt" >"$NOTES/plan.$((n))""#;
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
    let run = project.run(
        &swarm("planner: {agent: brain, prompt: Build a shed.}, queue: {max_attempts: 1}"),
        0,
    );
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
    ["Build a shed.", "merged: done", "hard: y\n  - error: "]
        .iter()
        .for_each(|words| assert_has(project.note("plan.2"), words));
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
    let run = project.run(&swarm("planner: {agent: brain, prompt: x}"), 1);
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
    let keys = format!(
        "planner: {{agent: brain, prompt: x, max_pending: 2, max_calls: 2}}, queue: {{{}}}",
        tasks("a b")
    );
    project.run(&swarm(&keys), 0);
    assert_eq!(
        project.lines("plans"),
        ["planner README a b", "planner README a b t1"]
    );
    assert_eq!(project.lines("calls").len(), 4);
}

#[test]
fn a_worker_that_can_plan_is_called_until_it_adds_and_changes_nothing() {
    let project = with_worker(&format!(
        r#"if [ -n "$FLOW_TASK" ]; then note saw $(ls); {WRITE}; echo '{{"tasks": [{{"id": "b", "summary": "y"}}, 7]}}'
        elif [ ! -e notes ]; then touch notes; echo '{{"status": "done", "tasks": [{{"id": "a", "summary": "x"}}]}}'
        else echo Nothing is left.; fi"#
    ));
    let ran = project
        .workflow(&swarm("workers: [{can_plan: true}]"))
        .flow(&["run", "--json"])
        .exits(0);
    let run = ran.says("skipping a task that a proposed: tasks[1]").json();
    assert_eq!(project.lines("calls"), [" 1", "a 1", "b 1", " 1"]);
    assert_eq!(project.lines("saw")[0], "README notes");
    assert_eq!(project.files(&run["branch"]), ["a", "b", "notes"]);

    let run = project.run(&swarm(&format!("queue: {{{}}}", tasks("c"))), 0);
    assert_eq!(task_statuses(&run["phases"]["build"]), "c=complete");
}

#[test]
fn tasks_are_added_and_requeued_during_a_run_and_after_it_fails() {
    let project = with_worker(&format!(
        "[ $FLOW_TASK != slow ] || await go; [ $FLOW_TASK != bad ] || [ -e $NOTES/ok ] || exit 1; {WRITE}"
    ));
    let keys = format!(
        "workers: [{{count: 2}}], queue: {{{}, max_attempts: 1}}",
        tasks("slow bad")
    );
    let running = project.workflow(&swarm(&keys)).spawn(&["run"]);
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
    assert_eq!(
        project
            .flow(&["tasks", "add", "Late", "--json"])
            .exits(0)
            .json()[0]["id"],
        "added-2"
    );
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
        "echo \"$prompt\" | grep -q '^Fail' && exit 1; {WRITE}"
    ));
    project.run(&swarm("queue: {tasks: [One, Fail]}"), 1);
    project.workflow(&swarm("workers: [{count: 2}], queue: {tasks: [Zero, One]}"));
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
    assert_eq!(
        (
            project.files(&run["branch"]).len(),
            project.lines("calls").len()
        ),
        (2, 6)
    );
}

#[test]
fn a_budget_stops_a_swarm_and_a_resume_repeats_nothing() {
    let project = with_worker(WRITE);
    project.workflow(&swarm(&format!("queue: {{{}}}", tasks("a b c"))));
    project
        .flow(&["run", "--budget-calls", "2"])
        .exits(4)
        .says("needs at least 3 agent calls");
    project.flow(&["diff"]).says("+a");
    let run = project
        .flow(&["resume", "--budget-calls", "3", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        (
            project.files(&run["branch"]).len(),
            project.lines("calls").len()
        ),
        (3, 3)
    );
}

#[test]
fn a_swarm_is_refused_where_there_are_no_commits() {
    let project = Project::without_git();
    project
        .agent("bot", WRITE)
        .workflow(&swarm("queue: {tasks: [x]}"));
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
            r#"{WRITE}; [ $FLOW_TASK != x ] || echo '{{"tasks": [{{"id": "y", "summary": "Proposed"}}]}}'"#
        ),
    );
    let running = project
        .workflow(&swarm(
            "planner: {agent: brain, prompt: x}, workers: [{can_plan: true, max_tasks: 4}]",
        ))
        .spawn(&["run", "--json"]);
    project.await_lines("plans", 1);
    project
        .flow(&["tasks", "add", "Mine", "--id", "x"])
        .exits(0);
    project.sign("added");
    assert_eq!(
        project.files(&running.finish().exits(0).json()["branch"]),
        ["x", "x-1", "y", "y-1"]
    );
    assert_eq!(
        project.flow(&["tasks", "--json"]).json()[2]["depends_on"],
        json!(["x-1"])
    );
}

#[test]
fn calls_with_no_task_that_keep_failing_fail_the_swarm() {
    let project = with_worker(&format!("[ -n \"$FLOW_TASK\" ] || exit 1; {WRITE}"));
    let run = project.run(
        &swarm(&format!(
            "workers: [{{can_plan: true}}], queue: {{{}}}",
            tasks("a")
        )),
        1,
    );
    assert_has(&run["reason"], "called with no task kept failing");
    assert_eq!(project.lines("calls"), ["a 1", " 1", " 1"]);
}

#[test]
fn a_check_that_passes_only_for_its_task_lets_nothing_merge() {
    let keys = format!(
        "check: '[ -n \"$FLOW_TASK\" ] || [ ! -e a ]', queue: {{{}, max_attempts: 1}}",
        tasks("a")
    );
    assert!(with_worker(WRITE).run(&swarm(&keys), 1)["branch"].is_null());
}
