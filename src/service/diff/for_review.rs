//! Gathers what a person needs to review a run's changes, or a part of them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::unfinished::UnfinishedWork;
use super::{repo_and_base, work_of};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::git::{BlobId, Repo};
use crate::model::{CommitId, KeepChanges, Range, UnitPath};
use crate::service::{Runs, Service, find_phase};
use crate::store::{PanelRecord, RunState};
use crate::view::pages::changes::{
    ChangesPage, PanelFindings, PlacedFinding, Side, findings_of_panels,
};
use crate::view::pages::{FileLines, file_lines};

/// How many panels' findings are shown. Placing those of one takes two git commands.
const MAX_PANELS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReviewScope {
    /// None for the whole run.
    phase: Option<String>,
    /// The round of that phase at whose end the diff begins. None for the phase's start.
    from: Option<u32>,
    /// The round at whose end the diff ends. None for the phase's latest work.
    to: Option<u32>,
}

/// A file's contents before and after a change. None where there is no file.
#[derive(Deserialize)]
pub struct FileRequest {
    old: Option<BlobId>,
    new: Option<BlobId>,
    path: String,
    /// How many lines of the change the reader has already.
    #[serde(default)]
    skip: usize,
}

impl Service {
    /// Unlike [`changes`](Self::changes), this takes in the work of a run that is still under way.
    pub async fn changes_to_review(&self, run: &str, scope: &ReviewScope) -> Result<ChangesPage> {
        let runs = Runs::open(&self.home)?;
        let (state, status) = runs.load(&self.project, Some(run))?;
        let (repo, base) = repo_and_base(&state).await?;
        let unfinished = UnfinishedWork {
            state: &state,
            repo: &repo,
            home: &runs.home,
        };
        let mut work = work_of(&unfinished, base, scope.phase.as_deref()).await?;
        let mut remarks = Vec::new();
        let mut rounds = BTreeMap::new();
        let mut unit = None;
        if let Some(phase) = &scope.phase {
            let latest = find_phase(&state, phase)?.pop();
            unit = latest.map(|path| state.innermost_repetition(&path));
            rounds.extend(unit.iter().flat_map(|path| commits_of_rounds(&state, path)));
        } else if !status.is_finished()
            && let Some(all_work) = unfinished.with_work_under_way(&work.range).await?
        {
            let under_way = Range::between(&work.range.to, &all_work.range.to);
            if !repo.changed(&under_way).await?.is_empty() {
                remarks.push(
                    "This includes unfinished work, which may not pass its check or review."
                        .to_owned(),
                );
            }
            work.range = all_work.range;
            work.left_out_conflicts = all_work.left_out_conflicts.or(work.left_out_conflicts);
        }
        if scope.phase.is_none() && has_failed_work(&state) {
            remarks.push(
                "Work that failed is not in this. To see it, choose it under Part.".to_owned(),
            );
        }
        if let Some(files) = &work.left_out_conflicts {
            let files = text::list(files, 10);
            remarks.push(format!(
                "Work that conflicts with the rest is left out ({files})."
            ));
        }
        let range = scope.narrow(work.range, &rounds)?;
        let mut panels =
            findings_of_panels(&state, |record| scope.has_panel(record, unit.as_ref()));
        if panels.len() > MAX_PANELS {
            panels.drain(..panels.len() - MAX_PANELS);
            remarks.push(format!("Only the findings of the latest {MAX_PANELS} panels are shown. Choose a part to see all of its own."));
        }
        let findings = place_findings(&repo, &range, panels).await;
        let changes = repo.file_changes(&range).await?;
        Ok(ChangesPage {
            remarks,
            rounds: rounds.into_keys().collect(),
            ..ChangesPage::new(&state, &changes, findings)
        })
    }

    pub async fn lines_of_file(&self, run: &str, request: FileRequest) -> Result<FileLines> {
        // A page asks for many files, so this reads none of the run's events.
        let runs = Runs::open(&self.home)?;
        let id = runs.find(&self.project, Some(run))?;
        let repo = match runs.store.runs_starting_with(&id)?.pop() {
            Some(row) => Repo::discover(&row.project).await?,
            None => None,
        };
        let repo =
            repo.ok_or_else(|| Error::usage(format!("the repository of run {id} is gone")))?;
        let patch = repo.patch_between(request.old, request.new).await?;
        Ok(file_lines(patch, &request.path, request.skip))
    }
}

impl ReviewScope {
    fn narrow(&self, whole: Range, rounds: &BTreeMap<u32, CommitId>) -> Result<Range> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            return Err(Error::usage(
                "the round to compare from is later than the one to compare to",
            ));
        }
        let end_of = |round: Option<u32>, otherwise: CommitId| match round {
            None => Ok(otherwise),
            Some(round) => {
                let missing = || Error::usage(format!("that work has no round {round}"));
                rounds.get(&round).cloned().ok_or_else(missing)
            }
        };
        Ok(Range {
            from: end_of(self.from, whole.from)?,
            to: end_of(self.to, whole.to)?,
        })
    }

    /// `unit` is the latest try or pass of the scope's phase.
    fn has_panel(&self, record: &PanelRecord, unit: Option<&UnitPath>) -> bool {
        let rounds = self.from.unwrap_or(0)..=self.to.unwrap_or(u32::MAX);
        let is_in_phase = |phase: &String| match unit {
            Some(unit) if self.from.or(self.to).is_some() => record.path == *unit,
            _ => record.path.is_within(phase),
        };
        self.phase.as_ref().is_none_or(is_in_phase) && rounds.contains(&record.round)
    }
}

/// Whether a phase, an item or an attempt at a task has failed after it changed something.
fn has_failed_work(state: &RunState) -> bool {
    let mut conclusions = state
        .units
        .values()
        .filter_map(|unit| unit.ended.as_deref());
    let mut attempts = state.swarms.values().flat_map(|swarm| &swarm.attempts);
    conclusions.any(|it| it.has_failed() && it.result.commit != it.result.start)
        || attempts.any(|attempt| attempt.end().is_some_and(|end| end.kept_at.is_some()))
}

/// The commit at which the author of the unit at `path` ended each of its rounds.
fn commits_of_rounds(state: &RunState, path: &UnitPath) -> BTreeMap<u32, CommitId> {
    let mut commits = BTreeMap::new();
    for call in state.calls.values() {
        if call.path == *path
            && call.request.keep != KeepChanges::Nothing
            && let Some(commit) = call.commit()
        {
            // Work that is redone starts again at round 1, and its later rounds no longer count.
            commits.retain(|round, _| *round < call.request.round);
            commits.insert(call.request.round, commit.clone());
        }
    }
    commits
}

/// A finding's line can be trusted only where its file is as the reviewer saw it.
async fn place_findings(
    repo: &Repo,
    range: &Range,
    panels: Vec<PanelFindings>,
) -> Vec<PlacedFinding> {
    let mut placed = Vec::new();
    for mut panel in panels {
        if let Some(reviewed) = &panel.reviewed_commit {
            // The new side comes last, so that it wins where the file is the same on both.
            for (side, end) in [(Side::Old, &range.from), (Side::New, &range.to)] {
                // The reviewed commit may have been pruned since, and the diff does not need it.
                let Ok(changed) = repo.changed(&Range::between(reviewed, end)).await else {
                    continue;
                };
                for finding in &mut panel.findings {
                    if finding
                        .file()
                        .is_some_and(|file| changed.iter().all(|it| it != file))
                    {
                        finding.side = Some(side);
                    }
                }
            }
        }
        placed.extend(panel.findings);
    }
    placed
}
