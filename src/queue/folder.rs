//! The four trays of a task folder, and the moves between them. No move overwrites a file.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Error, OnPath, Result};
use crate::machine::Lock;
use crate::workflow::paths::short_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tray {
    Pending,
    Current,
    Complete,
    Failed,
}

impl Tray {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Current, Self::Complete, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Current => "current",
            Self::Complete => "complete",
            Self::Failed => "failed",
        }
    }
}

/// Changes when a file does.
pub type Stamp = Option<(SystemTime, u64)>;

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, tray: Tray, file: &str) -> PathBuf {
        self.0.join(tray.name()).join(file)
    }

    pub fn holds(&self, tray: Tray, file: &str) -> bool {
        self.path(tray, file).symlink_metadata().is_ok()
    }

    fn make(&self, tray: Tray) -> Result<PathBuf> {
        let dir = self.0.join(tray.name());
        fs::create_dir_all(&dir).on("make", &dir).map(|()| dir)
    }

    /// Held by a run's engine. The lock is on the folder itself, so it adds no file to the checkout.
    pub fn lock_for_run(&self) -> Result<Lock> {
        self.make(Tray::Pending)?;
        Lock::try_take(&self.0)?.ok_or_else(|| {
            Error::usage(format!(
                "the task folder {} is in use by another run",
                short_name(&self.0)
            ))
            .help("`flow status` shows which; `flow tasks add` gives that run more work")
        })
    }

    /// Held by a swarm, since one run may have several. None if another has it.
    pub fn lock_for_swarm(&self) -> Result<Option<Lock>> {
        Lock::try_take(&self.make(Tray::Pending)?)
    }

    pub fn files(&self, tray: Tray) -> Vec<(String, Stamp)> {
        list(&self.0.join(tray.name()))
    }

    /// The files beside the trays.
    pub(super) fn strays(&self) -> impl Iterator<Item = PathBuf> {
        list(&self.0)
            .into_iter()
            .map(|(name, _)| self.0.join(name))
            .filter(|path| path.is_file())
    }

    pub(super) fn is_unused(&self) -> bool {
        Tray::ALL.iter().all(|tray| self.files(*tray).is_empty())
    }

    /// Gives a file, if it is there, a name that is ignored.
    pub fn set_aside(&self, tray: Tray, file: &str) -> Result<()> {
        let (path, stamp) = (
            self.path(tray, file),
            jiff::Timestamp::now().as_millisecond(),
        );
        if self.holds(tray, file) {
            fs::rename(&path, path.with_added_extension(format!("{stamp}.bak"))).on("move", &path)
        } else {
            Ok(())
        }
    }

    /// Moves a file from the first of `from` that has it. An older file of that name is given a number.
    pub fn shift(&self, file: &str, from: &[Tray], to: Tray) -> Result<()> {
        let Some(&from) = from.iter().find(|tray| self.holds(**tray, file)) else {
            return Ok(());
        };
        let (source, target) = (self.path(from, file), self.make(to)?.join(file));
        if self.holds(to, file) {
            let extension = Path::new(file)
                .extension()
                .unwrap_or_default()
                .to_string_lossy();
            let mut spare =
                (1..).map(|number: u32| target.with_extension(format!("{number}.{extension}")));
            let spare = spare
                .find(|path| path.symlink_metadata().is_err())
                .unwrap_or_default();
            fs::rename(&target, spare).on("move", &target)?;
        }
        fs::rename(&source, target).on("move", &source)
    }

    /// A running swarm sees all of the new file or none of it.
    pub fn add(&self, file: &str, text: &str) -> Result<PathBuf> {
        let (dir, path) = (self.make(Tray::Pending)?, self.path(Tray::Pending, file));
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut partial = tempfile::Builder::new()
            .permissions(readable)
            .tempfile_in(&dir)
            .on("write in", &dir)?;
        partial.write_all(text.as_bytes()).on("write in", &dir)?;
        partial
            .persist_noclobber(&path)
            .map_err(|error| error.error)
            .on("write", &path)?;
        Ok(path)
    }
}

/// By name, less what editors and people keep beside their tasks.
fn list(dir: &Path) -> Vec<(String, Stamp)> {
    let is_aside = |name: &str| {
        name.starts_with(['.', '#'])
            || ["~", ".tmp", ".partial", ".swp", ".bak"]
                .iter()
                .any(|end| name.ends_with(end))
            || name.eq_ignore_ascii_case("README.md")
    };
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            )
        })
        .filter(|(name, _)| !is_aside(name))
        .map(|(name, path)| {
            (
                name,
                path.metadata()
                    .and_then(|file| Ok((file.modified()?, file.len())))
                    .ok(),
            )
        })
        .collect();
    files.sort_by_cached_key(|(name, _)| natural_order(name));
    files
}

/// `t2` before `t10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name
        .as_bytes()
        .chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
    runs.map(|run| {
        (
            if run[0].is_ascii_digit() {
                run.len()
            } else {
                usize::MAX
            },
            run.to_vec(),
        )
    })
    .collect()
}
