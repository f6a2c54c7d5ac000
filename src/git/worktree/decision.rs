//! Decides what becomes of the files that a call left.
//!
//! Mostly they are committed as they are. But an agent may have moved HEAD to a commit that lacks
//! the work it started from, and committing its files would then undo that work. Its own edits are
//! then reapplied to the starting commit or, where that cannot be done safely, refused.

use std::fs;

use indexmap::IndexSet;

use super::Worktree;
use super::capture::{Author, CaptureRequest};
use super::inspection::Inspection;
use super::reflog::{Departure, MoveKind, Reflog, Visit};
use super::staging::Staged;
use crate::base::error::Result;
use crate::base::text;
use crate::git::Repo;
use crate::git::raw_diff::Change;
use crate::model::{CommitId, Range, TreeId, Treeish};

/// What becomes of the files on disk.
pub(super) enum Decision {
    /// They are committed as they are, with this parent.
    CommitOn(CommitId),
    /// They were edited from another commit than the start. This tree is the start with the same
    /// edits, and is committed in their place.
    CommitReapplied(TreeId),
    /// They are not taken, for this reason.
    Refuse(String),
}

/// A call that has ended, with all that has been found out about what it left in its worktree.
pub(super) struct FinishedCall<'a> {
    pub worktree: &'a Worktree<'a>,
    pub request: &'a CaptureRequest<'a>,
    pub inspection: &'a Inspection,
    pub staged: &'a Staged,
    /// The files on disk, as they were staged.
    pub files: &'a TreeId,
}

