//! Gives a job's agent the notes that a person has sent.
//!
//! Every call of the agent holds the notes that its conversation lacks. This file decides when the
//! agent gets a further turn, only to hear them.

use super::job::{FailureCause, Job, JobFailure};
use super::rounds;
use crate::engine::Halt;
use crate::engine::notes::takes_notes;
use crate::model::{CallId, Gate, Role, StepKey};
use crate::store::HandEditState;

impl Job<'_> {
    /// Sends the work back for its notes before `gate`, so that no check or review is paid for on
    /// work that is about to change. It says whether it did.
    ///
    /// A resume must come to the same choice, though there may be more notes by then. So a turn
    /// that is granted is journaled, and none is granted where the job is known to have gone on.
    pub(super) async fn hear_notes_before(&mut self, gate: Gate) -> Result<bool, Halt> {
        if !self.has_unheard_notes() {
            return Ok(false);
        }
        let step = StepKey::notes_before(self.context.step_owner(), gate, self.last_call());
        let was_granted = self.engine.journal.state().steps.contains_key(&step);
        if !was_granted && self.has_gone_on_to(gate) {
            return Ok(false);
        }
        self.engine.run_step(step, async || Ok(())).await?;
        rounds::repeat_round_for_notes(&mut self.rounds);
        Ok(true)
    }

    /// Keeps a job from ending while it has notes to hear, and says whether it did. `failure` is
    /// None for work that is about to pass.
    pub(super) fn hear_notes_before_ending(&mut self, failure: Option<&JobFailure>) -> bool {
        if !self.has_unheard_notes() {
            return false;
        }
        match failure.map(|failure| failure.cause) {
            None => rounds::repeat_round_for_notes(&mut self.rounds),
            // Another turn would not be answered, or judged, either. The notes wait for a resume.
            Some(FailureCause::Breakdown | FailureCause::NoUsableReply) => return false,
            // The next turn tells the agent why it failed, and the notes may show it the way.
            Some(_) => self.last_round += 1,
        }
        true
    }

    fn has_unheard_notes(&self) -> bool {
        let conversation = self.rounds.conversation.as_ref();
        takes_notes(self.spec.role)
            && !self
                .engine
                .unheard_notes(&self.context, conversation)
                .is_empty()
    }

    pub(super) fn last_call(&self) -> Option<CallId> {
        Some(self.rounds.conversation.as_ref()?.last_call)
    }

    /// Whether an earlier engine made a call for this job, at `gate` or after it.
    fn has_gone_on_to(&self, gate: Gate) -> bool {
        let state = self.engine.journal.state();
        // The calls before an edit by hand were for other files.
        let is_in_work = |state: &&HandEditState| {
            let mut edits = self.rounds.hand_edits.iter();
            edits.any(|edit| edit.commit == state.edit.commit)
        };
        let edited_seq = state.hand_edits.iter().rfind(is_in_work).map(|it| it.seq);
        let latest_first = state.calls.values().rev();
        latest_first
            .take_while(|call| Some(call.id) > self.last_call() && Some(call.seq) > edited_seq)
            .filter(|call| call.path == self.context.path)
            .any(|call| gate == Gate::Check || call.request.role != Role::Check)
    }
}
