//! The end of the summary: the open questions, and the commands that the user may want next.

use super::failures::root_failures;
use super::{EndedUnit, MAX_LISTED, MAX_TEXT_BYTES, final_branch, only_landing_failed};
use crate::base::text::{self, shell_word};
use crate::loading::built_in;
use crate::model::{
    Budget, Conclusion, KeepChanges, NoteUse, PanelVerdict, Question, Role, RunStatus,
};
use crate::store::RunState;
use crate::store::swarm::TaskStatus;
use crate::view::unit_label;
use crate::view::{indent, table};

/// A command to paste into a shell.
#[derive(serde::Serialize)]
pub struct Suggestion {
    command: String,
    /// What the command is for, which is shown after it as a shell comment.
    purpose: Option<&'static str>,
}

fn suggest(command: String, purpose: &'static str) -> Suggestion {
    Suggestion {
        command,
        purpose: Some(purpose),
    }
}

impl Suggestion {
    pub fn row(&self, margin: &str) -> Vec<String> {
        let comment = self.purpose.map(|purpose| format!("# {purpose}"));
        vec![
            format!("{margin}{}", self.command),
            comment.unwrap_or_default(),
        ]
    }
}

/// Each open question, and then the suggested commands under `Next:`.
pub fn next_steps(state: &RunState, status: RunStatus) -> Vec<String> {
    let mut lines = Vec::new();
    for question in open_questions(state, status) {
        let text = indent(&text::abridge(&question.text, MAX_TEXT_BYTES), "    ");
        lines.push(format!(
            "{} asks:\n{text}",
            unit_label(state, &question.path)
        ));
        lines.extend(describe_default(question).map(|line| format!("  {line}")));
    }
    let suggestions = suggestions(state, status);
    if !suggestions.is_empty() {
        let rows: Vec<_> = suggestions.iter().map(|it| it.row("  ")).collect();
        lines.push(format!("Next:\n{}", table(&rows)));
    }
    lines
}

fn open_questions(state: &RunState, status: RunStatus) -> impl Iterator<Item = &Question> {
    let takes_answers = matches!(status, RunStatus::Waiting | RunStatus::Running);
    let questions = state.questions.iter().take(MAX_LISTED);
    questions.filter(move |_| takes_answers)
}

pub fn suggestions(state: &RunState, status: RunStatus) -> Vec<Suggestion> {
    let id = &state.id;
    let mut suggestions = Vec::new();
    for question in open_questions(state, status) {
        suggestions.extend(how_to_answer(id, question));
    }
    suggestions.extend(match status {
        RunStatus::Succeeded => after_success(state),
        RunStatus::Failed => after_failure(state),
        RunStatus::Stopped | RunStatus::Crashed => vec![how_to_continue(state)],
        RunStatus::Running => vec![
            suggest(format!("flow logs {id} -f"), "watch it"),
            suggest(
                format!("flow tell TEXT --run {id}"),
                "send its agents a note",
            ),
            suggest(
                format!("flow stop {id}"),
                "stop it once its running calls end",
            ),
        ],
        RunStatus::Waiting => Vec::new(),
    });
    suggestions
}

/// What becomes of a question that nobody answers. None if it waits for ever.
pub fn describe_default(question: &Question) -> Option<String> {
    let default = question.default.as_ref()?;
    let answer = text::headline(&text::show_answer(&default.answer), 200);
    let time = text::local_time(default.at);
    Some(format!("With no answer by {time}, it takes: {answer}"))
}

fn how_to_answer(run_id: &str, question: &Question) -> Vec<Suggestion> {
    let phase = shell_word(&question.path.public());
    let answers = text::headline(&question.placeholder(), 200);
    let mut suggestions = vec![Suggestion {
        command: format!("flow answer {phase} <{answers}> --run {run_id}"),
        purpose: None,
    }];
    if let NoteUse::Revises(_) = question.note_use {
        suggestions.push(suggest(
            format!("flow answer {phase} no --note TEXT --run {run_id}"),
            "have it revised, and be asked again",
        ));
    }
    suggestions
}

/// A follow-up needs an agent that writes.
pub fn can_be_followed_up(state: &RunState) -> bool {
    state.calls.values().any(|call| {
        matches!(call.request.role, Role::Agent | Role::Worker)
            && call.request.keep != KeepChanges::Nothing
    })
}

