//! Compiles a review panel.

use std::collections::HashSet;

use globset::{GlobBuilder, GlobSet};
use serde_json::Value;

use super::Compiler;
use super::plan::{Review, Seat};
use crate::harness::Model;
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
            None => Some(vec![Seat {
                agent: self.agent(None, Access::Read),
                required: false,
            }]),
        };
        let quorum = self.count(review.quorum.as_ref(), at.key("quorum"));
        if let (Some(quorum), Some(seats)) = (quorum, &seats)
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
        let quorum = quorum.unwrap_or(seats.len() as u32 / 2 + 1);
        let fallback = review
            .fallback
            .clone()
            .filter(|models| !models.0.is_empty())
            .map(Agent::Chain);
        let fallback = fallback
            .map(|chain| {
                self.agent(Some((&chain, at.key("fallback"))), Access::Read)
                    .chain
            })
            .unwrap_or_default();
        if review.cross_lineage && quorum as usize <= seats.len() {
            self.check_lineages(&seats, &fallback, quorum, at.key("cross_lineage"));
        }
        Review {
            quorum,
            fallback,
            cross_lineage: review.cross_lineage,
            skip_paths: self.skip_paths(&review.skip_paths, at.key("skip_paths")),
            seats,
            prompt: self.prompt(review.prompt_file.as_ref(), review.prompt.as_deref(), at),
            since: self.optional_template(review.since.as_deref(), at.key("since")),
            subject: self.optional_template(review.subject.as_deref(), at.key("subject")),
        }
    }

    fn check_lineages(&mut self, seats: &[Seat], fallback: &[Model], quorum: u32, at: At) {
        let models = || {
            seats
                .iter()
                .flat_map(|seat| &seat.agent.chain)
                .chain(fallback)
        };
        let lineages: HashSet<_> = models()
            .map(|model| self.whole.harnesses.lineage(model))
            .collect();
        let is_known =
            !models().any(Model::is_auto) && seats.iter().all(|seat| !seat.agent.chain.is_empty());
        if is_known && lineages.len() < quorum as usize {
            let message = format!(
                "a quorum of {quorum} cannot be met by {}",
                text::count(lineages.len(), "lineage")
            );
            self.diagnostics
                .error(Code::Quorum, at.key_place(), message)
                .help("add a seat from another vendor, or lower `quorum`");
        }
    }

    /// As in `.gitignore`: a glob with no slash fits at any depth, and one that fits a folder fits all in it.
    fn skip_paths(&mut self, globs: &Strings, at: At) -> GlobSet {
        let mut set = GlobSet::builder();
        for (index, written) in globs.0.iter().enumerate() {
            let glob = written.trim_end_matches('/');
            let glob = if glob.contains('/') {
                glob.trim_start_matches("./")
                    .trim_start_matches('/')
                    .to_owned()
            } else {
                format!("**/{glob}")
            };
            let built = [format!("{glob}/**"), glob]
                .map(|glob| GlobBuilder::new(&glob).literal_separator(true).build());
            match built {
                [Ok(inside), Ok(itself)] => _ = set.add(inside).add(itself),
                [Err(why), _] | [_, Err(why)] => {
                    self.diagnostics.error(
                        Code::InvalidValue,
                        at.item(index).place(),
                        format!("`{written}` is not a glob: {}", why.kind()),
                    );
                }
            }
        }
        set.build().unwrap_or_default()
    }

    /// None while they are not known.
    fn seats(&mut self, candidates: &Candidates, at: At) -> Option<Vec<Seat>> {
        let agents = match candidates {
            Candidates::Many(seats) => seats.iter().map(|seat| seat.0.clone()).collect(),
            Candidates::One(name) if !name.contains("{{") => {
                vec![Agent::Chain(Strings(vec![name.clone()]))]
            }
            Candidates::One(tag) => {
                let value = self.lone_tag(tag, at.place())?;
                let list = if value.is_array() {
                    value.clone()
                } else {
                    Value::Array(vec![value.clone()])
                };
                let agents = serde_json::from_value::<Vec<Agent>>(list)
                    .ok()
                    .filter(|agents| !agents.is_empty());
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
