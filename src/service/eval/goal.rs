//! Makes a task's goal of a commit's message, with nothing in it that gives the change away.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;

/// Less of a diff, such as `return x`, may be in a sentence by chance. Spaces are not counted.
const MIN_QUOTED_CHARS: usize = 9;
const MIN_WORDS: usize = 2;

/// A trailer, a lone reference to an issue, a note of where a commit came from, or the heading of a patch.
static NOT_ABOUT_THE_TASK: LazyLock<Regex> = LazyLock::new(|| {
    let trailer = r"(?i:[a-z]+(-[a-z]+)*-(by|id|on|to|url)|flow-run|link):.*";
    let reference = r"(?i:fix(es)?|closes?|resolves?|refs?|see):?(\s*(\S*#\d+|https?://\S+)[,.]?)+";
    let other = r"\(cherry picked from .*|diff --git .*|@@ .*";
    let pattern = format!(r"^\s*({trailer}|{reference}|{other})\s*$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Such a block often holds the solution, in a form that differs a little from the diff's.
static FENCED_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?ms)^\s*(```|~~~).*?(^\s*(```|~~~)[^\n]*|\z)").expect("the pattern is valid")
});

/// The number that a forge adds to a subject, by which an agent could look the change up.
static PULL_REQUEST_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*\([#!]\d+\)\s*$").expect("the pattern is valid"));

#[derive(Debug, PartialEq)]
pub enum NoGoal {
    TooShort,
    /// The subject holds a line of the change.
    QuotesChange,
    /// The answer is in the history that an agent is given.
    Reverts,
}

/// `patch` is that of the commit's code and tests.
pub fn goal_of(message: &str, patch: &str) -> Result<String, NoGoal> {
    if message.contains("This reverts commit ") {
        return Err(NoGoal::Reverts);
    }
    let changed_lines = changed_lines(patch);
    let quotes_change = |line: &str| quotes_any(line, &changed_lines);
    let message = text::printable(message.trim());
    let message = FENCED_BLOCK.replace_all(&message, "");
    let mut lines = message.lines();
    let subject = PULL_REQUEST_NUMBER.replace(lines.next().unwrap_or_default(), "");
    if quotes_change(&subject) {
        return Err(NoGoal::QuotesChange);
    }
    let body = lines.filter(|line| !NOT_ABOUT_THE_TASK.is_match(line) && !quotes_change(line));
    let mut kept = Vec::from_iter([&*subject].into_iter().chain(body).map(str::trim_end));
    kept.dedup_by(|line, before| line.is_empty() && before.is_empty());
    let goal = kept.join("\n").trim().to_owned();
    let words = goal.split_whitespace();
    let words = words.filter(|word| word.chars().any(char::is_alphabetic));
    // Some languages put no spaces between their words.
    if words.count() < MIN_WORDS && goal.is_ascii() {
        return Err(NoGoal::TooShort);
    }
    Ok(goal)
}

/// The lines that the patch adds or removes, without their spaces.
fn changed_lines(patch: &str) -> Vec<String> {
    let lines = patch.lines();
    let lines = lines.filter(|line| !line.starts_with("+++ ") && !line.starts_with("--- "));
    let changed = lines.filter_map(|line| line.strip_prefix(['+', '-']));
    changed
        .map(without_spaces)
        .filter(|line| !line.is_empty())
        .collect()
}

fn without_spaces(text: &str) -> String {
    text.replace(char::is_whitespace, "")
}

/// Whether a line of a message is a changed line, holds one, or has code from one in backticks.
fn quotes_any(line: &str, changed_lines: &[String]) -> bool {
    let line = without_spaces(line);
    let is_long = |code: &str| code.chars().count() >= MIN_QUOTED_CHARS;
    let spans = Vec::from_iter(line.split('`').skip(1).step_by(2));
    // An agent needs to be told the name of what it is to add, such as `Parser::parse()`.
    let is_name = |span: &str| {
        span.trim_end_matches("()")
            .chars()
            .all(|it| it.is_alphanumeric() || "_.:-/".contains(it))
    };
    changed_lines.iter().any(|changed| {
        let is_piece_of_it =
            |span: &&str| is_long(span) && !is_name(span) && changed.contains(span);
        line == *changed
            || (is_long(changed) && line.contains(changed))
            || spans.iter().any(is_piece_of_it)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str =
        "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-    return a - b\n+    return a + b\n+x = 1\n";

    #[test]
    fn the_goal_is_the_message_without_the_change_or_its_trailers() {
        let message = "Make add() add (#12)\r\n\r\nIt subtracted, so x = 1 was wrong.\nNow it does `return a + b`.\n\n\
                       Non-obvious: it is commutative.\n\nFixes: #3\nCloses #4.\nLink: https://a.test/pull/12\nSigned-off-by: A <a@example.com>\n\
                       Change-Id: I123\n(cherry picked from commit abc)";
        let goal = "Make add() add\n\nIt subtracted, so x = 1 was wrong.\n\nNon-obvious: it is commutative.";
        assert_eq!(goal_of(message, PATCH).as_deref(), Ok(goal));
    }

    #[test]
    fn code_is_left_out_however_it_is_spaced_or_cut_but_names_stay() {
        let patch = "+def total():\n+    return sum(range(5)) - len(word)\n+    pass\n";
        let message = "Add `total`\n\nIt is `sum(range(5))-len(word)`.\n\n    pass\n\n```py\nanything\n```\nTests pass.";
        assert_eq!(
            goal_of(message, patch).as_deref(),
            Ok("Add `total`\n\nTests pass.")
        );
    }

    #[test]
    fn some_messages_make_no_goal() {
        for (message, why) in [
            ("wip", NoGoal::TooShort),
            ("Fix #123", NoGoal::TooShort),
            ("", NoGoal::TooShort),
            ("Use return a + b", NoGoal::QuotesChange),
            ("Revert it\n\nThis reverts commit abc.", NoGoal::Reverts),
        ] {
            assert_eq!(goal_of(message, PATCH), Err(why), "{message}");
        }
    }
}
