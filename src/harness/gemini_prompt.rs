//! Gets a prompt past gemini's handling of `@`.
//!
//! gemini looks for a file whose name holds each `@word` of a prompt. If it finds one, it inlines
//! that file, puts the file's path in the word's place, and changes the white space around every
//! other `@`. No flag turns this off, and a backslash before the `@` reaches the model. But gemini
//! leaves alone what it inlines, so such a prompt is sent as files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

/// The limit on the lines of a piece. gemini cuts an inlined file at 2,000 lines.
const MAX_LINES: usize = 1900;
/// The limit on each line of a piece. gemini cuts a line at 2,000 characters.
const MAX_LINE_BYTES: usize = 1900;

/// Captures the word after an `@`, up to any line number.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"@((?:\\.|[^\s,;!?()\[\]{}"'`:#\\])+)"#).expect("the pattern is valid")
});

/// Whether gemini, started in `dir`, would find a file for some `@word` of the prompt.
pub fn would_be_rewritten(prompt: &str, dir: &Path) -> bool {
    let mut words = BTreeSet::new();
    for mention in MENTION.captures_iter(prompt) {
        let unescaped = mention[1].replace('\\', "");
        let word = unescaped.trim_end_matches('.');
        if !word.is_empty() {
            words.insert(word.to_owned());
        }
    }
    if words.is_empty() {
        return false;
    }
    if words.iter().any(|word| dir.join(word).exists()) {
        return true;
    }
    let patterns: Vec<String> = words.iter().map(|word| regex::escape(word)).collect();
    let Ok(any_word) = RegexBuilder::new(&patterns.join("|"))
        .case_insensitive(true)
        .build()
    else {
        return true;
    };
    let walk = ignore::WalkBuilder::new(dir)
        .hidden(false)
        .ignore(false)
        .git_global(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let holds_word =
        |path: &Path| any_word.is_match(&path.strip_prefix(dir).unwrap_or(path).to_string_lossy());
    walk.flatten().any(|entry| holds_word(entry.path()))
}

/// The prompt in pieces that gemini inlines whole.
pub fn split(prompt: &str) -> Vec<String> {
    // gemini would skip a file with a NUL as binary.
    let prompt = prompt.replace('\0', "␀");
    let mut pieces = Vec::new();
    let mut piece = String::new();
    let mut lines = 0;
    for mut line in prompt.split_inclusive('\n') {
        while !line.is_empty() {
            let (start, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
            piece += start;
            lines += 1;
            if lines == MAX_LINES || !rest.is_empty() {
                pieces.push(std::mem::take(&mut piece));
                lines = 0;
            }
            line = rest;
        }
    }
    if !piece.is_empty() {
        pieces.push(piece);
    }
    pieces
}

/// The prompt that has gemini inline these files.
pub fn inline(files: &[PathBuf]) -> String {
    let mentions: Vec<String> = files.iter().map(|file| mention(file)).collect();
    let instruction = include_str!("../../templates/by-inlined-files.md").trim_end();
    format!("{instruction} {}", mentions.join(" "))
}

/// An `@` and a file's path, with a backslash before each special character.
fn mention(file: &Path) -> String {
    let mut mention = String::from("@");
    for character in file.to_string_lossy().chars() {
        if !character.is_alphanumeric() && !"/.-_".contains(character) {
            mention.push('\\');
        }
        mention.push(character);
    }
    mention
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_word_that_a_files_name_holds_would_be_rewritten() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("Params.py"), "").unwrap();
        assert!(would_be_rewritten("+ * @param x", dir.path()));
        assert!(!would_be_rewritten(
            "@@ -1 +1 @@\n+@Override me@example.com",
            dir.path()
        ));
    }

    #[test]
    fn pieces_are_within_geminis_limits_and_add_up_to_the_prompt() {
        let prompt = format!("{}{}\nend", "line\n".repeat(4000), "é".repeat(5000));
        let pieces = split(&prompt);
        assert_eq!(pieces.concat(), prompt);
        for piece in pieces {
            assert!(piece.lines().count() < 2000 && piece.lines().all(|line| line.len() < 2000));
        }
    }
}
