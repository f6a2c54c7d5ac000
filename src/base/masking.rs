//! Finds secrets in text and in streams, and puts `[masked:NAME]` in their place.

use std::borrow::Cow;
use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, Match, MatchKind};

/// The length of the shortest value that is a secret. A shorter one would be found everywhere.
pub const MIN_SECRET_LENGTH: usize = 8;
/// The length of the shortest line that counts as a part of a secret which has several lines.
const MIN_LINE_LENGTH: usize = 20;
/// The most characters after which a line of progress is cut.
const MAX_CUT_LENGTH: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret {
    /// The name of the variable that holds it.
    pub name: String,
    pub value: String,
}

impl Secret {
    /// The one-line texts that give the secret away: its value, or else each line of that, since a
    /// diff or a log puts something of its own between the lines.
    pub fn lines(&self) -> Vec<&str> {
        let lines = self.value.lines().flat_map(|line| line.split("\\n"));
        // The lines around a PEM key are the same for every key.
        let is_telling = |line: &&str| line.len() >= MIN_LINE_LENGTH && !line.starts_with("-----");
        let mut lines: Vec<&str> = lines.map(str::trim).filter(is_telling).collect();
        if !self.value.contains('\n') && !lines.contains(&self.value.as_str()) {
            lines.push(&self.value);
        }
        lines
    }

    /// Each way in which the secret may be written, as it is or inside a JSON string.
    fn spellings(&self) -> BTreeSet<String> {
        let mut spellings = BTreeSet::new();
        for text in self.lines().into_iter().chain([self.value.as_str()]) {
            let quoted = serde_json::Value::from(text).to_string();
            spellings.insert(quoted[1..quoted.len() - 1].to_owned());
            spellings.insert(text.to_owned());
        }
        spellings
    }

    /// What is left of the secret where a long line was cut in the middle of it.
    fn cut_spellings(&self) -> impl Iterator<Item = String> {
        let ends = self.value.char_indices().take(MAX_CUT_LENGTH);
        let ends = ends.skip(MIN_SECRET_LENGTH);
        ends.map(|(end, _)| format!("{}…", &self.value[..end]))
    }
}

/// Knows a set of secrets.
#[derive(Clone, Default)]
pub struct Masker {
    secrets: Vec<Secret>,
    /// Each text to look for, with the index of its secret.
    spellings: Vec<(String, usize)>,
    /// Searches for `spellings`. None if there are none.
    searcher: Option<AhoCorasick>,
}

impl Masker {
    pub fn new(secrets: Vec<Secret>) -> Self {
        Self::with_spellings(secrets, Secret::spellings)
    }

    /// A masker that also finds a secret whose end has been replaced by `…`.
    pub fn for_shortened_text(secrets: Vec<Secret>) -> Self {
        Self::with_spellings(secrets, |secret| {
            let mut spellings = secret.spellings();
            spellings.extend(secret.cut_spellings());
            spellings
        })
    }

    fn with_spellings(secrets: Vec<Secret>, spell: impl Fn(&Secret) -> BTreeSet<String>) -> Self {
        let mut spellings = Vec::new();
        for (index, secret) in secrets.iter().enumerate() {
            spellings.extend(spell(secret).into_iter().map(|text| (text, index)));
        }
        let searcher = (!spellings.is_empty()).then(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(spellings.iter().map(|(text, _)| text))
                .expect("variables and .env files are far below the searcher's limits")
        });
        Self {
            secrets,
            spellings,
            searcher,
        }
    }

    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    fn find_in<'m>(&'m self, bytes: &[u8]) -> impl Iterator<Item = (Match, &'m Secret)> {
        let matches = self.searcher.iter().flat_map(move |it| it.find_iter(bytes));
        matches.map(|found| (found, &self.secrets[self.spellings[found.pattern()].1]))
    }

    /// Each secret that `text` gives away, with the very words that do so as its value.
    pub fn spellings_in(&self, text: &str) -> BTreeSet<Secret> {
        let spelt = |(found, secret): (Match, &Secret)| Secret {
            name: secret.name.clone(),
            value: text[found.range()].to_owned(),
        };
        self.find_in(text.as_bytes()).map(spelt).collect()
    }

    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask_except(text, "")
    }

    /// Masks all secrets but those that `known_text` holds, which the reader has been given anyway.
    pub fn mask_except<'t>(&self, text: &'t str, known_text: &str) -> Cow<'t, str> {
        let mut masked = String::new();
        let mut copied = 0;
        for (found, secret) in self.find_in(text.as_bytes()) {
            if !known_text.contains(&text[found.range()]) {
                masked += &text[copied..found.start()];
                masked += &mask_for(secret);
                copied = found.end();
            }
        }
        if copied == 0 {
            return Cow::Borrowed(text);
        }
        Cow::Owned(masked + &text[copied..])
    }

    /// Where the longest end of `bytes` begins that more bytes could turn into a secret.
    fn start_of_possible_secret(&self, bytes: &[u8]) -> usize {
        let start_of = |(spelling, _): &(String, usize)| {
            let spelling = spelling.as_bytes();
            let earliest = bytes.len().saturating_sub(spelling.len() - 1);
            (earliest..bytes.len()).find(|start| spelling.starts_with(&bytes[*start..]))
        };
        let starts = self.spellings.iter().filter_map(start_of);
        starts.min().unwrap_or(bytes.len())
    }
}

