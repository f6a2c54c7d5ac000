//! `flow mcp`, through its protocol. `real_clis/mcp.rs` has the tests with real agents as clients.

mod client;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use client::Client;

const ONE_AGENT: &str = "phases: { work: { agent: bot, prompt: x } }";

fn with(run: &Value, name: &str, value: impl Into<Value>) -> Value {
    let mut arguments = run.clone();
    arguments[name] = value.into();
    arguments
}

#[test]
#[ignore = "installs the official SDK with npm"]
fn the_official_typescript_client_calls_every_tool() {
    let project = Project::new();
    project.agent("bot", "echo \"$prompt\" >>work.txt; echo Done.");
    let workflow = r#"
inputs: { goal: {} }
phases:
  approve: { ask: "Build {{inputs.goal}}?" }
  build: { needs: approve, agent: bot, prompt: "{{inputs.goal}}", check: "true" }
"#;
    project.workflow(workflow).commit().real_tool("node");
    let mut install = Command::new("npm");
    install
        .args(["install", "--no-audit", "--no-fund", "--prefix"])
        .arg(&project.root);
    Running::start(install.arg("@modelcontextprotocol/sdk@1.32.3"))
        .finish()
        .exits(0);
    project.write("../sdk-client.mjs", include_str!("sdk-client.mjs"));
    let mut node = project.command("node");
    Running::start(node.args(["../sdk-client.mjs", FLOW]))
        .finish()
        .exits(0)
        .says("called 11 of 11 tools");
}

#[test]
fn a_question_is_passed_on_and_a_stale_answer_is_refused() {
    let project = Project::new();
    project.agent("bot", "echo \"$prompt\" >>plan; echo A plan.");
    project.workflow("phases:\n  plan: { agent: bot, prompt: x }\n  approve: { needs: plan, ask: Go on?, revise: plan }");
    let mut client = Client::new(&project);
    let run = client.start();
    let waiting = client.wait(&run);
    assert_has(&waiting["next"], "Do not answer for them");
    let question = &waiting["questions"][0];
    assert_eq!(question["text"], "Go on?");
    assert_eq!(question["answers"], "yes|no");
    let answer = |text| {
        with(
            &with(&run, "question_id", question["question_id"].clone()),
            "answer",
            text,
        )
    };
    assert_has(
        &client.refusal("answer_question", answer("perhaps"))["error"],
        "answer yes or no",
    );

    client.call("answer_question", with(&answer("no"), "note", "Shorter."));
    let asked_again = client.wait(&run)["questions"][0]["question_id"].take();
    assert_ne!(asked_again, question["question_id"]);
    client.refusal("answer_question", answer("yes"));
    client.call(
        "answer_question",
        with(&answer("yes"), "question_id", asked_again),
    );
    assert_eq!(client.wait(&run)["status"], "succeeded");
    assert_has(&client.call("get_diff", run)["diff"], "Shorter.");
}

#[test]
fn a_run_outlives_its_client_and_its_server() {
    let project = Project::new();
    project.agent(
        "bot",
        "note calls $FLOW_RUN; await go; echo work >file; echo Done.",
    );
    project.workflow(ONE_AGENT);
    let mut client = Client::new(&project);
    let run = client.start();
    let so_far = client.call("wait_for_run", with(&run, "timeout_seconds", 0));
    assert_eq!(so_far["status"], "running");
    assert_has(&so_far["next"], "wait_for_run");
    // Other calls are answered during a wait, and the wait does not keep the server alive.
    client.send(
        "tools/call",
        json!({ "name": "wait_for_run", "arguments": run }),
    );
    assert_eq!(
        client.call("list_runs", json!({}))["runs"][0]["status"],
        "running"
    );
    let left_at = std::time::Instant::now();
    assert_eq!(client.server.wait().unwrap().code(), Some(0));
    assert!(left_at.elapsed().as_secs() < 30);

    let mut killed = Client::new(&project);
    let second_run = killed.start();
    killed.server.kill().unwrap();
    project.sign("go");
    let mut client = Client::new(&project);
    for run in [run, second_run] {
        assert_eq!(client.wait(&run)["status"], "succeeded");
    }
    assert_eq!(project.lines("calls").len(), 2);
}

