//! Commits or discards what a call did in its worktree. A call that has run is never thrown away
//! because this fails.

use std::time::Duration;

use super::Call;
use super::local::Local;
use super::worktree_pool::{WorktreeContents, WorktreeLease};
use crate::base::error::{Category, Error, Result};
use crate::base::text;
use crate::git::{self, Author, Capture, CaptureRequest, Worktree};
use crate::model::{CommitId, Failure, FailureKind, KeepChanges, Outcome, Range, Request, Work};

/// The waits before each further try at saving. What gets in the way is mostly another git, and
/// only for a moment.
const RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
];
/// The words with which git refuses a file's name. Trying again cannot help with that.
const INVALID_PATH: &str = "invalid path";
const MAX_SUMMARY_LENGTH: usize = 100;

impl Local {
    /// Saves the call's work, and fills in the outcome's commit. After an error the call must stay
    /// open, so that a resume saves it.
    pub(super) async fn save(
        &self,
        call: Call<'_>,
        outcome: &mut Outcome,
        lease: &mut WorktreeLease<'_>,
    ) -> Result<()> {
        let request = call.request;
        let Some(start) = &request.start else {
            return Ok(());
        };
        let Some(worktree) = self.worktree(lease.worktree_id) else {
            return Ok(());
        };
        // No other call may have the worktree until its work is saved.
        lease.contents = WorktreeContents::Unsaved;
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let saved = match &request.keep {
                KeepChanges::Commit { message } if outcome.ran => {
                    self.commit_work(call, &worktree, start, message.as_deref(), outcome)
                        .await
                }
                _ => self.discard_work(request, &worktree, start, outcome).await,
            };
            let error = match saved {
                Ok(contents) => {
                    lease.contents = contents;
                    return Ok(());
                }
                Err(error) => error,
            };
            if error.category != Category::Other {
                return Err(error);
            }
            if error.message.contains(INVALID_PATH) {
                outcome.failure = Some(cannot_be_committed(&error.message, &worktree));
                return Ok(());
            }
            match delays.next() {
                Some(delay) => tokio::time::sleep(delay).await,
                None => return Err(not_saved_yet(call, &worktree, error)),
            }
        }
    }

    async fn discard_work(
        &self,
        request: &Request,
        worktree: &Worktree<'_>,
        start: &CommitId,
        outcome: &mut Outcome,
    ) -> Result<WorktreeContents> {
        outcome.commit = Some(start.clone());
        let discard = async {
            worktree.discard(start).await?;
            restore_permissions_after_agent(request, worktree, start).await
        };
        match discard.await {
            Ok(()) => Ok(WorktreeContents::Clean(start.clone())),
            // Nothing in the worktree is wanted, so the call's result stands, and the next call
            // makes the worktree afresh.
            Err(error) if error.category == Category::Other => {
                worktree.move_to(&self.settings.home.trash()).await?;
                Ok(WorktreeContents::Nothing)
            }
            Err(error) => Err(error),
        }
    }

    async fn commit_work(
        &self,
        call: Call<'_>,
        worktree: &Worktree<'_>,
        start: &CommitId,
        message: Option<&str>,
        outcome: &mut Outcome,
    ) -> Result<WorktreeContents> {
        let request = call.request;
        let call_ref = self.call_ref(call);
        let own_work_since = request.own_work_since.as_ref().unwrap_or(start);
        let author = match request.work {
            Work::Agent { .. } => Author::Agent { own_work_since },
            Work::Command { .. } => Author::Command,
        };
        let message = message.map_or_else(|| default_message(request, outcome), str::to_owned);
        let order = CaptureRequest {
            start,
            author,
            message: &self.masker_for(request).mask(&message),
            copied_files: &self.settings.copied_files,
            keep_as: &call_ref,
        };
        let capture = worktree.capture(&order).await?;
        restore_permissions_after_agent(request, worktree, &capture.commit).await?;
        if let Work::Agent { .. } = request.work {
            let own_work = Range {
                from: own_work_since.clone(),
                to: capture.commit.clone(),
            };
            let found = self.committed_secrets(request, &own_work, &capture.merged_in);
            outcome.committed_secrets = found.await?;
        }
        if request.lists_leftovers {
            outcome.leftovers = self.list_leftovers(worktree, &capture.commit).await?;
        }

        let abandoned_ref = git::abandoned_ref(&call_ref);
        self.report_odd_history(&request.phase, &capture, &abandoned_ref);
        if let Some(reason) = &capture.refusal
            && outcome.failure.is_none()
        {
            let message = format!(
                "the agent's work cannot be taken: {reason}. \
                 Its files and commits are kept at {abandoned_ref}"
            );
            outcome.failure = Some(Failure::new(FailureKind::Workspace, message));
        }
        outcome.moved_branches = self.tips_of(&capture.moved_branches).await?;
        outcome.commit = Some(capture.commit.clone());
        outcome.refusal = capture.refusal;
        outcome.abandoned = capture.abandoned;
        outcome.conflicted = capture.conflicted;
        outcome.merged_in = capture.merged_in;
        if capture.nested.is_empty() {
            return Ok(WorktreeContents::Clean(capture.commit));
        }
        let paths = text::list(capture.nested.iter().map(|path| format!("`{path}`")), 10);
        let reason =
            format!("changes inside a submodule or nested repository cannot be committed: {paths}");
        outcome.failure = Some(cannot_be_committed(&reason, worktree));
        outcome.refusal = None;
        Ok(WorktreeContents::Unsaved)
    }

    async fn tips_of(&self, branches: &[String]) -> Result<Vec<(String, CommitId)>> {
        let mut tips = Vec::new();
        for branch in branches {
            if let Some(repo) = &self.settings.repo
                && let Some(tip) = repo.branch_tip(branch).await?
            {
                tips.push((branch.clone(), tip));
            }
        }
        Ok(tips)
    }

    /// Tells the user of anything that a call did with git besides committing its own work.
    fn report_odd_history(&self, phase: &str, capture: &Capture, abandoned_ref: &str) {
        for branch in &capture.moved_branches {
            self.warn(&format!(
                "`{phase}` committed on the branch `{branch}` of your repository"
            ));
        }
        if capture.commits_brought_in > 0 {
            let commits = text::count(capture.commits_brought_in, "commit");
            self.warn(&format!(
                "`{phase}` brought in {commits} that it did not make, as by a merge or a checkout"
            ));
        }
        // The failure of refused work names the ref already.
        if capture.abandoned.is_some() && capture.refusal.is_none() {
            self.queue_notice(format!(
                "`{phase}` made commits that are not in its result's history; see {abandoned_ref}"
            ));
        }
    }
}

