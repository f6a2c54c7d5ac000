//! The message of a tidy commit.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::base::text;
use crate::forge::markdown;

const MAX_SUBJECT_CHARS: usize = 72;
const CLAUSE_ENDS: [&str; 4] = ["; ", ": ", " (", ", "];
/// A clause that is shorter says too little to be a subject.
const MIN_CLAUSE_BYTES: usize = 25;
const BODY_WIDTH: usize = 72;
const MAX_BODY_BYTES: usize = 4000;

/// A trailer that vouches for a commit, which a model has no right to write.
static VOUCHING_TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?imR)^(?:(?:signed-off|reviewed|acked|tested|approved|co-authored|assisted)-by|flow-run):.*$")
        .expect("this is a pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub struct CommitMessage {
    pub subject: String,
    pub body: String,
}

impl CommitMessage {
    /// The first line is the subject. One that is too long is cut after a word, and goes whole into
    /// the body.
    pub fn of(text: &str) -> Self {
        let text = text::printable(text.trim());
        let (first_line, rest) = text.split_once('\n').unwrap_or((&text, ""));
        let first_line = first_line.trim();
        let (subject, body) = if first_line.chars().count() <= MAX_SUBJECT_CHARS {
            (first_line.to_owned(), rest)
        } else {
            (shorten(first_line), &*text)
        };
        let body = text::abridge(body.trim_matches('\n').trim_end(), MAX_BODY_BYTES).into_owned();
        Self { subject, body }
    }

    /// As [`of`](Self::of), for what a model wrote.
    pub fn of_model(text: &str) -> Self {
        let text = VOUCHING_TRAILER.replace_all(text, "");
        Self::of(&markdown::without_closing_keywords(&text))
    }

    /// The message of a commit, less its trailers. None if flow did not make it as a tidy one.
    pub fn of_tidy_commit(message: &str) -> Option<Self> {
        Some(Self::of(message.rsplit_once("\n\nFlow-Run: ")?.0))
    }

    /// Names the subjects of other work that the same commit holds.
    pub fn with_others(mut self, others: &[&Self]) -> Self {
        let others = others.iter().filter(|other| other.subject != self.subject);
        let lines: IndexSet<_> = others.map(|other| format!("- {}", other.subject)).collect();
        let lines = Vec::from_iter(lines);
        if !lines.is_empty() {
            self.body += &format!("\n\nThis commit also holds:\n\n{}", lines.join("\n"));
            self.body = self.body.trim_start_matches('\n').to_owned();
        }
        self
    }

    /// The whole message, with long lines of prose wrapped.
    pub fn text(&self, trailers: &[String]) -> String {
        let body: Vec<_> = self.body.lines().map(wrap).collect();
        let parts = [self.subject.clone(), body.join("\n"), trailers.join("\n")];
        let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
        parts.join("\n\n")
    }
}

/// The first sentence of a long line if that fits a subject, or else its first clause, or else as
/// many words as do.
fn shorten(line: &str) -> String {
    let fits = |text: &str| text.chars().count() <= MAX_SUBJECT_CHARS;
    if let Some((sentence, _)) = line.split_once(". ").filter(|(first, _)| fits(first))
        && sentence.contains(' ')
    {
        return sentence.to_owned();
    }
    let cut = text::headline(line, MAX_SUBJECT_CHARS);
    let mut ends = CLAUSE_ENDS.iter().flat_map(|end| cut.match_indices(end));
    if let Some((end, _)) = ends.find(|(end, _)| *end >= MIN_CLAUSE_BYTES) {
        return cut[..end].to_owned();
    }
    match cut.rsplit_once(' ') {
        Some((words, _)) => format!("{words}…"),
        None => cut,
    }
}

/// An indented line is code or output, and stays as it is.
fn wrap(line: &str) -> String {
    if line.starts_with(char::is_whitespace) {
        return line.to_owned();
    }
    let options = textwrap::Options::new(BODY_WIDTH)
        .subsequent_indent(if line.starts_with("- ") { "  " } else { "" })
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(line, options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_first_line_is_cut_for_the_subject_and_kept_in_the_body() {
        let report = format!(
            "The parser drops a trailing Z. {}",
            "It is wrong. ".repeat(9)
        );
        let message = CommitMessage::of(&report);
        assert_eq!(message.subject, "The parser drops a trailing Z");
        assert_eq!(message.body, report.trim());
        assert!(message.text(&[]).lines().all(|line| line.len() <= 72));
        let goal =
            "Add hex and base32 helpers to the module, with documentation, tests and a changelog";
        assert_eq!(
            CommitMessage::of(goal).subject,
            "Add hex and base32 helpers to the module"
        );
        for line in ["wörd ".repeat(30), "é".repeat(200)] {
            let subject = CommitMessage::of(&line).subject;
            assert!(
                subject.chars().count() <= 72 && subject.ends_with('…'),
                "{subject}"
            );
        }
    }

    #[test]
    fn a_model_cannot_vouch_in_anybodys_name() {
        let written = "Add x\n\nWhy.\n\nSigned-off-by: A <a@example.com>\nreviewed-by: B";
        let message = CommitMessage::of_model(written).text(&["Flow-Run: 1".to_owned()]);
        assert_eq!(message, "Add x\n\nWhy.\n\nFlow-Run: 1");
    }
}
