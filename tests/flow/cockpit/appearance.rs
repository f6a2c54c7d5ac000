//! Every screen at a phone's width and a laptop's, in both themes.
//!
//! `AXE_CORE` names axe-core's `axe.min.js`. If `FLOW_SCREENSHOTS` names a folder, a picture of each
//! screen is saved there.

use super::*;

/// Fails if the page scrolls sideways, or if axe-core finds anything serious.
fn check_screen(cockpit: &Cockpit, name: &str, path: &str, words: &str) {
    let axe = std::env::var("AXE_CORE").expect("AXE_CORE names axe.min.js; see .ci/run");
    let browser = cockpit.shows(path).sees(words);
    browser.evaluate(&format!(
        "(() => {{ {}\n }})()",
        std::fs::read_to_string(axe).unwrap()
    ));
    for (width, theme) in [
        (390, "light"),
        (390, "dark"),
        (1280, "dark"),
        (1280, "light"),
    ] {
        let screen = format!("{name}-{width}-{theme}");
        browser.imitates(width, theme);
        if let Ok(folder) = std::env::var("FLOW_SCREENSHOTS") {
            std::fs::write(format!("{folder}/{screen}.png"), browser.screenshot()).unwrap();
        }
        let scrolling = if width == 390 { "html, main *" } else { "html" };
        let overflowing = format!(
            "[...document.querySelectorAll('{scrolling}')]
                .filter((it) => it.matches('html') || getComputedStyle(it).overflowX == 'auto')
                .filter((it) => it.scrollWidth > it.clientWidth && !it.closest('.markdown, textarea'))
                .map((it) => it.tagName + ' ' + it.className)"
        );
        assert_eq!(browser.evaluate(&overflowing), json!([]), "{screen}");
        let violations =
            "axe.run({ resultTypes: ['violations'] }).then(({ violations }) => violations
            .filter((it) => ['serious', 'critical'].includes(it.impact))
            .map((it) => [it.id, it.nodes[0].html, it.nodes[0].failureSummary]))";
        assert_eq!(browser.evaluate(violations), json!([]), "{screen}");
    }
}

#[test]
#[ignore = "needs Chromium, ChromeDriver and axe-core"]
fn every_screen_with_nothing_to_show_fits_and_is_accessible() {
    let project = Project::new();
    let cockpit = Cockpit::open(&project);
    check_screen(&cockpit, "empty-runs", "/", "There are no runs yet");
    check_screen(&cockpit, "empty-worth", "/worth", "nothing to count");
    check_screen(&cockpit, "empty-start", "/start", "Choose a workflow");
    let run = run_id(&project.run("phases: { a: { if: 'false', run: 'true' } }", 0));
    for (view, words) in [
        ("timeline", "No call"),
        ("reviews", "No panel"),
        ("tasks", "No swarm"),
        ("diff", "Nothing has changed"),
    ] {
        check_screen(
            &cockpit,
            &format!("empty-{view}"),
            &format!("/runs/{run}/{view}"),
            words,
        );
    }
}

#[test]
#[ignore = "needs Chromium, ChromeDriver and axe-core"]
fn every_screen_with_long_names_fits_and_is_accessible() {
    let project = Project::new();
    let long = "a_very_long_name_".repeat(3);
    let finding = json!({ "severity": "major", "file": format!("{long}/first.py"), "line": 2, "message": "It returns too much." });
    let review =
        json!({ "verdict": "request_changes", "summary": long.repeat(2), "findings": [finding] });
    let work = format!(
        r#"[ $FLOW_TASK != hard ] || {{ echo 'no such table' >&2; exit 1; }}
        [ $FLOW_TASK != slow ] || await never
        mkdir -p {long}; printf 'def f():  # why\n    return "{long}", 1\n' >{long}/$FLOW_TASK.py
        printf '# Done\n\nI wrote `f`, and **{long}**.\n'"#
    );
    priced_agent(&project, "bot", 0.25, &work);
    project.agent("judge", &format!("echo '{review}'"));
    let workflow = format!(
        r#"
name: {long}
inputs: {{ goal: {{ default: x, description: What to do }} }}
phases:
  {long}:
    workers: [{{ agent: 'bot:{long}' }}]
    queue: {{ tasks: [{{ id: first, summary: {long}, group: {long} }}, {{ id: hard, summary: Fail }}, {{ id: slow, summary: Wait }}] }}
    max_rounds: 1
    on_exhausted: accept
    review: {{ candidates: [{{ model: 'judge:{long}', persona: security }}] }}
  ask: {{ ask: "**Ship** it?\n\n- {long}{long}", free_text: true }}
  after: {{ needs: [ask, {long}], run: 'true' }}
"#
    );
    let stopped = "budget: { calls: 1 }\nphases: { a: { agent: judge, prompt: x }, b: { needs: a, agent: judge, prompt: x } }";
    let stopped = run_id(&project.workflow(stopped).flow(&["run", "--json"]).json());
    let run = detach(&project, &workflow);
    let cockpit = Cockpit::open(&project);
    let task = format!("/phase?phase={long}/task[hard]");
    let views = [
        ("overview", "", "slow r1"),
        ("timeline", "/timeline", "at work"),
        ("reviews", "/reviews", "It returns too much"),
        ("tasks", "/tasks", "waived"),
        ("task", &task, "no such table"),
        ("diff", "/diff", "def f()"),
        ("report", "/report", "Cost and time"),
        ("events", "/events", "its engine started"),
        ("call", "/calls/1", "I wrote"),
    ];
    for (name, view, words) in views {
        check_screen(&cockpit, name, &format!("/runs/{run}{view}"), words);
    }
    cockpit
        .shows(&format!("/runs/{run}/diff"))
        .chooses("Layout", "side by side")
        .clicks_on("button.line-number")
        .types("Why?");
    check_screen(
        &cockpit,
        "comment",
        &format!("/runs/{run}/diff"),
        "Send 1 comment",
    );
    check_screen(
        &cockpit,
        "resume",
        &format!("/runs/{stopped}"),
        "Its budget is used up",
    );
    check_screen(&cockpit, "runs", "/?all", "Needs you");
    check_screen(&cockpit, "harnesses", "/harnesses", "Latest trouble");
    check_screen(
        &cockpit,
        "start",
        "/start?workflow=builtin:task",
        "Show the dry run",
    );
    check_screen(&cockpit, "worth", "/worth", "Each line spans");
}
