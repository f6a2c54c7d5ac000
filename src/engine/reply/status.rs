//! Reads the object with which an agent ends its turn: its status, and the tasks that a worker
//! proposes.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{Statement, addressed_objects, keyword, marks};
use crate::base::text;

/// A status of unfinished work, even in something that is not valid JSON, such as `{status: stuck}`
/// or `STATUS: stuck`.
static UNFINISHED: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"(?:^[*_`\s]*|[{,]\s*["']?)status["'*_]*\s*:[*_`\s]*["']?"#;
    let words = "stuck|continue|blocked|failed|partial|incomplete|unfinished|in.progress";
    Regex::new(&format!("(?im){key}({words})")).expect("the pattern is valid")
});

/// The status of a question at the start of a line, in something that is not valid JSON.
static ASKING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?im)^[*_`\s{]*["']?status["'*_]*\s*:[*_`\s]*["']?question"#;
    Regex::new(pattern).expect("the pattern is valid")
});

const MAX_OPTIONS: usize = 20;
const MAX_OPTION_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Done,
    Continue,
    Stuck,
    /// It gave a status that flow does not know, or two that disagree.
    Unclear,
}

impl Status {
    fn of_word(word: &str) -> Self {
        match keyword(word).as_str() {
            "done" | "complete" | "completed" | "finished" | "success" | "succeeded" | "ok" => {
                Self::Done
            }
            "continue" => Self::Continue,
            "stuck" | "blocked" | "failed" => Self::Stuck,
            _ => Self::Unclear,
        }
    }
}

#[derive(Debug)]
pub struct WorkerReply {
    /// None if it gave no status.
    pub status: Option<Status>,
    pub tasks: Vec<Value>,
    /// The reply without the object that holds its status.
    pub prose: String,
}

/// A repeated key is an error here, as it would not be in a map.
#[derive(Deserialize)]
struct Written {
    status: Option<Value>,
    tasks: Option<Value>,
}

fn status_of(object: &Statement) -> Option<Status> {
    match serde_json::from_str::<Written>(object.text) {
        Ok(written) => written
            .status
            .map(|status| status.as_str().map_or(Status::Unclear, Status::of_word)),
        Err(_) => Some(Status::Unclear),
    }
}

fn tasks_of(object: &Statement) -> Vec<Value> {
    match serde_json::from_str::<Written>(object.text)
        .ok()
        .and_then(|written| written.tasks)
    {
        Some(Value::Array(tasks)) => tasks,
        other => Vec::from_iter(other),
    }
}

pub fn read(reply: &str) -> WorkerReply {
    let objects = addressed_objects(reply);
    let with_status = objects.iter().rfind(|object| status_of(object).is_some());
    let closing = objects.last().filter(|object| object.ends_the_reply());
    // Marks for findings may come in an object of their own, after the one with the tasks.
    let closing = closing.filter(|object| !marks::has_only_marks(object));
    let status = match with_status.and_then(status_of) {
        Some(Status::Done) if with_status.is_some_and(|done| is_contradicted(done, reply)) => {
            Some(Status::Unclear)
        }
        Some(status) => Some(status),
        None => UNFINISHED.is_match(reply).then_some(Status::Unclear),
    };
    let prose = with_status.map(|object| {
        format!(
            "{} {}",
            object.lead_in(),
            object.after.trim_matches(['`', '\n'])
        )
    });
    WorkerReply {
        status,
        tasks: closing.or(with_status).map(tasks_of).unwrap_or_default(),
        prose: prose
            .as_deref()
            .map(str::trim)
            .filter(|prose| !prose.is_empty())
            .unwrap_or(reply)
            .to_owned(),
    }
}

/// The reason that an agent gives, if it takes up the offer to give up: its reply without the
/// object that says `stuck`.
///
/// The agent was offered no other status, so any other object is a part of its answer.
pub fn reason_for_giving_up(reply: &str) -> Option<String> {
    let says_stuck = |object: &Statement| {
        let written = serde_json::from_str::<Written>(object.text).ok();
        let status = written.and_then(|written| written.status);
        status.is_some_and(|it| it.as_str().is_some_and(|word| keyword(word) == "stuck"))
    };
    let last_with_status = addressed_objects(reply)
        .into_iter()
        .rfind(|object| status_of(object).is_some())?;
    says_stuck(&last_with_status).then(|| read(reply).prose)
}

/// What an agent asks a person, under `can_ask`.
#[derive(Debug, PartialEq)]
pub struct AgentsQuestion {
    pub text: String,
    pub options: Vec<String>,
}