/// The commit message for a phase that gives none: its path, and the first line of its output.
fn default_message(request: &Request, outcome: &Outcome) -> String {
    let summary = if outcome.failure.is_some() {
        "unfinished work".to_owned()
    } else if let Work::Command { program, .. } = &request.work
        && outcome.output.trim().is_empty()
    {
        text::headline(&program.to_string(), MAX_SUMMARY_LENGTH)
    } else {
        text::headline(&outcome.output, MAX_SUMMARY_LENGTH)
    };
    let message = format!("{}: {summary}", request.phase);
    message.trim_end_matches([':', ' ']).to_owned()
}

/// Undoes an agent's changes of permissions, since a folder that it made read-only would fail the
/// next call. A command's are left, because its author may well mean them.
async fn restore_permissions_after_agent(
    request: &Request,
    worktree: &Worktree<'_>,
    commit: &CommitId,
) -> Result<()> {
    match request.work {
        Work::Agent { .. } => worktree.restore_permissions(commit).await,
        Work::Command { .. } => Ok(()),
    }
}

fn cannot_be_committed(reason: &str, worktree: &Worktree) -> Failure {
    let path = worktree.path.display();
    let message = format!("{reason}. The worktree is kept at {path}");
    Failure::new(FailureKind::Workspace, message)
}

fn not_saved_yet(call: Call, worktree: &Worktree, cause: Error) -> Error {
    let what_failed = format!("the work of call {} is not saved yet", call.id);
    let path = worktree.path.display();
    let help = format!("it is in {path}, and `flow resume` saves it with no new call");
    Error::caused_by(what_failed, cause)
        .in_category(Category::Resumable)
        .help(help)
}
