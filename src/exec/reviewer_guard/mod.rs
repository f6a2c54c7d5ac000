//! Keeps a change from configuring the agent that judges it.
//!
//! Agent CLIs load instructions, settings and hooks from their working folder. A change could use
//! those to tell its reviewer what to say, or to run code through it. So for the length of the
//! call, such files are put back as they were before the change, and whatever starts a program is
//! removed.

mod agent_files;
mod cli_settings;
mod guarded_worktree;
mod references;
mod temporary_edits;
mod tree;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::blocking::run_blocking;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::text_file::read_text;
use crate::exec::local::LocalSettings;
use crate::git::Repo;
use crate::harness::Harness;
use crate::model::{Access, CommitId, CommitOrTree, KeepChanges, Request, Role, Work};
pub use guarded_worktree::GuardedWorktree;
use guarded_worktree::{BaseFile, GuardPlan};
use references::ReferencedFiles;
use tree::{EntryKind, TreeListing};

/// Which of the change's files the agent is kept from.
#[derive(Clone, Copy, PartialEq)]
enum GuardScope {
    /// A reviewer takes neither instructions nor settings from the change.
    InstructionsAndSettings,
    /// Any other call that only reads may have been asked about the new instructions, so they stay.
    SettingsOnly,
}

/// The guard for one call, whose folder holds a change that must not configure its agent.
pub struct ReviewerGuard<'a> {
    repo: &'a Repo,
    harness: &'a Harness,
    /// The project as it was before the change.
    base: CommitOrTree,
    scope: GuardScope,
}

impl<'a> ReviewerGuard<'a> {
    /// The guard that a request needs. None unless it is for an agent with tools that only judges
    /// or reads, in a folder that holds some change.
    pub fn of(settings: &'a LocalSettings, request: &'a Request) -> Option<Self> {
        let Work::Agent { model, access, .. } = &request.work else {
            return None;
        };
        if request.keep != KeepChanges::Nothing {
            return None;
        }
        let scope = match (request.role, access) {
            (Role::Reviewer, _) => GuardScope::InstructionsAndSettings,
            (_, Access::Read) => GuardScope::SettingsOnly,
            _ => return None,
        };
        let harness = settings.harnesses.get(&model.harness)?;
        if !harness.has_tools() {
            return None;
        }
        Some(Self {
            repo: settings.repo.as_deref()?,
            harness,
            base: base_of_change(settings, request)?,
            scope,
        })
    }

    /// Edits the worktree at `dir`, which holds the commit `start`, until the result is dropped.
    /// The files that are taken out are kept in `backup_dir` meanwhile.
    pub async fn apply(
        &self,
        start: &CommitId,
        dir: &Path,
        backup_dir: PathBuf,
    ) -> Result<GuardedWorktree> {
        let base = TreeListing::of(self.repo, &self.base).await?;
        let head = TreeListing::of(self.repo, start).await?;
        let changed = base.differences(&head);
        self.check_claudes_local_settings(&changed, &head).await?;

        let configuring = self.configuring_paths(&base, &changed).await?;
        let mut changed_submodules = Vec::new();
        if self.scope == GuardScope::InstructionsAndSettings {
            let is_submodule = |path: &String| head.kind(path) == Some(EntryKind::Submodule);
            changed_submodules.extend(changed.into_iter().filter(is_submodule));
        }
        let plan = GuardPlan {
            base_files: read_base_files(&base, &configuring).await?,
            configuring_paths: configuring,
            changed_submodules,
            is_for_opencode: self.harness.is_cli("opencode"),
        };
        let dir = dir.to_owned();
        run_blocking(move || GuardedWorktree::new(&dir, backup_dir, &plan)).await
    }

    /// Refuses a change that would configure its reviewer in the user's own checkout, since flow
    /// never edits that.
    pub async fn check_users_checkout(&self) -> Result<()> {
        let snapshot = self.repo.snapshot(&[]).await?;
        let base = TreeListing::of(self.repo, &self.base).await?;
        let on_disk = TreeListing::of(self.repo, &snapshot).await?;
        let changed = base.differences(&on_disk);
        let mut paths = self.configuring_paths(&base, &changed).await?;
        let root = self.repo.root.clone();
        paths.extend(run_blocking(move || paths_named_by_commands(&root, changed)).await);
        if paths.is_empty() {
            return Ok(());
        }
        let paths = text::list(paths.iter().map(|path| format!("`{path}`")), 10);
        let message = format!("the change edits {paths}, which would configure its own reviewer");
        let help = "commit that edit first, or run without `workspace.isolation: none`";
        Err(Error::new(message).help(help))
    }

