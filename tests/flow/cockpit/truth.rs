//! What the page says of runs, in real Chromium, against what the command line says.

use regex::Regex;

use super::*;
use crate::helpers::flow_in;

/// The rows of the table with this first heading in a command's output. Each has a cell for each
/// of `columns`, cut out by the place of its heading.
fn printed_table(output: &str, columns: &[&str]) -> Vec<Vec<String>> {
    let mut lines = output
        .lines()
        .skip_while(|line| !line.starts_with(&format!("{} ", columns[0])));
    let heading = lines
        .next()
        .unwrap_or_else(|| panic!("no {columns:?} in:\n{output}"));
    let words = Regex::new(r"\S+").unwrap();
    let starts = Vec::from_iter(words.find_iter(heading).map(|it| (it.as_str(), it.start())));
    let cell = |line: &str, column: &str| {
        let index = starts.iter().position(|(name, _)| *name == column).unwrap();
        let end = starts
            .get(index + 1)
            .map_or(usize::MAX, |(_, start)| *start);
        let text = String::from_iter(line.chars().take(end).skip(starts[index].1));
        text.trim_end().to_owned()
    };
    let row = |line| Vec::from_iter(columns.iter().map(|column| cell(line, column)));
    lines.take_while(|line| !line.is_empty()).map(row).collect()
}

/// For each element that `rows` selects, the text of its parts that `cells` select.
fn shown_table(browser: &Browser, rows: &str, cells: &[&str]) -> Vec<Vec<String>> {
    let columns = Vec::from_iter(
        cells
            .iter()
            .map(|cell| browser.texts(&format!("{rows} {cell}"))),
    );
    let row = |index: usize| Vec::from_iter(columns.iter().map(|column| column[index].clone()));
    (0..columns[0].len()).map(row).collect()
}

/// Each run first pays $4.125, which Rust and JavaScript round differently, and makes a call with no
/// price.
fn workflow_ending_in(last_phase: &str) -> String {
    format!(
        "phases:
  paid: {{ agent: dear, prompt: x }}
  free: {{ needs: paid, agent: plain, prompt: x }}
  last: {{ needs: free, {last_phase} }}
  after: {{ needs: last, run: 'true' }}"
    )
}

