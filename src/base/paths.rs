//! Normalizes paths, checks that they stay inside a folder, and names them in messages.

use std::path::{Component, Path, PathBuf};

use super::text;

/// How many files of a folder are compared with a misspelt name.
const MAX_SUGGESTION_CANDIDATES: usize = 10_000;

/// Checks that a path names something below the folder that it is relative to, and returns it
/// without its `.` components. Returns `None` if it is absolute, is empty or has a `..`.
pub fn below(written: &Path) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for component in written.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    path.file_name().is_some().then_some(path)
}

/// Checks a path as [`below`] does, and also refuses one that leads into a `.git` folder.
pub fn in_checkout(written: &str) -> Option<PathBuf> {
    below(written.as_ref()).filter(|path| path.iter().all(|name| name != ".git"))
}

/// Removes each `.` from a path, and each `..` together with the name before it. It follows no
/// link, and keeps a `..` that has no name before it.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => {
                tidied.pop();
            }
            _ => tidied.push(component),
        }
    }
    tidied
}

/// Puts the home folder in the place of a `~` at the start of a path, if the home folder is known.
pub fn expand_home(written: &Path) -> PathBuf {
    match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(below_home), Some(home)) => home.join(below_home),
        _ => written.to_owned(),
    }
}

/// Whether a path is inside `root`, both as it is written and with its links followed.
///
/// A broken link counts as outside, since its target might be created there later.
pub fn is_inside(path: &Path, root: &Path) -> bool {
    if !tidy(path).starts_with(root) {
        return false;
    }
    let exists = |ancestor: &&Path| ancestor.symlink_metadata().is_ok();
    let Some(existing_part) = path.ancestors().find(exists) else {
        return true;
    };
    if !root.exists() {
        return true;
    }
    match (existing_part.canonicalize(), root.canonicalize()) {
        (Ok(real_path), Ok(real_root)) => real_path.starts_with(real_root),
        _ => false,
    }
}

/// A path as messages show it: relative to the current folder, if it lies below that.
pub fn short_name(path: &Path) -> String {
    let current_dir = std::env::current_dir().unwrap_or_default();
    let shown = path.strip_prefix(current_dir).unwrap_or(path);
    shown.display().to_string()
}

/// A hint for a file that could not be read, which gives a similar name in the same folder or else
/// the whole path.
pub fn suggest_file(path: &Path) -> String {
    match similar_file_name(path) {
        Some(nearest) => text::did_you_mean(&nearest),
        None => {
            let without_dots: PathBuf = path.components().collect();
            format!("flow looked at {}", without_dots.display())
        }
    }
}

/// The name of another file in the same folder, of which this one's is most likely a misspelling.
pub fn similar_file_name(path: &Path) -> Option<String> {
    let siblings = file_names_in(path.parent()?);
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    let nearest = text::closest(&wanted, siblings.iter().map(String::as_str))?;
    (nearest != wanted).then(|| nearest.to_owned())
}

fn file_names_in(dir: &Path) -> Vec<String> {
    let Ok(entries) = dir.read_dir() else {
        return Vec::new();
    };
    entries
        .flatten()
        .take(MAX_SUGGESTION_CANDIDATES)
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}
