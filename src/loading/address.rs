//! The address of a workflow in a git repository, which is written as `<git url>//<path>@<ref>` or
//! as `github:<owner>/<repo>/<path>@<ref>`.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::base::error::Error;
use crate::base::paths::{below, is_inside, suggest_file, tidy};

/// The hint for an address that cannot be parsed.
pub const FORMS: &str =
    "write it as <git url>//<path>@<ref>, or github:<owner>/<repo>/<path>@<ref>";

/// The extensions that a workflow's file may have, in the order in which they are tried.
pub const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "jsonc"];

/// A repository at a tag, a branch or a commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remote {
    pub url: String,
    /// The tag, the branch or the commit.
    pub reference: String,
    /// Whether the repository was written as a relative path. `url` is then the resolved path.
    pub is_relative: bool,
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.url, self.reference)
    }
}

/// A workflow's file in a repository.
#[derive(Debug)]
pub struct Address {
    pub remote: Remote,
    /// The path of the file, from the root of the repository.
    pub path: PathBuf,
}

/// Whether a text is meant as an address, valid or not, and not as the path of a local file.
pub fn is_address(written: &str) -> bool {
    let is_ssh = written
        .split_once(':')
        .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    let has_path_and_ref = written
        .split_once("//")
        .is_some_and(|(_, rest)| rest.contains('@'));
    written.starts_with("github:")
        || written.contains("://")
        || written.contains(".git//")
        || is_ssh
        || has_path_and_ref
}

impl Address {
    /// Parses an address. A repository that is named by a relative path is resolved against `dir`.
    pub fn parse(written: &str, dir: &Path) -> Result<Self, String> {
        let (mut url, path_and_ref) = split_off_url(written)?;
        let (path, reference) = path_and_ref
            .rsplit_once('@')
            .ok_or("it has no `@` with a tag, a branch or a commit")?;
        check_reference(reference)?;
        check_url(&url)?;
        let path =
            below(&tidy(Path::new(path))).ok_or("its path is not a file inside the repository")?;
        let is_relative = !url.starts_with('/') && !before_first_slash(&url).contains(':');
        if is_relative {
            url = tidy(&dir.join(&url)).to_string_lossy().into_owned();
        }
        let remote = Remote {
            url,
            reference: reference.to_owned(),
            is_relative,
        };
        Ok(Self { remote, path })
    }
}

/// Splits an address into the URL of its repository, and the `<path>@<ref>` after that.
fn split_off_url(written: &str) -> Result<(String, &str), String> {
    if let Some(on_github) = written.strip_prefix("github:") {
        let parts: Vec<&str> = on_github.splitn(3, '/').collect();
        let [owner, repo, path_and_ref] = parts[..] else {
            return Err("it names no file in the repository".to_owned());
        };
        let repo = repo.trim_end_matches(".git");
        let url = format!("https://github.com/{owner}/{repo}.git");
        return Ok((url, path_and_ref));
    }
    let scheme_len = written.find("://").map_or(0, |colon| colon + "://".len());
    let (scheme, rest) = written.split_at(scheme_len);
    let (repository, path_and_ref) = rest
        .split_once("//")
        .ok_or("it has no `//` between the repository and the file")?;
    Ok((format!("{scheme}{repository}"), path_and_ref))
}

/// Refuses a ref that git would read as something more, such as an option or a refspec.
fn check_reference(reference: &str) -> Result<(), String> {
    let is_forbidden = |character: char| {
        character.is_whitespace() || character.is_control() || "~^:?*[\\".contains(character)
    };
    if reference.is_empty() || reference.starts_with(['-', '+']) || reference.contains(is_forbidden)
    {
        return Err(format!(
            "`{reference}` is not the name of a tag, a branch or a commit"
        ));
    }
    Ok(())
}

/// Refuses a URL that git would read as an option or a remote helper, or that holds a password.
fn check_url(url: &str) -> Result<(), String> {
    let names_remote_helper = before_first_slash(url).contains("::");
    if url.is_empty()
        || url.starts_with('-')
        || url.contains(char::is_control)
        || names_remote_helper
    {
        return Err(format!("`{url}` is not the address of a repository"));
    }
    if reqwest::Url::parse(url).is_ok_and(|url| url.password().is_some()) {
        return Err(
            "a password in it would be stored; leave that to git's credential helper".to_owned(),
        );
    }
    Ok(())
}

fn before_first_slash(url: &str) -> &str {
    url.split('/').next().unwrap_or_default()
}

/// Finds the file that is `stem` with one of a workflow's [`EXTENSIONS`] added.
pub fn with_extension(stem: &Path) -> Option<PathBuf> {
    EXTENSIONS
        .iter()
        .map(|extension| stem.with_added_extension(extension))
        .find(|path| path.is_file())
}

/// Finds the file that an address names, in the folder that holds its repository's files.
///
/// The address may leave out the file's extension, or name a folder that holds a `flow.yaml`.
pub fn workflow_in(root: &Path, address: &Address) -> Result<PathBuf, Error> {
    let written = root.join(&address.path);
    let found = if written.is_file() {
        Some(written.clone())
    } else {
        with_extension(&written).or_else(|| with_extension(&written.join("flow")))
    };
    let name = address.path.display();
    let remote = &address.remote;
    if !is_inside(found.as_ref().unwrap_or(&written), root) {
        let message = format!("`{name}` in {remote} leads outside its repository");
        return Err(Error::usage(message).help("name a file that is in it"));
    }
    found.ok_or_else(|| {
        Error::usage(format!("{remote} has no file `{name}`")).help(suggest_file(&written))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_is_taken_apart() {
        for (written, url, path, reference) in [
            (
                "github:o/r/ci/a.yaml@v1",
                "https://github.com/o/r.git",
                "ci/a.yaml",
                "v1",
            ),
            (
                "https://me@host/o/r.git//a.yaml@release/2",
                "https://me@host/o/r.git",
                "a.yaml",
                "release/2",
            ),
            (
                "git@host:o/r.git//x/../a.yaml@main",
                "git@host:o/r.git",
                "a.yaml",
                "main",
            ),
            (
                "file:///srv/lib//a.yaml@v1",
                "file:///srv/lib",
                "a.yaml",
                "v1",
            ),
            ("../lib//a.yaml@v1", "/home/lib", "a.yaml", "v1"),
        ] {
            let address = Address::parse(written, Path::new("/home/project")).unwrap();
            assert!(is_address(written));
            assert_eq!(address.remote.url, url);
            assert_eq!(address.path, Path::new(path));
            assert_eq!(address.remote.reference, reference);
        }
    }

    #[test]
    fn an_incomplete_or_unsafe_address_is_refused() {
        for bad in [
            "https://h/r//a.yaml",
            "/r//../a.yaml@v1",
            "/r//a@--upload-pack=x",
            "-x//a@v1",
            "ext::sh//a@v1",
            "https://u:p@h/r//a@v1",
        ] {
            assert!(Address::parse(bad, Path::new("/")).is_err(), "{bad}");
        }
    }
}
