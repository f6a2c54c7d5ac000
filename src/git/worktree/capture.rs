//! Captures a call's work: turns what it left in its worktree into a commit, or refuses it.
//!
//! Either way, no commit that the call made is lost.

use std::collections::BTreeSet;
use std::fs;

use indexmap::IndexSet;

use super::decision::{Decision, FinishedCall};
use super::reflog::{OWN_REFLOG_MESSAGE, Reflog};
use super::{Worktree, remove_all};
use crate::base::blocking::write_durably;
use crate::base::error::{Error, OnPath, Result};
use crate::git::abandoned_ref;
use crate::model::{Capture, CaptureRecord, CommitId, TreeId};

/// A file in the git folder that holds the last capture after which the worktree was reset.
const CAPTURE_RECORD_FILE: &str = "flow-capture";

/// What a capture needs to know about the call whose work it commits.
pub struct CaptureRequest<'a> {
    /// The commit that the call started from.
    pub start: &'a CommitId,
    pub author: Author<'a>,
    /// The message of the commit.
    pub message: &'a str,
    /// The files that no commit may hold: those that `workspace.copy` brought in.
    pub copied_files: &'a BTreeSet<String>,
    /// The ref that is to point at the commit.
    pub keep_as: &'a str,
}

/// Who changed the files, which decides how far the changes are trusted.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    /// A person wrote the command, so whatever it leaves on disk is what was wanted.
    Command,
    /// An agent may rewrite its own work, which is what follows `own_work_since`, but may undo
    /// nothing older by accident.
    Agent { own_work_since: &'a CommitId },
}

