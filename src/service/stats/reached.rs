//! Finds out from git whether runs' work has reached a branch, by a merge, a squash or a rebase.
//!
//! Two runs may have made the very same change, and only one of them was taken. So each commit on
//! the branch counts for one run at most.

use std::collections::{HashMap, HashSet};

use crate::base::error::{Error, Result};
use crate::git::{LoggedCommit, Repo};
use crate::model::{CommitId, Range};
use crate::store::Store;

/// Where work is looked for once its own target has been deleted, in order.
const USUAL_TARGETS: [&str; 2] = ["main", "master"];
/// The trailer of a tidy commit, which a squash or a rebase usually keeps.
const RUN_TRAILER: &str = "Flow-Run: ";

pub struct BranchedWork<'a> {
    pub run: &'a str,
    /// What the run's branch holds.
    pub range: &'a Range,
}

type Commits = HashMap<CommitId, LoggedCommit>;

/// Whether each work has reached `target`, by its run. `works` come latest first. One whose commits
/// are gone is left out.
pub async fn runs_that_reached(
    repo: &Repo,
    store: &Store,
    target: Option<&str>,
    works: &[BranchedWork<'_>],
) -> Result<HashMap<String, bool>> {
    let targets = tips_of_target(repo, target).await?;
    let targets = Vec::from_iter(&targets);
    let ends = works.iter().flat_map(|it| [&it.range.from, &it.range.to]);
    let existing = repo.existing(&Vec::from_iter(ends)).await?;
    let is_whole = |range: &Range| existing.contains(&range.from) && existing.contains(&range.to);
    let works = Vec::from_iter(works.iter().filter(|work| is_whole(work.range)));
    let tips = Vec::from_iter(works.iter().map(|work| &work.range.to));
    let unmerged_commits = by_id(repo.log(&tips, &targets).await?);
    let (unmerged, merged): (Vec<_>, Vec<_>) = works
        .iter()
        .copied()
        .partition(|work| unmerged_commits.contains_key(&work.range.to));
    let mut reached = HashMap::from_iter(merged.iter().map(|work| (work.run.to_owned(), true)));
    let Some(oldest) = unmerged.last() else {
        return Ok(reached);
    };

    // What the oldest of them started from cannot hold the work of any.
    let mut new_commits = by_id(repo.log(&targets, &[&oldest.range.from]).await?);
    for work in merged {
        for id in first_parent_line(work.range, &new_commits) {
            new_commits.remove(&id);
        }
    }
    let trailers = take_commits_with_trailers(&mut new_commits);
    let own_changes = Vec::from_iter(
        unmerged
            .iter()
            .map(|it| changes_in(it.range, &unmerged_commits)),
    );
    let new_changes = Vec::from_iter(new_commits.values().filter_map(LoggedCommit::change));

    let mut patch_ids = PatchIds::load(store);
    if !new_changes.is_empty() {
        patch_ids.add(repo, &new_changes).await?;
        patch_ids.add(repo, own_changes.iter().flatten()).await?;
        patch_ids
            .add(repo, unmerged.iter().map(|it| it.range))
            .await?;
    }
    let mut untaken = PatchCounts::default();
    for id in new_changes.iter().filter_map(|change| patch_ids.of(change)) {
        *untaken.0.entry(id).or_default() += 1;
    }
    for (work, changes) in unmerged.iter().zip(&own_changes) {
        let has_trailers = trailers
            .get(work.run)
            .is_some_and(|it| *it >= changes.len());
        let as_one_commit = Vec::from_iter(patch_ids.of(work.range));
        let one_by_one = Vec::from_iter(changes.iter().filter_map(|it| patch_ids.of(it)));
        let has_reached = has_trailers || untaken.take(&as_one_commit) || untaken.take(&one_by_one);
        reached.insert(work.run.to_owned(), has_reached);
    }
    Ok(reached)
}

/// The branch's tip here and on each remote, since a merged pull request may be fetched and not yet
/// pulled.
async fn tips_of_target(repo: &Repo, target: Option<&str>) -> Result<Vec<CommitId>> {
    for name in target.into_iter().chain(USUAL_TARGETS) {
        let on_remotes = repo.refs(&format!("refs/remotes/*/{name}")).await?;
        let mut tips = Vec::from_iter(on_remotes.into_iter().map(|(_, tip)| tip));
        tips.extend(repo.branch_tip(name).await?);
        if !tips.is_empty() {
            return Ok(tips);
        }
    }
    let name = target.unwrap_or(USUAL_TARGETS[0]);
    Err(Error::new(format!("there is no branch {name}")))
}

fn by_id(commits: Vec<LoggedCommit>) -> Commits {
    let pairs = commits.into_iter().map(|it| (it.id.clone(), it));
    pairs.collect()
}

/// Empty if that line does not lead from the end of `range` to its start.
fn first_parent_line(range: &Range, commits: &Commits) -> Vec<CommitId> {
    let mut line = Vec::new();
    let mut id = &range.to;
    while *id != range.from {
        let Some(parent) = commits.get(id).and_then(|it| it.parents.first()) else {
            return Vec::new();
        };
        line.push(id.clone());
        id = parent;
    }
    line
}

/// The change of each of `commits` that is in `range`. Merges have none.
fn changes_in(range: &Range, commits: &Commits) -> Vec<Range> {
    let mut changes = Vec::new();
    let mut seen = HashSet::from([&range.from]);
    let mut to_visit = vec![&range.to];
    while let Some(id) = to_visit.pop() {
        if let Some(commit) = commits.get(id).filter(|_| seen.insert(id)) {
            changes.extend(commit.change());
            to_visit.extend(&commit.parents);
        }
    }
    changes
}

/// Takes out the commits that name their runs, and counts how often each run is named.
fn take_commits_with_trailers(commits: &mut Commits) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    commits.retain(|_, commit| {
        let lines = commit.message.lines();
        let runs = Vec::from_iter(lines.filter_map(|line| line.trim().strip_prefix(RUN_TRAILER)));
        for run in &runs {
            *counts.entry((*run).to_owned()).or_default() += 1;
        }
        runs.is_empty()
    });
    counts
}

