//! Gathers the figures of many runs, for `flow stats`.

mod reached;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::{Runs, Service};
use crate::base::error::Result;
use crate::base::text;
use crate::git::Repo;
use crate::store::Store;
use crate::view::stats::{CountedRun, GroupedBy, Stats};
use reached::{BranchedWork, runs_that_reached};

#[derive(Default)]
pub struct StatsRequest {
    pub by: GroupedBy,
    /// Only the runs that started within this time count.
    pub since: Option<Duration>,
    pub is_of_all_projects: bool,
}

impl Service {
    /// Also gives a sentence about each thing that had to be left out.
    pub async fn stats(&self, request: &StatsRequest) -> Result<(Stats, Vec<String>)> {
        let store = Runs::open(&self.home)?.store;
        let mut notices = Vec::new();
        let mut runs = self.counted_runs(&store, request, &mut notices)?;
        if request.by == GroupedBy::Workflow {
            find_which_reached_their_targets(&store, &mut runs, &mut notices).await;
        }
        Ok((Stats::of(&runs, request.by), notices))
    }

    /// The runs that count, latest first.
    pub(super) fn counted_runs(
        &self,
        store: &Store,
        request: &StatsRequest,
        notices: &mut Vec<String>,
    ) -> Result<Vec<CountedRun>> {
        let project = (!request.is_of_all_projects).then_some(self.project.root.as_path());
        let mut rows = store.runs(project, None)?;
        // A time before the calendar's start leaves nothing out.
        let earliest = request
            .since
            .and_then(|since| Timestamp::now().checked_sub(since).ok());
        rows.retain(|row| {
            let summary = row.summary.as_ref();
            summary.is_none_or(|it| Some(it.started_at) >= earliest)
        });
        let found = store.figures_of(rows);
        for error in found.damaged {
            notices.push(format!("left out: {}", error.message));
        }
        let mut runs = Vec::new();
        for (row, figures) in found.runs {
            match row.summary {
                _ if figures.is_mocked => {}
                None => notices.push(format!("left out: run {} is damaged", row.id)),
                Some(summary) => runs.push(CountedRun {
                    id: row.id,
                    project: row.project,
                    summary,
                    figures,
                    has_reached_target: None,
                }),
            }
        }
        Ok(runs)
    }
}

async fn find_which_reached_their_targets(
    store: &Store,
    runs: &mut [CountedRun],
    notices: &mut Vec<String>,
) {
    let mut known = HashMap::new();
    let mut to_look_up = IndexMap::<_, Vec<BranchedWork>>::new();
    for run in runs.iter().filter(|run| run.summary.status.is_over()) {
        let Some(delivery) = &run.figures.delivery else {
            continue;
        };
        match &delivery.work {
            Some(range) if !delivery.was_seen_merged => {
                let place = (run.project.as_path(), delivery.target.as_deref());
                let work = BranchedWork {
                    run: &run.id,
                    first_base: &delivery.first_base,
                    range,
                };
                to_look_up.entry(place).or_default().push(work);
            }
            _ => _ = known.insert(run.id.clone(), delivery.was_seen_merged),
        }
    }
    for ((project, target), works) in to_look_up {
        let why_unknown = match look_up(store, project, target, &works).await {
            Ok(found) => {
                known.extend(found);
                "the repository no longer has the commits".to_owned()
            }
            Err(why) => why,
        };
        let unknown = works.iter().filter(|work| !known.contains_key(work.run));
        let ids = text::list(unknown.map(|work| work.run), 5);
        if !ids.is_empty() {
            notices.push(format!(
                "cannot tell whether the work of {ids} reached its target: {why_unknown}"
            ));
        }
    }
    for run in runs {
        run.has_reached_target = known.remove(&run.id);
    }
}

async fn look_up(
    store: &Store,
    project: &Path,
    target: Option<&str>,
    works: &[BranchedWork<'_>],
) -> Result<HashMap<String, bool>, String> {
    let repo = Repo::discover(project).await.ok().flatten();
    let repo = repo.ok_or_else(|| format!("there is no repository at {}", project.display()))?;
    let found = runs_that_reached(&repo, store, target, works).await;
    found.map_err(|error| error.message)
}
