//! Finds the commits between which a run, or one of its phases, made its changes.

mod for_review;
mod unfinished;

use super::{Runs, Service, find_phase};
use crate::base::error::{Error, Result};
use crate::git::Repo;
use crate::model::{CommitId, Range, UnitPath};
use crate::store::RunState;
pub use for_review::{FileRequest, ReviewScope};
use unfinished::{UnfinishedWork, WorkSoFar};

pub struct DiffRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    /// The path of one phase, whose changes count even if it failed or has not ended. None means
    /// the whole run.
    pub phase: Option<String>,
}

pub struct Changes {
    pub repo: Repo,
    /// Its two ends are the same if nothing has changed.
    pub range: Range,
    /// Where the work so far has conflicts, the conflicting work is left out of `range`. These are
    /// its files.
    pub left_out_conflicts: Option<Vec<String>>,
}

impl Service {
    pub async fn changes(&self, request: &DiffRequest) -> Result<Changes> {
        let runs = Runs::open(&self.home)?;
        let (state, _) = runs.load(&self.project, request.run.as_deref())?;
        let (repo, base) = repo_and_base(&state).await?;
        let unfinished = UnfinishedWork {
            state: &state,
            repo: &repo,
            home: &runs.home,
        };
        let work = work_of(&unfinished, base, request.phase.as_deref()).await?;
        Ok(Changes {
            repo,
            range: work.range,
            left_out_conflicts: work.left_out_conflicts,
        })
    }
}

async fn repo_and_base(state: &RunState) -> Result<(Repo, &CommitId)> {
    let repo = Repo::discover(&state.origin.project).await?;
    match (repo, &state.origin.base) {
        (_, None) => Err(no_diff(state, "it had no isolation, and made no commits")),
        (None, _) => Err(no_diff(state, "its repository is gone")),
        (Some(repo), Some(base)) => Ok((repo, base)),
    }
}

async fn work_of(
    unfinished: &UnfinishedWork<'_>,
    base: &CommitId,
    phase: Option<&str>,
) -> Result<WorkSoFar> {
    match phase {
        None => work_of_run(unfinished, base).await,
        Some(phase) => {
            let work = work_of_phase(unfinished, phase).await?;
            Ok(work.unwrap_or_else(|| WorkSoFar::between(base, base)))
        }
    }
}

fn no_diff(state: &RunState, why: &str) -> Error {
    Error::usage(format!("run {} has no diff: {why}", state.id))
        .help(format!("look in {}", state.origin.project.display()))
}

async fn work_of_run(unfinished: &UnfinishedWork<'_>, base: &CommitId) -> Result<WorkSoFar> {
    let state = unfinished.state;
    let ending = state
        .following
        .ending_if_done
        .as_ref()
        .or(state.ending.as_ref());
    match ending.and_then(|ending| ending.commit.as_ref()) {
        Some(result) => Ok(WorkSoFar::between(
            state.merged_base().unwrap_or(base),
            result,
        )),
        None => unfinished.of_run(base).await,
    }
}

/// Takes the phase's latest try or pass. Gives None if the phase has no commits.
async fn work_of_phase(unfinished: &UnfinishedWork<'_>, phase: &str) -> Result<Option<WorkSoFar>> {
    let Some(path) = find_phase(unfinished.state, phase)?.pop() else {
        return Ok(None);
    };
    match range_if_ended(unfinished.state, &path) {
        Some(range) => Ok(Some(WorkSoFar::between(&range.from, &range.to))),
        None => unfinished.of_phase(&path).await,
    }
}

fn range_if_ended(state: &RunState, path: &UnitPath) -> Option<Range> {
    let conclusion = state.conclusion(path);
    if let Some(range) = conclusion.and_then(|conclusion| conclusion.result.range()) {
        return Some(range);
    }
    // A worker may have merged the swarm's newer commits into its own. Starting at its latest base
    // leaves those out.
    let mut attempts = state.swarms.values().flat_map(|swarm| &swarm.attempts);
    let attempt = attempts.rfind(|attempt| attempt.path == *path)?;
    Some(Range {
        from: attempt.base.clone(),
        to: attempt.end()?.commit.clone()?,
    })
}
