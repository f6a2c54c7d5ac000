//! The merge queue. Each batch becomes one commit on the swarm's, so every commit on that line has passed the check.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Abort, Coordinator, Halt};
use crate::engine::check::{Checked, Trial};
use crate::error::Result;
use crate::git::CommitId;
use crate::store::swarm::{Attempt, AttemptId, BatchEnd, Setback, SwarmEvent};
use crate::text;

#[derive(Serialize, Deserialize)]
struct Candidate {
    /// None if every member conflicts.
    commit: Option<CommitId>,
    clean: Vec<AttemptId>,
    conflicts: Vec<(AttemptId, Setback)>,
}

fn tip(attempt: &Attempt) -> &CommitId {
    attempt
        .rounds
        .as_ref()
        .and_then(|rounds| rounds.head.as_ref())
        .unwrap_or(&attempt.base)
}

fn message(members: &[&Attempt]) -> String {
    let line = |attempt: &&Attempt| {
        let summary = attempt
            .task
            .as_ref()
            .map(|task| &task.summary)
            .or(attempt.rounds.as_ref().map(|rounds| &rounds.reply));
        format!(
            "{}: {}",
            attempt.label(),
            text::headline(summary.map_or("", |summary| summary), 100)
        )
    };
    match members {
        [only] => format!("Merge {}", line(only)),
        many => format!(
            "Merge {} tasks\n\n{}",
            many.len(),
            many.iter().map(line).collect::<Vec<_>>().join("\n")
        ),
    }
}

impl Coordinator<'_> {
    pub(super) async fn merge(&self) -> Result<(), Halt> {
        let (members, number) = {
            let state = self.state();
            let members = state
                .merges
                .batch
                .iter()
                .flatten()
                .map(|&id| (id, state.attempt(id).clone()));
            (members.collect::<Vec<_>>(), state.merges.batches)
        };
        let (head, path) = (self.head(), self.context.path.part("merge", number));
        let tips: Vec<_> = members.iter().map(|(_, attempt)| tip(attempt)).collect();
        let step = self.context.at(path.clone()).step("merge", &(&head, &tips));
        let Candidate {
            commit,
            clean,
            conflicts,
        } = match self
            .engine
            .step(step, async || self.combine(&head, &members).await)
            .await
        {
            Err(Halt::Broken(error)) => {
                let mut refs = Vec::new();
                for tip in tips {
                    refs.push(self.ref_of(tip).await.unwrap_or_else(|| tip.to_string()));
                }
                let kept = format!(
                    "nothing is lost: the approved work is at {}",
                    text::list(refs, 20)
                );
                return Err(self.engine.break_down(error.help(kept)));
            }
            candidate => candidate?,
        };
        // Even one member that was built on `head` is checked again: its own check may have gone by `FLOW_TASK`.
        let check = async |commit| {
            let seq = self.state().merges.opened_seq;
            let context = self.context_at(path, seq, Value::Null).await?;
            self.engine
                .run_check(
                    &context,
                    self.swarm.check.as_deref(),
                    Trial::of(commit, self.phase.timeouts),
                )
                .await
        };
        let setback = match &commit {
            None => None,
            Some(commit) => match check(commit).await {
                Ok(Checked::Passed) => None,
                Ok(Checked::Red(red, _)) => Some(Setback::Red(red)),
                Ok(Checked::NotRun(error)) | Err(Abort::Fail(error)) => {
                    Some(Setback::Unchecked { error })
                }
                Err(Abort::Halt(halt)) => return Err(halt),
            },
        };
        // After a red batch its conflicts wait too: they may be with work that does not merge.
        let end = match (setback, &clean[..]) {
            (None, _) => BatchEnd {
                head: commit,
                merged: clean,
                returned: conflicts,
                suspects: Vec::new(),
            },
            (Some(setback), &[culprit]) => BatchEnd {
                returned: vec![(culprit, setback)],
                ..BatchEnd::default()
            },
            (Some(_), _) => BatchEnd {
                suspects: clean,
                ..BatchEnd::default()
            },
        };
        let merged: Vec<_> = members
            .iter()
            .filter(|(id, _)| end.merged.contains(id))
            .collect();
        self.record(SwarmEvent::BatchEnded(end))?;
        merged
            .iter()
            .try_for_each(|(_, attempt)| self.leave(attempt))
    }

    async fn combine(
        &self,
        head: &CommitId,
        members: &[(AttemptId, Attempt)],
    ) -> Result<Candidate> {
        let repo = self.engine.isolated()?;
        let (mut candidate, mut merged) = (
            Candidate {
                commit: None,
                clean: Vec::new(),
                conflicts: Vec::new(),
            },
            Vec::new(),
        );
        for (id, attempt) in members {
            let tree = match &candidate.commit {
                None if attempt.base == *head => tip(attempt).tree(),
                so_far => match repo
                    .merge_trees(so_far.as_ref().unwrap_or(head), tip(attempt))
                    .await?
                {
                    crate::git::TreeMerge {
                        tree,
                        conflict: None,
                    } => tree,
                    crate::git::TreeMerge {
                        conflict: Some(conflict),
                        ..
                    } => {
                        candidate.conflicts.push((
                            *id,
                            Setback::Conflict {
                                files: conflict.files,
                            },
                        ));
                        continue;
                    }
                },
            };
            candidate.clean.push(*id);
            merged.push(attempt);
            let parents: indexmap::IndexSet<_> = [head]
                .into_iter()
                .chain(merged.iter().map(|attempt| tip(attempt)))
                .collect();
            candidate.commit = Some(
                repo.commit(&tree, &Vec::from_iter(parents), &message(&merged))
                    .await?,
            );
        }
        if let Some(commit) = &candidate.commit {
            self.engine.keep("batch", commit).await?;
        }
        Ok(candidate)
    }
}
