use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

fn models(review: &Value) -> Vec<&str> {
    review["seats"]
        .as_array()
        .unwrap()
        .iter()
        .map(|seat| seat["model"].as_str().unwrap())
        .collect()
}

fn review(keys: &str) -> String {
    format!("phases: {{r: {{review: {{subject: x, {keys}}}}}}}")
}

fn with_reviewers() -> Project {
    let project = Project::new();
    project
        .agent("down", "exit 1")
        .agent("one", APPROVE)
        .agent("two", APPROVE);
    project
}

#[test]
fn fallbacks_go_to_the_least_used_lineage_and_never_collide() {
    let project = with_reviewers();
    let run = project.run(
        &review("candidates: [one, down], fallback: ['one:b', two]"),
        0,
    );
    assert_eq!(models(&run["phases"]["r"]["review"]), ["one", "two"]);

    // gemini is not installed.
    let run = project.run(
        &review(
            "candidates: [one, gemini, down], quorum: 3, fallback: ['one::high', two, 'one:b']",
        ),
        0,
    );
    assert_eq!(
        models(&run["phases"]["r"]["review"]),
        ["one", "two", "one:b"]
    );
    project
        .flow(&["view"])
        .says("two took over from gemini (setup)");

    let run = project.run(
        &review("candidates: ['down:a', 'down:b'], fallback: one"),
        1,
    );
    assert_eq!(
        (
            &run["phases"]["r"]["review"]["verdict"],
            &run["phases"]["r"]["review"]["approvals"]
        ),
        (&json!("inconclusive"), &json!(1))
    );
}

#[test]
fn cross_lineage_counts_who_really_answered() {
    let project = with_reviewers();
    project.run(&review("candidates: [one, two], cross_lineage: true"), 0);
    let run = project.run(
        &review("candidates: [one, [down, 'one:b']], cross_lineage: true"),
        1,
    );
    assert_eq!(run["phases"]["r"]["review"]["approvals"], 1);
    project
        .workflow(&review(
            "candidates: [claude, 'pi:anthropic/opus'], cross_lineage: true",
        ))
        .flow(&["validate"])
        .exits(2)
        .says("1 lineage");
}

#[test]
fn skip_paths_counts_both_sides_of_a_rename() {
    let project = with_reviewers();
    project.write("src/code", "code").commit();
    for (change, calls) in [
        ("mkdir -p docs/a; touch docs/a/b src/x.md", 1),
        ("touch x.md code", 2),
        ("mkdir docs; git mv src/code docs/code", 2),
        ("true", 2),
    ] {
        project.agent("coder", &format!("{change}; echo ok"));
        let run = project.run(
            "phases: {a: {agent: coder, prompt: x, review: {candidates: one, skip_paths: ['docs/**', '*.md']}}}",
            0,
        );
        assert_eq!(run["calls"], calls, "{change}");
    }
}

#[test]
fn personas_are_built_in_or_files() {
    let project = with_reviewers();
    project
        .write("pirate.md", "You are a pirate.\n")
        .agent("coder", "echo ok");
    project.run("phases: {a: {agent: {model: coder, persona: pirate.md}, prompt: x, review: {candidates: [{model: one, persona: security}, two]}}}", 0);
    assert_eq!(project.note("coder.1.prompt"), "You are a pirate.\n\nx");
    assert!(
        project
            .note("one.1.prompt")
            .starts_with("Your concern is security")
            && !project.note("two.1.prompt").contains("pirate")
    );
    project
        .workflow(&review("candidates: [{persona: securty}]"))
        .flow(&["validate"])
        .exits(2)
        .says("did you mean `security`?");
}

#[test]
fn one_seat_can_be_cancelled_and_the_rest_decide() {
    let project = with_reviewers();
    project
        .agent("slow", "note in; await never")
        .workflow(&review("candidates: [slow, one, two], fallback: 'one:b'"));
    let running = project.spawn(&["run", "--json"]);
    project.await_lines("in", 1);
    project
        .flow(&["kill", "--call", "1", "--no-fallback"])
        .exits(0);
    assert_eq!(
        running.finish().exits(0).json()["phases"]["r"]["review"]["seats"][0]["verdict"],
        json!(null)
    );
}