/// How many commits have each patch id.
#[derive(Default)]
struct PatchCounts<'a>(HashMap<&'a str, usize>);

impl PatchCounts<'_> {
    /// Takes one commit for each of `ids`. It takes none, and gives false, if any is lacking.
    fn take(&mut self, ids: &[&str]) -> bool {
        let is_there = |id: &&str| self.0.get(*id).is_some_and(|count| *count > 0);
        if ids.is_empty() || !ids.iter().all(is_there) {
            return false;
        }
        for id in ids {
            if let Some(count) = self.0.get_mut(*id) {
                *count = count.saturating_sub(1);
            }
        }
        true
    }
}

/// Patch ids take a diff each, and never change, so the journal keeps them.
struct PatchIds<'a> {
    store: &'a Store,
    /// The id of an empty change is empty.
    known: HashMap<String, String>,
}

fn name_of(change: &Range) -> String {
    format!("{}..{}", change.from, change.to)
}

impl<'a> PatchIds<'a> {
    fn load(store: &'a Store) -> Self {
        let known = store.patch_ids();
        Self { store, known }
    }

    async fn add(&mut self, repo: &Repo, changes: impl IntoIterator<Item = &Range>) -> Result<()> {
        let mut ends = HashSet::new();
        let mut missing = Vec::from_iter(changes);
        missing.retain(|it| !self.known.contains_key(&name_of(it)) && ends.insert(&it.to));
        if missing.is_empty() {
            return Ok(());
        }
        let mut found = repo.patch_ids(&missing).await?;
        let with_id = |it: &&Range| (name_of(it), found.remove(&it.to).unwrap_or_default());
        let new = Vec::from_iter(missing.iter().map(with_id));
        // Ids that cannot be kept are worked out again next time.
        let _ = self.store.keep_patch_ids(&new);
        self.known.extend(new);
        Ok(())
    }

    fn of(&self, change: &Range) -> Option<&str> {
        let id = self.known.get(&name_of(change))?;
        (!id.is_empty()).then_some(id)
    }
}
