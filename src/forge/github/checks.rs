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
    check_suite: Option<CheckSuite>,
}

#[derive(Deserialize, PartialEq)]
struct CheckSuite {
    id: u64,
}

#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    id: u64,
    slug: Option<String>,
}

#[derive(Deserialize)]
struct WorkflowRuns {
    workflow_runs: Vec<WorkflowRun>,
}

/// One run of a workflow of GitHub Actions. Each has a check suite of its own.
#[derive(Deserialize)]
struct WorkflowRun {
    check_suite_id: Option<u64>,
    workflow_id: u64,
    event: String,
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

impl CheckRun {
    fn is_job_of_actions(&self) -> bool {
        let slug = self.app.as_ref().and_then(|app| app.slug.as_deref());
        slug == Some("github-actions")
    }

    /// The workflow of a job of Actions, and the event that started it.
    fn workflow<'a>(&self, workflow_runs: &'a [WorkflowRun]) -> Option<(u64, &'a str)> {
        let suite = Some(self.check_suite.as_ref()?.id);
        let run = workflow_runs.iter().find(|it| it.check_suite_id == suite)?;
        Some((run.workflow_id, &run.event))
    }

    /// Whether this run was cancelled, and its app has made `other` since, under the same name.
    fn may_be_replaced_by(&self, other: &Self) -> bool {
        let apps = self.app.as_ref().zip(other.app.as_ref());
        self.conclusion.as_deref() == Some("cancelled")
            && other.id > self.id
            && other.name == self.name
            && apps.is_some_and(|(own, others)| own.id == others.id)
            // A run that was skipped has not done the cancelled one's work.
            && other.conclusion.as_deref() != Some("skipped")
    }

    fn is_replaced_by(&self, other: &Self, workflow_runs: &[WorkflowRun]) -> bool {
        if !self.may_be_replaced_by(other) {
            return false;
        }
        if !self.is_job_of_actions() {
            return true;
        }
        // All workflows share one app, and their jobs often share a name.
        let workflow = self.workflow(workflow_runs);
        let is_same_workflow = workflow.is_some() && workflow == other.workflow(workflow_runs);
        let is_same_suite = self.check_suite.is_some() && self.check_suite == other.check_suite;
        is_same_workflow || is_same_suite
    }
}

/// A run that was cancelled in favour of a newer one would otherwise be awaited for ever.
fn without_replaced(mut runs: Vec<CheckRun>, workflow_runs: &[WorkflowRun]) -> Vec<CheckRun> {
    let is_replaced = |run: &&CheckRun| runs.iter().any(|it| run.is_replaced_by(it, workflow_runs));
    let replaced: Vec<u64> = runs.iter().filter(is_replaced).map(|run| run.id).collect();
    runs.retain(|run| !replaced.contains(&run.id));
    runs
}

impl From<CheckRun> for CiCheck {
    fn from(run: CheckRun) -> Self {
        let job = run.is_job_of_actions().then_some(run.id);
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
            job,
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
        let runs = runs.await?;
        let mut jobs = runs.iter().filter(|run| run.is_job_of_actions());
        let mut workflow_runs = Vec::new();
        if jobs.any(|job| runs.iter().any(|it| job.may_be_replaced_by(it))) {
            workflow_runs = self.workflow_runs(commit).await?;
        }
        let runs = without_replaced(runs, &workflow_runs);
        Ok(runs.into_iter().map(CiCheck::from).collect())
    }

    /// A token that may not read Actions gets none, so its cancelled jobs are still awaited.
    async fn workflow_runs(&self, commit: &CommitId) -> Result<Vec<WorkflowRun>> {
        let path = format!("{}&head_sha={commit}", self.list_path("/actions/runs"));
        let runs = self
            .api
            .list_within(&path, |page: WorkflowRuns| page.workflow_runs);
        match runs.await {
            Err(error) if error.has_status(&[403, 404]) => Ok(Vec::new()),
            runs => runs,
        }
    }

    pub(super) async fn statuses(&self, commit: &CommitId) -> Result<Vec<CiCheck>> {
        let path = self.list_path(&format!("/commits/{commit}/status"));
        let statuses = self.api.list_within(&path, |page: Statuses| page.statuses);
        Ok(statuses.await?.into_iter().map(CiCheck::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const ACTIONS: u64 = 1;

    fn run(id: u64, (app, suite): (u64, u64), conclusion: &str) -> CheckRun {
        let slug = if app == ACTIONS {
            "github-actions"
        } else {
            "other"
        };
        let run = json!({
            "id": id, "name": "test", "conclusion": conclusion, "output": {},
            "app": { "id": app, "slug": slug }, "check_suite": { "id": suite },
        });
        from_value(run).unwrap()
    }

    #[test]
    fn a_cancelled_run_is_replaced_only_from_its_own_app_workflow_and_event() {
        let workflow_runs: Vec<WorkflowRun> = from_value(json!([
            { "check_suite_id": 1, "workflow_id": 7, "event": "push" },
            { "check_suite_id": 2, "workflow_id": 7, "event": "push" },
            { "check_suite_id": 3, "workflow_id": 8, "event": "push" },
            { "check_suite_id": 4, "workflow_id": 7, "event": "pull_request" },
        ]))
        .unwrap();
        for (older, newer, conclusion, is_replaced) in [
            ((ACTIONS, 1), (ACTIONS, 2), "success", true),
            ((ACTIONS, 1), (ACTIONS, 2), "skipped", false),
            ((ACTIONS, 1), (ACTIONS, 3), "success", false),
            ((ACTIONS, 1), (ACTIONS, 4), "success", false),
            ((ACTIONS, 5), (ACTIONS, 5), "success", true),
            ((ACTIONS, 5), (ACTIONS, 6), "success", false),
            ((2, 5), (2, 6), "success", true),
            ((2, 5), (3, 6), "success", false),
        ] {
            let runs = vec![run(1, older, "cancelled"), run(2, newer, conclusion)];
            let kept = without_replaced(runs, &workflow_runs);
            assert_eq!(
                kept.len() == 1,
                is_replaced,
                "{older:?} {newer:?} {conclusion}"
            );
        }
    }
}
