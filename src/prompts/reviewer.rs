//! The prompts for the seats of a review panel.

use serde::Serialize;
use serde_json::json;

use super::render;
use crate::model::{PanelVerdict, ReviewResult, Severity, numbers_of_latest_findings};

const VERDICT_FORMAT: &str = include_str!("../../templates/verdict-format.md").trim_ascii_end();

/// What a reviewer is told of the work. An empty text leaves its part out of the prompt.
#[derive(Default, Serialize)]
pub struct Brief<'a> {
    /// What the author was asked to do.
    pub task: &'a str,
    /// What all of a swarm's workers were told, of which `task` is only a part.
    pub background: &'a str,
    /// For a follow-up: what the run did before.
    pub earlier_work: &'a str,
    pub guidance: Vec<Guidance>,
    pub block_on: Option<Severity>,
    /// The author's own account of the work.
    pub reply: &'a str,
    /// A text to review in place of the diff.
    pub subject: Option<&'a str>,
    pub diff: &'a str,
    /// Whether `diff` is only the start of a diff that is too long to show.
    pub diff_is_cut: bool,
    /// The changed files, which are listed when the diff is cut.
    pub changed: &'a [String],
    /// Whether the work is kept in commits. If it is, an empty diff means that no file changed.
    pub has_history: bool,
    /// The command of the check that the work has passed.
    pub check: Option<&'a str>,
    /// Whether the check passed in the author's worktree, but not in a clean one.
    pub is_unconfirmed: bool,
    /// What came of running the old tests on the new code, and the new tests on the old.
    pub test_caveats: Vec<String>,
    /// The end of what the old tests printed, if they failed.
    pub old_tests_output: &'a str,
    /// The part of `diff` that the author made, in files that earlier phases changed too.
    pub own_edits: &'a str,
    /// The files of the work that a person has edited, as one line.
    pub edited_by_hand: String,
    /// The patterns of the files that the author may not touch, as one line.
    pub protected: String,
    /// What the workflow says to look for, in place of flow's own list.
    pub focus: &'a str,
}

/// Something that a person said after the task was given.
#[derive(Serialize)]
pub struct Guidance {
    /// The phase that it was meant for, if that is not the one under review.
    pub phase: Option<String>,
    /// The question that it answers, if any.
    pub question: Option<String>,
    pub text: String,
}

/// Asks for a review. `earlier` holds the reviews of earlier rounds, each with its round's number.
pub fn review(brief: &Brief, earlier: &[(u32, ReviewResult)]) -> String {
    let mut rounds_not_approved = Vec::new();
    for (index, (round, review)) in earlier.iter().enumerate() {
        if review.verdict != PanelVerdict::Approved {
            let points = [objections(review), latest_findings(&earlier[..=index])].concat();
            rounds_not_approved.push(json!({ "round": round, "points": points }));
        }
    }
    let mut data = json!(brief);
    data["earlier"] = rounds_not_approved.into();
    data["verdict_format"] = VERDICT_FORMAT.into();
    render("review", &data)
}

/// The summaries of the seats that asked for changes.
pub(super) fn objections(review: &ReviewResult) -> Vec<String> {
    review
        .objections()
        .map(|seat| seat.summary.clone())
        .filter(|summary| !summary.is_empty())
        .collect()
}

/// The findings of the last of some work's reviews, each with its number.
pub(super) fn latest_findings(reviews: &[(u32, ReviewResult)]) -> Vec<String> {
    let findings = reviews.last().into_iter().flat_map(|(_, it)| &it.findings);
    let numbered = numbers_of_latest_findings(reviews).zip(findings);
    numbered
        .map(|(number, finding)| format!("Finding {number}: {finding}"))
        .collect()
}

/// What was wrong with a reviewer's reply. If neither field is set, the reply had no verdict.
#[derive(Default, Serialize)]
pub struct VerdictFlaw {
    /// The reviewer approved, but also reported a blocker.
    pub has_blocker: bool,
    /// The reviewer both approved and asked for changes.
    pub is_contradiction: bool,
}

/// Asks a reviewer to give its verdict again, since its reply could not be counted.
pub fn verdict_again(flaw: VerdictFlaw) -> String {
    let mut data = json!(flaw);
    data["verdict_format"] = VERDICT_FORMAT.into();
    render("verdict-again", &data)
}

/// The files that are not in a reviewer's folder as they are in the commit. Each field is a list in
/// words, and is empty if there is no such file.
#[derive(Serialize)]
pub struct GuardedFiles {
    pub restored: String,
    pub trimmed: String,
    pub removed: String,
}

/// The paragraph that is added to a reviewer's prompt to tell it of those files.
pub fn guarded_files(files: &GuardedFiles) -> String {
    format!("\n\n{}", render("agent-files", files).trim_end())
}
