//! Gitea's checks, which are all statuses of a commit.

use indexmap::IndexMap;
use serde::Deserialize;

use super::Gitea;
use crate::forge::{CiCheck, CiState, Result};
use crate::model::CommitId;

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    status: String,
    description: String,
    target_url: String,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    html_url: String,
}

impl From<Status> for CiCheck {
    fn from(status: Status) -> Self {
        Self {
            name: status.context,
            state: match &*status.status {
                "success" => CiState::Passed,
                "skipped" => CiState::Skipped,
                // Gitea itself refuses a merge for a warning.
                "failure" | "error" | "warning" => CiState::Failed,
                _ => CiState::Pending,
            },
            summary: status.description,
            url: Some(status.target_url).filter(|url| !url.is_empty()),
            job: None,
        }
    }
}

impl Gitea {
    pub(super) async fn latest_statuses(&self, commit: &CommitId) -> Result<Vec<CiCheck>> {
        let path = self.list_path(&format!("/commits/{commit}/statuses"));
        let mut statuses: Vec<Status> = self.api.list(&format!("{path}&sort=leastindex")).await?;
        statuses.sort_by_key(|status| status.id);
        let by_name = statuses.into_iter().map(|it| (it.context.clone(), it));
        let latest: IndexMap<_, _> = by_name.collect();
        Ok(latest.into_values().map(CiCheck::from).collect())
    }

    /// A status links to its job's page, whose address does not hold the job's id.
    pub(super) async fn log_of_action(&self, check: &CiCheck) -> Result<Option<String>> {
        let Some(page) = check
            .url
            .as_ref()
            .filter(|url| url.contains("/actions/runs/"))
        else {
            return Ok(None);
        };
        let path = format!("{}&status=failure", self.list_path("/actions/jobs"));
        let jobs = self.api.list_within(&path, |page: Jobs| page.jobs).await?;
        let Some(job) = jobs.iter().find(|job| job.html_url.ends_with(page)) else {
            return Ok(None);
        };
        let path = self.api.in_repo(&format!("/actions/jobs/{}/logs", job.id));
        self.api.get_text(&path).await.map(Some)
    }
}
