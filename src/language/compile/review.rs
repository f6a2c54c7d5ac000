//! Compiles a review panel.

use std::collections::HashSet;

use serde_json::Value;

use super::Compiler;
use crate::base::globs::PathGlobs;
use crate::base::text;
use crate::language::plan::{Review, Seat};
use crate::language::workflow::agent::{self as written, Agent, Candidates};
use crate::loading::diagnostic::Code;
use crate::loading::forms::Strings;
use crate::loading::node::At;
use crate::model::{Access, Model};

impl Compiler<'_> {
    pub(super) fn review(&mut self, review: &written::Review, at: At) -> Review {
        let seats = match &review.candidates {
            Some(candidates) => self.seats(candidates, at.key("candidates")),
            None if at.lost("candidates") => None,
            None => Some(vec![Seat {
                agent: self.auto_agent(Access::Read),
                required: false,
            }]),
        };
        let quorum = self.count(review.quorum.as_ref(), at.key("quorum"));
        if let Some(quorum) = quorum
            && let Some(seats) = &seats
            && quorum as usize > seats.len()
        {
            let message = format!(
                "a quorum of {quorum} cannot be met by {}",
                text::count(seats.len(), "seat")
            );
            self.diagnostics
                .error(Code::Quorum, at.key("quorum").place(), message)
                .help("lower `quorum`, or add `candidates`");
        }
        let seats = seats.unwrap_or_default();
        let majority = seats.len() as u32 / 2 + 1;
        let quorum = quorum.unwrap_or(majority);
        let fallback = match &review.fallback {
            Some(models) if !models.0.is_empty() => {
                let agent = Agent::Chain(models.clone());
                self.agent(&agent, at.key("fallback"), Access::Read).chain
            }
            _ => Vec::new(),
        };
        if review.cross_lineage && quorum as usize <= seats.len() {
            self.check_lineages(&seats, &fallback, quorum, at.key("cross_lineage"));
        }
        Review {
            quorum,
            block_on: review.block_on,
            fallback,
            cross_lineage: review.cross_lineage,
            skip_paths: self.skip_paths(&review.skip_paths, at.key("skip_paths")),
            seats,
            prompt: self.prompt(review.prompt_file.as_ref(), review.prompt.as_deref(), at),
            since: self.optional_template(review.since.as_deref(), at.key("since")),
            subject: self.optional_template(review.subject.as_deref(), at.key("subject")),
        }
    }

    /// The panel's seats. None if they are wrong, or come from an input that has no value yet.
    fn seats(&mut self, candidates: &Candidates, at: At) -> Option<Vec<Seat>> {
        let agents = match candidates {
            Candidates::Many(seats) => seats.iter().map(|seat| seat.0.clone()).collect(),
            Candidates::One(tag) if tag.contains("{{") => self.reviewers_from_input(tag, at)?,
            Candidates::One(name) => vec![Agent::Chain(Strings(vec![name.clone()]))],
        };
        let seats = agents.iter().enumerate().map(|(index, agent)| Seat {
            agent: self.agent(agent, at.item(index), Access::Read),
            required: matches!(agent, Agent::Map(map) if map.required),
        });
        Some(seats.collect())
    }

    /// The agents that are the value of a lone tag, which may be one agent or a list.
    fn reviewers_from_input(&mut self, tag: &str, at: At) -> Option<Vec<Agent>> {
        let value = self.lone_tag(tag, at.place())?;
        let list = if value.is_array() {
            value.clone()
        } else {
            Value::Array(vec![value.clone()])
        };
        if let Ok(agents) = serde_json::from_value::<Vec<Agent>>(list)
            && !agents.is_empty()
        {
            return Some(agents);
        }
        let message = format!("the input gives {value}, which is not a list of reviewers");
        self.diagnostics
            .error(Code::InvalidValue, at.place(), message)
            .help(r#"give it a list such as ["codex", "gemini"]"#);
        None
    }

    /// Reports a panel whose models come from too few vendors to meet its quorum.
    fn check_lineages(&mut self, seats: &[Seat], fallback: &[Model], quorum: u32, at: At) {
        let seat_models = seats.iter().flat_map(|seat| &seat.agent.chain);
        let models = seat_models.chain(fallback);
        let has_unknown_models = models.clone().any(Model::is_auto)
            || seats.iter().any(|seat| seat.agent.chain.is_empty());
        if has_unknown_models {
            return;
        }
        let harnesses = &self.shared.harnesses;
        let lineages: HashSet<_> = models.map(|model| harnesses.lineage(model)).collect();
        if lineages.len() < quorum as usize {
            let message = format!(
                "a quorum of {quorum} cannot be met by {}",
                text::count(lineages.len(), "lineage")
            );
            self.diagnostics
                .error(Code::Quorum, at.key_place(), message)
                .help("add a seat from another vendor, or lower `quorum`");
        }
    }

    fn skip_paths(&mut self, patterns: &Strings, at: At) -> PathGlobs {
        for (index, pattern) in patterns.0.iter().enumerate() {
            self.check_glob(pattern, at.item(index));
        }
        PathGlobs::new(&patterns.0)
    }
}
