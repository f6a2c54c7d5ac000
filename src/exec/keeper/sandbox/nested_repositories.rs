//! Keeps flow's own git, which runs outside the sandbox, from obeying a repository that a call made.
//!
//! git runs commands that a nested repository's config names, such as a filter, whenever it looks
//! whether that repository has changed.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Moves each `.git` below the worktree's own into a folder that git ignores. It gives the folders
/// that had one, relative to the worktree.
pub fn disable(worktree: &Path) -> io::Result<Vec<PathBuf>> {
    let mut disabled = Vec::new();
    let mut folders = vec![worktree.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in entries_of(&folder)? {
            let path = entry.path();
            if entry.file_name().eq_ignore_ascii_case(".git") {
                if folder != worktree {
                    set_aside(&path, &folder)?;
                    disabled.extend(folder.strip_prefix(worktree).map(Path::to_owned));
                }
            } else if entry.file_type()?.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(disabled)
}

fn set_aside(git_entry: &Path, folder: &Path) -> io::Result<()> {
    open_to_owner(folder)?;
    let aside = folder.join(format!(".git-disabled-{:08x}", fastrand::u32(..)));
    fs::create_dir(&aside)?;
    fs::write(aside.join(".gitignore"), "*\n")?;
    // A folder can be moved into another only if it is writable itself.
    if git_entry.symlink_metadata()?.is_dir() {
        open_to_owner(git_entry)?;
    }
    fs::rename(git_entry, aside.join("git"))
}

/// flow gives a folder's permissions back when git needs that, so one without any is searched too.
fn entries_of(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            folder.parent().map(open_to_owner).transpose()?;
            open_to_owner(folder)?;
            folder.read_dir()?
        }
        other => other?,
    };
    entries.collect()
}

fn open_to_owner(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode();
    fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700))
}
