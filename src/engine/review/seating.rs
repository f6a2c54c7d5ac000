//! Which models a panel's seats may use.

use std::cell::RefCell;

use super::panel::Submission;
use super::tally::{PanelRules, SeatState};
use crate::engine::Engine;
use crate::engine::context::Context;
use crate::language::plan::Review;
use crate::model::Model;

/// The seats of one round of one panel. Each list has an entry for each seat.
pub struct Seating<'a> {
    pub rules: PanelRules<'a>,
    /// Each seat's own chain, with `auto` resolved.
    pub chains: Vec<Vec<Model>>,
    /// The name under which each seat reserves its worktree. It also tells the seat's calls from
    /// those of the others.
    pub holders: Vec<String>,
    pub states: RefCell<Vec<SeatState>>,
}

impl Seating<'_> {
    /// Whether the seats that have yet to answer can no longer change whether the work is approved.
    pub fn is_decided(&self) -> bool {
        self.rules.is_decided(&self.states.borrow())
    }
}

impl Engine<'_> {
    pub(super) fn seat_panel<'a>(
        &'a self,
        context: &Context,
        review: &'a Review,
        submission: &Submission,
    ) -> Seating<'a> {
        let round = submission.round;
        let mut holders = Vec::new();
        let mut states = Vec::new();
        for seat in 0..review.seats.len() {
            holders.push(format!("{}/round[{round}]/seat[{seat}]", context.path));
            states.push(match submission.answers.get(seat) {
                Some(Some(answer)) => SeatState::Answered(answer.clone()),
                _ => SeatState::Waiting,
            });
        }
        let author = submission.authors_conversation().map(|it| &it.model);
        Seating {
            rules: PanelRules {
                review,
                harnesses: &self.plan.harnesses,
            },
            chains: self.seat_chains(context, review, author),
            holders,
            states: states.into(),
        }
    }

    /// Each seat's chain. An `auto` seat gets the lineage that has the fewest seats so far. Of
    /// lineages with equally few, it avoids the author's.
    fn seat_chains(
        &self,
        context: &Context,
        review: &Review,
        author: Option<&Model>,
    ) -> Vec<Vec<Model>> {
        let lineage = |model: &Model| self.plan.harnesses.lineage(model);
        let authors_lineage = author.map(lineage);
        let first_models = review
            .seats
            .iter()
            .filter_map(|seat| seat.agent.chain.first());
        let mut seated_lineages: Vec<String> = first_models.map(lineage).collect();
        let mut chains = Vec::new();
        for seat in &review.seats {
            let mut choice = None;
            if seat.agent.has_auto() {
                choice = self
                    .auto_candidates(context)
                    .into_iter()
                    .min_by_key(|model| {
                        let lineage = lineage(model);
                        let seats = seated_lineages.iter().filter(|it| **it == lineage).count();
                        (seats, Some(lineage) == authors_lineage)
                    });
                seated_lineages.extend(choice.map(lineage));
            }
            chains.push(self.resolve_chain(context, &seat.agent, choice));
        }
        chains
    }

    /// The models that a seat may fall back to now, in order: the rest of its chain, `other_auto`,
    /// and the review's `fallback`. No model that another seat has had is among them.
    pub(in crate::engine) fn fallbacks(
        &self,
        context: &Context,
        seating: &Seating,
        seat: usize,
        other_auto: Vec<Model>,
    ) -> Vec<Model> {
        let other_seats = (0..seating.chains.len()).filter(|other| *other != seat);
        let others_models: Vec<Vec<Model>> = other_seats
            .map(|other| self.models_of_seat(context, seating, other))
            .collect();

        let mut shared = Vec::new();
        for model in &seating.rules.review.fallback {
            if model.is_auto() {
                shared.extend(self.auto_candidates(context).into_iter().cloned());
            } else {
                shared.push(model.clone());
            }
        }
        // The lineage that the fewest other seats are using comes first.
        let lineage = |model: &Model| self.plan.harnesses.lineage(model);
        shared.sort_by_key(|model| {
            let in_use = others_models.iter().filter_map(|models| models.first());
            in_use
                .filter(|used| lineage(used) == lineage(model))
                .count()
        });

        let mut fallbacks = Vec::from_iter(seating.chains[seat].iter().skip(1).cloned());
        fallbacks.extend(other_auto);
        fallbacks.extend(shared);
        fallbacks.retain(|model| {
            !others_models
                .iter()
                .flatten()
                .any(|it| it.is_same_as(model))
        });
        fallbacks
    }

    /// The models that a seat has had or is about to have, latest first. They are read from the
    /// journal, so that a resume sees them too.
    fn models_of_seat(&self, context: &Context, seating: &Seating, seat: usize) -> Vec<Model> {
        let mut models = Vec::new();
        if let SeatState::Answered(answer) = &seating.states.borrow()[seat] {
            models.push(answer.model.clone());
        }
        let state = self.journal.state();
        let latest_calls = state.calls.values().rev();
        for call in latest_calls.take_while(|call| call.seq > context.unit.started_seq) {
            if call.request.holder.as_ref() == Some(&seating.holders[seat]) {
                models.extend(call.request.work.model().cloned());
            }
        }
        models.extend(seating.chains[seat].first().cloned());
        models
    }
}
