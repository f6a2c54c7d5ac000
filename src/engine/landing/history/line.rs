//! Puts the parts of a run's work in one line, which ends in the very files of the result.
//!
//! Each part is merged into all those before it, and the merged files are the next commit's. A part
//! that conflicts waits for the commit in which the run resolved that conflict.

use super::parts::Part;
use crate::base::error::Result;
use crate::git::History;
use crate::model::{CommitId, TreeId};

/// One commit of the line.
pub struct PlannedCommit<'p> {
    pub tree: TreeId,
    /// The parts that it holds, oldest first. It may hold none, if the run has none.
    pub parts: Vec<&'p Part>,
}

pub async fn arrange<'p>(
    history: &dyn History,
    base: &CommitId,
    parts: &'p [Part],
    result: &CommitId,
) -> Result<Vec<PlannedCommit<'p>>> {
    let mut line = LineBuilder {
        history,
        merged: base.clone(),
        waiting: Vec::new(),
        commits: Vec::new(),
    };
    for (index, part) in parts.iter().enumerate() {
        if !line.waiting.is_empty() && !line.waits_for_later_pass(&parts[index..]) {
            line.advance_to(&part.start).await?;
        }
        line.waiting.push(part);
        if !has_later_pass(part, &parts[index + 1..]) {
            line.advance_to(&part.end).await?;
        }
    }
    line.end_with(result).await
}

/// The passes of a loop make one commit, so that no draft which a later pass replaced is kept.
fn has_later_pass(part: &Part, later: &[Part]) -> bool {
    let is_pass_of_it = |other: &Part| other.path.public() == part.path.public();
    part.path.segments().any(|it| it.is_repetition()) && later.iter().any(is_pass_of_it)
}

struct LineBuilder<'a, 'p> {
    history: &'a dyn History,
    /// A commit with the files of the line so far, which descends from each part that they hold.
    merged: CommitId,
    /// The parts that are in no commit of the line yet.
    waiting: Vec<&'p Part>,
    commits: Vec<PlannedCommit<'p>>,
}

impl<'p> LineBuilder<'_, 'p> {
    fn waits_for_later_pass(&self, later: &[Part]) -> bool {
        self.waiting.iter().any(|part| has_later_pass(part, later))
    }

    /// Adds a commit for the waiting parts that `commit` holds, unless it conflicts with the line.
    async fn advance_to(&mut self, commit: &CommitId) -> Result<()> {
        let history = self.history;
        let (mut held, mut still_waiting) = (Vec::new(), Vec::new());
        for part in &self.waiting {
            if part.end == *commit || history.contains(commit, &part.end).await? {
                held.push(*part);
            } else {
                still_waiting.push(*part);
            }
        }
        if held.is_empty() {
            return Ok(());
        }
        let join = history
            .join(&self.merged, std::slice::from_ref(commit), "Merge")
            .await?;
        if !join.conflicts.is_empty() {
            return Ok(());
        }
        if history.differ(&self.merged, &join.commit).await? {
            let tree = join.commit.tree();
            self.commits.push(PlannedCommit { tree, parts: held });
        }
        self.merged = join.commit;
        self.waiting = still_waiting;
        Ok(())
    }

    /// Whatever the line still lacks goes into the commit of the waiting parts, or else the last.
    async fn end_with(mut self, result: &CommitId) -> Result<Vec<PlannedCommit<'p>>> {
        if self.history.differ(&self.merged, result).await? {
            let tree = result.tree();
            match self.commits.last_mut().filter(|_| self.waiting.is_empty()) {
                Some(last) => last.tree = tree,
                None => self.commits.push(PlannedCommit {
                    tree,
                    parts: self.waiting,
                }),
            }
        }
        Ok(self.commits)
    }
}
