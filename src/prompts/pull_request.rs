//! The prompts about a pull request.

use serde::Serialize;

use super::render;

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
