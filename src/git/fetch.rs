//! Fetches one commit of a repository that holds workflows, with the user's own credentials.

use std::path::Path;
use std::time::Duration;

use super::command::{Git, Output};
use crate::base::error::{Error, Result};
use crate::model::CommitId;

const TIMEOUT: Duration = Duration::from_secs(300);
/// Words with which git reports that the server was reached, and would not give what was asked for.
const REFUSAL_MESSAGES: [&str; 4] = ["find remote ref", "not our ref", "unadvertised", "shallow"];

/// How a fetch ended, if the repository could be reached.
pub enum Fetched {
    /// The files of this commit have been written.
    At(CommitId),
    /// The repository has no such ref. These are the tags and branches that it does have.
    NoSuchRef(Vec<String>),
}

/// Writes the files of `reference` into `files`. `scratch` is an empty folder for git's own use.
pub async fn fetch(url: &str, reference: &str, scratch: &Path, files: &Path) -> Result<Fetched> {
    let clone = ScratchClone { url, dir: scratch };
    clone.init().await?;
    let revision = clone.fetch(reference).await?;
    let Some(commit) = clone.resolve(revision).await? else {
        return Ok(Fetched::NoSuchRef(clone.remote_ref_names().await?));
    };
    clone.check_out(&commit, files).await?;
    Ok(Fetched::At(commit))
}

/// A bare repository in `dir` that fetches from `url`.
struct ScratchClone<'a> {
    url: &'a str,
    dir: &'a Path,
}

impl ScratchClone<'_> {
    async fn init(&self) -> Result<()> {
        let init = Git::at(self.dir).args(["init", "--quiet", "--bare", "--template="]);
        init.run().await?;
        Ok(())
    }

    fn git(&self) -> Git {
        Git::at(self.dir).env("GIT_DIR", self.dir)
    }

    /// Runs `git <command> -- <url> <refs>`, and returns its output whatever its exit code.
    async fn ask_remote(&self, command: &[&str], refs: &[&str]) -> Result<Output> {
        let mut git = Git::without_terminal(self.dir)
            .env("GIT_DIR", self.dir)
            .without_hooks()
            .args(command.iter().copied())
            .args(["--", self.url])
            .args(refs.iter().copied());
        tokio::time::timeout(TIMEOUT, git.output())
            .await
            .map_err(|_| Error::new("it did not answer in 5 minutes"))?
    }

    /// Fetches `reference` if the server has it, and returns the revision to look for it under.
    async fn fetch<'r>(&self, reference: &'r str) -> Result<&'r str> {
        let shallow_fetch = ["fetch", "--quiet", "--no-tags", "--depth=1"];
        let shallow = self.ask_remote(&shallow_fetch, &[reference]).await?;
        if shallow.succeeded() {
            return Ok("FETCH_HEAD");
        }
        let was_refused = REFUSAL_MESSAGES
            .iter()
            .any(|words| shallow.stderr.contains(words));
        if !was_refused {
            let first_lines: Vec<&str> = shallow.stderr.lines().take(2).collect();
            return Err(shallow.error(first_lines.join(" ").trim_start_matches("fatal: ")));
        }
        // Not every server hands out a commit by its id or without its history, and none does by a
        // short id.
        if looks_like_commit_id(reference) || shallow.stderr.contains("shallow") {
            let all_refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
            self.ask_remote(&["fetch", "--quiet"], &all_refs).await?;
        }
        Ok(reference)
    }

    async fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        let id = self
            .git()
            .args(["rev-parse", "--verify", "--quiet", "--end-of-options"])
            .arg(format!("{revision}^{{commit}}"))
            .text_if_successful()
            .await?;
        Ok(id.map(CommitId::new))
    }

    /// The short names of the server's branches and tags.
    async fn remote_ref_names(&self) -> Result<Vec<String>> {
        let list = ["ls-remote", "--refs", "--heads", "--tags"];
        let listing = self.ask_remote(&list, &[]).await?.text();
        // Each line is an id, a tab, and `refs/heads/<name>` or `refs/tags/<name>`.
        let names = listing
            .lines()
            .filter_map(|line| line.splitn(3, '/').nth(2));
        Ok(names.map(str::to_owned).collect())
    }

    async fn check_out(&self, commit: &CommitId, files: &Path) -> Result<()> {
        self.git()
            .env("GIT_WORK_TREE", files)
            .env("GIT_LFS_SKIP_SMUDGE", "1")
            .setting("core.autocrlf=false")
            .setting("core.bare=false")
            .args(["read-tree", "--reset", "-u", commit.as_str()])
            .run()
            .await?;
        Ok(())
    }
}

fn looks_like_commit_id(reference: &str) -> bool {
    reference.len() >= 7 && reference.bytes().all(|byte| byte.is_ascii_hexdigit())
}
