//! State folders that released versions wrote. Each must open and resume for good.

use std::path::Path;

use serde_json::{Value, json};

use crate::helpers::find_by;
use crate::support::*;

/// Where `tests/stored/record` ran.
const RECORDED_ROOT: &str = "/tmp/flow-stored";

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let target = match entry.file_name() {
            name if name == "dot-git" => to.join(".git"),
            name => to.join(name),
        };
        if let Ok(link) = entry.path().read_link() {
            std::os::unix::fs::symlink(link, target).unwrap();
        } else if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            std::fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// A project with the state folder and repository of `tests/stored/<version>`, and with the
/// stand-in for claude that `scene` was recorded with.
fn restore(version: &str, scene: &str) -> Project {
    let project = Project::without_git();
    let stored = Path::new(ROOT).join("tests/stored");
    copy_folder(&stored.join(version).join("state"), &project.state);
    project.git(&["init", "-q", "-b", "unborn"]);
    let bundle = stored.join(version).join("project.bundle");
    project.git(&["fetch", "-q", bundle.to_str().unwrap(), "refs/*:refs/*"]);
    project.git(&["switch", "-q", "main"]);
    let stand_in = stored.join("scenes").join(scene).join("stand-in");
    project.program("claude", &std::fs::read_to_string(stand_in).unwrap());
    replace_recorded_root(&project, &project.state);
    project
}

fn replace_recorded_root(project: &Project, state: &Path) {
    let journal = rusqlite::Connection::open(state.join("journal.db")).unwrap();
    for update in [
        "UPDATE events SET event = replace(event, ?, ?)",
        "UPDATE runs SET project = replace(project, ?, ?)",
    ] {
        journal
            .execute(update, [RECORDED_ROOT, project.root.to_str().unwrap()])
            .unwrap();
    }
}

#[test]
fn version_1_opens_and_resumes_without_repeating_a_call() {
    let project = restore("v1", "phases");
    let runs = project.flow(&["list", "--json"]).exits(0).json();
    assert_eq!(runs[0]["status"], "crashed");
    assert_eq!(runs[1]["status"], "succeeded");

    let id = runs[1]["id"].as_str().unwrap();
    let finished = project.flow(&["view", id, "--json"]).exits(0).json();
    assert_eq!(finished["outputs"], json!({ "rounds": 2 }));
    assert_eq!(finished["calls"], 7);
    project
        .flow(&["logs", id])
        .exits(0)
        .says("VERDICT: APPROVED");
    project.flow(&["diff", id]).exits(0).says("+round 2");

    let resumed = project
        .flow(&["resume", "--json"])
        .exits(0)
        .omits("redoing")
        .json();
    assert_eq!(
        project.lines("calls"),
        [
            "group/build reviewer 2",
            "group/polish agent 1 resumes session-group/build"
        ]
    );
    assert_eq!(resumed["outputs"], finished["outputs"]);
    assert_eq!(resumed["cost_usd"], finished["cost_usd"]);
    assert_eq!(
        project.git(&[
            "diff",
            finished["branch"].as_str().unwrap(),
            resumed["branch"].as_str().unwrap()
        ]),
        ""
    );
}

#[test]
fn runs_of_version_1_count_in_the_stats_and_have_a_report() {
    let project = restore("v1", "phases");
    let runs = project.flow(&["list", "--json"]).json();
    let stats = |by: &str| {
        project
            .flow(&["stats", "--by", by, "--json"])
            .exits(0)
            .json()
    };
    let workflow = &stats("workflow")[0];
    assert_eq!(workflow["runs"], 2);
    assert_eq!(workflow["landed"], 0);
    let calls = runs[0]["calls"].as_u64().unwrap() + runs[1]["calls"].as_u64().unwrap();
    assert_eq!(workflow["calls"], calls);
    // Each run's reviewer rejected the first round. That release asked for no marks.
    let reviewer = &stats("reviewer")[0];
    assert_eq!(reviewer["rejections"], 2);
    assert_eq!(reviewer["fixed"], Value::Null);
    project.flow(&["report"]).exits(0).says("The run crashed");
}

