//! A review panel. Its seats run side by side, and each to its end.

use futures_util::future::join_all;

use super::input::ReviewInput;
use super::seat::SeatTurns;
use super::tally::{PanelOutcome, SeatState};
use crate::engine::context::Context;
use crate::engine::halt::all_or_halt;
use crate::engine::{Abort, Engine, Halt};
use crate::language::plan::{Review, Timeouts};
use crate::model::{
    CallId, CommitId, Conversation, Event, HandEdit, NoteId, PanelInputs, PanelVerdict,
    ReviewResult, SeatAnswer, StepKey, StepOwner, TestComparison,
};

/// Work that is put to a panel.
pub struct Submission<'a> {
    pub round: u32,
    /// Where the diff begins, unless the review has a `since` of its own.
    pub since: Option<&'a CommitId>,
    pub commit: Option<&'a CommitId>,
    /// None for a phase that only reviews.
    pub author: Option<Author<'a>>,
    /// The reviews of earlier rounds, each after its round's number.
    pub earlier: &'a [(u32, ReviewResult)],
    /// What each seat said of this same work before a resume. Such a seat is not asked again.
    pub answers: Vec<Option<SeatAnswer>>,
    /// The notes for a phase that only reviews. Those for an author are in its conversation.
    pub notes: &'a [NoteId],
}

/// What a panel is told about the agent whose work it reviews.
pub struct Author<'a> {
    pub task: &'a str,
    /// The start of `task`, if that is only the goal which a worker's own task is a part of.
    pub background: &'a str,
    /// For a follow-up: what the run did before.
    pub earlier_work: &'a str,
    pub reply: &'a str,
    pub conversation: Option<&'a Conversation>,
    pub hand_edits: &'a [HandEdit],
    /// The command of the check that the work has passed.
    pub passed_check: Option<&'a str>,
    /// Whether the check passed only in the author's own worktree.
    pub is_unconfirmed: bool,
    pub test_comparison: Option<&'a TestComparison>,
}

impl Submission<'_> {
    pub(in crate::engine) fn authors_conversation(&self) -> Option<&Conversation> {
        self.author.as_ref()?.conversation
    }

    /// The author's latest call.
    pub(super) fn reviewed_call(&self) -> Option<CallId> {
        Some(self.authors_conversation()?.last_call)
    }
}

impl Engine<'_> {
    pub(in crate::engine) async fn run_panel(
        &self,
        context: &Context,
        timeouts: Timeouts,
        review: &Review,
        submission: Submission<'_>,
    ) -> Result<PanelOutcome, Abort> {
        let Some(input) = self.review_input(context, review, &submission).await? else {
            return Ok(PanelOutcome::not_needed());
        };
        let round = submission.round;
        let seats = review.seats.iter();
        let inputs = PanelInputs {
            reviewed_call: submission.reviewed_call(),
            files: context.starting_files(submission.commit),
            prompt_digest: &input.prompt_digest,
            env: &context.calls.env,
            quorum: review.quorum,
            cross_lineage: review.cross_lineage,
            block_on: review.block_on,
            seats: seats
                .map(|seat| (seat.agent.identity(), seat.required))
                .collect(),
        };
        let step = StepKey::panel(context.step_owner(), round, &inputs);
        let recorded = self.journal.state().reviews.get(&step).cloned();
        // The author's later rounds were built on these objections. So they stand, even if a seat
        // that gave no answer could give one now.
        if inputs.reviewed_call.is_some()
            && let Some(result) = recorded.filter(ReviewResult::has_objections)
        {
            return Ok(PanelOutcome::from_journal(result));
        }
        if submission.author.is_none()
            && let Some(result) = self.earlier_rejection(context, round, &inputs)
        {
            return Ok(PanelOutcome {
                is_from_earlier_try: true,
                ..PanelOutcome::from_journal(result)
            });
        }
        let panel = self
            .ask_seats(context, timeouts, review, &submission, &input)
            .await?;
        if self.journal.state().reviews.get(&step) != Some(&panel.result) {
            self.record(Event::Reviewed {
                step,
                path: context.path.clone(),
                round,
                review: panel.result.clone(),
                findings_by_seat: panel.findings_by_seat(),
                terms: Some(panel.terms(review)),
            })?;
        }
        Ok(panel)
    }

    async fn ask_seats(
        &self,
        context: &Context,
        timeouts: Timeouts,
        review: &Review,
        submission: &Submission<'_>,
        input: &ReviewInput,
    ) -> Result<PanelOutcome, Halt> {
        let seating = self.seat_panel(context, review, submission);
        let turns = SeatTurns {
            engine: self,
            context,
            timeouts,
            submission,
            input,
            seating: &seating,
        };
        let ask = async |seat: usize| {
            let state = turns.ask(seat).await;
            self.runner.release(&seating.holders[seat]);
            seating.states.borrow_mut()[seat] = state?;
            Ok(())
        };
        let is_waiting =
            |seat: &usize| matches!(seating.states.borrow()[*seat], SeatState::Waiting);
        let seats = (0..review.seats.len()).filter(is_waiting);
        all_or_halt(join_all(seats.map(ask)).await)?;
        Ok(seating.rules.tally(seating.states.take()))
    }

    /// The rejection of this same work before a resume. To ask again until a panel happens to agree
    /// would be approval by accident.
    fn earlier_rejection(
        &self,
        context: &Context,
        round: u32,
        inputs: &PanelInputs<'_>,
    ) -> Option<ReviewResult> {
        let state = self.journal.state();
        for generation in 0..context.unit.generation {
            let owner = StepOwner {
                generation,
                ..context.step_owner()
            };
            if let Some(review) = state.reviews.get(&StepKey::panel(owner, round, inputs))
                && review.verdict == PanelVerdict::Rejected
                && review.has_objections()
            {
                return Some(review.clone());
            }
        }
        None
    }
}
