//! Looking at runs: `status`, `view`, `list`, `logs`, `events` and `diff`.

use serde_json::{Value, json};

use crate::gated::{gated, start_gated};
use crate::helpers::{flow_in, json_lines, run_id};
use crate::support::*;

#[test]
fn every_view_works_during_a_run_and_following_ends_with_it() {
    let project = gated();
    let running = start_gated(&project);
    let run = project.view();
    assert_eq!(statuses(&run), "first=succeeded slow=running last=pending");
    assert_eq!(run["pid"], json!(running.pid()));
    let runs = project.flow(&["status", "--json"]).json();
    assert_eq!(runs[0]["id"], run["id"]);
    project.flow(&["status"]).says("call 2  slow  bot");
    project
        .flow(&["diff"])
        .exits(0)
        .says("b/first")
        .omits("b/slow");

    let logs = project.spawn(&["logs", "-f"]);
    let events = project.spawn(&["events", "-f"]);
    wait_until("the log to be followed", || {
        logs.stdout().contains("halfway")
    });
    project.sign("go");
    running.finish().exits(0);
    logs.finish().exits(0).says("call 3: last");
    let events = json_lines(&events.finish().exits(0).stdout);
    for (event, seq) in events.iter().zip(1..) {
        assert_eq!(event["seq"], seq);
    }
    assert_eq!(events.last().unwrap()["type"], "run_ended");
    assert_eq!(project.flow(&["status", "--json"]).json(), json!([]));
}

#[test]
fn the_run_object_has_the_promised_fields() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: touch a
"#;
    let run = project.run(workflow, 0);
    let keys = |object: &Value| {
        object
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        keys(&run),
        "id workflow status reason pid started_at ended_at base branch commit pr_url \
         calls cost_usd unpriced_calls caveats notes follow_ups outputs phases"
    );
    assert_eq!(
        keys(&run["phases"]["a"]),
        "status output error exit_code stderr commit changed rounds review caveats cost_usd \
         items started_at ended_at"
    );
    assert_eq!(project.view(), run);
}

#[test]
fn view_logs_and_diff_explain_a_failure() {
    let project = Project::new();
    let transcripts = format!("{ROOT}/tests/transcripts");
    project.program(
        "claude",
        &format!("echo made > made.txt; cat {transcripts}/claude/tool-call.stdout"),
    );
    project.program(
        "codex",
        &format!("echo half > half; cat {transcripts}/codex/http-401.stdout; exit 1"),
    );
    let workflow = r#"
phases:
  good:
    agent: claude:opus
    prompt: x
    description: Makes a file
  bad:
    needs: good
    agent: codex
    prompt: x
"#;
    project.run(workflow, 1);
    project
        .flow(&["view"])
        .exits(0)
        .says("claude:opus")
        .says("$0.0016")
        .says("200 in, 40 out")
        .says("auth: ")
        .says("Makes a file");
    project
        .flow(&["logs", "--phase", "good"])
        .says("> Bash echo made > made.txt\nWrote made.txt.")
        .omits("session_id")
        .omits("codex");
    let raw = project.flow(&["logs", "--phase", "good", "--raw"]).stdout;
    assert_eq!(
        raw,
        std::fs::read_to_string(format!("{transcripts}/claude/tool-call.stdout")).unwrap()
    );
    project.flow(&["diff"]).says("+made").omits("+half");
    project
        .flow(&["diff", "--phase", "bad"])
        .says("+half")
        .omits("+made");
    project
        .flow(&["logs", "--phase", "goood"])
        .exits(2)
        .says("did you mean `good`?");
}

#[test]
fn escapes_are_shown_as_text_and_huge_logs_stay_small() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
  b:
    needs: a
    run: 'printf "\033]0;title\007" >&2; false'
"#;
    project
        .agent(
            "bot",
            r"yes noise | head -c 40000000 >&2; printf 'a\033[2Jb\n'; touch f",
        )
        .workflow(workflow);
    for command in ["run", "view", "logs", "list", "events"] {
        let shown = project.flow(&[command]).all();
        assert!(!shown.contains(['\x1b', '\x07']), "{command}");
        assert!(shown.len() < 2 << 20, "{command}");
    }
    project
        .flow(&["logs"])
        .says(r"\u{1b}]0;title")
        .says("bytes left out");
    assert!(
        !project
            .git(&["log", "--all", "--format=%B"])
            .contains('\x1b')
    );
}

/// Makes so many trivial runs, and gives their ids, oldest first.
fn finished_runs(project: &Project, count: usize) -> Vec<String> {
    let workflow = r#"
phases:
  a:
    run: 'true'
"#;
    (0..count)
        .map(|_| run_id(&project.run(workflow, 0)))
        .collect()
}

#[test]
fn view_says_when_there_are_no_runs() {
    let project = Project::new();
    project.flow(&["view"]).exits(2).says("no runs");
}

#[test]
fn runs_are_found_by_prefix_and_a_wrong_id_lists_the_near_ones() {
    let project = Project::new();
    let ids = finished_runs(&project, 2);
    let viewed = project.flow(&["view", &ids[0][..6], "--json"]).json();
    assert_eq!(viewed["id"], ids[0]);
    assert_eq!(project.view()["id"], ids[1]);
    project
        .flow(&["view", &format!("{}0", &ids[0][..7])])
        .exits(2)
        .says(&format!("the nearest are {}", ids[0]));
    project
        .flow(&["view", ""])
        .exits(2)
        .says("more than one")
        .says(&ids[0])
        .says(&ids[1]);
}

