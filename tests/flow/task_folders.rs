//! `queue.dir`, task files, and `flow tasks`.

use serde_json::json;

use crate::support::*;

const WORKFLOW: &str =
    "phases: {build: {workers: [{agent: bot}], queue: {dir: tasks, max_attempts: 1}}}";

fn project() -> Project {
    let project = Project::new();
    let script = r#"note calls "$FLOW_TASK"; case $FLOW_TASK in slow) await go ;; late-bad) await go; exit 1 ;; bad) [ -e $NOTES/ok ] || exit 1 ;; esac
        echo done >"$FLOW_TASK"; echo done"#;
    project.agent("bot", script).workflow(WORKFLOW);
    project
}

#[test]
fn every_format_and_spelling_is_read_and_only_the_files_move() {
    let project = project();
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
    let task = |id: &str| {
        listed
            .as_array()
            .unwrap()
            .iter()
            .find(|task| task["id"] == id)
            .unwrap()
    };
    assert_eq!(
        [&task("001")["priority"], &task("001")["files"]],
        [&json!(3), &json!(["a"])]
    );
    assert_eq!(
        [
            &task("y")["summary"],
            &task("y")["depends_on"],
            &task("y")["role"]
        ],
        [&json!("Y"), &json!(["001"]), &json!("ui")]
    );
    assert_eq!(
        [&task("mark")["summary"], &task("mark")["acceptance"]],
        [&json!("M"), &json!(["It works"])]
    );
    assert_eq!(
        [&task("e")["difficulty"], &task("e")["files"]],
        [&json!("hard"), &json!(["b", "app"])]
    );

    project.flow(&["run"]).exits(0).omits("uncommitted");
    assert_eq!(project.lines("calls"), ["mark", "001", "y", "e", "plain"]);
    assert_eq!(
        project.trays(),
        "pending: .gitkeep; complete: 001.json e.edn m.md plain.md y.yml"
    );
    assert!(
        project
            .git(&["status", "--porcelain"])
            .lines()
            .all(|line| line.contains(" tasks/"))
    );
}

#[test]
fn a_malformed_file_or_a_cycle_is_reported_with_its_place_and_the_rest_go_on() {
    let project = project();
    for (file, text) in [
        ("good.yaml", "summary: Fine"),
        ("twin.yaml", "{id: good, summary: Again}"),
        ("cut.json", "{\"summary\": \"x\",\n \"files\": [1, "),
        ("type.md", "---\nsummary: x\npriority: [1]\n---\n"),
        ("open.edn", "{:summary\n \"x"),
        ("empty.yaml", ""),
        ("notes.txt", "x"),
        ("one.yaml", "{summary: x, depends_on: two}"),
        ("two.yaml", "{summary: x, depends_on: one}"),
        ("lost.yaml", "{summary: x, depends_on: nothing}"),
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
    let project = project();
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
    assert_eq!(
        project
            .flow(&["list", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn idle_workers_wait_for_new_tasks() {
    let project = project();
    project.workflow(
        &WORKFLOW
            .replace("dir: tasks", "dir: tasks, wait: 1h")
            .replace("agent: bot", "agent: bot, max_tasks: 1"),
    );
    let running = project.spawn(&["run"]);
    wait_until("the swarm to be idle", || {
        project.flow(&["events"]).stdout.contains("start_checked")
    });
    project.write("tasks/pending/new.md", "x");
    running.finish().exits(0);
    assert_eq!(project.trays(), "complete: new.md");
}

#[test]
fn tasks_are_added_and_requeued_between_runs_and_may_depend_on_earlier_ones() {
    let project = project();
    project
        .flow(&["run"])
        .exits(2)
        .says("there is no folder tasks/pending");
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
    project
        .flow(&["tasks", "add", "x", "--id", "../out"])
        .exits(2)
        .says("`id` cannot be");
    project.flow(&["tasks", "add", "x", "--id", "bad"]).exits(0);
    assert_eq!(
        project.flow(&["tasks", "--json"]).json()[1]["summary"],
        "It's: $(odd)"
    );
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
    let project = project();
    project
        .write("tasks/pending/a.md", "x")
        .write("tasks/pending/bad.md", "x");
    let run = project.run(&WORKFLOW.replace("queue:", "retries: 1, queue:"), 1);
    assert_eq!(
        (
            project.lines("calls").join(" "),
            project.files(&run["branch"])
        ),
        ("a bad a bad".to_owned(), vec!["a".to_owned()])
    );
}

#[test]
fn the_task_schema_agrees_with_the_reader() {
    let project = project();
    let schema = project.flow(&["schema", "task"]).exits(0);
    let validator = jsonschema::draft7::new(&schema.json()).unwrap();
    for (task, is_valid) in [
        (json!("Text"), true),
        (
            json!({ "description": "x", "id": 7, "priority": "P1", "targets": "a", "role": null, "more": {} }),
            true,
        ),
        (json!({ "id": "a" }), false),
        (json!({ "summary": "x", "priority": "soon" }), false),
        (json!({ "summary": "x", "id": "a/b" }), false),
        (json!({ "summary": "x", "dependsOn": [{}] }), false),
        (json!(["x"]), false),
    ] {
        let said = project
            .write("tasks/pending/t.json", task.to_string())
            .flow(&["tasks", "--json"])
            .json();
        assert_eq!(
            (validator.is_valid(&task), said[0].is_object()),
            (is_valid, is_valid),
            "{task}"
        );
    }
}

#[test]
fn files_that_git_or_an_editor_moves_under_a_run_repeat_no_task_and_hide_no_failure() {
    let disturbed = |disturb: &dyn Fn(&Project)| {
        let project = project();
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
        project.trays()
    };
    assert!(
        disturbed(&|project| drop(project.git(&["checkout", "tasks"])))
            .ends_with("complete: a.md; failed: late-bad.md")
    );
    disturbed(&|project| {
        std::fs::remove_file(project.dir.join("tasks/current/late-bad.md")).unwrap()
    });
}

#[test]
fn a_mocked_run_leaves_the_folder_alone() {
    let project = project();
    project
        .write("tasks/pending/a.md", "x")
        .write("mock.yaml", "replies: [{task: a, files: {made-up: x}}]");
    assert_eq!(
        project
            .flow(&["run", "--mock", "mock.yaml", "--json"])
            .exits(0)
            .json()["calls"],
        1
    );
    assert_eq!(project.trays(), "pending: a.md");
    project
        .flow(&["run", "--dry-run"])
        .exits(0)
        .says("pending: a: x");
}

#[test]
fn a_misspelt_field_and_a_dependency_that_never_landed_are_told() {
    let project = project();
    let first = project
        .write("tasks/pending/a.md", "x")
        .flow(&["run", "--json"])
        .exits(0)
        .json();
    project.write(
        "tasks/pending/b.yaml",
        "{summary: x, depends_on: a, priorty: 1}",
    );
    project
        .flow(&["run"])
        .exits(0)
        .says("did you mean `priority`?")
        .says("tasks depend on a, whose work from run");
    project.git(&["merge", "-q", first["branch"].as_str().unwrap()]);
    project
        .write("tasks/pending/c.yaml", "{summary: x, depends_on: a}")
        .flow(&["run"])
        .exits(0)
        .omits("tasks depend on");
}
