//! `land.history`: turns the commits of a run's rounds into those that land.

mod finishing;
mod line;
mod message;
mod parts;

use indexmap::IndexSet;

use super::{Abort, Context, Engine};
use crate::base::error::Result;
use crate::model::{CommitId, Event, HistoryStyle, Range, StepKey};
use line::PlannedCommit;
pub use message::CommitMessage;
use parts::Part;

impl Engine<'_> {
    /// Sets `commit` to the one that is to land in place of the end of `work`, which has the same
    /// files. If a later step fails, it is left as the earlier ones made it.
    pub(super) async fn rewrite_history(
        &self,
        context: &Context,
        work: &Range,
        commit: &mut CommitId,
    ) -> Result<(), Abort> {
        let merged_base = self
            .latest_follow_up()
            .and_then(|it| it.base_to_merge().cloned());
        *commit = match self.plan.land.history {
            _ if let Some(base) = &merged_base => self.merge_of_base(context, work, base).await?,
            HistoryStyle::Rounds => work.to.clone(),
            HistoryStyle::Squash => self.squash(context, work).await?,
            HistoryStyle::Tidy => self.tidy(context, work).await?,
        };
        self.record_rewrite(&work.to, commit)?;
        let arranged = Range {
            from: work.from.clone(),
            to: commit.clone(),
        };
        let mut others = self.commits_merged_in();
        others.extend(merged_base);
        *commit = self.finish_commits(context, &arranged, &others).await?;
        self.record_rewrite(&work.to, commit)
    }

    fn record_rewrite(&self, result: &CommitId, commit: &CommitId) -> Result<(), Abort> {
        let rewrite = (result.clone(), commit.clone());
        if commit != result && !self.journal.state().rewrites.contains(&rewrite) {
            let (result, commit) = rewrite;
            self.record(Event::HistoryRewritten { result, commit })?;
        }
        Ok(())
    }

    /// The newest commits of other people's work that the run has merged in.
    pub(super) fn commits_merged_in(&self) -> Vec<CommitId> {
        let state = self.journal.state();
        let outcomes = state.calls.values().filter_map(|it| it.outcome.as_ref());
        outcomes.flat_map(|it| it.merged_in.clone()).collect()
    }

    /// The forge knows that a conflict is resolved only if the base is a parent, whatever the style.
    async fn merge_of_base(
        &self,
        context: &Context,
        work: &Range,
        base: &CommitId,
    ) -> Result<CommitId, Abort> {
        let purpose = CommitMessage::of(&self.purpose_of_work(context, &work.to).await?);
        let merge = async || {
            let parts = parts::find(
                self.plan,
                &self.journal.state(),
                std::slice::from_ref(&work.to),
            );
            let parts = Vec::from_iter(&parts);
            let of_author = parts.first().and_then(|part| part.message.as_ref());
            let message = CommitMessage {
                body: of_author.map(|it| it.body.clone()).unwrap_or_default(),
                ..purpose
            };
            let message = self.mask(&message.text(&self.trailers_of(&parts)));
            let repo = self.repository()?;
            let commit = repo
                .commit(&work.to.tree(), &[&work.from, base], &message)
                .await?;
            self.keep_commit("merge", &commit).await?;
            Ok(commit)
        };
        Ok(self
            .run_step(StepKey::merge_of_base(&work.to), merge)
            .await?)
    }

    async fn squash(&self, context: &Context, work: &Range) -> Result<CommitId, Abort> {
        let message = self.landing_description(context, &work.to).await?.message();
        let squash = async || {
            let repo = self.repository()?;
            let commit = repo
                .commit(&work.to.tree(), &[&work.from], &message)
                .await?;
            self.keep_commit("squash", &commit).await?;
            Ok(commit)
        };
        let step = StepKey::squash(&work.to, &self.plan.land.fingerprint);
        Ok(self.run_step(step, squash).await?)
    }

    async fn tidy(&self, context: &Context, work: &Range) -> Result<CommitId, Abort> {
        let whole = CommitMessage::of(&self.purpose_of_work(context, &work.to).await?);
        let tidy = async || {
            let repo = self.repository()?;
            let commits = repo.commits_in(work, &[]).await?;
            let parts = parts::find(self.plan, &self.journal.state(), &commits);
            let mut planned = line::arrange(repo, &work.from, &parts, &work.to).await?;
            // Work that changes nothing in the end still needs a commit, to have a branch.
            if planned.is_empty() {
                let (tree, parts) = (work.to.tree(), Vec::new());
                planned.push(PlannedCommit { tree, parts });
            }
            let mut tip = work.from.clone();
            for commit in &planned {
                let only_purpose = (planned.len() == 1).then_some(&whole);
                let message = self.message_of(&commit.parts, only_purpose).await?;
                let message = self.mask(&message.text(&self.trailers_of(&commit.parts)));
                let others = self.others_work(commit, &tip, &parts).await?;
                let parents = Vec::from_iter([&tip].into_iter().chain(others));
                tip = repo.commit(&commit.tree, &parents, &message).await?;
            }
            self.keep_commit("tidy", &tip).await?;
            Ok(tip)
        };
        let step = StepKey::tidy(&work.to, &self.plan.land.fingerprint);
        Ok(self.run_step(step, tidy).await?)
    }

    /// `only_purpose` is what the run was for, if the commit is its only one.
    async fn message_of(
        &self,
        parts: &[&Part],
        only_purpose: Option<&CommitMessage>,
    ) -> Result<CommitMessage> {
        let mut messages = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let is_same_phase = |later: &&Part| later.path.public() == part.path.public();
            if part.is_revised_by_later_pass && parts[index + 1..].iter().any(is_same_phase) {
                continue;
            }
            let is_by_agent = !part.models.is_empty();
            let given = part
                .message
                .as_ref()
                .or(only_purpose.filter(|_| is_by_agent));
            messages.push(match (given, &part.purpose) {
                (Some(message), _) => message.clone(),
                (None, Some(purpose)) => CommitMessage::of(purpose),
                (None, None) => {
                    let subjects = self.repository()?.recent_subjects(&part.end, 1).await?;
                    CommitMessage::of(&subjects.concat())
                }
            });
        }
        let whole = || CommitMessage::of(&format!("The work of the workflow {}", self.plan.name));
        Ok(match messages.split_first() {
            Some((first, others)) => first.clone().with_others(&Vec::from_iter(others)),
            None => only_purpose.cloned().unwrap_or_else(whole),
        })
    }

    fn trailers_of(&self, parts: &[&Part]) -> Vec<String> {
        let models: IndexSet<_> = parts.iter().flat_map(|part| &part.models).collect();
        let mut trailers = vec![format!("Flow-Run: {}", self.journal.state().id)];
        trailers.extend(models.iter().map(|model| format!("Assisted-by: {model}")));
        trailers
    }

    /// The commits of other people's that an agent merged into this one's work. They stay its
    /// parents, since their changes would otherwise pass for the run's own.
    async fn others_work<'p>(
        &self,
        commit: &PlannedCommit<'p>,
        tip: &CommitId,
        all_parts: &[Part],
    ) -> Result<IndexSet<&'p CommitId>> {
        let repo = self.repository()?;
        let mut others = IndexSet::new();
        for part in &commit.parts {
            for merged in &part.merged_in {
                let mut is_new =
                    repo.contains(&part.end, merged).await? && !repo.contains(tip, merged).await?;
                for own in all_parts {
                    is_new = is_new && !repo.contains(merged, &own.end).await?;
                }
                others.extend(is_new.then_some(merged));
            }
        }
        Ok(others)
    }
}
