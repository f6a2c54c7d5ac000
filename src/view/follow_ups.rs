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
            let why = match restart.cause {
                RestartCause::Merged => "the work has been merged",
                RestartCause::Closed => "the pull request was closed",
            };
            let (into, branch) = (&restart.into, &restart.new_branch);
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

/// Such as `Follow-up continue[1]: Add a flag.`
pub(super) fn headline(own: &FollowUpState) -> String {
    text::headline(
        &format!("Follow-up {}: {}", own.path, own.follow_up.text),
        200,
    )
}
