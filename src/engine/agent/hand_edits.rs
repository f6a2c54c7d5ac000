//! Takes a person's edit as a turn of a job.

use serde_json::Value;

use super::job::Job;
use crate::engine::reply::{output, status};
use crate::engine::{Abort, Halt};
use crate::model::{Breach, CommitId, HandEdit, NextStep};
use crate::prompts;
use crate::store::HandEditState;

/// What stands for the agent's account of work that it never finished.
const FINISHED_BY_HAND: &str = "A person finished this work by hand.";

impl Job<'_> {
    /// The next edit that was made on the work as it now is.
    pub(super) fn waiting_hand_edit(&self) -> Option<HandEditState> {
        let last_call = self.last_call();
        let is_waiting = |state: &&HandEditState| {
            let after_call = state.opened.after_call;
            let is_held = |held: &HandEdit| held.commit == state.edit.commit;
            state.seq > self.context.epoch
                && (after_call.is_none() || after_call == last_call)
                && !self.rounds.hand_edits.iter().any(is_held)
        };
        let state = self.engine.journal.state();
        let mut edits = state.hand_edits_of(&self.context.path, self.spec.start?);
        edits.find(is_waiting).cloned()
    }

    /// Makes each waiting edit a round of its own, which goes to the check and the review. The
    /// agent then has all of its rounds again.
    pub(super) fn take_hand_edits(&mut self) -> Result<(), Halt> {
        while let Some(waiting) = self.waiting_hand_edit() {
            self.engine.record_taken(&self.context, &waiting)?;
            self.rounds.preface = Some(self.preface_for(&waiting.edit));
            self.rounds.next = match self.output_after_edit() {
                Some(output) => {
                    self.rounds.output = output;
                    NextStep::Check
                }
                None => NextStep::turn("Give your final answer.".to_owned()),
            };
            let rounds = &mut self.rounds;
            rounds.done += 1;
            rounds.head = Some(waiting.edit.commit.clone());
            rounds.breaches.clear();
            rounds.committed_secrets = waiting.edit.committed_secrets.clone();
            rounds.hand_edits.push(waiting.edit);
            self.last_round = rounds.done + self.spec.action.max_rounds;
        }
        Ok(())
    }

    /// An agent that has not finished a round may never have been given its task, so that is kept.
    fn preface_for(&self, edit: &HandEdit) -> String {
        let unsent = match &self.rounds.next {
            NextStep::Turn { prompt, .. } if self.rounds.done == 0 => Some(prompt.clone()),
            _ => self.rounds.preface.clone(),
        };
        prompts::join(
            unsent
                .into_iter()
                .chain([prompts::edited_by_hand(&edit.changed)]),
        )
    }

    /// The phase's output. None if it must fit a schema, and the agent has given none that does.
    fn output_after_edit(&self) -> Option<Value> {
        let reply = &self.rounds.reply;
        if let Some(schema) = &self.spec.action.output_schema {
            return output::parse_reply(reply, schema).ok();
        }
        let is_unfinished = self.rounds.done == 0 || status::reason_for_giving_up(reply).is_some();
        Some(if is_unfinished {
            FINISHED_BY_HAND.into()
        } else {
            self.rounds.output.clone()
        })
    }

    /// Splits the breaches in two. The first list holds those in files that a person edited and no
    /// agent has changed since. The second holds the rest, and every secret.
    pub(super) async fn split_made_by_hand(
        &self,
        mut breaches: Vec<Breach>,
        head: &CommitId,
    ) -> Result<(Vec<Breach>, Vec<Breach>), Abort> {
        let mut by_hand = Vec::new();
        for edit in &self.rounds.hand_edits {
            if breaches.is_empty() {
                break;
            }
            let changed_since = self.engine.history()?.changed(&edit.commit, head).await?;
            by_hand.extend(breaches.extract_if(.., |breach| {
                breach.secret().is_none()
                    && edit.changed.contains(&breach.path)
                    && !changed_since.contains(&breach.path)
            }));
        }
        Ok((by_hand, breaches))
    }
}