#[test]
fn a_failure_and_a_caveat_are_not_told_as_a_plain_success() {
    let project = Project::new();
    project.agent("bot", "echo work >>file; echo Done.");
    project.agent("critic", "echo 'VERDICT: NEEDS_CHANGES'");
    let mut client = Client::new(&project);
    project.workflow(
        "phases: { work: { agent: bot, prompt: x, max_rounds: 1, check: 'echo red; false' } }",
    );
    let run = client.start();
    let failed = client.wait(&run);
    assert_eq!(failed["phases"], json!({ "work": "failed" }));
    assert_has(&failed["summary"], "red");
    assert_has(&failed["next"], "do not present its work as done");
    assert_has(
        &client.call("get_diff", run.clone())["next"],
        "`phase` set to `work`",
    );
    let phase = with(&run, "phase", "work");
    assert_has(&client.call("get_diff", phase.clone())["diff"], "+work");
    assert_eq!(
        client.call("get_run", phase)["phase_result"]["status"],
        "failed"
    );
    assert_has(&failed["user_commands"], "flow resume");
    client.refusal("continue_run", with(&run, "text", "More."));

    let waived = "review: { candidates: [critic] }, max_rounds: 1, on_exhausted: accept";
    project.workflow(&format!(
        "phases: {{ work: {{ agent: bot, prompt: x, {waived} }} }}"
    ));
    let run = client.start();
    let succeeded = client.wait(&run);
    assert_has(&succeeded["caveats"], "waived");
    assert_has(&succeeded["next"], "It has caveats");
}

#[test]
fn only_built_ins_and_the_projects_own_files_and_runs_are_reached() {
    let project = Project::new();
    let outside = project.root.join("outside.yaml");
    std::fs::write(&outside, "phases: { a: { run: note ran } }").unwrap();
    project.write(
        "workflows/own.yaml",
        "description: Ours\nphases: { a: { run: 'true' } }",
    );
    project.write("workflows/broken.yaml", "phases: { a: { rn: 'true' } }");
    std::os::unix::fs::symlink(&outside, project.dir.join("workflows/link.yaml")).unwrap();
    let mut client = Client::new(&project);
    let absolute = outside.to_str().unwrap();
    for workflow in [
        "../outside.yaml",
        absolute,
        "link",
        "workflows/link.yaml",
        "../other//a.yaml@main",
    ] {
        for tool in ["start_run", "validate_workflow"] {
            let refusal = client.refusal(tool, json!({ "workflow": workflow }));
            assert_has(
                &refusal["error"],
                "not a built-in workflow or a file inside the project",
            );
        }
    }
    assert_eq!(project.note("ran"), "");
    let listed = client.call("list_workflows", json!({}))["workflows"].take();
    assert_has(&listed[0]["error"], "validate_workflow");
    assert_eq!(listed[1]["description"], "Ours");
    assert_eq!(listed[2]["workflow"], "builtin:task");
    let broken = client.call("validate_workflow", json!({ "workflow": "broken" }));
    assert_eq!(broken["is_valid"], false);
    assert_eq!(broken["diagnostics"][0]["help"], "did you mean `run`?");
    let unfilled = client.refusal(
        "start_run",
        json!({ "workflow": "task", "inputs": { "gaol": "x" } }),
    );
    assert_has(&unfilled["diagnostics"], "did you mean `goal`?");

    let run = json!({ "run": client.call("start_run", json!({ "workflow": "own" }))["run"] });
    assert_eq!(client.wait(&run)["status"], "succeeded");
    let other = Project::new();
    let mut stranger = Client::connect(other.command(FLOW).env("FLOW_HOME", &project.state));
    stranger.initialize();
    assert_has(
        &stranger.refusal("stop_run", run)["error"],
        "another project",
    );
    assert_eq!(stranger.call("list_runs", json!({}))["runs"], json!([]));
}

