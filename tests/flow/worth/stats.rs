//! `flow stats`, against cases that are worked out in the comments.

use serde_json::{Value, json};

use super::priced_agent;
use crate::helpers::{find_by, flow_in, run_id};
use crate::support::*;

fn stats(project: &Project, args: &[&str]) -> Value {
    let args = [&["stats", "--json"], args].concat();
    project.flow(&args).exits(0).json()
}

/// A row without its interval, which is no round number.
fn counts(rows: &Value, name: &str) -> Value {
    let mut row = find_by(rows, "name", name).clone();
    row.as_object_mut().unwrap().shift_remove("interval");
    row
}

fn journal(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.state.join("journal.db")).unwrap()
}

#[test]
fn authors_are_counted_by_their_calls_and_by_how_their_jobs_ended() {
    let project = Project::new();
    priced_agent(
        &project,
        "dear",
        0.5,
        "echo $FLOW_ROUND >>\"$FILE\"; echo Done.",
    );
    project.agent("free", "echo Done.");
    project.agent("down", "echo 'Invalid API key' >&2; exit 1");
    let workflow = r#"
phases:
  work:
    for_each: [1, 1, 2, 9]
    agent: dear
    env: { FILE: "file{{index}}", NEEDED: "{{item}}" }
    prompt: x
    check: '[ $FLOW_ROUND -ge $NEEDED ]'
    max_rounds: 3
  unjudged: { agent: free, prompt: x }
  outage: { agent: down, prompt: x, check: "true" }
"#;
    project.run(workflow, 1);
    let rows = stats(&project, &[]);
    // The four items take 1, 1, 2 and 3 rounds, and the last fails.
    let dear = json!({
        "name": "dear", "calls": 7, "failed_calls": 0, "cost_usd": 3.5, "unpriced_calls": 0,
        "jobs": 4, "first_round_passes": 2, "rounds": 7, "failures": 1,
    });
    assert_eq!(counts(&rows, "dear"), dear);
    // Nothing judged the one's work, and the other never had its chance.
    for (name, failed_calls) in [("free", 0), ("down", 1)] {
        let expected = json!({
            "name": name, "calls": 1, "failed_calls": failed_calls, "cost_usd": null, "unpriced_calls": 1,
            "jobs": 0, "first_round_passes": null, "rounds": null, "failures": null,
        });
        assert_eq!(counts(&rows, name), expected);
    }
    insta::assert_snapshot!(project.flow(&["stats"]).stdout);
}

#[test]
fn a_swarms_attempts_are_jobs() {
    let project = Project::new();
    let worker = r#"[ $FLOW_TASK != c ] || { echo '{"status": "stuck"}'; exit; }; touch $FLOW_TASK; echo Done."#;
    project.agent("bot", worker);
    let workflow = r#"
phases:
  build:
    workers: [{ agent: bot }]
    queue: { tasks: [{ id: a, summary: x }, { id: b, summary: x }, { id: c, summary: x }], max_attempts: 2 }
    check: '[ "$FLOW_TASK$FLOW_ROUND" != b1 ]'
"#;
    project.run(workflow, 1);
    // `a` passes at once, `b` in its second round, and both attempts at `c` fail in their first.
    let bot = &stats(&project, &[])[0];
    let figures =
        ["calls", "jobs", "first_round_passes", "rounds", "failures"].map(|key| &bot[key]);
    assert_eq!(figures, [5, 4, 1, 5, 2]);
}

/// A reviewer that raises these findings, each as a file and a line, in the first round only.
fn reviewer_with(findings: &[(&str, u32)]) -> String {
    let finding = |(file, line): &(&str, u32)| json!({ "file": file, "line": line, "message": format!("{file}{line}") });
    let findings = Vec::from_iter(findings.iter().map(finding));
    let verdict = json!({ "verdict": "request_changes", "findings": findings });
    format!("if [ $FLOW_ROUND = 1 ]; then echo '{verdict}'; else {APPROVE}; fi")
}

