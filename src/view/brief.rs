//! What another agent is told of a run, so that it can tell a person.

use indexmap::IndexMap;
use serde::Serialize;

use super::status::{ActiveUnits, DAMAGED, UnitStatus};
use super::summary;
use crate::base::text;
use crate::model::{NoteUse, Question, RunStatus, StepKey, UnitPath};
use crate::store::{RunRow, RunState};

#[derive(Serialize)]
pub struct RunBrief {
    pub run: String,
    pub status: RunStatus,
    /// What `flow run` prints at its end, without the suggested commands.
    summary: String,
    pub branch: Option<String>,
    pub pr_url: Option<String>,
    /// What makes a success less certain. The person must hear each.
    pub caveats: Vec<String>,
    pub questions: Vec<OpenQuestion>,
    /// The status of each top-level phase.
    phases: IndexMap<String, UnitStatus>,
}

#[derive(Serialize)]
pub struct OpenQuestion {
    question_id: StepKey,
    phase: String,
    text: String,
    /// The possible answers, as in `yes|no`. `TEXT` stands for any text.
    answers: String,
    /// What a note with the answer does. Absent if nothing reads one.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    if_unanswered: Option<String>,
}

impl RunBrief {
    pub fn of(state: &RunState, status: RunStatus) -> Self {
        let summary = summary::account(state, status, None).join("\n");
        let active_units = ActiveUnits::of(state, status);
        let with_status = |id: &String| {
            let path = UnitPath::default().phase(id);
            let ended = state.conclusion(&path).map(|it| it.result.status.into());
            let status = ended.or_else(|| active_units.status(&path));
            (id.clone(), status.unwrap_or(UnitStatus::Pending))
        };
        let takes_answers = matches!(status, RunStatus::Waiting | RunStatus::Running);
        let questions = state.questions.iter().filter(|_| takes_answers);
        Self {
            run: state.id.clone(),
            status,
            summary: console::strip_ansi_codes(&summary).into_owned(),
            branch: state.ending.as_ref().and_then(|it| it.branch.clone()),
            pr_url: state.pr_url().map(|url| url.to_string()),
            caveats: state.caveats().iter().map(ToString::to_string).collect(),
            questions: questions.map(OpenQuestion::of).collect(),
            phases: state.phases.iter().map(with_status).collect(),
        }
    }
}

impl OpenQuestion {
    fn of(question: &Question) -> Self {
        let note = match &question.note_use {
            NoteUse::Unread => None,
            NoteUse::ReadByWorkflow => Some("The workflow reads it.".to_owned()),
            NoteUse::ForAgent => Some("It goes to the agent.".to_owned()),
            NoteUse::Revises(path) => Some(format!(
                "With the answer no, `{}` revises its work by the note, and the question is asked again.",
                path.public()
            )),
        };
        Self {
            question_id: question.step.clone(),
            phase: question.path.public(),
            text: question.text.clone(),
            answers: question.placeholder(),
            note,
            if_unanswered: summary::describe_default(question),
        }
    }
}

/// One run in a list of runs.
#[derive(Serialize)]
pub struct ListedRun {
    run: String,
    workflow: Option<String>,
    status: String,
    started_at: Option<jiff::Timestamp>,
    branch: Option<String>,
    cost: Option<String>,
}

impl ListedRun {
    /// `status` is None for a run whose record cannot be read.
    pub fn of(row: &RunRow, status: Option<RunStatus>) -> Self {
        let summary = row.summary.as_ref();
        Self {
            run: row.id.clone(),
            workflow: summary.map(|it| it.workflow.clone()),
            status: status.map_or_else(|| DAMAGED.to_owned(), |status| status.to_string()),
            started_at: summary.map(|it| it.started_at),
            branch: summary.and_then(|it| it.branch.clone()),
            cost: summary.and_then(|it| text::cost(it.cost_usd, it.unpriced_calls)),
        }
    }
}