#[test]
fn version_1_of_a_pinned_swarm_opens_and_resumes_without_repeating_a_call() {
    let project = restore("v1-swarm", "swarm");
    project
        .flow(&["validate", "--locked", "--offline"])
        .exits(0);
    let runs = project.flow(&["list", "--json"]).exits(0).json();
    assert_eq!(runs[0]["status"], "crashed");
    assert_eq!(runs[1]["status"], "succeeded");
    let finished = project
        .flow(&["view", runs[1]["id"].as_str().unwrap(), "--json"])
        .exits(0)
        .json();

    let resumed = project
        .flow(&["resume", "--json"])
        .exits(0)
        .omits("redoing")
        .json();
    assert_eq!(
        project.lines("calls"),
        ["reviewer b 2", "worker c 1", "reviewer c 1"]
    );
    assert_eq!(resumed["outputs"], json!({ "merged": 3 }));
    assert_eq!(resumed["cost_usd"], finished["cost_usd"]);
    assert_eq!(
        project.git(&[
            "diff",
            finished["branch"].as_str().unwrap(),
            resumed["branch"].as_str().unwrap()
        ]),
        ""
    );
}

/// The stored run of the workflow with this name, as `flow view` gives it.
fn stored_run(project: &Project, workflow: &str) -> Value {
    let runs = project.flow(&["list", "--json"]).exits(0).json();
    let run = find_by(&runs, "workflow", workflow);
    project
        .flow(&["view", run["id"].as_str().unwrap(), "--json"])
        .exits(0)
        .json()
}

#[test]
fn version_1_of_a_run_with_many_setbacks_resumes_without_repeating_a_call() {
    let project = restore("v1-setbacks", "setbacks");
    let failed = stored_run(&project, "setbacks");
    assert_eq!(
        statuses(&failed),
        "left=succeeded right=succeeded flaky=succeeded waived=succeeded team=succeeded last=failed"
    );

    let resumed = project
        .flow(&["resume", "--json"])
        .exits(0)
        .omits("redoing")
        .json();
    assert_eq!(project.lines("calls"), ["last agent 2"]);
    assert_eq!(
        task_statuses(&resumed["phases"]["team"]),
        "a=complete b=complete stuck=complete"
    );
    assert_eq!(project.show(&resumed["branch"], "shared"), "both");
    assert_eq!(project.show(&resumed["branch"], "last"), "round 1\nround 2");
}

#[test]
fn version_1_of_a_merged_run_resumes_without_landing_again() {
    let project = restore("v1-setbacks", "setbacks");
    let merged = stored_run(&project, "merge");
    let main = project.git(&["rev-parse", "main"]);

    let resumed = project
        .flow(&[
            "resume",
            merged["id"].as_str().unwrap(),
            "--reload",
            "--json",
        ])
        .exits(0)
        .json();
    assert_eq!(project.note("calls"), "");
    assert_eq!(resumed["branch"], merged["branch"]);
    assert_eq!(project.git(&["rev-parse", "main"]), main);
}

#[test]
fn version_1_of_a_proposed_run_resumes_without_a_second_pull_request() {
    let project = restore("v1-setbacks", "setbacks");
    project.on_github();
    let proposed = stored_run(&project, "pull-request");

    let resumed = project
        .flow(&[
            "resume",
            proposed["id"].as_str().unwrap(),
            "--reload",
            "--json",
        ])
        .exits(0)
        .json();
    assert_eq!(project.note("calls"), "");
    assert_eq!(resumed["pr_url"], "https://github.example/o/r/pull/7");
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let project = restore("v1", "phases");
    let path = project.state.join("journal.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    for command in ["list", "resume", "cleanup", "run"] {
        project
            .flow(&[command])
            .exits(2)
            .says("format version 99")
            .says("newer flow");
    }
    assert!(std::fs::read(&path).unwrap() == before);
}

#[test]
fn version_1_of_a_crashed_run_takes_a_note_and_repeats_no_call() {
    let project = restore("v1", "phases");
    project.sign("go");
    project
        .flow(&["tell", "Use tabs."])
        .exits(0)
        .says("group/build");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(run["notes"][0]["read_by"], json!(["group/build"]));
    assert_eq!(
        project.lines("calls"),
        [
            "group/build agent 2 resumes session-group/build",
            "group/build reviewer 2",
            "group/polish agent 1 resumes session-group/build"
        ]
    );
}

