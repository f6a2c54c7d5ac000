//! Findings are numbered through a phase, and its author marks them.

use crate::helpers::json_lines;
use crate::support::*;

const MARKS: &str =
    r#"{"findings": [{"id": 2, "state": "disputed"}, {"id": 3, "state": "fixed"}]}"#;

/// Its reviewer finds two problems in each of the first two rounds. Its author always marks the
/// findings 2 and 3.
fn project() -> Project {
    let project = Project::new();
    project.agent(
        "bot",
        &format!("echo $FLOW_ROUND >work; echo Done.; echo '{MARKS}'"),
    );
    let findings = r#"[{\"message\": \"a$FLOW_ROUND\"}, {\"message\": \"b$FLOW_ROUND\"}]"#;
    let reject =
        format!(r#"echo "{{\"verdict\": \"request_changes\", \"findings\": {findings}}}""#);
    project.agent(
        "judge",
        &format!("if [ $FLOW_ROUND = 3 ]; then {APPROVE}; else {reject}; fi"),
    );
    project
}

#[test]
fn the_numbers_go_on_from_round_to_round_and_only_the_latest_findings_are_marked() {
    let project = project();
    let run = project.run(
        "phases: { a: { agent: bot, prompt: x, review: { candidates: [judge] } } }",
        0,
    );
    assert_has(project.note("bot.2.prompt"), "Finding 2: b1");
    assert_has(project.note("bot.3.prompt"), "Finding 3: a2");
    assert_has(project.note("bot.3.prompt"), r#"{"findings": [{"id": 3,"#);
    assert_has(project.note("judge.3.prompt"), "Finding 2: b1");
    assert_has(project.note("judge.3.prompt"), "Finding 4: b2");
    assert_eq!(run["phases"]["a"]["output"], "Done.");

    let events = json_lines(&project.flow(&["events"]).stdout);
    let marked = events.iter().filter(|it| it["type"] == "findings_marked");
    let marked: Vec<_> = marked.map(|it| it["marks"].to_string()).collect();
    assert_eq!(marked, [r#"[[1,"disputed"]]"#, r#"[[0,"fixed"]]"#]);
}

#[test]
fn marks_that_nobody_asked_for_stay_in_the_output() {
    let run = project().run("phases: { a: { agent: bot, prompt: x } }", 0);
    assert_has(run["phases"]["a"]["output"].as_str().unwrap(), MARKS);
}

#[test]
fn a_reply_that_must_fit_a_schema_is_asked_for_no_marks() {
    let project = project();
    let workflow = "
phases:
  a:
    agent: bot
    prompt: x
    output_schema: { type: object }
    review: { candidates: [judge] }
";
    let run = project.run(workflow, 0);
    assert!(!project.note("bot.2.prompt").contains("disputed`"));
    assert_eq!(run["phases"]["a"]["output"]["findings"][0]["id"], 2);
}
