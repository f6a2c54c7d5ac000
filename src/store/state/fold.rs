//! How each event changes the state of a run.

use std::rc::Rc;

use jiff::Timestamp;

use super::{CallState, PanelRecord, RunState, Unit};
use crate::base::digest::Digest;
use crate::model::{
    Answer, CallId, Ending, Event, Landing, NoteId, Outcome, Record, Request, StepKey, UnitPath,
};
use crate::store::swarm::SwarmState;

impl RunState {
    /// Applies the run's next event.
    pub fn apply(&mut self, record: &Record) {
        let seq = record.seq;
        let at = record.at;
        if !may_come_after_time_without_engine(&record.event) {
            self.time_worked_by_last_event = self.worked_until(at);
        }
        self.seq = seq;
        self.last_event_at = at;
        match &record.event {
            Event::RunStarted { origin, run_spec } => {
                self.origin = origin.clone();
                self.first_branch.clone_from(&origin.branch);
                self.first_base.clone_from(&origin.base);
                self.run_spec = run_spec.clone();
                self.started_at = at;
            }
            Event::RunSpecChanged { run_spec } => self.run_spec = run_spec.clone(),
            Event::EngineStarted {
                pid,
                phases,
                descriptions,
                outline,
                budget,
                copied_paths,
            } => {
                self.renew_limits_of_following();
                self.forget_previous_engine();
                self.engine_seq = seq;
                self.pid = Some(*pid);
                self.phases = phases.clone();
                self.descriptions = descriptions.clone();
                self.outline = outline.clone();
                self.workflow_budget = *budget;
                self.copied_paths = copied_paths.clone();
                self.list_follow_ups_as_phases();
            }
            Event::Stopping { reason } => self.stopping = Some(reason.clone()),
            Event::Healed { .. } => {
                self.heals.push(at);
                self.is_being_healed = true;
            }
            Event::PhaseStarted {
                path,
                fingerprint,
                inputs,
                generation,
                item,
                item_count,
            } => {
                self.start_unit(path, fingerprint, inputs, *generation);
                self.unit_mut(path).item.clone_from(item);
                if let Some(phase) = item_count.and_then(|_| path.parent()) {
                    self.unit_mut(&phase).item_count = *item_count;
                }
            }
            Event::PhaseEnded { path, conclusion } => {
                self.unit_mut(path).ended = Some(conclusion.clone());
            }
            Event::PhaseRedone { path } => self.redo_unit(path),
            Event::CallOpened {
                id,
                path,
                step,
                request,
                notes,
            } => self.open_call(*id, path, step, request, notes),
            Event::CallStarted { id, worktree_id } => {
                self.closed_worktrees
                    .retain(|closed| Some(*closed) != *worktree_id);
                if let Some(call) = self.calls.get_mut(id) {
                    call.worktree_id = *worktree_id;
                    call.started_at = Some(at);
                    if call.request.work.model().is_some() {
                        self.agent_calls += 1;
                    }
                }
            }
            Event::CallPlaced { id, runner } => {
                if let Some(call) = self.calls.get_mut(id) {
                    call.runner = Some(runner.clone());
                }
            }
            Event::CallEnded { id, outcome } => {
                self.end_call(*id, outcome, at);
                self.mark_notes_heard(*id);
            }
            Event::ModelSwapped {
                path,
                from,
                to,
                why,
            } => {
                let message = format!("{path}: {to} took over from {from} ({why})");
                self.swaps.push(message);
            }
            Event::StepDone { step, value } => {
                self.steps.insert(step.clone(), value.clone());
            }
            Event::Reviewed {
                step,
                path,
                round,
                review,
                findings_by_seat,
                terms,
            } => {
                self.reviews.insert(step.clone(), review.clone());
                self.panel_records.push(PanelRecord {
                    seq,
                    path: path.clone(),
                    round: *round,
                    review: review.clone(),
                    findings_by_seat: findings_by_seat.clone(),
                    terms: terms.clone(),
                    marks: Default::default(),
                });
            }
            Event::FindingsMarked { call, round, marks } => {
                self.mark_findings(*call, *round, marks)
            }
            Event::QuestionAsked { question } => self.ask(question),
            Event::QuestionAnswered { step, answer, note } => {
                let answer = Answer {
                    value: answer.clone(),
                    note: note.clone(),
                };
                self.take_answer(step, answer);
            }
            Event::NoteAdded { note, recipients } => {
                self.add_note(note.clone(), recipients.clone())
            }
            Event::WorktreeOpened { opened } => self.opened_work.push(opened.clone()),
            Event::WorktreeClosed { worktree_id, edit } => {
                self.close_worktree(*worktree_id, edit.as_ref())
            }
            Event::HandEditTaken { commit, .. } => self.mark_hand_edit_taken(commit),
            Event::FollowUpAdded { follow_up } => self.add_follow_up(follow_up),
            Event::Swarm { path, change } => self.swarm_mut(path).apply(path, change, seq, at),
            Event::SwarmRead { path, data } => self.swarm_mut(path).data_read = Some(data.clone()),
            Event::SwarmCarriedOver {
                path,
                basis,
                start,
                head,
            } => {
                self.swarm_mut(path).carry_over(basis, start, head);
            }
            Event::BranchPrepared { commit } => self.prepared_branch_tips.push(commit.clone()),
            Event::BranchMade { branch, commit } => {
                self.branch = Some((branch.clone(), commit.clone()));
                self.prepared_branch_tips.clear();
                self.unpushed.push(commit.clone());
            }
            Event::LandingPrepared {
                result,
                commit,
                onto,
            } => {
                self.prepared_landings
                    .push((result.clone(), commit.clone()));
                if let Some(onto) = onto {
                    self.tips_before_landing
                        .insert(commit.clone(), onto.clone());
                }
            }
            Event::HistoryRewritten { result, commit } => {
                self.rewrites.push((result.clone(), commit.clone()));
            }
            Event::Pushed { branch, commit } => {
                self.pushed = Some((branch.clone(), commit.clone()));
                self.unpushed.clear();
            }
            Event::Landed { landing } => {
                self.proposed_branch = match (landing, &self.pushed) {
                    (Landing::Proposed { .. }, Some((branch, _))) => Some(branch.clone()),
                    _ => None,
                };
                self.landing = Some(landing.clone());
            }
            Event::FollowingBegan { ending } => self.begin_following(ending),
            Event::FollowUpOvertaken {} => self.give_up_overtaken_follow_up(),
            Event::PullRequestMerged {} => self.following.is_merged = true,
            Event::ChangeRequested { request } => self.following.requests.push(request.clone()),
            Event::CommentsIgnored { ids } => self.following.ignored_comments.extend(ids),
            Event::Notice { message } => self.notices.push(message.clone()),
            Event::RunEnded { ending } => self.end_run(ending, at),
        }
    }

