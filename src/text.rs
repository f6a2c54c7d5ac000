//! Small helpers for text that people read.

use std::borrow::Cow;
use std::time::Duration;

/// Shows control characters as escapes, so that text from an agent or a file cannot drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(drives_terminal) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if drives_terminal(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

pub fn drives_terminal(character: char) -> bool {
    let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders_text || (character.is_control() && character != '\n' && character != '\t')
}

/// The first line that is not blank, printable and at most `width` characters long.
pub fn headline(text: &str, width: usize) -> String {
    let line = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .unwrap_or_default();
    let line = printable(head(line, width * 4 + 4)).replace('\t', " ");
    if line.chars().count() <= width {
        return line;
    }
    line.chars()
        .take(width.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// At most the first `bytes` bytes.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most the last `bytes` bytes.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Cuts the middle out of a long text, and says so.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return Cow::Borrowed(text);
    }
    let (start, end) = (head(text, bytes / 3), tail(text, bytes - bytes / 3));
    let missing = text.len() - start.len() - end.len();
    Cow::Owned(format!("{start}\n[… {missing} bytes left out …]\n{end}"))
}

/// A word that is safe to paste into a shell.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(&printable(word)).map_or_else(|_| word.to_owned(), Cow::into_owned)
}

/// `1 call`, `2 calls`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b, c and 4 more`.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let shown = items
        .iter()
        .take(most)
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The known name that `name` is most likely a slip for.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normal = |word: &str| head(word, 100).to_lowercase().replace('-', "_");
    let wanted = normal(name);
    let tolerance = (wanted.chars().count() / 3).max(1);
    known
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&wanted, &normal(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A hint for an unknown name: the nearest known one, or else the known ones.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match closest(name, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "none is defined here".to_owned(),
        None => format!(
            "choose from {}",
            list(known.iter().map(|name| format!("`{name}`")), 40)
        ),
    }
}

pub fn duration(length: Duration) -> String {
    match length.as_secs() {
        0..10 => format!("{:.1}s", length.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..172_800 => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub fn local_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

pub fn clock_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%H:%M:%S")
        .to_string()
}

/// How long ago, in its largest unit: `4s`, `12m`, `3h`.
pub fn age(at: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().duration_since(at).as_secs().max(0) {
        seconds @ ..100 => format!("{seconds}s"),
        seconds @ 100..6000 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 {
        format!("${amount:.4}")
    } else {
        format!("${amount:.2}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_as_text() {
        assert_eq!(printable("a\x1b[2Jb\r\nc\rd"), "a\\u{1b}[2Jb\nc\\rd");
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("ééé", 3), "é");
        assert_eq!(tail("ééé", 3), "é");
        assert_eq!(headline("\n  日本語のテキスト\nmore", 4), "日本語…");
    }

    #[test]
    fn only_near_names_are_suggested() {
        assert_eq!(closest("promt", ["run", "prompt"]), Some("prompt"));
        assert_eq!(closest("maxRounds", ["max_rounds"]), Some("max_rounds"));
        assert_eq!(closest("deploy", ["run", "prompt"]), None);
    }
}
