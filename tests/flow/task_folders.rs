//! `queue.dir`, task files, and `flow tasks`.

use serde_json::json;

use crate::helpers::find_by;
use crate::support::*;

const WORKFLOW: &str = r#"
phases:
  build:
    workers:
      - agent: bot
    queue:
      dir: tasks
      max_attempts: 1
"#;

/// A project whose worker finishes every task, except that `slow` waits for the sign `go`,
/// `late-bad` fails after that sign, and `bad` fails until the sign `ok`.
fn with_folder_swarm() -> Project {
    let project = Project::new();
    let script = r#"note calls "$FLOW_TASK"
        case $FLOW_TASK in
          slow) await go ;;
          late-bad) await go; exit 1 ;;
          bad) [ -e $NOTES/ok ] || exit 1 ;;
        esac
        echo done >"$FLOW_TASK"; echo done"#;
    project.agent("bot", script).workflow(WORKFLOW);
    project
}

#[test]
fn every_format_and_spelling_is_read_and_only_the_files_move() {
    let project = with_folder_swarm();
    project.write(
        "tasks/pending/001.json",
        r#"// A comment
        {"summary": "J // no comment", /* é */ "priority": "P3", "target_files": ["a"], "dependencies": []}"#,
    );
    project.write(
        "tasks/pending/y.yml",
        "description: |\n  Y\n  more\npriority: '2'\ndependsOn: 001\nrole_hint: ui\n",
    );
    project.write(
        "tasks/pending/m.md",
        "\u{feff}---\r\nid: mark\r\npriority: 1\r\nacceptance: It works\r\n---\r\n# M\r\n\r\nBody\r\n",
    );
    project.write(
        "tasks/pending/e.edn",
        r#"{:summary "E", :difficulty :hard :targets ["app"] :files #{"b"} :depends-on [:y]} ; end"#,
    );
    project
        .write("tasks/pending/plain.md", "Just text")
        .write("tasks/pending/.gitkeep", "")
        .commit();

    let listed = project.flow(&["tasks", "--json"]).exits(0).json();
    let task = |id: &str| find_by(&listed, "id", id);
    assert_eq!(task("001")["priority"], 3);
    assert_eq!(task("001")["files"], json!(["a"]));
    assert_eq!(task("y")["summary"], "Y");
    assert_eq!(task("y")["depends_on"], json!(["001"]));
    assert_eq!(task("y")["role"], "ui");
    assert_eq!(task("mark")["summary"], "M");
    assert_eq!(task("mark")["acceptance"], json!(["It works"]));
    assert_eq!(task("e")["difficulty"], "hard");
    assert_eq!(task("e")["files"], json!(["b", "app"]));

    project.flow(&["run"]).exits(0).omits("uncommitted");
    assert_eq!(project.lines("calls"), ["mark", "001", "y", "e", "plain"]);
    assert_eq!(
        project.trays(),
        "pending: .gitkeep; complete: 001.json e.edn m.md plain.md y.yml"
    );
    for line in project.git(&["status", "--porcelain"]).lines() {
        assert!(line.contains(" tasks/"), "{line}");
    }
}

#[test]
fn a_malformed_file_or_a_cycle_is_reported_with_its_place_and_the_rest_go_on() {
    let project = with_folder_swarm();
    for (file, text) in [
        ("good.yaml", "summary: Fine"),
        ("twin.yaml", "id: good\nsummary: Again"),
        ("cut.json", "{\"summary\": \"x\",\n \"files\": [1, "),
        ("type.md", "---\nsummary: x\npriority: [1]\n---\n"),
        ("open.edn", "{:summary\n \"x"),
        ("empty.yaml", ""),
        ("notes.txt", "x"),
        ("one.yaml", "summary: x\ndepends_on: two"),
        ("two.yaml", "summary: x\ndepends_on: one"),
        ("lost.yaml", "summary: x\ndepends_on: nothing"),
    ] {
        project.write(&format!("tasks/pending/{file}"), text);
    }
    project.write(
        "tasks/pending/deep.edn",
        "[".repeat(400_000) + &"]".repeat(400_000),
    );
    let summary = project.flow(&["run"]).exits(0).stdout;
    for words in [
        "tasks/pending/cut.json:2:",
        "tasks/pending/type.md:3:1: `priority` cannot be [1]",
        "tasks/pending/open.edn:2:",
        "tasks/pending/empty.yaml:1:1: the task has no `summary`",
        "tasks/pending/notes.txt: a task file's name ends in",
        "deep.edn:1:1: it is nested more than",
        "twin.yaml: another task has the id `good`",
        "Task one is blocked: `depends_on` goes round in a cycle through one, two",
        "Task lost is blocked: it depends on `nothing`, which is no task or group",
    ] {
        assert_has(&summary, words);
    }
    assert_eq!(project.lines("calls"), ["good"]);
    assert!(
        project.trays().ends_with("type.md; complete: good.yaml"),
        "{}",
        project.trays()
    );
    project.flow(&["tasks"]).exits(0).says("cut.json");

    std::fs::remove_file(project.dir.join("tasks/pending/twin.yaml")).unwrap();
    project
        .flow(&["run"])
        .exits(1)
        .says("none of its tasks could be started");
}