/// The question with which a reply ends its turn, if it does.
///
/// An agent that says that it has a question is never taken to be done. If its object lacks the
/// text, or is not valid JSON, the rest of its reply is the question.
pub fn question_in(reply: &str) -> Option<AgentsQuestion> {
    let objects = addressed_objects(reply);
    let Some(last) = objects.iter().rfind(|object| status_of(object).is_some()) else {
        return ASKING.is_match(reply).then(|| AgentsQuestion {
            text: reply.trim().to_owned(),
            options: Vec::new(),
        });
    };
    let object: Value = serde_json::from_str(last.text).ok()?;
    if keyword(object["status"].as_str()?) != "question" {
        return None;
    }
    let text = object["question"]
        .as_str()
        .filter(|it| !it.trim().is_empty());
    let options = object["options"].as_array().into_iter().flatten();
    let options: IndexSet<_> = options
        .map(|option| text::headline(&text::show(option), MAX_OPTION_CHARS))
        .filter(|option| !option.is_empty())
        .take(MAX_OPTIONS)
        .collect();
    Some(AgentsQuestion {
        text: text.map_or_else(|| read(reply).prose, str::to_owned),
        options: Vec::from_iter(options),
    })
}

/// Whether the rest of the reply says otherwise than its object `done`.
fn is_contradicted(done: &Statement, reply: &str) -> bool {
    // An account may well quote a program's own `"status": "failed"`. Before a closing object, only
    // flow's words count.
    let is_flows_word = |word: &str| ["stuck", "continue"].contains(&keyword(word).as_str());
    UNFINISHED
        .captures_iter(reply)
        .any(|found| !done.ends_the_reply() || is_flows_word(&found[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_is_read_however_it_is_put() {
        let asked = |reply| question_in(reply).map(|it| (it.text, it.options.join("|")));
        let expected = |text: &str, options: &str| Some((text.to_owned(), options.to_owned()));
        let fenced = "Hm.\n```json\n{\"status\": \"Question\", \"question\": \"Which?\", \"options\": [\"a\", 2, \"a\", \" \"]}\n```";
        assert_eq!(asked(fenced), expected("Which?", "a|2"));
        assert_eq!(
            asked("Which?\n{\"status\": \"question\"}"),
            expected("Which?", "")
        );
        let broken = "{status: question, question: Which?}";
        assert_eq!(asked(broken), expected(broken, ""));
    }

    #[test]
    fn a_question_that_is_only_talked_about_is_none() {
        let mentioned = "I could have said {\"status\": \"question\"} here, but there was no need.";
        assert_eq!(question_in(mentioned), None);
        let superseded = "{\"status\": \"question\", \"question\": \"x\"}\n{\"status\": \"done\"}";
        assert_eq!(question_in(superseded), None);
        assert_eq!(question_in("Shall I go on?"), None);
    }

    #[track_caller]
    fn check(expected: Option<Status>, replies: &[&str]) {
        for reply in replies {
            assert_eq!(read(reply).status, expected, "{reply}");
        }
    }

    #[test]
    fn a_clear_status_is_read() {
        check(
            Some(Status::Continue),
            &["Half way.\n```json\n{\"status\": \"continue\"}\n```"],
        );
        check(
            Some(Status::Stuck),
            &[
                r#"{"status": "Stuck"}"#,
                r#"No database. {"status": "stuck"} Sorry."#,
                "```json\n{\"status\": \"stuck\"}\n```\nSorry.",
            ],
        );
        check(
            Some(Status::Done),
            &[
                r#"It now returns {"status": "ok"}"#,
                "It returns:\n{\"status\": \"failed\"}\n{\"status\": \"done\"}",
            ],
        );
    }

    #[test]
    fn a_reply_need_not_have_a_status() {
        check(
            None,
            &[
                "I did it.",
                "[\"stuck\"]",
                r#"{"tasks": []}"#,
                "The exit status: zero.",
                "It returns { status: 404 } now.",
                "Status: done",
            ],
        );
    }

    #[test]
    fn a_doubtful_status_is_never_done() {
        check(
            Some(Status::Unclear),
            &[
                r#"{"status": "partial"}"#,
                r#"{"status": false}"#,
                r#"{"status": "stuck", "status": "done"}"#,
                "{\"status\": \"stuck\"}\n{\"status\": \"done\"}",
                "{\"status\": \"done\"}\nNo, wait.\nSTATUS: stuck",
                r#"So I must say {"status": "stuck"} and stop."#,
                r#"{"status": "stuck",}"#,
                "STATUS: stuck\nThe mock only returns:\n{\"status\": \"ok\"}\nso I cannot finish.",
                "{'status': 'stuck'}",
                "I tried.\n**Status:** blocked",
            ],
        );
    }

    #[test]
    fn only_an_object_that_says_stuck_gives_up() {
        let stuck = "No database.\n{\"status\": \"stuck\"}";
        assert_eq!(reason_for_giving_up(stuck).unwrap(), "No database.");
        for reply in [
            "It now returns:\n{\"status\": \"failed\"}",
            "I need not say {\"status\": \"stuck\"} after all.",
            "I was stuck, but it works.",
        ] {
            assert_eq!(reason_for_giving_up(reply), None, "{reply}");
        }
    }

    #[test]
    fn the_prose_is_what_stands_around_the_status() {
        assert_eq!(
            read("Half way.\n```json\n{\"status\": \"stuck\"}\n```\nSorry.").prose,
            "Half way. Sorry."
        );
    }
}
