//! Where HEAD has been during a call, and which commits the call made, as HEAD's reflog tells.

use std::collections::HashSet;
use std::path::Path;

use super::Worktree;
use crate::base::error::Result;
use crate::model::CommitId;

/// The message of the reflog entries that flow's own git writes. A call's entries are those after
/// the last of these.
pub(super) const OWN_REFLOG_MESSAGE: &str = "flow";
/// A ref of the worktree's own, for the HEAD of a repository that a call made in its place.
const REPLACED_HEAD: &str = "refs/worktree/replaced";

/// The moves of HEAD during one call, latest first.
pub(super) struct Reflog(Vec<Move>);

/// One entry of the reflog.
struct Move {
    to: CommitId,
    /// git's words, such as `commit (amend): Fix it` or `checkout: moving from a to b`.
    message: String,
}

/// The kind of command that moved HEAD.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MoveKind {
    /// `git commit`, which leaves the files on disk alone.
    Commit,
    /// `git checkout` or `git switch`, which replace the files on disk.
    Checkout,
    /// `git reset`, which may or may not replace the files on disk. The reflog does not say.
    Reset,
    Rebase,
    Other,
}

/// A stretch of the reflog in which HEAD was away: on commits that do not contain the call's
/// starting commit.
pub(super) struct Departure {
    /// The commit that HEAD was at just before, which does contain the starting commit.
    pub left_from: CommitId,
    /// The commits that HEAD went to by any command but `git commit`, in order.
    pub visits: Vec<Visit>,
    /// The command that brought HEAD back. None if it is still away.
    pub returned_by: Option<MoveKind>,
}

/// A commit that HEAD went to during a [`Departure`].
pub(super) struct Visit {
    pub by: MoveKind,
    pub commit: CommitId,
}

impl Departure {
    pub fn began_by(&self, kind: MoveKind) -> bool {
        self.visits.first().is_some_and(|visit| visit.by == kind)
    }

    pub fn went_by(&self, kind: MoveKind) -> bool {
        self.visits.iter().any(|visit| visit.by == kind)
    }

    pub fn went_only_by(&self, kind: MoveKind) -> bool {
        self.visits.iter().all(|visit| visit.by == kind)
    }
}

impl Move {
    /// Reads `<id> <message>`.
    fn parse(record: &str) -> Option<Self> {
        let (id, message) = record.split_once(' ')?;
        Some(Self {
            to: CommitId::new(id.to_owned()),
            message: message.to_owned(),
        })
    }

    /// The command that made the move, with its step if it has several, as in `rebase (pick)`.
    fn action(&self) -> &str {
        self.message.split(':').next().unwrap_or_default()
    }

    fn kind(&self) -> MoveKind {
        match self.action().split(' ').next() {
            Some("commit") => MoveKind::Commit,
            Some("checkout") => MoveKind::Checkout,
            Some("reset") => MoveKind::Reset,
            Some("rebase") => MoveKind::Rebase,
            // A pull has steps only when it rebases.
            Some("pull") if self.action().ends_with(')') => MoveKind::Rebase,
            _ => MoveKind::Other,
        }
    }

    /// Whether the command made the commit that it moved to, and did not just go to it.
    fn made_its_commit(&self) -> bool {
        let action = self.action();
        let is_jump = matches!(self.kind(), MoveKind::Checkout | MoveKind::Reset);
        let is_step_that_only_moves = ["(start)", "(finish)", "(abort)", "(reset)"]
            .iter()
            .any(|step| action.ends_with(step));
        let is_fast_forward = self.message[action.len()..].eq_ignore_ascii_case(": fast-forward");
        !(is_jump || is_step_that_only_moves || is_fast_forward)
    }
}

impl Reflog {
    /// The commits that the call made, latest first.
    pub fn commits_made(&self) -> impl Iterator<Item = &CommitId> {
        self.0
            .iter()
            .filter(|entry| entry.made_its_commit())
            .map(|entry| &entry.to)
    }

    pub fn ends_with_a_checkout(&self) -> bool {
        self.0
            .first()
            .is_some_and(|latest| latest.kind() == MoveKind::Checkout)
    }

    /// Whether git combined commits, which is when it writes conflict markers.
    pub fn has_combined_commits(&self) -> bool {
        let commands = ["merge", "rebase", "cherry-pick", "revert", "pull"];
        let combines = |entry: &Move| {
            commands
                .iter()
                .any(|command| entry.action().contains(command))
        };
        self.0.iter().any(combines)
    }
}

