//! Makes a task's goal of a commit's message, with nothing in it that gives the change away.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;

/// A shorter line of a diff, such as `return x`, is as likely to be in a message by chance.
const MIN_QUOTED_CHARS: usize = 10;
const MIN_WORDS: usize = 2;

/// A trailer, a lone reference to an issue, a note of where a commit came from, or the heading of a patch.
static NOT_ABOUT_THE_TASK: LazyLock<Regex> = LazyLock::new(|| {
    let trailer = r"(?i:[a-z]+(-[a-z]+)*-(by|id|on|to|url)|flow-run|link):.*";
    let reference = r"(?i:fix(es)?|closes?|resolves?|refs?|see):?(\s*(\S*#\d+|https?://\S+)[,.]?)+";
    let other = r"\(cherry picked from .*|diff --git .*|@@ .*";
    let pattern = format!(r"^\s*({trailer}|{reference}|{other})\s*$");
    Regex::new(&pattern).expect("the pattern is valid")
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
    let quotes_change = |line: &str| changed_lines.iter().any(|changed| line.contains(changed));
    let message = text::printable(message.trim());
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

fn changed_lines(patch: &str) -> Vec<&str> {
    let lines = patch.lines();
    let lines = lines.filter(|line| !line.starts_with("+++ ") && !line.starts_with("--- "));
    let changed = lines.filter_map(|line| line.strip_prefix(['+', '-']));
    let changed = changed.map(str::trim);
    changed
        .filter(|line| line.chars().count() >= MIN_QUOTED_CHARS)
        .collect()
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
