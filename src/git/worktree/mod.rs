//! One of flow's worktrees: making it, resetting it, committing what a call left, and removing it.
//!
//! Every command names the worktree's git folder outright, so whatever an agent did to `.git`, no
//! command can fall through to another checkout.

mod capture;
mod decision;
mod ignored_links;
mod inspection;
mod leftovers;
mod markers;
mod reflog;
mod reset;
mod reuse;
mod settings;
mod staging;
mod status;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Repo;
use super::command::{Git, Output};
use super::process::{out_of_time, wait_while};
use crate::base::blocking::run_blocking;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::make_accessible;
use crate::base::lock::Lock;
use crate::base::processes;
use crate::model::CommitId;
pub use capture::{Author, CaptureRequest};
use reflog::OWN_REFLOG_MESSAGE;

/// An environment variable that holds the worktree's path in each git that works on it, so that a
/// later engine can find those processes.
const WORKTREE_VARIABLE: &str = "__FLOW_WORKTREE";
/// The extension of a worktree that is being made or removed. Such a folder never holds work.
pub const SCRATCH: &str = "scratch";
/// How git and the operating system word a lack of permission, in the locale that flow runs git in.
const PERMISSION_DENIED: &str = "Permission denied";
/// How often to try `git worktree add`. A `git worktree prune` can remove the new git folder in the
/// instant before git has locked it.
const TRIES_TO_ADD: usize = 5;
const MAX_WAIT_FOR_LEFTOVER_GIT: Duration = Duration::from_secs(600);

/// A worktree of the user's repository, which may not be on disk yet.
pub struct Worktree<'a> {
    repo: &'a Repo,
    pub path: PathBuf,
    /// The git folder that holds this worktree's HEAD and index, and flow's own notes about it.
    pub admin: PathBuf,
}

impl<'a> Worktree<'a> {
    pub fn new(repo: &'a Repo, path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default();
        Self {
            repo,
            admin: repo.common_dir.join("worktrees").join(name),
            path,
        }
    }

    fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// The folder that holds this worktree and flow's others.
    fn parent_folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn git(&self) -> Git {
        let git = Git::in_work_tree(&self.path, &self.admin);
        settings::override_user_settings(git, self.parent_folder())
            .env(WORKTREE_VARIABLE, &self.path)
            .env("GIT_REFLOG_ACTION", OWN_REFLOG_MESSAGE)
    }

    /// A command for `git submodule`. It finds the git folder by itself, through `.git`.
    fn git_for_submodules(&self) -> Git {
        Git::at(&self.path).env(WORKTREE_VARIABLE, &self.path)
    }

    pub fn has_submodules(&self) -> bool {
        self.path.join(".gitmodules").exists()
    }

    /// Waits for any git that an earlier engine left running here. git carries on when its engine
    /// dies, and must finish before another engine uses the worktree.
    pub async fn wait_for_earlier_git(&self) -> Result<()> {
        let is_running = || !processes::marked(WORKTREE_VARIABLE, &self.path).is_empty();
        tokio::select! {
            biased;
            () = wait_while(is_running, MAX_WAIT_FOR_LEFTOVER_GIT) => Ok(()),
            error = out_of_time("the wait for an earlier git") => Err(error),
        }
    }

    /// Makes the folder a worktree if it is not one, or no longer is. It keeps any files there.
    async fn register(&self, commit: &CommitId) -> Result<()> {
        if !self.admin.join("HEAD").exists() || self.path.with_extension(SCRATCH).exists() {
            self.add_git_folder(commit).await?;
        }
        self.link_to_git_folder().await?;
        // `locked` kept `git worktree prune` away until the link was written. Nothing runs here
        // now, so the other two are left over from a process that was ended.
        for lock in ["locked", "index.lock", "HEAD.lock"] {
            remove_all(&self.admin.join(lock))?;
        }
        Ok(())
    }

