//! For property tests: good samples, spoilt at random. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// What has broken parsers before: brackets, quotes, huge numbers, and characters whose width or case is odd.
const SPLINTERS: &str = "{{ }} {{# {{/ {{> { } [ ] ( ) \" ' ` \\ : , . - * & ! # | < > @ % ? / = <<: --- ``` null true 0 -1 0.5 \
    60 99999999999999999999 9223372036854775807 18446744073709551615 1e999 é İ ß 赤 👩‍💻 \u{301} \u{feff} \u{202e} \0 \x1b[2J";

pub fn config(cases: u32) -> Config {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    config.cases = if std::env::var_os("PROPTEST_CASES").is_some() {
        config.cases
    } else {
        cases
    };
    config.rng_seed = if config.rng_seed == RngSeed::Random {
        RngSeed::Fixed(7)
    } else {
        config.rng_seed
    };
    config
}

#[derive(Clone, Debug)]
pub struct Edit {
    at: Index,
    /// How many words go.
    cut: usize,
    /// A splinter, or else a word from elsewhere in the sample.
    put: Result<&'static str, Index>,
}

pub fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let splinters: Vec<_> = SPLINTERS
        .split(' ')
        .chain(["", " ", "\n", "\n  ", "\t", "\r", "\u{a0}", "\u{2028}"])
        .collect();
    let put = prop::result::maybe_ok(select(splinters), any::<Index>());
    prop::collection::vec(
        (any::<Index>(), 0..3_usize, put).prop_map(|(at, cut, put)| Edit { at, cut, put }),
        0..5,
    )
}

pub fn apply<'a>(sample: &'a str, edits: &[Edit]) -> String {
    let mut words: Vec<&'a str> = Vec::new();
    for piece in
        sample.split_inclusive(|character: char| !character.is_alphanumeric() && character != '_')
    {
        let (word, mark) = piece.split_at(piece.floor_char_boundary(piece.len() - 1));
        words.extend([word, mark].into_iter().filter(|part| !part.is_empty()));
    }
    for Edit { at, cut, put } in edits {
        let put = put.unwrap_or_else(|index| {
            words
                .get(index.index(words.len() + 1))
                .copied()
                .unwrap_or_default()
        });
        let at = at.index(words.len() + 1);
        words.splice(at..words.len().min(at + cut), [put]);
    }
    words.concat()
}

pub fn mangled(samples: &[&'static str]) -> impl Strategy<Value = String> + use<> {
    (select(samples.to_vec()), edits()).prop_map(|(sample, edits)| apply(sample, &edits))
}
