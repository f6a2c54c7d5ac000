//! What the cockpit shows of a run above each of its views, and what it offers to do with it.

use indexmap::IndexMap;
use serde::Serialize;

use super::MAX_TEXT_BYTES;
use super::phase::output_text;
use crate::base::text;
use crate::model::{NoteUse, Question, RunStatus, StepKey};
use crate::store::RunState;
use crate::view::board::{Board, QuestionCard, RunView};
use crate::view::format::{printable_excerpt, project_name};
use crate::view::markdown::{self, Node};
use crate::view::unit::distinct_label;
use crate::view::{notes, summary};

#[derive(Serialize)]
pub struct RunPage {
    #[serde(flatten)]
    board: Board,
    project_name: String,
    is_mocked: bool,
    /// The cost in the words of `flow view`.
    cost: Option<String>,
    cost_limit: Option<String>,
    question_forms: Vec<QuestionForm>,
    /// A line for each note, with who has read it.
    notes: Vec<String>,
    offers: Offers,
}

#[derive(Serialize)]
struct QuestionForm {
    #[serde(flatten)]
    card: QuestionCard,
    heading: String,
    rendered: Vec<Node>,
    /// What becomes of a note with the answer. None if nothing would read one.
    note_use: Option<String>,
    /// What happens if nobody answers.
    default: Option<String>,
}

#[derive(Serialize)]
struct Offers {
    stop: bool,
    resume: bool,
    /// For each limit that stopped the run, by its name, a value with which a resume can go on.
    larger_budget: IndexMap<&'static str, String>,
    request: RequestRoute,
    /// The open questions whose answer can send work back to its agent.
    revisions: Vec<Revision>,
    /// Whether an action that makes the run go on starts a new engine, which takes the environment
    /// of the dashboard.
    starts_engine: bool,
}

/// How a person's request for a change reaches the run's agents.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum RequestRoute {
    Note,
    FollowUp,
}

#[derive(Serialize)]
struct Revision {
    step: StepKey,
    /// The work that a no with a note sends back.
    label: String,
}

pub fn run(run: &RunView, board: Board) -> RunPage {
    let state = run.state;
    let form = |card: &QuestionCard| {
        let question = state.questions.iter().find(|it| it.step == card.step)?;
        Some(question_form(state, question, card.clone()))
    };
    RunPage {
        project_name: project_name(&state.origin.project),
        is_mocked: state.run_spec.mock.is_some(),
        cost: text::cost(board.cost_usd, board.unpriced_calls),
        cost_limit: board.budget.usd.map(text::dollars),
        question_forms: board.questions.iter().filter_map(form).collect(),
        notes: notes::listing(state),
        offers: offers(run, &board),
        board,
    }
}

fn question_form(state: &RunState, question: &Question, card: QuestionCard) -> QuestionForm {
    let label = distinct_label(state, &question.path);
    let note_use = match &question.note_use {
        _ if card.takes_text => None,
        NoteUse::Unread => None,
        NoteUse::ReadByWorkflow => Some("The workflow reads it.".to_owned()),
        NoteUse::ForAgent => Some("It goes to the agent.".to_owned()),
        NoteUse::Revises(path) => Some(format!(
            "With a no, {} revises its work by it, and you are asked again.",
            path.public()
        )),
    };
    QuestionForm {
        heading: if question.is_from_agent {
            format!("The agent of {label} asks")
        } else {
            format!("{label} asks")
        },
        rendered: markdown::parse(&question.text),
        note_use,
        default: summary::describe_default(question),
        card,
    }
}

fn offers(run: &RunView, board: &Board) -> Offers {
    let RunView { state, status, .. } = *run;
    let takes_answers = matches!(status, RunStatus::Running | RunStatus::Waiting);
    let revision = |question: &Question| match &question.note_use {
        NoteUse::Revises(path) if takes_answers => Some(Revision {
            step: question.step.clone(),
            label: distinct_label(state, path),
        }),
        _ => None,
    };
    let spent = state.spent_until(state.last_event_at);
    let mut larger_budget = Vec::new();
    if state.was_stopped_by_budget() {
        larger_budget = state.budget().more_than(&spent).written_limits();
    }
    Offers {
        stop: takes_answers && !board.is_stopping,
        resume: matches!(
            status,
            RunStatus::Crashed | RunStatus::Stopped | RunStatus::Failed
        ),
        larger_budget: larger_budget.into_iter().collect(),
        request: match status {
            RunStatus::Succeeded => RequestRoute::FollowUp,
            _ => RequestRoute::Note,
        },
        revisions: state.questions.iter().filter_map(revision).collect(),
        starts_engine: !run.has_engine(),
    }
}

/// The inputs that a run was given, and its outputs, each by its name.
#[derive(Serialize)]
pub struct RunValues {
    inputs: Vec<(String, String)>,
    outputs: Vec<(String, String)>,
}

pub fn values(state: &RunState) -> RunValues {
    let inputs = state.run_spec.inputs.iter();
    let inputs =
        inputs.map(|(name, value)| (name.clone(), printable_excerpt(value, MAX_TEXT_BYTES)));
    let outputs = state.ending.iter().flat_map(|ending| &ending.outputs);
    let outputs =
        outputs.map(|(name, value)| (name.clone(), output_text(value).unwrap_or_default()));
    RunValues {
        inputs: inputs.collect(),
        outputs: outputs.collect(),
    }
}
