//! Brings one checkout's files and index from one commit to the next, in a way that can be undone
//! after a crash.
//!
//! All that an undo needs is in the folder `flow-landing` of the checkout's git folder. That folder
//! exists from before the index is locked until after it is unlocked, so one that nobody is using
//! marks an interrupted landing.

use std::collections::HashSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::backup::Backup;
use super::checkout::{Checkout, LANDING_VARIABLE};
use super::disk::{FileId, list_paths};
use super::obstacles::refuse_any;
use crate::base::blocking::write_durably;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::base::processes;
use crate::git::index::copy_index;
use crate::git::operation::{self, Blocks};
use crate::git::raw_diff::Change;
use crate::model::{LandingRecord, Range};

/// What flow's `index.lock` holds, which tells it from one of git's.
const LOCK_TEXT: &str =
    "flow is landing a run here. If it was interrupted, `flow resume` removes this lock.\n";

/// The part of a landing that happens in one checkout, from locking its index to unlocking it.
pub struct CheckoutUpdate {
    pub git_dir: PathBuf,
}

/// Where the update keeps its files.
impl CheckoutUpdate {
    pub fn folder(&self) -> PathBuf {
        self.git_dir.join("flow-landing")
    }

    fn record_file(&self) -> PathBuf {
        self.folder().join("record.json")
    }

    /// A copy of the checkout's index from before the landing.
    pub fn old_index(&self) -> PathBuf {
        self.folder().join("old-index")
    }

    /// The index that git works on, and that replaces the checkout's when it is complete.
    pub fn new_index(&self) -> PathBuf {
        self.folder().join("new-index")
    }

    pub fn backup(&self) -> Backup {
        Backup {
            dir: self.folder().join("files"),
        }
    }

    pub fn index_lock(&self) -> PathBuf {
        self.git_dir.join("index.lock")
    }
}

impl CheckoutUpdate {
    /// Takes git's own lock on the index, which keeps the user from committing or switching
    /// branches. None if another git holds that lock.
    pub fn begin(checkout: &Checkout) -> Result<Option<Self>> {
        let update = Self {
            git_dir: checkout.git_dir.clone(),
        };
        fs::create_dir_all(update.folder()).on("make", &update.folder())?;
        match update.lock_index() {
            Ok(true) => Ok(Some(update)),
            not_locked => {
                update.clean_up()?;
                not_locked?;
                Ok(None)
            }
        }
    }

    /// The update that a landing left behind, if one was interrupted in this git folder's checkout.
    pub fn interrupted(git_dir: PathBuf) -> Option<Self> {
        let update = Self { git_dir };
        update.folder().exists().then_some(update)
    }

    fn holds_index_lock(&self) -> bool {
        fs::read(self.index_lock()).is_ok_and(|text| text == LOCK_TEXT.as_bytes())
    }