#[test]
fn version_1_of_a_finished_run_is_continued_in_its_conversation_with_its_gates() {
    let project = restore("v1", "phases");
    let finished = &project.flow(&["list", "--json"]).json()[1];
    let id = finished["id"].as_str().unwrap();
    let run = project.flow(&["continue", "More.", "--run", id, "--json"]);
    let run = run.exits(0).json();
    assert_eq!(run["branch"], finished["branch"]);
    assert_eq!(run["outputs"], json!({ "rounds": 2 }));
    assert_eq!(
        project.show(&run["branch"], "continue1"),
        "round 1\nround 2"
    );
    assert_eq!(
        project.lines("calls")[..2],
        [
            "continue[1] agent 1 resumes session-group/polish",
            "continue[1] reviewer 1"
        ]
    );
}

#[test]
fn version_1_of_a_swarm_and_of_a_merged_run_are_continued() {
    let project = restore("v1-swarm", "swarm");
    let id = project.flow(&["list", "--json"]).json()[1]["id"].clone();
    let claude = std::fs::read_to_string(project.root.join("bin/claude")).unwrap();
    project.program("claude", &claude.replace(r#">>"$FLOW_TASK""#, ">>more"));
    project
        .flow(&["continue", "More.", "--run", id.as_str().unwrap()])
        .exits(0);
    assert_eq!(project.lines("calls"), ["agent none 1", "reviewer none 1"]);

    let project = restore("v1-setbacks", "setbacks");
    let id = stored_run(&project, "merge")["id"].clone();
    project
        .flow(&["continue", "More.", "--run", id.as_str().unwrap()])
        .exits(0);
    assert_eq!(project.read("continue[1]"), "round 1\n");
}

/// It has what later releases of version 1 added: notes, edits by hand, follow-ups, warm worktrees,
/// a followed pull request and an eval.
fn restore_talking() -> Project {
    let project = restore("v1-talking", "talking");
    project.sign("go");
    project
}

#[test]
fn a_follow_up_that_crashed_in_a_warm_worktree_resumes_without_repeating_a_call() {
    let project = restore_talking();
    let crashed = stored_run(&project, "talking");
    assert_eq!(crashed["status"], "crashed");
    assert_eq!(crashed["notes"][0]["read_by"], json!(["build"]));

    let id = crashed["id"].as_str().unwrap();
    let resumed = project.flow(&["resume", id, "--json"]).exits(0).json();
    assert_eq!(project.lines("calls"), ["continue[1] reviewer 1"]);
    assert_eq!(project.show(&resumed["branch"], "continue1"), "round 1");
    assert_eq!(project.show(&resumed["branch"], "by-hand"), "");
}

#[test]
fn a_run_that_followed_its_pull_request_to_the_merge_opens() {
    let project = restore_talking();
    let run = stored_run(&project, "followed");
    assert_eq!(run["status"], "succeeded");
    assert_eq!(run["pr_url"], "http://github.localhost/team/app/pull/1");
    project
        .flow(&["view", run["id"].as_str().unwrap()])
        .exits(0)
        .says("Answer 1 review comment")
        .says("merged, through its pull request");
    let reviewers = project.flow(&["stats", "--by", "reviewer", "--json"]);
    assert_eq!(reviewers.exits(0).json()[0]["fixed"], 1);
}

#[test]
fn half_an_eval_resumes_without_repeating_a_call() {
    let project = restore_talking();
    let mut entries = project.state.join("evals").read_dir().unwrap().flatten();
    let eval = entries.find(|it| it.path().is_dir()).unwrap();
    replace_recorded_root(&project, &eval.path());
    let record = eval.path().join("eval.json");
    let recorded = std::fs::read_to_string(&record).unwrap();
    let root = project.root.to_str().unwrap();
    std::fs::write(record, recorded.replace(RECORDED_ROOT, root)).unwrap();

    let id = eval.file_name().into_string().unwrap();
    // The budget ran out after the workflow's first call, and before the baseline's.
    project.flow(&["report", &id]).exits(0).says("spent $1.00");
    project
        .flow(&["resume", &id, "--budget-calls", "9"])
        .exits(0);
    let mut calls = project.lines("calls");
    calls.sort();
    assert_eq!(calls, ["alone agent 1", "task reviewer 1"]);
}
