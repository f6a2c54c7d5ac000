//! Keeps the settings of the user's checkout from applying to a worktree, where they would hide or
//! lose changes.

use std::fs;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Worktree, remove_all};
use crate::base::error::{OnPath, Result};
use crate::git::command::Git;

/// The settings with which git looks at every file on disk, and records where HEAD has been.
const FIXED_SETTINGS: [&str; 7] = [
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.ignoreStat=false",
    "core.trustCtime=true",
    "core.checkStat=default",
    "core.untrackedCache=false",
    "core.logAllRefUpdates=true",
];

/// Gives a command the settings for a worktree in `folder`, the folder that holds flow's worktrees.
pub(super) fn override_user_settings(mut git: Git, folder: &Path) -> Git {
    for setting in FIXED_SETTINGS {
        git = git.setting(setting);
    }
    for setting in file_system_settings(folder) {
        git = git.setting(setting);
    }
    git
}

/// The settings that tell git what the file system of `folder` can do. The repository's own values
/// describe the file system of the user's checkout, or are simply wrong.
///
/// The first probe that succeeds holds for the whole process. Until then there are no settings.
fn file_system_settings(folder: &Path) -> &'static [String] {
    static SETTINGS: OnceLock<[String; 3]> = OnceLock::new();
    if let Some(settings) = SETTINGS.get() {
        return settings;
    }
    match probe_file_system(folder) {
        Ok(settings) => SETTINGS.get_or_init(|| settings),
        Err(_) => &[],
    }
}

fn probe_file_system(folder: &Path) -> io::Result<[String; 3]> {
    let probe = tempfile::Builder::new()
        .prefix(".probe")
        .suffix("a")
        .tempfile_in(folder)?;
    let name = probe.path().file_name().unwrap_or_default();

    let link = probe.path().with_extension("link");
    let has_links = symlink(name, &link).is_ok() && fs::remove_file(&link).is_ok();

    let keeps_mode = |mode| {
        let file = probe.as_file();
        let is_set = file
            .set_permissions(fs::Permissions::from_mode(mode))
            .is_ok();
        is_set
            && file
                .metadata()
                .is_ok_and(|found| found.permissions().mode() & 0o700 == mode)
    };
    let has_modes = keeps_mode(0o700) && keeps_mode(0o600);

    let ignores_case = folder.join(name.to_ascii_uppercase()).exists();
    Ok([
        format!("core.fileMode={has_modes}"),
        format!("core.symlinks={has_links}"),
        format!("core.ignoreCase={ignores_case}"),
    ])
}

impl Worktree<'_> {
    /// Turns sparse checkout off in the worktree's own config. git copies that from the user's
    /// checkout, and the agent's own git would then remove files.
    pub(super) async fn turn_off_sparse_checkout(&self) -> Result<()> {
        let config = self.admin.join("config.worktree");
        if config.exists() {
            for key in ["core.sparseCheckout", "index.sparse"] {
                let set = self.repo.git().args(["config", "--file"]).arg(&config);
                set.args([key, "false"]).run().await?;
            }
        }
        remove_all(&self.sparse_patterns_file())
    }

    pub(super) fn sparse_patterns_file(&self) -> PathBuf {
        self.admin.join("info/sparse-checkout")
    }

    /// Links the repository's git-crypt keys into the worktree's git folder, which is where
    /// git-crypt looks for them. A link leaves no copy of the keys behind.
    pub(super) fn share_git_crypt_keys(&self) -> Result<()> {
        for git_folder in [&self.repo.git_dir, &self.repo.common_dir] {
            let keys = git_folder.join("git-crypt");
            if keys.is_dir() {
                return symlink(keys, self.admin.join("git-crypt")).on("write in", &self.admin);
            }
        }
        Ok(())
    }
}
