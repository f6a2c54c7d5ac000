//! Inputs for property tests of parsers: valid samples with a few random edits.
//!
//! Tests use a fixed seed. Set `PROPTEST_CASES` or `PROPTEST_RNG_SEED` to search further.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// Tokens that often break parsers, separated by spaces: brackets, quotes, huge numbers, and
/// characters whose width or case is odd.
const AWKWARD_TOKENS: &str = "{{ }} {{# {{/ {{> { } [ ] ( ) \" ' ` \\ : , . - * & ! # | < > @ % \
    ? / = <<: --- ``` null true 0 -1 0.5 60 99999999999999999999 9223372036854775807 \
    18446744073709551615 1e999 é İ ß 赤 👩‍💻 \u{301} \u{feff} \u{202e} \0 \x1b[2J";
const BLANK_TOKENS: [&str; 8] = ["", " ", "\n", "\n  ", "\t", "\r", "\u{a0}", "\u{2028}"];

/// Settings that run so many cases from a fixed seed, unless the environment says otherwise.
pub fn config(cases: u32) -> Config {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(7);
    }
    config
}

/// One change to a sample, which replaces some of its tokens with another token.
#[derive(Clone, Debug)]
pub struct Edit {
    position: Index,
    tokens_removed: usize,
    replacement: Replacement,
}

#[derive(Clone, Debug)]
enum Replacement {
    Literal(&'static str),
    /// A token from elsewhere in the sample.
    Copied(Index),
}

/// Generates up to four edits, which [`apply`] can make to any sample.
pub fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let literals: Vec<&str> = AWKWARD_TOKENS.split(' ').chain(BLANK_TOKENS).collect();
    let replacement = prop_oneof![
        any::<Index>().prop_map(Replacement::Copied),
        select(literals).prop_map(Replacement::Literal),
    ];
    let parts = (any::<Index>(), 0..3_usize, replacement);
    let edit = parts.prop_map(|(position, tokens_removed, replacement)| Edit {
        position,
        tokens_removed,
        replacement,
    });
    prop::collection::vec(edit, 0..5)
}

pub fn apply(sample: &str, edits: &[Edit]) -> String {
    let mut tokens = tokenize(sample);
    for edit in edits {
        let replacement = match edit.replacement {
            Replacement::Literal(token) => token,
            Replacement::Copied(source) => {
                let source = source.index(tokens.len() + 1);
                tokens.get(source).copied().unwrap_or_default()
            }
        };
        let start = edit.position.index(tokens.len() + 1);
        let end = tokens.len().min(start + edit.tokens_removed);
        tokens.splice(start..end, [replacement]);
    }
    tokens.concat()
}

/// Splits a text into its words and the single characters between them.
fn tokenize(text: &str) -> Vec<&str> {
    let ends_word = |character: char| !character.is_alphanumeric() && character != '_';
    let mut tokens = Vec::new();
    for piece in text.split_inclusive(ends_word) {
        let (word, last_character) = piece.split_at(piece.floor_char_boundary(piece.len() - 1));
        if !word.is_empty() {
            tokens.push(word);
        }
        tokens.push(last_character);
    }
    tokens
}

/// Generates one of the samples, with random edits applied.
pub fn mangled(samples: &[&'static str]) -> impl Strategy<Value = String> + use<> {
    (select(samples.to_vec()), edits()).prop_map(|(sample, edits)| apply(sample, &edits))
}
