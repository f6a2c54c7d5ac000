//! Where a workflow is in a git repository: `<git url>//<path>@<ref>`, or `github:<owner>/<repo>/<path>@<ref>`.

use std::fmt;
use std::path::{Path, PathBuf};

use super::paths::{below, tidy};

pub const FORMS: &str =
    "write it as <git url>//<path>@<ref>, or github:<owner>/<repo>/<path>@<ref>";

/// A repository at a tag, a branch or a commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remote {
    pub url: String,
    pub reference: String,
    /// It was written as a relative path, which `url` has resolved.
    pub is_relative: bool,
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.url, self.reference)
    }
}

#[derive(Debug)]
pub struct Address {
    pub remote: Remote,
    pub path: PathBuf,
}

pub fn is_address(written: &str) -> bool {
    let is_ssh = written
        .split_once(':')
        .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    let has_both_marks = written
        .split_once("//")
        .is_some_and(|(_, rest)| rest.contains('@'));
    written.starts_with("github:")
        || written.contains("://")
        || written.contains(".git//")
        || is_ssh
        || has_both_marks
}

impl Address {
    /// A repository that is named by a relative path is looked for from `dir`.
    pub fn parse(written: &str, dir: &Path) -> Result<Self, String> {
        let (url, rest) = match written.strip_prefix("github:") {
            Some(rest) => match rest.splitn(3, '/').collect::<Vec<_>>()[..] {
                [owner, repo, rest] => (
                    format!(
                        "https://github.com/{owner}/{}.git",
                        repo.trim_end_matches(".git")
                    ),
                    rest,
                ),
                _ => return Err("it names no file in the repository".to_owned()),
            },
            None => {
                let host = written.find("://").map_or(0, |scheme| scheme + 3);
                let end = written[host..]
                    .find("//")
                    .ok_or("it has no `//` between the repository and the file")?;
                (written[..host + end].to_owned(), &written[host + end + 2..])
            }
        };
        let (path, reference) = rest
            .rsplit_once('@')
            .ok_or("it has no `@` with a tag, a branch or a commit")?;
        let spoils_ref = |character: char| {
            character.is_whitespace() || character.is_control() || "~^:?*[\\".contains(character)
        };
        if reference.is_empty()
            || reference.starts_with(['-', '+'])
            || reference.contains(spoils_ref)
        {
            return Err(format!(
                "`{reference}` is not the name of a tag, a branch or a commit"
            ));
        }
        if url.is_empty()
            || url.starts_with('-')
            || url.contains(char::is_control)
            || url
                .split('/')
                .next()
                .is_some_and(|start| start.contains("::"))
        {
            return Err(format!("`{url}` is not the address of a repository"));
        }
        if reqwest::Url::parse(&url).is_ok_and(|url| url.password().is_some()) {
            return Err(
                "a password in it would be stored; leave that to git's credential helper"
                    .to_owned(),
            );
        }
        let path =
            below(&tidy(Path::new(path))).ok_or("its path is not a file inside the repository")?;
        let is_relative = !url.starts_with('/')
            && !url
                .split('/')
                .next()
                .is_some_and(|start| start.contains(':'));
        let url = if is_relative {
            tidy(&dir.join(&url)).to_string_lossy().into_owned()
        } else {
            url
        };
        Ok(Self {
            remote: Remote {
                url,
                reference: reference.to_owned(),
                is_relative,
            },
            path,
        })
    }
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
            assert_eq!(
                (
                    &*address.remote.url,
                    &*address.path,
                    &*address.remote.reference
                ),
                (url, path.as_ref(), reference)
            );
        }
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
