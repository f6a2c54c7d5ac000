//! What is shown of a run's follow-ups.

use crate::base::text;
use crate::model::RestartCause;
use crate::store::{FollowUpState, RunState};

/// Says who makes the latest follow-up's change, and where it starts.
pub fn opening(state: &RunState) -> Vec<String> {
    let Some(FollowUpState {
        path, follow_up, ..
    }) = state.follow_ups.last()
    else {
        return Vec::new();
    };
    let source = follow_up.source.public();
    let mut lines = vec![
        format!(
            "Continuing run {} of {}, as {path}",
            state.id, state.origin.workflow
        ),
        format!("  with the agent of {source}"),
    ];
    let start = follow_up.start.as_ref().map(|start| start.short());
    match (start, &follow_up.restart, &state.branch) {
        (Some(start), Some(restart), _) => {
            let (into, branch) = (&restart.into, &restart.new_branch);
            let why = match restart.cause {
                RestartCause::Merged => "the work has been merged".to_owned(),
                RestartCause::Closed => "the pull request was closed".to_owned(),
                RestartCause::Undone => format!("{into} no longer has the work"),
            };
            lines.push(format!(
                "  from {into} at {start}, on the new branch {branch}, since {why}"
            ));
        }
        (Some(start), None, Some((branch, _))) => lines.push(format!("  from {branch} at {start}")),
        (Some(start), None, None) => lines.push(format!("  from {start}")),
        (None, ..) => {}
    }
    lines
        .iter()
        .map(|line| text::printable(line).into_owned())
        .collect()
}

/// A line for each follow-up that was given up, since the table of phases leaves those out.
pub(super) fn given_up(state: &RunState) -> Vec<String> {
    let is_listed = |own: &&FollowUpState| state.phases.iter().any(|id| id == own.path.as_str());
    let given_up = state.follow_ups.iter().filter(|own| !is_listed(own));
    given_up
        .map(|own| format!("  {} (given up)", headline(own)))
        .collect()
}

/// Says that the latest follow-up changed nothing, if so. The run's count of changes hides that.
pub(super) fn lack_of_change(state: &RunState) -> Option<String> {
    let ended = state.conclusion(&state.follow_ups.last()?.path)?;
    let is_unchanged = !ended.has_failed() && ended.result.changed.as_ref()?.is_empty();
    is_unchanged.then(|| "  The follow-up changed no file.".to_owned())
}

/// Says what becomes of a request to a run that follows its pull request.
pub fn request_receipt(id: &str, is_live: bool) -> String {
    let when = if is_live {
        "next follow-up"
    } else {
        "next follow-up, once it is resumed"
    };
    format!("Run {id} follows its pull request, and makes this change in its {when}.")
}

/// Such as `Follow-up continue[1]: Add a flag.`
pub(super) fn headline(own: &FollowUpState) -> String {
    text::headline(
        &format!("Follow-up {}: {}", own.path, own.follow_up.purpose()),
        200,
    )
}
