//! Takes a person's edits into phases. Those of an agent's work are turns of its job, in
//! `agent/hand_edits.rs`.

use super::context::Context;
use super::{Engine, Halt};
use crate::base::text;
use crate::model::{Caveat, CaveatKind, CommitId, Conclusion, Event, HandEdit, Role};
use crate::store::{CallState, HandEditState};

impl Engine<'_> {
    /// Journals that some work goes on from an edit, unless an earlier engine has.
    pub(super) fn record_taken(
        &self,
        context: &Context,
        state: &HandEditState,
    ) -> Result<(), Halt> {
        if state.is_taken {
            return Ok(());
        }
        self.record(Event::HandEditTaken {
            path: context.path.clone(),
            commit: state.edit.commit.clone(),
        })
    }

    /// The commit that a command, or a phase that only reviews, starts from in place of `start`,
    /// because a person has edited that.
    pub(super) fn edited_start(
        &self,
        context: &Context,
        start: Option<&CommitId>,
    ) -> Result<Option<CommitId>, Halt> {
        let Some(start) = start else { return Ok(None) };
        let edits: Vec<_> = {
            let state = self.journal.state();
            let edits = state.hand_edits_of(&context.path, start);
            edits.filter(|it| it.seq > context.epoch).cloned().collect()
        };
        // Each edit was made on top of the one before.
        for state in &edits {
            self.record_taken(context, state)?;
        }
        Ok(edits.last().map(|latest| latest.edit.commit.clone()))
    }

    /// Makes the commit of [`edited_start`](Self::edited_start) a part of the phase's result. That
    /// has a caveat if other phases had checks or reviews, which never saw the edit.
    pub(super) fn with_edit(
        &self,
        context: &Context,
        mut conclusion: Conclusion,
        edited: Option<CommitId>,
    ) -> Conclusion {
        let Some(edited) = edited else {
            return conclusion;
        };
        conclusion.result.commit.get_or_insert(edited);
        let is_other_gate = |call: &CallState| {
            matches!(call.request.role, Role::Check | Role::Reviewer)
                && !call.path.is_same_work_as(&context.path)
        };
        if !conclusion.has_failed() && self.journal.state().calls.values().any(is_other_gate) {
            let text = "it was edited by hand, and the checks and reviews of earlier phases \
                        did not run again on that edit";
            let caveat = Caveat::new(CaveatKind::Unconfirmed, text);
            conclusion.result.caveats.push(caveat);
        }
        conclusion
    }

    /// Warns of each edit that `result` lacks, as when its phase was redone from the start, or its
    /// task was tried afresh.
    pub(super) async fn warn_of_edits_left_out(
        &self,
        result: Option<&CommitId>,
    ) -> Result<(), Halt> {
        let Some(result) = result else { return Ok(()) };
        let mut edits = self.journal.state().hand_edits.clone();
        // Edits from before a follow-up were judged when their own work ended.
        let since = self.journal.state().follow_ups.last().map(|it| it.seq);
        edits.retain(|state| Some(state.seq) > since);
        for state in &edits {
            if self.holds_edit(result, &state.edit).await? {
                continue;
            }
            self.notice_once(format!(
                "{}your edit of `{}` is not in the result; it is kept at {}",
                text::WARNING,
                state.opened.path.public(),
                state.edit.kept_at
            ))?;
        }
        Ok(())
    }

    async fn holds_edit(&self, result: &CommitId, edit: &HandEdit) -> Result<bool, Halt> {
        let history = self.history()?;
        if history.contains(result, &edit.commit).await? {
            return Ok(true);
        }
        // Commits that held a secret are replaced by one with the same files.
        let differing = history.changed(&edit.commit, result).await?;
        Ok(!edit.changed.iter().any(|file| differing.contains(file)))
    }
}