#[test]
fn reviewers_are_counted_by_what_they_found_and_what_became_of_it() {
    let project = Project::new();
    let marks = json!({ "findings": [
        { "id": 1, "state": "fixed" }, { "id": 2, "state": "fixed" }, { "id": 3, "state": "disputed" },
        { "id": 4, "state": "fixed" },
    ] });
    project.agent(
        "bot",
        &format!("echo $FLOW_ROUND >work; echo Done.; echo '{marks}'"),
    );
    priced_agent(
        &project,
        "keen",
        0.25,
        &reviewer_with(&[("a", 10), ("a", 50), ("b", 1)]),
    );
    project.agent("brief", &reviewer_with(&[("a", 12)]));
    project.agent("mute", "echo 'Invalid API key' >&2; exit 1");
    let workflow = "
phases:
  work:
    agent: bot
    prompt: x
    review: { candidates: [keen, brief, mute], quorum: 2 }
";
    project.run(workflow, 0);
    let rows = stats(&project, &["--by", "reviewer"]);
    // Findings 1 to 3 are keen's, and 4 is brief's. 1 and 4 are two lines apart.
    let keen = json!({
        "name": "keen", "calls": 2, "failed_calls": 0, "cost_usd": 0.5, "unpriced_calls": 0, "reviews": 2,
        "rejections": 1, "silences": 0, "raised": 3, "unique": 2, "fixed": 2, "disputed": 1,
    });
    assert_eq!(counts(&rows, "keen"), keen);
    let brief = find_by(&rows, "name", "brief");
    let figures = ["raised", "unique", "fixed", "disputed"].map(|key| &brief[key]);
    assert_eq!(figures, [1, 0, 1, 0]);
    let mute = find_by(&rows, "name", "mute");
    assert_eq!([&mute["reviews"], &mute["silences"]], [0, 2]);
    assert!(mute["unique"].is_null() && mute["fixed"].is_null());
    insta::assert_snapshot!(project.flow(&["stats", "--by", "reviewer"]).stdout);
}

#[test]
fn a_verdict_that_a_resume_takes_over_counts_once() {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    project.agent("quick", APPROVE);
    project.agent("late", &format!("[ -e $NOTES/up ] || exit 1; {APPROVE}"));
    let workflow = "phases: { a: { agent: bot, prompt: x, review: { candidates: [quick, late], quorum: 2 } } }";
    project.run(workflow, 1);
    assert_eq!(stats(&project, &[])[0]["failures"], 1);
    project.sign("up");
    project.flow(&["resume"]).exits(0);
    let rows = stats(&project, &["--by", "reviewer"]);
    assert_eq!(find_by(&rows, "name", "quick")["reviews"], 1);
    let late = find_by(&rows, "name", "late");
    assert_eq!([&late["reviews"], &late["silences"]], [1, 1]);
    assert_eq!(stats(&project, &[])[0]["failures"], 0);
}

fn with_two_runs() -> (Project, [String; 2]) {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    let ids = [(); 2].map(|()| run_id(&project.run("phases: { a: { agent: bot, prompt: x } }", 0)));
    (project, ids)
}

#[test]
fn mocked_runs_old_runs_and_other_projects_runs_are_left_out() {
    let (project, [old, _]) = with_two_runs();
    project.write("mock.yaml", "replies: [{ cost_usd: 9 }]");
    project.flow(&["run", "--mock", "mock.yaml"]).exits(0);
    let backdate = "UPDATE runs SET summary = json_set(summary, '$.started_at', '2020-01-01T00:00:00Z') WHERE id = ?";
    journal(&project).execute(backdate, [old]).unwrap();
    assert_eq!(stats(&project, &[])[0]["calls"], 2);
    assert_eq!(stats(&project, &["--since", "30d"])[0]["calls"], 1);

    let elsewhere = |args: &[&str]| flow_in(&project, &project.notes, args).exits(0);
    assert_eq!(elsewhere(&["stats", "--json"]).json(), json!([]));
    elsewhere(&["stats"]).says("nothing to count");
    assert_eq!(
        elsewhere(&["stats", "--all", "--json"]).json()[0]["calls"],
        2
    );
}

#[test]
fn a_damaged_run_is_named_and_hides_no_other() {
    let (project, [damaged, _]) = with_two_runs();
    let damage = "UPDATE events SET event = 'x' WHERE run = ? AND seq = 3";
    journal(&project).execute(damage, [&damaged]).unwrap();
    let ran = project.flow(&["stats", "--json"]).exits(0);
    assert_eq!(ran.json()[0]["calls"], 1);
    ran.says(&format!("run {damaged} is damaged"));
}

#[test]
fn the_derived_table_is_used_and_is_made_again_when_it_is_damaged_or_gone() {
    let (project, [first, _]) = with_two_runs();
    let journal = journal(&project);
    let from_events = stats(&project, &[]);
    let forge = "UPDATE run_figures SET figures = json_set(figures, '$.authors.bot.calls', 50)";
    journal.execute(forge, []).unwrap();
    assert_eq!(stats(&project, &[])[0]["calls"], 100);
    for change in [
        "UPDATE run_figures SET figures = '{'",
        "DROP TABLE run_figures",
    ] {
        journal.execute(change, []).unwrap();
        assert_eq!(stats(&project, &[]), from_events);
    }
    project.flow(&["cleanup", &first]).exits(0);
    let count = "SELECT count(*) FROM run_figures";
    assert_eq!(journal.query_row(count, [], |row| row.get(0)), Ok(1));
}
