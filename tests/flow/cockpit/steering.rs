//! What a person does to a run from the page, in real Chromium.

use super::*;

const ENVIRONMENT_NOTICE: &str = "The run will get the environment of flow ui";

fn open_run(project: &Project, run: &str) -> Cockpit {
    let cockpit = Cockpit::open(project);
    cockpit.shows(&format!("/runs/{run}"));
    cockpit
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_run_that_its_budget_stopped_is_resumed_only_with_a_larger_one() {
    let project = Project::new();
    project.agent("bot", "note calls $FLOW_MODEL; echo Done.");
    let workflow = r#"
budget: { calls: 1 }
agents: { coder: 'bot:small' }
phases:
  a: { agent: coder, prompt: x }
  b: { needs: a, agent: coder, prompt: y }
"#;
    let run = run_id(&project.workflow(workflow).flow(&["run", "--json"]).json());
    let cockpit = open_run(&project, &run);
    let browser = cockpit
        .sees("Its budget is used up")
        .sees(ENVIRONMENT_NOTICE);
    assert_eq!(browser.value_of("Agent calls"), "2");
    assert_eq!(
        browser.texts(".overrides .label")[4..],
        ["Model for coder", "Model for bot"]
    );
    browser.fills("Model for coder", "bot:large");
    let events_before = project.flow(&["events"]).stdout;
    for (limit, reason) in [
        ("1", "has used up its budget, and would stop again"),
        ("many", "`many` is no limit on calls"),
    ] {
        browser
            .fills("Agent calls", limit)
            .clicks("Resume with this budget")
            .sees(reason);
        assert_eq!(browser.value_of("Model for coder"), "bot:large");
    }
    assert_eq!(project.flow(&["events"]).stdout, events_before);

    browser
        .fills("Agent calls", "5")
        .clicks("Resume with this budget")
        .has("#status", &["succeeded"]);
    assert_eq!(project.lines("calls"), ["bot:small", "bot:large"]);
    // The message that the run is running would now be false.
    assert_eq!(browser.texts(".toast"), [""]);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn one_failed_item_is_retried_by_itself() {
    let project = Project::new();
    let workflow = r#"
phases:
  port:
    for_each: [a, b]
    run: [sh, -c, 'note tries {{item}}; await both; [ -e "$NOTES/mended" ]']
"#;
    let run = detach(&project, workflow);
    project.await_lines("tries", 2);
    project.sign("both");
    project.await_status("failed");
    project.sign("mended");
    let cockpit = open_run(&project, &run);
    cockpit
        .clicks("port")
        .clicks("each[1] (b)")
        .has(".view h2.mono", &["port / each[1]"])
        .clicks("Retry just this")
        .has(".view .title .badge", &["succeeded"]);
    project.await_status("failed");
    assert_eq!(project.lines("tries")[2..], ["b"]);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_note_an_agents_question_an_answer_with_a_note_and_a_follow_up_reach_the_agent() {
    let project = Project::new();
    let question =
        json!({ "status": "question", "question": "Which **database**?", "options": ["sqlite"] });
    let script = format!(
        r#"note prompts "$prompt"; echo x >>file
        [ -e "$NOTES/go" ] && echo Done. || {{ note begun; await go; echo '{question}'; }}"#
    );
    project.agent("bot", &script);
    let workflow = r#"
phases:
  work: { agent: bot, prompt: x, can_ask: true }
  ok: { needs: work, ask: 'Good?', revise: work }
"#;
    let run = detach(&project, workflow);
    project.await_lines("begun", 1);
    let cockpit = open_run(&project, &run);
    let agent_hears = |words: &str| wait_until(words, || project.note("prompts").contains(words));
    project.sign("go");
    let browser = cockpit
        .sees("The agent of work asks")
        .has(".question strong", &["database"]);
    // Its engine has stayed for the answer, and keeps its own environment.
    assert!(!browser.texts("main")[0].contains(ENVIRONMENT_NOTICE));
    browser
        .clicks("Write a note")
        .clicks("Send the note")
        .sees("the note is empty");
    browser
        .fills("What should change", "Use tabs.")
        .clicks("Send the note")
        .sees("has note 1")
        .sees("Note 1, for all: Use tabs.");
    browser
        .fills("Your answer", "Plain files.")
        .clicks("Answer")
        .sees("Good?");
    agent_hears("Use tabs.");
    agent_hears("Plain files.");

    browser.fills("Note", "Shorter.").clicks("no");
    agent_hears("Shorter.");
    project.await_status("waiting");
    cockpit
        .shows(&format!("/runs/{run}"))
        .clicks("yes")
        .has("#status", &["succeeded"]);

    browser
        .clicks("Write a follow-up")
        .fills("What should change", "Add a flag.")
        .clicks("Send the follow-up");
    agent_hears("Add a flag.");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_long_question_is_shown_whole_and_a_huge_answer_is_kept_and_taken() {
    let project = Project::new();
    let question = format!(
        "# The design\n\n{}The end?",
        "- one more point\n".repeat(8000)
    );
    let workflow = json!({ "phases": { "q": { "ask": question, "free_text": true } } });
    let run = run_id(&project.run(&workflow.to_string(), 3));
    let cockpit = open_run(&project, &run);
    let browser = cockpit
        .has(".question h3", &["The design"])
        .sees(ENVIRONMENT_NOTICE);
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.question li').length"),
        8000
    );

    let answer = "word ".repeat(28_000) + "end";
    browser
        .pastes("Your answer", &answer)
        .clicks("Harnesses")
        .sees("Latest trouble")
        .goes_back()
        .sees("The design");
    assert_eq!(browser.value_of("Your answer"), answer);
    browser.clicks("Answer").has("#status", &["succeeded"]);
    assert_eq!(project.view()["phases"]["q"]["output"], answer);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_run_is_started_from_a_form_once_its_dry_run_has_been_shown() {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    let workflow = r#"
inputs:
  goal: { description: What to do }
  size: { type: integer, default: 1 }
  tone: { options: [dry, warm], default: dry }
phases:
  a: { agent: bot, prompt: '{{inputs.goal}}, {{inputs.size}}, {{inputs.tone}}' }
"#;
    project
        .write("workflows/mine.yaml", workflow)
        .write("workflows/broken.yaml", "phases: { a: { promt: x } }");
    let cockpit = Cockpit::open(&project);
    let browser = cockpit
        .clicks("Start")
        .clicks("builtin:task")
        .sees("Show the dry run");
    browser
        .clicks("workflows/broken.yaml")
        .sees("promt")
        .clicks("workflows/mine.yaml")
        .sees("What to do · Required");
    browser
        .fills("goal", "@Paint")
        .fills("size", "big")
        .chooses("tone", "warm");
    browser
        .clicks("Show the dry run")
        .sees("nothing was run")
        .fills("size", "2");
    browser
        .clicks("Show the dry run")
        .sees("@Paint, 2, warm")
        .sees(ENVIRONMENT_NOTICE);
    browser
        .fills("size", "3")
        .has("main button", &["Show the dry run"]);
    assert_eq!(project.flow(&["list", "--json"]).json(), json!([]));
    browser
        .clicks("Show the dry run")
        .clicks("Start the run")
        .has("#status", &["succeeded"]);
    assert_has(project.note("bot.1.prompt"), "@Paint, 3, warm");
}

#[test]
fn only_the_projects_workflows_and_the_built_ins_can_be_started() {
    let project = Project::new();
    project.write("../outside.yaml", "phases: { a: { run: 'note ran' } }");
    let server = Server::start(&project);
    let refused = server.api(
        "/api/workflows/start",
        Some(&json!({ "workflow": "../outside.yaml" })),
    );
    assert_eq!(refused.status, 409);
    assert_has(&refused.body["error"], "this project has no workflow");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn while_the_server_is_lost_no_view_stands_in_for_another_and_no_action_claims_success() {
    let project = Project::new();
    let run = run_id(&project.run("phases: { q: { ask: 'Name?', free_text: true } }", 3));
    let server = Server::start(&project);
    let proxy = Proxy::to(&server.host);
    let browser = Browser::open(&project);
    browser
        .visit(&server.address().replace(&server.host, &proxy.host))
        .clicks(&run)
        .sees("Latest events");
    proxy.disconnect();
    browser
        .sees("The server is lost")
        .fills("Your answer", "Rho")
        .clicks("Answer")
        .sees("may or may not have been done");
    browser
        .clicks("Timeline")
        .sees("This view could not be loaded")
        .has(".feed", &[]);
    proxy.reconnect();
    browser
        .sees("No call has been made yet")
        .has(".trouble", &[""]);
    assert_eq!(browser.value_of("Your answer"), "Rho");

    project.flow(&["cleanup", &run, "--force"]).exits(0);
    browser.sees("there is no run");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn what_was_typed_for_a_question_outlives_an_answer_from_elsewhere() {
    let project = Project::new();
    let run = run_id(&project.run("phases: { q: { ask: 'Name?', free_text: true } }", 3));
    let cockpit = open_run(&project, &run);
    cockpit.fills("Your answer", "Rho");
    project.flow(&["answer", "q", "Sigma"]).exits(0);
    cockpit
        .has(".unsent pre", &["Rho"])
        .clicks("Discard")
        .has(".unsent", &[]);
}
