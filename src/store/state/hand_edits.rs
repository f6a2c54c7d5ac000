//! The worktrees that are open to a person, and the edits that flow has found in them.

use super::RunState;
use crate::model::{CommitId, HandEdit, OpenedWork, Segment, UnitPath, WorktreeId};

#[derive(Clone, Debug)]
pub struct HandEditState {
    /// The event with which the edit was found.
    pub seq: u64,
    pub opened: OpenedWork,
    pub edit: HandEdit,
    /// Whether its work has gone on from it.
    pub is_taken: bool,
}

impl RunState {
    /// The edits of the work at `path`, in whichever try, that were made on work from `start`. They
    /// come oldest first.
    pub fn hand_edits_of<'a>(
        &'a self,
        path: &'a UnitPath,
        start: &'a CommitId,
    ) -> impl Iterator<Item = &'a HandEditState> {
        let edits = self.hand_edits.iter();
        edits.filter(move |it| it.opened.start == *start && it.opened.path.is_same_work_as(path))
    }

    pub(super) fn close_worktree(&mut self, worktree_id: WorktreeId, edit: Option<&HandEdit>) {
        self.closed_worktrees.insert(worktree_id);
        let is_closed = |opened: &mut OpenedWork| opened.worktree_id == worktree_id;
        let opened = self.opened_work.extract_if(.., is_closed).next();
        let (Some(opened), Some(edit)) = (opened, edit) else {
            return;
        };
        self.reopen_edited_work(&opened.path);
        self.hand_edits.push(HandEditState {
            seq: self.seq,
            opened,
            edit: edit.clone(),
            is_taken: false,
        });
    }

    /// Makes the next engine run the unit or the attempt at `path` again. A failure needs
    /// nothing, since a resume tries it again.
    fn reopen_edited_work(&mut self, path: &UnitPath) {
        let is_retried = |unit: UnitPath| {
            let ended = self.conclusion(&unit);
            ended.is_some_and(|ended| ended.is_retried_by_resume())
        };
        let task = path
            .parent()
            .filter(|it| matches!(it.last_segment(), Segment::Task(_)));
        let unit = task
            .as_ref()
            .and_then(UnitPath::parent)
            .unwrap_or(path.clone());
        if !unit.and_ancestors().all(is_retried) {
            self.reopen(&unit);
        }
        if let Some(Segment::Task(id)) = task.as_ref().map(UnitPath::last_segment)
            && let Some(swarm) = self.swarms.get_mut(&unit)
        {
            swarm.requeue_edited_task(id, self.seq);
        }
    }

    pub(super) fn mark_hand_edit_taken(&mut self, commit: &CommitId) {
        for state in &mut self.hand_edits {
            state.is_taken |= state.edit.commit == *commit;
        }
    }
}
