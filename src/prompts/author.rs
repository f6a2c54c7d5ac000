//! The prompts for the agent that does a phase's work: additions to its request, and feedback.

use serde::Serialize;
use serde_json::{Value, json};

use super::render;
use super::reviewer::{latest_findings, objections};
use crate::base::text;
use crate::model::swarm::FailedCheck;
use crate::model::{Exchange, ReviewResult, Severity};

/// The prompt, with a demand that the reply end in JSON that fits `schema`.
pub fn with_schema(prompt: &str, schema: &Value) -> String {
    let data = json!({ "prompt": prompt, "schema": schema.to_string() });
    render("output-schema", &data)
}

/// The prompt, after a copy of the earlier turns, for an agent that cannot resume their session.
pub fn with_recap(exchanges: &[Exchange], prompt: &str) -> String {
    let data = json!({ "exchanges": exchanges, "prompt": prompt });
    render("recap", &data)
}

/// The prompt, with a warning that the worktree holds the work of a call that was cut short.
pub fn after_unfinished_work(prompt: &str) -> String {
    render("unfinished", &json!({ "prompt": prompt }))
}

/// The prompt, after saying why flow could not take the agent's last work.
/// `abandoned` is the commit at which that work can still be read.
pub fn after_refusal(why: &str, abandoned: &str, prompt: &str) -> String {
    let data = json!({ "why": why, "abandoned": abandoned, "prompt": prompt });
    render("refused", &data)
}

/// The prompt, followed by the notes that a person has sent.
pub fn with_notes(prompt: &str, notes: &[String]) -> String {
    render(
        "notes",
        &json!({ "prompt": prompt.trim_end(), "notes": notes }),
    )
}

/// The prompt of a turn that an agent gets only because there are notes for it.
pub fn act_on_notes() -> String {
    render("act-on-notes", &())
}

/// Tells an agent that a person has edited these files of its work.
pub fn edited_by_hand(files: &[String]) -> String {
    render("edited-by-hand", &json!({ "files": text::list(files, 50) }))
}

/// The prompt, with a request for a commit message in the style of these subjects.
pub fn with_commit_message(prompt: &str, subjects: &[String]) -> String {
    let subjects: Vec<_> = subjects.iter().map(|it| text::headline(it, 100)).collect();
    let data = json!({ "prompt": prompt.trim_end(), "subjects": subjects });
    render("commit-message", &data)
}

/// The prompt, with the offer to ask a person.
pub fn may_ask(prompt: &str) -> String {
    render("may-ask", &json!({ "prompt": prompt.trim_end() }))
}

/// Gives an agent the answer to its question.
pub fn answer(answer: &str) -> String {
    render("answer", &json!({ "answer": answer }))
}

/// A prompt that sends work back, with the offer to give up.
pub fn may_give_up(prompt: &str) -> String {
    render("may-give-up", &json!({ "prompt": prompt.trim_end() }))
}

/// A prompt that sends work back, for the agent that takes it over after so many failed rounds.
pub fn take_over(prompt: &str, failed_rounds: u32) -> String {
    let rounds = text::count(failed_rounds as usize, "round");
    render("take-over", &json!({ "prompt": prompt, "rounds": rounds }))
}

/// Asks for the output again, since the reply did not fit `schema`.
pub fn output_again(errors: &[String], schema: &Value) -> String {
    let data = json!({ "errors": errors, "schema": schema.to_string() });
    render("output-again", &data)
}

/// What an agent is told of a check that failed on its work.
#[derive(Serialize)]
pub struct CheckFailure<'a> {
    /// The check's command, how it ended, and its output.
    #[serde(flatten)]
    pub red: &'a FailedCheck,
    /// Whether the check failed in the merge queue, after it had passed in the agent's worktree.
    pub once_merged: bool,
    /// The files that the agent's worktree holds, and the check's clean worktree did not.
    pub leftovers: &'a [String],
    /// Whether the coming round is the last.
    pub is_last: bool,
}

/// Sends the work back because its check failed.
pub fn check_failed(failure: &CheckFailure) -> String {
    render("check-failed", failure)
}

/// The prompt, with a request to mark each of its findings. `first` is the number of the first.
pub fn with_marks(prompt: &str, first: usize) -> String {
    let data = json!({ "prompt": prompt.trim_end(), "first": first });
    render("mark-findings", &data)
}

/// Sends the work back with what the panel found in the last of `reviews`.
pub fn changes_requested(
    reviews: &[(u32, ReviewResult)],
    block_on: Option<Severity>,
    is_last_round: bool,
) -> String {
    let data = json!({
        "minor_findings_block": block_on == Some(Severity::Minor),
        "objections": reviews.last().map(|(_, review)| objections(review)),
        "findings": latest_findings(reviews),
        "is_last": is_last_round,
    });
    render("changes-requested", &data)
}