#[test]
fn inputs_keep_their_types_and_stay_text() {
    let project = Project::new();
    let inputs = "inputs: { text: {}, n: { type: integer }, list: { type: array } }";
    let outputs = "outputs: { all: '[inputs.text, inputs.n + 1, inputs.list[0]]' }";
    project.workflow(&format!(
        "{inputs}\nphases: {{ a: {{ run: 'true' }} }}\n{outputs}"
    ));
    let mut client = Client::new(&project);
    let as_for_a_file =
        json!({ "workflow": "flow", "inputs": { "text": "@README", "n": 2, "list": [] } });
    assert_has(
        &client.refusal("start_run", as_for_a_file)["error"],
        "reads no file",
    );
    let inputs = json!({ "text": "@someone", "n": 2, "list": [true] });
    let started = client.call("start_run", json!({ "workflow": "flow", "inputs": inputs }));
    client.wait(&json!({ "run": started["run"] }));
    assert_eq!(
        project.view()["outputs"]["all"],
        json!(["@someone", 3, true])
    );
}

#[test]
fn an_agent_of_a_run_cannot_start_another() {
    let project = Project::new();
    project.workflow("phases: { a: { run: 'true' } }");
    project.commit().flow(&["run", "--keep-worktrees"]).exits(0);
    for mut client in [
        Client::connect(project.command(FLOW).env("FLOW_ROLE", "agent")),
        Client::connect(project.command(FLOW).current_dir(&project.worktrees()[0])),
    ] {
        client.initialize();
        let refusal = client.refusal("start_run", json!({ "workflow": "flow.yaml" }));
        assert_eq!(refusal["next"], "Do the task yourself.");
    }
}

#[test]
fn a_long_diff_comes_in_parts_that_make_up_the_whole() {
    let project = Project::new();
    let script = "yes '\"é\\\\\"' | head -n 9000 >quotes; yes x | head -n 30000 | tr -d '\\n' >one-line; \
                  for n in {1..900}; do touch a-file-with-a-long-name-$n; done";
    project.workflow(
        &json!({ "phases": { "a": { "run": format!("set +o pipefail; {script}") } } }).to_string(),
    );
    let mut client = Client::new(&project);
    let run = client.start();
    assert_eq!(client.wait(&run)["status"], "succeeded");
    let mut part = client.call("get_diff", run.clone());
    assert_eq!(part["changed_files"], 902);
    let mut whole = part["diff"].as_str().unwrap().to_owned();
    while !part["next_offset"].is_null() {
        part = client.call("get_diff", with(&run, "offset", part["next_offset"].take()));
        whole += part["diff"].as_str().unwrap();
    }
    assert_eq!(whole, project.flow(&["diff"]).stdout);
    let one_file = client.call("get_diff", with(&run, "file", "quotes"));
    assert!(
        one_file["diff"]
            .as_str()
            .unwrap()
            .starts_with("diff --git a/quotes")
    );
    assert_has(
        &client.refusal("get_diff", with(&run, "file", "qoutes"))["error"],
        "`quotes`",
    );
    assert_eq!(
        client.call("get_diff", with(&run, "offset", u64::MAX))["diff"],
        ""
    );
}

#[test]
fn no_bad_message_or_file_ends_the_session() {
    let project = Project::new();
    project.write(
        "huge.yaml",
        format!("phases: {{}}\n#{}", "x".repeat(9 << 20)),
    );
    project.write("greedy.yaml", "phases: { a: { prompt_file: /dev/stdin } }");
    let mistakes: String = (0..3000)
        .map(|n| format!("  p{n}: {{ rn: x }}\n"))
        .collect();
    project.write("wrong.yaml", format!("phases:\n{mistakes}"));
    let mut client = Client::connect(&mut project.command(FLOW));
    let oversized = vec![b'x'; 17 << 20];
    let bad_lines = [
        &b"not json"[..],
        b"\xff\xfe",
        b"[]",
        br#"{"jsonrpc": "2.0", "id": {}, "method": 1}"#,
        br#"{"jsonrpc": "2.0", "id": "stray", "result": {}}"#,
        br#"{"jsonrpc": "2.0", "method": "no/such"}"#,
        &oversized,
    ];
    bad_lines.iter().for_each(|line| client.send_line(line));
    client.initialize();
    bad_lines.iter().for_each(|line| client.send_line(line));
    assert_eq!(
        client.request("no/such", json!({}))["error"]["code"],
        -32601
    );
    assert!(client.request("tools/call", json!({ "name": "nope" }))["error"].is_object());
    let misnamed = json!({ "name": "get_run", "arguments": { "id": "x" } });
    let misnamed = client.request("tools/call", misnamed)["result"].take();
    assert_eq!(misnamed["isError"], true);
    assert_has(&misnamed, "expected `run`");
    assert_has(
        &client.refusal("get_run", json!({ "run": "nope" }))["next"],
        "list_runs",
    );
    for (file, words) in [
        ("huge.yaml", "8 MiB"),
        ("greedy.yaml", "ordinary"),
        ("wrong.yaml", "left out"),
    ] {
        assert_has(
            &client.call("validate_workflow", json!({ "workflow": file }))["diagnostics"],
            words,
        );
    }
    assert_has(
        &client.refusal("start_run", json!({ "workflow": "huge.yaml" }))["diagnostics"],
        "8 MiB",
    );
}

