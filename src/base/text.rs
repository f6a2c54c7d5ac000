//! Formats text for people to read: escapes it, shortens it, and suggests names for misspelt ones.

use std::borrow::Cow;
use std::time::Duration;

/// The prefix that marks a notice as a warning.
pub const WARNING: &str = "warning: ";

/// Shows control characters as escapes, so that text from an agent or a file cannot control the
/// terminal.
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

/// Whether a terminal would act on a character instead of showing it. Newlines and tabs are safe.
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
    // A character takes at most four bytes, so this keeps enough to tell that the line is too long.
    let start = head(line, (width + 1) * 4);
    let line = printable(start).replace('\t', " ");
    if line.chars().count() <= width {
        return line;
    }
    let mut shortened: String = line.chars().take(width.saturating_sub(1)).collect();
    shortened.push('…');
    shortened
}

/// The start of a text, at most `bytes` bytes long and cut between characters.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The end of a text, at most `bytes` bytes long and cut between characters.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Keeps at most `bytes` bytes of a text, by replacing its middle with a note of what is left out.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return Cow::Borrowed(text);
    }
    let start = head(text, bytes / 3);
    let end = tail(text, bytes - bytes / 3);
    let missing = text.len() - start.len() - end.len();
    Cow::Owned(format!("{start}\n[… {missing} bytes left out …]\n{end}"))
}

/// Quotes a word so that it is safe to paste into a shell.
pub fn shell_word(word: &str) -> String {
    match shlex::try_quote(&printable(word)) {
        Ok(quoted) => quoted.into_owned(),
        Err(_) => word.to_owned(),
    }
}

/// A person's text as one word of a suggested command, or `TEXT` if it is too long to repeat.
pub fn shell_text(text: &str) -> String {
    if text.len() > 200 || text.starts_with(['-', '@']) || text.chars().any(char::is_control) {
        return "TEXT".to_owned();
    }
    shell_word(&printable(text))
}

/// A number with its noun, as in `1 call` or `2 calls`.
pub fn count(number: usize, noun: &str) -> String {
    let plural_ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural_ending}")
}

/// Joins the first items with commas and counts the rest, as in `a, b, c and 4 more`.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, max_shown: usize) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let shown: Vec<&str> = items.iter().take(max_shown).map(AsRef::as_ref).collect();
    let shown = shown.join(", ");
    match items.len().saturating_sub(max_shown) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The known name of which `name` is most likely a misspelling, if any is close enough.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normalize = |word: &str| head(word, 100).to_lowercase().replace('-', "_");
    let written = normalize(name);
    let distance_to = |candidate: &str| strsim::osa_distance(&written, &normalize(candidate));
    let max_distance = (written.chars().count() / 3).max(1);
    known
        .into_iter()
        .min_by_key(|candidate| distance_to(candidate))
        .filter(|nearest| distance_to(nearest) <= max_distance)
}

/// A hint for an unknown name, which gives the closest known name or else lists the known ones.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match closest(name, known.iter().copied()) {
        Some(nearest) => did_you_mean(nearest),
        None => list_choices(&known),
    }
}

pub fn did_you_mean(name: &str) -> String {
    format!("did you mean `{name}`?")
}

pub fn list_choices(known: &[&str]) -> String {
    if known.is_empty() {
        return "none is defined here".to_owned();
    }
    let quoted = known.iter().map(|name| format!("`{name}`"));
    format!("choose from {}", list(quoted, 40))
}

/// The offsets at which `word` stands in `text`, and is not part of a longer name.
pub fn find_whole_words(text: &str, word: &str) -> impl Iterator<Item = usize> {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    let offsets = text.match_indices(word).map(|(offset, _)| offset);
    offsets.filter(move |&offset| {
        let (before, after) = (&text[..offset], &text[offset + word.len()..]);
        !before.ends_with(is_in_name) && !after.starts_with(is_in_name)
    })
}

/// A duration in at most two units, as in `2.5s`, `3m 07s`, `1h 05m` or `4 days`.
pub fn duration(length: Duration) -> String {
    match length.as_secs() {
        0..10 => format!("{:.1}s", length.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..172_800 => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The date and the time to the minute, in this machine's time zone.
pub fn local_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

/// The time of day to the second, in this machine's time zone.
pub fn clock_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%H:%M:%S")
        .to_string()
}

/// The time that has passed since `at`, in one unit, as in `4s`, `12m` or `3h`.
pub fn age(at: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().duration_since(at).as_secs().max(0) {
        seconds @ ..100 => format!("{seconds}s"),
        seconds @ 100..6000 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

/// An amount in dollars and cents. One below a cent gets four decimals, so as not to look free.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 {
        format!("${amount:.4}")
    } else {
        format!("${amount:.2}")
    }
}

/// A cost such as `$0.42 and 2 unpriced calls`. None if there is neither a cost nor such a call.
pub fn cost(known_usd: Option<f64>, unpriced_calls: u32) -> Option<String> {
    match (known_usd, unpriced_calls) {
        (None, 0) => None,
        (None, _) => Some("cost not reported".to_owned()),
        (Some(usd), 0) => Some(dollars(usd)),
        (Some(usd), _) => {
            let unpriced = count(unpriced_calls as usize, "unpriced call");
            Some(format!("{} and {unpriced}", dollars(usd)))
        }
    }
}

/// A value as text: a string as it is, null as nothing, anything else as JSON.
pub fn show(value: &serde_json::Value) -> Cow<'_, str> {
    match value {
        serde_json::Value::Null => Cow::Borrowed(""),
        serde_json::Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}

/// An answer to a question as a person would type it.
pub fn show_answer(answer: &serde_json::Value) -> Cow<'_, str> {
    match answer.as_bool() {
        Some(true) => "yes".into(),
        Some(false) => "no".into(),
        None => show(answer),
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
