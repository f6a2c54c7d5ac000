//! The prompt of a follow-up.

use serde::Serialize;

use super::render;

/// What a run did before a follow-up.
#[derive(Serialize)]
pub struct EarlierWork {
    /// The prompt of the phase whose agent makes the change.
    pub task: String,
    /// A line for each item or task, if the phase had several.
    pub parts: Vec<String>,
    /// The person's notes and follow-ups since.
    pub additions: Vec<String>,
}

pub fn earlier_work(work: &EarlierWork) -> String {
    render("earlier-work", work)
}

#[derive(Serialize)]
pub struct FollowUpBrief<'a> {
    pub request: &'a str,
    /// Whether it comes from the run's pull request, and not from the person.
    pub is_from_forge: bool,
    /// The text of [`earlier_work`]. It is empty for an agent that goes on with its conversation.
    pub earlier_work: &'a str,
    /// Whether the change starts from another commit than the agent's last.
    pub have_files_changed: bool,
    /// Whether the run's pull request was closed, or its merge was undone.
    pub is_earlier_work_dropped: bool,
    pub can_ask: bool,
}

pub fn follow_up(brief: &FollowUpBrief) -> String {
    render("follow-up", brief)
}
