//! Splits lines of code into pieces that a page can colour.

use std::sync::LazyLock;

use serde::Serialize;
use two_face::re_exports::syntect::easy::ScopeRegionIterator;
use two_face::re_exports::syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// A longer line is left plain, since a grammar can take seconds on minified code.
const MAX_LINE_BYTES: usize = 500;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The scopes that have a colour. Of those that fit a piece, the first counts.
static COLOURED_SCOPES: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    let names = [
        ("comment", Token::Comment),
        ("entity.name.tag", Token::Name),
        ("string", Token::String),
        ("constant", Token::Constant),
        ("keyword.operator", Token::Plain),
        ("keyword", Token::Keyword),
        ("storage", Token::Keyword),
        ("entity.name", Token::Name),
        ("markup.heading", Token::Name),
    ];
    let with_scope = |(name, token)| Some((Scope::new(name).ok()?, token));
    names.into_iter().filter_map(with_scope).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Token {
    Plain,
    Comment,
    String,
    Constant,
    Keyword,
    Name,
}

/// A piece of a line. In JSON it is `[token, text]`.
#[derive(Debug, PartialEq, Serialize)]
pub struct Span(pub Token, pub String);

/// Colours consecutive lines of one text.
#[derive(Clone, Default)]
pub struct Colourer {
    /// None if the language is not known.
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Colourer {
    /// `language` is a name or an extension, as after the fence of a block of code.
    pub fn for_language(language: &str) -> Self {
        Self {
            parser: GRAMMARS.find_syntax_by_token(language).map(ParseState::new),
            ..Self::default()
        }
    }

    pub fn for_file(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default();
        let extension = name.rsplit('.').next().unwrap_or_default();
        // Some grammars go by a whole name, such as `Makefile`.
        let mut keys = [name, extension].into_iter();
        let grammar = keys.find_map(|key| GRAMMARS.find_syntax_by_extension(key));
        Self {
            parser: grammar.map(ParseState::new),
            ..Self::default()
        }
    }

    /// The pieces of the next line, which has no newline. Together they are always the whole line.
    pub fn line(&mut self, line: &str) -> Vec<Span> {
        let spans = self.coloured_spans(line);
        spans.unwrap_or_else(|| vec![Span(Token::Plain, line.to_owned())])
    }

    fn coloured_spans(&mut self, line: &str) -> Option<Vec<Span>> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let line = format!("{line}\n");
        let changes = self.parser.as_mut()?.parse_line(&line, &GRAMMARS).ok()?;
        let mut spans = Vec::<Span>::new();
        for (text, change) in ScopeRegionIterator::new(&changes, &line) {
            self.scopes.apply(change).ok()?;
            let text = text.trim_end_matches('\n');
            let token = self.token();
            match spans.last_mut() {
                _ if text.is_empty() => {}
                Some(Span(last_token, last_text)) if *last_token == token => *last_text += text,
                _ => spans.push(Span(token, text.to_owned())),
            }
        }
        Some(spans)
    }

    fn token(&self) -> Token {
        let is_open = |wanted: Scope| self.scopes.scopes.iter().any(|it| wanted.is_prefix_of(*it));
        let found = COLOURED_SCOPES.iter().find(|(scope, _)| is_open(*scope));
        found.map_or(Token::Plain, |(_, token)| *token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_with(token: Token, spans: &[Span]) -> String {
        let chosen = spans.iter().filter(|span| span.0 == token);
        chosen.map(|span| span.1.as_str()).collect()
    }

    #[test]
    fn a_line_is_split_by_the_grammar_of_its_file() {
        let line = "const a = \"é\"; // why";
        let spans = Colourer::for_file("src/app.ts").line(line);
        assert_eq!(text_with(Token::Keyword, &spans), "const");
        assert_eq!(text_with(Token::String, &spans), "\"é\"");
        assert_eq!(text_with(Token::Comment, &spans), "// why");
        assert_eq!(
            String::from_iter(spans.into_iter().map(|span| span.1)),
            line
        );
    }

    #[test]
    fn a_comment_goes_on_over_several_lines() {
        let mut colourer = Colourer::for_language("rust");
        colourer.line("/* first");
        assert_eq!(
            colourer.line("let x"),
            [Span(Token::Comment, "let x".into())]
        );
    }

    #[test]
    fn an_unknown_language_and_a_very_long_line_stay_plain() {
        let long_line = "let x = 1;".repeat(100);
        for (file, line) in [("notes.unknown", "let x"), ("a.js", &long_line)] {
            let spans = Colourer::for_file(file).line(line);
            assert_eq!(spans, [Span(Token::Plain, line.to_owned())]);
        }
    }
}
