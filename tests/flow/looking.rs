use serde_json::{Value, json};

use crate::stopping::{gated, start_gated};
use crate::support::*;

#[test]
fn every_view_works_during_a_run_and_following_ends_with_it() {
    let project = gated();
    let running = start_gated(&project);
    let run = project.view();
    assert_eq!(
        (statuses(&run), &run["pid"]),
        (
            "first=succeeded slow=running last=pending".to_owned(),
            &json!(running.pid())
        )
    );
    assert_eq!(
        project.flow(&["status", "--json"]).json()[0]["id"],
        run["id"]
    );
    project.flow(&["status"]).says("call 2  slow  bot");
    project
        .flow(&["diff"])
        .exits(0)
        .says("b/first")
        .omits("b/slow");

    let (logs, events) = (
        project.spawn(&["logs", "-f"]),
        project.spawn(&["events", "-f"]),
    );
    wait_until("the log to be followed", || {
        logs.stdout().contains("halfway")
    });
    project.sign("go");
    running.finish().exits(0);
    logs.finish().exits(0).says("call 3: last");
    let events: Vec<Value> = events
        .finish()
        .exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        events
            .iter()
            .zip(1..)
            .all(|(event, seq)| event["seq"] == seq)
    );
    assert_eq!(events.last().unwrap()["type"], "run_ended");
    assert_eq!(project.flow(&["status", "--json"]).json(), json!([]));
}

#[test]
fn the_run_object_has_the_promised_fields() {
    let project = Project::new();
    let run = project.run("phases: {a: {run: touch a}}", 0);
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
        "id workflow status reason pid started_at ended_at base branch commit pr_url calls cost_usd unpriced_calls outputs phases"
    );
    assert_eq!(
        keys(&run["phases"]["a"]),
        "status output error exit_code stderr commit changed rounds review cost_usd items started_at ended_at"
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
    project.run("phases: {good: {agent: claude:opus, prompt: x, description: Makes a file}, bad: {needs: good, agent: codex, prompt: x}}", 1);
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
    project.agent("bot", r"yes noise | head -c 40000000 >&2; printf 'a\033[2Jb\n'; touch f").workflow(
        r#"phases: {a: {agent: bot, prompt: x}, b: {needs: a, run: 'printf "\033]0;title\007" >&2; false'}}"#,
    );
    for command in ["run", "view", "logs", "list", "events"] {
        let shown = project.flow(&[command]).all();
        assert!(
            !shown.contains(['\x1b', '\x07']) && shown.len() < 2 << 20,
            "{command}"
        );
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

#[test]
fn runs_are_found_by_prefix_and_a_wrong_id_lists_the_near_ones() {
    let project = Project::new();
    project.flow(&["view"]).exits(2).says("no runs");
    let ids: Vec<_> = (0..2)
        .map(|_| {
            project.run("phases: {a: {run: 'true'}}", 0)["id"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
    assert_eq!(
        project.flow(&["view", &ids[0][..6], "--json"]).json()["id"],
        ids[0]
    );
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

    let listed = |args: &[&str]| {
        Running::start(project.command(FLOW).current_dir(&project.notes).args(args))
            .finish()
            .json()
    };
    assert_eq!(
        (
            listed(&["list", "--json"]),
            listed(&["list", "--all", "--json"])[1]["id"].clone()
        ),
        (json!([]), json!(ids[0]))
    );
}

#[test]
fn a_damaged_run_is_reported_and_hides_no_others() {
    let project = Project::new();
    let ids: Vec<_> = (0..3)
        .map(|_| {
            project.run("phases: {a: {run: 'true'}}", 0)["id"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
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
