//! The server by itself: who may use it, and what its routes answer.

use std::io::{BufRead, BufReader};

use super::*;

const NEVER_ENDS: &str = r#"
phases:
  a:
    run: await never
"#;

#[test]
fn each_server_listens_on_loopback_with_a_long_token_of_its_own() {
    let project = Project::new();
    let server = Server::start(&project);
    assert!(server.host.starts_with("127.0.0.1:"));
    assert!(server.token.len() >= 32);
    assert!(server.token != Server::start(&project).token);
}

#[test]
fn every_api_route_needs_the_token_and_foreign_hosts_and_origins_are_refused() {
    let project = Project::new();
    let run = detach(&project, NEVER_ENDS);
    let server = Server::start(&project);
    let bearer = ("authorization", &*server.bearer());
    let of_run = [
        "",
        "/phase?phase=a",
        "/calls",
        "/calls/1",
        "/calls/1/output",
        "/reviews",
        "/tasks",
        "/diff",
        "/changes",
        "/values",
        "/report",
        "/messages",
        "/agents",
        "/calls/1/conversation",
    ]
    .map(|view| format!("/api/runs/{run}{view}"));
    wait_until("the call", || {
        project.view()["phases"]["a"]["status"] == "running"
    });
    let of_server = [
        "/api/runs",
        "/api/harnesses",
        "/api/surroundings",
        "/api/events",
        "/api/list",
        "/api/stats",
        "/api/evals",
        "/api/workflows",
    ];
    for path in of_run.iter().map(String::as_str).chain(of_server) {
        let refused = [
            &[][..],
            &[("authorization", "Bearer wrong")],
            &[bearer, ("host", "evil.example")],
            &[bearer, ("origin", "http://evil.example")],
        ];
        assert_eq!(
            refused.map(|headers| server.status(path, headers, None)),
            [401, 401, 403, 403],
            "{path}"
        );
        assert_eq!(server.status(path, &[bearer], None), 200, "{path}");
    }
}

#[test]
fn the_page_is_refused_to_a_host_that_only_starts_like_loopback() {
    let project = Project::new();
    let server = Server::start(&project);
    assert_eq!(
        server.status("/", &[("host", "127.0.0.1.evil.example")], None),
        403
    );
}

#[test]
fn there_is_no_cookie_that_another_server_on_this_host_could_use() {
    let project = Project::new();
    let server = Server::start(&project);
    let page = server.send(&format!("/?token={}", server.token), &[], None);
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_has(policy, "default-src 'none'");
    assert!(page.headers().get("set-cookie").is_none());
    let (_, port) = server.host.split_once(':').unwrap();
    let cookie = format!("flow_{port}={}", server.token);
    assert_eq!(
        server.status("/api/runs", &[("cookie", &cookie)], None),
        401
    );
}

#[test]
fn only_the_pages_own_origin_can_act() {
    let project = Project::new();
    let run = detach(&project, NEVER_ENDS);
    let server = Server::start(&project);
    let actions = format!("/api/runs/{run}/actions");
    let stop_from = |origin: &str| {
        let headers = [("authorization", &*server.bearer()), ("origin", origin)];
        server.status(&actions, &headers, Some(&json!({ "action": "stop" })))
    };
    assert_eq!(["http://127.0.0.1:1", "null"].map(stop_from), [403, 403]);
    assert!(!project.flow(&["events"]).stdout.contains("stop"));
    assert_eq!(stop_from(&format!("http://{}", server.host)), 200);
}

const ASKS_TWICE: &str = r#"
phases:
  q:
    ask: 'Pass {{iteration}}?'
    repeat:
      until: iteration == 2
      max: 2
"#;

/// Runs [`ASKS_TWICE`] up to its first question, and gives the run's path in the API.
fn start_asking(project: &Project) -> String {
    let run = project.run(ASKS_TWICE, 3);
    format!("/api/runs/{}", run_id(&run))
}

#[test]
fn the_api_lists_runs_as_the_command_line_does() {
    let project = Project::new();
    start_asking(&project);
    let server = Server::start(&project);
    assert_eq!(
        server.api("/api/runs", None).body,
        project.flow(&["list", "--json"]).json()
    );
}

#[test]
fn a_path_that_names_nothing_is_not_found() {
    let project = Project::new();
    let path = start_asking(&project);
    let server = Server::start(&project);
    for bad in [
        "/api/runs/nope",
        "/api/nothing",
        "/page/../../etc/passwd",
        &format!("{path}/calls/7"),
        &format!("{path}/diff?phase=--x"),
    ] {
        assert_eq!(server.api(bad, None).status, 404, "{bad}");
    }
}

