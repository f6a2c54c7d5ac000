//! Finds the tagged blocks that flow asks authors to put in a reply, such as a commit message.

use std::sync::LazyLock;

use regex::Regex;

/// A block whose tags each have a line to themselves, perhaps inside a fence. A tag in the middle of
/// a sentence is only being talked about.
static COMMIT_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?msR)^(?:```\w*\s+)?[ \t]*<flow-commit>\s*(.*?)\s*</flow-commit>[ \t]*(?:\s+```[ \t]*$)?")
        .expect("this is a pattern")
});

static ANSWER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?msR)^[ \t]*<flow-answer number="?(\d+)"?>\s*(.*?)\s*</flow-answer>"#)
        .expect("this is a pattern")
});

/// The last answer in a reply to the comment with this number. None if there is none, or it is empty.
pub fn answer(reply: &str, number: usize) -> Option<&str> {
    let answers = ANSWER.captures_iter(reply);
    let last = answers.filter(|it| it[1].parse() == Ok(number)).last()?;
    Some(last.get(2)?.as_str()).filter(|text| !text.is_empty())
}

/// A reply in which each answer stands without its tags.
pub fn with_answers_untagged(reply: &str) -> String {
    ANSWER.replace_all(reply, "$2").into_owned()
}

/// A reply without its answers and its commit messages.
pub fn without_blocks(reply: &str) -> String {
    without_commit_messages(&ANSWER.replace_all(reply, ""))
}

/// The last commit message in a reply. None if there is none, or it is empty.
pub fn commit_message(reply: &str) -> Option<&str> {
    let text = COMMIT_MESSAGE.captures_iter(reply).last()?.get(1)?.as_str();
    (!text.is_empty()).then_some(text)
}

/// A reply without its commit messages. If it has nothing else, this gives the last one's text.
pub fn without_commit_messages(reply: &str) -> String {
    let rest = COMMIT_MESSAGE.replace_all(reply, "");
    match (rest.trim(), commit_message(reply)) {
        ("", Some(message)) => message.to_owned(),
        (rest, _) => rest.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_block_is_the_message_and_the_rest_is_the_reply() {
        for (reply, message, rest) in [
            (
                "Done.\n\n<flow-commit>\nAdd x\n\nWhy.\n</flow-commit>",
                Some("Add x\n\nWhy."),
                "Done.",
            ),
            (
                "```text\r\n<flow-commit>\r\nAdd x\r\n</flow-commit>\r\n```\r\n{}",
                Some("Add x"),
                "{}",
            ),
            (
                "<flow-commit>A</flow-commit>\n<flow-commit>B</flow-commit>",
                Some("B"),
                "B",
            ),
            (
                "I put <flow-commit> tags in.",
                None,
                "I put <flow-commit> tags in.",
            ),
            ("Done.\n<flow-commit>\n</flow-commit>", None, "Done."),
        ] {
            assert_eq!(commit_message(reply), message, "{reply}");
            assert_eq!(without_commit_messages(reply), rest, "{reply}");
        }
    }

    #[test]
    fn a_fence_that_opens_after_the_block_is_kept() {
        let reply = "<flow-commit>\nAdd x\n</flow-commit>\n```json\n{}\n```";
        assert_eq!(without_commit_messages(reply), "```json\n{}\n```");
    }
}
