//! Hands a person a worktree with a phase's work. `edits` takes it back.

mod edits;
mod target;

use std::path::{Path, PathBuf};

use super::compiled_run::CompiledRun;
use super::person::refuse_own_agent;
use super::worktrees::{WorktreeSafety, safety_of_idle_worktree};
use super::{RunError, Runs, Service};
use crate::base::error::{Error, Result};
use crate::exec::{BackgroundCopy, IdleWorktree};
use crate::git::{Repo, Worktree};
use crate::machine::Home;
use crate::machine::warm::{self, WarmWorktrees};
use crate::model::{Event, OpenedWork, Program, WorktreeId, WorktreeKind};
use crate::store::{Journal, RunState};
use target::Target;

pub(super) use edits::{find_edits, refuse_waiting_edits};

pub struct OpenRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    /// The path of a phase, an item or a task. None means the one that failed.
    pub phase: Option<String>,
}

pub struct Opened {
    pub run: String,
    /// The path of the work, as users write it.
    pub phase: String,
    pub dir: PathBuf,
    /// Whether the worktree was open already, and so may hold edits.
    pub was_open: bool,
    /// The agent CLI's own command for going on with the conversation in this folder.
    pub conversation_command: Option<Program>,
    /// The command of `workspace.setup`, which flow does not run here.
    pub setup: Option<Program>,
    /// The run's branch, if it has commits of the person's, which the worktree lacks.
    pub moved_branch: Option<String>,
}

impl Service {
    pub async fn open(&self, request: &OpenRequest) -> Result<Opened, RunError> {
        let runs = Runs::open(&self.home)?;
        let id = runs.find(&self.project, request.run.as_deref())?;
        refuse_own_agent(&id, "open")?;
        let _lock = runs.lock(&id).await?.ok_or_else(|| still_running(&id))?;
        let state = runs.store.load_whole(&id)?;
        let mut spec = state.run_spec.clone();
        let compiled =
            CompiledRun::of_stored_run(&runs.home, &state, &mut spec, &self.listener).await?;
        let (Some(repo), Some(_)) = (&compiled.repo, &state.origin.base) else {
            let message = format!("run {id} has no isolation, so it has no worktree to open");
            let help = format!("its work is in {}", state.origin.project.display());
            return Err(Error::usage(message).help(help).into());
        };
        let target = target::find(&state, request.phase.as_deref())?;

        let mut open_now = state.opened_work.iter();
        let already_open = open_now.find(|opened| opened.path == target.path).cloned();
        let opened = match already_open.clone() {
            Some(opened) => opened,
            None => OpenedWork {
                worktree_id: choose_worktree(&runs, repo, &state, &target).await,
                path: target.path.clone(),
                start: target.start.clone(),
                commit: target.commit.clone(),
                after_call: target.after_call,
            },
        };
        if already_open.is_none() {
            borrow_folder_of_session(&runs.home, &id, &target, opened.worktree_id).await?;
        }
        let dir = runs.home.worktree(&id, opened.worktree_id.0);
        let was_open = already_open.is_some() && dir.exists();
        if !was_open {
            let worktree = Worktree::new(repo, dir.clone());
            worktree.reset(&opened.commit).await?;
            // The person's editor may save a file long afterwards, when another run would be here.
            worktree.mark_as_not_to_be_kept()?;
            let mut copy = BackgroundCopy::default();
            copy.run(&compiled.copied_files, &compiled.project, &dir)
                .await?;
        }

        let result = Opened {
            run: id,
            phase: opened.path.public(),
            conversation_command: conversation_command(
                &compiled,
                &target,
                opened.worktree_id,
                &dir,
            ),
            dir,
            was_open,
            setup: compiled.setup_program(&state)?,
            moved_branch: moved_branch(repo, &state).await?,
        };
        if already_open.is_none() {
            Journal::new(runs.store, state).append(Event::WorktreeOpened { opened })?;
        }
        Ok(result)
    }
}

/// A follow-up builds on the person's commits, so they are at risk only before there is one.
async fn moved_branch(repo: &Repo, state: &RunState) -> Result<Option<String>> {
    let Some((branch, last_tip)) = state
        .branch
        .as_ref()
        .filter(|_| state.follow_ups.is_empty())
    else {
        return Ok(None);
    };
    let tip = repo.branch_tip(branch).await?;
    Ok(tip.filter(|tip| tip != last_tip).map(|_| branch.clone()))
}

fn still_running(id: &str) -> Error {
    Error::usage(format!("run {id} is live, and its worktrees are in use")).help(format!(
        "`flow stop {id}` stops it first; `flow tell` reaches its agents as they work"
    ))
}

/// A CLI can go on with a session only in the folder where that began. So this is the session's own
/// worktree, unless something else needs what that holds.
async fn choose_worktree(
    runs: &Runs,
    repo: &Repo,
    state: &RunState,
    target: &Target,
) -> WorktreeId {
    let opened_ids = || state.opened_work.iter().map(|opened| opened.worktree_id);
    if let Some(id) = target.worktree_of_session()
        && opened_ids().all(|opened| opened != id)
    {
        let path = runs.home.worktree(&state.id, id.0);
        let safety = || safety_of_idle_worktree(runs, Some(repo), &state.id, &path);
        if !path.exists() || safety().await == WorktreeSafety::Saved {
            return id;
        }
    }

    // A number that no call has had is one to which no other conversation must return.
    let of_calls = state.calls.values().filter_map(|call| call.worktree_id);
    let on_disk = runs.home.list_worktrees().into_iter();
    let on_disk =
        on_disk.filter_map(|(run, number)| (run == state.id).then_some(WorktreeId(number)));
    let used = of_calls.chain(on_disk).chain(opened_ids());
    let highest = used.filter(|id| id.kind() == WorktreeKind::Working).max();
    highest.map_or(
        WorktreeKind::Working.first_id(),
        WorktreeId::next_of_its_kind,
    )
}

/// Borrows the warm worktree in which the session began, if nobody has used it since.
async fn borrow_folder_of_session(
    home: &Home,
    run: &str,
    target: &Target,
    id: WorktreeId,
) -> Result<()> {
    let session = target.conversation.as_ref().map(|(_, session)| session);
    let Some(name) = session.and_then(|session| session.warm_worktree.as_deref()) else {
        return Ok(());
    };
    let warm = WarmWorktrees(home);
    let lock = warm.lock().await?;
    let idle = IdleWorktree::named(home, name.clone()).await;
    let was_this_runs = idle.record.as_ref().is_some_and(|record| record.run == run);
    let own_folder = home.worktree(run, id.0);
    let is_needed = target.worktree_of_session() == Some(id) && !own_folder.exists();
    if is_needed && was_this_runs && idle.path.exists() && !idle.is_edited {
        warm.end_loan(run, id)?;
        if warm
            .lend(&lock, std::slice::from_ref(name), run, id)
            .await?
            .is_some()
        {
            warm.remove_record(name)?;
        }
    }
    Ok(())
}

fn conversation_command(
    compiled: &CompiledRun,
    target: &Target,
    id: WorktreeId,
    dir: &Path,
) -> Option<Program> {
    let (model, session) = target.conversation.as_ref()?;
    let harness = compiled.plan.harnesses.get(&model.harness)?;
    let is_in_its_folder = target.worktree_of_session() == Some(id)
        && session.warm_worktree.as_deref() == warm::name_of(dir).as_ref();
    harness
        .command_to_open(&session.id)
        .filter(|_| is_in_its_folder)
}