#[test]
fn a_page_of_calls_far_past_the_last_is_no_error() {
    let project = Project::new();
    let path = start_asking(&project);
    let server = Server::start(&project);
    let far_page = format!("{path}/calls?page={}", usize::MAX);
    assert_eq!(server.api(&far_page, None).status, 200);
}

#[test]
fn an_answer_must_fit_and_counts_only_for_the_question_that_was_read() {
    let project = Project::new();
    let path = start_asking(&project);
    let server = Server::start(&project);
    let step = server.api(&path, None).body["questions"][0]["step"].clone();
    let answer = |value: &str| {
        server.api(
            &format!("{path}/actions"),
            Some(&json!({ "action": "answer", "step": step, "value": value })),
        )
    };
    let unfit = answer("--help");
    assert_eq!(unfit.status, 409);
    assert_eq!(unfit.body, json!({ "error": "answer yes or no" }));
    assert_eq!(answer("yes").status, 200);
    wait_until("the second question", || {
        server.api(&path, None).body["questions"][0]["text"] == "Pass 2?"
    });
    let late = answer("yes");
    assert_eq!(late.status, 409);
    assert_eq!(
        late.body,
        json!({ "error": "that question is no longer open" })
    );
}

#[test]
fn the_event_stream_tells_of_output_and_a_huge_log_gives_only_its_end() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: 'note started; await go; yes | head -c 50000000 >&2 || true; echo last; note done; await never'
"#;
    let run = detach(&project, workflow);
    let server = Server::start(&project);
    project.await_lines("started", 1);
    let stream = server.send(
        &format!("/api/events?run={run}"),
        &[("authorization", &server.bearer())],
        None,
    );
    let mut changes = BufReader::new(stream.into_body().into_reader())
        .lines()
        .map(Result::unwrap)
        .filter(|line| line == "data: changed");
    assert!(changes.next().is_some());
    project.sign("go");
    assert!(changes.next().is_some());
    let output = || {
        let response = server.api(&format!("/api/runs/{run}/calls/1/output"), None);
        response.body["text"].as_str().unwrap().to_owned()
    };
    wait_until("the last line", || output().contains("last"));
    assert!(output().len() < 200_000);
    assert!(output().contains("bytes left out"));
    server.process.signal(libc::SIGTERM).exits(0);
    assert_eq!(project.view()["status"], "running");
}

#[test]
fn a_nested_phase_has_the_status_of_its_latest_pass_or_of_what_never_started_it() {
    let project = Project::new();
    let workflow = r#"
phases:
  off:
    if: 'false'
    phases:
      inner:
        run: x
  loop:
    repeat:
      until: iteration == 2
      max: 2
    phases:
      pick:
        if: iteration == 2
        ask: Go?
"#;
    let run = run_id(&project.run(workflow, 3));
    let server = Server::start(&project);
    let page = |path| server.api(&format!("/api/runs/{run}/phase?phase={path}"), None);
    assert_eq!(page("off/inner").body["phase"]["status"], "skipped");
    assert_eq!(page("loop/pick").body["phase"]["status"], "waiting");
    assert_eq!(page("nope").status, 404);
}

#[test]
fn a_call_that_no_engine_has_collected_shows_no_secret() {
    let project = Project::new();
    let secret = "sk-0123456789abcdefghij";
    project
        .agent(
            "bot",
            "note begun; await go; echo \"invalid key $API_KEY\" >&2; exit 1",
        )
        .workflow("secrets: [API_KEY]\nphases: { a: { agent: bot, prompt: x } }");
    let started =
        crate::helpers::flow_with_env(&project, "API_KEY", secret, &["run", "--detach", "--json"]);
    let run = run_id(&started.exits(0).json());
    project.await_lines("begun", 1);
    crash(&project);
    project.sign("go");
    let server = Server::start(&project);
    let call = || server.api(&format!("/api/runs/{run}/calls/1"), None).body;
    wait_until("the call to end", || call()["status"] == "ended");
    assert!(call()["error"].is_string());
    assert!(!call().to_string().contains(secret), "{}", call());
}

#[test]
fn a_run_that_has_only_commands_left_is_resumed_though_its_calls_are_used_up() {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    let workflow = r#"
budget: { calls: 1 }
phases:
  a: { agent: bot, prompt: x }
  b: { needs: a, run: '[ -e "$NOTES/mended" ]' }
"#;
    let run = run_id(&project.run(workflow, 1));
    project.sign("mended");
    let resume = json!({ "action": "resume" });
    let resumed = Server::start(&project).api(&format!("/api/runs/{run}/actions"), Some(&resume));
    assert_eq!(resumed.status, 200, "{}", resumed.body);
    project.await_status("succeeded");
}
