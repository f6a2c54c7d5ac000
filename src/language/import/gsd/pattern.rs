//! Translates gsd-2's JavaScript regular expressions into POSIX ones, for `grep -E` and bash.

use crate::language::import::fields::Fields;

/// The `pattern` of `owner` as a POSIX one. It warns if some of it could not be translated.
pub fn read_as_posix(owner: &Fields) -> Option<String> {
    let translation = Translation::of(&owner.text("pattern")?);
    if translation.has_javascript_syntax {
        owner.warn(
            "pattern",
            "this pattern uses what only JavaScript's have",
            "it is now a POSIX one, matched line by line: rewrite it as such",
        );
    }
    Some(translation.pattern)
}

/// A POSIX pattern, as far as it has been written.
struct Translation {
    pattern: String,
    /// Whether the pattern so far ends inside a class such as `[a-z]`.
    is_in_class: bool,
    /// Whether something that POSIX lacks has been copied as it is.
    has_javascript_syntax: bool,
}

impl Translation {
    fn of(javascript: &str) -> Self {
        let mut translation = Self {
            pattern: String::new(),
            is_in_class: false,
            has_javascript_syntax: ["(?", "+?", "*?"]
                .iter()
                .any(|part| javascript.contains(part)),
        };
        let mut characters = javascript.chars();
        while let Some(character) = characters.next() {
            if character == '\\'
                && let Some(escaped) = characters.next()
            {
                translation.push_escaped(escaped);
            } else {
                translation.push_plain(character);
            }
        }
        translation
    }

    fn push_plain(&mut self, character: char) {
        match character {
            '[' => self.is_in_class = true,
            ']' => self.is_in_class = false,
            _ => {}
        }
        self.pattern.push(character);
    }

    /// Adds the translation of a backslash followed by `escaped`.
    fn push_escaped(&mut self, escaped: char) {
        let is_negated = escaped.is_uppercase();
        // In a POSIX class a backslash escapes nothing, so it is left out where that is safe.
        let needs_no_backslash = escaped == '/'
            || (self.is_in_class && escaped.is_ascii_punctuation() && !"]-^".contains(escaped));
        match class_members(escaped) {
            Some(members) if !self.is_in_class => {
                let negation = if is_negated { "^" } else { "" };
                self.pattern += &format!("[{negation}{members}]");
            }
            Some(members) if !is_negated => self.pattern += members,
            _ if needs_no_backslash => self.pattern.push(escaped),
            _ => {
                self.has_javascript_syntax |= self.is_in_class || escaped.is_alphabetic();
                self.pattern.extend(['\\', escaped]);
            }
        }
    }
}

/// What goes between the brackets of a POSIX class for `\d`, `\w` or `\s`, in either case.
fn class_members(letter: char) -> Option<&'static str> {
    match letter.to_ascii_lowercase() {
        'd' => Some("0-9"),
        'w' => Some("[:alnum:]_"),
        's' => Some("[:space:]"),
        _ => None,
    }
}
