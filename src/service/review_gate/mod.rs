//! `flow review`: judges a change that may be a stranger's, and so takes no settings from it.

pub(super) mod base_settings;
mod change;
mod posting;

use super::host::ReadyRun;
use super::start::{BaseChoice, Spending, StartRequest, WorkflowChoice};
use super::{RunError, Runs, Service};
use crate::base::error::Result;
use crate::model::Via;
use crate::view::review_report::ReviewReport;
pub use change::{Change, ChangeChoice};

pub struct ReviewRequest {
    pub change: ChangeChoice,
    /// Whether the caller will post the report on the pull request.
    pub posts: bool,
    /// The model string of each seat. With none, there is the one seat `reviewer`.
    pub reviewers: Vec<String>,
    pub spending: Spending,
    pub requires_sandbox: bool,
}

impl Service {
    /// Records a run of the built-in workflow `review`. The caller must give it an engine.
    pub async fn start_review(
        &self,
        request: &ReviewRequest,
    ) -> Result<(ReadyRun, Change), RunError> {
        let change = self.find_change(&request.change).await?;
        if request.posts {
            change.check_may_post().await?;
        }
        let mut inputs = vec![("base".to_owned(), change.base.to_string())];
        if !request.reviewers.is_empty() {
            let seats = serde_json::json!(request.reviewers).to_string();
            inputs.push(("reviewers".to_owned(), seats));
        }
        let start = StartRequest {
            workflow: WorkflowChoice::BuiltIn("review"),
            inputs,
            base: BaseChoice {
                name: Some(change.range.to.to_string()),
                includes_uncommitted: false,
            },
            land: Some(Via::Branch),
            setup: Some(String::new()),
            requires_sandbox: request.requires_sandbox,
            spending: request.spending,
            settings_from: Some(change.base.clone()),
            ..StartRequest::default()
        };
        Ok((self.start(&start).await?, change))
    }

    /// What the run of [`start_review`](Self::start_review) came to.
    pub async fn review_report(&self, run: &str, change: &Change) -> Result<ReviewReport> {
        let (state, _) = Runs::open(&self.home)?.load(&self.project, Some(run))?;
        let lines = change.repo.lines_in_diff(&change.range).await?;
        Ok(ReviewReport::of(&state, &change.range, &lines))
    }
}