#[test]
fn another_projects_runs_are_listed_only_with_all() {
    let project = Project::new();
    let ids = finished_runs(&project, 2);
    let list_elsewhere = |args: &[&str]| flow_in(&project, &project.notes, args).json();
    assert_eq!(list_elsewhere(&["list", "--json"]), json!([]));
    assert_eq!(
        list_elsewhere(&["list", "--all", "--json"])[1]["id"],
        ids[0]
    );
}

#[test]
fn a_damaged_run_is_reported_and_hides_no_others() {
    let project = Project::new();
    let ids = finished_runs(&project, 3);
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal
        .execute(
            "UPDATE events SET event = x'00ff' WHERE run = ? AND seq = 3",
            [&ids[0]],
        )
        .unwrap();
    journal
        .execute("UPDATE runs SET summary = '{' WHERE id = ?", [&ids[1]])
        .unwrap();
    for command in ["view", "resume", "logs"] {
        project
            .flow(&[command, &ids[0]])
            .exits(1)
            .says("damaged: event 3")
            .says("refs/flow/");
    }
    project
        .flow(&["list"])
        .exits(0)
        .says("damaged")
        .says(&ids[0])
        .says(&ids[2]);
    project.flow(&["view", &ids[2]]).exits(0);
    project.flow(&["cleanup", &ids[0], "--force"]).exits(0);
    project.flow(&["list"]).omits(&ids[0]);
}

/// A workflow whose budget stops it after two of its three items.
const STOPPED_HALFWAY: &str = r#"
budget:
  calls: 2
phases:
  fan:
    for_each: [one, two, three]
    max_parallel: 1
    agent: bot
    prompt: '{{item}}'
"#;

fn stopped_halfway(workflow: &str) -> Project {
    let project = Project::new();
    project
        .agent("bot", r#"touch "$prompt"; echo done"#)
        .run(workflow, 4);
    project
}

/// The files that `flow diff` lists with these flags.
#[track_caller]
fn changed(project: &Project, flags: &[&str]) -> Value {
    project
        .flow(&[&["diff", "--json"], flags].concat())
        .exits(0)
        .json()["changed"]
        .clone()
}

#[test]
fn the_diff_of_a_stopped_run_has_its_finished_items() {
    let project = stopped_halfway(STOPPED_HALFWAY);
    assert_eq!(changed(&project, &[]), json!(["one", "two"]));
    assert_eq!(
        changed(&project, &["--phase", "fan"]),
        json!(["one", "two"])
    );
}

#[test]
fn the_diff_of_a_stopped_run_has_the_finished_phases_of_a_group() {
    let workflow = r#"
budget:
  calls: 1
defaults:
  agent: bot
phases:
  group:
    phases:
      first:
        prompt: one
      second:
        needs: first
        prompt: two
"#;
    assert_eq!(changed(&stopped_halfway(workflow), &[]), json!(["one"]));
}

#[test]
fn items_that_do_not_propagate_are_only_in_their_phases_diff() {
    let project = stopped_halfway(&format!(
        r#"
{STOPPED_HALFWAY}
    propagate: false
"#
    ));
    assert_eq!(changed(&project, &[]), json!([]));
    assert_eq!(
        changed(&project, &["--phase", "fan"]),
        json!(["one", "two"])
    );
}

const EDIT_AND_WAIT: &str = "echo more >>README
        touch new
        note editing
        await go
        note status \"$(git status --short -uno)\"
        echo done";

#[test]
fn the_diff_of_a_phase_at_work_has_its_edits_so_far_and_no_copied_file() {
    let project = Project::new();
    project
        .agent("bot", EDIT_AND_WAIT)
        .write(".env", "TOKEN=private");
    let workflow = r#"
workspace:
  copy: [.env]
phases:
  edit:
    agent: bot
    prompt: x
"#;
    project.workflow(workflow);
    let running = project.spawn(&["run"]);
    project.await_lines("editing", 1);
    project
        .flow(&["diff", "--phase", "edit"])
        .exits(0)
        .says("+more")
        .says("b/new")
        .omits("private");
    assert_eq!(changed(&project, &[]), json!([]));
    project.sign("go");
    running.finish().exits(0);
    assert_eq!(
        project.note("status"),
        " M README\n",
        "nothing was staged under the agent"
    );
}

#[test]
fn the_diff_of_a_task_at_work_has_its_edits_so_far() {
    let project = Project::new();
    let workflow = r#"
phases:
  build:
    workers:
      - agent: bot
    queue:
      tasks:
        - id: door
          summary: Hang the door
"#;
    let running = project
        .agent("bot", EDIT_AND_WAIT)
        .workflow(workflow)
        .spawn(&["run"]);
    project.await_lines("editing", 1);
    assert_eq!(
        changed(&project, &["--phase", "build/task[door]"]),
        json!(["README", "new"])
    );
    assert_eq!(
        changed(&project, &["--phase", "build"]),
        json!(["README", "new"])
    );
    project.sign("go");
    running.finish().exits(0);
}

#[test]
fn every_view_names_the_item_of_a_for_each() {
    let project = Project::new();
    project.workflow(
        r#"
phases:
  build:
    for_each: [linux, windows]
    phases:
      compile: { env: { TARGET: "{{item}}" }, run: test $TARGET = linux }
"#,
    );
    project
        .flow(&["run"])
        .exits(1)
        .says("build/each[0]/compile (linux): succeeded")
        .says("  build/each[1]/compile (windows) failed");
    project
        .flow(&["view"])
        .says("  each[1] (windows)")
        .says("(the item is windows)");
    project.flow(&["logs"]).says("each[1]/compile (windows)");
}
