//! Fetches a repository's files into the state folder's cache, which has a folder for each commit.

use std::fs;

use crate::base::error::{Category, Error, OnPath, Result};
use crate::base::text;
use crate::git::{self, Fetched};
use crate::loading::address::Remote;
use crate::machine::Home;

const HOW_TO_MOVE_A_PIN: &str = "`flow lock --update` moves the pin";

/// Fetches the pinned commit, or without one the commit that the remote's ref names, and returns
/// its id.
///
/// The files appear in the cache whole or not at all.
pub(super) async fn fetch(home: &Home, remote: &Remote, pinned: Option<&str>) -> Result<String> {
    let cache = home.fetched("");
    fs::create_dir_all(&cache).on("write in", &cache)?;
    let scratch = tempfile::tempdir_in(&cache).on("write in", &cache)?;
    let repo_dir = scratch.path().join("repo");
    let files_dir = scratch.path().join("files");
    fs::create_dir(&repo_dir).on("write in", &cache)?;
    fs::create_dir(&files_dir).on("write in", &cache)?;

    let url = &remote.url;
    let reference = pinned.unwrap_or(&remote.reference);
    let fetched = git::fetch(url, reference, &repo_dir, &files_dir).await;
    let commit = match fetched.map_err(|error| cannot_fetch(url, error))? {
        Fetched::At(commit) => commit,
        Fetched::NoSuchRef(known_refs) => return Err(no_such_ref(remote, reference, &known_refs)),
    };
    // A branch can have a commit's id for its name, and yet point to another commit.
    if pinned.is_some_and(|pinned| pinned != commit.as_str()) {
        let message = format!("{url} gave the commit {commit} in place of {reference}");
        return Err(Error::usage(message).help(HOW_TO_MOVE_A_PIN));
    }

    let destination = home.fetched(commit.as_str());
    let moved = fs::rename(&files_dir, &destination);
    // The move fails if the cache already has this commit, which is just as good.
    if moved.is_err() && !destination.is_dir() {
        moved.on("write", &destination)?;
    }
    Ok(commit.to_string())
}

fn cannot_fetch(url: &str, cause: Error) -> Error {
    Error::caused_by(format!("cannot fetch {url}"), cause)
        .in_category(Category::Usage)
        .help("check the address, and that `git ls-remote` reaches it without asking for anything")
}

/// The error for a repository that lacks `wanted`, which is the remote's ref or the commit it is
/// pinned to.
fn no_such_ref(remote: &Remote, wanted: &str, known_refs: &[String]) -> Error {
    let Remote { url, reference, .. } = remote;
    if wanted == reference {
        let message = format!("{url} has no tag, branch or commit `{wanted}`");
        let suggestion = text::suggest(wanted, known_refs.iter().map(String::as_str));
        Error::usage(message).help(suggestion)
    } else {
        let message = format!(
            "{url} no longer has the commit {wanted}, which flow.lock pins `{reference}` to"
        );
        Error::usage(message).help(HOW_TO_MOVE_A_PIN)
    }
}
