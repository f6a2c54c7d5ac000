//! Decides whether a worktree's setup is out of date, and records what a new one has made.

use std::fs;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::Setup;
use super::sources::{Files, SetupSources, folders_of};
use crate::base::digest::Digest;
use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;
use crate::base::{opened_files, text};
use crate::exec::Call;
use crate::exec::keeper::CallDir;
use crate::exec::local::Local;
use crate::git::Worktree;
use crate::machine::{trash, warm};
use crate::model::{Failure, WorktreeKind};

/// The file in a worktree's git folder that holds a digest of the last setup that succeeded: of its
/// command, and of the watched files.
const FINGERPRINT_FILE: &str = "flow-setup";

/// Whether the last setup in a worktree succeeded.
pub fn has_succeeded_in(worktree: &Worktree<'_>) -> bool {
    worktree.admin.join(FINGERPRINT_FILE).exists()
}

impl Local {
    /// `files` are those of the commit that the worktree holds.
    pub(super) async fn set_up_worktree(
        &self,
        call: Call<'_>,
        setup: &Setup,
        worktree: &Worktree<'_>,
        files: Vec<(String, String)>,
        dir: CallDir,
    ) -> Result<Option<Failure>> {
        let watched_paths = setup.watched_paths();
        let (watched, unwatched): (Vec<_>, Vec<_>) = files
            .into_iter()
            .partition(|(path, _)| watched_paths.is_match(path));
        let digest = Digest::of(&(&setup.program, &watched));
        let tracks_sources = setup.has_default_watch_list() && opened_files::IS_SUPPORTED;
        let unwatched = unwatched
            .into_iter()
            .map(|(path, entry)| (path.into(), entry));
        let sources = tracks_sources.then(|| Files::from_iter(unwatched));
        if self.is_setup_current(worktree, &digest, sources.as_ref())? {
            return Ok(None);
        }

        let fingerprint_file = worktree.admin.join(FINGERPRINT_FILE);
        remove_all(&fingerprint_file).on("remove", &fingerprint_file)?;
        let is_warm = warm::name_of(&worktree.path).is_some();
        let may_be_kept = is_warm && self.is_prepared_as_now(worktree);
        // An earlier engine may have died during a setup.
        worktree.end_setup().await?;
        // A clean worktree decides results and a warm one outlives its run, so neither may keep
        // anything of an earlier setup. Any other may hold files that a later phase needs.
        if is_warm || call.request.worktree_kind() == WorktreeKind::Clean {
            // It can be kept again once this setup has succeeded.
            worktree.mark_as_not_to_be_kept()?;
            self.undo_setup(worktree).await?;
        } else {
            // A setup that builds on an earlier one does not show what a clean worktree would hold.
            worktree.count_prepared_as_changed(|path| !self.holds_copied_file(path))?;
        }
        set_file_times_to_now(worktree, watched.iter().map(|(path, _)| path));

        worktree.begin_setup().await?;
        let running = self.run_setup(call, setup, &worktree.path, dir);
        let failure = match &sources {
            Some(sources) => recording_sources(running, worktree, sources).await?,
            None => running.await?,
        };
        worktree.end_setup().await?;
        if failure.is_some() {
            return Ok(failure);
        }
        let has_left_changes = worktree.is_dirty().await?;
        // A later run's checkout would undo a change to a tracked file, and would skip setup.
        if may_be_kept && !has_left_changes {
            worktree.mark_as_prepared_with(&self.preparation_digest())?;
        }
        fs::write(&fingerprint_file, digest.as_str()).on("write", &fingerprint_file)?;
        if has_left_changes && !self.has_warned_of_setup.replace(true) {
            self.warn_of_changes_by_setup(worktree).await;
        }
        Ok(None)
    }

    /// `sources` are the files that are not watched, if it matters which of them setup has read.
    fn is_setup_current(
        &self,
        worktree: &Worktree<'_>,
        digest: &Digest,
        sources: Option<&Files>,
    ) -> Result<bool> {
        let has_lost_files = worktree.forget_missing_prepared()?;
        let last_digest = fs::read_to_string(worktree.admin.join(FINGERPRINT_FILE));
        if has_lost_files || !last_digest.is_ok_and(|last| last == digest.as_str()) {
            return Ok(false);
        }
        let Some(sources) = sources else {
            return Ok(true);
        };
        let Some(recorded) = SetupSources::load(worktree) else {
            return Ok(false);
        };
        let Some(reason) = recorded.first_change(sources) else {
            return Ok(true);
        };
        if !self.has_told_of_setup_sources.replace(true) {
            self.queue_notice(format!(
                "`workspace.setup` runs again, because {reason}. \
                 If it builds your code, runs are quicker with that build in the check"
            ));
        }
        Ok(false)
    }

    /// Removes what setup has made. An installer may leave a package that is no longer asked for,
    /// and a build may leave the output of a file that is gone.
    async fn undo_setup(&self, worktree: &Worktree<'_>) -> Result<()> {
        // A call may have put a link to the user's files on the way to a prepared path. git does not
        // list a path beyond a link, so only what it lists is removed.
        let untracked = worktree.untracked().await?;
        for path in worktree.take_prepared()? {
            if untracked.contains(&path) && !self.holds_copied_file(&path) {
                let made = worktree.path.join(path.trim_end_matches('/'));
                trash::put(&made, &self.settings.home.trash())?;
            }
        }
        SetupSources::forget(worktree)
    }

    fn holds_copied_file(&self, path: &str) -> bool {
        let mut copied_files = self.settings.copied_files.iter();
        copied_files.any(|file| Path::new(file).starts_with(path))
    }

    async fn warn_of_changes_by_setup(&self, worktree: &Worktree<'_>) {
        let files = worktree.uncommitted().await.unwrap_or_default();
        self.warn(&format!(
            "`workspace.setup` changed files that git does not ignore ({}), \
             so they count as a phase's work; add them to .gitignore, or commit them",
            text::list(files, 5)
        ));
    }
}

/// Awaits a setup, and records which of `sources` it has read.
async fn recording_sources(
    running: impl Future<Output = Result<Option<Failure>>>,
    worktree: &Worktree<'_>,
    sources: &Files,
) -> Result<Option<Failure>> {
    let folders = folders_of(sources);
    let (failure, mut opened) = opened_files::during(running, &worktree.path, folders).await;
    let failure = failure?;
    // A build tool does not open a source again if the build of an earlier setup is still good.
    if let Some(opened) = &mut opened
        && let Some(earlier) = SetupSources::load(worktree)
    {
        earlier.add_to(opened);
    }
    SetupSources::new(sources, opened).save(worktree)?;
    Ok(failure)
}

/// Sets the time of each file to now.
///
/// uv reuses its cached build of a project for as long as the manifest has the same path and time.
fn set_file_times_to_now<'a>(worktree: &Worktree<'_>, files: impl Iterator<Item = &'a String>) {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    let times = Timestamps {
        last_access: now,
        last_modification: now,
    };
    for file in files {
        // An installer that cannot find a file has no use for its time.
        let _ = utimensat(
            CWD,
            worktree.path.join(file),
            &times,
            AtFlags::SYMLINK_NOFOLLOW,
        );
    }
}
