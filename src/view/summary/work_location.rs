//! The sentence of the summary that says where a run's work can be found.

use super::{final_branch, only_landing_failed};
use crate::base::text;
use crate::model::{KeepChanges, Landing, RunStatus};
use crate::store::{CallState, RunState};
use crate::view::unit::made_a_commit;

/// Where a run's work is. None if it has made no commit, and there is nothing to explain.
///
/// `changes` is git's count of what the branch changes, if the caller has it.
pub fn where_the_work_is(
    state: &RunState,
    status: RunStatus,
    changes: Option<&str>,
) -> Option<String> {
    let changes = match changes {
        None | Some("") => String::new(),
        Some(changes) => format!(": {changes}"),
    };
    let landed = state.following.ending_if_done.as_ref();
    if let Some(branch) = landed.and_then(|it| it.branch.as_ref()) {
        return Some(after_success(state, branch, &changes));
    }
    match final_branch(state) {
        Some(branch) if status == RunStatus::Succeeded => {
            Some(after_success(state, branch, &changes))
        }
        Some(branch) if only_landing_failed(state) => Some(format!(
            "All of the work is on the branch {branch}{changes}"
        )),
        Some(branch) => Some(format!(
            "Part of the work is on the branch {branch}{changes}"
        )),
        None => without_final_branch(state, status),
    }
}

fn after_success(state: &RunState, branch: &str, changes: &str) -> String {
    match &state.landing {
        Some(Landing::Merged { into, commit, .. }) => {
            let commit = commit.short();
            format!("The work is merged into {into}, at {commit}{changes}")
        }
        Some(Landing::Proposed { url, .. }) => {
            let mut text = if state.following.is_merged {
                format!("The work is merged, through its pull request{changes}")
            } else {
                format!("The work is on the branch {branch}, with a pull request{changes}")
            };
            if let Some(url) = url {
                text += &format!("\n{}", text::printable(url));
            }
            text
        }
        None => format!("The work is on the branch {branch}{changes}"),
    }
}

fn without_final_branch(state: &RunState, status: RunStatus) -> Option<String> {
    let refs = format!("refs/flow/{}/", state.id);
    if let (Some((branch, _)), Some(follow_up)) = (&state.branch, state.follow_ups.last()) {
        let path = &follow_up.path;
        let mut text =
            format!("flow has not added {path} to the branch {branch}. Its work is under {refs}");
        if let Some(url) = state.pr_url() {
            text += &format!("\nThe pull request is {}", text::printable(url));
        }
        return Some(text);
    }
    if status != RunStatus::Succeeded
        && let Some((branch, _)) = &state.branch
    {
        return Some(format!(
            "The branch {branch} is as the run last left it. Newer work is under {refs}"
        ));
    }
    let may_write = |call: &CallState| call.request.keep != KeepChanges::Nothing;
    let could_change_files = state.calls.values().any(may_write);
    let has_no_isolation = state.origin.base.is_none();
    if has_no_isolation && could_change_files {
        let project = state.origin.project.to_string_lossy();
        let project = text::printable(&project);
        return Some(format!(
            "It worked directly in {project}, and made no commits."
        ));
    }
    let has_commits = state.calls.values().any(made_a_commit);
    match status {
        RunStatus::Succeeded if has_commits => Some(format!(
            "Nothing changed in the result, so there is no branch. What phases did is under {refs}"
        )),
        RunStatus::Succeeded if could_change_files => {
            Some("Nothing changed, so there is no branch.".to_owned())
        }
        _ if has_commits => Some(format!(
            "There is no branch yet. The work so far is under {refs}"
        )),
        _ => None,
    }
}
