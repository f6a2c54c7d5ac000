//! The list of runs, a page at a time, with the total of all that match its filters.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Page;
use crate::base::text;
use crate::model::{Cost, RunStatus};
use crate::store::RunRow;
use crate::view::details::known_cost;
use crate::view::format::project_name;
use crate::view::status::DAMAGED;

const RUNS_ON_A_PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RunFilter {
    /// Empty for any.
    status: String,
    /// Text to find in a run's id, workflow, project or note, in any case.
    search: String,
    /// Page 0 holds the latest runs.
    page: usize,
}

#[derive(Serialize)]
pub struct RunList {
    /// Oldest first, like every page.
    #[serde(flatten)]
    page: Page<ListedRun>,
    /// Such as `3 runs, $1.20 and 2 unpriced calls`. Mocked runs cost nothing.
    total: String,
}

#[derive(Serialize)]
pub struct ListedRun {
    id: String,
    workflow: String,
    project: String,
    project_name: String,
    status: String,
    is_mocked: bool,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    calls: Option<u32>,
    cost: Option<String>,
    #[serde(skip)]
    real_cost: Cost,
    /// Why it ended as it did, or else its branch.
    note: String,
}

impl ListedRun {
    /// `status` is None for a run whose record cannot be read.
    pub fn of(row: &RunRow, status: Option<RunStatus>, is_mocked: bool) -> Self {
        let summary = row.summary.as_ref();
        let note = summary.and_then(|it| it.reason.as_ref().or(it.branch.as_ref()));
        let real_cost = summary.filter(|_| !is_mocked).map(|it| Cost {
            cost_usd: it.cost_usd,
            unpriced_calls: it.unpriced_calls,
        });
        Self {
            id: row.id.clone(),
            workflow: text::headline(summary.map_or("", |it| &it.workflow), 200),
            project: text::printable(&row.project.to_string_lossy()).into_owned(),
            project_name: project_name(&row.project),
            status: status.map_or_else(|| DAMAGED.to_owned(), |status| status.to_string()),
            is_mocked,
            started_at: summary.map(|it| it.started_at),
            ended_at: summary.and_then(|it| it.ended_at),
            calls: summary.map(|it| it.calls),
            cost: summary.and_then(known_cost),
            real_cost: real_cost.unwrap_or_default(),
            note: text::headline(note.map_or("", String::as_str), 600),
        }
    }

    fn matches(&self, filter: &RunFilter) -> bool {
        let search = filter.search.trim().to_lowercase();
        let texts = [&self.id, &self.workflow, &self.project_name, &self.note];
        (filter.status.is_empty() || filter.status == self.status)
            && texts
                .iter()
                .any(|text| text.to_lowercase().contains(&search))
    }
}

/// `runs` come oldest first.
pub fn run_list(mut runs: Vec<ListedRun>, filter: &RunFilter) -> RunList {
    runs.retain(|run| run.matches(filter));
    let mut cost = Cost::default();
    for run in &runs {
        cost.add(run.real_cost);
    }
    let mut total = vec![text::count(runs.len(), "run")];
    total.extend(text::cost(cost.cost_usd, cost.unpriced_calls));
    let mocked = runs.iter().filter(|run| run.is_mocked).count();
    if mocked > 0 && total.len() > 1 {
        total.push(format!("without {}", text::count(mocked, "mocked run")));
    }
    RunList {
        total: total.join(", "),
        page: Page::from_end(runs, RUNS_ON_A_PAGE, filter.page),
    }
}