impl FinishedCall<'_> {
    fn repo(&self) -> &Repo {
        self.worktree.repo
    }

    /// `conflicted` names the files that have new conflict markers.
    pub async fn decide(&self, conflicted: &[String]) -> Result<Decision> {
        let start = self.request.start;
        let Author::Agent { own_work_since } = self.request.author else {
            return Ok(Decision::CommitOn(self.parent_for_commit().await?));
        };
        if let Some(why) = self.why_files_are_unacceptable(conflicted) {
            return Ok(Decision::Refuse(why));
        }
        let Some(reflog) = &self.inspection.reflog else {
            return Ok(Decision::CommitOn(start.clone()));
        };
        let Some(head) = &self.inspection.status.head else {
            return Ok(Decision::CommitOn(start.clone()));
        };
        let departures = self.worktree.departures(start, reflog).await?;
        let decision = if self.repo().contains(head, start).await? {
            Decision::CommitOn(self.parent_for_commit().await?)
        } else {
            self.decide_while_away(head, reflog, &departures, own_work_since)
                .await?
        };
        let result = match &decision {
            Decision::CommitOn(_) => self.files,
            Decision::CommitReapplied(tree) => {
                if self.has_unacceptable_files(tree, reflog).await? {
                    let why = "it switched away from commits that hold conflict markers, \
                               a link or a copied file";
                    return Ok(Decision::Refuse(why.to_owned()));
                }
                tree
            }
            Decision::Refuse(_) => return Ok(decision),
        };
        let undone = self
            .undone_files(&departures, own_work_since, result)
            .await?;
        if !undone.is_empty() {
            return Ok(Decision::Refuse(format!(
                "it moved HEAD to an older commit and kept that commit's files, \
                 which undoes earlier work in {}",
                text::list(undone, 10)
            )));
        }
        if self.has_left_all_its_work_behind(reflog, result).await? {
            let why = "it committed its work, and then switched away from all of it";
            return Ok(Decision::Refuse(why.to_owned()));
        }
        Ok(decision)
    }

    /// The parent for a commit of the files on disk. It is HEAD, which keeps the call's own
    /// commits, if HEAD contains the start and those commits hold no file that must be left out.
    /// Otherwise it is the start.
    async fn parent_for_commit(&self) -> Result<CommitId> {
        let start = self.request.start;
        if let Some(head) = &self.inspection.status.head
            && head != start
            && self.repo().contains(head, start).await?
        {
            let forbidden = self.request.copied_files | &self.staged.left_out;
            if !self
                .worktree
                .any_commit_touches(start, head, &forbidden)
                .await?
            {
                return Ok(head.clone());
            }
        }
        Ok(start.clone())
    }

    /// Why the files that an agent left are no finished piece of work, if they are not.
    fn why_files_are_unacceptable(&self, conflicted: &[String]) -> Option<String> {
        if let Some(operation) = self.inspection.unfinished_operation {
            return Some(format!("it left {operation} unfinished"));
        }
        let unresolved = [conflicted, &self.inspection.status.unmarked_conflicts].concat();
        if !unresolved.is_empty() {
            let files = text::list(unresolved, 10);
            return Some(format!("it left a conflict unresolved in {files}"));
        }
        let links = self.links_into_worktrees();
        if !links.is_empty() {
            return Some(format!(
                "it made a link to a full path inside its temporary worktree, \
                 where a relative one is needed: {}",
                text::list(links, 10)
            ));
        }
        None
    }

    /// The staged links that lead to an absolute path inside one of flow's worktrees.
    fn links_into_worktrees(&self) -> Vec<String> {
        let leads_into_worktrees = |path: &String| {
            let target = fs::read_link(self.worktree.path.join(path));
            target.is_ok_and(|target| target.starts_with(self.worktree.parent_folder()))
        };
        let changes = self.staged.changes.iter();
        changes
            .filter(|change| change.is_now_link())
            .map(Change::path_text)
            .filter(leads_into_worktrees)
            .collect()
    }

    /// Decides for an agent that left HEAD on a commit which does not contain the start.
    async fn decide_while_away(
        &self,
        head: &CommitId,
        reflog: &Reflog,
        departures: &[Departure],
        own_work_since: &CommitId,
    ) -> Result<Decision> {
        let start = self.request.start;
        let departure = match departures.last() {
            Some(last) if last.returned_by.is_none() => last,
            // With no reflog there is no telling how HEAD got there, so it is taken for a checkout.
            _ => &Departure {
                left_from: start.clone(),
                visits: vec![Visit {
                    by: MoveKind::Checkout,
                    commit: head.clone(),
                }],
                returned_by: None,
            },
        };
        let fork = self.worktree.fork_point(head, reflog).await?;
        let is_based_on_start = self
            .are_files_based_on_start(head, departure, fork.as_ref(), own_work_since)
            .await?;
        if is_based_on_start {
            Ok(Decision::CommitOn(start.clone()))
        } else {
            self.reapply_edits(departure, fork).await
        }
    }

    /// Whether the files on disk are still those of the start, with the agent's edits, although
    /// HEAD is away. `fork` is the commit on which HEAD's own commits are built.
    async fn are_files_based_on_start(
        &self,
        head: &CommitId,
        departure: &Departure,
        fork: Option<&CommitId>,
        own_work_since: &CommitId,
    ) -> Result<bool> {
        if departure.went_by(MoveKind::Checkout) {
            return Ok(false);
        }
        // The agent only amended, or it rewrote nothing but its own rounds.
        if departure.visits.is_empty() || self.repo().contains(head, own_work_since).await? {
            return Ok(true);
        }
        let Some(fork) = fork else {
            return Ok(false);
        };
        if !departure.went_only_by(MoveKind::Reset) {
            return Ok(false);
        }
        // A reset that left some file of the earlier work in place was a soft or a mixed one.
        let start = self.request.start;
        let earlier_work = self.changed_files(fork, start).await?;
        let changed_by_call = self.changed_files(start, self.files).await?;
        Ok(!earlier_work.is_subset(&changed_by_call))
    }

    /// Takes the change that the agent made while HEAD was away, from `fork` to the files on disk,
    /// and applies it to the commit that HEAD left.
    async fn reapply_edits(
        &self,
        departure: &Departure,
        fork: Option<CommitId>,
    ) -> Result<Decision> {
        // A checkout leaves the call's earlier commits behind, so the change goes on top of them. A
        // reset drops them and a rebase takes them along, so there it goes on top of the start.
        let onto = if departure.began_by(MoveKind::Checkout) {
            &departure.left_from
        } else {
            self.request.start
        };
        let base = match fork {
            Some(fork) if departure.went_only_by(MoveKind::Rebase) => {
                Some(self.start_rebased_onto(&fork).await?)
            }
            fork => fork,
        };
        // Two commits with `base` as their only parent make git merge from there, whatever the real
        // history is.
        let repo = self.repo();
        let parents = Vec::from_iter(&base);
        let ours = repo
            .commit(&onto.tree(), &parents, "Where the agent left from")
            .await?;
        let theirs = repo
            .commit(self.files, &parents, "The files on disk")
            .await?;
        let merge = repo.merge_trees(&ours, &theirs).await?;
        Ok(match merge.conflict {
            None => Decision::CommitReapplied(merge.tree),
            Some(conflict) => Decision::Refuse(format!(
                "it moved HEAD to another commit, and its change there conflicts with \
                 the work that it started from, in {}",
                text::list(conflict.files, 10)
            )),
        })
    }

    /// What the start became in a rebase onto `upstream`, or `upstream` itself if the two conflict.
    async fn start_rebased_onto(&self, upstream: &CommitId) -> Result<CommitId> {
        let merge = self
            .repo()
            .merge_trees(self.request.start, upstream)
            .await?;
        if merge.conflict.is_some() {
            return Ok(upstream.clone());
        }
        let message = "The starting commit, rebased";
        self.repo().commit(&merge.tree, &[], message).await
    }

    /// Whether a reapplied tree has a copied file, a link that is not on disk, or new conflict
    /// markers. It may hold commits whose files are no longer on disk, and so were never examined.
    async fn has_unacceptable_files(&self, reapplied: &TreeId, reflog: &Reflog) -> Result<bool> {
        let start = self.request.start;
        for change in self.worktree.changes_between(start, reapplied).await? {
            let is_same_path = |staged: &Change| staged.path == change.path;
            let is_copied = self.request.copied_files.contains(&change.path_text());
            let is_unexamined_link =
                change.is_now_link() && !self.staged.changes.iter().any(is_same_path);
            if is_copied || is_unexamined_link {
                return Ok(true);
            }
        }
        let conflicted = self
            .worktree
            .files_with_new_markers(start, reapplied, reflog)
            .await?;
        Ok(!conflicted.is_empty())
    }

    /// The files of the work up to `own_work_since` that `result` has as they were in some older
    /// commit which HEAD visited.
    ///
    /// A soft or mixed reset brings HEAD back from such a commit, and leaves its files on disk.
    async fn undone_files(
        &self,
        departures: &[Departure],
        own_work_since: &CommitId,
        result: &TreeId,
    ) -> Result<IndexSet<String>> {
        let mut undone = IndexSet::new();
        for departure in departures {
            // A checkout, and a rebase that is given up, put the files back.
            if let Some(MoveKind::Checkout | MoveKind::Rebase) = departure.returned_by {
                continue;
            }
            let changed_since_leaving = self.changed_files(&departure.left_from, result).await?;
            for visit in &departure.visits {
                let visited = &visit.commit;
                let Some(common) = self.repo().merge_base(visited, own_work_since).await? else {
                    continue;
                };
                let earlier_work = self.changed_files(&common, own_work_since).await?;
                let changed_since_visit = self.changed_files(visited, result).await?;
                for file in earlier_work {
                    if changed_since_leaving.contains(&file) && !changed_since_visit.contains(&file)
                    {
                        undone.insert(file);
                    }
                }
            }
        }
        Ok(undone)
    }

    /// Whether the agent committed changes and then checked out something else, so that `result`
    /// changes nothing at all.
    async fn has_left_all_its_work_behind(&self, reflog: &Reflog, result: &TreeId) -> Result<bool> {
        let start = self.request.start;
        let Some(latest_commit) = reflog.commits_made().next() else {
            return Ok(false);
        };
        Ok(reflog.ends_with_a_checkout()
            && self.changed_files(start, result).await?.is_empty()
            && !self.changed_files(start, latest_commit).await?.is_empty())
    }

    /// The paths of the files that differ between two commits or trees.
    pub async fn changed_files(
        &self,
        from: &impl Treeish,
        to: &impl Treeish,
    ) -> Result<IndexSet<String>> {
        let paths = self.repo().changed(&Range::between(from, to)).await?;
        Ok(paths.into_iter().collect())
    }
}
