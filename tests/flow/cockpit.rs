//! `flow ui`: its server, and its page in real Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::browser::{Browser, client};
use crate::support::*;

struct Server {
    process: Running,
    /// `127.0.0.1:<port>`.
    host: String,
    token: String,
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

    /// A request with a body is a POST.
    fn send(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> ureq::http::Response<ureq::Body> {
        let request = ureq::http::Request::builder().uri(format!("http://{}{path}", self.host));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        match body {
            Some(body) => client().run(
                request
                    .method("POST")
                    .header("content-type", "application/json")
                    .body(body.to_string())
                    .unwrap(),
            ),
            None => client().run(request.body(()).unwrap()),
        }
        .unwrap()
    }

    fn ask(&self, path: &str, body: Option<&Value>) -> (u16, Value) {
        let mut response = self.send(
            path,
            &[("authorization", &format!("Bearer {}", self.token))],
            body,
        );
        (
            response.status().as_u16(),
            response.body_mut().read_json().unwrap_or_default(),
        )
    }
}

fn detach(project: &Project, workflow: &str) -> String {
    project
        .workflow(workflow)
        .flow(&["run", "--detach", "--json"])
        .exits(0)
        .json()["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn every_api_route_needs_the_token_and_foreign_hosts_and_origins_are_refused() {
    let project = Project::new();
    let (run, server) = (
        detach(&project, "phases: {a: {run: await never}}"),
        Server::start(&project),
    );
    assert!(
        server.host.starts_with("127.0.0.1:")
            && server.token.len() >= 32
            && server.token != Server::start(&project).token
    );
    let status = |path: &str, headers: &[(&str, &str)], body: Option<&Value>| {
        server.send(path, headers, body).status().as_u16()
    };
    let bearer = ("authorization", &*format!("Bearer {}", server.token));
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
    for path in of_run.iter().map(String::as_str).chain([
        "/api/runs",
        "/api/harnesses",
        "/api/surroundings",
        "/api/events",
    ]) {
        let refused = [
            &[][..],
            &[("authorization", "Bearer wrong")],
            &[bearer, ("host", "evil.example")],
            &[bearer, ("origin", "http://evil.example")],
        ];
        assert_eq!(
            refused.map(|headers| status(path, headers, None)),
            [401, 401, 403, 403],
            "{path}"
        );
        assert_eq!(status(path, &[bearer], None), 200, "{path}");
    }
    assert_eq!(
        status("/", &[("host", "127.0.0.1.evil.example")], None),
        403
    );

    assert!(
        server
            .send("/?token=wrong", &[], None)
            .headers()
            .get("set-cookie")
            .is_none()
    );
    let page = server.send(&format!("/?token={}", server.token), &[], None);
    let header = |name: &str| page.headers()[name].to_str().unwrap().to_owned();
    assert_has(header("content-security-policy"), "default-src 'none'");
    assert_has(header("set-cookie"), "HttpOnly; SameSite=Strict");
    let (cookie, own) = (header("set-cookie"), format!("http://{}", server.host));
    let (cookie, actions, stop) = (
        ("cookie", cookie.split(';').next().unwrap()),
        format!("/api/runs/{run}/actions"),
        json!({ "action": "stop" }),
    );
    assert_eq!(status("/api/runs", &[cookie], None), 200);
    for foreign in [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("accept", "*/*"),
    ] {
        assert_eq!(status(&actions, &[cookie, foreign], Some(&stop)), 403);
    }
    assert!(!project.flow(&["events"]).stdout.contains("stop"));
    assert_eq!(
        status(&actions, &[cookie, ("origin", &own)], Some(&stop)),
        200
    );
}

#[test]
fn bad_requests_are_refused_and_an_answer_counts_only_for_the_question_that_was_read() {
    let project = Project::new();
    let run = project.run(
        "phases: {q: {ask: 'Pass {{iteration}}?', repeat: {until: iteration == 2, max: 2}}}",
        3,
    )["id"]
        .clone();
    let (server, path) = (
        Server::start(&project),
        format!("/api/runs/{}", run.as_str().unwrap()),
    );
    assert_eq!(
        server.ask("/api/runs", None).1,
        project.flow(&["list", "--json"]).json()
    );
    for bad in [
        "/api/runs/nope",
        "/api/nothing",
        "/page/../../etc/passwd",
        &format!("{path}/calls/7"),
        &format!("{path}/diff?phase=--x"),
    ] {
        assert_eq!(server.ask(bad, None).0, 404, "{bad}");
    }
    assert_eq!(
        server
            .ask(&format!("{path}/calls?page={}", usize::MAX), None)
            .0,
        200
    );
    let step = server.ask(&path, None).1["questions"][0]["step"].clone();
    let answer = |value: &str| {
        server.ask(
            &format!("{path}/actions"),
            Some(&json!({ "action": "answer", "step": step, "value": value })),
        )
    };
    assert_eq!(
        answer("--help"),
        (409, json!({ "error": "answer yes or no" }))
    );
    assert_eq!(answer("yes").0, 200);
    wait_until("the second question", || {
        server.ask(&path, None).1["questions"][0]["text"] == "Pass 2?"
    });
    assert_eq!(
        answer("yes"),
        (409, json!({ "error": "that question is no longer open" }))
    );
}

#[test]
fn the_event_stream_tells_of_output_and_a_huge_log_gives_only_its_end() {
    let project = Project::new();
    let run = detach(
        &project,
        "phases: {a: {run: 'note started; await go; yes | head -c 50000000 >&2 || true; echo last; note done; await never'}}",
    );
    let server = Server::start(&project);
    project.await_lines("started", 1);
    let stream = server.send(
        &format!("/api/events?run={run}"),
        &[("authorization", &format!("Bearer {}", server.token))],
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
        server
            .ask(&format!("/api/runs/{run}/calls/1/output"), None)
            .1["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    wait_until("the last line", || output().contains("last"));
    assert!(output().len() < 200_000 && output().contains("bytes left out"));
    server.process.signal(libc::SIGTERM).exits(0);
    assert_eq!(project.view()["status"], "running");
}

/// Stands between the browser and the server, and can be cut.
#[derive(Clone, Default)]
struct Line(Arc<Mutex<Option<Vec<TcpStream>>>>);

impl Line {
    fn to(host: &str) -> (Self, String) {
        let (listener, line, host) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Self::default(),
            host.to_owned(),
        );
        let (own_host, shared) = (listener.local_addr().unwrap().to_string(), line.clone());
        line.mend();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let (Some(open), Ok(far)) =
                    (&mut *shared.0.lock().unwrap(), TcpStream::connect(&host))
                else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || {
                        (
                            std::io::copy(&mut from, &mut to),
                            to.shutdown(Shutdown::Both),
                        )
                    });
                }
                open.push(near);
            }
        });
        (line, own_host)
    }

    fn cut(&self) {
        self.0
            .lock()
            .unwrap()
            .take()
            .into_iter()
            .flatten()
            .for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn mend(&self) {
        *self.0.lock().unwrap() = Some(Vec::new());
    }
}

