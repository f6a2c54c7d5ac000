//! Finds the agents that can still get a note. This is a plain function of a plan and a run's
//! state.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::language::plan::{Action, Graph, Phase, Plan, Swarm};
use crate::language::workflow::phase::IfNeeds;
use crate::model::{Conclusion, Delivery, Note, PhaseStatus, Recipient, Segment, UnitPath};
use crate::store::RunState;
use crate::store::swarm::{Stage, SwarmState, TaskStatus};

/// `decided` holds the units whose work has just passed or failed, though the journal may not say
/// so yet.
pub fn find(
    plan: &Plan,
    state: &RunState,
    decided: &HashSet<UnitPath>,
    note: &Note,
) -> Vec<Recipient> {
    let mut search = Search {
        state,
        decided,
        note,
        found: IndexMap::new(),
    };
    match state.follow_ups.last() {
        Some(latest) => search.visit_follow_up(&latest.path),
        None => search.visit_graph(&plan.graph, &UnitPath::default(), Delivery::NextTurn),
    }
    search.found.into_values().collect()
}

/// Each `visit` method takes the soonest delivery that the units around `path` allow.
struct Search<'a> {
    state: &'a RunState,
    decided: &'a HashSet<UnitPath>,
    note: &'a Note,
    found: IndexMap<String, Recipient>,
}