/// A run that is running, and one each that waits, failed, was waived, mocked, stopped or crashed.
fn runs_of_every_kind(project: &Project) {
    priced_agent(project, "dear", 4.125, "echo Done.");
    project
        .agent("plain", "echo $FLOW_PHASE >file; echo Done.")
        .agent("judge", REJECT);
    project.run(&workflow_ending_in("ask: 'Go?'"), 3);
    project.run(&workflow_ending_in("run: 'false'"), 1);
    let waived = "agent: plain, prompt: x, max_rounds: 1, on_exhausted: accept, review: { candidates: judge }";
    project.run(&workflow_ending_in(waived), 0);
    project.write("../mock.yaml", "replies: [{ reply: Done., cost_usd: 100 }]");
    project.workflow(&workflow_ending_in("run: 'true'"));
    project.flow(&["run", "--mock", "../mock.yaml"]).exits(0);
    let never_ends = workflow_ending_in("run: 'note begun; await never'");
    for number in 1..=3 {
        detach(project, &never_ends);
        project.await_lines("begun", number);
        match number {
            1 => _ = project.flow(&["kill"]).exits(0),
            2 => crash(project),
            _ => {}
        }
    }
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn every_state_count_and_cost_is_the_command_lines() {
    let project = Project::new();
    runs_of_every_kind(&project);
    let cockpit = Cockpit::open(&project);
    let browser = cockpit.sees("7 runs, $24.75 and 8 unpriced calls, without 1 mocked run");
    let listed = printed_table(
        &project.flow(&["list"]).stdout,
        &["RUN", "STATUS", "CALLS", "COST"],
    );
    let cells = [
        "a",
        ".badge:first-child",
        "[data-label=Calls]",
        "[data-label=Cost]",
    ];
    assert_eq!(shown_table(browser, "tbody", &cells), listed);
    let statuses = Vec::from_iter(listed.iter().map(|row| row[1].as_str()));
    assert_eq!(
        statuses,
        [
            "running",
            "crashed",
            "stopped",
            "succeeded",
            "succeeded",
            "failed",
            "waiting"
        ]
    );
    assert_eq!(listed[0][3], "$4.12 and 1 unpriced call");

    for row in &listed {
        let id = &row[0];
        cockpit.shows(&format!("/runs/{id}")).sees("Latest events");
        let figures = browser.texts("#status, [data-of='Agent calls'], [data-of=Cost]");
        assert_eq!(figures, [&*row[1], &row[3], &row[2]]);
        let printed = project.flow(&["view", id]).stdout;
        let phases = shown_table(browser, ".node", &["strong", ".state", ".cost"]);
        assert_eq!(
            phases,
            printed_table(&printed, &["PHASE", "STATUS", "COST"]),
            "{id}"
        );
        let run = project.flow(&["view", id, "--json"]).json();
        assert_eq!(
            browser.texts("#caveats li").len(),
            run["caveats"].as_array().unwrap().len()
        );

        browser.clicks("Timeline").sees("at work");
        let calls = project.flow(&["logs", id, "--json"]).json();
        assert_eq!(
            json!(browser.texts(".rows .status")),
            json!(field_of_each(&calls, "status"))
        );
    }
    assert_eq!(browser.errors(), [] as [Value; 0]);

    cockpit
        .shows("/harnesses")
        .sees("dear\n\thealthy\t0\t6\t0\t$24.75");
    cockpit.shows("/").sees("Needs you");
    assert_eq!(
        browser.texts(".concerns .badge"),
        ["question", "crashed", "failed", "stopped", "caveat"]
    );
    assert_eq!(browser.evaluate("document.title"), "(5) Runs · flow");
    assert_eq!(browser.texts("tbody .badge + .badge"), ["mocked"]);
    browser.clicks("Dismiss").sees("Runs (4 for you)");
    cockpit.shows("/").sees("Runs (4 for you)");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_long_list_has_pages_filters_and_a_whole_total_and_back_returns_to_its_place() {
    let project = Project::new();
    let plain = "workspace: { isolation: none }\nphases: { a: { run: 'true' } }";
    project.run(&format!("name: needle\n{plain}"), 0);
    for _ in 0..201 {
        project.run(plain, 0);
    }
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .sees("202 runs")
        .clicks("152 earlier")
        .sees("50 later");
    let last = browser.texts("tbody a").pop().unwrap();
    browser.evaluate("scrollTo(0, document.body.scrollHeight)");
    let place = browser.evaluate("scrollY");
    assert!(place.as_f64().unwrap() > 100.0);
    browser
        .clicks(&last)
        .sees("Latest events")
        .goes_back()
        .sees("50 later");
    assert_eq!(browser.evaluate("scrollY"), place);

    browser
        .fills("Find", "NEEDLE")
        .sees("1 run\n")
        .sees("needle");
    browser.chooses("Status", "failed").sees("No run matches.");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_run_of_another_project_has_that_projects_name() {
    let project = Project::new();
    project.write(
        "../elsewhere/flow.yaml",
        "workspace: { isolation: none }\nphases: { q: { ask: 'Go?' } }",
    );
    let run = flow_in(
        &project,
        &project.root.join("elsewhere"),
        &["run", "--json"],
    )
    .exits(3)
    .json();
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .sees("in elsewhere")
        .clicks("Every project")
        .sees("1 run");
    assert_eq!(
        browser.texts("td[data-label=Project], .project"),
        ["project", "elsewhere"]
    );
    browser.clicks(&run_id(&run)).sees("q asks");
    assert_eq!(browser.texts(".project"), ["elsewhere"]);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn each_pass_of_a_loop_is_its_own_and_every_item_is_listed() {
    let project = Project::new();
    let workflow = format!(
        r#"
phases:
  loop:
    repeat: {{ until: iteration == 2, max: 2 }}
    phases:
      say: {{ run: [echo, 'in pass {{{{iteration}}}}'] }}
  port:
    needs: loop
    for_each: {}
    max_parallel: 1
    run: [sh, -c, '[ {{{{index}}}} -lt 3 ] || await never']
"#,
        json!(Vec::from_iter(0..40))
    );
    let run = detach(&project, &workflow);
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .shows(&format!("/runs/{run}"))
        .sees("3 of 40")
        .clicks("port")
        .sees("each[39]");
    let third_to_fifth = ".node:nth-child(n+3):nth-child(-n+5) .state";
    browser.has(third_to_fifth, &["succeeded", "running", "pending"]);
    assert_eq!(browser.texts(".node").len(), 40);
    browser
        .clicks("Timeline")
        .sees("loop/pass[2]/say")
        .clicks("loop/pass[1]/say")
        .sees("Output\nin pass 1");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_panel_shows_how_each_seat_stands_and_why_it_decided() {
    let project = Project::new();
    project
        .agent("bot", "echo x >file; echo Done.")
        .agent("easy", APPROVE)
        .agent("broken", "echo 'it broke' >&2; exit 1")
        .agent("stuck", "await never")
        .agent("strict", &format!("await go; {REJECT}"));
    let workflow = r#"
phases:
  work:
    agent: bot
    prompt: x
    max_rounds: 1
    on_exhausted: ask
    review:
      quorum: 1
      candidates: [easy, broken, stuck, { model: strict, persona: security, required: true }]
"#;
    let run = detach(project.cap(8), workflow);
    let cockpit = Cockpit::open(&project);
    let browser = cockpit.shows(&format!("/runs/{run}/reviews"));
    let seats = ".seat header .badge";
    browser.has(seats, &["replied", "failed", "running", "running"]);
    browser
        .clicks("stuck")
        .clicks("Cancel this call")
        .confirms()
        .sees("has ended.");
    browser
        .clicks("Reviews")
        .has(seats, &["replied", "failed", "cancelled", "running"]);
    project.sign("go");
    browser
        .has(
            seats,
            &["approved", "failed", "cancelled", "asks for changes"],
        )
        .sees("persona: security · required")
        .sees("It had 1 approval, and its quorum is 1. strict is required, and asked for changes.")
        .sees("Accept it as it is?");
    assert_has(&browser.texts(".question")[0], "It logs the password.");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn the_task_board_says_what_flow_tasks_says() {
    let project = Project::new();
    project
        .agent("bot", "[ $FLOW_TASK = fine ] || { echo 'no such table' >&2; exit 1; }; echo x >file; echo Done.")
        .agent("judge", REJECT)
        .write("tasks/pending/fine.md", "Do it")
        .write("tasks/pending/hard.md", "Do the impossible");
    let workflow = r#"
phases:
  build:
    workers: [{ agent: bot }]
    queue: { dir: tasks }
    max_rounds: 1
    on_exhausted: accept
    review: { candidates: judge }
"#;
    let run = run_id(&project.run(workflow, 1));
    project.flow(&["tasks"]).says("merged, waived");
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .shows(&format!("/runs/{run}/tasks"))
        .sees("1 complete · 1 failed");
    assert_eq!(
        browser.texts(".column li .badge"),
        ["merged", "waived", "error"]
    );
    browser
        .clicks("hard")
        .has(".view .title .badge", &["failed", "error"]);
    assert_has(&browser.texts(".view .reason")[0], "no such table");

    browser.clicks("Tasks").sees("1 complete · 1 failed");
    project
        .flow(&["tasks", "requeue", "--dir", "tasks"])
        .exits(0);
    browser.sees("1 complete · 1 pending");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_crashed_runs_call_has_one_state_once_it_has_ended() {
    let project = Project::new();
    let run = detach(&project, "phases: { a: { run: 'note begun; await go' } }");
    project.await_lines("begun", 1);
    crash(&project);
    let cockpit = Cockpit::open(&project);
    let browser = cockpit.shows(&format!("/runs/{run}/calls/1"));
    browser
        .clicks("Cancel this call")
        .confirms()
        .sees("A resume of the run collects the result");
    browser
        .has(".view .title .badge", &["ended"])
        .has(".view button", &[])
        .sees("it failed (killed)");
    browser.clicks("Timeline").has(".rows .status", &["ended"]);
    browser
        .clicks("Overview")
        .has("td[data-label=State]", &["ended"]);
    let printed = project.flow(&["view"]).stdout;
    assert_eq!(
        printed_table(&printed, &["CALL", "RESULT"]),
        [["1", "ended"]]
    );
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn colour_codes_long_names_old_events_inputs_and_outputs_can_be_read() {
    let project = Project::new();
    let name = "a_long_name_".repeat(5);
    let workflow = format!(
        r#"
workspace: {{ isolation: none }}
inputs: {{ goal: {{}} }}
outputs: {{ answer: '6 * 7' }}
phases:
  {name}: {{ run: "printf '\\033[31mred\\033[0m words'" }}
  many: {{ needs: {name}, for_each: {}, run: 'true' }}
"#,
        json!(Vec::from_iter(0..120))
    );
    let run = project
        .workflow(&workflow)
        .flow(&["run", "--json", "goal=Paint it"])
        .exits(0)
        .json();
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .shows(&format!("/runs/{}", run_id(&run)))
        .sees("goal\nPaint it")
        .sees("answer\n42");
    assert_has(
        browser.evaluate("document.querySelector('.node').title"),
        &name,
    );
    browser
        .clicks(&name)
        .sees("Output\nred words")
        .clicks("#1")
        .has("#output", &["red words"]);
    browser
        .clicks("Events")
        .sees(" earlier")
        .clicks_on(".pager a")
        .sees("its engine started");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_call_is_a_conversation_and_a_reply_is_rendered_with_no_image_loaded() {
    let project = Project::new();
    let (bait, fetches) = other_site(String::new());
    let reply = format!(
        "# The plan\n\n> Quoted\n\n![pixel]({bait}) [docs]({bait}) [run](javascript:alert)\n\n```rust\nlet x;\n```"
    );
    let tool =
        |command| json!({ "type": "tool_use", "name": "Bash", "input": { "command": command } });
    let message = |content| json!({ "type": "assistant", "message": { "content": content } });
    let events = [
        message(json!([tool("ls src"), tool("cat README")])),
        message(json!([{ "type": "text", "text": reply }])),
        json!({ "type": "result", "subtype": "success", "is_error": false, "result": reply }),
    ];
    project.write(
        "../notes/events",
        events.map(|event| format!("{event}\n")).concat(),
    );
    project.program("claude", "cat >/dev/null; cat $NOTES/events");
    let run = run_id(&project.run("phases: { plan: { agent: claude, prompt: x } }", 0));
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .shows(&format!("/runs/{run}/calls/1"))
        .has(".tools summary", &["2 tool calls"]);
    assert_eq!(
        browser.evaluate("document.body.innerText.includes('ls src')"),
        false
    );
    browser
        .clicks("2 tool calls")
        .sees("Bash ls src\nBash cat README");
    for page in ["Conversation", "Output"] {
        browser.sees(page).has(
            ".markdown :is(h3, blockquote, a, .token-keyword, img)",
            &["The plan", "Quoted", "docs", "let"],
        );
        browser.clicks("plan");
    }
    assert_eq!(*fetches.lock().unwrap(), 0);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn the_report_and_the_charts_hold_the_command_lines_figures() {
    let project = Project::new();
    priced_agent(&project, "dear", 1.5, "echo x >file; echo Done.");
    let run = run_id(&project.run(
        "phases: { a: { agent: dear, prompt: x, check: 'true' } }",
        0,
    ));
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .shows(&format!("/runs/{run}/report"))
        .sees("1 agent call, $1.50");
    assert_eq!(browser.texts(".markdown h4"), ["Cost and time", "Next"]);
    let rate = "1 of 1, 100% (21-100%)";
    project.flow(&["stats"]).says(rate);
    browser.clicks("Worth").sees(rate);
    assert_has(
        browser.evaluate("document.querySelector('.interval').style.left"),
        "20.6",
    );
    browser.clicks("Workflows").sees("0 of 1, 0% (0-79%)");
    browser.clicks("Evals").sees("This project has no evals");
}
