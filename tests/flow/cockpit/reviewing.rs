//! The page on which a person reviews a run's changes.

use super::*;

fn diff_of<'a>(cockpit: &'a Cockpit, run: &str) -> &'a Browser {
    cockpit.shows(&format!("/runs/{run}/diff"))
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn each_file_is_listed_once_by_name_with_what_happened_to_it() {
    let project = Project::new();
    project.real_tool("chmod").real_tool("seq");
    project
        .write("crlf", "a\r\nb\r\n")
        .write("gone", "x\n")
        .write("moved", "same\ntext\n")
        .write("script", "true\n")
        .commit();
    let script = r#"printf 'a\nb\n' >crlf; rm gone; mv moved there; chmod +x script; printf '\0\1' >binary
seq 30000 >a.lock; echo quoted >'say "hi".txt'; ln -s README link"#;
    let run = run_id(&project.run(
        &json!({ "phases": { "a": { "run": script } } }).to_string(),
        0,
    ));
    let cockpit = Cockpit::open(&project);
    let browser = diff_of(&cockpit, &run).sees("8 files, +30,004 −3.");
    let files = [
        ("a.lock", "added"),
        ("binary", "added, binary"),
        ("crlf", "only its line endings changed"),
        ("gone", "deleted"),
        ("link", "added as a link"),
        ("say \"hi\".txt", "added"),
        ("script", "was a plain file, is now an executable"),
        ("there", "renamed from moved"),
    ];
    browser.has(".file .path", &files.map(|(name, _)| name));
    browser.has(".file > summary .faint", &files.map(|(_, facts)| facts));
    browser.has(".file:not([open]) .path", &["a.lock", "binary"]);
    browser
        .has(".removed .ending", &["CRLF", "CRLF"])
        .sees("quoted");
    browser
        .clicks("a.lock")
        .sees("28,000 lines left")
        .clicks("Show more")
        .sees("26,000 lines left");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn work_that_is_running_or_was_killed_is_shown_so_far() {
    let project = Project::new();
    project.agent("bot", "echo half done >draft; note begun; await never");
    let run = detach(&project, "phases: { work: { agent: bot, prompt: x } }");
    project.await_lines("begun", 1);
    let cockpit = Cockpit::open(&project);
    let shows_the_work = || {
        let browser = diff_of(&cockpit, &run)
            .has(".added", &["half done"])
            .sees("This includes unfinished work");
        browser
            .clicks("Overview")
            .clicks("work")
            .clicks("Its changes")
            .has(".added", &["half done"]);
    };
    shows_the_work();
    project.flow(&["kill"]).exits(0);
    shows_the_work();
}

/// The reviewer objects to line 2 in the first round, and approves the second with a remark on line 1.
fn run_two_rounds(project: &Project) -> String {
    let review = |verdict, line, message| {
        let findings = json!([{ "file": "./calc.py", "line": line, "message": message }]);
        json!({ "verdict": verdict, "summary": "See the line.", "findings": findings })
    };
    let objection = review("request_changes", 2, "Off by one");
    let approval = review("approve", 1, "A vague name");
    project
        .agent("bot", r#"printf '%s' "$prompt" >"$NOTES/last"; printf 'def f():\n    return %s\n' $FLOW_ROUND >calc.py; echo Done."#)
        .agent("judge", &format!("[ $FLOW_ROUND = 1 ] && echo '{objection}' || echo '{approval}'"));
    run_id(&project.run(
        "phases: { work: { agent: bot, prompt: x, review: { candidates: judge } } }",
        0,
    ))
}

/// The text of the line that stands just above each finding. It is null for one that is on no line.
const LINES_OF_FINDINGS: &str = "[...document.querySelectorAll('.finding')].map((it) => it.previousElementSibling.querySelector('code')?.textContent)";

fn review_and_ask_for_a_follow_up(project: &Project, cockpit: &Cockpit) {
    let run = run_two_rounds(project);
    let browser = diff_of(cockpit, &run).has(".token-keyword", &["def", "return"]);
    browser.sees("judge, in round 1 of work. The file has changed since.");
    assert_eq!(
        browser.evaluate(LINES_OF_FINDINGS),
        json!([null, "def f():"])
    );

    browser
        .chooses("Part", "work")
        .chooses("From", "the end of round 1")
        .has(".removed", &["return 1"]);
    assert_eq!(
        browser.evaluate(LINES_OF_FINDINGS),
        json!(["def f():", "    return 1"])
    );
    browser
        .chooses("Layout", "side by side")
        .has(".row:has(.removed) code", &["return 1", "return 2"]);

    browser
        .clicks_on("[title='Comment on new line 2']")
        .types("Return 3.");
    browser
        .clicks_on("[title='Comment on new line 1']")
        .types("Name it.");
    browser
        .sees("The run will get the environment of flow ui")
        .clicks("Send 2 comments as a follow-up");
    let expected = "calc.py:1, in the changes of work\n> def f():\nName it.\n\ncalc.py:2, in the changes of work\n>     return 2\nReturn 3.";
    wait_until("the follow-up's prompt", || {
        project.note("last").contains(expected)
    });
    browser
        .has(".comment", &[])
        .clicks("Overview")
        .sees("continue[1]");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn findings_stand_on_their_lines_and_comments_become_one_follow_up() {
    let project = Project::new();
    let cockpit = Cockpit::open(&project);
    review_and_ask_for_a_follow_up(&project, &cockpit);
    assert_eq!(cockpit.errors(), [] as [Value; 0]);
}

#[test]
#[ignore = "needs Firefox and geckodriver"]
fn in_firefox_a_run_is_reviewed_and_followed_up_and_a_question_is_answered() {
    let project = Project::new();
    let cockpit = Cockpit::in_browser(&project, Browser::open_firefox(&project));
    review_and_ask_for_a_follow_up(&project, &cockpit);
    cockpit.shows("/").sees("1 run");
    let run = run_id(&project.run("phases: { q: { ask: '**Ship** [it](http://a.test)?' } }", 3));
    cockpit
        .clicks(&run)
        .sees("Ship it (a.test)?")
        .clicks("yes")
        .sees("the run succeeded");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn comments_on_a_live_run_become_a_note_and_on_work_in_question_a_revision() {
    let project = Project::new();
    project.agent(
        "bot",
        r#"note prompts "$prompt"; echo first >file; note begun; await go; echo Done."#,
    );
    let workflow = "phases: { work: { agent: bot, prompt: x }, ok: { needs: work, ask: 'Good?', revise: work } }";
    let run = detach(&project, workflow);
    project.await_lines("begun", 1);
    let cockpit = Cockpit::open(&project);
    let comment = |words| {
        diff_of(&cockpit, &run)
            .clicks_on("button.line-number")
            .types(words)
    };
    comment("Say second.")
        .clicks("Send 1 comment as a note")
        .sees("has note 1");
    project.sign("go");
    project.await_status("waiting");
    assert_has(project.note("prompts"), "Say second.");
    comment("Say third.").clicks("Send 1 comment as a revision of work");
    wait_until("the revision", || {
        project.note("prompts").contains("Say third.")
    });
}

#[test]
fn a_files_contents_are_named_only_by_their_id() {
    let project = Project::new();
    let run = run_id(&project.run("phases: { a: { run: 'true' } }", 0));
    let server = Server::start(&project);
    let status_for = |id: &str| {
        server
            .api(
                &format!("/api/runs/{run}/changes/file?path=x&new={id}"),
                None,
            )
            .status
    };
    assert_eq!(status_for(&project.git(&["rev-parse", "HEAD:README"])), 200);
    assert_eq!(["--output=x", "HEAD:README"].map(status_for), [400, 400]);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_comment_keeps_its_field_while_the_agent_goes_on_editing() {
    let project = Project::new();
    project.agent(
        "bot",
        "echo first >file; note begun; await more; echo second >file; note edited; await never",
    );
    let run = detach(&project, "phases: { work: { agent: bot, prompt: x } }");
    project.await_lines("begun", 1);
    let cockpit = Cockpit::open(&project);
    let browser = diff_of(&cockpit, &run)
        .clicks_on("button.line-number")
        .types("Why ");
    project.sign("more");
    project.await_lines("edited", 1);
    project.flow(&["stop"]).exits(0);
    browser.sees("stopping").types("this?");
    assert_eq!(browser.value_of("Comment on line 1"), "Why this?");
    browser.clicks("Look again").has(".added", &["second"]);
    assert_eq!(browser.value_of("Comment on line 1"), "Why this?");
}

#[test]
fn the_diff_of_an_unfinished_run_says_that_failed_work_is_left_out() {
    let project = Project::new();
    let workflow = "phases: { a: { run: 'echo x >file; false' }, q: { ask: 'Go?' } }";
    let run = run_id(&project.run(workflow, 3));
    let changes = Server::start(&project)
        .api(&format!("/api/runs/{run}/changes"), None)
        .body;
    assert_eq!(changes["files"], json!([]));
    assert_has(&changes["remarks"], "Work that failed is not in this");
}

#[test]
fn two_rounds_are_not_compared_backwards() {
    let project = Project::new();
    let run = run_two_rounds(&project);
    let server = Server::start(&project);
    let status_for = |rounds| {
        server
            .api(
                &format!("/api/runs/{run}/changes?phase=work&{rounds}"),
                None,
            )
            .status
    };
    assert_eq!(
        ["from=1&to=2", "from=2&to=1", "from=3"].map(status_for),
        [200, 404, 404]
    );
}
