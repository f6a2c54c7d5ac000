//! Which models a panel's seats may use.

use std::cell::RefCell;

use super::Engine;
use super::context::Context;
use super::tally::{Rules, Said};
use crate::compile::plan::{Review, Seat};
use crate::harness::Model;

/// One round of one panel.
pub struct Seating<'a> {
    pub rules: Rules<'a>,
    /// Each seat's own chain, with `auto` resolved.
    pub chains: Vec<Vec<Model>>,
    /// The name under which each seat holds its worktree, which also tells its calls from the others'.
    pub holders: Vec<String>,
    pub said: RefCell<Vec<Said>>,
}

impl Engine<'_> {
    /// An `auto` seat gets the lineage with the fewest seats so far, and the author's last.
    pub(super) fn seat_chains(
        &self,
        context: &Context,
        review: &Review,
        author: Option<&Model>,
    ) -> Vec<Vec<Model>> {
        let lineage = |model: &Model| self.plan.harnesses.lineage(model);
        let available = if review.seats.iter().any(|seat| seat.agent.has_auto()) {
            self.available(context)
        } else {
            Vec::new()
        };
        let mut seated: Vec<_> = review
            .seats
            .iter()
            .filter_map(|seat| seat.agent.chain.first())
            .map(lineage)
            .collect();
        let authors = author.map(lineage);
        let chain = |seat: &Seat| {
            let use_of = |model: &&Model| {
                (
                    seated
                        .iter()
                        .filter(|other| **other == lineage(model))
                        .count(),
                    Some(lineage(model)) == authors,
                )
            };
            let choice = available
                .iter()
                .copied()
                .filter(|_| seat.agent.has_auto())
                .min_by_key(use_of);
            seated.extend(choice.map(lineage));
            self.resolve_chain(context, &seat.agent, choice)
        };
        review.seats.iter().map(chain).collect()
    }

    /// The models that a seat may fall back to now: the rest of its chain, then `fallback`, least-used lineage first.
    ///
    /// What the other seats have had is read from the journal, so that a resume sees it too.
    pub(super) fn fallbacks(
        &self,
        context: &Context,
        seating: &Seating,
        seat: usize,
        extra: Vec<Model>,
    ) -> Vec<Model> {
        let (state, said) = (self.journal.state(), seating.said.borrow());
        let calls: Vec<_> = state
            .calls
            .values()
            .rev()
            .take_while(|call| call.seq > context.started_seq)
            .filter(|call| call.path == context.path)
            .collect();
        let others = (0..seating.chains.len()).filter(|other| *other != seat);
        // Latest first.
        let had: Vec<Vec<&Model>> = others
            .map(|other| {
                let answered = if let Said::Answer(answer) = &said[other] {
                    Some(&answer.model)
                } else {
                    None
                };
                let tried = calls
                    .iter()
                    .filter(|call| call.request.holder.as_ref() == Some(&seating.holders[other]));
                answered
                    .into_iter()
                    .chain(tried.filter_map(|call| call.request.work.model()))
                    .chain(seating.chains[other].first())
                    .collect()
            })
            .collect();
        let lineage = |model: &Model| self.plan.harnesses.lineage(model);
        let mut shared = seating
            .rules
            .review
            .fallback
            .iter()
            .flat_map(|model| self.expand_auto(context, model))
            .collect::<Vec<_>>();
        shared.sort_by_key(|model| {
            had.iter()
                .filter(|models| {
                    models
                        .first()
                        .is_some_and(|now| lineage(now) == lineage(model))
                })
                .count()
        });
        let all = seating.chains[seat]
            .iter()
            .skip(1)
            .cloned()
            .chain(extra)
            .chain(shared);
        all.filter(|model| !had.iter().flatten().any(|other| other.is_same_as(model)))
            .collect()
    }

    fn expand_auto(&self, context: &Context, model: &Model) -> Vec<Model> {
        if model.is_auto() {
            self.available(context).into_iter().cloned().collect()
        } else {
            vec![model.clone()]
        }
    }
}
