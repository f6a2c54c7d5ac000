//! One of flow's worktrees.
//!
//! Every command names the worktree's git folder outright, so whatever an agent did to `.git`, none can fall through
//! to another checkout.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::command::Git;
use super::{CommitId, Repo};
use crate::error::{OnPath, Result};
use crate::machine::{Lock, processes};

const SUBMODULE_MODE: &str = "160000";
/// Set for the git commands that work on a worktree.
const MARKER: &str = "__FLOW_WORKTREE";
/// The extension of a worktree that is being made or removed. Such a folder never holds work.
pub const SCRATCH: &str = "scratch";
const NESTED_WORK: &str = "flow-nested-work";

pub struct Worktree<'a> {
    repo: &'a Repo,
    pub path: PathBuf,
    /// Where git keeps this worktree's HEAD and index.
    pub admin: PathBuf,
}

/// What became of the changes in a worktree.
pub struct Capture {
    pub commit: CommitId,
    /// Submodules and nested repositories with changes, which no commit of ours can hold.
    pub nested: Vec<String>,
}

#[derive(Default)]
struct Status {
    head: Option<CommitId>,
    is_detached: bool,
    is_dirty: bool,
    nested: Vec<String>,
    /// The paths that changed, each with a NUL, if all are plain unstaged changes.
    plain_changes: Option<String>,
}

impl Status {
    fn note_plain(&mut self, path: &str) {
        self.is_dirty = true;
        // A name that is not UTF-8 has not come through whole.
        self.plain_changes
            .take_if(|_| path.contains(char::REPLACEMENT_CHARACTER));
        self.plain_changes
            .iter_mut()
            .for_each(|paths| paths.extend([path, "\0"]));
    }

    fn is_exactly(&self, commit: &CommitId) -> bool {
        self.head.as_ref() == Some(commit)
            && self.is_detached
            && !self.is_dirty
            && self.nested.is_empty()
    }
}

impl<'a> Worktree<'a> {
    pub fn new(repo: &'a Repo, path: PathBuf) -> Self {
        let admin = repo
            .common_dir
            .join("worktrees")
            .join(path.file_name().unwrap_or_default());
        Self { repo, path, admin }
    }

    fn git(&self) -> Git {
        let git = Git::at(&self.path).setting("core.sparseCheckout=false");
        git.env("GIT_DIR", &self.admin)
            .env("GIT_WORK_TREE", &self.path)
            .env(MARKER, &self.path)
    }

