//! State folders that released versions wrote. Each must open and resume for good.

use std::path::Path;

use serde_json::json;

use crate::support::*;

/// Where `tests/stored/record` ran.
const RECORDED_ROOT: &str = "/tmp/flow-stored";

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

fn restore(version: &str, scene: &str) -> Project {
    let (project, stored) = (Project::without_git(), Path::new(ROOT).join("tests/stored"));
    copy(&stored.join(version).join("state"), &project.state);
    project.git(&["init", "-q", "-b", "unborn"]);
    project.git(&[
        "fetch",
        "-q",
        stored
            .join(version)
            .join("project.bundle")
            .to_str()
            .unwrap(),
        "refs/*:refs/*",
    ]);
    project.git(&["switch", "-q", "main"]);
    project.program(
        "claude",
        &std::fs::read_to_string(stored.join("scenes").join(scene).join("stand-in")).unwrap(),
    );
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    for update in [
        "UPDATE events SET event = replace(event, ?, ?)",
        "UPDATE runs SET project = replace(project, ?, ?)",
    ] {
        journal
            .execute(update, [RECORDED_ROOT, project.root.to_str().unwrap()])
            .unwrap();
    }
    project
}

#[test]
fn version_1_opens_and_resumes_without_repeating_a_call() {
    let project = restore("v1", "phases");
    let runs = project.flow(&["list", "--json"]).exits(0).json();
    assert_eq!(
        [&runs[0]["status"], &runs[1]["status"]],
        ["crashed", "succeeded"]
    );

    let id = runs[1]["id"].as_str().unwrap();
    let finished = project.flow(&["view", id, "--json"]).exits(0).json();
    assert_eq!(
        (&finished["outputs"], &finished["calls"]),
        (&json!({ "rounds": 2 }), &json!(7))
    );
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
    assert_eq!(
        (&resumed["outputs"], &resumed["cost_usd"]),
        (&finished["outputs"], &finished["cost_usd"])
    );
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
fn version_1_of_a_pinned_swarm_opens_and_resumes_without_repeating_a_call() {
    let project = restore("v1-swarm", "swarm");
    project
        .flow(&["validate", "--locked", "--offline"])
        .exits(0);
    let runs = project.flow(&["list", "--json"]).exits(0).json();
    assert_eq!(
        [&runs[0]["status"], &runs[1]["status"]],
        ["crashed", "succeeded"]
    );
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
    assert_eq!(
        (&resumed["outputs"], &resumed["cost_usd"]),
        (&json!({ "merged": 3 }), &finished["cost_usd"])
    );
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