fn mask_for(secret: &Secret) -> String {
    format!("[masked:{}]", secret.name)
}

/// Masks a stream that arrives in chunks, which may be cut in the middle of a secret.
pub struct MaskedStream<'a> {
    masker: &'a Masker,
    /// The end of the stream so far, which may be the start of a secret.
    held_back: Vec<u8>,
    /// The secrets that the stream has held.
    pub found: BTreeSet<&'a Secret>,
}

impl<'a> MaskedStream<'a> {
    pub fn new(masker: &'a Masker) -> Self {
        Self {
            masker,
            held_back: Vec::new(),
            found: BTreeSet::new(),
        }
    }

    /// Takes the next chunk, and gives what can now be passed on.
    pub fn push<'c>(&mut self, chunk: &'c [u8]) -> Cow<'c, [u8]> {
        if self.masker.searcher.is_none() {
            return Cow::Borrowed(chunk);
        }
        self.held_back.extend_from_slice(chunk);
        let undecided = self.masker.start_of_possible_secret(&self.held_back);
        Cow::Owned(self.release(undecided))
    }

    /// Gives what was held back, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held_back.len())
    }

    /// Masks and removes the bytes before `end`, and the rest of any secret that begins there.
    fn release(&mut self, end: usize) -> Vec<u8> {
        let bytes = &self.held_back;
        let mut masked = Vec::with_capacity(bytes.len());
        let mut copied = 0;
        let matches = self.masker.find_in(bytes);
        for (found, secret) in matches.take_while(|(found, _)| found.start() < end) {
            masked.extend_from_slice(&bytes[copied..found.start()]);
            masked.extend_from_slice(mask_for(secret).as_bytes());
            copied = found.end();
            self.found.insert(secret);
        }
        let end = end.max(copied);
        masked.extend_from_slice(&bytes[copied..end]);
        self.held_back.drain(..end);
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Vec<Secret> {
        let secret = |(value, number): (&&str, u32)| Secret {
            name: format!("S{number}"),
            value: (*value).to_owned(),
        };
        values.iter().zip(1..).map(secret).collect()
    }

    #[test]
    fn a_secret_is_masked_as_it_is_and_inside_json() {
        let masker = Masker::new(secrets(&["pass\"word\\1"]));
        let masked = masker.mask(r#"pass"word\1 and "pass\"word\\1""#);
        assert_eq!(masked, r#"[masked:S1] and "[masked:S1]""#);
    }

    #[test]
    fn each_line_of_a_key_is_masked_in_a_diff() {
        let key =
            "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\n-----END PRIVATE KEY-----";
        let diff = key.replace('\n', "\n+");
        let masker = Masker::new(secrets(&[key]));
        assert_eq!(masker.mask(&diff).lines().nth(1), Some("+[masked:S1]"));
    }

    #[test]
    fn what_is_left_of_a_secret_in_a_shortened_line_is_masked() {
        let masker = Masker::for_shortened_text(secrets(&["sk-0123456789abcdef"]));
        assert_eq!(masker.mask("curl -u sk-0123456789…"), "curl -u [masked:S1]");
    }

    #[test]
    fn a_stream_holds_back_only_what_may_become_a_secret() {
        let masker = Masker::new(secrets(&["sk-0123456789"]));
        let mut stream = MaskedStream::new(&masker);
        assert_eq!(&*stream.push(b"key: sk-01"), b"key: ");
        assert_eq!(&*stream.push(b" is short\n"), b"sk-01 is short\n");
    }

    proptest::proptest! {
        #![proptest_config(crate::base::damaged_text::config(2000))]

        #[test]
        fn a_stream_is_masked_like_the_whole_text_wherever_it_is_cut(
            text in "(a|b|abababab|bbbbbbbb|ababababbb){0,12}",
            chunk_length in 1_usize..20,
        ) {
            let masker = Masker::new(secrets(&["abababab", "ababababbb", "bbbbbbbb"]));
            let mut stream = MaskedStream::new(&masker);
            let mut streamed = Vec::new();
            for chunk in text.as_bytes().chunks(chunk_length) {
                streamed.extend_from_slice(&stream.push(chunk));
            }
            streamed.extend(stream.finish());
            assert_eq!(String::from_utf8(streamed).unwrap(), masker.mask(&text));
        }
    }
}
