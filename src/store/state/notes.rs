//! The notes of a run, and which agents have had each.

use indexmap::IndexSet;

use super::RunState;
use crate::model::{CallId, Note, NoteId, Recipient, UnitPath};

#[derive(Clone, Debug)]
pub struct NoteState {
    pub id: NoteId,
    /// The event with which the note was added.
    pub seq: u64,
    pub note: Note,
    pub recipients: Vec<Recipient>,
    /// The units in which an agent has answered a prompt that held the note.
    pub heard_by: IndexSet<UnitPath>,
}

impl RunState {
    pub fn note_with_receipt(&self, receipt: u64) -> Option<&NoteState> {
        self.notes.iter().find(|it| it.note.receipt == receipt)
    }

    /// The notes for the agents of the unit at `path`, less those in `heard`.
    pub fn notes_for(&self, path: &UnitPath, heard: &[NoteId]) -> Vec<NoteId> {
        let since = self.start_of_guidance(path);
        let notes = self.notes.iter().filter(|it| it.seq > since);
        notes
            .filter(|it| it.note.is_for(path) && !heard.contains(&it.id))
            .map(|it| it.id)
            .collect()
    }

    /// The event after which a person's words bear on the unit at `path`. What they said before
    /// they asked for a follow-up was about other work.
    pub fn start_of_guidance(&self, path: &UnitPath) -> u64 {
        self.follow_up_at(path).map_or(0, |it| it.seq)
    }

    /// The text of each of these notes, in the order in which they were sent.
    pub fn texts_of_notes(&self, ids: &[NoteId]) -> Vec<String> {
        let notes = self.notes.iter().filter(|it| ids.contains(&it.id));
        notes.map(|it| it.note.text.clone()).collect()
    }

    pub(super) fn add_note(&mut self, note: Note, recipients: Vec<Recipient>) {
        self.notes.push(NoteState {
            id: NoteId(self.notes.len() as u32 + 1),
            seq: self.seq,
            note,
            recipients,
            heard_by: IndexSet::new(),
        });
    }

    /// Marks the notes in a call's prompt as heard, if the call has succeeded.
    pub(super) fn mark_notes_heard(&mut self, id: CallId) {
        let Some(call) = self.calls.get(&id).filter(|call| call.has_succeeded()) else {
            return;
        };
        for note in &mut self.notes {
            if call.notes.contains(&note.id) {
                note.heard_by.insert(call.path.clone());
            }
        }
    }
}
