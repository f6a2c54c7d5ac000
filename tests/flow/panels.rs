//! Review panels: their seats, fallbacks, lineages and personas.

use serde_json::{Value, json};

use crate::support::*;

/// The model that answered in each seat of a review.
fn models(review: &Value) -> Vec<&str> {
    review["seats"]
        .as_array()
        .unwrap()
        .iter()
        .map(|seat| seat["model"].as_str().unwrap())
        .collect()
}

/// A project whose reviewers `one` and `two` approve, and whose reviewer `down` fails.
fn with_reviewers() -> Project {
    let project = Project::new();
    project
        .agent("down", "exit 1")
        .agent("one", APPROVE)
        .agent("two", APPROVE);
    project
}

#[test]
fn a_fallback_goes_to_the_least_used_lineage() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [one, down]
      fallback: ['one:b', two]
"#;
    let run = project.run(workflow, 0);
    assert_eq!(models(&run["phases"]["r"]["review"]), ["one", "two"]);
}

#[test]
fn two_seats_never_fall_back_to_the_same_model() {
    let project = with_reviewers();
    // gemini is not installed.
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [one, gemini, down]
      quorum: 3
      fallback: ['one::high', two, 'one:b']
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        models(&run["phases"]["r"]["review"]),
        ["one", "two", "one:b"]
    );
    project
        .flow(&["view"])
        .says("two took over from gemini (setup)");
}

#[test]
fn one_fallback_fills_only_one_of_two_failed_seats() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: ['down:a', 'down:b']
      fallback: one
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["phases"]["r"]["review"]["verdict"], "inconclusive");
    assert_eq!(run["phases"]["r"]["review"]["approvals"], 1);
}

#[test]
fn two_lineages_meet_a_cross_lineage_quorum() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [one, two]
      cross_lineage: true
"#;
    project.run(workflow, 0);
}

#[test]
fn cross_lineage_counts_the_model_that_really_answered() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [one, [down, 'one:b']]
      cross_lineage: true
"#;
    let run = project.run(workflow, 1);
    assert_eq!(run["phases"]["r"]["review"]["approvals"], 1);
}

#[test]
fn a_cross_lineage_panel_of_one_lineage_is_refused() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [claude, 'pi:anthropic/opus']
      cross_lineage: true
"#;
    project
        .workflow(workflow)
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
        let workflow = r#"
phases:
  a:
    agent: coder
    prompt: x
    review:
      candidates: one
      skip_paths: ['docs/**', '*.md']
"#;
        let run = project.run(workflow, 0);
        assert_eq!(run["calls"], calls, "{change}");
    }
}

#[test]
fn personas_are_built_in_or_files() {
    let project = with_reviewers();
    project
        .write("pirate.md", "You are a pirate.\n")
        .agent("coder", "echo ok");
    let workflow = r#"
phases:
  a:
    agent:
      model: coder
      persona: pirate.md
    prompt: x
    review:
      candidates:
        - model: one
          persona: security
        - two
"#;
    project.run(workflow, 0);
    assert_eq!(project.note("coder.1.prompt"), "You are a pirate.\n\nx");
    assert!(
        project
            .note("one.1.prompt")
            .starts_with("Your concern is security")
    );
    assert!(!project.note("two.1.prompt").contains("pirate"));
}

#[test]
fn a_misspelt_persona_is_refused_with_the_nearest_name() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates:
        - persona: securty
"#;
    project
        .workflow(workflow)
        .flow(&["validate"])
        .exits(2)
        .says("did you mean `security`?");
}

#[test]
fn one_seat_can_be_cancelled_and_the_rest_decide() {
    let project = with_reviewers();
    let workflow = r#"
phases:
  r:
    review:
      subject: x
      candidates: [slow, one, two]
      fallback: 'one:b'
"#;
    project
        .agent("slow", "note in; await never")
        .workflow(workflow);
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
    let workflow = r#"
phases:
  a:
    agent: [gemini, codex, down]
    prompt: x
"#;
    let run = project.run(workflow, 1);
    let error = &run["phases"]["a"]["error"];
    for words in [
        "gemini: setup",
        "npm install",
        "codex: auth",
        "codex login",
        "down: unknown",
    ] {
        assert_has(error, words);
    }
}
