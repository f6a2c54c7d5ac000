//! The one reader of what an agent says to flow: a verdict, a status, or JSON for a schema.
//!
//! It first finds the statements in a reply, and where each stands among the prose. The readers
//! built on that go by the position of a statement. Where a reply could mean two things they give
//! no answer, and the agent is asked again.

pub mod blocks;
pub mod marks;
pub mod output;
pub mod status;
pub mod verdict;

use serde_json::Value;

/// A part of a reply that is addressed to flow: a JSON value, or a line.
#[derive(Clone, Copy, Debug)]
struct Statement<'a> {
    /// All of the reply that comes before it.
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

impl<'a> Statement<'a> {
    /// The prose that leads up to it, without the fence that may open its block.
    fn lead_in(&self) -> &'a str {
        let before = self.before.trim_end();
        let without_language = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
        let is_fence = without_language.ends_with("```") || without_language.ends_with("~~~");
        if is_fence {
            without_language.trim_end_matches(['`', '~']).trim_end()
        } else {
            before
        }
    }

    /// Whether the reply ends with it, or with the fence that closes its block.
    fn ends_the_reply(&self) -> bool {
        let after = self.after.trim();
        after.is_empty() || (after.len() >= 3 && after.chars().all(|c| c == '`' || c == '~'))
    }

    /// Whether no prose comes before it on its line.
    fn starts_a_line(&self) -> bool {
        let lead_in = self.lead_in();
        lead_in.is_empty() || self.before[lead_in.len()..].contains('\n')
    }

    /// Whether it has its lines, or its fenced block, to itself.
    fn stands_alone(&self) -> bool {
        let rest_of_line = self.after.lines().next().unwrap_or_default().trim();
        rest_of_line.starts_with("```") || (self.starts_a_line() && rest_of_line.is_empty())
    }

    fn is_mid_sentence(&self) -> bool {
        !self.starts_a_line()
            && !self
                .lead_in()
                .trim_end_matches(['*', '_'])
                .ends_with(['.', '!', ':'])
    }
}

/// Every JSON object and array in a reply, in order. One that is inside another, even a broken one,
/// is left out.
fn json_statements(reply: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let mut searched = 0;
    while let Some(offset) = reply[searched..].find(['{', '[']) {
        let (before, rest) = reply.split_at(searched + offset);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let length = match values.next() {
            Some(Err(error)) if error.is_eof() => rest.len(),
            Some(Err(error)) => offset_of(&error, rest).max(1),
            _ => {
                let (text, after) = rest.split_at(values.byte_offset());
                statements.push(Statement {
                    before,
                    text,
                    after,
                });
                text.len()
            }
        };
        searched = before.len() + length;
    }
    statements
}

/// The objects of a reply that may be addressed to flow. One in the middle of a sentence is only
/// talked about, unless the reply ends with it.
fn addressed_objects(reply: &str) -> Vec<Statement<'_>> {
    let mut objects = json_statements(reply);
    objects.retain(|object| {
        object.text.starts_with('{') && (object.ends_the_reply() || !object.is_mid_sentence())
    });
    objects
}

/// Where in `json` the character that caused the error begins.
fn offset_of(error: &serde_json::Error, json: &str) -> usize {
    let earlier_lines: usize = json
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    json.floor_char_boundary((earlier_lines + error.column()).saturating_sub(1))
}

fn last_line(reply: &str) -> Statement<'_> {
    let reply = reply.trim_end();
    let (before, text) = reply.split_at(reply.rfind('\n').map_or(0, |newline| newline + 1));
    Statement {
        before,
        text,
        after: "",
    }
}

/// A keyword as agents spell it, such as `Needs_Changes`, reduced to its letters in lower case.
fn keyword(written: &str) -> String {
    written
        .chars()
        .filter(|c| !c.is_whitespace() && !"*_-`#".contains(*c))
        .flat_map(char::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(reply: &str) -> Vec<&str> {
        json_statements(reply)
            .iter()
            .map(|statement| statement.text)
            .collect()
    }

    #[test]
    fn values_are_found_among_prose_that_has_brackets() {
        assert_eq!(
            found("fn é() { a[é] } gives [1], or\n{\"a\": \"}\"}."),
            ["[1]", "{\"a\": \"}\"}"]
        );
    }

    #[test]
    fn the_members_of_a_value_that_was_cut_short_are_not_values() {
        assert_eq!(found("{\"a\": [\n{\"b\": 1}"), [""; 0]);
    }

    #[test]
    fn a_reply_of_nothing_but_brackets_is_read_to_its_end() {
        assert_eq!(found(&format!("{}x {{}}", "[".repeat(1 << 20))), ["{}"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::base::damaged_text::config(2000))]

        #[test]
        fn every_statement_is_json_and_a_part_of_its_reply(
            reply in crate::base::damaged_text::mangled(&["é [1, {\"a\":\n\"é\"}] ```json\n{\"b\": [true]}\n``` [x]"]),
        ) {
            for statement in json_statements(&reply) {
                assert_eq!([statement.before, statement.text, statement.after].concat(), reply);
                assert!(serde_json::from_str::<Value>(statement.text).is_ok());
            }
        }
    }
}
