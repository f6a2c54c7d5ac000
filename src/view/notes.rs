//! What is shown of a person's part in a run: their notes and who gets each, and their edits.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::status::has_engine;
use crate::base::text;
use crate::model::{Delivery, OpenedWork, RunStatus, UnitPath};
use crate::store::{HandEditState, NoteState, RunState};

const MAX_NAMED: usize = 5;

/// The sentences that tell the sender of a note who gets it, and when.
pub fn receipt(state: &RunState, status: RunStatus, note: &NoteState) -> Vec<String> {
    let mut lines = vec![format!("Run {} has note {}.", state.id, note.id.0)];
    let is_live = has_engine(state, status);
    lines.extend(recipients(note, is_live));
    if !is_live {
        lines.push("The run is not live, so the note waits for it to go on.".to_owned());
    }
    lines
}

/// A sentence for each time at which some agents get the note.
fn recipients(note: &NoteState, is_live: bool) -> Vec<String> {
    let mut names = BTreeMap::<Delivery, Vec<String>>::new();
    for recipient in &note.recipients {
        let phase = text::printable(&recipient.phase);
        let name = if recipient.only_reviews {
            format!("the reviewers of {phase}")
        } else {
            phase.into_owned()
        };
        names.entry(recipient.delivery).or_default().push(name);
    }
    let sentence = |(delivery, names)| {
        let when = match delivery {
            Delivery::NextTurn if note.note.ends_calls && is_live => {
                "Now, cutting short any running turn"
            }
            Delivery::NextTurn => "Before the work can pass",
            Delivery::InPrompt => "On starting",
            Delivery::OnRetry => "When a resume tries it again",
            Delivery::IfStarted => "Only if it comes to run",
        };
        format!("{when}: {}.", text::list::<String>(names, MAX_NAMED))
    };
    names.into_iter().map(sentence).collect()
}

/// The paths, as users write them, of the work whose agents have had the note.
pub fn heard_by(note: &NoteState) -> IndexSet<String> {
    note.heard_by.iter().map(UnitPath::public).collect()
}

/// Such as `Note 1, for build: Use tabs.`
pub(super) fn headline(note: &NoteState) -> String {
    let phase = note.note.phase.as_deref().unwrap_or("all");
    let line = format!("Note {}, for {phase}: {}", note.id.0, note.note.text);
    text::headline(&line, 200)
}

/// A line for each note, with who has had it.
pub(super) fn listing(state: &RunState) -> Vec<String> {
    let line = |note: &NoteState| {
        let mut names = text::list(heard_by(note), MAX_NAMED);
        if names.is_empty() {
            names = "no agent yet".to_owned();
        }
        format!("  {} (read by {})", headline(note), text::printable(&names))
    };
    state.notes.iter().map(line).collect()
}

/// A line for each edit by hand.
pub(super) fn hand_edits(state: &RunState) -> Vec<String> {
    let mut lines = Vec::new();
    for HandEditState { opened, edit, .. } in &state.hand_edits {
        let files = text::list(&edit.changed, MAX_NAMED);
        let line = format!("Edited by hand in {}: {files}", opened.path.public());
        lines.push(format!("  {}", text::headline(&line, 300)));
    }
    lines
}

/// A line for each worktree that is still open.
pub(super) fn opened_work(state: &RunState) -> Vec<String> {
    let line = |opened: &OpenedWork| {
        let phase = text::printable(&opened.path.public()).into_owned();
        let id = &state.id;
        format!("  {phase} is open to you. Edits there count only after `flow resume {id}`.")
    };
    state.opened_work.iter().map(line).collect()
}

/// The notes that no agent had, though the run has succeeded. That happens where all who were to
/// get one were skipped, or failed and were allowed to.
pub(super) fn missed(state: &RunState, status: RunStatus) -> impl Iterator<Item = &NoteState> {
    let notes = state.notes.iter();
    notes.filter(move |note| status == RunStatus::Succeeded && note.heard_by.is_empty())
}