#[test]
fn a_secret_in_unfinished_work_is_masked_in_its_diff() {
    let project = Project::new();
    project
        .write(".gitignore", ".env\n")
        .write(".env", "API_TOKEN=made-up-0123456789abcdefghij\n");
    project.agent("bot", "cat .env >leak; note leaked; await go");
    project
        .workflow(&format!("workspace: {{ copy: [.env] }}\n{ONE_AGENT}"))
        .commit();
    let mut client = Client::new(&project);
    let run = client.start();
    project.await_lines("leaked", 1);
    assert_has(
        &client.call("get_diff", with(&run, "phase", "work"))["diff"],
        "+API_TOKEN=[masked:API_TOKEN]",
    );
    project.flow(&["kill"]).exits(0);
}

#[test]
fn a_run_that_is_asked_to_stop_says_so_and_no_answer_restarts_it() {
    let project = Project::new();
    project.workflow("phases: { a: { ask: Go on? }, b: { run: note started; await go } }");
    let mut client = Client::new(&project);
    let run = client.start();
    let question = client.wait(&run)["questions"][0]["question_id"].take();
    project.await_lines("started", 1);
    client.call("stop_run", run.clone());
    wait_until("the stop to be on record", || {
        client.call("get_run", run.clone())["is_stopping"] == true
    });
    assert_has(&client.call("get_run", run.clone())["next"], "flow kill");
    project.sign("go");
    assert_eq!(client.wait(&run)["status"], "stopped");
    let answer = with(&with(&run, "question_id", question), "answer", "yes");
    assert_has(
        &client.refusal("answer_question", answer)["error"],
        "is stopped",
    );
    assert_eq!(project.view()["status"], "stopped");
}

#[test]
fn the_next_step_fits_a_merge_a_failed_landing_and_a_spent_budget() {
    let project = Project::new();
    project.agent("bot", "echo $FLOW_RUN >>README; echo Done.");
    let mut client = Client::new(&project);
    let mut ending_with = |settings: &str| {
        project.workflow(&format!("{settings}\nphases: {{ a: {{ agent: bot, prompt: x }}, b: {{ needs: a, agent: bot, prompt: x }} }}"));
        let run = client.start();
        client.wait(&run)
    };
    assert_has(&ending_with("land: merge")["next"], "already merged");
    assert_has(
        &ending_with("budget: { calls: 1 }")["user_commands"],
        "--budget-calls",
    );
    project.write("README", "edited by the user");
    assert_has(
        &ending_with("land: merge")["next"],
        "The work is finished and on its branch",
    );
}

#[test]
fn outside_a_repository_no_run_is_started() {
    let project = Project::without_git();
    project.workflow("phases: { a: { run: note ran } }");
    let refusal = Client::new(&project).refusal("start_run", json!({ "workflow": "flow" }));
    assert_has(&refusal["error"], "not in a git repository");
}

#[test]
fn in_a_repository_with_no_commit_no_run_is_started() {
    let project = Project::without_git();
    project.git(&["init", "-q"]);
    project.workflow("phases: { a: { run: note ran } }");
    let refusal = Client::new(&project).refusal("start_run", json!({ "workflow": "flow" }));
    assert_has(&refusal["error"], "has no commit");
}