    fn unit_mut(&mut self, path: &UnitPath) -> &mut Unit {
        self.units.entry(path.clone()).or_default()
    }

    fn swarm_mut(&mut self, path: &UnitPath) -> &mut SwarmState {
        self.swarms.entry(path.clone()).or_default()
    }

    fn forget_previous_engine(&mut self) {
        self.stopping = None;
        self.ending = None;
        self.ended_at = None;
        // The questions that still matter are asked again.
        self.questions.clear();
        if !self.is_being_healed {
            self.heals.clear();
        }
        self.is_being_healed = false;
    }

    fn start_unit(
        &mut self,
        path: &UnitPath,
        fingerprint: &Digest,
        inputs: &Digest,
        generation: u32,
    ) {
        let unit = self.units.entry(path.clone()).or_default();
        let ended = unit.ended.take();
        // A unit that was skipped or blocked has ended without ever starting.
        let had_run = ended
            .as_ref()
            .is_some_and(|ended| ended.result.started_at.is_some());
        unit.has_changed = had_run && unit.inputs != *inputs;
        if generation != unit.generation {
            unit.prior = ended;
        }
        unit.fingerprint = fingerprint.clone();
        unit.inputs = inputs.clone();
        unit.generation = generation;
        unit.started_seq = self.seq;
        unit.started_at = Some(self.last_event_at);
    }

