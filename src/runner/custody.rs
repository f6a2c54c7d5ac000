//! Looks after what is in the worktrees, so that none is reset or removed while it holds the only copy of some work.

use super::Call;
use super::call::{Keep, Outcome, Request, Work};
use super::local::Local;
use super::pool::{Contents, Lease};
use super::setup::copy_in;
use crate::error::{Cause, Result};
use crate::git::{self, CommitId, Worktree};
use crate::harness::{Failure, FailureKind};
use crate::keeper::Report;
use crate::text;

/// A worktree that cannot be prepared fails its call. A full disk stops the run.
pub fn or_workspace_failure<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    match result {
        Err(error) if error.cause == Cause::DiskFull => Err(error),
        other => Ok(other.map_err(|error| Failure::new(FailureKind::Workspace, error.to_string()))),
    }
}

fn default_message(request: &Request, outcome: &Outcome) -> String {
    let summary = match &request.work {
        _ if outcome.failure.is_some() => "unfinished work".to_owned(),
        Work::Command { program, .. } if outcome.output.trim().is_empty() => {
            text::headline(&program.to_string(), 100)
        }
        _ => text::headline(&outcome.output, 100),
    };
    format!("{}: {summary}", request.phase)
        .trim_end_matches([':', ' '])
        .to_owned()
}

impl Local {
    /// A worktree that holds nothing that would be lost by resetting it. None without isolation.
    pub(super) async fn safe_worktree<'a>(
        &'a self,
        own: Option<Lease<'a>>,
        request: &Request,
    ) -> Result<Result<Option<Lease<'a>>, Failure>> {
        if let Some(mut lease) = own {
            let is_usable = self.rescue(&mut lease).await?;
            let gone = || {
                Failure::new(
                    FailureKind::ConversationGone,
                    "its worktree holds unsaved work",
                )
            };
            return Ok(is_usable.then_some(Some(lease)).ok_or_else(gone));
        }
        while request.start.is_some() {
            let mut lease = self.pool.take_any(request);
            if self.rescue(&mut lease).await? {
                return Ok(Ok(Some(lease)));
            }
        }
        Ok(Ok(None))
    }

    /// Puts whatever a worktree of unknown contents holds under a ref. Says whether all of it is safe.
    pub(super) async fn rescue(&self, lease: &mut Lease<'_>) -> Result<bool> {
        let settings = &self.settings;
        let (Contents::Unknown, Some(worktree), Some(repo), Some(base)) = (
            &lease.contents,
            self.worktree(lease.site),
            &settings.repo,
            &settings.base,
        ) else {
            return Ok(lease.contents != Contents::Unsaved);
        };
        worktree.outwait_git().await;
        let head = worktree.head().await?.unwrap_or_else(|| base.clone());
        let name = git::run_ref(
            &settings.run,
            &format!(
                "rescued-{}-{}",
                lease.site.0,
                jiff::Timestamp::now().as_millisecond()
            ),
        );
        let capture = or_workspace_failure(
            worktree
                .capture(&head, "Work found in a worktree", &settings.private, &name)
                .await,
        )?;
        let mut notices = Vec::new();
        lease.contents = match capture {
            Ok(capture) if capture.nested.is_empty() && !worktree.holds_nested_work() => {
                if capture.commit != head
                    || !repo.is_kept(&git::run_refs(&settings.run), &head).await?
                {
                    repo.keep(&name, &capture.commit).await?;
                    notices.push(format!(
                        "found work in {} and saved it as {name}",
                        worktree.path.display()
                    ));
                }
                Contents::Clean(capture.commit)
            }
            _ => {
                notices.push(format!(
                    "kept {}: it holds work that flow cannot commit",
                    worktree.path.display()
                ));
                Contents::Unsaved
            }
        };
        self.notices.borrow_mut().extend(notices);
        Ok(lease.contents != Contents::Unsaved)
    }

    pub(super) async fn check_out(
        &self,
        lease: &mut Lease<'_>,
        worktree: &Worktree<'_>,
        start: &CommitId,
    ) -> Result<()> {
        let before = std::mem::replace(&mut lease.contents, Contents::Absent);
        if before != Contents::Clean(start.clone()) || !worktree.is_linked() {
            worktree.reset(start).await?;
        }
        lease.contents = Contents::Unknown;
        copy_in(
            &self.settings.private,
            &self.settings.project,
            &worktree.path,
        )
    }

    /// If the worktree is gone and its work was committed first, it is brought back.
    pub(super) async fn has_lost_work(
        &self,
        call: Call<'_>,
        report: &Report,
        worktree: &Worktree<'_>,
    ) -> Result<bool> {
        let Some(repo) = self.settings.repo.as_ref().filter(|_| {
            report.ran && call.request.keep != Keep::Nothing && !worktree.path.exists()
        }) else {
            return Ok(false);
        };
        match repo
            .resolve(&git::call_ref(
                &self.settings.run,
                &call.request.phase,
                call.id,
            ))
            .await?
        {
            Some(commit) => worktree.reset(&commit).await.map(|()| false),
            None => Ok(true),
        }
    }

    pub(super) async fn save(
        &self,
        call: Call<'_>,
        outcome: &mut Outcome,
        lease: &mut Lease<'_>,
    ) -> Result<()> {
        let request = call.request;
        let (Some(worktree), Some(start)) = (self.worktree(lease.site), &request.start) else {
            return Ok(());
        };
        let commit = match &request.keep {
            Keep::Commit { message } if outcome.ran => {
                let message = message
                    .clone()
                    .unwrap_or_else(|| default_message(request, outcome));
                let name = git::call_ref(&self.settings.run, &request.phase, call.id);
                let capture = worktree
                    .capture(start, &message, &self.settings.private, &name)
                    .await?;
                if !capture.nested.is_empty() {
                    outcome.commit = Some(capture.commit);
                    let names =
                        text::list(capture.nested.iter().map(|path| format!("`{path}`")), 10);
                    return Err(crate::error::Error::new(format!(
                        "changes inside a submodule or nested repository cannot be committed: {names}"
                    )));
                }
                capture.commit
            }
            _ => worktree.discard(start).await.map(|()| start.clone())?,
        };
        (lease.contents, outcome.commit) = (Contents::Clean(commit.clone()), Some(commit));
        Ok(())
    }
}
