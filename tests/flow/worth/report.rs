//! `flow report`.

use regex::Regex;
use serde_json::{Value, json};

use super::priced_agent;
use crate::helpers::{field_of_each, find_by, run_id, timestamp};
use crate::support::*;

fn report(project: &Project) -> Value {
    project.flow(&["report", "--json"]).exits(0).json()
}

/// The Markdown, without what differs between runs.
fn page(project: &Project) -> String {
    let page = project.flow(&["report"]).exits(0).stdout;
    let page = page.replace(&run_id(&project.view()), "[run id]");
    let time = Regex::new(r"(\d+m )?\b\d+(\.\d)?s\b").unwrap();
    let page = time.replace_all(&page, "[time]");
    let page = Regex::new(r"in call \d+")
        .unwrap()
        .replace_all(&page, "in call [id]");
    Regex::new(r" +\|")
        .unwrap()
        .replace_all(&page, " |")
        .into_owned()
}

/// Each group of failures, as `cause: name name`.
fn groups(report: &Value) -> Vec<String> {
    let describe = |group: &Value| {
        let names = field_of_each(&group["failed"], "name");
        let names = Vec::from_iter(names.iter().map(|it| it.as_str().unwrap()));
        format!("{}: {}", group["cause"].as_str().unwrap(), names.join(" "))
    };
    report["failures"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

/// Of the items m00 to m39, four meet a refused key, ten fail their check in two ways, two are
/// rejected, and one has a flaky check.
const FORTY_ITEMS: &str = r#"
name: port
concurrency: { total: 4 }
phases:
  port:
    for_each: "lists.range(40).map(n, (n < 10 ? 'm0' : 'm') + string(n))"
    env: { MODULE: "{{item}}" }
    agent: coder
    prompt: Port it.
    max_rounds: 1
    check:
      clean: false
      retries: 1
      run: |
        case $MODULE in
          m1[0-6]) echo "No module named yaml, in $MODULE"; exit 1 ;;
          m1[7-9]) echo "expected 1, got 2"; exit 1 ;;
          m30) mkdir $NOTES/once 2>/dev/null && exit 1 ;;
        esac; true
    review: { candidates: [judge] }
  publish: { needs: port, run: "true" }
"#;

#[test]
fn forty_items_fit_one_screen_and_every_figure_is_right() {
    let project = Project::new();
    let refuse = "case $MODULE in m0[0-3]) echo 'Invalid API key' >&2; exit 1 ;; esac";
    priced_agent(
        &project,
        "coder",
        0.25,
        &format!("{refuse}; touch $MODULE; echo Done."),
    );
    let reject = r#"{"verdict": "request_changes", "findings": [{"message": "It drops errors."}]}"#;
    project.agent(
        "judge",
        &format!("case $MODULE in m2[01]) echo '{reject}' ;; *) {APPROVE} ;; esac"),
    );
    project.run(FORTY_ITEMS, 1);

    let report = report(&project);
    let progress =
        json!([{ "phase": "port", "total": 40, "succeeded": 24, "failed": 16, "skipped": 0 }]);
    assert_eq!(report["progress"], progress);
    assert_eq!(
        groups(&report),
        [
            "login: m00 m01 m02 m03",
            "check: m10 m11 m12 m13 m14 m15 m16",
            "check: m17 m18 m19",
            "review: m20 m21",
        ]
    );
    // 36 of the coder's 40 calls were answered. 26 of those passed their check, and were reviewed.
    let totals = ["calls", "failed_calls", "unpriced_calls"].map(|key| &report[key]);
    assert_eq!(totals, [66, 4, 30]);
    assert_eq!(report["cost_usd"], 9.0);
    let figures_of = |role: &str| {
        let row = find_by(&report["spending"], "role", role);
        json!([
            row["model"],
            row["calls"],
            row["failed_calls"],
            row["tokens"],
            row["cost_usd"]
        ])
    };
    assert_eq!(figures_of("agent"), json!(["coder", 40, 4, 36 * 120, 9.0]));
    assert_eq!(figures_of("reviewer"), json!(["judge", 26, 0, null, null]));
    // Each of the ten red checks ran twice, and so did the flaky one.
    assert_eq!(figures_of("check"), json!([null, 47, 21, null, null]));

    let page = page(&project);
    assert!(page.lines().count() <= 40, "{page}");
    insta::assert_snapshot!(page);
}

#[test]
fn the_times_are_those_of_the_journal() {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    project.run(
        "phases: { a: { for_each: [1, 2], agent: bot, prompt: x } }",
        0,
    );
    // Both calls run from the first minute to the fourth, in a run of ten minutes.
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let minutes = [
        ("run_started", 0),
        ("call_started", 1),
        ("call_ended", 4),
        ("run_ended", 10),
    ];
    for (event, minute) in minutes {
        let at = format!("2026-01-01T00:{minute:02}:00Z");
        let update = "UPDATE events SET at = ? WHERE event LIKE '{\"' || ? || '%'";
        journal.execute(update, [&at, event]).unwrap();
    }
    let report = report(&project);
    assert_eq!(report["seconds"], 600.0);
    assert_eq!(report["spending"][0]["seconds"], 360.0);
}

