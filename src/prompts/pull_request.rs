//! The prompts about a pull request.

use serde::Serialize;
use serde_json::json;

use super::render;
use crate::base::text;

#[derive(Serialize)]
pub struct DescriptionBrief<'a> {
    pub purpose: &'a str,
    /// The messages of its commits.
    pub commits: Vec<String>,
    pub diff: &'a str,
    pub is_diff_whole: bool,
    /// The repository's template for pull requests.
    pub template: Option<String>,
}

pub fn describe(brief: &DescriptionBrief) -> String {
    render("describe", brief)
}

/// All that one poll of a pull request has found. Other people's words in it are already quoted.
#[derive(Default, Serialize)]
pub struct PullRequestNeeds {
    pub checks: Vec<RedCheckBrief>,
    pub comments: Vec<CommentBrief>,
    /// The name of the base, if the work conflicts with it.
    pub conflict_with: Option<String>,
    pub requests: Vec<String>,
}

#[derive(Serialize)]
pub struct RedCheckBrief {
    pub name: String,
    pub url: Option<String>,
    pub report: String,
}

#[derive(Serialize)]
pub struct CommentBrief {
    /// The number under which the agent answers it.
    pub number: usize,
    /// Its file and line. None for the text of a review.
    pub place: Option<String>,
    /// Whether that line counts in the file as it was before the pull request.
    pub is_on_old_side: bool,
    pub earlier: Vec<String>,
    pub new: Vec<String>,
}

impl PullRequestNeeds {
    /// Such as `Fix the check lint, answer 2 review comments`.
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        match &self.checks[..] {
            [] => {}
            [only] => parts.push(format!("fix the check {}", only.name)),
            several => parts.push(format!("fix {}", text::count(several.len(), "check"))),
        }
        if !self.comments.is_empty() {
            parts.push(format!(
                "answer {}",
                text::count(self.comments.len(), "review comment")
            ));
        }
        parts.extend(
            self.conflict_with
                .as_ref()
                .map(|base| format!("merge {base}")),
        );
        let mut summary = parts.join(", ");
        if let Some(first_letter) = summary.get_mut(..1) {
            first_letter.make_ascii_uppercase();
        }
        summary
    }
}

/// The text of the follow-up. Its first line is the summary.
pub fn pull_request_needs(needs: &PullRequestNeeds) -> String {
    let mut data = json!(needs);
    data["summary"] = needs.summary().into();
    render("pull-request-needs", &data).trim_end().to_owned()
}