    /// Makes `.git` the file that points at the worktree's git folder, whatever a call made of it.
    async fn link_to_git_folder(&self) -> Result<()> {
        let link = self.path.join(".git");
        let pointer = format!("gitdir: {}\n", self.admin.display());
        if fs::read_to_string(&link).is_ok_and(|written| written == pointer) {
            return Ok(());
        }
        let is_folder = self
            .path
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir());
        if !is_folder {
            remove_all(&self.path)?;
            fs::create_dir_all(&self.path).on("make", &self.path)?;
        }
        if link.is_dir() {
            self.fetch_from_replacing_repository(&link).await?;
        }
        remove_large_folder(link.clone()).await?;
        fs::write(&link, pointer).on("write", &link)
    }

    async fn add_git_folder(&self, commit: &CommitId) -> Result<()> {
        let _lock = self.repo.lock_worktree_list().await?;
        let scratch = self.path.with_extension(SCRATCH);
        for try_number in 1.. {
            match self.try_to_add_git_folder(commit, &scratch).await {
                Ok(()) => break,
                Err(error) if try_number == TRIES_TO_ADD => return Err(error),
                Err(_) => {}
            }
        }
        self.turn_off_sparse_checkout().await?;
        self.share_git_crypt_keys()?;
        remove_all(&scratch)
    }

    /// `git worktree add` wants an empty folder. So it gets one of the same name inside `scratch`,
    /// and the git folder that it makes is then pointed at the real one.
    async fn try_to_add_git_folder(&self, commit: &CommitId, scratch: &Path) -> Result<()> {
        remove_all(&self.admin)?;
        remove_all(scratch)?;
        self.repo
            .git()
            .env(WORKTREE_VARIABLE, &self.path)
            .env("GIT_REFLOG_ACTION", OWN_REFLOG_MESSAGE)
            .setting("core.sparseCheckout=false")
            .setting("core.logAllRefUpdates=true")
            .args(["worktree", "add", "--quiet"])
            .args(["--no-checkout", "--detach", "--lock"])
            .arg(scratch.join(self.name()))
            .arg(commit.as_str())
            .run()
            .await?;
        let pointer = format!("{}\n", self.path.join(".git").display());
        fs::write(self.admin.join("gitdir"), pointer).on("write in", &self.admin)
    }

    /// Whether the folder is still a worktree: it has its `.git` file, and its git folder exists.
    pub fn is_linked(&self) -> bool {
        self.path.join(".git").is_file() && self.admin.join("HEAD").exists()
    }

    /// The commit that the worktree is at. None if it is gone, or is on a branch with no commit.
    pub async fn head(&self) -> Result<Option<CommitId>> {
        if !self.admin.join("HEAD").exists() || !self.path.is_dir() {
            return Ok(None);
        }
        self.resolve("HEAD").await
    }

    /// The commit that one of the worktree's own refs points at.
    async fn resolve(&self, name: &str) -> Result<Option<CommitId>> {
        let verify = self.git().args(["rev-parse", "--verify", "--quiet", name]);
        Ok(verify.text_if_successful().await?.map(CommitId::new))
    }

    /// Does `work`. If that fails because a call has taken permissions away, this gives them back
    /// and does it once more.
    async fn retry_with_permissions<T>(&self, work: impl AsyncFn() -> Result<T>) -> Result<T> {
        match work().await {
            Err(error) if error.message.contains(PERMISSION_DENIED) => {
                let path = self.path.clone();
                run_blocking(move || make_accessible(&path)).await;
                work().await
            }
            done => done,
        }
    }

    /// Removes the worktree, but leaves its files in `trash` for another process to delete.
    pub async fn move_to(&self, trash: &Path) -> Result<()> {
        let name = format!("{}.{}", self.name().display(), fastrand::u32(..));
        // If the move fails, as across file systems, `remove` deletes the files.
        let _ = fs::create_dir_all(trash).and_then(|()| fs::rename(&self.path, trash.join(name)));
        self.remove().await
    }

    /// Deletes the worktree's files and its git folder.
    pub async fn remove(&self) -> Result<()> {
        // It is renamed first, so that a removal cut short is never mistaken for work that deleted
        // files.
        let renamed = self.path.with_extension(SCRATCH);
        remove_large_folder(renamed.clone()).await?;
        if self.path.symlink_metadata().is_ok() {
            fs::rename(&self.path, &renamed).on("remove", &self.path)?;
        }
        let lock = self.repo.lock_worktree_list().await?;
        remove_all(&self.admin)?;
        drop(lock);
        remove_large_folder(renamed).await
    }
}

impl Repo {
    /// Keeps other runs from adding or removing a worktree. `git worktree` reads every worktree's
    /// git folder, and fails on one that is half written.
    pub(super) async fn lock_worktree_list(&self) -> Result<Lock> {
        Lock::wait(&self.common_dir).await
    }
}

/// Fails if git was denied one of the worktree's files. git itself only warns of a file that it may
/// not read or remove, and goes on without it.
fn fail_if_permission_denied(output: &Output) -> Result<()> {
    for line in output.stderr.lines() {
        // git names the worktree's files by relative paths. An absolute one is a file of the
        // user's, such as `~/.config/git/ignore`.
        if line.contains(PERMISSION_DENIED) && !line.contains(" '/") {
            return Err(Error::new(format!("git cannot reach a file: {line}")));
        }
    }
    Ok(())
}

fn remove_all(path: &Path) -> Result<()> {
    crate::base::files::remove_all(path).on("remove", path)
}

/// As [`remove_all`], for what may take seconds to delete.
async fn remove_large_folder(path: PathBuf) -> Result<()> {
    run_blocking(move || remove_all(&path)).await
}