fn after_success(state: &RunState) -> Vec<Suggestion> {
    let id = &state.id;
    let follow_up = can_be_followed_up(state).then(|| {
        suggest(
            format!("flow continue TEXT --run {id}"),
            "ask for one more change",
        )
    });
    let Some(branch) = final_branch(state) else {
        let logs = suggest(format!("flow logs {id}"), "see what was said and done");
        return [logs].into_iter().chain(follow_up).collect();
    };
    let mut suggestions = vec![suggest(format!("flow diff {id}"), "read the changes")];
    suggestions.extend(follow_up);
    if state.landing.is_none() {
        let merge = format!("git merge {}", shell_word(branch));
        if state.origin.base_is_snapshot {
            suggestions.push(suggest(
                format!("git stash -u && {merge}"),
                "take them, with your changes as the run found them",
            ));
        } else {
            suggestions.push(suggest(merge, "take them"));
        }
    }
    suggestions
}

fn after_failure(state: &RunState) -> Vec<Suggestion> {
    let id = &state.id;
    if only_landing_failed(state) {
        return vec![
            suggest(format!("flow diff {id}"), "read the changes"),
            suggest(format!("flow resume {id}"), "try landing again"),
        ];
    }
    let mut fatal_failures = root_failures(state);
    fatal_failures.retain(|unit| !unit.conclusion.may_fail);
    let Some(&first_failure) = fatal_failures.first() else {
        return vec![suggest(
            format!("flow resume {id} --reload"),
            "go on, after mending the workflow or the cause",
        )];
    };
    let mut suggestions = vec![how_to_inspect(state, first_failure)];
    suggestions.extend(how_to_help(state, first_failure));
    suggestions.push(how_to_retry(state, &fatal_failures));
    if fatal_failures.len() > 1 {
        let path = shell_word(&first_failure.path.public());
        suggestions.push(suggest(
            format!("flow resume {id} --only {path}"),
            "try just that one again",
        ));
    }
    suggestions
}

/// What a person can do for failed work before they resume it.
fn how_to_help(state: &RunState, failure: EndedUnit) -> Vec<Suggestion> {
    let id = &state.id;
    let has_called = |role| {
        let mut calls = state.calls.values();
        calls.any(|call| call.request.role == role && call.path.is_in(failure.path))
    };
    let swarm = state.swarms.get(failure.path);
    let has_failed_task = swarm.is_some_and(|it| {
        it.live_tasks()
            .any(|task| task.status == TaskStatus::Failed)
    });
    let has_author = has_called(Role::Agent) || has_failed_task;
    let can_be_opened = has_author
        || (swarm.is_none() && (has_called(Role::Command) || has_called(Role::Reviewer)));

    let mut suggestions = Vec::new();
    if has_author {
        let tell = format!("flow tell TEXT --run {id}");
        suggestions.push(suggest(tell, "give its agent a hint for the next try"));
    }
    if can_be_opened && state.origin.base.is_some() {
        suggestions.push(suggest(format!("flow open {id}"), "fix it by hand"));
    }
    suggestions
}

fn how_to_inspect(state: &RunState, failure: EndedUnit) -> Suggestion {
    let id = &state.id;
    let mut calls = state.calls.values();
    let has_logs = calls.any(|call| call.path.is_within(failure.path.as_str()));
    let command = if has_logs {
        let phase = shell_word(&failure.path.public());
        format!("flow logs {id} --phase {phase}")
    } else {
        format!("flow view {id}")
    };
    suggest(command, "see what went wrong")
}

fn how_to_retry(state: &RunState, fatal_failures: &[EndedUnit]) -> Suggestion {
    let id = &state.id;
    // A plain resume of a rejected review would only repeat the rejection.
    if let [failure] = fatal_failures
        && is_rejected_review_phase(failure.conclusion)
    {
        let phase = shell_word(&failure.path.public());
        return suggest(
            format!("flow resume {id} --from {phase}"),
            "ask a new panel; to review other work, start a new run",
        );
    }
    let is_built_in = built_in::text(&state.run_spec.path).is_some();
    let purpose = if is_built_in {
        "try again"
    } else {
        "try again; add --reload after editing the workflow"
    };
    suggest(format!("flow resume {id}"), purpose)
}

/// Whether a phase only reviews, which shows in its having no rounds, and its panel said no.
fn is_rejected_review_phase(conclusion: &Conclusion) -> bool {
    let result = &conclusion.result;
    let verdict = result.review.as_ref().map(|review| review.verdict);
    verdict == Some(PanelVerdict::Rejected) && result.rounds.is_none()
}

fn how_to_continue(state: &RunState) -> Suggestion {
    let id = &state.id;
    match flags_for_a_larger_budget(state, state.budget()) {
        Some(flags) => suggest(
            format!("flow resume {id} {flags}"),
            "go on with a larger budget, keeping what is done",
        ),
        None => suggest(format!("flow resume {id}"), "go on, keeping what is done"),
    }
}

/// A flag for each limit of the budget that is used up, which allows as much again. None if none
/// is.
pub fn flags_for_a_larger_budget(state: &RunState, budget: Budget) -> Option<String> {
    budget.flags_for_more(&state.spent_until(state.last_event_at))
}
