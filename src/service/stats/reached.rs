//! Finds out from git whether runs' work has reached a branch, by a merge, a squash or a rebase.
//!
//! Two runs may have made the very same change, and only one of them was taken. So each commit on
//! the branch counts for one run at most.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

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
    pub first_base: &'a CommitId,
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
    let works = those_with_their_commits(repo, works).await?;
    let tips = Vec::from_iter(works.iter().map(|work| &work.range.to));
    let unmerged_commits = by_id(repo.log(&tips, &targets).await?);
    let is_merged = |work: &&BranchedWork| !unmerged_commits.contains_key(&work.range.to);
    let (merged, unmerged): (Vec<_>, Vec<_>) = works.into_iter().partition(is_merged);
    let mut reached = HashMap::from_iter(merged.iter().map(|work| (work.run.to_owned(), true)));
    let Some(oldest) = unmerged.last() else {
        return Ok(reached);
    };

    // What the oldest of them started from cannot hold the work of any.
    let mut new_commits = by_id(repo.log(&targets, &[oldest.first_base]).await?);
    for work in merged {
        for id in first_parent_line(work.range, &new_commits) {
            new_commits.remove(&id);
        }
    }
    let own_changes = Vec::from_iter(
        unmerged
            .iter()
            .map(|it| changes_in(it.range, &unmerged_commits)),
    );
    let mut patch_ids = PatchIds::load(store);
    if !new_commits.is_empty() {
        let new_changes = Vec::from_iter(new_commits.values().filter_map(LoggedCommit::change));
        patch_ids.add(repo, &new_changes).await?;
        patch_ids.add(repo, own_changes.iter().flatten()).await?;
        patch_ids
            .add(repo, unmerged.iter().map(|it| it.range))
            .await?;
    }
    let mut on_target = CommitsOnTarget::new(&new_commits, &patch_ids);
    for (work, changes) in unmerged.iter().zip(&own_changes) {
        reached.insert(work.run.to_owned(), on_target.claim(work, changes));
    }
    Ok(reached)
}

async fn those_with_their_commits<'w, 'a>(
    repo: &Repo,
    works: &'w [BranchedWork<'a>],
) -> Result<Vec<&'w BranchedWork<'a>>> {
    let commits_of = |work: &BranchedWork<'a>| [work.first_base, &work.range.from, &work.range.to];
    let all = IndexSet::<_>::from_iter(works.iter().flat_map(commits_of));
    let existing = repo.existing(&Vec::from_iter(all)).await?;
    let is_whole =
        |work: &&BranchedWork<'a>| commits_of(work).iter().all(|id| existing.contains(id));
    Ok(works.iter().filter(is_whole).collect())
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

/// The commits that a squash or a rebase may have made.
struct CommitsOnTarget<'a> {
    patch_ids: &'a PatchIds<'a>,
    /// How many trailers name each run.
    trailers: HashMap<&'a str, usize>,
    /// The commits that no run has claimed, by the run that their first trailer names, if any.
    unclaimed: HashMap<Option<&'a str>, PatchCounts<'a>>,
}

impl<'a> CommitsOnTarget<'a> {
    fn new(commits: &'a Commits, patch_ids: &'a PatchIds<'a>) -> Self {
        let mut trailers = HashMap::new();
        let mut unclaimed = HashMap::<_, PatchCounts>::new();
        for commit in commits.values() {
            let lines = commit.message.lines();
            let runs =
                Vec::from_iter(lines.filter_map(|line| line.trim().strip_prefix(RUN_TRAILER)));
            for run in &runs {
                *trailers.entry(*run).or_default() += 1;
            }
            if let Some(id) = commit.change().and_then(|change| patch_ids.of(&change)) {
                let counts = unclaimed.entry(runs.first().copied()).or_default();
                *counts.0.entry(id).or_default() += 1;
            }
        }
        Self {
            patch_ids,
            trailers,
            unclaimed,
        }
    }

    /// Whether the work is among them. `changes` are those of its own commits.
    fn claim(&mut self, work: &BranchedWork<'a>, changes: &[Range]) -> bool {
        if self
            .trailers
            .get(work.run)
            .is_some_and(|count| *count >= changes.len())
        {
            return true;
        }
        let as_one_commit = Vec::from_iter(self.patch_ids.of(work.range));
        let one_by_one = Vec::from_iter(changes.iter().filter_map(|it| self.patch_ids.of(it)));
        for named_run in [Some(work.run), None] {
            let counts = self.unclaimed.entry(named_run).or_default();
            for ids in [&as_one_commit, &one_by_one] {
                if counts.take(ids) {
                    return true;
                }
            }
        }
        false
    }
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
