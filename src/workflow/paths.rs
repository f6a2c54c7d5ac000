//! Finds, confines and names files.

use std::path::{Component, Path, PathBuf};

use super::address::Address;
use crate::error::Error;

pub const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "jsonc"];

/// Without `.`, if it is a relative path that has no `..` and names something.
pub fn below(written: &Path) -> Option<PathBuf> {
    let path: PathBuf = written
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let is_plain = path
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    (is_plain && path.file_name().is_some()).then_some(path)
}

/// As [`below`], and outside git's own folder.
pub fn in_checkout(written: &str) -> Option<PathBuf> {
    below(written.as_ref()).filter(|path| path.iter().all(|name| name != ".git"))
}

/// Without `.` and, where it can be, without `..`. It follows no link.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match (part, tidied.file_name()) {
            (Component::ParentDir, Some(_)) => _ = tidied.pop(),
            _ => tidied.push(part),
        }
    }
    tidied
}

/// Both as it is written and with its links followed. A link that leads nowhere might come to lead outside.
pub(super) fn is_inside(path: &Path, root: &Path) -> bool {
    let nearest = path
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok())
        .filter(|_| root.exists());
    let is_really = |path: &Path| {
        path.canonicalize()
            .is_ok_and(|real| root.canonicalize().is_ok_and(|root| real.starts_with(root)))
    };
    tidy(path).starts_with(root) && nearest.is_none_or(is_really)
}

pub fn with_extension(stem: &Path) -> Option<PathBuf> {
    EXTENSIONS
        .iter()
        .map(|extension| stem.with_added_extension(extension))
        .find(|path| path.is_file())
}

/// A path as seen from the current folder, where it lies below that.
pub fn short_name(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here)
        .unwrap_or(path)
        .display()
        .to_string()
}

/// A hint for a file that could not be read.
pub fn suggest_file(path: &Path) -> String {
    let siblings = path
        .parent()
        .and_then(|dir| dir.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let names: Vec<String> = siblings
        .take(10_000)
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    match crate::text::closest(&wanted, names.iter().map(String::as_str))
        .filter(|near| **near != wanted)
    {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!(
            "flow looked at {}",
            path.components().collect::<PathBuf>().display()
        ),
    }
}

/// The file that an address names, among its repository's files. It may leave out the extension, or `/flow.yaml`.
pub fn workflow_in(root: &Path, address: &Address) -> Result<PathBuf, Error> {
    let (written, name) = (root.join(&address.path), address.path.display());
    let path = Some(written.clone())
        .filter(|path| path.is_file())
        .or_else(|| with_extension(&written))
        .or_else(|| with_extension(&written.join("flow")));
    match path {
        _ if !is_inside(path.as_ref().unwrap_or(&written), root) => Err(Error::usage(format!(
            "`{name}` in {} leads outside its repository",
            address.remote
        ))
        .help("name a file that is in it")),
        Some(path) => Ok(path),
        None => Err(
            Error::usage(format!("{} has no file `{name}`", address.remote))
                .help(suggest_file(&written)),
        ),
    }
}
