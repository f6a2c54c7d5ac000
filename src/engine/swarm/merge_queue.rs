//! The merge queue. Each batch becomes one commit on top of the swarm's, and only if it passes the
//! check. So every commit that the swarm has been at has passed.

use indexmap::IndexSet;
use serde_json::Value;

use super::attempt::tip_of;
use super::{Abort, Coordinator, Halt};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::engine::check::{CheckOutcome, CheckRequest};
use crate::model::swarm::{AttemptId, BatchEnd, MergeRejection, MergedBatch, SwarmEvent};
use crate::model::{CallLocation, CaveatKind, CommitId, Segment, StepKey, UnitPath};
use crate::store::swarm::Attempt;

/// An attempt in a batch.
struct Member {
    id: AttemptId,
    attempt: Attempt,
}

impl Member {
    fn tip(&self) -> &CommitId {
        tip_of(&self.attempt, self.attempt.rounds.as_deref())
    }

    /// The member's line in a commit message.
    fn describe(&self) -> String {
        let summary = match (&self.attempt.task, &self.attempt.rounds) {
            (Some(task), _) => &task.summary,
            (None, Some(rounds)) => &rounds.reply,
            (None, None) => "",
        };
        format!("{}: {}", self.attempt.label(), text::headline(summary, 100))
    }
}

fn commit_message(members: &[&Member]) -> String {
    if let [only] = members {
        return format!("Merge {}", only.describe());
    }
    let lines: Vec<_> = members.iter().map(|member| member.describe()).collect();
    format!("Merge {} tasks\n\n{}", members.len(), lines.join("\n"))
}

/// What becomes of a batch's members. `rejection` is how their merge failed the check, if it did.
fn end_of_batch(batch: MergedBatch, rejection: Option<MergeRejection>) -> BatchEnd {
    // After a failed check, the members in conflict go back to waiting. Their conflicts may be with
    // work that will not merge.
    match (rejection, batch.unconflicted.as_slice()) {
        (None, _) => BatchEnd {
            head: batch.commit,
            merged: batch.unconflicted,
            returned: batch.conflicts,
            suspects: Vec::new(),
        },
        (Some(rejection), &[only]) => BatchEnd {
            returned: vec![(only, rejection)],
            ..BatchEnd::default()
        },
        (Some(_), _) => BatchEnd {
            suspects: batch.unconflicted,
            ..BatchEnd::default()
        },
    }
}

