//! Makes a worktree hold a given commit, and throws away everything else but ignored files.

use std::path::Path;

use super::{Worktree, fail_if_permission_denied};
use crate::base::blocking::run_blocking;
use crate::base::error::Result;
use crate::base::files::grant;
use crate::model::CommitId;

impl Worktree<'_> {
    /// Puts the worktree at `commit`, and makes it if it is not there. HEAD is detached, so that no
    /// branch moves.
    pub async fn reset(&self, commit: &CommitId) -> Result<()> {
        self.retry_with_permissions(async || self.try_to_reset(commit).await)
            .await
    }

    async fn try_to_reset(&self, commit: &CommitId) -> Result<()> {
        let is_new = !self.path.exists();
        self.register(commit).await?;
        let was_touched = !is_new && !self.is_untouched_by_other_gits();
        if was_touched {
            self.clear_index_flags().await?;
        }
        let output = self
            .git()
            .args(["checkout", "--quiet", "--force", "--detach"])
            .args([commit.as_str(), "--"])
            .run()
            .await?;
        fail_if_permission_denied(&output)?;
        if !is_new {
            self.remove_untracked_files().await?;
        }
        if self.has_submodules() {
            self.check_out_submodules().await?;
        }
        if was_touched {
            self.remove_traces_of_other_gits().await?;
        }
        self.mark_untouched();
        Ok(())
    }

    /// Removes what git does not track, except for ignored files and ignored links.
    async fn remove_untracked_files(&self) -> Result<()> {
        let mut clean = self.git().args(["clean", "--quiet", "-ffd"]);
        for link in self.known_ignored_links() {
            clean = clean.arg(format!("--exclude=/{}", escape_pattern(&link)));
        }
        clean.run().await?;
        Ok(())
    }

    /// Throws away whatever was done since `start`. If nothing was, it takes one `git status`.
    pub async fn discard(&self, start: &CommitId) -> Result<()> {
        let is_unchanged = async || {
            self.register(start).await?;
            if !self.is_untouched_by_other_gits() {
                return Ok(false);
            }
            let status = self.status().await?;
            self.mark_untouched();
            Ok(status.is_detached_at(start) && !status.is_dirty() && status.nested.is_empty())
        };
        if self.retry_with_permissions(is_unchanged).await? {
            return Ok(());
        }
        self.reset(start).await
    }

    /// Makes the files and folders of `commit` writable again. git does not track these
    /// permissions, so no reset restores them.
    pub async fn restore_permissions(&self, commit: &CommitId) -> Result<()> {
        let listing = self
            .git()
            .args(["ls-tree", "-r", "-t", "--name-only", "-z", commit.as_str()])
            .run()
            .await?;
        let root = self.path.clone();
        let paths: Vec<String> = listing.records().collect();
        run_blocking(move || {
            make_writable(&root);
            for path in paths {
                make_writable(&root.join(path));
            }
        })
        .await;
        Ok(())
    }

    /// Checks out and cleans every submodule. `git submodule init` would write to the user's
    /// config, so each submodule is made active for these commands alone.
    async fn check_out_submodules(&self) -> Result<()> {
        let git = || self.git_for_submodules().setting("submodule.active=.");
        let update = ["submodule", "--quiet", "update", "--checkout", "--force"];
        let _lock = self.repo.lock_worktree_list().await?;
        let listing = git()
            .args(["config", "--file", ".gitmodules", "-z"])
            .args(["--get-regexp", r"^submodule\..*\.path$"])
            .run_allowing(&[0, 1])
            .await?;
        let mut update_all = git();
        for record in listing.records() {
            let Some((name, path)) = submodule_name_and_path(&record) else {
                continue;
            };
            let make_active = format!("submodule.{name}.active=true");
            update_all = update_all.setting(&make_active);
            // The user's own clone of the submodule is tried first. It needs no network, and has
            // the commits that they have not pushed.
            let users_clone = self.repo.git_dir.join("modules").join(name);
            if users_clone.exists() && !name.contains("..") {
                git()
                    .setting(&make_active)
                    .setting(&format!("submodule.{name}.url={}", users_clone.display()))
                    .setting("protocol.file.allow=always")
                    .args(update)
                    .args(["--", path])
                    .output()
                    .await?;
            }
        }
        update_all.args(update).arg("--recursive").run().await?;
        git()
            .args(["submodule", "--quiet", "foreach", "--recursive"])
            .arg("git clean --quiet -ffd")
            .run()
            .await?;
        Ok(())
    }
}

/// Reads a record of `git config -z`: `submodule.<name>.path`, a newline, and the path.
fn submodule_name_and_path(record: &str) -> Option<(&str, &str)> {
    record.strip_prefix("submodule.")?.split_once(".path\n")
}

fn make_writable(path: &Path) {
    if let Ok(found) = path.symlink_metadata() {
        let bits = if found.is_dir() { 0o700 } else { 0o600 };
        grant(path, &found, bits);
    }
}

/// A pattern, as in `.gitignore`, that matches just this path.
fn escape_pattern(path: &str) -> String {
    let mut pattern = String::new();
    for character in path.chars() {
        if r"\*?[ ".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}
