//! Random panels of models that approve, object, waffle or fail, with random crashes.

use std::collections::HashSet;

use proptest::prelude::*;
use serde_json::json;

use super::fake_history::Files;
use super::simulation::{Circumstances, FinishedRun, compile_workflow, simulate};
use crate::base::damaged_text::config;
use crate::model::{Failure, FailureKind, Model, PanelVerdict, Request, RunStatus, Verdict};

/// The models are numbered, and there are two of each lineage.
const MODELS: usize = 6;
const LINEAGES: [&str; 3] = ["claude", "codex", "gemini"];

/// What a model always does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Approves,
    RequestsChanges,
    GivesNoVerdict,
    Fails,
}

impl Habit {
    fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Approves => Some(Verdict::Approve),
            Self::RequestsChanges => Some(Verdict::RequestChanges),
            Self::GivesNoVerdict | Self::Fails => None,
        }
    }

    fn reply(self) -> Result<String, Failure> {
        match self {
            Self::Approves => Ok("VERDICT: APPROVED".to_owned()),
            Self::RequestsChanges => Ok("VERDICT: NEEDS_CHANGES".to_owned()),
            Self::GivesNoVerdict => Ok("I cannot say APPROVED".to_owned()),
            Self::Fails => Err(Failure::new(FailureKind::Unknown, "it was told to fail")),
        }
    }
}

#[derive(Debug)]
struct Seat {
    chain: Vec<usize>,
    is_required: bool,
}

#[derive(Debug)]
struct Panel {
    /// The habit of each model.
    habits: Vec<Habit>,
    seats: Vec<Seat>,
    fallback: Vec<usize>,
    quorum: usize,
    cross_lineage: bool,
}

prop_compose! {
    fn any_seat()(
        chain in prop::collection::vec(0..MODELS, 1..3),
        is_required in prop::bool::weighted(0.2),
    ) -> Seat {
        Seat { chain, is_required }
    }
}

fn any_habit() -> impl Strategy<Value = Habit> {
    use Habit::{Approves, Fails, GivesNoVerdict, RequestsChanges};

    prop::sample::select(&[Approves, Approves, RequestsChanges, GivesNoVerdict, Fails][..])
}

prop_compose! {
    fn any_panel()(
        habits in prop::collection::vec(any_habit(), MODELS),
        seats in prop::collection::vec(any_seat(), 1..5),
        fallback in prop::collection::vec(0..MODELS, 0..4),
        quorum in 1..4_usize,
        cross_lineage in prop::bool::weighted(0.3),
    ) -> Panel {
        Panel { habits, quorum: quorum.min(seats.len()), seats, fallback, cross_lineage }
    }
}

fn names_of(models: &[usize]) -> Vec<String> {
    let name = |number: &usize| format!("{}:m{number}", LINEAGES[number / 2]);
    models.iter().map(name).collect()
}

fn number_of(model: &Model) -> usize {
    model.name.as_ref().unwrap()[1..].parse().unwrap()
}

fn workflow_of(panel: &Panel) -> String {
    let candidate =
        |seat: &Seat| json!({ "model": names_of(&seat.chain), "required": seat.is_required });
    let review = json!({
        "subject": "A plan.",
        "candidates": Vec::from_iter(panel.seats.iter().map(candidate)),
        "fallback": names_of(&panel.fallback),
        "quorum": panel.quorum,
        "cross_lineage": panel.cross_lineage,
    });
    json!({ "phases": { "judge": { "review": review } } }).to_string()
}

/// The model of each call that a seat made, in order.
fn models_called_by(run: &FinishedRun, seat: usize) -> Vec<usize> {
    let suffix = format!("seat[{seat}]");
    let requests = run.calls.iter().map(|call| &call.request);
    requests
        .filter(|request| request.holder.as_ref().unwrap().ends_with(&suffix))
        .map(|request| number_of(request.work.model().unwrap()))
        .collect()
}

fn check_verdict(panel: &Panel, run: &FinishedRun) {
    let review = run.result_of("judge").review.as_ref().unwrap();
    assert_eq!(review.seats.len(), panel.seats.len());
    let mut approvers = Vec::new();
    let mut required_seats_approve = true;
    for (seat, result) in panel.seats.iter().zip(&review.seats) {
        let model = number_of(&result.model);
        assert_eq!(result.verdict, panel.habits[model].verdict());
        if result.verdict == Some(Verdict::Approve) {
            approvers.push(model);
        } else if seat.is_required {
            required_seats_approve = false;
        }
    }
    let lineages: HashSet<_> = approvers.iter().map(|model| model / 2).collect();
    let approvals = if panel.cross_lineage {
        lineages.len()
    } else {
        approvers.len()
    };
    let should_approve = approvals >= panel.quorum && required_seats_approve;
    assert_eq!(review.verdict == PanelVerdict::Approved, should_approve);
    assert_eq!(run.ending.status == RunStatus::Succeeded, should_approve);
}

fn check_calls(panel: &Panel, run: &FinishedRun) {
    let by_seat: Vec<_> = (0..panel.seats.len())
        .map(|seat| models_called_by(run, seat))
        .collect();
    for (seat, models) in by_seat.iter().enumerate() {
        assert_eq!(models[0], panel.seats[seat].chain[0]);
        let (_, passed_over) = models.split_last().unwrap();
        for model in passed_over {
            assert_eq!(
                panel.habits[*model].verdict(),
                None,
                "a verdict was passed over"
            );
        }
        for model in models {
            // A model is asked a second time only to clear up its verdict.
            let times_due = if panel.habits[*model] == Habit::GivesNoVerdict {
                2
            } else {
                1
            };
            assert_eq!(models.iter().filter(|it| *it == model).count(), times_due);
            let seats_with_model = by_seat.iter().filter(|it| it.contains(model)).count();
            let is_fallback = *model != models[0];
            assert!(
                !is_fallback || seats_with_model == 1,
                "seat {seat} fell back to another's model"
            );
        }
    }
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn no_approval_falls_short_of_the_quorum_and_no_fallbacks_collide(
        panel in any_panel(),
        circumstances in Circumstances::any(20),
    ) {
        let plan = compile_workflow(&workflow_of(&panel));
        // A quorum that needs more lineages than the panel has is refused before any run.
        prop_assume!(!plan.as_ref().is_err_and(|errors| errors.contains("cannot be met")));
        let behaviour = |request: &Request, _: &mut Files| {
            panel.habits[number_of(request.work.model().unwrap())].reply()
        };
        let run = simulate(&plan.unwrap(), &circumstances, &behaviour);
        check_verdict(&panel, &run);
        check_calls(&panel, &run);
    }
}
