//! What another agent is told of a run, so that it can tell a person.

use indexmap::IndexMap;
use serde::Serialize;

use super::status::{self, ActiveUnits, DAMAGED, UnitStatus};
use super::summary::{self, Suggestion};
use crate::base::text;
use crate::model::{Landing, NoteUse, Question, RunStatus, StepKey, UnitPath};
use crate::store::{RunRow, RunState};

const MAX_OUTPUT_BYTES: usize = 12_000;

#[derive(Serialize)]
pub struct RunBrief {
    pub run: String,
    pub status: RunStatus,
    /// Whether it has been asked to stop, and waits for its running calls.
    pub is_stopping: bool,
    /// flow's own account of what happened, and of where the work is.
    summary: String,
    pub branch: Option<String>,
    pub pr_url: Option<String>,
    pub is_merged: bool,
    /// Whether all phases did their work, and only the merge or the pull request failed.
    #[serde(skip)]
    pub has_only_failed_to_land: bool,
    #[serde(skip)]
    pub can_be_followed_up: bool,
    /// What makes a success less certain. The person must hear each.
    pub caveats: Vec<String>,
    pub questions: Vec<OpenQuestion>,
    /// The status of each top-level phase.
    pub phases: IndexMap<String, UnitStatus>,
    /// How a person can go on with a run that has failed, stopped or crashed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    user_commands: Vec<Suggestion>,
    /// The workflow's outputs, which agents may have written.
    #[serde(skip_serializing_if = "String::is_empty")]
    agents_output: String,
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
        let mut summary = summary::account(state, status, None);
        summary.extend(summary::swarm_sections(state));
        let summary = summary.join("\n");
        let outputs = summary::outputs(state, status).join("\n");
        let is_stopping = state.stopping.is_some() && status::has_engine(state, status);
        let is_merged_here = matches!(state.landing, Some(Landing::Merged { .. }));
        let active_units = ActiveUnits::of(state, status);
        let with_status = |id: &String| {
            let path = UnitPath::default().phase(id);
            let ended = state.conclusion(&path).map(|it| it.result.status.into());
            let status = ended.or_else(|| active_units.status(&path));
            (id.clone(), status.unwrap_or(UnitStatus::Pending))
        };
        let is_live = matches!(status, RunStatus::Waiting | RunStatus::Running);
        let needs_person = !is_live && status != RunStatus::Succeeded;
        let questions = state.questions.iter().filter(|_| is_live && !is_stopping);
        Self {
            run: state.id.clone(),
            status,
            is_stopping,
            is_merged: is_merged_here || state.following.is_merged,
            has_only_failed_to_land: summary::only_landing_failed(state),
            can_be_followed_up: summary::can_be_followed_up(state),
            user_commands: match needs_person {
                true => summary::suggestions(state, status),
                false => Vec::new(),
            },
            agents_output: text::abridge(outputs.trim_end(), MAX_OUTPUT_BYTES).into_owned(),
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
