//! Makes a commit again, with other parents, another message or a signature.

use std::path::PathBuf;
use std::time::Duration;

use super::Repo;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::git::command::Git;
use crate::model::{CommitId, TreeId, Treeish};

/// A hardware key may wait for a touch, and nobody is there to give one.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(30);

/// The variables through which ssh-keygen or gpg could find a person to ask for a passphrase.
const WAYS_TO_ASK: [&str; 5] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "GPG_TTY",
    "SSH_ASKPASS",
    "WAYLAND_DISPLAY",
];

/// All of a commit but its committer and its signature.
pub struct CommitContents {
    pub tree: TreeId,
    pub parents: Vec<CommitId>,
    pub message: String,
    /// None for the user, now.
    pub author: Option<CommitAuthor>,
}

pub struct CommitAuthor {
    name: String,
    email: String,
    date: String,
}

impl Repo {
    pub async fn contents_of(&self, commit: &CommitId) -> Result<CommitContents> {
        let printed = self
            .git()
            .args(["log", "--max-count=1", "--encoding=UTF-8", "--date=raw"])
            .args([
                "--format=%P%x00%an%x00%ae%x00%ad%x00%B",
                commit.as_str(),
                "--",
            ])
            .text()
            .await?;
        let mut fields = printed.splitn(5, '\0').map(str::to_owned);
        let mut next = || fields.next().unwrap_or_default();
        let to_id = |id: &str| CommitId::new(id.to_owned());
        Ok(CommitContents {
            tree: commit.tree(),
            parents: next().split_whitespace().map(to_id).collect(),
            author: Some(CommitAuthor {
                name: next(),
                email: next(),
                date: next(),
            }),
            message: next(),
        })
    }

    /// Makes a commit that no ref points to. It is signed as the user's git would sign it, except
    /// that nothing can ask for a passphrase.
    pub async fn recommit(&self, contents: &CommitContents, is_signed: bool) -> Result<CommitId> {
        let mut git = Git::without_terminal(&self.root).without_hooks();
        for name in WAYS_TO_ASK {
            git = git.without_env(name);
        }
        if let Some(author) = &contents.author {
            git = git
                .env("GIT_AUTHOR_NAME", &author.name)
                .env("GIT_AUTHOR_EMAIL", &author.email)
                .env("GIT_AUTHOR_DATE", &author.date);
        }
        let signing = if is_signed {
            "--gpg-sign"
        } else {
            "--no-gpg-sign"
        };
        git = self.with_some_identity(git).await;
        git = git.args(["commit-tree", signing, contents.tree.revision()]);
        for parent in &contents.parents {
            git = git.args(["-p", parent.as_str()]);
        }
        let message = format!("{}\n", text::printable(contents.message.trim()));
        tokio::time::timeout(SIGNING_TIMEOUT, git.input(message).commit_id())
            .await
            .map_err(|_| Error::new("the signing program did not finish in 30 seconds"))?
    }

    /// Signs a commit that is thrown away, to see that signing needs no person.
    pub async fn try_signing(&self) -> Result<()> {
        let contents = CommitContents {
            tree: self.empty_tree().await?,
            parents: Vec::new(),
            message: "A trial of signing".to_owned(),
            author: None,
        };
        self.recommit(&contents, true).await.map(drop)
    }

    /// Whether the user's own `git commit` signs.
    pub async fn signs_by_default(&self) -> Result<bool> {
        let get = self.git().args(["config", "--type=bool", "commit.gpgSign"]);
        Ok(get.text_if_successful().await?.as_deref() == Some("true"))
    }

    /// The message, with the user's `Signed-off-by` among its trailers.
    pub async fn with_signoff(&self, message: &str) -> Result<String> {
        let committer = self.git().args(["var", "GIT_COMMITTER_IDENT"]);
        let committer = committer.text().await?;
        // git prints the time after the address.
        let name_and_address = committer.split_inclusive('>').next().unwrap_or_default();
        self.git()
            .args(["interpret-trailers", "--no-divider"])
            .args(["--if-exists=addIfDifferent", "--if-missing=add"])
            .arg(format!("--trailer=Signed-off-by: {name_and_address}"))
            .input(format!("{}\n", message.trim_end()))
            .text()
            .await
    }

    /// The file of a hook, if git would run it in the user's checkout.
    pub async fn hook(&self, name: &str) -> Result<Option<PathBuf>> {
        let file = Git::without_terminal(&self.root)
            .args(["rev-parse", "--path-format=absolute", "--git-path"])
            .arg(format!("hooks/{name}"))
            .text()
            .await?;
        Ok(which::which(file).ok())
    }
}