impl Worktree<'_> {
    /// Commits what changed since the start, on top of the call's own commits where that is safe.
    ///
    /// Doing it again gives the same commit, so a crash just afterwards cannot make two.
    pub async fn capture(&self, request: &CaptureRequest<'_>) -> Result<Capture> {
        if !self.path.exists() {
            // The worktree was lost, which is not a change that deletes every file.
            self.reset(request.start).await?;
        }
        if let Some(capture) = self.recorded_capture(request.keep_as)? {
            self.reset(&capture.commit).await?;
            return Ok(capture);
        }
        self.retry_with_permissions(async || self.try_to_capture(request).await)
            .await
    }

    async fn try_to_capture(&self, request: &CaptureRequest<'_>) -> Result<Capture> {
        let start = request.start;
        let inspection = self.inspect(start).await?;
        let reflog = inspection.reflog.as_ref();
        if reflog.is_none() && !inspection.status.is_dirty() {
            self.mark_untouched();
            return Ok(Capture::unchanged(start.clone(), inspection.status.nested));
        }
        let staged = self
            .stage(&inspection.status, start, request.copied_files)
            .await?;
        if !staged.nested.is_empty() {
            self.mark_nested_work(&staged.nested)?;
        }
        let files = self.git().write_tree().await?;
        let mut capture = Capture::unchanged(start.clone(), staged.nested.clone());
        if let Some(reflog) = reflog {
            capture.conflicted = self.files_with_new_markers(start, &files, reflog).await?;
            capture.moved_branches = self.branches_moved(reflog).await?;
        }

        let call = FinishedCall {
            worktree: self,
            request,
            inspection: &inspection,
            staged: &staged,
            files: &files,
        };
        let decision = call.decide(&capture.conflicted).await?;
        self.carry_out(&decision, &call, &mut capture).await?;

        let refused_files = capture.refusal.is_some().then_some(&files);
        let tips = self
            .abandoned_tips(request, reflog, &capture.commit)
            .await?;
        capture.abandoned = self.commit_abandoned(start, &tips, refused_files).await?;

        let matches_disk = matches!(decision, Decision::CommitOn(_));
        self.update_refs(request.keep_as, &capture, matches_disk)
            .await?;
        // A worktree with nested work stays as it is, since a reset would delete that work.
        if !matches_disk && capture.nested.is_empty() {
            self.record_capture(request.keep_as, &capture).await?;
            self.reset(&capture.commit).await?;
        }
        if reflog.is_some() {
            self.remove_traces_of_other_gits().await?;
        }
        self.mark_untouched();
        Ok(capture)
    }

    /// Makes the commit that `decision` calls for, if one is needed, and notes it in `capture`.
    async fn carry_out(
        &self,
        decision: &Decision,
        call: &FinishedCall<'_>,
        capture: &mut Capture,
    ) -> Result<()> {
        let start = call.request.start;
        let message = call.request.message;
        match decision {
            Decision::CommitOn(parent) => {
                if let Author::Agent { .. } = call.request.author
                    && let Some(reflog) = &call.inspection.reflog
                {
                    capture.commits_brought_in =
                        self.count_brought_in(start, parent, reflog).await?;
                    if capture.commits_brought_in > 0 {
                        capture.merged_in = self.others_work(start, parent, reflog).await?;
                    }
                }
                let is_all_committed = if parent == start {
                    call.staged.changes.is_empty()
                } else {
                    self.staged_since(parent).await?.is_empty()
                };
                capture.commit = if is_all_committed {
                    parent.clone()
                } else {
                    self.repo.commit(call.files, &[parent], message).await?
                };
            }
            Decision::CommitReapplied(tree) => {
                if !call.changed_files(start, tree).await?.is_empty() {
                    capture.commit = self.repo.commit(tree, &[start], message).await?;
                }
            }
            Decision::Refuse(why) => {
                capture.refusal = Some(why.clone());
                capture.conflicted.clear();
            }
        }
        Ok(())
    }

    /// Whether any commit that `head` has and `start` lacks changes one of `paths`.
    pub(super) async fn any_commit_touches(
        &self,
        start: &CommitId,
        head: &CommitId,
        paths: &BTreeSet<String>,
    ) -> Result<bool> {
        if paths.is_empty() {
            return Ok(false);
        }
        let touched = self
            .git()
            .args(["log", "-m", "--root", "--format="])
            .args(["--name-only", "--no-renames", "-z"])
            .arg(format!("{start}..{head}"))
            .records()
            .await?;
        Ok(touched.iter().any(|path| paths.contains(path)))
    }

    /// The tip of each line of commits that the call made and `result` does not contain. A line
    /// that holds copied files is replaced by one commit without them.
    async fn abandoned_tips(
        &self,
        request: &CaptureRequest<'_>,
        reflog: Option<&Reflog>,
        result: &CommitId,
    ) -> Result<Vec<CommitId>> {
        let made: IndexSet<&str> = match reflog {
            Some(reflog) => reflog.commits_made().map(CommitId::as_str).collect(),
            None => IndexSet::new(),
        };
        if made.is_empty() {
            return Ok(Vec::new());
        }
        let independent = self
            .git()
            .args(["merge-base", "--independent", result.as_str()])
            .args(made)
            .text()
            .await?;
        let mut tips = Vec::new();
        for id in independent.lines().filter(|id| *id != result.as_str()) {
            let mut tip = CommitId::new(id.to_owned());
            if self
                .any_commit_touches(request.start, &tip, request.copied_files)
                .await?
            {
                let tree = self.tree_without(&tip, request.copied_files).await?;
                let message = "The sum of commits that held copied files";
                tip = self.repo.commit(&tree, &[request.start], message).await?;
            }
            tips.push(tip);
        }
        Ok(tips)
    }

    /// One commit that leads to all of `tips` and holds the files that were refused, so that one
    /// ref can keep them all. None if there is nothing to keep.
    async fn commit_abandoned(
        &self,
        start: &CommitId,
        tips: &[CommitId],
        refused_files: Option<&TreeId>,
    ) -> Result<Option<CommitId>> {
        let mut parents: Vec<&CommitId> = tips.iter().collect();
        if parents.is_empty() {
            parents.push(start);
        }
        let commit = match (refused_files, tips) {
            (None, []) => return Ok(None),
            (None, [only]) => only.clone(),
            (None, [first, ..]) => {
                let message = "Commits that a call left behind";
                self.repo.commit(&first.tree(), &parents, message).await?
            }
            (Some(tree), _) => {
                let message = "The files that a call left, after its commits";
                self.repo.commit(tree, &parents, message).await?
            }
        };
        Ok(Some(commit))
    }

    /// Points the call's refs at the capture's commits, and HEAD too if `moves_head`.
    async fn update_refs(
        &self,
        result_ref: &str,
        capture: &Capture,
        moves_head: bool,
    ) -> Result<()> {
        let mut refs = vec![(result_ref.to_owned(), &capture.commit)];
        if let Some(abandoned) = &capture.abandoned {
            refs.push((abandoned_ref(result_ref), abandoned));
        }
        let mut script = String::new();
        for (name, commit) in refs {
            // Only this worktree writes these refs, so a lock on one is left over from a process
            // that was ended.
            remove_all(&self.repo.common_dir.join(format!("{name}.lock")))?;
            script += &format!("update {name} {commit}\n");
        }
        if moves_head {
            script += &format!("update HEAD {}\n", capture.commit);
        }
        self.git()
            .args(["update-ref", "--no-deref"])
            .args(["-m", OWN_REFLOG_MESSAGE, "--stdin"])
            .input(script)
            .run()
            .await?;
        Ok(())
    }

    /// Writes the capture down before the worktree is reset. Should flow die before it journals the
    /// outcome, nothing else would show that the work was refused.
    async fn record_capture(&self, result_ref: &str, capture: &Capture) -> Result<()> {
        let record = CaptureRecord(result_ref.to_owned(), capture.clone());
        let json = serde_json::to_vec(&record)
            .map_err(|error| Error::caused_by("cannot record the capture", error))?;
        let file = self.admin.join(CAPTURE_RECORD_FILE);
        write_durably(file, json).await
    }

    /// The capture that was written down for `result_ref`. None if the record is missing, is that
    /// of another call, or cannot be parsed.
    fn recorded_capture(&self, result_ref: &str) -> Result<Option<Capture>> {
        let file = self.admin.join(CAPTURE_RECORD_FILE);
        if !file.exists() {
            return Ok(None);
        }
        let json = fs::read(&file).on("read", &file)?;
        Ok(match serde_json::from_slice(&json) {
            Ok(CaptureRecord(name, capture)) if name == result_ref => Some(capture),
            _ => None,
        })
    }
}
