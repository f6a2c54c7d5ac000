//! A live run followed in real Chromium, and what agents and other sites cannot do to the page.

use super::*;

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
        .has(".added", &["2"])
        .clicks("yes")
        .sees("Call it what?");
    browser
        .types("a\t\trho 1\t\n")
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
        .sees("judge\n\thealthy");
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
        wait_until("the markup, as text", || {
            browser.texts(".view")[0].contains("<img src=")
        });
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
        .sees("working\t\nbot:two")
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
        .sees("wipe asks");
    browser.evaluate("document.querySelector('.choices button').dispatchEvent(new MouseEvent('click', {detail: 2}))");
    browser.clicks("no").sees("the run failed");
}
