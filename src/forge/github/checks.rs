//! GitHub's two kinds of checks: check runs, and the older statuses.

use serde::Deserialize;

use super::GitHub;
use crate::forge::{CiCheck, CiState, Result};
use crate::model::CommitId;

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    /// None until it has ended.
    conclusion: Option<String>,
    html_url: Option<String>,
    output: CheckOutput,
    app: Option<App>,
}

#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl From<CheckRun> for CiCheck {
    fn from(run: CheckRun) -> Self {
        let slug = run.app.and_then(|app| app.slug);
        let output = [run.output.title, run.output.summary, run.output.text];
        Self {
            name: run.name,
            state: match run.conclusion.as_deref() {
                Some("success") => CiState::Passed,
                Some("neutral" | "skipped") => CiState::Skipped,
                Some("failure" | "timed_out" | "startup_failure") => CiState::Failed,
                // A run that was cancelled, or that awaits an approval, needs a person.
                _ => CiState::Pending,
            },
            summary: Vec::from_iter(output.into_iter().flatten()).join("\n"),
            url: run.html_url,
            job: (slug.as_deref() == Some("github-actions")).then_some(run.id),
        }
    }
}

impl From<Status> for CiCheck {
    fn from(status: Status) -> Self {
        Self {
            name: status.context,
            state: match &*status.state {
                "success" => CiState::Passed,
                "failure" | "error" => CiState::Failed,
                _ => CiState::Pending,
            },
            summary: status.description.unwrap_or_default(),
            url: status.target_url,
            job: None,
        }
    }
}

impl GitHub {
    pub(super) async fn check_runs(&self, commit: &CommitId) -> Result<Vec<CiCheck>> {
        let path = self.list_path(&format!("/commits/{commit}/check-runs"));
        let runs = self
            .api
            .list_within(&path, |page: CheckRuns| page.check_runs);
        let mut runs = runs.await?;
        // A workflow that was cancelled in favour of a newer run would otherwise be awaited for ever.
        let ids: Vec<_> = runs.iter().map(|run| (run.name.clone(), run.id)).collect();
        runs.retain(|run| {
            let has_newer = ids
                .iter()
                .any(|(name, id)| *name == run.name && *id > run.id);
            !(has_newer && run.conclusion.as_deref() == Some("cancelled"))
        });
        Ok(runs.into_iter().map(CiCheck::from).collect())
    }

    pub(super) async fn statuses(&self, commit: &CommitId) -> Result<Vec<CiCheck>> {
        let path = self.list_path(&format!("/commits/{commit}/status"));
        let statuses = self.api.list_within(&path, |page: Statuses| page.statuses);
        Ok(statuses.await?.into_iter().map(CiCheck::from).collect())
    }
}
