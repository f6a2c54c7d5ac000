//! `flow ui`: its server, and its page in real Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::browser::{Browser, client};
use crate::helpers::{detach, run_id};
use crate::support::*;

/// A running `flow ui`.
struct Server {
    process: Running,
    /// The address that it listens on, as `127.0.0.1:<port>`.
    host: String,
    token: String,
}

/// The status and JSON body of an answer from the server's API.
struct ApiResponse {
    status: u16,
    body: Value,
}

impl Server {
    fn start(project: &Project) -> Self {
        let process = project.spawn(&["ui", "--port", "0", "--no-open"]);
        wait_until("the server's address", || process.stdout().contains('\n'));
        let line = process.stdout();
        let (host, token) = line
            .trim_end()
            .strip_prefix("http://")
            .unwrap()
            .split_once("/?token=")
            .unwrap();
        Self {
            host: host.to_owned(),
            token: token.to_owned(),
            process,
        }
    }

    fn address(&self) -> String {
        format!("http://{}/?token={}", self.host, self.token)
    }

    /// The value of an `authorization` header that the server accepts.
    fn bearer(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Sends a request with only these headers: a POST if it has a body, and otherwise a GET.
    fn send(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> ureq::http::Response<ureq::Body> {
        let url = format!("http://{}{path}", self.host);
        let mut request = ureq::http::Request::builder().uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let Some(body) = body else {
            return client().run(request.body(()).unwrap()).unwrap();
        };
        let request = request
            .method("POST")
            .header("content-type", "application/json");
        client()
            .run(request.body(body.to_string()).unwrap())
            .unwrap()
    }

    fn status(&self, path: &str, headers: &[(&str, &str)], body: Option<&Value>) -> u16 {
        self.send(path, headers, body).status().as_u16()
    }

    /// Sends a request with the server's token.
    fn api(&self, path: &str, body: Option<&Value>) -> ApiResponse {
        let mut response = self.send(path, &[("authorization", &self.bearer())], body);
        ApiResponse {
            status: response.status().as_u16(),
            body: response.body_mut().read_json().unwrap_or_default(),
        }
    }
}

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
fn a_wrong_token_gets_no_cookie() {
    let project = Project::new();
    let server = Server::start(&project);
    let page = server.send("/?token=wrong", &[], None);
    assert!(page.headers().get("set-cookie").is_none());
}

#[test]
fn the_token_gets_a_cookie_with_which_only_the_pages_own_origin_can_act() {
    let project = Project::new();
    let run = detach(&project, NEVER_ENDS);
    let server = Server::start(&project);
    wait_until("the call", || {
        project.view()["phases"]["a"]["status"] == "running"
    });
    let page = server.send(&format!("/?token={}", server.token), &[], None);
    let header = |name: &str| page.headers()[name].to_str().unwrap().to_owned();
    assert_has(header("content-security-policy"), "default-src 'none'");
    assert_has(header("set-cookie"), "HttpOnly; SameSite=Strict");
    let set_cookie = header("set-cookie");
    let cookie = ("cookie", set_cookie.split(';').next().unwrap());
    let own = format!("http://{}", server.host);
    let actions = format!("/api/runs/{run}/actions");
    let stop = json!({ "action": "stop" });
    assert_eq!(server.status("/api/runs", &[cookie], None), 200);
    for foreign in [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("accept", "*/*"),
    ] {
        assert_eq!(
            server.status(&actions, &[cookie, foreign], Some(&stop)),
            403
        );
    }
    assert!(!project.flow(&["events"]).stdout.contains("stop"));
    assert_eq!(
        server.status(&actions, &[cookie, ("origin", &own)], Some(&stop)),
        200
    );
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

/// A TCP proxy between the browser and the server, with which a test drops their connections.
struct Proxy {
    /// The address that it listens on, as `127.0.0.1:<port>`.
    host: String,
    /// The browser's open connections, or `None` while the proxy is disconnected.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Proxy {
    fn to(server_host: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            host: listener.local_addr().unwrap().to_string(),
            connections: Arc::new(Mutex::new(Some(Vec::new()))),
        };
        let connections = proxy.connections.clone();
        let server_host = server_host.to_owned();
        std::thread::spawn(move || {
            for browser in listener.incoming().flatten() {
                let mut connections = connections.lock().unwrap();
                let Some(open) = &mut *connections else {
                    continue;
                };
                let Ok(server) = TcpStream::connect(&server_host) else {
                    continue;
                };
                forward(&browser, &server);
                forward(&server, &browser);
                open.push(browser);
            }
        });
        proxy
    }

    fn disconnect(&self) {
        let open = self.connections.lock().unwrap().take();
        for stream in open.unwrap_or_default() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    fn reconnect(&self) {
        *self.connections.lock().unwrap() = Some(Vec::new());
    }
}

/// Copies one stream to another in the background, and closes the second when the first ends.
fn forward(from: &TcpStream, to: &TcpStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// Serves `page` as another site on this machine. Gives its address and its count of requests.
fn other_site(page: String) -> (String, Arc<Mutex<usize>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let visits = Arc::new(Mutex::new(0));
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let counted = visits.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            *counted.lock().unwrap() += 1;
            let page = page.clone();
            std::thread::spawn(move || {
                let _ = stream.read(&mut [0; 8192]);
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{page}",
                    page.len()
                )
            });
        }
    });
    (address, visits)
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn in_chromium_a_live_run_is_watched_answered_and_seen_to_end() {
    let project = Project::new();
    project.agent(
        "bot",
        "echo $FLOW_ROUND >$FLOW_TASK; echo first words; await more; echo more words; await go",
    );
    let finding = r#"{"verdict": "request_changes", "summary": "Not yet", "findings": [{"file": "a", "line": 1, "message": "Too small"}]}"#;
    let script = format!(
        "[ $FLOW_MODEL != judge:down ] || exit 1
        [ $FLOW_ROUND = 1 ] && echo '{finding}' || {APPROVE}"
    );
    project.agent("judge", &script);
    let server = Server::start(&project);
    let proxy = Proxy::to(&server.host);
    let host = &proxy.host;
    let browser = Browser::open(&project);
    browser
        .visit(&server.address().replace(&server.host, host))
        .sees("There are no runs yet");
    let workflow = r#"
phases:
  build:
    workers:
      - agent: bot
    queue:
      tasks:
        - id: a
          summary: Paint it
          group: ui
    review:
      candidates: [['judge:down', 'judge:up'], 'judge:other']
  confirm:
    needs: build
    ask: 'Ship it?'
  name:
    needs: confirm
    ask: 'Call it what?'
    free_text: true
"#;
    let run = detach(&project, workflow);
    browser
        .clicks(&run)
        .sees("ui 0/1")
        .sees("first words")
        .clicks("w0")
        .sees("Never use `git stash`");
    assert_eq!(
        browser.evaluate("location.href"),
        format!("http://{host}/runs/{run}/calls/1")
    );
    assert_eq!(browser.errors(), [] as [Value; 0]);

    proxy.disconnect();
    browser.sees("The server is lost");
    project.sign("more");
    proxy.reconnect();
    browser.sees("first words\nmore words");
    wait_until("the warning to go", || {
        browser.evaluate("document.querySelector('.trouble').innerText") == ""
    });
    // Reading the errors discards those that the lost connection caused.
    browser.errors();

    project.sign("go");
    browser
        .sees("Ship it?")
        .types("3")
        .sees("asks for changes")
        .sees("a:1 Too small")
        .sees("fell back to judge:up");
    browser
        .types("2")
        .sees("judge:other reviewer r2")
        .types("4")
        .sees("Paint it")
        .sees("1 complete");
    browser
        .types("5")
        .sees("+2")
        .clicks("yes")
        .sees("Call it what?");
    browser
        .types("a\trho 1\t\n")
        .types("1")
        .sees("the run succeeded")
        .clicks("name")
        .sees("Output\nrho 1");
    assert_eq!(
        browser.evaluate("document.getElementById('status').innerText"),
        "succeeded"
    );

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    browser.types("t").sees("Theme: light");
    let light = background();
    browser
        .types("t")
        .visit(&format!("http://{host}/harnesses"))
        .sees("Theme: dark")
        .sees("judge\thealthy");
    assert_ne!(background(), light);
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn in_chromium_what_agents_wrote_is_text_and_another_site_can_do_nothing() {
    let project = Project::new();
    let (bait, fetches) = other_site(String::new());
    let markup =
        format!("<script>document.title='owned'</script><img src={bait} onerror=alert(1)>");
    project.agent(
        "bot",
        &format!("echo '{markup}' >'<b>.html'; echo '{markup}'"),
    );
    project.agent(
        "judge",
        &format!(
            "echo '{}'",
            json!({ "verdict": "approve", "summary": markup })
        ),
    );
    let workflow = json!({ "phases": {
        "build": {
            "workers": [{ "agent": "bot" }],
            "queue": { "tasks": [markup] },
            "review": { "candidates": "judge" },
        },
        "confirm": { "needs": "build", "ask": markup },
    } });
    let run = run_id(&project.run(&workflow.to_string(), 3));
    let server = Server::start(&project);
    let browser = Browser::open(&project);
    browser.visit(&server.address());
    for view in [
        "",
        "/calls/1",
        "/reviews",
        "/tasks",
        "/diff",
        "/phase?phase=build",
    ] {
        browser
            .visit(&format!("http://{}/runs/{run}{view}", server.host))
            .sees("confirm asks");
        assert_has(
            browser.evaluate("document.querySelector('.tabs + div').innerText"),
            "<img src=",
        );
        assert_eq!(
            browser.evaluate("document.querySelectorAll('main img, main script, main b').length"),
            0
        );
    }
    assert!(browser.errors().is_empty());
    assert_eq!(*fetches.lock().unwrap(), 0);

    let step = server.api(&format!("/api/runs/{run}"), None).body["questions"][0]["step"].clone();
    let actions = format!("http://{}/api/runs/{run}/actions", server.host);
    let body = json!({ "action": "answer", "step": step, "value": "yes" });
    let post = |more: &str| {
        format!(
            "fetch('{actions}', {{method: 'POST', credentials: 'include', body: JSON.stringify({body}), {more}}})"
        )
    };
    let posts = [
        post("mode: 'no-cors'"),
        post("headers: {'content-type': 'application/json'}"),
    ]
    .join(",");
    let page = format!(
        "<body><script>Promise.allSettled([{posts}]).then(() => document.body.append('posted'))</script>"
    );
    let (other_address, _) = other_site(page);
    browser.visit(&other_address).sees("posted");
    assert_eq!(project.view()["status"], "waiting");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn in_chromium_a_call_is_cancelled_and_a_run_is_stopped_and_resumed() {
    let project = Project::new();
    project.agent("bot", "await $FLOW_MODEL; echo ok");
    let workflow = r#"
phases:
  a:
    agent: ['bot:one', 'bot:two']
    prompt: x
  b:
    needs: a
    run: 'true'
"#;
    let run = detach(&project, workflow);
    let server = Server::start(&project);
    let browser = Browser::open(&project);
    browser
        .visit(&format!("http://{}/runs/{run}", server.host))
        .sees("Open the address that flow ui printed");
    browser
        .visit(&server.address())
        .sees(&run)
        .types("j\n")
        .clicks("#1")
        .clicks("Cancel this call")
        .confirms()
        .sees("Call 1 of run");
    browser
        .clicks("Overview")
        .sees("working\tbot:two")
        .clicks("Stop")
        .confirms()
        .sees("stopping");
    project.sign("bot:two");
    browser.clicks("Resume").sees("the run succeeded");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn in_chromium_the_second_click_of_a_double_one_answers_nothing() {
    let project = Project::new();
    let workflow = r#"
phases:
  wipe:
    ask: Wipe it?
"#;
    let run = run_id(&project.run(workflow, 3));
    let server = Server::start(&project);
    let browser = Browser::open(&project);
    browser
        .visit(&server.address())
        .clicks(&run)
        .sees("Wipe it?");
    browser.evaluate("document.querySelector('.choices button').dispatchEvent(new MouseEvent('click', {detail: 2}))");
    browser.clicks("no").sees("the run failed");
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
