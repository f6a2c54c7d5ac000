//! How an agent's [`Rounds`] move from one step to the next. These are plain functions with no I/O.

#[cfg(test)]
mod tests;

use serde_json::Value;

use super::turn::{NoAnswer, Reply};
use crate::base::digest::Digest;
use crate::engine::context::Context;
use crate::engine::reply::output;
use crate::engine::review::tally::PanelOutcome;
use crate::language::plan::AgentAction;
use crate::model::{Access, CommitId, NextStep, Outcome, PanelVerdict, Rounds, Severity};
use crate::prompts;

/// What follows a round's review.
#[derive(Debug, PartialEq)]
pub enum AfterReview {
    Approved,
    /// No seat asked for changes, but too few approved. There is nothing for the author to fix.
    TooFewAnswers,
    AnotherRound,
    /// Changes were asked for in the last round.
    OutOfRounds,
}

/// Rounds that have yet to begin.
pub fn begin(
    context: &Context,
    action: &AgentAction,
    prompt: &str,
    start: Option<&CommitId>,
) -> Rounds {
    let mut prompt = prompts::with_persona(action.agent.persona.as_ref(), prompt);
    let guard = &context.guard;
    if guard.can_be_broken() && action.agent.access != Access::Read && start.is_some() {
        prompt = prompts::with_guard(&prompt, &guard.protect, guard.max_file_size, &guard.allow);
    }
    Rounds {
        basis: Digest::default(),
        gates: action.gates.clone(),
        next: NextStep::turn(prompt),
        done: 0,
        head: start.cloned(),
        worktree_id: context.calls.preferred_worktree,
        conversation: None,
        reply: String::new(),
        output: Value::Null,
        reviews: Vec::new(),
        conflict: None,
        caveats: Vec::new(),
        confirmation: Default::default(),
        breaches: Vec::new(),
        merged_in: Vec::new(),
        committed_secrets: Vec::new(),
        is_escalated: false,
        test_comparison: None,
        hand_edits: Vec::new(),
        preface: None,
    }
}

/// Takes up rounds that stopped earlier.
///
/// If the check, the review or the schema has changed since, the work may pass as it is. So it is
/// put to the present ones before another turn is paid for.
pub fn resume(mut rounds: Rounds, action: &AgentAction) -> Rounds {
    if rounds.gates == action.gates {
        return rounds;
    }
    rounds.gates = action.gates.clone();
    rounds.test_comparison = None;
    let is_unfinished = matches!(
        rounds.next,
        NextStep::Turn {
            follows_unfinished_work: true,
            ..
        }
    );
    let output = match &action.output_schema {
        Some(schema) => output::parse_reply(&rounds.reply, schema).ok(),
        None => Some(rounds.reply.clone().into()),
    };
    match output {
        Some(output) if rounds.done > 0 && !is_unfinished => {
            rounds.output = output;
            rounds.next = NextStep::Check;
        }
        _ if rounds.is_authors_turn() => {}
        _ => rounds.next = NextStep::turn("Give your final answer again.".to_owned()),
    }
    rounds
}

/// The number of the last round, if the work gets `max_rounds` from now. A round that only lacks
/// its check or its review is the first of those.
pub fn last_round(rounds: &Rounds, max_rounds: u32) -> u32 {
    if rounds.is_authors_turn() {
        rounds.done + max_rounds
    } else {
        rounds.done + max_rounds - 1
    }
}

/// Takes the files and the text of a reply. The author may still need more turns in this round.
pub fn take_reply(rounds: &mut Rounds, reply: Reply) {
    let outcome = reply.outcome;
    take_commit(rounds, &outcome);
    rounds.worktree_id = outcome.worktree_id;
    rounds.conversation = Some(reply.conversation);
    rounds.preface = None;
    rounds.reply = outcome.output.clone();
    rounds.output = outcome.output.clone().into();
    rounds.confirmation.leftovers = outcome.leftovers.clone();
}

/// Makes the commit of a call the latest of the work, which the guard has yet to judge.
fn take_commit(rounds: &mut Rounds, outcome: &Outcome) {
    rounds.head = outcome.commit.clone();
    rounds.breaches.clear();
    rounds.merged_in.extend_from_slice(&outcome.merged_in);
    rounds.committed_secrets = outcome.committed_secrets.clone();
}

/// Ends the author's part of a round. `output` replaces the reply as the phase's output.
pub fn end_authors_part(rounds: &mut Rounds, output: Option<Value>) {
    if let Some(output) = output {
        rounds.output = output;
    }
    rounds.done += 1;
    rounds.next = NextStep::Check;
}

/// Takes back the round whose work is waiting to be judged, or has passed, so that the agent's turn
/// for its notes costs no round.
pub fn repeat_round_for_notes(rounds: &mut Rounds) {
    rounds.done = rounds.done.saturating_sub(1);
    rounds.next = NextStep::turn(prompts::act_on_notes());
}

/// Keeps what a turn that got no answer has left, so that a resume takes the turn again from there.
/// `has_replied` says that earlier turns of the round were answered.
pub fn keep_unanswered_turn(rounds: &mut Rounds, no_answer: &NoAnswer, has_replied: bool) {
    let mut is_unfinished = has_replied;
    if let Some(outcome) = &no_answer.last_outcome {
        if outcome.commit.is_some() && outcome.commit != rounds.head {
            take_commit(rounds, outcome);
            is_unfinished = true;
        }
        if rounds.output.is_null() && !outcome.output.is_empty() {
            rounds.output = outcome.output.clone().into();
        }
    }
    if let NextStep::Turn {
        follows_unfinished_work,
        ..
    } = &mut rounds.next
    {
        *follows_unfinished_work |= is_unfinished;
    }
}

/// Takes the verdict of the latest round's panel.
pub fn after_review(
    rounds: &mut Rounds,
    panel: &PanelOutcome,
    block_on: Option<Severity>,
    last_round: u32,
) -> AfterReview {
    let round = rounds.done;
    rounds.reviews.push((round, panel.result.clone()));
    if panel.result.verdict == PanelVerdict::Approved {
        rounds.caveats.extend(panel.dissents());
        return AfterReview::Approved;
    }
    if !panel.result.has_objections() {
        // A resume asks only the seats that have not answered.
        rounds.next = NextStep::Review {
            answers: panel.answers.clone(),
        };
        return AfterReview::TooFewAnswers;
    }
    let next_is_last = round + 1 == last_round;
    rounds.next = NextStep::turn(prompts::changes_requested(
        &rounds.reviews,
        block_on,
        next_is_last,
    ));
    if round < last_round {
        AfterReview::AnotherRound
    } else {
        AfterReview::OutOfRounds
    }
}