impl Search<'_> {
    fn add(&mut self, path: &UnitPath, delivery: Delivery, only_reviews: bool) {
        let is_decided = delivery == Delivery::NextTurn && self.decided.contains(path);
        if is_decided || !self.note.is_for(path) {
            return;
        }
        let phase = path.public();
        let recipient = self.found.entry(phase.clone()).or_insert(Recipient {
            phase,
            delivery,
            only_reviews,
        });
        recipient.delivery = recipient.delivery.min(delivery);
    }

    /// The soonest that anything in the unit at `path` gets the note. None if the unit is finished.
    fn delivery_in(
        &self,
        path: &UnitPath,
        is_conditional: bool,
        soonest: Delivery,
    ) -> Option<Delivery> {
        let own = match self.state.units.get(path).map(|unit| &unit.ended) {
            None if is_conditional => Delivery::IfStarted,
            None => Delivery::InPrompt,
            Some(None) => Delivery::NextTurn,
            Some(Some(ended)) if ended.result.status == PhaseStatus::Blocked => Delivery::IfStarted,
            Some(Some(ended)) if ended.is_retried_by_resume() => Delivery::OnRetry,
            Some(Some(_)) => return None,
        };
        Some(own.max(soonest))
    }

    fn visit_follow_up(&mut self, path: &UnitPath) {
        if let Some(delivery) = self.delivery_in(path, false, Delivery::NextTurn) {
            self.add(path, delivery, false);
        }
    }

    fn visit_graph(&mut self, graph: &Graph, outer: &UnitPath, soonest: Delivery) {
        for &index in &graph.order {
            let phase = &graph.dag[index];
            let path = outer.phase(&phase.id);
            let is_conditional = phase.condition.is_some() || phase.if_needs == IfNeeds::Failed;
            match self.delivery_in(&path, is_conditional, soonest) {
                Some(soonest) if phase.each.is_some() => self.visit_items(phase, &path, soonest),
                Some(soonest) => self.visit_repetitions(phase, &path, soonest),
                None => {}
            }
        }
    }

    fn visit_items(&mut self, phase: &Phase, path: &UnitPath, soonest: Delivery) {
        let Some(count) = self.state.units.get(path).and_then(|unit| unit.item_count) else {
            return self.visit_uncounted_items(phase, path, soonest);
        };
        for index in 0..count {
            self.visit_item(phase, &path.item(index), phase.may_skip_items(), soonest);
        }
    }

    /// For a phase whose list is not known yet, or whose length an earlier release did not record.
    fn visit_uncounted_items(&mut self, phase: &Phase, path: &UnitPath, soonest: Delivery) {
        let has_started = |item: &UnitPath| self.state.units.contains_key(item);
        let started: Vec<_> = (0..)
            .map(|it| path.item(it))
            .take_while(has_started)
            .collect();
        for item in &started {
            self.visit_item(phase, item, false, soonest);
        }
        if let Some(named) = self.part_named_by_note(path) {
            let is_listed = |index| phase.listed_item_count().is_none_or(|count| index < count);
            if matches!(named.last_segment(), Segment::Item(index) if is_listed(index)) {
                self.visit_item(phase, &named, true, soonest);
            }
        } else if started.is_empty() {
            self.visit_action(phase, path, soonest.max(Delivery::InPrompt));
        } else if self.state.conclusion(path).is_none() {
            self.visit_action(phase, path, Delivery::IfStarted);
        }
    }

    fn visit_item(
        &mut self,
        phase: &Phase,
        path: &UnitPath,
        is_conditional: bool,
        soonest: Delivery,
    ) {
        if let Some(soonest) = self.delivery_in(path, is_conditional, soonest) {
            self.visit_repetitions(phase, path, soonest);
        }
    }

    /// The item or the task directly inside `path` that the note's own path leads through.
    fn part_named_by_note(&self, path: &UnitPath) -> Option<UnitPath> {
        let inside = self.note.phase.as_ref()?.strip_prefix(&path.public())?;
        let part = Segment::parse(inside.strip_prefix('/')?.split('/').next()?);
        matches!(part, Segment::Item(_) | Segment::Task(_)).then(|| path.join(part))
    }

    /// Goes down to the try and the pass that are under way, or that come next.
    fn visit_repetitions(&mut self, phase: &Phase, path: &UnitPath, soonest: Delivery) {
        let Some(latest) = self.state.latest_repetition(path) else {
            return self.visit_action(phase, path, soonest);
        };
        let next = match latest.last_segment() {
            Segment::Pass(number) => path.pass(number + 1),
            Segment::Try(number) => path.nth_try(number + 1),
            _ => return,
        };
        let ended = self.state.conclusion(&latest);
        if ended.is_some_and(|ended| is_followed_by_another(phase, &latest, ended)) {
            return self.visit_action(phase, &next, soonest.max(Delivery::InPrompt));
        }
        if let Some(soonest) = self.delivery_in(&latest, false, soonest) {
            self.visit_repetitions(phase, &latest, soonest);
            // A phase that has ended in this pass of a group runs again if there is another pass.
            let is_pass = matches!(latest.last_segment(), Segment::Pass(_));
            if is_pass && matches!(phase.action, Action::Group(_)) {
                self.visit_action(phase, &next, Delivery::IfStarted);
            }
        }
    }

    fn visit_action(&mut self, phase: &Phase, path: &UnitPath, soonest: Delivery) {
        match &phase.action {
            Action::Agent(_) => self.add(path, soonest, false),
            Action::Review(_) => self.add(path, soonest, true),
            Action::Group(group) => self.visit_graph(&group.graph, path, soonest),
            Action::Swarm(swarm) => match self.state.swarms.get(path) {
                Some(state) if state.is_start_checked => {
                    self.visit_swarm(swarm, state, path, soonest);
                }
                _ => self.add_tasks_to_come(path, soonest.max(Delivery::InPrompt)),
            },
            Action::Command(_) | Action::Question(_) => {}
        }
    }

    fn visit_swarm(
        &mut self,
        swarm: &Swarm,
        state: &SwarmState,
        path: &UnitPath,
        soonest: Delivery,
    ) {
        if state.planning.asked.is_some() {
            let planner = path.join(Segment::Planner(state.planning.calls));
            self.add(&planner, soonest, false);
        }
        for attempt in state.open.iter().map(|id| state.attempt(*id)) {
            // Work in the merge queue has passed.
            if !matches!(attempt.stage, Stage::Queued) {
                self.add(&attempt.path, soonest, false);
            }
        }
        let blocked = state.blocked();
        for task in state.live_tasks() {
            let delivery = match task.status {
                TaskStatus::Pending if blocked.contains_key(&*task.task.id) => Delivery::IfStarted,
                TaskStatus::Pending => Delivery::InPrompt,
                TaskStatus::Failed => Delivery::OnRetry,
                TaskStatus::Current | TaskStatus::Complete | TaskStatus::Withdrawn => continue,
            };
            self.add(&path.task(&task.task.id), delivery.max(soonest), false);
        }
        if state.planning.error.is_some() {
            self.add(path, Delivery::OnRetry, false);
        } else if !state.is_closed && swarm.planner.is_some() {
            self.add(path, Delivery::IfStarted, false);
        }
    }

    /// For a swarm that has not taken in its tasks yet.
    fn add_tasks_to_come(&mut self, path: &UnitPath, delivery: Delivery) {
        match self.part_named_by_note(path) {
            Some(task) => self.add(&task, Delivery::IfStarted, false),
            None => self.add(path, delivery, false),
        }
    }
}

/// Whether a try or a pass that has ended like this is followed by another.
fn is_followed_by_another(phase: &Phase, path: &UnitPath, ended: &Conclusion) -> bool {
    match path.last_segment() {
        Segment::Try(number) => {
            number <= phase.retries && ended.has_failed() && !ended.is_permanent
        }
        _ => ended.until == Some(false),
    }
}
