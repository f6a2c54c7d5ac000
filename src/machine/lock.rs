//! File locks. They end with their holder, so they tell who is alive where a pid cannot.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::error::{OnPath, Result};

pub struct Lock(Option<File>);

impl Lock {
    /// None if another holds it. `path` is a folder, or a file that is made if need be.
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
            Ok(()) => Ok(Some(Self(Some(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).on("lock", path),
        }
    }

    pub async fn wait(path: &Path) -> Result<Self> {
        loop {
            match Self::try_take(path)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(Duration::from_millis(fastrand::u64(2..8))).await,
            }
        }
    }

    /// Takes a lock that its holders keep for long, outwaiting those who only look at it.
    pub async fn take_unless_held(path: &Path) -> Result<Option<Self>> {
        loop {
            match Self::try_take(path)? {
                None if !Self::is_held(path) => tokio::time::sleep(Duration::from_millis(2)).await,
                taken => return Ok(taken),
            }
        }
    }

    /// Looks with a shared lock, so that two who look do not take each other for the holder.
    pub fn is_held(path: &Path) -> bool {
        let Ok(file) = File::open(path) else {
            return false;
        };
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let _ = file.unlock();
        is_held
    }

    /// Takes over the lock that was handed to this process as its standard input.
    pub fn inherit() -> std::io::Result<Self> {
        let file = std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        Ok(Self(Some(file.into())))
    }

    /// A copy for a child process, which keeps the lock if this process dies without dropping it.
    pub fn share(&self) -> Option<File> {
        self.0.as_ref()?.try_clone().ok()
    }

    /// The locked file, for a child process to inherit. The lock then lasts as long as that child.
    pub fn hand_over(mut self) -> Option<File> {
        self.0.take()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Merely closing it would leave it locked for as long as a half-started child has a copy.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}
