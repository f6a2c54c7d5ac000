//! Reads the variables of a `.env` file, and guesses which of them are secrets.

use std::sync::LazyLock;

use regex::Regex;

/// The words that make a variable a guess, if its name has one of them as a whole word.
const SECRET_WORDS: [&str; 5] = ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD"];

/// `NAME=value`, with the value in double quotes, in single quotes, or up to a comment.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z0-9_.-]+)[ \t]*=[ \t]*";
    let value = r#"(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*?)(?:[ \t]+#.*)?$)"#;
    Regex::new(&format!("{name}{value}")).expect("the pattern is valid")
});

/// The name and the value of each variable.
///
/// A dotenv library would expand `$` and escapes, each in its own way. What leaks is the text as the
/// file has it.
pub fn variables(text: &str) -> Vec<(&str, &str)> {
    let assignments = ASSIGNMENT.captures_iter(text);
    let pairs = assignments.map(|assignment| assignment.extract::<2>().1);
    pairs.map(|[name, value]| (name, value.trim())).collect()
}

pub fn has_secret_word(name: &str) -> bool {
    let is_secret_word = |word: &str| SECRET_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
    name.split(['_', '-', '.']).any(is_secret_word)
}

/// The password of a value such as `postgres://user:password@host/db`, as it is written.
pub fn password_of_url(value: &str) -> Option<&str> {
    let (_, after_scheme) = value.split_once("://")?;
    let authority = after_scheme.split(['/', '?']).next()?;
    let (credentials, _) = authority.rsplit_once('@')?;
    let (_, password) = credentials.split_once(':')?;
    (!password.is_empty()).then_some(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_they_are_written() {
        let text = "# A=comment\nexport B = a$b#c # why\nC='d e'\nD=\"f\ng\"\nE=\nF=\"open";
        let expected = [
            ("B", "a$b#c"),
            ("C", "d e"),
            ("D", "f\ng"),
            ("E", ""),
            ("F", "\"open"),
        ];
        assert_eq!(variables(text), expected);
    }

    #[test]
    fn only_a_whole_word_makes_a_guess() {
        assert!(has_secret_word("STRIPE_KEY"));
        assert!(has_secret_word("STRIPE_APIKEY"));
        assert!(has_secret_word("db.password"));
        assert!(!has_secret_word("KEYBOARD_LAYOUT"));
        assert!(!has_secret_word("MAX_TOKENS"));
    }

    #[test]
    fn a_url_is_a_guess_only_with_a_password() {
        assert_eq!(password_of_url("redis://:p@ss@cache:6379/0"), Some("p@ss"));
        assert_eq!(password_of_url("https://user@example.com:8080/a:b@c"), None);
    }
}
