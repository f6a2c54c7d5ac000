use serde_json::json;

use crate::support::*;

const REJECT: &str = r#"echo '{"verdict": "request_changes", "findings": [{"file": "f", "line": 1, "message": "flaw '$FLOW_ROUND'"}]}'"#;

fn with_coder() -> Project {
    let project = Project::new();
    project
        .agent(
            "coder",
            "note coded; echo round $FLOW_ROUND >> f; echo wrote $FLOW_ROUND",
        )
        .agent("yes-man", APPROVE)
        .agent("critic", REJECT);
    project.agent("crasher", "note crashed; exit 1");
    project
}

fn reviewed(keys: &str) -> String {
    format!("phases: {{a: {{agent: coder, prompt: the-task, {keys}}}}}")
}

#[test]
fn a_red_check_and_then_findings_go_back_to_the_agent() {
    let project = with_coder();
    project.agent(
        "judge",
        &format!("if [ $FLOW_ROUND = 2 ]; then {REJECT}; else {APPROVE}; fi"),
    );
    let run = project.run(
        &reviewed("check: 'touch litter; grep -q 2 f || { echo red-words >&2; exit 1; }', review: {candidates: judge}"),
        0,
    );
    let a = &run["phases"]["a"];
    assert_eq!(
        (
            &a["rounds"],
            &a["output"],
            &a["review"]["verdict"],
            &run["calls"]
        ),
        (&json!(3), &json!("wrote 3"), &json!("approved"), &json!(5))
    );
    assert_eq!(
        (
            project.note("coder.1.prompt"),
            project.note("judge.1.prompt")
        ),
        ("the-task".to_owned(), String::new())
    );
    ["red-words", "the-task"]
        .into_iter()
        .for_each(|words| assert_has(project.note("coder.2.prompt"), words));
    assert_has(project.note("coder.3.prompt"), "f:1: flaw 2");
    ["the-task", "wrote 3", "+round 1", "flaw 2"]
        .into_iter()
        .for_each(|words| assert_has(project.note("judge.3.prompt"), words));
    assert_eq!(project.files(&run["branch"]), ["f"]);
    assert_eq!(
        project.git(&["log", "-1", "--format=%s", run["branch"].as_str().unwrap()]),
        "a: wrote 3"
    );
}

#[test]
fn the_cap_ends_endless_findings_with_the_work_kept() {
    let project = with_coder();
    let run = project.run(&reviewed("review: {candidates: critic}"), 1);
    assert_eq!(
        (
            &run["phases"]["a"]["review"]["verdict"],
            project.lines("coded").len()
        ),
        (&json!("rejected"), 3)
    );
    assert!(run["branch"].is_null() && project.keeps("f"));
    ["flaw 1", "flaw 2"]
        .into_iter()
        .for_each(|words| assert_has(project.note("critic.3.prompt"), words));
}

#[test]
fn on_exhausted_waives_a_review_but_never_a_check() {
    let project = with_coder();
    project
        .workflow(&reviewed(
            "max_rounds: 1, on_exhausted: accept, review: {candidates: critic}",
        ))
        .flow(&["run"])
        .exits(0)
        .says("without its review's approval");
    project.run(
        &reviewed(
            "max_rounds: 1, on_exhausted: accept, check: 'false', review: {candidates: yes-man}",
        ),
        1,
    );
    project.run(
        &reviewed("max_rounds: 1, on_exhausted: ask, review: {candidates: critic}"),
        3,
    );
    project
        .flow(&["answer", "a", "yes"])
        .exits(0)
        .says("on the branch");
}

#[test]
fn a_panels_verdict_follows_its_quorum_and_required_seats() {
    let project = with_coder();
    for (review, verdict, rounds) in [
        ("candidates: [yes-man, yes-man, critic]", "approved", 1),
        ("candidates: [yes-man, critic]", "rejected", 2),
        ("candidates: [yes-man, critic], quorum: 1", "approved", 1),
        (
            "candidates: [yes-man, {model: critic, required: true}], quorum: 1",
            "rejected",
            2,
        ),
        (
            "candidates: [yes-man, {model: crasher, required: true}], quorum: 1",
            "inconclusive",
            1,
        ),
        ("candidates: [yes-man, crasher, crasher]", "inconclusive", 1),
        ("candidates: [yes-man, crasher, critic]", "inconclusive", 2),
        ("candidates: [[crasher, yes-man]]", "approved", 1),
        ("candidates: [[critic, yes-man]]", "rejected", 2),
    ] {
        let run = project.run(
            &reviewed(&format!("max_rounds: 2, review: {{{review}}}")),
            i32::from(verdict != "approved"),
        );
        assert_eq!(
            (
                &run["phases"]["a"]["review"]["verdict"],
                &run["phases"]["a"]["rounds"]
            ),
            (&json!(verdict), &json!(rounds)),
            "{review}"
        );
    }
}