    /// git carries on when the engine that started it dies, and must finish before another engine comes in.
    pub async fn outwait_git(&self) {
        let began = Instant::now();
        while !processes::marked(MARKER, &self.path).is_empty()
            && began.elapsed() < Duration::from_secs(600)
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// `git worktree add` reads every worktree's files, and fails on one that another is half-way through writing.
    async fn lock_list(&self) -> Result<Lock> {
        Lock::wait(&self.repo.common_dir).await
    }

    /// Makes the folder a worktree again if it is not one, keeping any files that it holds.
    async fn register(&self, commit: &CommitId) -> Result<()> {
        let link = self.path.join(".git");
        let scratch = self.path.with_extension(SCRATCH);
        if !self.admin.join("HEAD").exists() || scratch.exists() {
            // git wants an empty folder, so it gets one of the same name, and is then pointed at the real one.
            let _lock = self.lock_list().await?;
            remove_all(&self.admin)?;
            remove_all(&scratch)?;
            let add = self.repo.git().env(MARKER, &self.path).args([
                "worktree",
                "add",
                "--quiet",
                "--no-checkout",
                "--detach",
            ]);
            add.arg(scratch.join(self.path.file_name().unwrap_or_default()))
                .arg(commit.as_str())
                .run()
                .await?;
            fs::write(self.admin.join("gitdir"), format!("{}\n", link.display()))
                .on("write in", &self.admin)?;
            remove_all(&scratch)?;
        }
        let pointer = format!("gitdir: {}\n", self.admin.display());
        if !fs::read_to_string(&link).is_ok_and(|written| written == pointer) {
            if !self
                .path
                .symlink_metadata()
                .is_ok_and(|folder| folder.is_dir())
            {
                remove_all(&self.path)?;
                fs::create_dir_all(&self.path).on("make", &self.path)?;
            }
            remove_all(&link)?;
            fs::write(&link, pointer).on("write", &link)?;
        }
        // Nothing runs here now, so these are left over from a process that was ended.
        ["index.lock", "HEAD.lock"]
            .iter()
            .try_for_each(|lock| remove_all(&self.admin.join(lock)))
    }

    pub fn is_linked(&self) -> bool {
        self.path.join(".git").is_file() && self.admin.join("HEAD").exists()
    }

    /// Makes it hold `commit` and ignored files only, with HEAD detached first so that no branch moves.
    pub async fn reset(&self, commit: &CommitId) -> Result<()> {
        let is_new = !self.path.exists();
        self.register(commit).await?;
        ["rebase-merge", "rebase-apply", "sequencer"]
            .iter()
            .try_for_each(|state| remove_all(&self.admin.join(state)))?;
        self.git()
            .args([
                "checkout",
                "--quiet",
                "--force",
                "--detach",
                commit.as_str(),
                "--",
            ])
            .run()
            .await?;
        if !is_new {
            self.git().args(["clean", "--quiet", "-ffd"]).run().await?;
        }
        if self.path.join(".gitmodules").exists() {
            self.check_out_submodules().await?;
        }
        Ok(())
    }

    async fn check_out_submodules(&self) -> Result<()> {
        let git = || Git::at(&self.path).env(MARKER, &self.path);
        let list = [
            "config",
            "--file",
            ".gitmodules",
            "-z",
            "--get-regexp",
            r"^submodule\..*\.path$",
        ];
        let _lock = self.lock_list().await?;
        for record in git().args(list).expect(&[0, 1]).await?.records() {
            let Some((name, path)) = record
                .strip_prefix("submodule.")
                .and_then(|rest| rest.split_once(".path\n"))
            else {
                continue;
            };
            // The user's own clone needs no network, and has commits that they have not pushed.
            let local = self.repo.git_dir.join("modules").join(name);
            if local.exists() && !name.contains("..") {
                let from_local =
                    git().setting(&format!("submodule.{name}.url={}", local.display()));
                let update = [
                    "submodule",
                    "--quiet",
                    "update",
                    "--checkout",
                    "--force",
                    "--",
                    path,
                ];
                from_local
                    .setting("protocol.file.allow=always")
                    .args(update)
                    .attempt()
                    .await?;
            }
        }
        git()
            .args([
                "submodule",
                "--quiet",
                "update",
                "--init",
                "--recursive",
                "--checkout",
                "--force",
            ])
            .run()
            .await?;
        git()
            .args([
                "submodule",
                "--quiet",
                "foreach",
                "--recursive",
                "git clean --quiet -ffd",
            ])
            .run()
            .await
            .map(drop)
    }

    async fn status(&self) -> Result<Status> {
        let args = [
            "status",
            "--porcelain=v2",
            "--branch",
            "-z",
            "-uall",
            "--no-renames",
            "--ignore-submodules=none",
        ];
        let mut status = Status {
            plain_changes: Some(String::new()),
            ..Status::default()
        };
        for record in self.git().args(args).run().await?.records() {
            let fields: Vec<&str> = record.splitn(9, ' ').collect();
            match fields[..] {
                ["#", "branch.oid", id] => {
                    status.head = (id != "(initial)").then(|| CommitId(id.to_owned()))
                }
                ["#", "branch.head", name] => status.is_detached = name == "(detached)",
                ["#", ..] => {}
                // With every untracked file listed, only a repository is shown as a folder.
                ["?", ..] if record.ends_with('/') => {
                    status.nested.push(record[2..record.len() - 1].to_owned())
                }
                ["1", _, kind, _, _, SUBMODULE_MODE, _, _, path] if kind.starts_with('S') => {
                    status.nested.push(path.to_owned())
                }
                ["?", ..] => status.note_plain(&record[2..]),
                ["1", ".M" | ".D", "N...", _, _, _, _, _, path] => status.note_plain(path),
                _ => (status.is_dirty, status.plain_changes) = (true, None),
            }
        }
        Ok(status)
    }

    /// Throws away whatever was done since `start`.
    pub async fn discard(&self, start: &CommitId) -> Result<()> {
        self.register(start).await?;
        if self.status().await?.is_exactly(start) {
            Ok(())
        } else {
            self.reset(start).await
        }
    }

    pub async fn head(&self) -> Result<Option<CommitId>> {
        if !self.admin.join("HEAD").exists() || !self.path.is_dir() {
            return Ok(None);
        }
        let output = self
            .git()
            .args(["rev-parse", "--verify", "--quiet", "HEAD"])
            .attempt()
            .await?;
        Ok((output.code == Some(0)).then(|| CommitId(output.line())))
    }

    /// Once a nested repository has been committed as a link, git shows the worktree as clean, so flow keeps a mark.
    pub fn holds_nested_work(&self) -> bool {
        self.admin.join(NESTED_WORK).exists()
    }

    /// Whether it holds changes that are in no commit.
    pub async fn is_dirty(&self) -> Result<bool> {
        let status = self.status().await?;
        Ok(status.is_dirty || !status.nested.is_empty() || self.holds_nested_work())
    }

    /// Commits what changed since `start`, on top of the agent's own commits and less the `private` files.
    ///
    /// Doing it again gives the same commit, so a crash just afterwards cannot make two.
    pub async fn capture(
        &self,
        start: &CommitId,
        message: &str,
        private: &BTreeSet<String>,
        keep_as: &str,
    ) -> Result<Capture> {
        if !self.path.exists() {
            // The whole folder is gone. That is a loss of the worktree, not a change that deletes every file.
            self.reset(start).await?;
        }
        self.register(start).await?;
        if !self.admin.join("index").exists() {
            self.git().args(["read-tree", start.as_str()]).run().await?;
        }
        let Status {
            head,
            is_detached,
            is_dirty,
            mut nested,
            plain_changes,
        } = self.status().await?;
        if head.as_ref() == Some(start) && is_detached && !is_dirty {
            return Ok(Capture {
                commit: start.clone(),
                nested,
            });
        }
        let parent = match head {
            Some(head) if head != *start && self.can_build_on(start, &head, private).await? => head,
            _ => start.clone(),
        };
        let skip_nested: Vec<String> = nested
            .iter()
            .map(|path| format!(":(exclude,literal){path}"))
            .collect();
        // Naming the paths saves a second scan of the tree. It fails where one has changed its kind, and only warns of a name
        // that git refuses; `add` then does the work, or says why not.
        let by_name = |paths| {
            self.git()
                .args(["update-index", "--add", "--remove", "-z", "--stdin"])
                .input(paths)
                .run()
        };
        let is_staged = match plain_changes.filter(|_| nested.is_empty()) {
            Some(paths) => by_name(paths)
                .await
                .is_ok_and(|output| output.stderr.is_empty()),
            None => false,
        };
        if !is_staged {
            self.git()
                .args(["add", "--all", "--", "."])
                .args(skip_nested.iter().map(String::as_str))
                .run()
                .await?;
        }
        let mut staged = self.staged(start).await?;
        let leaked: String = staged
            .iter()
            .filter(|(_, path)| private.contains(path))
            .map(|(_, path)| format!("{path}\0"))
            .collect();
        if !leaked.is_empty() {
            self.git()
                .args(["update-index", "--force-remove", "-z", "--stdin"])
                .input(leaked)
                .run()
                .await?;
            staged.retain(|(_, path)| !private.contains(path));
        }
        let committed_nested = staged
            .iter()
            .filter(|(mode, path)| mode == SUBMODULE_MODE && !nested.contains(path));
        nested.extend(
            committed_nested
                .map(|(_, path)| path.clone())
                .collect::<Vec<_>>(),
        );
        if !nested.is_empty() {
            fs::write(self.admin.join(NESTED_WORK), nested.join("\n"))
                .on("write in", &self.admin)?;
        }
        let is_all_committed = if parent == *start {
            staged.is_empty()
        } else {
            self.staged(&parent).await?.is_empty()
        };
        let commit = match is_all_committed {
            true => parent,
            false => {
                self.repo
                    .commit(
                        &self.git().args(["write-tree"]).id().await?,
                        &[&parent],
                        message,
                    )
                    .await?
            }
        };
        remove_all(&self.repo.common_dir.join(format!("{keep_as}.lock")))?;
        let updates = format!("update HEAD {commit}\nupdate {keep_as} {commit}\n");
        self.git()
            .args(["update-ref", "--no-deref", "--stdin"])
            .input(updates)
            .run()
            .await?;
        ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"]
            .iter()
            .try_for_each(|state| remove_all(&self.admin.join(state)))?;
        Ok(Capture { commit, nested })
    }

    /// The agent's commits are kept if they follow from the start and none holds a private file. Else only their sum is.
    async fn can_build_on(
        &self,
        start: &CommitId,
        head: &CommitId,
        private: &BTreeSet<String>,
    ) -> Result<bool> {
        if !self
            .git()
            .args(["merge-base", "--is-ancestor", start.as_str(), head.as_str()])
            .holds()
            .await?
        {
            return Ok(false);
        }
        let touched = [
            "log",
            "-m",
            "--format=",
            "--name-only",
            "--no-renames",
            "-z",
            &format!("{start}..{head}"),
        ];
        Ok(private.is_empty()
            || !self
                .git()
                .args(touched)
                .run()
                .await?
                .records()
                .any(|path| private.contains(&path)))
    }

    /// The new mode and the path of everything in which the index differs from a commit.
    async fn staged(&self, since: &CommitId) -> Result<Vec<(String, String)>> {
        let args = [
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--ignore-submodules=none",
            since.as_str(),
            "--",
        ];
        let records: Vec<String> = self.git().args(args).run().await?.records().collect();
        let mode = |header: &str| header.split(' ').nth(1).unwrap_or_default().to_owned();
        Ok(records
            .as_chunks()
            .0
            .iter()
            .map(|[header, path]| (mode(header), path.clone()))
            .collect())
    }

    /// Like [`remove`](Self::remove), but leaves the files in `trash` for someone else to delete.
    pub async fn move_to(&self, trash: &Path) -> Result<()> {
        let name = format!(
            "{}.{}",
            self.path.file_name().unwrap_or_default().display(),
            fastrand::u32(..)
        );
        // If this fails, as across file systems, the files are deleted here.
        let _ = fs::create_dir_all(trash).and_then(|()| fs::rename(&self.path, trash.join(name)));
        self.remove().await
    }

    pub async fn remove(&self) -> Result<()> {
        // Renamed first, so that a removal cut short is never mistaken for work that deleted files.
        let doomed = self.path.with_extension(SCRATCH);
        remove_all(&doomed)?;
        if self.path.symlink_metadata().is_ok() {
            fs::rename(&self.path, &doomed).on("remove", &self.path)?;
        }
        let lock = self.lock_list().await?;
        remove_all(&self.admin)?;
        drop(lock);
        remove_all(&doomed)
    }
}

fn remove_all(path: &Path) -> Result<()> {
    crate::machine::remove_all(path).on("remove", path)
}
