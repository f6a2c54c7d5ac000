//! Keeps slow file work off the engine's one thread, where it would hold up Ctrl-C.

use std::fs;
use std::path::PathBuf;

use super::error::{OnPath, Result};
use super::files::replace_file;

/// Runs `work` on another thread. If the future is dropped, the work still runs to its end.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .expect("file work does not panic")
}

/// Makes a file's folder, and writes the file so that it survives a power cut. That waits for the
/// disk, which a build in some worktree may be keeping busy.
pub async fn write_durably(path: PathBuf, contents: Vec<u8>) -> Result<()> {
    run_blocking(move || {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).on("write", &path)?;
        }
        replace_file(&path, &contents, true).on("write", &path)
    })
    .await
}
