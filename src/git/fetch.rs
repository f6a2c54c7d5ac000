//! Fetches one commit of a repository that holds workflows, with the user's own credentials.

use std::path::Path;
use std::time::Duration;

use super::CommitId;
use super::command::Git;
use crate::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(300);

pub enum Fetched {
    At(CommitId),
    /// The repository answered, and has these tags and branches.
    NoSuchRef(Vec<String>),
}

/// Writes the files of `reference` into `files`. `scratch` is an empty folder for git's own use.
pub async fn fetch(url: &str, reference: &str, scratch: &Path, files: &Path) -> Result<Fetched> {
    let is_hex = reference.len() >= 7 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
    Git::at(scratch)
        .args(["init", "--quiet", "--bare", "--template="])
        .run()
        .await?;
    let local = || Git::at(scratch).env("GIT_DIR", scratch);
    let reach = async |args: &[&str]| {
        let mut git = Git::reaching_out(scratch)
            .env("GIT_DIR", scratch)
            .setting("core.hooksPath=/dev/null")
            .args(args.iter().copied());
        tokio::time::timeout(PATIENCE, git.attempt())
            .await
            .map_err(|_| Error::new("it did not answer in 5 minutes"))?
    };
    let mut name = "FETCH_HEAD";
    let shallow = reach(&[
        "fetch",
        "--quiet",
        "--no-tags",
        "--depth=1",
        "--",
        url,
        reference,
    ])
    .await?;
    if shallow.code != Some(0) {
        let is_answer = ["find remote ref", "not our ref", "unadvertised", "shallow"]
            .iter()
            .any(|words| shallow.stderr.contains(words));
        if !is_answer {
            return Err(Error::new(
                shallow
                    .stderr
                    .lines()
                    .take(2)
                    .collect::<Vec<_>>()
                    .join(" ")
                    .trim_start_matches("fatal: "),
            ));
        }
        // Not every server hands out a commit by its id or without its history, and none by a short id.
        if is_hex || shallow.stderr.contains("shallow") {
            reach(&[
                "fetch",
                "--quiet",
                "--",
                url,
                "+refs/heads/*:refs/heads/*",
                "+refs/tags/*:refs/tags/*",
            ])
            .await?;
        }
        name = reference;
    }
    let commit = local()
        .args([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .attempt()
        .await?;
    if commit.code != Some(0) {
        let listing = reach(&["ls-remote", "--refs", "--heads", "--tags", "--", url])
            .await?
            .line();
        return Ok(Fetched::NoSuchRef(
            listing
                .lines()
                .filter_map(|line| Some(line.splitn(3, '/').nth(2)?.to_owned()))
                .collect(),
        ));
    }
    let commit = CommitId(commit.line());
    let checkout = local()
        .env("GIT_WORK_TREE", files)
        .env("GIT_LFS_SKIP_SMUDGE", "1")
        .setting("core.autocrlf=false")
        .setting("core.bare=false");
    checkout
        .args(["read-tree", "--reset", "-u", commit.as_str()])
        .run()
        .await?;
    Ok(Fetched::At(commit))
}
