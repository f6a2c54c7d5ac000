use super::*;
use crate::engine::tests::{compile_workflow, first_action, model};
use crate::language::plan::{Action, Plan};
use PanelVerdict::{Approved, Inconclusive, Rejected};

const TWO_OF_THREE: &str = "
phases:
  judge:
    review:
      subject: A plan.
      candidates: [claude, codex, gemini]
      quorum: 2
";

const FIRST_IS_REQUIRED: &str = "
phases:
  judge:
    review:
      subject: A plan.
      candidates:
        - model: claude
          required: true
        - codex
      quorum: 1
";

fn rules_of(plan: &Plan) -> PanelRules<'_> {
    let Action::Review(review) = first_action(plan) else {
        panic!("the phase is no review")
    };
    PanelRules {
        review,
        harnesses: &plan.harnesses,
    }
}

fn tally(workflow: &str, seats: &[SeatState]) -> PanelOutcome {
    rules_of(&compile_workflow(workflow).unwrap()).tally(seats.to_vec())
}

fn answered(harness: &str, verdict: Verdict) -> SeatState {
    SeatState::Answered(SeatAnswer {
        model: model(harness, "large"),
        verdict,
        summary: "Its reasons.".to_owned(),
        findings: Vec::new(),
    })
}

fn approves(harness: &str) -> SeatState {
    answered(harness, Verdict::Approve)
}

fn objects(harness: &str) -> SeatState {
    answered(harness, Verdict::RequestChanges)
}

fn fails(harness: &str) -> SeatState {
    SeatState::NoAnswer(SeatResult {
        model: model(harness, "large"),
        verdict: None,
        summary: "It failed.".to_owned(),
    })
}

#[test]
fn a_quorum_approves_and_the_outvoted_seat_becomes_a_caveat() {
    let panel = tally(
        TWO_OF_THREE,
        &[approves("claude"), approves("codex"), objects("gemini")],
    );
    assert_eq!(panel.result.verdict, Approved);
    let text = "gemini:large asked for changes, and was outvoted: Its reasons.";
    assert_eq!(panel.dissents(), [Caveat::new(CaveatKind::Dissent, text)]);
}

#[test]
fn a_review_is_inconclusive_if_a_seat_that_failed_could_have_made_the_quorum() {
    let seats = [approves("claude"), objects("codex"), fails("gemini")];
    assert_eq!(tally(TWO_OF_THREE, &seats).result.verdict, Inconclusive);
}

#[test]
fn a_review_is_rejected_if_no_other_answer_could_have_made_the_quorum() {
    let seats = [objects("claude"), objects("codex"), fails("gemini")];
    assert_eq!(tally(TWO_OF_THREE, &seats).result.verdict, Rejected);
}

#[test]
fn a_required_seat_cannot_be_outvoted() {
    let seats = [objects("claude"), approves("codex")];
    assert_eq!(tally(FIRST_IS_REQUIRED, &seats).result.verdict, Rejected);
}

#[test]
fn a_required_seat_that_fails_leaves_the_review_inconclusive() {
    let seats = [fails("claude"), approves("codex")];
    assert_eq!(
        tally(FIRST_IS_REQUIRED, &seats).result.verdict,
        Inconclusive
    );
}

#[test]
fn with_cross_lineage_two_models_of_one_lineage_count_once() {
    let workflow = format!("{TWO_OF_THREE}      cross_lineage: true\n");
    let panel = tally(
        &workflow,
        &[approves("claude"), approves("claude"), objects("gemini")],
    );
    assert_eq!(panel.result.approvals, 1);
    assert_eq!(panel.result.verdict, Rejected);
}

#[test]
fn a_review_is_decided_once_the_last_seat_cannot_change_it() {
    let plan = compile_workflow(TWO_OF_THREE).unwrap();
    let is_decided =
        |first, second| rules_of(&plan).is_decided(&[first, second, SeatState::Waiting]);
    assert!(is_decided(approves("claude"), approves("codex")));
    assert!(is_decided(objects("claude"), fails("codex")));
    assert!(!is_decided(approves("claude"), objects("codex")));
}

fn with_finding(mut seat: SeatState, severity: &str) -> SeatState {
    if let SeatState::Answered(answer) = &mut seat {
        answer.findings.push(Finding {
            severity: Some(severity.to_owned()),
            message: "It leaks.".to_owned(),
            ..Finding::default()
        });
    }
    seat
}

#[test]
fn a_finding_at_or_above_block_on_rejects_whatever_the_quorum() {
    for (block_on, severity, expected) in [
        ("blocker", "blocker", Rejected),
        ("blocker", "Critical", Rejected),
        ("blocker", "high", Approved),
        ("major", "high", Rejected),
        ("high", "blocker", Rejected),
        ("major", "minor", Approved),
        ("major", "non-blocking", Approved),
        ("minor", "nit", Rejected),
    ] {
        let workflow = format!("{TWO_OF_THREE}      block_on: {block_on}\n");
        let third = with_finding(objects("gemini"), severity);
        let outcome = tally(&workflow, &[approves("claude"), approves("codex"), third]);
        assert_eq!(outcome.result.verdict, expected, "{block_on} {severity}");
    }
}

#[test]
fn an_approval_with_a_finding_that_blocks_is_a_request_for_changes() {
    let workflow = format!("{TWO_OF_THREE}      block_on: major\n");
    let third = with_finding(approves("gemini"), "major");
    let outcome = tally(&workflow, &[approves("claude"), fails("codex"), third]);
    assert_eq!(outcome.result.verdict, Rejected);
    assert!(outcome.result.has_objections());
}