    /// Forgets the units inside the one at `path`, and reopens that unit and those around it.
    fn redo_unit(&mut self, path: &UnitPath) {
        let is_inside =
            |other: &UnitPath| other.and_ancestors().skip(1).any(|around| around == *path);
        self.units.retain(|other, _| !is_inside(other));
        for reopened in path.and_ancestors() {
            if let Some(unit) = self.units.get_mut(&reopened) {
                unit.ended = None;
            }
        }
        if let Some(unit) = self.units.get_mut(path) {
            unit.redone_seq = self.seq;
            unit.prior = None;
        }
    }

    fn open_call(
        &mut self,
        id: CallId,
        path: &UnitPath,
        step: &StepKey,
        request: &Rc<Request>,
        notes: &[NoteId],
    ) {
        if let Some(session) = request.work.session() {
            self.continuations.entry(session.call).or_default().push(id);
        }
        let call = CallState {
            id,
            seq: self.seq,
            path: path.clone(),
            request: request.clone(),
            notes: notes.to_vec(),
            worktree_id: None,
            runner: None,
            opened_at: self.last_event_at,
            started_at: None,
            ended_at: None,
            outcome: None,
        };
        self.calls.insert(id, call);
        self.open_calls.insert(id);
        self.calls_by_step.entry(step.clone()).or_default().push(id);
    }

    fn end_call(&mut self, id: CallId, outcome: &Rc<Outcome>, at: Timestamp) {
        let Some(call) = self.calls.get_mut(&id) else {
            return;
        };
        let was_open = self.open_calls.remove(&id);
        if !was_open {
            return;
        }
        call.outcome = Some(outcome.clone());
        // A runner's clock may be ahead or behind.
        let is_plausible =
            |ended_at: &Timestamp| call.started_at <= Some(*ended_at) && *ended_at <= at;
        call.ended_at = outcome.ended_at.filter(is_plausible).or(Some(at));
        let was_counted = call.request.work.model().is_some() && call.started_at.is_some();
        if was_counted {
            if !outcome.ran {
                self.agent_calls -= 1;
            } else if outcome.usage.cost_usd.is_none() {
                self.unpriced_calls += 1;
            }
        }
        self.usage.add(outcome.usage);
        if let Some(cost) = outcome.usage.cost_usd {
            for path in call.path.and_ancestors() {
                if let Some(unit) = self.units.get_mut(&path) {
                    unit.cost_usd = Some(unit.cost_usd.unwrap_or(0.0) + cost);
                }
            }
        }
    }

    fn end_run(&mut self, ending: &Ending, at: Timestamp) {
        if let Some(branch) = &ending.branch
            && let Some(commit) = &ending.commit
        {
            self.branch = Some((branch.clone(), commit.clone()));
        }
        self.ending = Some(ending.clone());
        self.ended_at = Some(at);
    }
}

/// Whether the run may have had no engine before `event`: it starts a new one, or another process
/// can write it while there is none. The time before such an event was not spent at work.
fn may_come_after_time_without_engine(event: &Event) -> bool {
    matches!(
        event,
        Event::EngineStarted { .. }
            | Event::Healed { .. }
            | Event::RunSpecChanged { .. }
            | Event::PhaseRedone { .. }
            | Event::NoteAdded { .. }
            | Event::FollowUpAdded { .. }
            | Event::ChangeRequested { .. }
            | Event::WorktreeOpened { .. }
            | Event::WorktreeClosed { .. }
            | Event::RunEnded { .. }
    )
}