impl Coordinator<'_> {
    /// Merges and checks the batch that is open.
    pub(super) async fn merge(&self) -> Result<(), Halt> {
        let members = self.members_of_open_batch();
        let number = self.state().merges.batches;
        let path = self.context.path.join(Segment::Batch(number));
        let batch = self.merge_once(&path, &members).await?;
        let mut rejection = None;
        if let Some(commit) = &batch.commit {
            let is_merged = |member: &&Member| batch.unconflicted.contains(&member.id);
            let merged: Vec<_> = members.iter().filter(is_merged).collect();
            rejection = match self.check_batch(path, commit, &merged).await {
                Ok(CheckOutcome::Passed) => None,
                Ok(CheckOutcome::Failed(failed, _)) => Some(MergeRejection::Red(failed)),
                Ok(CheckOutcome::NotRun(error)) | Err(Abort::Fail(error)) => {
                    Some(MergeRejection::Unchecked { error })
                }
                Err(Abort::Halt(halt)) => return Err(halt),
            };
        }
        let end = end_of_batch(batch, rejection);
        let merged = end.merged.clone();
        self.record(SwarmEvent::BatchEnded(end))?;
        for member in members.iter().filter(|member| merged.contains(&member.id)) {
            self.tidy_up_after(&member.attempt)?;
        }
        Ok(())
    }

    fn members_of_open_batch(&self) -> Vec<Member> {
        let state = self.state();
        let member = |&id: &AttemptId| Member {
            id,
            attempt: state.attempt(id).clone(),
        };
        state.merges.batch.iter().flatten().map(member).collect()
    }

    /// The merge of a batch. It comes from the journal, or else from git.
    async fn merge_once(&self, path: &UnitPath, members: &[Member]) -> Result<MergedBatch, Halt> {
        let head = self.head();
        let tips: Vec<_> = members.iter().map(Member::tip).collect();
        let step = StepKey::batch(self.context.at(path.clone()).step_owner(), &head, &tips);
        let merge = async || self.merge_members(&head, members).await;
        match self.engine.run_step(step, merge).await {
            Err(Halt::Error(error)) => Err(self.stop_and_name_refs(error, &tips).await),
            merged => merged,
        }
    }

    async fn stop_and_name_refs(&self, error: Error, tips: &[&CommitId]) -> Halt {
        let mut refs = Vec::new();
        for tip in tips {
            refs.push(self.ref_of(tip).await.unwrap_or_else(|| tip.to_string()));
        }
        let help = format!(
            "nothing is lost: the approved work is at {}",
            text::list(refs, 20)
        );
        self.engine.stop_for_error(error.help(help))
    }

    /// Merges each member in turn into `head`, and leaves out those that conflict.
    async fn merge_members(&self, head: &CommitId, members: &[Member]) -> Result<MergedBatch> {
        let history = self.engine.history()?;
        let mut batch = MergedBatch::default();
        let mut merged = Vec::new();
        let mut parents = IndexSet::from([head]);
        for member in members {
            let tree = if batch.commit.is_none() && member.attempt.base == *head {
                member.tip().tree()
            } else {
                let so_far = batch.commit.as_ref().unwrap_or(head);
                let merge = history.merge_trees(so_far, member.tip()).await?;
                if let Some(conflict) = merge.conflict {
                    let rejection = MergeRejection::Conflict {
                        files: conflict.files,
                    };
                    batch.conflicts.push((member.id, rejection));
                    continue;
                }
                merge.tree
            };
            batch.unconflicted.push(member.id);
            merged.push(member);
            parents.insert(member.tip());
            let parents = Vec::from_iter(parents.iter().copied());
            let message = self.engine.mask(&commit_message(&merged));
            batch.commit = Some(history.commit(&tree, &parents, &message).await?);
        }
        if let Some(commit) = &batch.commit {
            self.engine.keep_commit("batch", commit).await?;
        }
        Ok(batch)
    }

    /// Even a single member that was built on the swarm's commit is checked again, since its own
    /// check may have tested only what `FLOW_TASK` names.
    async fn check_batch(
        &self,
        path: UnitPath,
        commit: &CommitId,
        members: &[&Member],
    ) -> Result<CheckOutcome, Abort> {
        let seq = self.state().merges.opened_seq;
        let context = self.part_context(path, seq, Value::Null).await?;
        let mut request = CheckRequest::of(commit, self.phase.timeouts);
        if let Some(member) = self.member_whose_worktree_is_needed(members) {
            request.location = CallLocation::Pooled;
            request.holder = Some(member.attempt.path.as_str());
        }
        let check = self.swarm.check.as_deref();
        Ok(self
            .engine
            .run_check(&context, check, request)
            .await?
            .outcome)
    }

    /// Once any work has passed as unconfirmed, the check is known to fail in a clean worktree. It
    /// then runs in a worker's.
    fn member_whose_worktree_is_needed<'m>(&self, members: &[&'m Member]) -> Option<&'m Member> {
        for member in members {
            if let Some(rounds) = &member.attempt.rounds
                && rounds.is_unconfirmed()
            {
                return Some(member);
            }
        }
        let state = self.state();
        let ends = state.attempts.iter().filter_map(Attempt::end);
        let mut caveats = ends
            .filter(|end| end.outcome.completes())
            .flat_map(|end| &end.caveats);
        if caveats.any(|caveat| caveat.kind == CaveatKind::Unconfirmed) {
            return members.first().copied();
        }
        None
    }
}