/// Another site on this machine. It answers every request with `page`, and counts them.
fn other_site(page: String) -> (String, Arc<Mutex<usize>>) {
    let (listener, visits) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(Mutex::new(0)),
    );
    let (address, counted) = (
        format!("http://{}/", listener.local_addr().unwrap()),
        visits.clone(),
    );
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
    project.agent(
        "judge",
        &format!("[ $FLOW_MODEL != judge:down ] || exit 1; [ $FLOW_ROUND = 1 ] && echo '{finding}' || {APPROVE}"),
    );
    let server = Server::start(&project);
    let (line, host) = Line::to(&server.host);
    let browser = Browser::open(&project);
    browser
        .visit(&server.address().replace(&server.host, &host))
        .sees("There are no runs yet");
    let run = detach(
        &project,
        "phases:
  build: { workers: [{agent: bot}], queue: {tasks: [{id: a, summary: Paint it, group: ui}]}, review: {candidates: [['judge:down', 'judge:up'], 'judge:other']} }
  confirm: { needs: build, ask: 'Ship it?' }
  name: { needs: confirm, ask: 'Call it what?', free_text: true }",
    );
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

    line.cut();
    browser.sees("The server is lost");
    project.sign("more");
    line.mend();
    browser.sees("first words\nmore words");
    wait_until("the warning to go", || {
        browser.evaluate("document.querySelector('.trouble').innerText") == ""
    });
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
    let light = (browser.types("t").sees("Theme: light"), background()).1;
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
    let (project, (bait, fetches)) = (Project::new(), other_site(String::new()));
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
        "build": { "workers": [{ "agent": "bot" }], "queue": { "tasks": [markup] }, "review": { "candidates": "judge" } },
        "confirm": { "needs": "build", "ask": markup },
    } });
    let run = project.run(&workflow.to_string(), 3)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let (server, browser) = (Server::start(&project), Browser::open(&project));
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
    assert_eq!(
        (browser.errors(), *fetches.lock().unwrap()),
        (Vec::new(), 0)
    );

    let step = server.ask(&format!("/api/runs/{run}"), None).1["questions"][0]["step"].clone();
    let (actions, body) = (
        format!("http://{}/api/runs/{run}/actions", server.host),
        json!({ "action": "answer", "step": step, "value": "yes" }),
    );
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
    browser
        .visit(
            &other_site(format!(
                "<body><script>Promise.allSettled([{posts}]).then(() => document.body.append('posted'))</script>"
            ))
            .0,
        )
        .sees("posted");
    assert_eq!(project.view()["status"], "waiting");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn in_chromium_a_call_is_cancelled_and_a_run_is_stopped_and_resumed() {
    let project = Project::new();
    project.agent("bot", "await $FLOW_MODEL; echo ok");
    let run = detach(
        &project,
        "phases: {a: {agent: ['bot:one', 'bot:two'], prompt: x}, b: {needs: a, run: 'true'}}",
    );
    let (server, browser) = (Server::start(&project), Browser::open(&project));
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
    let run = project.run("phases: {wipe: {ask: Wipe it?}}", 3)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let (server, browser) = (Server::start(&project), Browser::open(&project));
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
    let workflow = "phases:
      off: {if: 'false', phases: {inner: {run: x}}}
      loop: {repeat: {until: iteration == 2, max: 2}, phases: {pick: {if: iteration == 2, ask: Go?}}}";
    let (run, server) = (
        project.run(workflow, 3)["id"].as_str().unwrap().to_owned(),
        Server::start(&project),
    );
    let page = |path| server.ask(&format!("/api/runs/{run}/phase?phase={path}"), None);
    assert_eq!(
        ["off/inner", "loop/pick"].map(|path| page(path).1["phase"]["status"].take()),
        ["skipped", "waiting"]
    );
    assert_eq!(page("nope").0, 404);
}
