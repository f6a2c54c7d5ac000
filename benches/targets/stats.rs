//! `flow stats` over many stored runs.

use crate::measure::support::{APPROVE, Project};
use crate::measure::{report, time};

const RUNS: usize = 2000;
const TARGET_MS: f64 = 300.0;

/// Each run has an author, a reviewer and a branch. One in ten is merged, and one in ten squashed.
pub fn many_runs() {
    let project = Project::new();
    project.git(&["config", "user.name", "Test"]);
    project.git(&["config", "user.email", "test@example.com"]);
    project
        .agent("bot", "echo $FLOW_RUN >$FLOW_RUN; echo Done.")
        .agent("judge", APPROVE)
        .workflow("phases: {a: {agent: bot, prompt: x, review: {candidates: [judge]}}}")
        .commit();
    for number in 0..RUNS {
        let run = project.flow(&["run", "--json"]).exits(0).json();
        let branch = run["branch"].as_str().unwrap();
        if number % 10 == 0 {
            project.git(&["merge", "-q", "--no-ff", "--no-edit", branch]);
        } else if number % 10 == 5 {
            project.git(&["merge", "-q", "--squash", branch]);
            project.commit();
        }
    }
    let by_workflow = ["stats", "--by", "workflow"];
    let first = time(&project, &by_workflow, 0, 1);
    report(
        "stats of 2,000 runs, the first time, which fills its tables",
        first,
        TARGET_MS,
        "ms",
    );
    let rows = project
        .flow(&[&by_workflow[..], &["--json"]].concat())
        .json();
    assert_eq!(rows[0]["landed"], RUNS / 5);
    for by in ["model", "reviewer", "workflow"] {
        let figure = time(&project, &["stats", "--by", by], 0, 21);
        report(
            &format!("stats --by {by}, 2,000 runs"),
            figure,
            TARGET_MS,
            "ms",
        );
    }
}