    /// Locks the index, and returns false if another git holds the lock. The lock appears with its
    /// text in one step, so that no crash leaves one which cannot be told from git's.
    pub fn lock_index(&self) -> Result<bool> {
        let lock = self.index_lock();
        let mut file = NamedTempFile::new_in(self.folder()).on("write in", &self.folder())?;
        file.write_all(LOCK_TEXT.as_bytes()).on("write", &lock)?;
        file.as_file().sync_data().on("write", &lock)?;
        match file.persist_noclobber(&lock) {
            Ok(_) => Ok(true),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                Ok(self.holds_index_lock())
            }
            Err(failure) => Err(failure.error).on("write", &lock),
        }
    }

    fn unlock_index(&self) -> Result<()> {
        if self.holds_index_lock() {
            let lock = self.index_lock();
            fs::remove_file(&lock).on("remove", &lock)?;
        }
        Ok(())
    }

    /// Unlocks the index and removes the update's folder.
    fn clean_up(&self) -> Result<()> {
        // The record goes first, so that no undo ever works from half of a backup.
        let record = self.record_file();
        remove_all(&record).on("remove", &record)?;
        self.unlock_index()?;
        remove_all(&self.folder()).on("remove", &self.folder())
    }

    pub fn install_new_index(&self) -> Result<()> {
        let index = self.git_dir.join("index");
        fs::rename(self.new_index(), &index).on("write", &index)
    }

    /// Changes the checkout's files and index along `range`, and calls `after_step` after each
    /// step. Whatever comes of it, [`end`](Self::end) must follow.
    pub async fn write(
        &self,
        checkout: &Checkout,
        range: &Range,
        after_step: &dyn Fn(),
    ) -> Result<()> {
        if let Some(operation) = operation::unfinished(&checkout.git_dir, Blocks::Landing) {
            let root = checkout.root.display();
            return Err(Error::new(format!("{operation} is in progress in {root}")));
        }
        let changes = checkout.changes_in(range).await?;
        let new_index = self.new_index();
        copy_index(&self.git_dir, &self.old_index())?;
        copy_index(&self.git_dir, &new_index)?;
        let git = || checkout.git().with_index(&new_index);
        git()
            .args(["update-index", "-q", "--unmerged"])
            .args(["--ignore-submodules", "--refresh"])
            .run()
            .await?;
        checkout.refuse_obstacles(&changes, &new_index).await?;

        let backup = self.backup();
        let kept_files = backup.keep(checkout, &changes)?;
        self.write_record(&LandingRecord {
            root: checkout.root.clone(),
            range: range.clone(),
        })
        .await?;
        after_step();

        // Keeping a file has changed its ctime, which git would take for an edit.
        git()
            .setting("core.trustctime=false")
            .args(["read-tree", "-m", "-u"])
            .args([range.from.as_str(), range.to.as_str()])
            .run()
            .await?;
        after_step();

        let edited_meanwhile: Vec<&Path> = kept_files
            .iter()
            .filter(|file| backup.was_edited(file))
            .map(|file| file.path)
            .collect();
        refuse_any(&edited_meanwhile, "it changes files that you have edited")?;
        verify_removals(checkout, &changes)?;
        self.install_new_index()?;
        after_step();
        Ok(())
    }

    async fn write_record(&self, record: &LandingRecord) -> Result<()> {
        let json = serde_json::to_vec(record)
            .map_err(|error| Error::caused_by("cannot record the landing", error))?;
        write_durably(self.record_file(), json).await
    }

    /// What the update set out to do. None if it never came to changing a file.
    pub fn read_record(&self) -> Result<Option<LandingRecord>> {
        let file = self.record_file();
        let json = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.on("read", &file)?,
        };
        serde_json::from_slice(&json)
            .map(Some)
            .map_err(|error| Error::caused_by(format!("cannot read {}", file.display()), error))
    }

    /// The id of a process that the landing started here and that still runs. git carries on when
    /// its engine dies, and must end before an undo.
    pub fn running_process(&self) -> Option<i32> {
        processes::marked(LANDING_VARIABLE, &self.git_dir)
            .first()
            .copied()
    }

    /// Undoes whatever was written that the checkout's HEAD has not come to hold, and unlocks the
    /// index. After a landing that succeeded there is nothing to undo.
    ///
    /// Returns the files that were left as they are, because the user has edited them since.
    pub async fn end(&self) -> Result<Vec<PathBuf>> {
        match self.undo().await {
            Ok(edited_since) => {
                self.clean_up()?;
                Ok(edited_since)
            }
            Err(error) => {
                // The folder stays, so that the undo can be tried again.
                self.unlock_index()?;
                let message = format!("a half-done landing could not be undone: {}", error.message);
                let help = format!(
                    "mend that and resume, or take the old files from {} \
                     and remove the folder above it",
                    self.backup().dir.display()
                );
                Err(error.reworded(message).help(help))
            }
        }
    }
}

/// Fails if a file that the changes remove is still there. git only warns of such a file.
fn verify_removals(checkout: &Checkout, changes: &[Change]) -> Result<()> {
    let written: HashSet<FileId> = changes
        .iter()
        .filter(|change| change.new.is_some())
        .filter_map(|change| checkout.file_id(&change.path))
        .collect();
    let is_still_there = |path: &&PathBuf| {
        checkout
            .file_id(path)
            .is_some_and(|id| !written.contains(&id))
    };
    let remaining: Vec<&PathBuf> = changes
        .iter()
        .filter(|change| change.new.is_none())
        .map(|change| &change.path)
        .filter(is_still_there)
        .collect();
    if !remaining.is_empty() {
        return Err(Error::new(format!(
            "cannot remove {}",
            list_paths(&remaining)
        )));
    }
    Ok(())
}
