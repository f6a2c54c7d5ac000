//! Copies the files of `workspace.copy` from the user's checkout into a worktree.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;

/// A copy that runs off the engine's thread, since `workspace.copy` may name a large folder. If
/// this is dropped, the copy stops after the file that it is at.
#[derive(Default)]
pub struct BackgroundCopy {
    stop_token: CancellationToken,
    /// The copying task, until it has been seen to end.
    task: Option<JoinHandle<Result<()>>>,
}

impl BackgroundCopy {
    /// Copies those of `files` that the worktree does not have yet.
    pub async fn run(
        &mut self,
        files: &BTreeSet<String>,
        project: &Path,
        worktree: &Path,
    ) -> Result<()> {
        let files = files.clone();
        let project = project.to_owned();
        let worktree = worktree.to_owned();
        let stop_token = self.stop_token.clone();
        let task = tokio::task::spawn_blocking(move || {
            for file in files {
                if stop_token.is_cancelled() {
                    break;
                }
                copy_if_missing(&file, &project, &worktree)?;
            }
            Ok(())
        });
        let result = self.task.insert(task).await;
        self.task = None;
        result.expect("copying a file does not panic")
    }

    /// Stops a copy whose `run` was cut short, and waits for it. One that went on could put files
    /// back where a worktree has been removed.
    pub async fn stop(mut self) {
        self.stop_token.cancel();
        if let Some(task) = self.task.take() {
            let _ = task.await;
        }
    }
}

impl Drop for BackgroundCopy {
    fn drop(&mut self) {
        self.stop_token.cancel();
    }
}

fn copy_if_missing(file: &str, project: &Path, worktree: &Path) -> Result<()> {
    let source = project.join(file);
    let destination = worktree.join(file);
    // A link that an agent put in a folder's place must not lead a secret out of the worktree.
    if destination.symlink_metadata().is_ok() || is_below_link(&destination, worktree) {
        return Ok(());
    }
    if let Some(folder) = destination.parent() {
        fs::create_dir_all(folder).on("make the folder of", &destination)?;
    }
    let is_file = source.is_file();
    // A link to a file is copied as that file, unless it is a relative link in a folder and stays
    // inside the project. Any other link is copied as a link.
    let is_inner_link =
        |target: &Path| file.contains('/') && target.is_relative() && leads_into(&source, project);
    if let Ok(target) = fs::read_link(&source)
        && (!is_file || is_inner_link(&target))
    {
        symlink(target, &destination).on("copy", &source)?;
    } else if is_file {
        fs::copy(&source, &destination).on("copy", &source)?;
    }
    Ok(())
}

/// Removes the copies from a worktree, with the folders that held nothing else.
pub fn remove(files: &BTreeSet<String>, worktree: &Path) -> Result<()> {
    for file in files {
        let copy = worktree.join(file);
        // A link that an agent put in a folder's place may lead to the user's own file.
        if is_below_link(&copy, worktree) {
            continue;
        }
        remove_all(&copy).on("remove", &copy)?;
        for folder in copy.ancestors().skip(1).take_while(|dir| *dir != worktree) {
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
    }
    Ok(())
}

/// Whether any folder between `root` and `path` is a link.
fn is_below_link(path: &Path, root: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).take_while(|dir| *dir != root);
    folders.any(Path::is_symlink)
}

fn leads_into(link: &Path, folder: &Path) -> bool {
    link.canonicalize()
        .is_ok_and(|real| real.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_copy_that_was_cut_short_writes_nothing_once_it_is_stopped() {
        let project = tempfile::tempdir().unwrap();
        let files: BTreeSet<String> = (0..500).map(|number| number.to_string()).collect();
        for file in &files {
            fs::write(project.path().join(file), "secret").unwrap();
        }
        let worktree = project.path().join("worktree");
        fs::create_dir(&worktree).unwrap();

        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.unwrap();
        runtime.block_on(async {
            let mut copy = BackgroundCopy::default();
            copy.run(&files, project.path(), &worktree).now_or_never();
            copy.stop().await;
            fs::rename(&worktree, project.path().join("trash")).unwrap();
        });

        // Dropping the runtime waits for any copy that is still going.
        drop(runtime);
        assert!(!worktree.exists());
    }
}