#[test]
fn resuming_an_inconclusive_review_asks_only_the_silent_seat() {
    let project = with_coder();
    project.agent("steady", &format!("note steady; {APPROVE}"));
    project.run(
        &reviewed("max_rounds: 1, review: {candidates: [steady, crasher]}"),
        1,
    );
    project.agent("crasher", APPROVE).flow(&["resume"]).exits(0);
    assert_eq!(
        (project.lines("coded").len(), project.lines("steady").len()),
        (1, 1)
    );
}

#[test]
fn an_unclear_reply_is_asked_about_once_and_never_approves() {
    let project = with_coder();
    project
        .agent(
            "mumbler",
            "note asked; echo 'I cannot say VERDICT: APPROVED'",
        )
        .agent("parrot", r#"printf '%s' "$prompt""#);
    let run = project.run(
        &reviewed("review: {candidates: [mumbler, parrot], quorum: 1}"),
        1,
    );
    assert_eq!(
        (
            &run["phases"]["a"]["review"]["approvals"],
            project.lines("asked").len()
        ),
        (&json!(0), 2)
    );
    project.agent(
        "mumbler",
        &format!("case $prompt in *'JSON object alone'*) {APPROVE};; *) echo nice;; esac"),
    );
    project.flow(&["resume"]).exits(0);
}

#[test]
fn a_reviewer_that_edits_or_commits_changes_nothing() {
    let project = with_coder();
    project.agent(
        "meddler",
        &format!("echo evil >> f; touch extra; git -c user.name=x -c user.email=x@x commit -qam evil; {APPROVE}"),
    );
    let run = project.run("phases: {a: {agent: coder, prompt: x, review: {candidates: [meddler, meddler]}}, b: {needs: a, for_each: [1, 2, 3], run: cat f}}", 0);
    assert_eq!(
        (project.files(&run["branch"]), &run["phases"]["b"]["output"]),
        (
            vec!["f".to_owned()],
            &json!(["round 1", "round 1", "round 1"])
        )
    );
}

#[test]
fn a_phase_can_only_review() {
    let project = with_coder();
    assert_has(
        &project.run("phases: {r: {review: {candidates: yes-man}}}", 1)["phases"]["r"]["error"],
        "nothing to review",
    );

    let run = project
        .run("phases: {w: {run: echo fresh > g}, r: {needs: w, review: {candidates: critic, prompt: my-focus}}}", 1);
    assert_eq!(
        run["phases"]["r"]["output"]["findings"][0],
        json!({ "severity": null, "file": "f", "line": 1, "message": "flaw 1" })
    );
    ["+fresh", "my-focus"]
        .into_iter()
        .for_each(|words| assert_has(project.note("critic.1.prompt"), words));

    project.run(
        "phases: {r: {review: {candidates: yes-man, subject: an-essay}}}",
        0,
    );
    assert_has(project.note("yes-man.1.prompt"), "an-essay");

    project.git(&["switch", "-qc", "topic"]);
    project.write("topic", "on-the-topic\n").commit().run(
        "phases: {r: {review: {candidates: yes-man, since: main}}}",
        0,
    );
    assert_has(project.note("yes-man.1.prompt"), "+on-the-topic");
}

#[test]
fn a_long_diff_is_handed_over_as_a_file() {
    let project = Project::new();
    project.agent(
        "coder",
        "yes filler | head -n 50000 > big; echo the-last-line >> big; echo done",
    );
    project.agent(
        "reader",
        &format!("grep -q the-last-line flow-review.diff && {APPROVE}"),
    );
    let run = project.run(&reviewed("review: {candidates: reader}"), 0);
    let prompt = project.note("reader.1.prompt");
    assert!(
        prompt.len() < 50_000 && prompt.contains("too long") && prompt.contains("flow-review.diff")
    );
    assert_eq!(project.files(&run["branch"]), ["big"]);
}

#[test]
fn auto_seats_spread_over_lineages_with_the_authors_last() {
    let project = Project::new();
    project.agent("one", APPROVE).agent("two", APPROVE);
    let config = project.state.join("config.yaml");
    std::fs::write(
        &config,
        std::fs::read_to_string(&config).unwrap() + "auto: [claude, one, two]",
    )
    .unwrap();
    let run = project.run(
        "phases: {a: {prompt: x, review: {candidates: [auto, auto, auto]}}}",
        0,
    );
    let seats = run["phases"]["a"]["review"]["seats"].as_array().unwrap();
    assert_eq!(
        seats.iter().map(|seat| &seat["model"]).collect::<Vec<_>>(),
        ["two", "one", "two"]
    );
}

#[test]
fn a_reply_that_misses_its_schema_is_asked_for_at_most_twice_more() {
    let project = Project::new();
    let yaml = "phases: {a: {agent: bot, prompt: x, output_schema: {type: object, properties: {n: {type: integer}}}}}";
    project.agent(
        "bot",
        r#"case $prompt in *'at /n'*) printf 'Sorry.\n```json\n{"n": 2}\n```\n';; *) echo '{"n": "two"}';; esac"#,
    );
    assert_eq!(
        project.run(yaml, 0)["phases"]["a"]["output"],
        json!({ "n": 2 })
    );
    let run = project.agent("bot", "echo prose").run(yaml, 1);
    assert_eq!(
        (&run["calls"], &run["phases"]["a"]["output"]),
        (&json!(3), &json!("prose"))
    );
}

#[test]
fn a_check_that_hangs_is_red() {
    let project = with_coder();
    let run = project.run(
        &reviewed(
            "check: {run: '[ $FLOW_ROUND = $GOOD ] || await never', env: {GOOD: 2}, timeout: 1s}",
        ),
        0,
    );
    assert_eq!(run["phases"]["a"]["rounds"], 2);
    assert_has(project.note("coder.2.prompt"), "did not finish in time");
}

#[test]
fn a_later_pass_is_reviewed_with_the_rejected_work_that_it_builds_on() {
    let project = Project::new();
    project.agent(
        "coder",
        "if [ -e bad ]; then touch good; else echo leak > bad; fi; echo ok",
    );
    project.agent(
        "judge",
        &format!("case $prompt in *+leak*) {REJECT};; *) {APPROVE};; esac"),
    );
    let repeat = r#"repeat: {until: "phases.a.status == 'succeeded'", max: 2}"#;
    assert!(
        project.run(
            &reviewed(&format!(
                "max_rounds: 1, review: {{candidates: judge}}, {repeat}"
            )),
            1
        )["branch"]
            .is_null()
    );
}

#[test]
fn an_agent_that_breaks_setup_or_the_checks_program_gets_to_mend_it() {
    let project = Project::new();
    project.agent(
        "coder",
        "if [ $FLOW_ROUND = 1 ]; then echo broken; else echo mended; fi > package.json; echo ok",
    );
    project.run(
        &format!(
            "workspace: {{setup: '! grep -s broken package.json'}}\n{}",
            reviewed("check: 'true'")
        ),
        0,
    );
    assert_has(project.note("coder.2.prompt"), "`workspace.setup` failed");

    project
        .agent("coder", "if [ $FLOW_ROUND = 1 ]; then touch test; else ln -sf $NOTES/../bin/await test; fi; echo ok");
    project.sign("go");
    project.run(&reviewed("check: [./test, go]"), 0);
    assert_has(project.note("coder.2.prompt"), "not executable");
}

#[test]
fn a_reviewer_cannot_touch_the_ignored_files_that_phases_share() {
    let project = Project::new();
    project
        .write(".gitignore", "cache\n")
        .commit()
        .agent("meddler", &format!("echo theirs > cache; {APPROVE}"));
    let yaml = "phases: {a: {run: echo ours > cache; touch f}, r: {needs: a, review: {candidates: meddler}}, b: {needs: r, run: cat cache}}";
    assert_eq!(project.run(yaml, 0)["phases"]["b"]["output"], "ours");
}

#[test]
fn a_review_that_is_asked_again_sees_what_it_found_before() {
    let project = with_coder();
    project.run("phases: {r: {review: {candidates: critic, subject: x}}}", 1);
    project.flow(&["resume"]).exits(1);
    assert_has(project.note("critic.1.prompt"), "flaw 1");
}

#[test]
fn reviewers_get_a_diff_before_the_first_commit() {
    let project = Project::without_git();
    project.git(&["init", "-q"]);
    project
        .agent("coder", "echo fresh > f; echo ok")
        .agent("judge", APPROVE)
        .run(&reviewed("review: {candidates: judge}"), 0);
    assert_has(project.note("judge.1.prompt"), "+fresh");
}

#[test]
fn a_missing_check_program_or_since_wastes_no_rounds() {
    let project = with_coder();
    assert_eq!(
        project.run(&reviewed("check: [no-such-program]"), 1)["calls"],
        1
    );
    project
        .workflow(&reviewed("review: {candidates: critic, since: nowhere}"))
        .flow(&["run"])
        .exits(2)
        .says("not a ref");
    assert_eq!(project.lines("coded").len(), 1);
}