impl Worktree<'_> {
    /// The moves of HEAD since flow last moved it.
    pub(super) async fn reflog(&self) -> Result<Reflog> {
        let records = self
            .git()
            .args(["log", "--walk-reflogs", "--format=%H %gs", "-z"])
            .args(["HEAD", "--"])
            .records()
            .await?;
        let mut moves: Vec<Move> = records
            .iter()
            .filter_map(|record| Move::parse(record))
            .take_while(|entry| entry.message != OWN_REFLOG_MESSAGE)
            .collect();
        // `git worktree add` writes the oldest entry, with no message.
        moves.pop_if(|oldest| oldest.message.is_empty());
        if let Some(replaced_head) = self.resolve(REPLACED_HEAD).await? {
            moves.push(Move {
                to: replaced_head,
                message: "commit".to_owned(),
            });
        }
        Ok(Reflog(moves))
    }

    /// Each time that HEAD left `start` and the commits that contain it, in order.
    pub(super) async fn departures(
        &self,
        start: &CommitId,
        reflog: &Reflog,
    ) -> Result<Vec<Departure>> {
        let mut departures = Vec::new();
        let mut current: Option<Departure> = None;
        let mut left_from = start;
        for entry in reflog.0.iter().rev() {
            if self.repo.contains(&entry.to, start).await? {
                if let Some(mut ended) = current.take() {
                    ended.returned_by = Some(entry.kind());
                    departures.push(ended);
                }
                left_from = &entry.to;
                continue;
            }
            let departure = current.get_or_insert_with(|| Departure {
                left_from: left_from.clone(),
                visits: Vec::new(),
                returned_by: None,
            });
            if entry.kind() != MoveKind::Commit {
                departure.visits.push(Visit {
                    by: entry.kind(),
                    commit: entry.to.clone(),
                });
            }
        }
        if let Some(still_away) = current {
            departures.push(still_away);
        }
        Ok(departures)
    }

    /// The user's branches whose tips the call made.
    pub(super) async fn branches_moved(&self, reflog: &Reflog) -> Result<Vec<String>> {
        if reflog.commits_made().next().is_none() {
            return Ok(Vec::new());
        }
        let mut moved = Vec::new();
        for (name, tip) in self.repo.refs("refs/heads/").await? {
            if reflog.commits_made().any(|made| *made == tip) {
                moved.push(name.trim_start_matches("refs/heads/").to_owned());
            }
        }
        Ok(moved)
    }

    /// How many of the commits that `result` has and `start` lacks were not made by the call.
    pub(super) async fn count_brought_in(
        &self,
        start: &CommitId,
        result: &CommitId,
        reflog: &Reflog,
    ) -> Result<usize> {
        let range = format!("{start}..{result}");
        let added = self.git().args(["rev-list", &range, "--"]).text().await?;
        let was_made = |id: &str| reflog.commits_made().any(|made| made.as_str() == id);
        Ok(added.lines().filter(|id| !was_made(id)).count())
    }

    /// The newest commits in `start..result` that are other people's work.
    ///
    /// Plumbing makes commits that no reflog shows, so a commit counts only if a branch or a tag
    /// leads to it.
    pub(super) async fn others_work(
        &self,
        start: &CommitId,
        result: &CommitId,
        reflog: &Reflog,
    ) -> Result<Vec<CommitId>> {
        let range = format!("{start}..{result}");
        let list = || self.git().args(["rev-list", &range]);
        let unnamed = ["--not", "--branches", "--tags", "--remotes", "--"];
        let unnamed = list().args(unnamed).text().await?;
        let mut own: HashSet<&str> = unnamed.lines().collect();
        own.extend(reflog.commits_made().map(CommitId::as_str));

        let oldest_first = ["--parents", "--topo-order", "--reverse", "--"];
        let listed = list().args(oldest_first).text().await?;
        let mut tips = Vec::new();
        for line in listed.lines() {
            let mut ids = line.split(' ');
            let id = ids.next().unwrap_or_default();
            let parents: Vec<&str> = ids.collect();
            // A commit that is built on the call's own holds the call's work too.
            if own.contains(id) || parents.iter().any(|parent| own.contains(parent)) {
                own.insert(id);
            } else {
                tips.retain(|tip| !parents.contains(tip));
                tips.push(id);
            }
        }
        Ok(Vec::from_iter(
            tips.into_iter().map(|id| CommitId::new(id.to_owned())),
        ))
    }

    /// The newest ancestor of `head` that the call did not make, which is what the call's own
    /// change is built on. None if the call made them all.
    pub(super) async fn fork_point(
        &self,
        head: &CommitId,
        reflog: &Reflog,
    ) -> Result<Option<CommitId>> {
        let made: Vec<&str> = reflog.commits_made().map(CommitId::as_str).collect();
        let max_count = format!("--max-count={}", made.len() + 1);
        let ancestors = self
            .git()
            .args([
                "rev-list",
                "--first-parent",
                &max_count,
                head.as_str(),
                "--",
            ])
            .text()
            .await?;
        let fork = ancestors.lines().find(|id| !made.contains(id));
        Ok(fork.map(|id| CommitId::new(id.to_owned())))
    }

    pub(super) async fn clear_reflog(&self) -> Result<()> {
        let delete = self.git().args(["update-ref", "-d", REPLACED_HEAD]);
        delete.run().await?;
        let expire = self
            .git()
            .args(["reflog", "expire", "--expire=all", "HEAD"]);
        expire.run_allowing(&[0, 1, 255]).await?;
        Ok(())
    }

    /// Saves the commits of a call that removed `.git` and ran `git init`. They are only in the
    /// repository that it made, whose git folder is `git_folder`.
    pub(super) async fn fetch_from_replacing_repository(&self, git_folder: &Path) -> Result<()> {
        self.mark_touched()?;
        // The exit code is ignored, since the fetch fails if that repository has no commit.
        self.git()
            .setting("protocol.file.allow=always")
            .args(["fetch", "--quiet", "--no-tags"])
            .args(["--no-write-fetch-head", "--no-recurse-submodules"])
            .arg(git_folder)
            .arg(format!("+HEAD:{REPLACED_HEAD}"))
            .output()
            .await?;
        Ok(())
    }

    /// Moves a HEAD that has no commit to a new, empty one. Until then git cannot read its reflog.
    pub(super) async fn put_head_on_empty_commit(&self) -> Result<CommitId> {
        let tree = self.repo.empty_tree().await?;
        let commit = self
            .repo
            .commit(&tree, &[], "A branch with no commit")
            .await?;
        self.git()
            .args(["update-ref", "--no-deref", "-m", "checkout: orphan"])
            .args(["HEAD", commit.as_str()])
            .run()
            .await?;
        Ok(commit)
    }
}