#[test]
fn a_folder_serves_one_run_which_follows_its_changes() {
    let project = with_folder_swarm();
    project
        .write("tasks/pending/slow.md", "---\npriority: 1\n---\nx")
        .write("tasks/pending/dropped.md", "x");
    let running = project
        .write("tasks/pending/late.json", "{\"summ")
        .spawn(&["run"]);
    project.await_lines("calls", 1);
    assert_eq!(
        project.trays(),
        "pending: dropped.md late.json; current: slow.md"
    );
    for second in [&["run"][..], &["run", "--detach"]] {
        project
            .flow(second)
            .exits(2)
            .says("the task folder tasks is in use by another run");
    }
    std::fs::remove_file(project.dir.join("tasks/pending/dropped.md")).unwrap();
    project.write("tasks/pending/late.json", r#"{"summary": "Whole now"}"#);
    project
        .flow(&["tasks", "add", "By command"])
        .exits(0)
        .says("will take it up");
    project.sign("go");
    running.finish().exits(0).omits("Skipped");
    assert_eq!(project.trays(), "complete: added-1.yaml late.json slow.md");
    let runs = project.flow(&["list", "--json"]).json();
    assert_eq!(runs.as_array().unwrap().len(), 1);
}

#[test]
fn idle_workers_wait_for_new_tasks() {
    let project = with_folder_swarm();
    let workflow = r#"
phases:
  build:
    workers:
      - agent: bot
        max_tasks: 1
    queue:
      dir: tasks
      wait: 1h
      max_attempts: 1
"#;
    project.workflow(workflow);
    let running = project.spawn(&["run"]);
    wait_until("the swarm to be idle", || {
        project.flow(&["events"]).stdout.contains("start_checked")
    });
    project.write("tasks/pending/new.md", "x");
    running.finish().exits(0);
    assert_eq!(project.trays(), "complete: new.md");
}

#[test]
fn a_run_with_no_task_folder_is_refused() {
    let project = with_folder_swarm();
    project
        .flow(&["run"])
        .exits(2)
        .says("there is no folder tasks/pending");
}

#[test]
fn a_task_id_that_is_a_path_is_refused() {
    let project = with_folder_swarm();
    project
        .flow(&["tasks", "add", "x", "--id", "../out"])
        .exits(2)
        .says("`id` cannot be");
}

#[test]
fn tasks_are_added_and_requeued_between_runs_and_may_depend_on_earlier_ones() {
    let project = with_folder_swarm();
    project
        .flow(&[
            "tasks",
            "add",
            "It's: $(odd)",
            "--id",
            "first",
            "--priority",
            "P1",
            "--acceptance",
            "a, b",
        ])
        .exits(0);
    project.flow(&["tasks", "add", "x", "--id", "bad"]).exits(0);
    let tasks = project.flow(&["tasks", "--json"]).json();
    assert_eq!(tasks[1]["summary"], "It's: $(odd)");
    project.flow(&["run"]).exits(1);
    assert_eq!(project.trays(), "complete: first.yaml; failed: bad.yaml");

    project.sign("ok");
    project
        .flow(&["tasks", "add", "Next", "--depends-on", "first,bad"])
        .exits(0)
        .says("added-1 cannot start");
    project.flow(&["tasks", "requeue", "bad"]).exits(0);
    project
        .write("tasks/pending/first.yaml", "The same name as before")
        .flow(&["run"])
        .exits(0);
    assert_eq!(
        project.trays(),
        "complete: added-1.yaml bad.yaml first.1.yaml first.yaml"
    );
    assert_eq!(project.lines("calls").last().unwrap(), "added-1");
}

#[test]
fn a_swarm_that_starts_over_takes_back_the_files_of_its_abandoned_work() {
    let project = with_folder_swarm();
    project
        .write("tasks/pending/a.md", "x")
        .write("tasks/pending/bad.md", "x");
    let workflow = r#"
phases:
  build:
    workers:
      - agent: bot
    retries: 1
    queue:
      dir: tasks
      max_attempts: 1
"#;
    let run = project.run(workflow, 1);
    assert_eq!(project.lines("calls").join(" "), "a bad a bad");
    assert_eq!(project.files(&run["branch"]), ["a"]);
}

#[test]
fn the_task_schema_agrees_with_the_reader() {
    let project = with_folder_swarm();
    let schema = project.flow(&["schema", "task"]).exits(0);
    let validator = jsonschema::draft7::new(&schema.json()).unwrap();
    for (task, is_valid) in [
        (json!("Text"), true),
        (
            json!({
                "description": "x",
                "id": 7,
                "priority": "P1",
                "targets": "a",
                "role": null,
                "more": {},
            }),
            true,
        ),
        (json!({ "id": "a" }), false),
        (json!({ "summary": "x", "priority": "soon" }), false),
        (json!({ "summary": "x", "id": "a/b" }), false),
        (json!({ "summary": "x", "dependsOn": [{}] }), false),
    ] {
        let said = project
            .write("tasks/pending/t.json", task.to_string())
            .flow(&["tasks", "--json"])
            .json();
        assert_eq!(validator.is_valid(&task), is_valid, "{task}");
        assert_eq!(said[0].is_object(), is_valid, "{task}");
    }
}

/// Runs two tasks, and calls `disturb` once the first is complete and the second is under way.
/// Checks that the first is not repeated, and that the second still fails the run.
fn run_disturbed(disturb: impl Fn(&Project)) -> Project {
    let project = with_folder_swarm();
    project
        .write("tasks/pending/a.md", "x")
        .write("tasks/pending/late-bad.md", "x")
        .commit();
    let running = project
        .workflow(&WORKFLOW.replace("max_attempts: 1", "max_attempts: 2"))
        .spawn(&["run"]);
    project.await_lines("calls", 2);
    disturb(&project);
    project.sign("go");
    running.finish().exits(1);
    assert_eq!(project.lines("calls"), ["a", "late-bad", "late-bad"]);
    project
}

#[test]
fn restoring_the_task_folder_with_git_during_a_run_repeats_no_task_and_hides_no_failure() {
    let project = run_disturbed(|project| {
        project.git(&["checkout", "tasks"]);
    });
    assert!(
        project
            .trays()
            .ends_with("complete: a.md; failed: late-bad.md")
    );
}

#[test]
fn deleting_a_current_task_file_during_a_run_repeats_no_task_and_hides_no_failure() {
    run_disturbed(|project| {
        std::fs::remove_file(project.dir.join("tasks/current/late-bad.md")).unwrap();
    });
}

#[test]
fn a_mocked_run_leaves_the_folder_alone() {
    let project = with_folder_swarm();
    let mock = r#"
replies:
  - task: a
    files:
      made-up: x
"#;
    project
        .write("tasks/pending/a.md", "x")
        .write("mock.yaml", mock);
    let run = project
        .flow(&["run", "--mock", "mock.yaml", "--json"])
        .exits(0)
        .json();
    assert_eq!(run["calls"], 1);
    assert_eq!(project.trays(), "pending: a.md");
}

#[test]
fn a_dry_run_lists_the_pending_tasks_of_the_folder() {
    let project = with_folder_swarm();
    project.write("tasks/pending/a.md", "x");
    project
        .flow(&["run", "--dry-run"])
        .exits(0)
        .says("pending: a: x");
}

#[test]
fn a_misspelt_field_of_a_task_is_pointed_out() {
    let project = with_folder_swarm();
    let task = r#"
summary: x
priorty: 1
"#;
    project.write("tasks/pending/b.yaml", task);
    project
        .flow(&["run"])
        .exits(0)
        .says("did you mean `priority`?");
}

#[test]
fn a_dependency_on_a_task_whose_work_never_landed_is_pointed_out_until_it_lands() {
    let project = with_folder_swarm();
    let first = project
        .write("tasks/pending/a.md", "x")
        .flow(&["run", "--json"])
        .exits(0)
        .json();
    let task = r#"
summary: x
depends_on: a
"#;
    project.write("tasks/pending/b.yaml", task);
    project
        .flow(&["run"])
        .exits(0)
        .says("tasks depend on a, whose work from run");
    project.git(&["merge", "-q", first["branch"].as_str().unwrap()]);
    let task = r#"
summary: x
depends_on: a
"#;
    project
        .write("tasks/pending/c.yaml", task)
        .flow(&["run"])
        .exits(0)
        .omits("tasks depend on");
}

#[test]
fn a_task_that_is_marked_done_is_not_run_and_lets_others_start() {
    let project = with_folder_swarm();
    let file = |status: &str, rest: &str| format!("---\nstatus: {status}\n{rest}---\n# Work\n");
    project.write("tasks/pending/old.md", file("Done", ""));
    project.write(
        "tasks/pending/new.md",
        file("To Do", "dependencies: [old]\n"),
    );
    let run = project.flow(&["run", "--json"]).exits(0).json();
    assert_eq!(project.lines("calls"), ["new"]);
    let build = &run["phases"]["build"];
    assert_eq!(task_statuses(build), "old=complete new=complete");
    assert_eq!(build["output"]["merged"], 1);
    let listed = project.flow(&["tasks", "--json"]).exits(0).json();
    assert_eq!(find_by(&listed, "id", "old")["status"], "complete");
}

#[test]
fn a_listed_task_that_is_marked_done_is_not_run() {
    let project = with_folder_swarm();
    let tasks = "[{ id: a, title: A, status: closed }, { id: b, title: B, depends_on: a }]";
    project.run(
        &WORKFLOW.replace("dir: tasks", &format!("tasks: {tasks}")),
        0,
    );
    assert_eq!(project.lines("calls"), ["b"]);
}

#[test]
fn a_file_may_hold_a_list_of_tasks_in_the_forms_that_other_tools_write() {
    let done = r#"{"id": 1, "title": "One", "status": "done"}"#;
    let third = r#"{"id": 3, "title": "Three", "dependencies": [1, 2]}"#;
    let second = r#"{"id": 2, "title": "Two"}"#;
    let list = format!("[{done}, {third}, {second}]");
    let links = r#"[{"issue_id": "3", "depends_on_id": "2", "type": "blocks"}, {"depends_on_id": "epic", "type": "parent-child"}]"#;
    let linked = third.replace("[1, 2]", links);
    for (name, text) in [
        ("all.yaml", list.clone()),
        (
            "all.json",
            format!(r#"{{"description": "A plan", "tasks": {list}}}"#),
        ),
        ("all.json", format!(r#"{{"master": {{"tasks": {list}}}}}"#)),
        ("all.jsonl", format!("{done}\r\n{linked}\r\n{second}\r\n")),
    ] {
        let project = with_folder_swarm();
        let path = format!("tasks/pending/{name}");
        project.write(&path, &text);
        project.flow(&["run"]).exits(0);
        assert_eq!(project.lines("calls"), ["2", "3"], "{text}");
        assert_eq!(project.read(&path), text);
        assert_has(project.read("tasks/complete/all-2.yaml"), "Two");
    }
}

#[test]
fn a_later_run_does_only_the_unfinished_tasks_of_a_list() {
    let project = with_folder_swarm();
    let list = "- { id: good, title: Good }\n- { id: bad, title: Bad }\n";
    project.write("tasks/pending/all.yaml", list);
    project.flow(&["run"]).exits(1);
    project.sign("ok");
    project
        .flow(&["tasks", "requeue", "--dir", "tasks"])
        .exits(0);
    project.write("tasks/pending/all.yaml", format!("{list}- One more\n"));
    project.flow(&["run"]).exits(0);
    assert_eq!(project.lines("calls"), ["good", "bad", "bad", "all-3"]);
}

#[test]
fn a_mistake_in_a_list_of_tasks_is_reported_with_its_place() {
    let project = with_folder_swarm();
    project.write(
        "tasks/pending/all.yaml",
        "- Fine\n- title: T\n  priority: soon\n",
    );
    project.flow(&["run"]).exits(1).says("all.yaml:3:");
    assert!(project.lines("calls").is_empty());
}
