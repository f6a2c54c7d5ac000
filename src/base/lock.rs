//! File locks between processes.
//!
//! The system releases a lock when its holder dies. So a held lock shows that a process is alive,
//! which a stored pid cannot, since pids are reused.

use std::fs::{File, TryLockError};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use crate::base::error::{OnPath, Result};

/// An exclusive lock on a file or a folder, which is released when it is dropped.
pub struct Lock {
    /// The locked file. It is absent only once [`Lock::hand_over`] has taken it.
    file: Option<File>,
}

impl Lock {
    /// Takes the lock on a folder, or on a file that is created if need be. Returns `None` if the
    /// lock is held already.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = if path.is_dir() {
            File::open(path)
        } else {
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(path)
        };
        let file = file.on("open", path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file: Some(file) })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).on("lock", path),
        }
    }

    /// Takes the lock, waiting for as long as it is held by another.
    pub async fn wait(path: &Path) -> Result<Self> {
        loop {
            match Self::try_take(path)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(Duration::from_millis(fastrand::u64(2..8))).await,
            }
        }
    }

    /// Takes the lock unless it has a holder.
    ///
    /// Unlike [`Lock::try_take`], it does not mistake the brief shared lock of [`Lock::is_held`]
    /// for a holder, but waits for that to end.
    pub async fn take_unless_held(path: &Path) -> Result<Option<Self>> {
        loop {
            if let Some(lock) = Self::try_take(path)? {
                return Ok(Some(lock));
            }
            if Self::is_held(path) {
                return Ok(None);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// Whether the lock has a holder. It tests with a shared lock, so that two processes that test
    /// at once do not take each other for the holder.
    pub fn is_held(path: &Path) -> bool {
        let file = match File::open(path) {
            Ok(file) => file,
            // When file descriptors have run out, it is safer to assume that the holder is alive.
            Err(error) => return matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)),
        };
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let _ = file.unlock();
        is_held
    }

    /// Takes over the lock that was handed to this process as its standard input.
    pub fn inherit() -> std::io::Result<Self> {
        let file = std::io::stdin().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        Ok(Self {
            file: Some(file.into()),
        })
    }

    /// A copy of the locked file for a child process, which keeps the lock held if this process
    /// dies without dropping it.
    pub fn share(&self) -> Option<File> {
        self.file.as_ref()?.try_clone().ok()
    }

    /// The locked file, for a child process to inherit. The lock then lasts as long as that child.
    pub fn hand_over(mut self) -> Option<File> {
        self.file.take()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Merely closing the file would leave it locked for as long as a child has a copy of it,
        // as every child does between its fork and its exec.
        if let Some(file) = &self.file {
            let _ = file.unlock();
        }
    }
}
