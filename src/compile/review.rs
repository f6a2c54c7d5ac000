//! Compiles a review panel.

use serde_json::Value;

use super::Compiler;
use super::plan::{Review, Seat};
use crate::text;
use crate::workflow::agent::{self as written, Access, Agent, Candidates};
use crate::workflow::diagnostic::Code;
use crate::workflow::forms::Strings;
use crate::workflow::node::At;

impl Compiler<'_> {
    pub(super) fn review(&mut self, review: &written::Review, at: At) -> Review {
        let seats = match &review.candidates {
            Some(candidates) => self.seats(candidates, at.key("candidates")),
            None if at.lost("candidates") => None,
            None => Some(vec![Seat { agent: self.agent(None, Access::Read), required: false }]),
        };
        let quorum = self.count(review.quorum.as_ref(), at.key("quorum"));
        if let (Some(quorum), Some(seats)) = (quorum, &seats)
            && quorum as usize > seats.len()
        {
            let message = format!("a quorum of {quorum} cannot be met by {}", text::count(seats.len(), "seat"));
            self.diagnostics
                .error(Code::Quorum, at.key("quorum").place(), message)
                .help("lower `quorum`, or add `candidates`");
        }
        let seats = seats.unwrap_or_default();
        Review {
            quorum: quorum.unwrap_or(seats.len() as u32 / 2 + 1),
            seats,
            prompt: self.prompt(review.prompt_file.as_ref(), review.prompt.as_deref(), at),
            since: self.optional_template(review.since.as_deref(), at.key("since")),
            subject: self.optional_template(review.subject.as_deref(), at.key("subject")),
        }
    }

    /// None while they are not known.
    fn seats(&mut self, candidates: &Candidates, at: At) -> Option<Vec<Seat>> {
        let agents = match candidates {
            Candidates::Many(seats) => seats.iter().map(|seat| seat.0.clone()).collect(),
            Candidates::One(name) if !name.contains("{{") => vec![Agent::Chain(Strings(vec![name.clone()]))],
            Candidates::One(tag) => {
                let value = self.lone_tag(tag, at.place())?;
                let list = if value.is_array() { value.clone() } else { Value::Array(vec![value.clone()]) };
                let agents = serde_json::from_value::<Vec<Agent>>(list).ok().filter(|agents| !agents.is_empty());
                if agents.is_none() {
                    self.diagnostics
                        .error(
                            Code::InvalidValue,
                            at.place(),
                            format!("the input gives {value}, which is not a list of reviewers"),
                        )
                        .help(r#"give it a list such as ["codex", "gemini"]"#);
                }
                agents?
            }
        };
        let seats = agents.iter().enumerate().map(|(index, agent)| Seat {
            agent: self.agent(Some((agent, at.item(index))), Access::Read),
            required: matches!(agent, Agent::Map(map) if map.required),
        });
        Some(seats.collect())
    }
}