#[test]
fn a_call_that_ended_while_its_engine_was_dead_is_not_timed_up_to_the_resume() {
    let project = Project::new();
    project.agent("bot", "note began; await go; echo Done.");
    project.workflow("phases: { a: { agent: bot, prompt: x } }");
    let running = project.spawn(&["run"]);
    project.await_lines("began", 1);
    running.signal(libc::SIGKILL);
    project.sign("go");
    project.await_no_processes();
    let resumed_at = jiff::Timestamp::now();
    project.flow(&["resume"]).exits(0);
    let calls = project.flow(&["logs", "--json"]).json();
    assert!(timestamp(&calls[0]["ended_at"]) < resumed_at);
}

#[test]
fn an_item_that_is_a_map_goes_by_its_name_and_one_error_is_not_passed_off_as_all() {
    let project = Project::new();
    let workflow = "
phases:
  each:
    for_each: [{ code: 500, name: api }, { code: 404, name: web }]
    env: { CODE: '{{item.code}}' }
    run: echo got $CODE >&2; false
";
    project.run(workflow, 1);
    assert_has(
        page(&project),
        "(2): `api`, `web`\n  The first: `the command exited with code 1: got 500`",
    );
}

#[test]
fn items_with_short_names_and_the_same_error_are_one_group() {
    let project = Project::new();
    let workflow = "phases: { each: { for_each: [e, i], env: { NAME: '{{item}}' }, run: 'echo $NAME: missing file >&2; false' } }";
    project.run(workflow, 1);
    assert_eq!(groups(&report(&project)), ["command: e i"]);
}

#[test]
fn a_question_comes_before_the_failures_of_a_run_that_has_not_ended() {
    let project = Project::new();
    let workflow = r#"
phases:
  lint: { run: "echo 'bad style' >&2; exit 3", allow_failure: true }
  build: { run: "echo 'no compiler' >&2; exit 1", retries: 1 }
  second_try: { run: "mkdir $NOTES/once && exit 1; true", retries: 1 }
  confirm: { ask: "Ship it, @team?\n![x](http://a.test/x)\n# Really \e[2J" }
"#;
    project.run(workflow, 3);
    insta::assert_snapshot!(page(&project));
}

#[test]
fn a_swarms_failed_tasks_are_named_with_those_that_they_block() {
    let project = Project::new();
    let stuck = r#"echo 'No database.'; echo '{"status": "stuck"}'"#;
    project.agent(
        "bot",
        &format!("case $FLOW_TASK in a) touch a; echo Done. ;; *) {stuck} ;; esac"),
    );
    let workflow = r#"
phases:
  build:
    workers: [{ agent: bot }]
    queue:
      tasks: [{ id: a, summary: x }, { id: b, summary: x }, { id: c, summary: x, depends_on: [b] }]
"#;
    project.run(workflow, 1);
    let report = report(&project);
    assert_eq!(groups(&report), ["gave_up: b"]);
    assert_eq!(report["failures"][0]["failed"][0]["path"], "build/task[b]");
    assert_eq!(report["blocked"], json!(["c"]));
    assert_has(
        page(&project),
        "`build`: 1 of 3 succeeded, 1 failed, 1 not finished.",
    );
}

#[test]
fn each_way_for_an_agents_work_to_fail_has_its_cause() {
    let project = Project::new();
    let script = r#"
case $FLOW_PHASE$FLOW_ROUND in
  guard1) echo x >README ;;
  gave_up2) echo '{"status": "stuck"}'; exit ;;
  agent1) exit 9 ;;
  usage_limit1) echo 'usage limit reached' >&2; exit 1 ;;
esac; echo Done."#;
    project
        .agent("bot", script)
        .agent("limited", script)
        .agent("mute", "echo Hm.");
    let workflow = r#"
defaults: { agent: bot, wait_for_reset: 0s }
guard: { protect: [README] }
phases:
  guard: { prompt: x, max_rounds: 1 }
  gave_up: { prompt: x, check: "false" }
  agent: { prompt: x }
  usage_limit: { prompt: x, agent: limited }
  no_verdict: { prompt: x, review: { candidates: [mute] } }
  budget: { prompt: x, check: "false", budget: { calls: 1 } }
"#;
    project.run(workflow, 1);
    let causes = [
        "usage_limit",
        "budget",
        "agent",
        "no_verdict",
        "gave_up",
        "guard",
    ];
    assert_eq!(
        groups(&report(&project)),
        causes.map(|it| format!("{it}: {it}"))
    );
}

#[test]
fn a_run_that_its_budget_stopped_says_so_first() {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    project.run(
        "budget: { calls: 1 }\nphases: { a: { for_each: [1, 2], agent: bot, prompt: x } }",
        4,
    );
    let page = page(&project);
    assert_has(
        &page,
        "## Needs you\n\n- The run stopped: it reached its budget of 1 agent call",
    );
    assert_has(&page, "flow resume [run id] --budget-calls 2");
}