#[test]
fn a_whole_chain_that_fails_lists_each_cause_and_fix() {
    let project = with_reviewers();
    project.program(
        "codex",
        &format!("cat {ROOT}/tests/transcripts/codex/http-401.stdout; exit 1"),
    );
    let error = &project.run("phases: {a: {agent: [gemini, codex, down], prompt: x}}", 1)["phases"]
        ["a"]["error"];
    [
        "gemini: setup",
        "npm install",
        "codex: auth",
        "codex login",
        "down: unknown",
    ]
    .into_iter()
    .for_each(|words| assert_has(error, words));
}

/// Each of six models, two to a lineage, always does one of these.
const BEHAVIOURS: [&str; 5] = [
    "VERDICT: APPROVED",
    "VERDICT: APPROVED",
    "VERDICT: NEEDS_CHANGES",
    "I cannot say APPROVED",
    "fail",
];

fn name(model: usize) -> String {
    format!("{}:m{model}", ["claude", "codex", "gemini"][model / 2])
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(11), max_shrink_iters: 40, failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_approval_falls_short_of_the_quorum_and_no_fallbacks_collide(
        behaviours in prop::collection::vec(prop::sample::select(&BEHAVIOURS[..]), 6),
        seats in prop::collection::vec((prop::collection::vec(0..6_usize, 1..3), prop::bool::weighted(0.2)), 1..5),
        fallback in prop::collection::vec(0..6_usize, 0..4),
        (quorum, cross_lineage) in (1..4_usize, prop::bool::weighted(0.3)),
    ) {
        let (project, quorum) = (Project::without_git(), quorum.min(seats.len()));
        let chain = |models: &[usize]| models.iter().copied().map(name).collect::<Vec<_>>();
        let candidates: Vec<_> = seats.iter().map(|(models, required)| json!({ "model": chain(models), "required": required })).collect();
        let review = json!({ "subject": "x", "candidates": candidates, "fallback": chain(&fallback), "quorum": quorum, "cross_lineage": cross_lineage });
        let rule = |(model, does): (usize, &&str)| match *does {
            "fail" => json!({ "model": name(model), "fail": "unknown" }),
            reply => json!({ "model": name(model), "reply": reply }),
        };
        project.write("flow.json", json!({ "phases": { "r": { "review": review } } }).to_string());
        project.write("mock.json", json!({ "replies": behaviours.iter().enumerate().map(rule).collect::<Value>() }).to_string());
        let ran = project.flow(&["run", "--mock", "mock.json", "--json"]);
        prop_assume!(!(cross_lineage && ran.stdout.contains("cannot be met")));

        let result = &ran.json()["phases"]["r"]["review"];
        let last: Vec<usize> = models(result).iter().map(|model| model[model.len() - 1..].parse().unwrap()).collect();
        let approves = |seat: usize| result["seats"][seat]["verdict"] == "approve";
        let mut approvers: Vec<_> = (0..seats.len()).filter(|seat| approves(*seat)).map(|seat| last[seat]).collect();
        prop_assert!(approvers.iter().all(|model| behaviours[*model] == BEHAVIOURS[0]));
        if cross_lineage {
            approvers.sort();
            approvers.dedup_by_key(|model| *model / 2);
        }
        let is_met = approvers.len() >= quorum && seats.iter().enumerate().all(|(seat, (_, required))| !required || approves(seat));
        prop_assert_eq!((result["verdict"] == "approved", ran.code), (is_met, Some(i32::from(!is_met))));

        let events: Vec<Value> = project.flow(&["events"]).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let asked = events.iter().filter(|event| event["type"] == "call_opened").map(|event| &event["request"]);
        let asked: Vec<_> = asked.map(|request| (request["holder"].as_str().unwrap(), &request["work"]["agent"]["model"])).collect();
        for (seat, (models, _)) in seats.iter().enumerate() {
            let is_own = |holder: &str| holder.ends_with(&format!("seat[{seat}]"));
            for (_, model) in asked.iter().filter(|(holder, model)| is_own(holder) && **model != name(models[0])) {
                prop_assert!(!asked.iter().any(|(holder, other)| !is_own(holder) && other == model), "seat {} fell back to {}", seat, model);
            }
        }
    }
}
