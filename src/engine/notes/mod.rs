//! Takes in a person's notes.
//!
//! A note is accepted only if `recipients` finds agents that can still get it. `agent/hearing.rs`
//! gives it to authors, and `guidance` tells reviewers what authors were told.

mod guidance;
mod recipients;

use super::Control;
use crate::base::error::Result;
use crate::language::plan::Plan;
use crate::model::{ChangeRequest, Event, Note, Role};
use crate::store::{CallState, Journal, RunState};

/// Whether agents in this role act on notes. A resolver only joins work that has passed.
pub(super) fn takes_notes(role: Role) -> bool {
    role.is_author() && role != Role::Resolver
}

impl Control {
    /// Records a note, and says whether it did. It does not if no agent could get the note.
    pub fn add_note(&self, journal: &Journal, plan: &Plan, note: Note) -> Result<bool> {
        if journal.state().note_with_receipt(note.receipt).is_some() {
            return Ok(true);
        }
        let recipients = recipients::find(plan, &journal.state(), &self.decided_work(), &note);
        if recipients.is_empty() {
            let Note { receipt, text, .. } = note;
            let request = ChangeRequest { receipt, text };
            return Ok(note.phase.is_none() && self.add_request(journal, request)?);
        }
        journal.append(Event::NoteAdded { note, recipients })?;
        self.end_calls_for_notes(&journal.state());
        Ok(true)
    }

    pub(super) fn end_calls_for_notes(&self, state: &RunState) {
        for call in state.open_calls.iter().filter_map(|id| state.calls.get(id)) {
            if must_end_for_note(state, call) {
                self.end_call_for_note(call.id);
            }
        }
    }
}

/// A call that is only queued costs nothing to end, so any note replaces it with one that holds the
/// note.
fn must_end_for_note(state: &RunState, call: &CallState) -> bool {
    let later_notes = state.notes.iter().filter(|it| it.seq > call.seq);
    let mut its_notes = later_notes.filter(|it| it.note.is_for(&call.path));
    takes_notes(call.request.role)
        && its_notes.any(|it| it.note.ends_calls || call.started_at.is_none())
}
