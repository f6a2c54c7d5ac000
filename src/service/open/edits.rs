//! Finds what a person has changed in the worktrees that were opened for them.

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::exec::Secrets;
use crate::git::{self, Author, CaptureRequest, History, Repo, Worktree};
use crate::machine::Home;
use crate::model::{HandEdit, OpenedWork, Range, UnitPath, WorktreeId};
use crate::service::compiled_run::CompiledRun;
use crate::store::RunState;

/// Commits the edits in the worktree of each opened work that `is_chosen`. The edit is None where
/// nothing has changed. After an error, every file is still as the person left it.
pub async fn find_edits(
    home: &Home,
    compiled: &CompiledRun,
    state: &RunState,
    is_chosen: impl Fn(&UnitPath) -> bool,
) -> Result<Vec<(WorktreeId, Option<HandEdit>)>> {
    let Some(repo) = &compiled.repo else {
        return Ok(Vec::new());
    };
    let mut edits = Vec::new();
    for opened in state.opened_work.iter().filter(|it| is_chosen(&it.path)) {
        let worktree = Worktree::new(repo, home.worktree(&state.id, opened.worktree_id.0));
        let edit = commit_edit(repo, &worktree, compiled, state, opened).await?;
        edits.push((opened.worktree_id, edit));
    }
    Ok(edits)
}

/// Refuses to do `what` while an opened worktree holds an edit, which only a resume takes.
pub async fn refuse_waiting_edits(
    home: &Home,
    compiled: &CompiledRun,
    state: &RunState,
    what: &str,
) -> Result<()> {
    let edits = find_edits(home, compiled, state, |_| true).await?;
    let edited = state.opened_work.iter().zip(edits);
    let edited = edited.filter(|(_, (_, edit))| edit.is_some());
    let phases: Vec<_> = edited
        .map(|(opened, _)| format!("`{}`", opened.path.public()))
        .collect();
    if phases.is_empty() {
        return Ok(());
    }
    let phases = text::list(phases, 5);
    Err(Error::usage(format!(
        "{phases} has edits by hand, which {what} would leave out"
    ))
    .help(format!(
        "`flow resume {}` checks and reviews them first",
        state.id
    )))
}

async fn commit_edit(
    repo: &Repo,
    worktree: &Worktree<'_>,
    compiled: &CompiledRun,
    state: &RunState,
    opened: &OpenedWork,
) -> Result<Option<HandEdit>> {
    if !worktree.path.exists() {
        return Ok(None);
    }
    let phase = opened.path.public();
    let dir = worktree.path.display();
    let refuse = |why: String, fix: String| {
        Error::usage(format!("your edit of `{phase}` cannot be taken: {why}"))
            .help(format!("{fix} in {dir}, and resume again"))
    };
    let head = worktree.head().await?.unwrap_or(opened.commit.clone());
    if !repo.contains(&head, &opened.start).await? {
        let why = format!(
            "it is on commit {}, which lacks the work before that phase",
            head.short()
        );
        return Err(refuse(
            why,
            format!("make your change on top of {}", opened.commit.short()),
        ));
    }

    let now = jiff::Timestamp::now().as_millisecond();
    let kept_at = git::run_ref(&state.id, &format!("{phase}-by-hand-{now}"));
    let request = CaptureRequest {
        start: &head,
        author: Author::Command,
        message: &format!("{phase}: edited by hand"),
        copied_files: &compiled.copied_files,
        keep_as: &kept_at,
    };
    let capture = worktree.capture(&request).await?;
    if !capture.nested.is_empty() {
        let why = format!(
            "{} is a submodule or a nested repository",
            text::list(&capture.nested, 5)
        );
        return Err(refuse(why, "undo the changes to it".to_owned()));
    }
    let commit = capture.commit;
    let changed = History::changed(repo, &opened.commit, &commit).await?;
    if changed.is_empty() {
        return Ok(None);
    }
    repo.keep(&kept_at, &commit).await?;
    let unresolved = repo
        .files_with_more_markers(&changed, &[&opened.commit], &commit)
        .await?;
    if !unresolved.is_empty() {
        let why = format!("it has conflict markers in {}", text::list(unresolved, 5));
        return Err(refuse(why, "remove them".to_owned()));
    }

    let last_call = state.calls.values().rfind(|call| call.path == opened.path);
    let env = last_call.map_or(&[][..], |call| &call.request.env);
    let whole_work = Range {
        from: opened.start.clone(),
        to: commit.clone(),
    };
    let secrets = Secrets::look_up(&compiled.secret_sources, env);
    Ok(Some(HandEdit {
        committed_secrets: secrets.committed_in(repo, &whole_work, &[]).await?,
        commit,
        kept_at,
        changed,
    }))
}