    /// The changed paths that could configure the agent, which it must find as they are in the
    /// base.
    async fn configuring_paths(
        &self,
        base: &TreeListing<'_>,
        changed: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        let mut paths = changed.clone();
        match self.scope {
            GuardScope::SettingsOnly => {
                paths.retain(|path| cli_settings::kind_of(&agent_files::fold_case(path)).is_some());
            }
            GuardScope::InstructionsAndSettings => {
                let referenced = ReferencedFiles::find(base).await?;
                paths.retain(|path| {
                    agent_files::configures_agent(path) || referenced.are_affected_by(path)
                });
            }
        }
        Ok(paths)
    }

    /// Refuses a change to claude's local settings that the user has checked out. claude reads that
    /// file from the user's checkout even when it runs in another worktree.
    async fn check_claudes_local_settings(
        &self,
        changed: &BTreeSet<String>,
        head: &TreeListing<'_>,
    ) -> Result<()> {
        let path = cli_settings::CLAUDE_LOCAL;
        if !self.harness.is_cli("claude") || !changed.contains(path) || head.kind(path).is_none() {
            return Ok(());
        }
        let Ok(in_checkout) = read_text(&self.repo.root.join(path)) else {
            return Ok(());
        };
        if let Some(settings) = cli_settings::parse_json(&in_checkout)
            && settings.keys().all(|key| key == "permissions")
        {
            return Ok(());
        }
        let Some(users_commit) = self.repo.resolve("HEAD").await? else {
            return Ok(());
        };
        let users_tree = TreeListing::of(self.repo, &users_commit).await?;
        if users_tree.differences(head).contains(path) {
            return Ok(());
        }
        let message =
            format!("the change edits `{path}`, which claude would read from your checkout");
        let help = "switch to another branch, and name this one with `--base`";
        Err(Error::new(message).help(help))
    }
}

/// The base of a review, or else the run's base if the call starts from some other commit.
fn base_of_change(settings: &LocalSettings, request: &Request) -> Option<CommitOrTree> {
    if let Some(review_base) = &request.review_base {
        return Some(review_base.clone());
    }
    let run_base = settings.base.as_ref()?;
    let start = request.start.as_ref()?;
    (start != run_base).then(|| CommitOrTree::of(run_base))
}

/// Reads those of `paths` that are files or links in the base.
async fn read_base_files(
    base: &TreeListing<'_>,
    paths: &BTreeSet<String>,
) -> Result<Vec<BaseFile>> {
    // A path that is not Unicode was listed with a replacement character, and so cannot be found.
    let is_not_unicode = |path: &&String| path.contains(char::REPLACEMENT_CHARACTER);
    if let Some(path) = paths.iter().find(is_not_unicode) {
        let message =
            format!("`{path}` could configure the agent, and its path is not valid Unicode");
        return Err(Error::new(message).help("rename it"));
    }
    let mut files = Vec::new();
    for path in paths {
        if let Some(kind @ (EntryKind::File | EntryKind::Link)) = base.kind(path) {
            files.push(BaseFile {
                path: path.clone(),
                is_link: kind == EntryKind::Link,
                contents: base.read(path).await?,
            });
        }
    }
    Ok(files)
}

/// Those of `paths` that are named in settings at `root` which start programs, as a hook's script
/// is.
fn paths_named_by_commands(root: &Path, mut paths: BTreeSet<String>) -> BTreeSet<String> {
    let mut texts = Vec::new();
    for (path, kind) in cli_settings::FILES {
        if let Ok(text) = read_text(&root.join(path))
            && cli_settings::without_code(kind, &text).is_some()
        {
            texts.push(text);
        }
    }
    texts.extend(read_text(&root.join(agent_files::MCP_SERVERS)));

    let is_separator = |letter: char| !letter.is_alphanumeric() && !"/._-".contains(letter);
    let words: Vec<&str> = texts
        .iter()
        .flat_map(|text| text.split(is_separator))
        .collect();
    paths.retain(|path| words.iter().any(|word| ends_with_path(word, path)));
    paths
}

/// Whether `word` is `path`, or is `path` below some folder.
fn ends_with_path(word: &str, path: &str) -> bool {
    word.strip_suffix(path)
        .is_some_and(|before| before.is_empty() || before.ends_with('/'))
}
