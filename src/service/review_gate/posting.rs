//! `flow review --post`.

use super::Change;
use crate::base::error::{Error, Result};
use crate::forge::{NewLineComment, NewReview, with_retries};
use crate::view::review_report::{ReviewReport, markdown};

impl Change {
    /// Refuses a login that could not post, before the review is paid for.
    pub(super) async fn check_may_post(&self) -> Result<()> {
        if let Some((forge, _)) = &self.pull_request {
            with_retries(async || forge.can_push().await).await?;
        }
        Ok(())
    }

    /// Posts the report on the pull request, if the change is one.
    pub async fn post(&self, report: &ReviewReport) -> Result<()> {
        let Some((forge, number)) = &self.pull_request else {
            return Ok(());
        };
        let publish = async |review: &NewReview| {
            with_retries(async || forge.publish_review(*number, review).await).await
        };
        let mut review = NewReview {
            commit: report.head.clone(),
            summary: markdown::summary(report, |finding| finding.line_in_diff().is_none()),
            comments: Vec::new(),
        };
        for finding in &report.findings {
            review
                .comments
                .extend(finding.line_in_diff().map(|(path, line)| NewLineComment {
                    path: path.to_owned(),
                    line,
                    body: markdown::finding_on_its_line(finding),
                }));
        }
        let mut posted = publish(&review).await;
        // The forge's diff may differ from git's here, and it then refuses a line.
        if posted.as_ref().is_err_and(|error| error.has_status(&[422])) {
            review.summary = markdown::summary(report, |_| true);
            review.comments.clear();
            posted = publish(&review).await;
        }
        posted.map_err(|error| Error::new(format!("the review was not posted, since {error}")))
    }
}
