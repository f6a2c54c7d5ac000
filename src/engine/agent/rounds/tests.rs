use std::rc::Rc;

use serde_json::json;

use super::*;
use crate::engine::tests::{compile_workflow, first_action, model};
use crate::language::plan::{Action, Plan};
use crate::model::{Outcome, ReviewResult, SeatResult, Verdict};

const CHECKED: &str = "
phases:
  build:
    agent: claude
    prompt: Build it.
    check: make test
";

const WITH_SCHEMA: &str = "
phases:
  build:
    agent: claude
    prompt: Build it.
    output_schema:
      type: object
";

fn action_of(plan: &Plan) -> &AgentAction {
    let Action::Agent(action) = first_action(plan) else {
        panic!("the phase has no agent")
    };
    action
}

fn commit(id: &str) -> Option<CommitId> {
    Some(CommitId::new(id.to_owned()))
}

fn new_rounds() -> Rounds {
    let plan = compile_workflow(CHECKED).unwrap();
    begin(
        &Context::default(),
        action_of(&plan),
        "Build it.",
        commit("start").as_ref(),
    )
}

/// Rounds in which the agent has given this reply in its first turn.
fn after_first_turn(reply: &str) -> Rounds {
    let mut rounds = new_rounds();
    rounds.reply = reply.to_owned();
    end_authors_part(&mut rounds, None);
    rounds
}

fn resumed_under(workflow: &str, rounds: Rounds) -> Rounds {
    resume(rounds, action_of(&compile_workflow(workflow).unwrap()))
}

fn panel(verdict: PanelVerdict, seats_verdict: Option<Verdict>) -> PanelOutcome {
    let seat = SeatResult {
        model: model("codex", "gpt"),
        verdict: seats_verdict,
        summary: "It leaks.".to_owned(),
    };
    PanelOutcome::from_journal(ReviewResult {
        verdict,
        approvals: 0,
        findings: Vec::new(),
        seats: vec![seat],
    })
}

fn rejection() -> PanelOutcome {
    panel(PanelVerdict::Rejected, Some(Verdict::RequestChanges))
}

fn unanswered_with(commit: Option<CommitId>) -> NoAnswer {
    NoAnswer {
        model: model("claude", "opus"),
        error: "it timed out".to_owned(),
        last_outcome: Some(Rc::new(Outcome {
            commit,
            ..Outcome::default()
        })),
        is_permanent: false,
        is_breakdown: false,
    }
}

#[track_caller]
fn next_prompt(rounds: &Rounds) -> &str {
    match &rounds.next {
        NextStep::Turn { prompt, .. } => prompt,
        other => panic!("the next step is {other:?}"),
    }
}

fn follows_unfinished_work(rounds: &Rounds) -> bool {
    matches!(
        rounds.next,
        NextStep::Turn {
            follows_unfinished_work: true,
            ..
        }
    )
}

#[test]
fn objections_go_back_to_the_author_while_a_round_is_left() {
    let mut rounds = after_first_turn("Done.");
    assert_eq!(
        after_review(&mut rounds, &rejection(), None, 2),
        AfterReview::AnotherRound
    );
    assert!(next_prompt(&rounds).contains("It leaks."));
}

#[test]
fn objections_in_the_last_round_are_kept_for_a_resume() {
    let mut rounds = after_first_turn("Done.");
    assert_eq!(
        after_review(&mut rounds, &rejection(), None, 1),
        AfterReview::OutOfRounds
    );
    assert!(next_prompt(&rounds).contains("It leaks."));
}

#[test]
fn a_panel_that_did_not_answer_costs_the_author_no_round() {
    let mut rounds = after_first_turn("Done.");
    let unanswered = panel(PanelVerdict::Inconclusive, None);
    assert_eq!(
        after_review(&mut rounds, &unanswered, None, 3),
        AfterReview::TooFewAnswers
    );
    assert!(matches!(rounds.next, NextStep::Review { .. }));
}

#[test]
fn a_round_that_only_lacks_its_check_counts_among_those_of_a_resume() {
    let mut rounds = after_first_turn("Done.");
    assert_eq!(last_round(&rounds, 3), 3);
    after_review(&mut rounds, &rejection(), None, 1);
    assert_eq!(last_round(&rounds, 3), 4);
}

#[test]
fn a_resume_under_the_same_check_goes_on_with_the_author() {
    let mut rounds = after_first_turn("Done.");
    after_review(&mut rounds, &rejection(), None, 1);
    assert!(resumed_under(CHECKED, rounds).is_authors_turn());
}

#[test]
fn a_resume_under_another_check_runs_that_before_paying_for_a_turn() {
    let mut rounds = after_first_turn("Done.");
    after_review(&mut rounds, &rejection(), None, 1);
    let rounds = resumed_under(&CHECKED.replace("make test", "make lint"), rounds);
    assert!(matches!(rounds.next, NextStep::Check));
}

#[test]
fn a_resume_under_a_new_schema_reads_the_last_reply_again() {
    let rounds = resumed_under(WITH_SCHEMA, after_first_turn(r#"Here: {"ok": true}"#));
    assert_eq!(rounds.output, json!({ "ok": true }));
}

#[test]
fn a_resume_under_a_new_schema_asks_again_if_the_last_reply_does_not_fit() {
    let rounds = resumed_under(WITH_SCHEMA, after_first_turn("Done."));
    assert_eq!(next_prompt(&rounds), "Give your final answer again.");
}

#[test]
fn an_unanswered_turn_keeps_its_files_and_is_marked_as_unfinished() {
    let mut rounds = new_rounds();
    keep_unanswered_turn(&mut rounds, &unanswered_with(commit("partial")), false);
    assert_eq!(rounds.head, commit("partial"));
    assert!(follows_unfinished_work(&rounds));
}

#[test]
fn an_unanswered_turn_that_changed_nothing_is_simply_taken_again() {
    let mut rounds = new_rounds();
    keep_unanswered_turn(&mut rounds, &unanswered_with(commit("start")), false);
    assert_eq!(next_prompt(&rounds), "Build it.");
    assert!(!follows_unfinished_work(&rounds));
}
